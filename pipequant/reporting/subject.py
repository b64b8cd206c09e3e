"""The table under report, and the answers of the API that several sections share."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import polars as pl

from pipequant.analysis import wording
from pipequant.analysis.choice_wording import tallies
from pipequant.analysis.choices import choices
from pipequant.analysis.contribution import ec
from pipequant.analysis.overview import best_configurations
from pipequant.analysis.resampling.uncertainty import with_uncertainty
from pipequant.errors import PipequantError, check_count
from pipequant.opening import Source, open_table
from pipequant.reporting.blocks import Block, Section
from pipequant.searching.replay import Searchers
from pipequant.studies.diagnosing.diagnosis import Diagnosis, diagnose
from pipequant.table.bins import binned
from pipequant.table.reading import TableOptions
from pipequant.table.table import Table

MOST_DETAILED = 4
"""Searches and diagnoses take seconds for each dataset, so they cover this many."""
MOST_CHOICES = 16
"""Of one step or hyperparameter, in one figure."""
_MOST_PATHS = 200
_MOST_ROWS, _MOST_ROWS_WITH_INTERVALS = 60_000, 800

_PATH_ERRORS = """\
SELECT dataset, concat_ws('/', *COLUMNS(layout_steps())) AS path,
       list_value(*COLUMNS(layout_steps())) AS algorithms, min(error) AS error
