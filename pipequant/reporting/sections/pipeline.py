"""The pipeline as a graph, and its best paths."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise, product
from typing import Any

import altair as alt
import polars as pl

from pipequant.analysis import wording
from pipequant.reporting import drawings
from pipequant.reporting.blocks import Block, Figure, Listing, Section, Text, needs
from pipequant.reporting.drawings import GREY, INK, MUTED, ORANGE, Drawing
from pipequant.reporting.queries import MEAN
from pipequant.reporting.subject import PATH_ERRORS, Subject

_MOST_ALGORITHMS = 16
_BEST_PATHS, _NAME_LENGTH = 10, 16
_HALF_WIDTH, _HALF_HEIGHT = 0.4, 0.39
_ROW_PIXELS, _STEP_PIXELS = 48, 104
_FIRST_ROW = 1.35
_RANKED_PATHS = """\
SELECT path, if((SELECT count(DISTINCT dataset) FROM results) > 1, avg(place), {sign}min(error)) AS score
FROM (
SELECT *, rank() OVER by_error + (count(*) OVER (PARTITION BY dataset, error) - 1) / 2 AS place FROM (
{paths}
) WINDOW by_error AS (PARTITION BY dataset ORDER BY error)
) GROUP BY path ORDER BY avg(place), path"""


def pipeline(subject: Subject) -> Iterator[Section]:
    if subject.path_errors.is_empty():
        absent = needs("This needs a configuration that has an error on every fold, and none has.")
        yield Section("pipeline", "Pipeline", [absent])
        return
    places = _places(subject)
    blocks: list[Block] = [_graph(subject, places)]
    if len(numbered := places.filter(pl.col("label") != pl.col("algorithm"))):
        blocks.append(
            Listing(
                "Names in full",
                numbered.select(
                    pl.col("step").alias(wording.terms(subject.table)[0]), box="label", name="algorithm"
                ),
                "",
                len(numbered),
            )
        )
    if left_out := sum(len(step.algorithms) for step in subject.table.space.steps) - len(places):
        blocks.append(Text([f"The graph leaves out the {left_out:,} weakest algorithms."]))
    if subject.path_errors["path"].n_unique() > 1:
        blocks.append(_best_paths(subject))
    yield Section("pipeline", "Pipeline", blocks)


def _through(subject: Subject) -> pl.DataFrame:
    """Per dataset and algorithm at step `x`: the best regular path through it, and if it lies on the `best`."""
    count, keys = len(subject.table.steps), ["dataset", "x", "algorithm"]
    naive = pl.Series([subject.table.naive.get(step) for step in subject.table.steps], dtype=pl.String)
    is_naive = pl.col("algorithm").eq_missing(pl.lit(naive).gather(pl.col("x")))
    return (
        subject.path_errors.select(
            "dataset",
            "path",
            algorithm="algorithms",
            x=pl.int_ranges(count),
            best=pl.int_range(pl.len()).over("dataset") == 0,
        )
        .explode("algorithm", "x")
        .with_columns(pl.col("best").any().over(keys), is_naive=is_naive.any().over("dataset", "path"))
        .sort("is_naive", maintain_order=True)
        .unique(keys, keep="first", maintain_order=True)
    )


def _places(subject: Subject) -> pl.DataFrame:
    """Where each algorithm is drawn: its step's column `x` and its own row `y`, with the naive one last."""
    ranked, rows = _through(subject), []
    for x, step in enumerate(subject.table.space.steps):
        regular = [each for each in step.algorithms if not each.naive]
        if len(regular) > _MOST_ALGORITHMS:
            kept = ranked.filter(x=x)["algorithm"].unique(maintain_order=True).head(_MOST_ALGORITHMS)
            regular = [each for each in regular if each.name in kept]
        rows += [
            (step.name, each.name, each.naive, bool(each.hyperparameters), x, _FIRST_ROW + row)
            for row, each in enumerate([*regular, *(each for each in step.algorithms if each.naive)])
        ]
    places = pl.DataFrame(rows, ["step", "algorithm", "naive", "tunable", "x", "y"], orient="row")
    name = pl.col("algorithm")
    is_unclear = (name.str.len_chars() > _NAME_LENGTH) & name.str.head(
        _NAME_LENGTH // 2
    ).is_duplicated().over("x")
    numbered = pl.format("{}: {}…", pl.int_range(1, pl.len() + 1).over("x"), name.str.head(_NAME_LENGTH))
    return places.with_columns(label=pl.when(is_unclear.any().over("x")).then(numbered).otherwise(name))


