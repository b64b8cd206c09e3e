"""What the user says about data, and the recipe that says how it is read."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any, Literal

import msgspec

from pipequant.table.column_types import ColumnType
from pipequant.table.metadata import DatasetFacts

Kind = Literal["images", "table", "text", "array"]

NO_GROUPS = "none"
"""As `groups`: nothing ties rows together."""


@dataclass(frozen=True)
class Options:
    """What `load_dataset` takes as keywords.

    target                 The column to predict, or several with commas between. Unless `labelled`, there need be none.
    groups, sample_weight  A column, or a value per row.
    drop, keep             Columns to leave out, and columns to use whatever they look like.
    missing                Further words that stand for no value.
    time_order             The rows are meant to run from old to new.
    near_copies            With False, only exact copies are looked for.
    parse_cells            Read numbers and dates out of text even in a frame that comes with its own `y`.
    """

    target: str | None = None
    groups: Any = None
    sample_weight: Any = None
    drop: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    labelled: bool = True
    time_order: bool = False
    near_copies: bool | None = None
    parse_cells: bool = False

    def filled_from(self, facts: DatasetFacts) -> Options:
        """What the user says now, and for the rest what held for a stored dataset."""
        stored = facts.recipe or {}
        return replace(
            self,
            target=self.target or facts.target,
            groups=(facts.group_column or NO_GROUPS) if self.groups is None else self.groups,
            sample_weight=facts.weight_column if self.sample_weight is None else self.sample_weight,
            drop=self.drop or facts.drop,
            keep=self.keep or facts.keep,
            missing=self.missing or facts.missing,
            time_order=self.time_order or facts.fold_kind == "time_series",
            near_copies=stored.get("near_copies") if self.near_copies is None else self.near_copies,
            parse_cells=bool(stored.get("types")) if stored else self.parse_cells,
        )


@dataclass(frozen=True)
class DataRecipe:
    """Every decision on how to read a dataset. It holds names of columns and counts, and no cell."""

    kind: Kind
    targets: tuple[str, ...] = ()
    groups: str | None = None
    weights: str | None = None
    split: str | None = None
    content: str | None = None
    """The column of the texts or of the images' paths. Like the three above, it is no feature of a table."""
    types: dict[str, ColumnType] = field(default_factory=dict)
    """Of every column, or of none if a frame or array reaches the pipeline as it was given."""
    left_out: dict[str, str] = field(default_factory=dict)
    """Why each of these columns is no feature."""
    rows_without: dict[str, int] = field(default_factory=dict)
    """For a target or the groups, how many rows lack it and are left out."""
    file_groups: str | None = None
    """`folder`, or a pattern for the files' names."""
    folder_depth: int = -1
    near_copies: bool = True
    drop: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()

    @property
    def other_roles(self) -> set[str]:
        """The columns that are no features. A frame that is passed on as given keeps its column of parts."""
        named = [*self.targets, self.groups, self.weights, self.content, *self.drop, *self.left_out]
        return {name for name in [*named, self.split if self.types else None] if name is not None}

    @property
    def feature_types(self) -> dict[str, ColumnType]:
        others = self.other_roles
        return {name: found for name, found in self.types.items() if name not in others}

    @property
    def notes(self) -> list[str]:
        notes = [
            f"Left out {count:,} rows, which have no {name!r}." for name, count in self.rows_without.items()
        ]
        notes += [
            f"Left the column {name!r} out of the features: {why}." for name, why in self.left_out.items()
        ]
        if self.split:
            notes.append(f"The column {self.split!r} divides the rows into training and held-out ones.")
        return notes

    def to_json(self) -> dict[str, Any]:
        return msgspec.json.decode(msgspec.json.encode(self))
