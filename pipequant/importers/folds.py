"""What an import's folds are: cross-validation, examples or independent repeats."""

from __future__ import annotations

from collections.abc import Sequence

import polars as pl

from pipequant.errors import Blank, Question
from pipequant.importers import columns
from pipequant.importers.log import ImportOptions, Log

_FEWEST_EXAMPLES = 20
_KINDS = {
    "examples": "examples, each scored several times",
    "cross_validation": "repeated cross-validation",
    "repeats": "independent runs",
}


def set_folds(log: Log, parts: Sequence[pl.Series], options: ImportOptions) -> None:
    """Make the folds of these columns. Scores of one example are not independent, so its repeats are averaged."""
    kind = options.get("fold_kind") or log.fold_kind
    log.marks["fold"] = columns.joined(parts)
    fewest, *_, most = sorted([*parts, parts[0]], key=pl.Series.n_unique)
    if log.marks["fold"].n_unique() == most.n_unique() or fewest.n_unique() == 1:
        return
    numbered = next((part for part in parts if columns.key(part.name) == "fold"), None)
    if kind is None and numbered is not None:
        log.fold_kind = kind = "cross_validation"
    if kind == "cross_validation":
        count = (fewest if numbered is None else numbered).n_unique()
        log.validation_to_training = 1 / max(count - 1, 1)
    elif kind == "examples" or (kind is None and most.n_unique() >= _FEWEST_EXAMPLES):
        log.marks["fold"], log.repeats = columns.as_text(most), "mean"
        others = ", ".join(part.name for part in parts if part is not most)
        log.notes.append(
            f"Folds: each {most.name} is one example, and its scores are averaged over {others}."
        )
    elif kind is None:
        raise Question(
            f"The noise depends on what {' and '.join(part.name for part in parts)} stand for.",
            blanks=[Blank("fold_kind", "What are they?", _KINDS)],
        )
