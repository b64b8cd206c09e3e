"""What a table's folds are, and what follows from that for their noise."""

from __future__ import annotations

from dataclasses import dataclass

from pipequant.table.metadata import FoldKind
from pipequant.table.table import Table

_REPEATED = range(11, 101)  # so many folds of cross-validation may be repeats of five


@dataclass(frozen=True)
class Folds:
    kind: FoldKind | None
    """None if neither the table nor the user says."""
    validation_to_training: float | None

    @classmethod
    def of(cls, table: Table, dataset: str) -> Folds:
        facts = table.metadata.facts(dataset)
        return cls(table.options.get("fold_kind") or facts.fold_kind, facts.validation_to_training)

    def inflation(self, count: int) -> float:
        """The factor by which shared training rows raise a variance over so many folds (Nadeau and Bengio, 2003).

        Folds of an unknown kind are taken for cross-validation, which gives the wider intervals.
        """
        if self.kind in ("examples", "repeats") or count < 2:
            return 1.0
        if self.validation_to_training:
            return 1 + count * self.validation_to_training
        parts = 5 if self.kind == "cross_validation" and count in _REPEATED else count
        return 1 + count / (parts - 1)

    @property
    def inflation_over_examples(self) -> float:
        """The same where the validation examples are resampled, which already carry most of the noise."""
        return 1 + (self.validation_to_training or 0)
