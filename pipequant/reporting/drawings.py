"""Altair charts without their data. Each reads fixed column names from the rows named `ROWS`.

Names from a user's table reach a chart as values only, never as fields or expressions.
"""

from __future__ import annotations

import re
import textwrap
from collections.abc import Sequence
from itertools import cycle, islice
from typing import Any, Literal, TypeAlias

import altair as alt

Drawing: TypeAlias = Any

ROWS = "rows"
WIDE_LABELS, NARROW_LABELS, LINE_HEIGHT = 34, 18, 13
_TIP_TITLES = {
    "label": "name",
    "ec": "error contribution",
    "low": "from",
    "high": "to",
    "delta_e1": "ΔE1",
    "delta_e2": "ΔE2",
    "delta_e3": "ΔE3",
}
INK, MUTED, FAINT = "#1f2933", "#616e7c", "#e4e7eb"
BLUE, ORANGE, GREY, _SLATE = "#5794d7", "#f0913f", "#c3cad2", "#8793a1"
_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#444444")  # Okabe and Ito's
_DASHES = ([1, 0], [8, 4], [2, 3], [10, 3, 2, 3], [4, 6], [14, 4], [8, 3, 2, 3, 2, 3], [1, 7])
_FONT = "system-ui, -apple-system, Segoe UI, Helvetica, Arial, sans-serif"
_TICKS: dict[str, Any] = {"tickCount": 5, "labelExpr": "format(datum.value, ',.6~g')"}


def styled(drawing: Drawing) -> Drawing:
    """The drawing in the report's look."""
    text = {"labelFontSize": 12, "labelColor": INK, "titleFontSize": 12, "titleColor": MUTED}
    return drawing.configure(
        font=_FONT,
        aria=False,
        padding=6,
        view={"stroke": None},
        title={"anchor": "start", "color": INK, "fontSize": 14, "subtitleColor": MUTED},
        axis={**text, "titleFontWeight": "normal", "gridColor": FAINT, "domain": False, "ticks": False},
        axisQuantitative={"labelColor": MUTED, "labelFontSize": 11, "labelPadding": 5},
        axisBand={"labelPadding": 8, "labelLimit": 320},
        legend={**text, "titleFontWeight": "normal", "orient": "top", "offset": 8, "symbolOpacity": 1},
        scale={"bandPaddingInner": 0.22, "bandPaddingOuter": 0.1},
        header={"labelFontSize": 12, "labelColor": INK, "labelLimit": 220},
    )


def rows() -> alt.Chart:
    return alt.Chart(alt.NamedData(ROWS))


def tips(*numbers: str, texts: Sequence[str] = ("label",)) -> list[alt.Tooltip]:
    def title(name: str) -> str:
        bound = re.fullmatch(".+_(low|high)", name)
        return _TIP_TITLES.get(bound[1] if bound else name, name.replace("_", " "))

    named = [alt.Tooltip(f"{name}:N", title=title(name)) for name in texts]
    return [*named, *(alt.Tooltip(f"{name}:Q", title=title(name), format=".4~g") for name in numbers)]


def wrap(label: str, columns: int) -> str:
    """A label in lines, broken after a slash, a space or a dot that is in no number. Nothing of it is cut."""
    lines = [""]
    for part in re.split(r"(?<=[/ ])|(?<=\.)(?!\d)", label):
        if len(lines[-1] + part) <= columns:
            lines[-1] += part
        else:
            lines += textwrap.wrap(part, columns, drop_whitespace=False)
    return "\n".join(filter(None, lines))


def row_height(drawing: Drawing) -> int:
    """The pixels for each label of a drawing that lists them; 0 for any other."""
    height = getattr(drawing, "height", None)
    return height["step"] if isinstance(height, dict | alt.Step) else 0


def _listed(grid: bool = False) -> alt.Chart:
    """One line per `label`, in the order of the rows."""
    lines = r"split(datum.value, '\n')"
    centred = alt.ExprRef(f"(1 - length({lines})) * {LINE_HEIGHT / 2}")
    axis = alt.Axis(
        labelExpr=lines, labelOffset=centred, labelLineHeight=LINE_HEIGHT, labelLimit=0, grid=grid
    )
    return rows().encode(y=alt.Y("label:N", sort=None, title=None, axis=axis))


def _along(field: str, title: str, **scale: Any) -> alt.X:
    return alt.X(f"{field}:Q", title=title, axis=alt.Axis(**_TICKS), scale=alt.Scale(**scale))


def _logarithmic(field: str, title: str, firsts: Sequence[int]) -> alt.X:
    ticks = [first * 10.0**power for power in range(-6, 10) for first in firsts]
    axis = alt.Axis(values=ticks, labelExpr=_TICKS["labelExpr"], labelFlush=False)
    return alt.X(f"{field}:Q", title=title, axis=axis, scale=alt.Scale(type="log", nice=False, padding=10))


