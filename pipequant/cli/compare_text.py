"""Words the answers of `pipequant compare`."""

from __future__ import annotations

import polars as pl

from pipequant.analysis.predictions.leaderboard import cost_column, leaderboard_sentences, twins_folded
from pipequant.analysis.predictions.selection import descriptions, matching
from pipequant.analysis.slices import FEWEST_EXAMPLES
from pipequant.analysis.wording import spanned
from pipequant.cli.output import page, titled, with_interval, wrapped
from pipequant.table.table import Table

_SHOWN = 10
_SAID_WIDTH = 200
_SLICES = (
    f"The 95% intervals hold for all slices together. A slice of under {FEWEST_EXAMPLES} examples has none."
)


def leaderboard(table: Table, board: pl.DataFrame, cost: str | None) -> str:
    """Of one dataset, or of the defaults for several."""
    first = board.row(0, named=True)

    def listed(title: str, rows: pl.DataFrame) -> str:
        shown = rows.select(
            "rank",
            pl.col("score").alias(table.metric),
            with_interval(rows, "gap").alias("gap [95% interval]" if first["basis"] else "gap"),
            pl.col("^mean_rank$"),
            pl.when(pl.col("tied") & pl.col("basis").is_not_null()).then(pl.lit("yes")).alias("tied"),
            pl.col("cost").alias(f"mean {cost_column(table, cost)}"),
            configuration="description",
        )
        return titled(title, shown, 4, _SHOWN)

    subject = first.get("dataset") or f"Best default for {first['datasets']:,} datasets"
    return page(
        listed(f"{subject}: {len(board):,} configurations by {_direction(table)}", twins_folded(board)),
        wrapped(*leaderboard_sentences(table, board, cost)),
        listed("The front, where nothing cheaper scores as well", board.filter("front")),
        "--format csv gives all rows." if len(board) > _SHOWN else "",
    )


def slices(table: Table, board: pl.DataFrame, by: str) -> str:
    winners, blocks = matching(table).unique("dataset", maintain_order=True), []
    for dataset, winner in zip(winners["dataset"], descriptions(table, winners), strict=True):
        own = board.filter(dataset=dataset)
        best = own.unique("slice", keep="first", maintain_order=True).select("slice", best="description")
        rows = best.join(own.filter(description=winner), on="slice", how="left", maintain_order="left")
        shown = rows.select(
            pl.col("slice").alias(by),
            pl.col("score").alias(f"its {table.metric}"),
            with_interval(rows, "gap").alias("its gap"),
            pl.when(pl.col("gap_low") > 0).then(pl.lit("yes")).alias("beaten"),
            pl.col("best").alias("best in the slice"),
        )
        blocks.append(titled(f"{dataset}, by {_direction(table)}. The best overall is {winner}.", shown, 4))
    return page(*blocks, f"{_SLICES}\n--format csv gives each slice's whole leaderboard.")


def pair(table: Table, found: pl.DataFrame, a: str, b: str) -> str:
    row, is_one = found.row(-1, named=True), found["a"].n_unique() == 1
    blocks = [f"A: {row['a'] if is_one else a}\nB: {row['b'] if is_one else b}"]
    if len(found) > 1:
        parts = found.drop_nulls("dataset").rename({"low": "difference_low", "high": "difference_high"})
        keys = [name for name in ("dataset", "slice") if name in row and found[name].n_unique() > 1]
        shown = parts.select(
            *keys,
            pl.col("score_a").alias("A"),
            pl.col("score_b").alias("B"),
            with_interval(parts, "difference").alias("A − B"),
            better=pl.col("winner").str.to_uppercase(),
        )
        blocks.append(titled(f"By {_direction(table)}:", shown, 4, 3 * _SHOWN))
        if "slice" in row:
            return page(*blocks, _SLICES)
    verdict = {"a": "A beats B", "b": "B beats A", None: "A and B can't be told apart"}[row["winner"]]
    if row["score_a"] is not None:
        verdict += f": {table.metric} {row['score_a']:.4g} against {row['score_b']:.4g}"
    basis = f"with a 95% interval paired over {row['basis']}" if row["basis"] else "and its noise is unknown"
    lines = [f"{verdict}. A − B is {spanned(row['difference'], row['low'], row['high'])}, {basis}."]
    if more := row["more_examples"]:
        lines.append(
            f"If that difference holds, about {float(f'{more:.2g}'):,.0f} more examples would settle it."
        )
    if len(found) > 1:
        gains = found["difference"][:-1] * -table.sign
        lines.append(f"A scores better on {(gains > 0).sum():,} datasets, and B on {(gains < 0).sum():,}.")
    elif row["basis"] in ("examples", "groups"):
        lines.append("--examples lists those on which they differ.")
    return page(*blocks, "\n".join(lines))


