"""The pipeline as a graph."""

from __future__ import annotations

from itertools import pairwise, product
from operator import attrgetter
from typing import Any

import altair as alt
import polars as pl

from pipequant.analysis import wording
from pipequant.reporting import drawings
from pipequant.reporting.blocks import Block, Figure, Section, Text
from pipequant.reporting.drawings import GREY, INK, MUTED, ORANGE, Drawing
from pipequant.reporting.subject import MOST_CHOICES, Subject

_HALF_WIDTH, _HALF_HEIGHT = 0.4, 0.39
_ROW_PIXELS, _STEP_PIXELS = 48, 104
_FIRST_ROW = 1.35


def pipeline(subject: Subject) -> Section:
    places = _places(subject)
    blocks: list[Block] = [_graph(subject, places)]
    if left_out := sum(len(step.algorithms) for step in subject.table.space.steps) - len(places):
        blocks.append(Text([f"The graph leaves out the {left_out:,} weakest algorithms."]))
    return Section("pipeline", "Pipeline", blocks)


def _places(subject: Subject) -> pl.DataFrame:
    """Where each algorithm is drawn: its step's column `x` and its own row `y`, with the naive one last."""
    ranked, rows = subject.tallies, []
    for x, step in enumerate(subject.table.space.steps):
        weakest = ranked.filter(step=step.name)["choice"][MOST_CHOICES:]
        kept = [algorithm for algorithm in step.algorithms if algorithm.name not in weakest]
        for row, algorithm in enumerate(sorted(kept, key=attrgetter("naive"))):
            rows.append((step.name, algorithm.name, algorithm.naive, x, _FIRST_ROW + row))
    return pl.DataFrame(rows, ["step", "label", "naive", "x", "y"], orient="row")


def _graph(subject: Subject, places: pl.DataFrame) -> Figure:
    table, (step, algorithm) = subject.table, wording.terms(subject.table)
    scored = subject.choices.select("dataset", "step", label="choice", score="best", gap="gap", shade="gap")
    if subject.several:
        overall = subject.tallies.select("step", "wins", label="choice", shade=pl.col("mean_rank") - 1)
        scored = pl.concat([scored, overall], how="diagonal_relaxed")
    winners = (
        subject.path_errors.unique("dataset", keep="first")
        .select("dataset", label="algorithms", x=pl.int_ranges(len(table.steps)), best=True)
        .explode("label", "x")
    )
    datasets = winners.select("dataset").unique()
    nodes = (
        datasets.join(places, how="cross")
        .join(scored, on=["dataset", "step", "label"], how="left", nulls_equal=True)
        .join(winners, on=["dataset", "x", "label"], how="left", nulls_equal=True)
        .sort("x", "y")
        .with_columns(pl.col("best").fill_null(False))
        .with_columns(next_y=pl.col("y").shift(-1).over("dataset", "best"))
        .drop("step")
    )
    figures = subject.with_mean(subject.ec).filter(level="step")
    heads = (
        datasets.join(places.select("step", "x").unique(), how="cross")
        .join(figures, on=["dataset", "step"], how="left", nulls_equal=True)
        .select("dataset", "x", "ec", y=0.0, label="step", head=True)
    )
    reading = (
        f"The heavy line is the best path. A box gives the best {table.metric} with that {algorithm}, and is the "
        f"darker the further it lies behind. The top row gives each {step}'s error contribution."
    )
    if table.naive:
        reading += " Dashed boxes are naive algorithms, against which propagation is measured."
    return Figure(
        "pipeline",
        f"{step.capitalize()}s and {algorithm}s, with their scores",
        reading,
        "pq.choices(table, level='step', uncertainty=False)",
        pl.concat([heads, nodes], how="diagonal_relaxed").sort("dataset", "x", "y"),
        _drawing(places),
        sql="FROM choices('results') WHERE level = 'step'",
        least_width=_STEP_PIXELS * len(table.steps),
        most_width=_STEP_PIXELS * len(table.steps) * 4,
        wide=True,
    )


