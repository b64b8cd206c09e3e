"""Altair charts of a benchmark, without their data. Searchers' names reach them as values only."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import cycle, islice
from typing import Any, Literal

import altair as alt

from pipequant.reporting.drawings import INK, MUTED, TICKS, Drawing, rows, tips

_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#444444")  # Okabe and Ito's
_DASHES = ([1, 0], [8, 4], [2, 3], [10, 3, 2, 3], [4, 6], [14, 4], [8, 3, 2, 3, 2, 3], [1, 7])


def _by_searcher(searchers: Sequence[str]) -> dict[str, Any]:
    """A colour and a dash each, so that lines differ in greyscale too."""
    names = list(searchers)
    colours, dashes = (list(islice(cycle(looks), len(names))) for looks in (_COLOURS, _DASHES))
    legend = alt.Legend(title=None, columns=5, symbolType="stroke", symbolSize=900, labelLimit=260)
    return {
        "color": alt.Color("searcher:N", scale=alt.Scale(domain=names, range=colours), legend=legend),
        "strokeDash": alt.StrokeDash(
            "searcher:N", scale=alt.Scale(domain=names, range=dashes), legend=legend
        ),
    }


def curves(along: str, title: str, searchers: Sequence[str], *, ranks: bool = False) -> Drawing:
    """A line of `value` by `at` for each `searcher`. Unless they are ranks, in a band from `low` to `high`."""
    ticks = [first * 10.0**power for power in range(-6, 10) for first in (1, 3)]
    axis = alt.Axis(values=ticks, labelExpr=TICKS["labelExpr"])
    base = rows().encode(x=alt.X("at:Q", title=along, axis=axis, scale=alt.Scale(type="log", nice=False)))
    scale = alt.Scale(domain=[1, len(searchers)], nice=False) if ranks else alt.Scale(type="sqrt")
    axis = alt.Axis(title=title if ranks else [title, "(square-root scale)"], **TICKS)
    looks = _by_searcher(searchers)
    line = base.mark_line().encode(
        y=alt.Y("value:Q", title=title, axis=axis, scale=scale),
        tooltip=tips("at", "value", texts=("searcher",)),
        **looks,
    )
    fill = alt.Fill("searcher:N", scale=looks["color"].to_dict()["scale"], legend=None)
    band = base.mark_area(opacity=0.1).encode(y="low:Q", y2="high:Q", fill=fill)
    layers = alt.layer(*([] if ranks else [band]), line).resolve_scale(
        color="independent", fill="independent", strokeDash="independent"
    )
    return layers.properties(height=260)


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


def front(first: str, second: str) -> Drawing:
    """Dots of `y` by `x`, one for each `label`."""
    return (
        rows()
        .mark_circle(size=70, opacity=1, color=_COLOURS[0])
        .encode(
            x=alt.X("x:Q", title=second, axis=alt.Axis(**TICKS), scale=alt.Scale(zero=False)),
            y=alt.Y("y:Q", title=first, axis=alt.Axis(**TICKS), scale=alt.Scale(zero=False)),
            tooltip=tips("x", "y"),
        )
        .properties(height=260)
    )