def examples(rows: pl.DataFrame) -> str:
    wins, losses = rows.filter(winner="a"), rows.filter(winner="b").reverse()
    text = f"Of {len(rows):,} examples, A has the better {rows['metric'][0]} on {len(wins):,} and B on {len(losses):,}."
    lists = (
        _examples(f"Where {side} gains most:", own.head(_SHOWN)) for side, own in (("A", wins), ("B", losses))
    )
    return "\n".join(filter(None, [text, *lists]))


def _examples(title: str, rows: pl.DataFrame) -> str:
    """A table or, if what the steps said is stored, each example's scores with those texts below them."""
    said = [name for name in rows.columns if name.endswith(("_output_a", "_output_b"))]
    if rows.is_empty() or not said:
        return titled(title, _without_ids(rows).drop("metric", "winner", "difference"), 4)
    lines = [title]
    for row in rows.iter_rows(named=True):
        lines.append(f" {row['name']}: A {row['score_a']:.4g}, B {row['score_b']:.4g}")
        for column in said:
            step, _, side = column.rpartition("_output_")
            text = "".join(filter(str.isprintable, " ".join((row[column] or "").split())))
            lines.append(
                f"   {side.upper()} {step}: {text[:_SAID_WIDTH]}{'...' if text[_SAID_WIDTH:] else ''}"
            )
    return "\n".join(lines)


def changes(table: Table, other: Table, found: pl.DataFrame) -> str:
    return page(
        f"From {table.stored.name} to {other.stored.name}, by {_direction(table)}",
        *map(_changes_in, found.partition_by("dataset")[:_SHOWN]),
        "Intervals are 95% ones. --format csv gives all rows.",
    )


def _changes_in(rows: pl.DataFrame) -> str:
    best, shared = rows.row(0, named=True), rows.filter(status="shared")
    added, removed = ((rows["status"] == name).sum() for name in ("added", "removed"))
    same, better, worse = ((shared["change"] == name).sum() for name in ("none", "better", "worse"))
    verdict = {"none": "is the same", "unclear": "can't be told from before"}.get(best["change"])
    largest = shared.filter(pl.col("change") != "none").sort(-pl.col("difference").abs()).head(5)
    change = with_interval(largest.rename({"low": "difference_low", "high": "difference_high"}), "difference")
    shown = largest.select(before="score", after="other_score", change=change, configuration="description")
    return (
        f"{best['dataset']}: the best score {verdict or 'is ' + best['change']}. The change is "
        f"{spanned(best['difference'], best['low'], best['high'])}.\n"
        f"  before  {best['score']:.4g}  {best['description']}\n"
        f"  after   {best['other_score']:.4g}  {best['other_description']}\n"
        f"Configurations: {added:,} added, {removed:,} removed. Of the {len(shared):,} in both, {same:,} "
        f"score the same, {better:,} clearly better and {worse:,} clearly worse.\n"
        f"{titled('The largest changes:', shown, 4)}"
    ).rstrip()


def ensemble(members: pl.DataFrame) -> str:
    blocks = []
    for own in members.partition_by("dataset"):
        row = own.row(0, named=True)
        verdict = "the best one stands alone: too few others have probabilities, or the folds are too small."
        if row["gain"] is not None:
            verdict = (
                f"on examples that picked neither, the ensemble's {row['metric']} is {row['ensemble_score']:.4g} "
                f"and the best configuration's {row['winner_score']:.4g}: a gain of "
                f"{spanned(row['gain'], row['gain_low'], row['gain_high'])}, with its 95% interval."
                + (" So the best one stands alone." if row["gain"] <= 0 else "")
            )
        blocks.append(
            titled(f"{row['dataset']}: {verdict}", own.select("weight", configuration="description"))
        )
    helps = (members["gain"] > 0).any()
    return page(*blocks, "To use it: pipequant predict TABLE DATA NEW --ensemble" if helps else "")


def suspects(rows: pl.DataFrame) -> str:
    title = "The examples on which the good configurations score worst:"
    if "suspicion" in rows.columns:
        title = f"Nearly every good configuration gets these {len(rows):,} clearly wrong. Check their labels."
    listed = titled(title, _without_ids(rows), most=3 * _SHOWN)
    return listed or "There is no example that nearly every good configuration gets clearly wrong."


def _without_ids(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.drop("example", *(["dataset"] if rows["dataset"].n_unique() == 1 else []), strict=False)


def _direction(table: Table) -> str:
    return f"{table.metric} ({'higher' if table.maximize else 'lower'} is better)"