def _graph(subject: Subject, places: pl.DataFrame) -> Figure:
    figures, (step, algorithm) = subject.with_mean(subject.ec), wording.terms(subject.table)
    heads = figures.filter(level="step").join(places.select("step", "x").unique(), on="step")
    keys = ["dataset", "path", "step", "algorithm"]
    nodes = (
        heads.select("dataset")
        .unique()
        .join(places, how="cross")
        .join(_through(subject), on=["dataset", "x", "algorithm"], how="left", nulls_equal=True)
        .join(figures.filter(level="algorithm").select(*keys, "ec"), on=keys, how="left", nulls_equal=True)
        .sort("x", "y")
        .select(
            "dataset",
            "x",
            "y",
            "naive",
            "label",
            ec=pl.when("tunable").then("ec"),
            best=pl.col("best").fill_null(False),
            through="path",
        )
        .with_columns(next_y=pl.col("y").shift(-1).over("dataset", "best"))
    )
    heads = heads.select("dataset", "x", "ec", y=0.0, label="step", head=True)
    frame = pl.concat([heads, nodes], how="diagonal_relaxed").sort("dataset", "x", "y")
    return Figure(
        "pipeline",
        f"{step.capitalize()}s and {algorithm}s, coloured by error contribution",
        "The heavy line is the best path. The darker a box, the more it costs to choose carelessly there: "
        f"among a {step}'s {algorithm}s (top row)"
        + (", or among an algorithm's settings on the best path through it." if subject.tunable else ".")
        + (
            " Dashed boxes are naive algorithms, against which propagation is measured."
            if subject.table.naive
            else ""
        ),
        "pq.ec(table, uncertainty=False)",
        frame,
        _drawing(places),
        sql="SELECT level, path, step, algorithm, avg(ec) AS ec\nFROM ec('results')\n"
        "WHERE level <> 'hyperparameter'\nGROUP BY ALL",
        mean=MEAN.replace('"step"', '"path", "step"'),
        least_width=_STEP_PIXELS * len(subject.table.steps),
        most_width=_STEP_PIXELS * len(subject.table.steps) * 4,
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
    nodes = drawings.rows().encode(tooltip=drawings.tips("ec", texts=("label", "through")))
    left, right = (f"datum.x + {side * _HALF_WIDTH}" for side in (-1, 1))
    boxes = placed(nodes, left, f"datum.y - {_HALF_HEIGHT}", right, f"datum.y + {_HALF_HEIGHT}")
    shade = alt.Fill(
        "ec:Q",
        scale=alt.Scale(range=["#fff7ec", ORANGE], zero=True, interpolate="rgb"),
        legend=None,
    )
    dashes = alt.ExprRef("datum.naive ? [4, 3] : [1, 0]")
    outlines = boxes.mark_rect(cornerRadius=6, fillOpacity=0, strokeDash=dashes).encode(
        stroke=alt.condition("datum.best", alt.value(INK), alt.value(GREY)),
        strokeWidth=alt.condition("datum.best", alt.value(2.5), alt.value(1)),
    )
    texts = placed(nodes, "datum.x", "datum.y").transform_calculate(
        second="datum.naive ? 'naive' : isValid(datum.ec) ? 'EC ' + format(datum.ec, '.3~g') : ''"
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
        boxes.transform_filter("isValid(datum.ec)").mark_rect(cornerRadius=6).encode(fill=shade),
        outlines,
        texts.mark_text(**name).encode(
            text="label:N", color=alt.condition("datum.naive", alt.value(MUTED), alt.value(INK))
        ),
        texts.mark_text(fontSize=11, dy=9, color=INK, opacity=0.8).encode(text="second:N"),
    ).properties(height=round(_ROW_PIXELS * (depth + 0.5)))


def _best_paths(subject: Subject) -> Figure:
    table = subject.table
    score = pl.col("error").mul(table.sign)
    rows = subject.path_errors.sort("rank", maintain_order=True).select(
        "dataset", label="path", score=score.fill_null(pl.col("rank"))
    )
    direction = "higher" if table.maximize else "lower"
    over_all = " With all datasets picked, it is the path's mean rank, 1 at best." if subject.several else ""
    sql = _RANKED_PATHS.format(
        paths=PATH_ERRORS.format(errors="config_errors('results')"), sign="-" if table.maximize else ""
    )
    return Figure(
        "best_paths",
        "The best paths",
        f"Each dot is the {table.metric} of a path's best configuration; {direction} is better.{over_all}",
        f'pq.sql(table, """\n{sql}""")',
        rows.filter(pl.int_range(pl.len()).over("dataset") < _BEST_PATHS),
        drawings.ranked_scores(f"{table.metric}, or mean rank" if subject.several else table.metric),
        sql=sql,
        wide=True,
    )
