"""An open table: its rows as the DuckDB view `results`, and what is known about them."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Real
from pathlib import Path
from typing import Any

import duckdb
import polars as pl

from pipequant.errors import PipequantError
from pipequant.space import Algorithm, Hyperparameter, Space, Step, cells, column_name
from pipequant.table.database import explained, load_macros, quoted, spilling_early
from pipequant.table.metadata import Evaluated, Metadata, Plain, Runs
from pipequant.table.metrics import Metric, higher_is_better, is_undeclared, sign_of
from pipequant.table.outputs import copy_texts, create_text_views
from pipequant.table.predictions.store import ROW, STAMPED, Held, Store, copy_to, create_views, held_for
from pipequant.table.writing import check_output, write_table

_SET_LAYOUT = """SET VARIABLE layout = layout(
    $steps, map($naive_steps, $naive), $metric, $maximized, $space, $spaces, $fidelity, $up_to
)"""


@dataclass(frozen=True)
class Stored:
    """Where a table's rows are: Parquet files, or a frame."""

    name: str
    rows: tuple[Path, ...] | pl.DataFrame
    metadata: Metadata
    schemas: Mapping[Path, Mapping[str, pl.DataType]] = field(default_factory=dict)
    """Each file's own columns, where many act as one."""
    predictions: tuple[Store, ...] = ()
    """Where the predictions are, if not beside the files."""

    @property
    def files(self) -> tuple[Path, ...]:
        return self.rows if isinstance(self.rows, tuple) else tuple(self.schemas)

    @property
    def stores(self) -> tuple[Store, ...]:
        return self.predictions or tuple(map(Store.beside, self.files))


