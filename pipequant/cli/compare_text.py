"""Words the answers of `pipequant compare`."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import polars as pl

from pipequant.analysis.contribution import ec
from pipequant.analysis.predictions.leaderboard import cost_column
from pipequant.analysis.predictions.leaderboard_wording import leaderboard_sentences, twins_folded
from pipequant.analysis.predictions.pairs import differing_examples
from pipequant.analysis.predictions.selection import descriptions, matching
from pipequant.analysis.slices import FEWEST_EXAMPLES
from pipequant.cli.output import as_text
from pipequant.errors import PipequantError
from pipequant.table.table import Table

_SHOWN = 10
_SAID_WIDTH = 200
_ALL_ROWS = "--format csv gives all rows."


def leaderboard(table: Table, board: pl.DataFrame, cost: str | None) -> str:
    cost, first = cost_column(table, cost), board.row(0, named=True)
    is_default = "datasets" in board.columns
    subject = f"Best default for {first['datasets']:,} datasets" if is_default else first["dataset"]
    priced = board["cost"].null_count() < len(board)

    def listed(rows: pl.DataFrame) -> str:
        columns: dict[str, Any] = {table.metric: "score", "gap": "gap"}
        if is_default:
            columns["mean rank"] = "mean_rank"
        if first["basis"]:
            columns |= {"95% interval": _interval(rows, "gap_"), "tied": pl.when("tied").then(pl.lit("yes"))}
        if priced and cost != table.metric:
            columns[cost] = "cost"
        return as_text(rows.select("rank", **columns, configuration="description"))

    title = f"{subject}: {len(board):,} configurations by {_direction(table)}"
    blocks = [f"{title}\n{listed(twins_folded(board).head(_SHOWN))}"]
    blocks.append("\n".join(leaderboard_sentences(table, board, cost)))
    if priced:
        front = board.filter("front")
        shown = front.gather_every(-(-len(front) // _SHOWN))
        part = f" ({len(shown)} of {len(front)})" if len(shown) < len(front) else ""
        blocks.append(f"The front, where nothing cheaper scores as well{part}:\n{listed(shown)}")
    if len(board) > _SHOWN:
        blocks.append(_ALL_ROWS)
    return "\n\n".join(filter(None, blocks))


def slices(table: Table, board: pl.DataFrame, by: str) -> str:
    winners, blocks = matching(table).unique("dataset", maintain_order=True), []
    for dataset, winner in zip(winners["dataset"], descriptions(table, winners), strict=True):
        own = board.filter(dataset=dataset)
        best = own.unique("slice", keep="first", maintain_order=True).select("slice", "score", "description")
        rows = best.join(own.filter(description=winner), on="slice", how="left", maintain_order="left")
        shown = rows.select(
            pl.col("slice").alias(by),
            pl.col("score_right").alias(f"its {table.metric}"),
            pl.col("gap").alias("its gap"),
            _interval(rows, "gap_").alias("interval"),
            pl.when(~pl.col("tied") & pl.col("gap_low").is_not_null()).then(pl.lit("yes")).alias("beaten"),
            pl.col("description").alias("best in the slice"),
        )
        blocks.append(
            f"{dataset}, by {_direction(table)}. The best overall is {winner}.\n{as_text(shown)}\n"
            f"The intervals hold for all slices together, at 95%.{_too_small(rows)}"
        )
    return "\n\n".join([*blocks, "--format csv gives each slice's whole leaderboard."])


def pair(table: Table, found: pl.DataFrame, a: str, b: str) -> str:
    row = found.row(-1, named=True)
    lines = [f"A: {row['a']}", f"B: {row['b']}"] if found["a"].n_unique() == 1 else [f"A: {a}", f"B: {b}"]
    if keys := [
        name for name in ("dataset", "slice") if name in found.columns and found[name].n_unique() > 1
    ]:
        shown = found.filter(pl.col("dataset").is_not_null())
        columns = {"A": "score_a", "B": "score_b", "A − B": "difference", "interval": _interval(shown)}
        shown = shown.select(*keys, **columns, better=pl.col("winner").str.to_uppercase())
        lines += ["", f"By {_direction(table)}:", as_text(shown.head(3 * _SHOWN))]
        if len(shown) > 3 * _SHOWN:
            lines.append(_ALL_ROWS)
    if "slice" in found.columns and len(found) > 1:
        caveat = f"The intervals hold for all of a dataset's slices together, at 95%.{_too_small(found)}"
        return "\n".join([*lines, caveat])
    verdict = {"a": "A beats B", "b": "B beats A", None: "A and B can't be told apart"}[row["winner"]]
    interval = (
        "no interval" if row["low"] is None else f"95% interval {_span(row)}, paired over {row['basis']}"
    )
    lines += [
        "",
        f"{verdict}: {table.metric} {row['score_a']:.4g} against {row['score_b']:.4g}. "
        f"A − B is {row['difference']:.3g} ({interval}).",
    ]
    if more := row["more_examples"]:
        lines.append(
            f"If that difference holds, about {float(f'{more:.2g}'):,.0f} more examples would settle it."
        )
    if len(found) > 1:
        gains = found["difference"][:-1] * -table.sign
        lines.append(f"A scores better on {(gains > 0).sum():,} datasets, and B on {(gains < 0).sum():,}.")
    else:
        with suppress(PipequantError):
            lines += ["", examples(differing_examples(table, a, b), 3), "--examples lists more."]
    return "\n".join(lines)


def examples(rows: pl.DataFrame, most: int = _SHOWN) -> str:
    sides = {side: rows.filter(winner=side.lower()) for side in "AB"}
    wins, losses = map(len, sides.values())
    lines = [
        f"Of {len(rows):,} examples, A has the better {rows['metric'][0]} on {wins:,} and B on {losses:,}."
    ]
    if rows.schema.get("label") == pl.String:
        right_a, right_b = (rows[f"prediction_{side}"] == rows["label"] for side in "ab")
        lines[0] += (
            f" Only A is right on {(right_a & ~right_b).sum():,}, and only B on {(right_b & ~right_a).sum():,}."
        )
    hidden = ["example", "metric", "winner", "difference", *["dataset"] * (rows["dataset"].n_unique() == 1)]
    for side, own in sides.items():
        if len(own):
            shown = (own if side == "A" else own.reverse()).head(most).drop(hidden, strict=False)
            lines.append(f"Where {side} gains most:\n{_with_outputs(shown)}")
    return "\n".join(lines)


def _with_outputs(rows: pl.DataFrame) -> str:
    """Each example's scores, and below them what each step said, on a line of its own."""
    columns = [name for name in rows.columns if name.endswith(("_output_a", "_output_b"))]
    if not columns:
        return as_text(rows)
    lines = []
    for row in rows.iter_rows(named=True):
        lines.append(f" {row['name']}: A {row['score_a']:.4g}, B {row['score_b']:.4g}")
        for column in columns:
            step, _, side = column.rpartition("_output_")
            text = "".join(filter(str.isprintable, " ".join((row[column] or "").split())))
            lines.append(
                f"   {side.upper()} {step}: {text[:_SAID_WIDTH]}{'...' if text[_SAID_WIDTH:] else ''}"
            )
    return "\n".join(lines)


