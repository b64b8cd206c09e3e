"""What a table says about itself, as one JSON value in the Parquet file's key-value metadata."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, get_type_hints

import msgspec

from pipequant.errors import PipequantError
from pipequant.space import Space, Step

KEY = "pipequant"
FORMAT_VERSION = 3

FoldKind = Literal["cross_validation", "time_series", "examples", "repeats"]
"""What one value of `fold` stands for. The first two share training rows; the others are independent."""


@dataclass(frozen=True)
class Evaluated:
    """Rows that a pipeline gave: its whole grid, or what a searcher asked for."""

    searcher: str | None = None
    definitions: dict[str, dict[str, str]] = field(default_factory=dict)
    """By step and algorithm, a digest of its definition."""
    scores: str = ""
    """A digest of how the rows are scored."""
    vouched: dict[str, dict[str, str]] = field(default_factory=dict)
    """By step and algorithm, the `version` with which the user vouched for its code."""
    earlier_versions: tuple[dict[str, str], ...] = ()
    replacing: bool = False
    """True until a forced run has ended, so that the same command resumes it."""

    @property
    def kind(self) -> str:
        return "search" if self.searcher else "grid"


@dataclass(frozen=True)
class Imported:
    """Rows from another tool's log, or from a table of factors."""

    kind: ClassVar[str] = "import"
    format: str = ""
    source: str | None = None
    summary: tuple[str, ...] = ()


@dataclass(frozen=True)
class Runs:
    """The trials of searchers that were replayed on a table."""

    kind: ClassVar[str] = "runs"
    table: str
    searchers: tuple[str, ...]
    metric: str
    maximize: bool
    path: str | None
    runs: int
    budget: int | None
    patience: int
    propagation: bool
    workers: int
    first_seeds: dict[str, int]
    objectives: dict[str, bool] = field(default_factory=dict)
    """The columns searched beside the metric, and whether each is maximised."""
    sources: tuple[str, ...] = ()
    """The table's files, or the names that it ships under."""
    options: dict[str, Any] = field(default_factory=dict)
    """How the table was read."""
    parts: tuple[str, ...] = ()
    """In a benchmark of several tables or modes, each one's metadata. The column `part` numbers them."""


@dataclass(frozen=True)
class Plain:
    """Rows that came in our layout, with no metadata of their own."""

    kind: ClassVar[str] = "saved"


Origin = Evaluated | Imported | Runs | Plain
_ORIGINS = {"grid": Evaluated, "search": Evaluated, "import": Imported, "runs": Runs, "saved": Plain}


@dataclass(frozen=True)
class ColumnImportance:
    """What one configuration's score on validation rows rests on."""

    configuration: str
    r2: float
    """Of its predictions, or for classes of its probabilities."""
    columns: dict[str, float]
    """By how much `r2` falls if a column is shuffled, the largest fall first."""


@dataclass(frozen=True)
class DatasetFacts:
    """What makes one dataset's rows repeatable."""

    fingerprint: str | None = None
    column_types: str | None = None
    """A digest of a frame's dtypes, by which a pipeline may choose its columns."""
    kind: str | None = None
    task: str | None = None
    rows: int | None = None
    target: str | None = None
    targets: int | None = None
    """How many there are, if several."""
    group_column: str | None = None
    weight_column: str | None = None
    drop: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    """With `drop` and `keep`: the options of those names, with which the data was read."""
    fit_arguments: tuple[str, ...] = ()
    """The names of what `fit` was given besides X and y."""
    recipe: dict[str, Any] | None = None
    """How the data was read: each column's role and type, and the rows left out."""
    source_digest: str | None = None
    """Of a sheet's file. While it and the recipe hold, the data counts as unchanged, whatever a parser makes of it."""
    notes: tuple[str, ...] = ()
    """Sentences on what was left out and on the copies found. They hold counts and names of columns, and no cell."""
    splits: dict[str, Any] | None = None
    fold_kind: FoldKind | None = None
    """None if neither the file nor the user says."""
    validation_to_training: float | None = None
    """For folds that share training rows: a fold's validation rows divided by its training rows."""
    example_marks: str | None = None
    """Where examples ran one at a time, a short digest of each, in the order of the folds."""
    seeds: int | None = None
    """If each example's score is its mean over several seeds, how many."""
    constant: dict[str, float] = field(default_factory=dict)
    """The scores of a predictor that ignores its input."""
    steps: tuple[Step, ...] = ()
    """The dataset's own space, where that is a part of the table's."""
    importance: ColumnImportance | None = None
    """Of the best configuration, if the grid read a table from a file."""