class Table:
    """Results, one row per dataset, configuration and fold. Every function that reads a table takes one.

    Get one from `grid`, `search`, `replay`, `import_results` or `open_table`.
    """

    live_pipeline: Any = None
    """The pipeline that has just filled the table, with its Python objects."""

    def __init__(
        self,
        stored: Stored,
        connection: duckdb.DuckDBPyConnection,
        options: dict[str, Any],
        *,
        columns: dict[str, str],
        steps: list[str],
        metric: str,
        maximize: bool,
        naive: dict[str, str],
    ) -> None:
        self.stored, self.connection, self.options = stored, connection, options
        self.metadata, self._macros = stored.metadata, set[int]()
        self.columns, self.steps, self.naive = columns, steps, naive
        self.metric, self.maximize = metric, maximize
        self.at: float | None = options.get("at")
        self.query(_SET_LAYOUT, **self.layout)
        if self.at is not None:
            self._check_at()

    @property
    def files(self) -> tuple[Path, ...]:
        return self.stored.files

    @property
    def layout(self) -> dict[str, Any]:
        """What the macros need to know. A space that is only what was seen counts as no stored pipeline."""
        is_declared = isinstance(self.metadata.origin, Evaluated | Runs)
        pipeline = self.metadata.space if is_declared else None
        own = {
            name: {"steps": Space(facts.steps).to_json()}
            for name, facts in self.metadata.datasets.items()
            if facts.steps and is_declared
        }
        by_name = (name for name in self.columns if is_undeclared(name, self.metadata) and "__" not in name)
        higher = (*self.metadata.maximized, *filter(higher_is_better, by_name))
        others = [name for name in higher if name != self.metric]
        return {
            "steps": self.steps,
            "naive_steps": list(self.naive),
            "naive": list(self.naive.values()),
            "metric": self.metric,
            "maximized": [*others, self.metric] if self.maximize else others,
            "space": pipeline and json.dumps(pipeline.to_json()),
            "spaces": json.dumps(own),
            "fidelity": self.fidelity,
            "up_to": self.at if isinstance(self.at, Real) else None,
        }

    @property
    def fidelity(self) -> str | None:
        """The column of epochs, checkpoints or sample sizes, if rows were scored at several."""
        name = self.metadata.fidelity
        return name if name in self.columns and not self.metadata.is_runs else None

    @property
    def sign(self) -> int:
        """Turns a score into an error, in which lower is better, and back."""
        return sign_of(self.maximize)

    @cached_property
    def scale(self) -> Metric:
        """The metric with its direction, and with its range if the name gives one that the scores keep to."""
        score = f"{quoted(self.metric)}::DOUBLE"
        ends = self.query(f"SELECT min({score}), max({score}) FROM results WHERE isfinite({score})").row(0)
        return Metric.named(self.metric, self.maximize, [round(end, 9) for end in ends if end is not None])

    @property
    def has_folds(self) -> bool:
        return "fold" in self.columns

    @property
    def configuration_columns(self) -> list[str]:
        """The step and hyperparameter columns."""
        prefixes = tuple(f"{step}__" for step in self.steps)
        return [name for name in self.columns if name in self.steps or name.startswith(prefixes)]

    def columns_of(self, step: str) -> list[str]:
        """One step's own column and those of its hyperparameters."""
        return [name for name in self.columns if name == step or name.startswith(f"{step}__")]

    @cached_property
    def datasets(self) -> list[str]:
        return self.query("SELECT DISTINCT dataset FROM results ORDER BY dataset")["dataset"].to_list()

    @cached_property
    def space(self) -> Space:
        """The stored space or, without one, all that the rows hold."""
        return self._with_naive(self.metadata.space or self._seen_space(None))

    def space_of(self, dataset: str) -> Space:
        """What is possible in one dataset: its own stored space, else the table's, else what its rows hold."""
        if own := self.metadata.facts(dataset).steps:
            return self._with_naive(Space(own))
        if self.metadata.space or len(self.datasets) == 1:
            return self.space
        return self._with_naive(self._seen_space(dataset))

    @cached_property
    def scores(self) -> str:
        """The name of a relation with one row per dataset, configuration and fold: `results` at one fidelity."""
        if not self.fidelity:
            return "results"
        columns = ", ".join(map(quoted, self.columns))
        with spilling_early(self.connection):
            self.query(
                f"CREATE OR REPLACE TEMP TABLE _scores AS SELECT {columns} FROM at_fidelity('results')"
            )
        return "_scores"

    @cached_property
    def scored(self) -> str:
        """The name of a relation with one row per configuration (or trial) and its `error`, computed once."""
        if self.metadata.is_runs:
            self.query("CREATE OR REPLACE TEMP VIEW _scored AS FROM run_errors('results')")
        else:
            with spilling_early(self.connection):
                self.query("CREATE OR REPLACE TEMP TABLE _scored AS FROM config_errors('results')")
        return "_scored"

    @cached_property
    def path_minima(self) -> str:
        """The name of a relation with one row per dataset and path, and its least `error`, computed once."""
        self.query(
            "CREATE OR REPLACE TEMP TABLE _path_minima AS "
            f"SELECT dataset, COLUMNS(layout_steps()), min(error) AS error FROM {self.scored} GROUP BY ALL"
        )
        return "_path_minima"

    @cached_property
    def step_minima(self) -> dict[str, pl.DataFrame]:
        """Per step, one row for each dataset and setting of that step's columns, with its least `error`."""
        return self._by_step(self.scored, "min(error) AS error")

    @cached_property
    def predictions(self) -> Held | None:
        """The stored predictions of these rows, if any. From now on SQL sees `predictions` and `examples`."""
        if not (
            set(STAMPED) <= self.columns.keys() and any(store.folder.is_dir() for store in self.stored.stores)
        ):
            return None
        held = held_for(
            self.stored.stores, self.metadata, self.query(f"SELECT {', '.join(STAMPED)} FROM results")
        )
        if not held.predictions:
            return None
        create_views(self.connection, held)
        return held

    def refuse_runs(self) -> None:
        if self.metadata.is_runs:
            raise PipequantError(f"{self.stored.name} holds replayed runs. Name the table that was replayed.")

    def errors(self, *extra: str) -> pl.DataFrame:
        """One row per dataset and configuration: its `error`, and the mean over folds of each extra column."""
        keys = ["dataset", *self.configuration_columns]
        errors = self.query("FROM query_table($errors) ORDER BY ALL", errors=self.scored)
        for column in extra:
            means = self.query(
                "FROM config_errors('results', metric := $name, maximize := false)", name=column
            )
            errors = errors.join(
                means.rename({"error": column}), on=keys, how="left", nulls_equal=True, maintain_order="left"
            )
        return errors

    def query(self, sql: str, /, **values: Any) -> pl.DataFrame:
        """Run SQL on the view `results` with the macros loaded. `$name` stands for the value `name`."""
        if re.search(r"(?i)\b(from|join)\s+(predictions|examples)\b", sql):
            _ = self.predictions
        with explained():
            self.prepare(sql)
            relation = self.connection.sql(sql, params=values or None)
            # The Arrow stream spares the import of pyarrow, which takes longer than most analyses.
            return pl.DataFrame() if relation is None else pl.DataFrame(relation)

    def prepare(self, sql: str) -> None:
        """Make the macros, and the views `outputs` and `failures`, that a query may name."""
        load_macros(self.connection, sql, self._macros)
        if re.search(r"(?i)\b(outputs|failures)\b", sql) and set(ROW) <= self.columns.keys():
            create_text_views(self.connection, self.stored.stores)

    def register(self, name: str, frame: pl.DataFrame) -> None:
        """Let `query` read a frame under this name."""
        self.connection.register(name, frame)

    def frame(self) -> pl.DataFrame:
        """All rows."""
        return self.query("FROM results")

    def save(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        """Write the rows as Parquet, remembering the metric, its direction and the naive algorithms."""
        path = Path(path).expanduser()
        check_output(path, force=force)
        origin = self.metadata.origin if self.metadata.space or self.metadata.is_runs else Plain()
        maximized = tuple(self.layout["maximized"])
        metadata = replace(
            self.metadata, origin=origin, space=self.space, metric=self.metric, maximized=maximized
        )
        held = self.predictions
        write_table(rows := self.frame(), metadata, path)
        copy_texts(self.stored.stores, rows, Store.beside(path))
        if held:
            copy_to(held, path)

    def __len__(self) -> int:
        return int(self.query("SELECT count(*) FROM results").item())

    def __repr__(self) -> str:
        return (
            f"<pipequant.Table {self.stored.name}: {len(self):,} rows; steps {', '.join(self.steps)}; "
            f"metric {self.metric}. Rows: .frame()>"
        )

    def _check_at(self) -> None:
        if not self.fidelity:
            raise PipequantError(
                f"{self.stored.name} has no epochs or other fidelity, so --at has nothing to pick. Leave it out, "
                "or name that column with `pipequant import FILE --fidelity COLUMN`."
            )
        first = self.query(f"SELECT min({quoted(self.fidelity)})::DOUBLE FROM results").item()
        if first is not None and not (isinstance(self.at, Real) and self.at >= first):
            raise PipequantError(
                f"--at takes a number, and the first {self.fidelity} of {self.stored.name} is {first:g}. "
                f"Name that or a later one, not {self.at!r}."
            )

    def _with_naive(self, space: Space) -> Space:
        present = {(step.name, algorithm.name) for step in space.steps for algorithm in step.algorithms}
        return space.with_naive({step: name for step, name in self.naive.items() if (step, name) in present})

    def _seen_space(self, dataset: str | None) -> Space:
        steps = []
        for step, seen in self._settings.items():
            rows = seen if dataset is None else seen.filter(pl.col("dataset") == dataset)
            names = sorted(rows[step].drop_nulls().unique())
            steps.append(Step(step, tuple(_seen_algorithm(rows, step, name) for name in names)))
        return Space(tuple(steps))

    @cached_property
    def _settings(self) -> dict[str, pl.DataFrame]:
        """Per step, one row for each dataset and setting of that step's columns."""
        # The errors, once computed, have a row for each configuration where the results have one per fold.
        if "scored" in vars(self) and not self.fidelity:
            return self.step_minima
        return self._by_step("results", "count(*)")

    def _by_step(self, relation: str, aggregate: str) -> dict[str, pl.DataFrame]:
        columns = {step: ", ".join(map(quoted, self.columns_of(step))) for step in self.steps}
        return {
            step: self.query(f"SELECT dataset, {own}, {aggregate} FROM {relation} GROUP BY ALL")
            for step, own in columns.items()
        }


def _seen_algorithm(rows: pl.DataFrame, step: str, name: str) -> Algorithm:
    chosen, prefix = rows.filter(rows[step] == name), column_name(step, name, "")
    hyperparameters = (
        Hyperparameter(column.name.removeprefix(prefix), cells(column.unique().sort(nulls_last=True)))
        for column in chosen
        if column.name.startswith(prefix)
    )
    return Algorithm(name, tuple(hyperparameters))
