"""Puts the rows of `choices` into sentences: what to take, and where the winner changes."""

from __future__ import annotations

from typing import Any

import polars as pl

from pipequant.analysis.choices import reversals
from pipequant.analysis.frames import COMPONENT
from pipequant.analysis.verdicts import least_useful
from pipequant.analysis.wording import component_name, listed, spanned
from pipequant.table.table import Table

_SENTENCES = 4
_LEAST_CHANGE = 0.001  # of the score
_WIDE_TIE = 0.1  # of the score
_UNKNOWN_NOISE = "Without folds or repeats the noise is unknown, so any of this may be chance."
# A difference in the last digits is none.
_LEAD = pl.coalesce("typical_gap", "gap").round(12)


def take_sentences(table: Table, figures: pl.DataFrame) -> list[str]:
    """One for each component that has several choices; first those in which a wrong choice loses most."""
    rows = figures.drop_nulls("gap").filter(pl.len().over("dataset", *COMPONENT) > 1)
    notes = []
    if rows["dataset"].n_unique() > 1:
        sentences = [_by_wins(table, counts) for counts in tallies(rows).partition_by(COMPONENT)]
        if len(table.steps) > 1:
            notes = ["These count who is best on average over the other settings."]
    else:
        sentences = [_take(own.to_dicts()) for own in _by_stake(table, rows).partition_by(COMPONENT)]
        if sentences and "gap_low" in rows.columns and not rows["gap_low"].count():
            notes = [_UNKNOWN_NOISE]
    return [*_shortened(sentences, "`pipequant choices` lists {} more."), *notes]


def _shortened(sentences: list[str], rest: str) -> list[str]:
    if len(sentences) <= _SENTENCES + 1:
        return sentences
    return [*sentences[:_SENTENCES], rest.format(len(sentences) - _SENTENCES)]


def _by_stake(table: Table, rows: pl.DataFrame) -> pl.DataFrame:
    """With `has_gap` and `has_typical_gap`: whether that is of any use, and more than noise as far as is known."""
    useful, stakes = least_useful(table), []
    for name in ("gap", "typical_gap"):
        is_real = (pl.coalesce(f"^{name}_low$", name) > 0) & (pl.col(name) > useful)
        rows = rows.with_columns(is_real.fill_null(False).alias(f"has_{name}"))
        stakes.append(-pl.col(name).filter(f"has_{name}").max().over(COMPONENT))
    return rows.sort(*stakes, "gap", _LEAD, nulls_last=True, maintain_order=True)


def _take(rows: list[dict[str, Any]]) -> str:
    """`rows` are one component's, by their gap. Where that leaves a tie, the typical gap decides."""
    tied = [row for row in rows if not row["has_gap"]]
    beaten = [row for row in rows if row["has_gap"]]
    risky = [row for row in tied if row["has_typical_gap"]]
    name, first = component_name(rows[0]), tied[0]["choice"]
    if len(tied) > 1:
        text = f"For {name}, {listed([str(row['choice']) for row in tied], 3)} tie"
        text += " with all else tuned" if risky else ""
        # An erratic choice can tie from far behind, even from behind one that loses.
        if tied[-1]["gap"] > min([_WIDE_TIE * abs(tied[0]["best"]), *(row["gap"] for row in beaten)]):
            text += f", though {tied[-1]['choice']} is {tied[-1]['gap']:.3g} behind"
    elif rows[-1].get("gap_low") is None:
        text = f"For {name}, {first} is best"
    else:
        text = f"For {name}, take {first}"
    if beaten:
        text += f"{':' if len(tied) == 1 else ';'} {_losses(beaten, 'gap')}"
    if risky:
        leader = min(rows, key=lambda row: row["typical_gap"])["choice"]
        text += f". On average over the other settings, {leader} is best and {_losses(risky, 'typical_gap')}"
    return f"{text}."


def _losses(rows: list[dict[str, Any]], figure: str) -> str:
    """`b loses 0.04 (0.03 to 0.06)`; of many, the nearest and the range of the others."""
    rows = sorted(rows, key=lambda row: row[figure])
    losses = [spanned(row[figure], row.get(f"{figure}_low"), row.get(f"{figure}_high")) for row in rows]
    text = f"{rows[0]['choice']} loses {losses[0]}"
    if len(rows) > 2:
        return f"{text}, and {len(rows) - 1} others up to {rows[-1][figure]:.3g}"
    return f"{text}, and {rows[1]['choice']} {losses[1]}" if len(rows) > 1 else text


def tallies(figures: pl.DataFrame) -> pl.DataFrame:
    """Per choice, where it has a rival: its `wins`, shared ones too, and its `mean_rank`, by the typical gap."""
    parts = [name for name in ("slice", "given", *COMPONENT) if name in figures.columns]
    contested = figures.drop_nulls("gap").filter(pl.len().over("dataset", *parts) > 1)
    rows = contested.with_columns(
        rank=_LEAD.rank().over("dataset", *parts), datasets=pl.col("dataset").n_unique().over(parts)
    )
    counted = rows.group_by(*parts, "choice", "datasets", maintain_order=True).agg(
        wins=(_LEAD == 0).sum(), mean_rank=pl.mean("rank")
    )
    first_row = pl.min("index").over(parts)
    return counted.with_row_index().sort(first_row, "mean_rank", "choice").drop("index")


def _by_wins(table: Table, counts: pl.DataFrame) -> str:
    name, total = component_name(counts.row(0, named=True)), counts["datasets"][0]
    datasets = f"{total:,} datasets" + (" that compare them" if total < len(table.datasets) else "")
    if always := counts.filter(wins=total)["choice"].to_list():
        return f"For {name}, take {' or '.join(map(str, always[:3]))}: it is best on all {datasets}."
    first, second = counts.head(2).to_dicts()
    return (
        f"For {name}, no choice wins throughout: {first['choice']} is best on {first['wins']:,} of {datasets} "
        f"(mean rank {first['mean_rank']:.1f}), {second['choice']} on {second['wins']:,} ({second['mean_rank']:.1f})."
    )


def interaction_sentences(figures: pl.DataFrame, name: str) -> list[str]:
    """Where the winner changes with `name`: the step that `figures` are `given`, or else the column of their slices."""
    if "given" not in figures.columns:
        figures = figures.rename({"slice": "given"})
    is_known = "gap_low" in figures.columns and figures["gap_low"].count() > 0
    if not is_known:
        figures = figures.with_columns(gap_low="gap", typical_gap_low="typical_gap")
    places = [key for key in ("dataset", "slice") if key in figures.columns and figures[key].n_unique() > 1]
    useful = figures.filter((_LEAD == 0) | (_LEAST_CHANGE * pl.col("best").abs() < _LEAD))
    sentences = []
    for row in reversals(useful).unique([*places, *COMPONENT], keep="first", maintain_order=True).to_dicts():
        where = "".join(f" in {key} {row[key]}" for key in places)
        sentences.append(
            f"The best {component_name(row)} depends on {name}{where}: with {row['given']}, {row['winner']} beats "
            f"{row['other_winner']} by {row['lead']:.3g} on average, and with {row['other_given']} it loses by "
            f"{row['other_lead']:.3g}."
        )
    if not sentences:
        return [f"No winner changes with {name}{' by more than chance' if is_known else ''}."]
    return _shortened(sentences, "The winner changes in {} more cases.") + (
        [] if is_known else [_UNKNOWN_NOISE]
    )