@dataclass(frozen=True)
class Metadata:
    """Plain data only: reading it never imports or runs anything that it names."""

    origin: Origin = field(default_factory=Evaluated)
    space: Space | None = None
    metric: str = "loss"
    """The column that analyses use unless told otherwise."""
    maximized: tuple[str, ...] = ()
    """The columns in which higher is better."""
    minimized: tuple[str, ...] = ()
    """The columns, besides the metric, in which lower is known to be better."""
    fidelity: str | None = None
    """The column of epochs, checkpoints or sample sizes, if rows were scored at several."""
    pipeline: dict[str, Any] = field(default_factory=dict)
    """How each algorithm is built."""
    datasets: dict[str, DatasetFacts] = field(default_factory=dict)
    seed: int | None = None
    versions: dict[str, str] = field(default_factory=dict)
    files: tuple[str, ...] = ()
    """The files that were read as one table. Where their spaces differ, `steps` and `naive` stand in."""
    steps: tuple[str, ...] = ()
    naive: dict[str, str] = field(default_factory=dict)

    @property
    def is_runs(self) -> bool:
        """Whether a row is a replayed trial, and not a result."""
        return isinstance(self.origin, Runs)

    @property
    def runs(self) -> Runs:
        """The origin of a table of replayed trials."""
        assert isinstance(self.origin, Runs)
        return self.origin

    @property
    def evaluated(self) -> Evaluated:
        """The origin of a table that a pipeline has filled."""
        assert isinstance(self.origin, Evaluated)
        return self.origin

    def facts(self, dataset: str) -> DatasetFacts:
        return self.datasets.get(dataset, DatasetFacts())

    def to_json(self) -> str:
        stored = msgspec.to_builtins(self) | {"space": self.space and self.space.to_json()}
        return json.dumps({"format_version": FORMAT_VERSION, "kind": self.origin.kind, **stored})

    @classmethod
    def from_json(cls, text: str | bytes, source: str) -> Metadata:
        try:
            stored = json.loads(text)
            version = stored.pop("format_version")
            if version <= FORMAT_VERSION:
                if version < 2:
                    stored = _from_format_1(stored)
                if version < 3:
                    stored = _from_format_2(stored)
                return _typed(stored)
        except (
            ValueError,
            KeyError,
            TypeError,
            AttributeError,
            RecursionError,
            msgspec.MsgspecError,
        ) as problem:
            raise PipequantError(
                f"The pipequant metadata of {source} is damaged ({problem!r}). Restore or rebuild the file."
            ) from problem
        raise PipequantError(
            f"{source} has table format {version}, and this pipequant reads up to {FORMAT_VERSION}. "
            "Upgrade pipequant."
        )


def _typed(stored: dict[str, Any]) -> Metadata:
    stored = stored | {"space": {"steps": stored["space"]} if stored["space"] else None}
    types = get_type_hints(Metadata) | {"origin": _ORIGINS[stored.pop("kind")]}
    return Metadata(**{name: msgspec.convert(value, types[name]) for name, value in stored.items()})


def _from_format_1(stored: dict[str, Any]) -> dict[str, Any]:
    """Format 1 kept in `origin` what every kind of table has, and called a mix of kinds `plain`."""
    origin, kind = {**stored["origin"]}, stored["kind"]
    if kind == "plain":
        kind = "search" if "definitions" in origin else "saved"
    common = {
        name: origin.pop(name) for name in ("seed", "versions", "files", "steps", "naive") if name in origin
    }
    if "pipequant" in origin:
        common["versions"] = {"pipequant": origin.pop("pipequant")}
    origin["searcher"] = origin.get("searcher", "search") if kind == "search" else None
    return stored | common | {"kind": kind, "origin": origin}


def _from_format_2(stored: dict[str, Any]) -> dict[str, Any]:
    """Format 2 did not say what the folds are, but what it says of a run's splits or objective proves it."""
    for facts in stored["datasets"].values():
        splits = facts.get("splits") or {}
        if sizes := splits.get("sizes"):  # the test set, then each fold's training and validation rows
            is_ordered = "TimeSeriesSplit" in splits.get("splitter", "")
            facts["fold_kind"] = "time_series" if is_ordered else "cross_validation"
            facts["validation_to_training"] = sum(sizes[2::2]) / sum(sizes[1::2])
        elif "functions" in stored["pipeline"]:
            is_repeated = stored["origin"].get("scores", "").endswith(" repeated")
            facts["fold_kind"] = "repeats" if is_repeated else "examples"
    return stored