def _keyed(field: str, colours: dict[str, str]) -> alt.Color:
    scale = alt.Scale(domain=list(colours), range=list(colours.values()))
    return alt.Color(f"{field}:N", scale=scale).title(None)


def _whiskers(base: alt.Chart, low: str, high: str) -> alt.Chart:
    return base.mark_rule(color=INK, strokeWidth=1.5).encode(x=f"{low}:Q", x2=f"{high}:Q")


def _remarks(base: alt.Chart, absent: str) -> alt.Chart:
    """Says so where a component has no figure; the reason is in the tooltip."""
    return base.mark_text(align="left", color=MUTED, fontStyle="italic", dx=4).encode(
        x=alt.value(0),
        text=alt.condition(f"isValid(datum.{absent})", alt.value(""), alt.value("no figure")),
        tooltip=tips(texts=("label", "reason")),
    )


def contributions(metric: str, *, judged: bool) -> Drawing:
    """Bars of `ec` with `ec_low` to `ec_high`, and `noise_floor`. If `judged`, colour says which clear it."""
    base = _listed()
    standings = {"matters": BLUE, "not shown to matter": GREY}
    bars = base.mark_bar(size=18, color=BLUE, cornerRadiusEnd=2).encode(
        x=_along("ec", f"error contribution ({metric})"),
        tooltip=tips("ec", *(("ec_low", "ec_high", "noise_floor") if judged else ()), "coverage"),
        **({"color": _keyed("standing", standings)} if judged else {}),
    )
    marks = alt.Scale(domain=["95% interval", "noise floor"], range=[INK, "#d4600a"])
    key = alt.Legend(title=None, symbolType="stroke", symbolStrokeWidth=2.5, orient="bottom")
    floor = base.transform_calculate(mark="'noise floor'").mark_tick(
        thickness=1, size=26, strokeWidth=2, opacity=1
    )
    floor = floor.encode(x="noise_floor:Q", stroke=alt.Stroke("mark:N", scale=marks, legend=key))
    doubt = [_whiskers(base, "ec_low", "ec_high"), floor] if judged else []
    return alt.layer(_remarks(base, "ec"), bars, *doubt).properties(height=alt.Step(32))


def split(metric: str) -> Drawing:
    """Pairs of bars: `value` with `low` to `high` for each `part`, direct and propagated."""
    parts = {"direct": BLUE, "propagated": ORANGE}
    base = _listed()
    paired = base.encode(yOffset=alt.YOffset("part:N", scale=alt.Scale(domain=list(parts))))
    bars = paired.mark_bar().encode(
        x=_along("value", f"error ({metric})"),
        color=_keyed("part", parts),
        tooltip=tips(
            "value", "low", "high", "gamma", "delta_e1", "delta_e2", "delta_e3", texts=("label", "part")
        ),
    )
    remarks = _remarks(base.transform_filter("datum.part == 'direct'"), "value")
    return alt.layer(remarks, bars, _whiskers(paired, "low", "high")).properties(
        height={"step": 34, "for": "position"}
    )


def _numbers(base: alt.Chart, field: str) -> alt.Chart:
    """A column of numbers to the right of the rows."""
    return (
        base.transform_filter(f"isValid(datum.{field})")
        .mark_text(align="left", dx=14, color=INK, fontSize=12)
        .encode(x=alt.value("width"), text=alt.Text(f"{field}:Q", format=",.4~r"))
    )


def gaps(metric: str, parts: Sequence[str]) -> Drawing:
    """For each of two `part`s a mark of `value`, with `low` to `high`; and each label's `best`."""
    base, names = _listed(grid=True), alt.Scale(domain=list(parts))
    paired = base.encode(
        yOffset=alt.YOffset("part:N", scale=names), color=_keyed("part", {parts[0]: BLUE, parts[1]: ORANGE})
    )
    marks = paired.mark_point(filled=True, size=70, opacity=1).encode(
        x=_along("value", f"behind the winner ({metric}, square-root scale)", type="sqrt", padding=8),
        shape=alt.Shape("part:N", scale=alt.Scale(domain=list(parts), range=["circle", "diamond"])).title(
            None
        ),
        tooltip=tips("value", "low", "high", "best", texts=("label", "part")),
    )
    intervals = paired.mark_rule(strokeWidth=1.5).encode(x="low:Q", x2="high:Q")
    first = base.transform_filter(alt.FieldEqualPredicate(field="part", equal=parts[0]))
    return alt.layer(_remarks(first, "best"), intervals, marks, _numbers(first, "best")).properties(
        height={"step": 26, "for": "position"}
    )