def _drawing(places: pl.DataFrame) -> Drawing:
    columns, depth = places["x"].n_unique(), max(places["y"]) + 0.5
    across = alt.Scale(domain=[-_HALF_WIDTH - 0.02, columns - 0.98 + _HALF_WIDTH], nice=False, zero=False)
    down = alt.Scale(domain=[depth, -0.5], nice=False, zero=False)

    def placed(chart: alt.Chart, x: str, y: str, x2: str | None = None, y2: str | None = None) -> alt.Chart:
        ends = {"x2": x2, "y2": y2} if x2 and y2 else {}
        return chart.transform_calculate(
            at_x=x, at_y=y, **{f"at_{name}": at for name, at in ends.items()}
        ).encode(
            alt.X("at_x:Q", scale=across, axis=None),
            alt.Y("at_y:Q", scale=down, axis=None),
            **{name: f"at_{name}:Q" for name in ends},
        )

    def edges(chart: alt.Chart) -> alt.Chart:
        return placed(
            chart, f"datum.x + {_HALF_WIDTH}", "datum.y", f"datum.x + {1 - _HALF_WIDTH}", "datum.next_y"
        )

    rows = [places.filter(x=x, naive=False)["y"] for x in range(columns)]
    links = [
        {"x": x, "y": y, "next_y": next_y}
        for x, pair in enumerate(pairwise(rows))
        for y, next_y in product(*pair)
    ]
    nodes = drawings.rows().encode(tooltip=drawings.tips("score", "gap", "wins", "ec"))
    left, right = (f"datum.x + {side * _HALF_WIDTH}" for side in (-1, 1))
    boxes = placed(nodes, left, f"datum.y - {_HALF_HEIGHT}", right, f"datum.y + {_HALF_HEIGHT}")
    shade = alt.Fill(
        "shade:Q",
        scale=alt.Scale(type="sqrt", range=["#fff7ec", ORANGE], zero=True, interpolate="rgb"),
        legend=None,
    )
    dashes = alt.ExprRef("datum.naive ? [4, 3] : [1, 0]")
    outlines = boxes.mark_rect(cornerRadius=6, fillOpacity=0, strokeDash=dashes).encode(
        stroke=alt.condition("datum.best", alt.value(INK), alt.value(MUTED)),
        strokeWidth=alt.condition("datum.best", alt.value(2.5), alt.value(1)),
    )
    texts = placed(nodes, "datum.x", "datum.y").transform_calculate(
        second="isValid(datum.ec) ? 'EC ' + format(datum.ec, '.3~g') : isValid(datum.wins) ? 'wins ' + datum.wins"
        " : isValid(datum.score) ? format(datum.score, ',.4~r') : ''"
    )
    name: dict[str, Any] = {
        "limit": {"expr": f"width / {columns} * {2 * _HALF_WIDTH} - 6"},
        "fontSize": {"expr": f"width / {columns} < 125 ? 10.5 : 13"},
        "dy": {"expr": "datum.second ? -7 : 0"},
        "fontWeight": {"expr": "datum.head ? 'bold' : 'normal'"},
    }
    return alt.layer(
        edges(alt.Chart({"values": links}).mark_rule(color=GREY, opacity=0.7)),
        edges(drawings.rows().transform_filter("datum.best && isValid(datum.next_y)")).mark_rule(
            color=INK, strokeWidth=3
        ),
        boxes.transform_filter("isValid(datum.shade)").mark_rect(cornerRadius=6).encode(fill=shade),
        outlines,
        texts.mark_text(**name).encode(text="label:N", color=alt.value(INK)),
        texts.mark_text(fontSize=11, dy=9, color=INK, opacity=0.8).encode(text="second:N"),
    ).properties(height=round(_ROW_PIXELS * (depth + 0.5)))
