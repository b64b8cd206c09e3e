"""What `pq.diagnose` returns."""

from __future__ import annotations

from dataclasses import dataclass, field
from textwrap import indent

import polars as pl

from pipequant.space import Configuration


@dataclass(frozen=True, repr=False)
class Diagnosis:
    """Frames and plain sentences on one configuration and one dataset. Scores keep their own sign."""

    dataset: str | None
    metric: str
    maximize: bool
    configuration: Configuration
    description: str
    """The configuration for people."""
    verdict: str
    """`high bias` or `high variance`, whichever is larger; `neither` if the target is met; or `unknown`."""
    target: float | None
    """The value of the metric that counts as good enough: the user's, if any."""
    optimism: float | None
    """How much the best validation error flatters, by bootstrap bias correction over the folds."""
    summary: list[str]
    """The scores, the verdict, what the score hides, and what more rows brought."""
    errors: pl.DataFrame
    """Per metric, the chosen one first: metric, train, validation, validation_se, test, constant."""
    validation_curves: pl.DataFrame
    """Per ordered hyperparameter and value: step, algorithm, hyperparameter, value (NULL for None), label,
    train, validation, validation_se, held_fixed (all else is as diagnosed) and chosen."""
    advice: pl.DataFrame
    """rank, action, step, hyperparameter, the advice in words, how (lines to paste, or a command)
    and gain (the share of the error that it removed, where that was measured)."""
    importance: pl.DataFrame | None = None
    """Per column of the data, the largest first: column, importance (the fall in R² if it is shuffled) and share."""
    learning_curve: pl.DataFrame | None = None
    """Per training size: metric, rows, train, validation, and low and high (one standard error)."""
    confusion: pl.DataFrame | None = None
    """Every pair of classes on the validation rows: actual, predicted, rows."""
    classes: pl.DataFrame | None = None
    """Per class, the worst first: class, rows, errors, error_rate, confused_with."""
    mistakes: pl.DataFrame | None = None
    """The worst validation rows: row, name, actual, predicted, confidence (NULL in regression), loss,
    content (of a text or a table's row) and thumbnail (of an image, as PNG bytes)."""
    needs: dict[str, str] = field(default_factory=dict)
    """For each field that is None or empty, a sentence on what it needs."""

    def __repr__(self) -> str:
        return "\n".join([self.description, *self.summary, *self.advice_lines()])

    def advice_lines(self) -> list[str]:
        """The advice as numbered lines, each followed by how to apply it."""
        return [
            f"{rank}. {text}" + (f"\n{indent(how, '     ')}" if how else "")
            for rank, text, how in self.advice.select("rank", "advice", "how").rows()
        ]
