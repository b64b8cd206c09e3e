"""`compare`: configurations with one another, or two tables."""

from __future__ import annotations

from typing import Unpack

import polars as pl

from pipequant.analysis.frames import Figures
from pipequant.analysis.predictions.changes import changes, open_other
from pipequant.analysis.predictions.ensemble import ensemble_members
from pipequant.analysis.predictions.leaderboard import best_default, leaderboard
from pipequant.analysis.predictions.pairs import a_against_b, differing_examples
from pipequant.analysis.predictions.selection import Named, best_row
from pipequant.analysis.predictions.suspects import hardest_examples, suspect_labels
from pipequant.analysis.predictions.threshold import Goal, choose_threshold
from pipequant.errors import PipequantError
from pipequant.opening import Source, open_table
from pipequant.table.reading import TableOptions

_FORMS = (
    {"--cost", "--by"},
    {"A B", "--by"},
    {"A B", "--examples"},
    {"--with"},
    {"--ensemble"},
    {"--threshold"},
)


def compare(
    table: Source,
    a: Named = None,
    b: Named = None,
    *,
    other: Source | None = None,
    cost: str | None = None,
    by: str | None = None,
    examples: bool = False,
    ensemble: bool = False,
    threshold: Goal | None = None,
    **options: Unpack[TableOptions],
) -> pl.DataFrame:
    """Compare configurations, with paired 95% intervals and no fit.

    Alone, a leaderboard: each configuration's `score`, its `gap` to the best (`gap_low` to `gap_high`), whether it
    is `tied` with the best, its `cost`, and whether it is on the `front` or the `cheapest` of the tied. Over several
    datasets, it ranks them as defaults for all.

    a, b      Two configurations, paths, algorithms or dicts of values: does the best of one beat that of the other?
    other     A second table: what changed from this one to that?
    cost      The column to weigh against the score; by default `cost` if there is one, or else `seconds`.
    by        A column of the examples: compare within each of its values.
    examples  With `a` and `b`, a row per example. Alone, those that good configurations get wrong.
    ensemble  The members of the greedy ensemble, and its gain over the best configuration.
    threshold A metric or costs, as for `best`: the best configuration's `threshold` for them, and what it gains.
    """
    if (a is None) != (b is None):
        raise PipequantError("Name two configurations to compare, or none for the leaderboard.")
    given = {"A B": a, "--with": other, "--cost": cost, "--by": by, "--threshold": threshold}
    asked = {name for name, value in given.items() if value is not None}
    asked |= {name for name, value in (("--examples", examples), ("--ensemble", ensemble)) if value}
    if not any(asked <= form for form in _FORMS):
        raise PipequantError(f"{' and '.join(sorted(asked))} ask different questions. Ask one at a time.")
    opened = open_table(table, **options)
    if other is not None:
        return Figures(changes(opened, open_other(opened, other, **options)))
    if a is not None:
        return differing_examples(opened, a, b) if examples else Figures(a_against_b(opened, a, b, by))
    if threshold is not None:
        return pl.DataFrame(
            [choose_threshold(opened, best_row(opened).with_columns(__weight=1.0), threshold)]
        )
    if ensemble:
        return ensemble_members(opened)
    if examples:
        return hardest_examples(opened) if "fold_name" in opened.columns else suspect_labels(opened)
    if len(opened.datasets) > 1 and by is None:
        return Figures(best_default(opened, cost))
    return Figures(leaderboard(opened, cost=cost, by=None if by == "dataset" else by))