def changes(table: Table, other: Table, found: pl.DataFrame) -> str:
    blocks = [f"From {table.stored.name} to {other.stored.name}, by {_direction(table)}"]
    for own in found.partition_by("dataset")[:_SHOWN]:
        best, shared = own.row(0, named=True), own.filter(status="shared")
        count = {name: int((own["status"] == name).sum()) for name in ("shared", "added", "removed")}
        moved = {name: int((shared["change"] == name).sum()) for name in ("better", "worse", "none")}
        verdict = {"none": "is the same", "unclear": "can't be told from before"}.get(best["change"])
        lines = [
            f"{best['dataset']}: the best score {verdict or 'is ' + best['change']}. The change is "
            f"{best['difference']:.3g}" + ("." if best["low"] is None else f" (95% interval {_span(best)})."),
            f"  before  {best['score']:.4g}  {best['description']}",
            f"  after   {best['other_score']:.4g}  {best['other_description']}",
            f"{count['added']:,} configurations were added and {count['removed']:,} removed. Of the "
            f"{count['shared']:,} in both, {moved['none']:,} score the same, {moved['better']:,} clearly better "
            f"and {moved['worse']:,} clearly worse.",
        ]
        largest = (
            shared.filter(pl.col("change") != "none")
            .sort(pl.col("difference").abs(), descending=True)
            .head(5)
        )
        if len(largest):
            columns = {"before": "score", "after": "other_score", "95% interval": _interval(largest)}
            lines.append(
                f"The largest changes:\n{as_text(largest.select(**columns, configuration='description'))}"
            )
        blocks.append("\n".join(lines))
    before, after = (
        ec(each, level="step", uncertainty=False)
        .group_by("step", maintain_order=True)
        .agg(pl.mean("ec").alias(name))
        for each, name in ((table, "EC before"), (other, "EC after"))
    )
    steps = before.join(after, on="step", how="full", coalesce=True, maintain_order="left_right")
    return "\n\n".join([*blocks, as_text(steps), _ALL_ROWS])