def ranks() -> Drawing:
    """Dots of `mean_rank`, beside the number of `wins`."""
    base = _listed(grid=True)
    dots = base.mark_circle(size=90, color=BLUE, opacity=1).encode(
        x=_along("mean_rank", "mean rank", zero=False, padding=10), tooltip=tips("mean_rank", "wins")
    )
    return alt.layer(dots, _numbers(base, "wins")).properties(height=alt.Step(24))


def importances() -> Drawing:
    """Bars of `importance`."""
    bars = _listed().mark_bar(color=BLUE, cornerRadiusEnd=2)
    return bars.encode(
        x=_along("importance", "fall in R² when the column is shuffled"), tooltip=tips("importance", "share")
    ).properties(height=alt.Step(24))


def heat_map() -> Drawing:
    """The `score` for each `label` and `column`, shaded by the rank of its `gap` to the best."""
    is_narrow = "width / length(domain('x')) < 110"
    angle, align = alt.ExprRef(f"{is_narrow} ? -35 : 0"), alt.ExprRef(f"{is_narrow} ? 'left' : 'center'")
    axis = alt.Axis(orient="top", labelAngle=angle, labelAlign=align)
    base = (
        _listed()
        .transform_window(shade="percent_rank()", sort=[alt.SortField("gap")])
        .encode(
            x=alt.X("column:N", sort=None, title=None, axis=axis, scale=alt.Scale(paddingInner=0.03)),
            tooltip=tips("score", "gap", texts=("label", "column")),
        )
        .transform_filter("isValid(datum.score)")
    )
    shade = alt.Color("shade:Q", scale=alt.Scale(domain=[0, 1], range=["#2f6db5", "#f5f8fc"]), legend=None)
    size = alt.ExprRef("clamp(bandwidth('x') / 4, 6, 12)")
    ink = alt.condition("datum.shade < 0.35", alt.value("white"), alt.value(INK))
    scores = base.mark_text(fontSize=size).encode(text=alt.Text("score:Q", format=",.4~r"), color=ink)
    return alt.layer(base.mark_rect().encode(color=shade), scores).properties(height=alt.Step(28))


def lines(along: str, title: str, curves: Sequence[str]) -> Drawing:
    """A line of `value` by `at` for each `curve`."""
    return (
        rows()
        .mark_line()
        .encode(
            x=_along("at", along, zero=False, nice=False),
            y=alt.Y("value:Q", title=title, axis=alt.Axis(**_TICKS), scale=alt.Scale(zero=False)),
            tooltip=tips("at", "value", texts=("curve",)),
            **_strokes("curve", curves, columns=2),
        )
        .properties(height=240)
    )


def _strokes(field: str, names: Sequence[str], columns: int) -> dict[str, Any]:
    """A colour and a dash for each name, so that lines differ in greyscale too."""
    colours, dashes = (
        alt.Scale(domain=list(names), range=list(islice(cycle(looks), len(names))))
        for looks in (_COLOURS, _DASHES)
    )
    legend = alt.Legend(title=None, columns=columns, symbolType="stroke", symbolSize=900, labelLimit=260)
    return {
        "color": alt.Color(f"{field}:N", scale=colours, legend=legend),
        "strokeDash": alt.StrokeDash(f"{field}:N", scale=dashes, legend=legend),
    }


def curves(along: str, title: str, searchers: Sequence[str]) -> Drawing:
    """A line of `value` by `at` for each `searcher`, in a band from `low` to `high`."""
    base, looks = (
        rows().encode(x=_logarithmic("at", along, (1, 3))),
        _strokes("searcher", searchers, columns=5),
    )
    axis = alt.Axis(title=[title, "(square-root scale)"], **_TICKS)
    line = base.mark_line().encode(
        y=alt.Y("value:Q", title=title, axis=axis, scale=alt.Scale(type="sqrt")),
        tooltip=tips("at", "value", texts=("searcher",)),
        **looks,
    )
    fill = alt.Fill("searcher:N", scale=looks["color"].to_dict()["scale"], legend=None)
    band = base.mark_area(opacity=0.1).encode(y="low:Q", y2="high:Q", fill=fill)
    return (
        alt.layer(band, line)
        .resolve_scale(color="independent", fill="independent", strokeDash="independent")
        .properties(height=260)
    )