FROM {errors}
WHERE error IS NOT NULL
GROUP BY ALL ORDER BY dataset, error, path"""


class ReportOptions(TableOptions, total=False):
    """The keywords of `report` and `figures`."""

    path: str | None
    by: str | None
    pipeline: Any
    target_error: float | None
    searchers: Searchers
    runs: int
    seed: int
    jobs: int


_DEFAULTS = ReportOptions(
    path=None, by=None, pipeline=None, target_error=None, searchers=("random",), runs=5, seed=0, jobs=-1
)


def subject_of(table: Source, data: Any, y: Any, options: ReportOptions) -> Subject:
    reading: dict[str, Any] = {name: value for name, value in options.items() if name not in _DEFAULTS}
    opened = open_table(table, **reading)
    opened.refuse_runs()
    return Subject(opened, data, y, _DEFAULTS | options)


@dataclass(frozen=True)
class Subject:
    """Frames for drawing have one block of rows per dataset and, with several, their mean with no dataset."""

    table: Table
    data: Any
    y: Any
    options: ReportOptions

    def __post_init__(self) -> None:
        name = self.table.stored.name
        check_count("runs", self.options["runs"], 0)
        if self.winners.is_empty():
            raise PipequantError(
                f"No configuration of {name} has an error. `pipequant info` lists what failed."
            )
        if self.data is not None and self.several:
            raise PipequantError(f"{name} has several datasets. Name the data's own with --dataset.")
        if path := self.options["path"]:
            self.table.space.searched(path)
            if path not in self.path_errors["path"]:
                raise PipequantError(f"{name} has no result on {path!r}. Name another path.")

    @property
    def several(self) -> bool:
        return len(self.table.datasets) > 1

    @property
    def opening(self) -> str | None:
        """The dataset that a report opens with; of several, none, which stands for all."""
        return None if self.several else self.table.datasets[0]

    @property
    def scopes(self) -> list[str | None]:
        """What the reader can pick."""
        return [None, *self.table.datasets] if self.several else [self.opening]

    @property
    def name(self) -> str:
        """The table's, without the folder that it lay in."""
        files = self.table.files
        return (
            Path(self.table.stored.name).name
            if len(files) == 1 or "/" not in self.table.stored.name
            else "TABLE"
        )

    def scope(self, dataset: str | None, count: int | None = None) -> str:
        """What figures are about, in words. No dataset stands for `count` of them, or for all."""
        table = self.table
        parts = [dataset or f"{count or len(table.datasets):,} datasets"]
        parts += [f"only rows where {where}" for where in filter(None, [table.options.get("where")])]
        if table.fidelity:
            parts.append(
                f"at the last {table.fidelity}" + ("" if table.at is None else f" up to {table.at:g}")
            )
        return " · ".join([*parts, f"{table.metric}, {'higher' if table.maximize else 'lower'} is better"])

    @cached_property
    def diagnoses(self) -> dict[str, Diagnosis]:
        return {
            name: diagnose(
                table,
                self.data,
                self.y,
                target_error=self.options["target_error"],
                pipeline=self.options["pipeline"],
                jobs=self.options["jobs"],
            )
            for name, table in self.detailed.items()
        }

    @cached_property
    def judged_ec(self) -> pl.DataFrame:
        return self.shown(self.ec)

    @cached_property
    def detailed(self) -> dict[str, Table]:
        """The datasets to search and diagnose: all that have a result, or a few spread evenly over them."""
        names = self.winners["dataset"].to_list()
        count = min(len(names), MOST_DETAILED)
        picked = [names[index * len(names) // count] for index in range(count)]
        return {name: open_table(self.table, dataset=name if self.several else None) for name in picked}

    @cached_property
    def ec(self) -> pl.DataFrame:
        """Of all components, and so without intervals."""
        level = None if self.table.space.regular().hyperparameters else "step"
        return ec(self.table, level=level, uncertainty=False)

    @property
    def level(self) -> str:
        """The highest level at which there is a choice."""
        return "step" if self.path_errors["path"].n_unique() > 1 or not self.paths else "hyperparameter"

    @cached_property
    def choices(self) -> pl.DataFrame:
        """Those of the steps."""
        return pl.DataFrame(choices(self.table, level="step"))

    @cached_property
    def tallies(self) -> pl.DataFrame:
        """Each of those with its `mean_rank` and `wins` over the datasets, the best of each step first."""
        return tallies(self.choices)

    @cached_property
    def winners(self) -> pl.DataFrame:
        """Per dataset, the `path` of its best configuration."""
        steps = pl.selectors.by_name(self.table.steps)
        return best_configurations(self.table).select("dataset", path=pl.concat_str(steps, separator="/"))

    @cached_property
    def path_errors(self) -> pl.DataFrame:
        """Per dataset, the paths from best to worst: `algorithms`, least `error` and `rank`.

        Over several datasets the path that wins most often comes first, and `rank` is the mean rank.
        """
        ranked = (
            self.table.query(_PATH_ERRORS.format(errors=self.table.scored))
            .join(
                self.winners.with_columns(wins=1), on=["dataset", "path"], how="left", maintain_order="left"
            )
            .with_columns(pl.col("wins").fill_null(0), rank=pl.col("error").rank().over("dataset"))
            .sort("dataset", "rank", -pl.col("wins"), maintain_order=True)
        )
        if not self.several:
            return ranked
        overall = ranked.group_by("path").agg(pl.first("algorithms"), pl.sum("wins"), pl.mean("rank"))
        return pl.concat([overall.sort(-pl.col("wins"), "rank", "path"), ranked], how="diagonal_relaxed")

    @cached_property
    def all_paths(self) -> list[str]:
        """The paths that have a hyperparameter: the one asked for, then from best to worst."""
        tuned = set(self.ec.filter(level="hyperparameter")["path"])
        ranked = self.path_errors["path"].unique(maintain_order=True).to_list()
        return [path for path in dict.fromkeys([self.options["path"], *ranked]) if path and path in tuned]

    @cached_property
    def paths(self) -> list[str]:
        """Those with figures of EC, few enough for a small page that is quick to make."""
        rows = _MOST_ROWS_WITH_INTERVALS if self.table.has_folds else _MOST_ROWS
        affordable = rows * len(self.all_paths) // len(self.ec)
        return self.all_paths[: max(1, min(_MOST_PATHS, affordable))]

    @cached_property
    def offered_paths(self) -> list[str]:
        """`paths`, after the best one, which may have a naive algorithm or no hyperparameter."""
        best = self.winners.filter(pl.col("dataset").is_in(list(self.detailed)))["path"]
        return list(dict.fromkeys([*best, *self.paths])) if self.paths else []

    @property
    def path(self) -> str | None:
        return self.paths[0] if self.paths else None

    def with_mean(self, figures: pl.DataFrame) -> pl.DataFrame:
        """EC or propagation, with the mean over datasets of one scale added. A mean of intervals is none."""
        if not self.several or wording.common_unit(self.table)[1]:
            return figures
        mean = wording.averaged(figures.drop("^(.*_(low|high)|noise_floor)$"))
        mean = mean.with_columns(dataset=pl.lit(None, pl.String))
        return pl.concat([mean, figures], how="diagonal_relaxed")

    def shown(self, figures: pl.DataFrame) -> pl.DataFrame:
        """EC or propagation of the steps and of the paths to pick from, with intervals."""
        rows = figures.filter(pl.col("path").is_null() | pl.col("path").is_in(self.paths))
        return with_uncertainty(
            binned(self.table), rows, propagation="gamma" in rows.columns, seed=self.options["seed"]
        )

    def by_level(self, figures: pl.DataFrame) -> dict[str, pl.DataFrame]:
        """EC or propagation as the rows to draw at each level that has any."""
        levels = wording.labelled(self.table, self.with_mean(figures)).partition_by("level", as_dict=True)
        return {
            str(level): rows.drop("path") if level == "step" else rows for (level,), rows in levels.items()
        }


def for_each_dataset(name: str, title: str) -> Callable[[Callable], Callable[[Subject], Section]]:
    """Turns a function that yields one dataset's blocks into a section of all `detailed` datasets.

    In the title, `{fidelity}` stands for the table's.
    """
    return lambda blocks: partial(_detailed_section, name, title, blocks)


def _detailed_section(
    name: str, title: str, blocks: Callable[[Subject, Table], Iterable[Block]], subject: Subject
) -> Section:
    by_dataset: dict[str | None, list[Block]] = {
        dataset: list(blocks(subject, table)) for dataset, table in subject.detailed.items()
    }
    return Section(name, title.format(fidelity=subject.table.fidelity), (), by_dataset, list(by_dataset))