def ensemble(members: pl.DataFrame) -> str:
    blocks = []
    for own in members.partition_by("dataset"):
        row = own.row(0, named=True)
        if row["gain"] is None:
            verdict = (
                "the best one stands alone: too few others have probabilities, or the folds are too small."
            )
        else:
            verdict = (
                f"on examples that picked neither, the ensemble's {row['metric']} is {row['ensemble_score']:.4g} "
                f"and the best configuration's {row['winner_score']:.4g}: a gain of {row['gain']:.3g} (95% "
                f"interval {_span(row, 'gain_')})." + " So the best one stands alone." * (row["gain"] <= 0)
            )
        blocks.append(
            f"{row['dataset']}: {verdict}\n{as_text(own.select('weight', configuration='description'))}"
        )
    helps = bool((members["gain"] > 0).any())
    return "\n\n".join([*blocks, *["To use it: pipequant predict TABLE DATA NEW --ensemble"] * helps])


def suspects(rows: pl.DataFrame) -> str:
    if rows.is_empty():
        return "There is no example that nearly every good configuration gets clearly wrong."
    shown = rows.head(3 * _SHOWN).drop(
        "example", *["dataset"] * (rows["dataset"].n_unique() == 1), strict=False
    )
    lines = [
        f"Nearly every good configuration gets {len(rows):,} examples clearly wrong. Check their labels."
    ]
    if "suspicion" not in rows.columns:
        lines = ["The examples on which the good configurations score worst:"]
    return "\n".join([*lines, as_text(shown, 3), *[_ALL_ROWS] * (len(rows) > len(shown))])


def _too_small(rows: pl.DataFrame) -> str:
    return f" A slice of under {FEWEST_EXAMPLES} examples has none." if rows["basis"].has_nulls() else ""


def _direction(table: Table) -> str:
    return f"{table.metric} ({'higher' if table.maximize else 'lower'} is better)"


def _span(row: dict[str, Any], prefix: str = "") -> str:
    low, high = row[f"{prefix}low"], row[f"{prefix}high"]
    return "" if low is None else f"{low:.3g} to {high:.3g}"


def _interval(rows: pl.DataFrame, prefix: str = "") -> pl.Series:
    spans = pl.Series([_span(row, prefix) for row in rows.iter_rows(named=True)], dtype=pl.String)
    return spans.replace("0 to 0", "")