def critical_difference(searchers: int, lines: int) -> Drawing:
    """Demšar's diagram (2006). Each row is a stroke from `x`, `y` to `x2`, `y2`, or a `text` at its end.

    The `kind` is `line`, `group` (searchers that the test can't tell apart), `left`, `right` or `center`.
    """
    margin = 0.42 * (searchers - 1)
    axis = alt.Axis(orient="top", values=list(range(1, searchers + 1)), format="d", grid=False, ticks=True)
    base = rows().encode(
        x=alt.X(
            "x:Q",
            title="mean rank",
            axis=axis,
            scale=alt.Scale(domain=[1 - margin, searchers + margin], nice=False),
        ),
        y=alt.Y("y:Q", axis=None, scale=alt.Scale(domain=[lines, 0], nice=False)),
    )

    def of(kind: str) -> alt.Chart:
        return base.transform_filter(alt.FieldEqualPredicate(field="kind", equal=kind))

    labels: dict[str, tuple[Literal["left", "center", "right"], int]] = {
        "left": ("right", -5),
        "right": ("left", 5),
        "center": ("center", 0),
    }
    return alt.layer(
        of("line").mark_rule(color=MUTED).encode(x2="x2:Q", y2="y2:Q"),
        of("group").mark_rule(color=INK, strokeWidth=4, strokeCap="round").encode(x2="x2:Q", y2="y2:Q"),
        *(
            of(kind).mark_text(align=align, dx=shift, fontSize=12, color=INK).encode(text="text:N")
            for kind, (align, shift) in labels.items()
        ),
    ).properties(height=18 * lines)


def compared(title: str, reference: str, searchers: Sequence[str]) -> Drawing:
    """Per `label`, a bar of `value` for each `searcher`, with `low` to `high`."""
    base = _listed().encode(
        yOffset=alt.YOffset("searcher:N", scale=alt.Scale(domain=[reference, *searchers]))
    )
    bars = base.mark_bar().encode(
        x=_along("value", title),
        color=_keyed("searcher", {reference: _SLATE} | dict(zip(searchers, cycle(_COLOURS)))),
        tooltip=tips("value", "low", "high", texts=("label", "searcher")),
    )
    return alt.layer(bars, _whiskers(base, "low", "high")).properties(
        height={"step": 11 * (len(searchers) + 2), "for": "position"}
    )


def _fit_lines(base: alt.Chart, metric: str) -> list[Drawing]:
    """`value` for each `part`, training and validation, in a band from `low` to `high`."""
    base = base.encode(color=_keyed("part", {"train": ORANGE, "validation": BLUE}))
    score = alt.Y("value:Q", title=metric, axis=alt.Axis(**_TICKS), scale=alt.Scale(zero=False))
    return [
        base.mark_area(opacity=0.15).encode(y="low:Q", y2="high:Q"),
        base.mark_line().encode(y=score),
        base.mark_circle(opacity=1).encode(y=score, tooltip=tips("value", texts=("label", "part"))),
    ]


def validation_curves(metric: str) -> Drawing:
    """One panel per `hyperparameter`, with its values (`label`) by `place` and the `chosen` one shaded."""
    in_order = alt.EncodingSortField("place", op="min")
    base = alt.Chart().encode(
        x=alt.X(
            "label:O",
            sort=in_order,
            title=None,
            axis=alt.Axis(labelAngle=0, labelOverlap=True, labelLimit=72),
        )
    )
    chosen = base.mark_rule(color=FAINT, strokeWidth=16).encode(
        opacity=alt.condition("datum.chosen", alt.value(1), alt.value(0))
    )
    panel = alt.layer(chosen, *_fit_lines(base, metric), data=alt.NamedData(ROWS))
    return (
        panel.properties(width=250, height=130)
        .facet(facet=alt.Facet("hyperparameter:N", sort=in_order, title=None), align="all", bounds="full")
        .resolve_scale(x="independent", y="independent")
    )


def learning_curve(metric: str) -> Drawing:
    """The two scores by training `rows`."""
    base = rows().encode(x=_logarithmic("rows", "training rows", (1, 2, 5)))
    return alt.layer(*_fit_lines(base, metric)).properties(height=240)


def confusion(classes: int) -> Drawing:
    """Counts of `rows` by `actual` and `predicted` class, shaded by their `share` of the actual class."""
    tiles = alt.Scale(paddingInner=0, paddingOuter=0)
    base = rows().encode(
        x=alt.X("predicted:N", sort=None, scale=tiles, axis=alt.Axis(labelAngle=-35, labelLimit=90)),
        y=alt.Y("actual:N", sort=None, scale=tiles, axis=alt.Axis(labelLimit=110)),
        tooltip=tips("rows", "share", texts=("actual", "predicted")),
    )
    shade = alt.Color("share:Q", scale=alt.Scale(type="sqrt", range=["#f5f8fc", "#2f6db5"]), legend=None)
    counts = base.mark_text(fontSize=11).transform_filter("datum.rows > 0")
    ink = alt.condition("datum.share > 0.5", alt.value("white"), alt.value(INK))
    return alt.layer(
        base.mark_rect(stroke="white").encode(color=shade), counts.encode(text="rows:Q", color=ink)
    ).properties(height=alt.Step(max(18, min(56, 240 // classes))))
