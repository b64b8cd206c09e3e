"""The course over the epochs, or over any other fidelity."""

from __future__ import annotations

from collections.abc import Iterator

from pipequant.analysis import wording
from pipequant.analysis.contribution import ec
from pipequant.analysis.curves import curve_sentences
from pipequant.reporting import drawings
from pipequant.reporting.blocks import Block, Figure, Text
from pipequant.reporting.subject import Subject, for_each_dataset
from pipequant.table.database import quoted
from pipequant.table.table import Table

_MOST_POINTS = 200
_SCORES = """\
SELECT point AS "at", {best}(score) AS best, median(score) AS median
FROM (SELECT {keys}, {fidelity} AS point, avg({metric}) AS score FROM results GROUP BY ALL)
WHERE isfinite(score) GROUP BY point ORDER BY point"""


@for_each_dataset("epochs", "By {fidelity}")
def epochs(subject: Subject, table: Table) -> Iterator[Block]:
    if not (fidelity := table.fidelity):
        return
    figures = ec(table, level=subject.level, curve=True, uncertainty=False)
    yield Text(curve_sentences(table, figures))
    sql = _SCORES.format(
        best="max" if table.maximize else "min",
        keys=", ".join(map(quoted, table.configuration_columns)),
        fidelity=quoted(fidelity),
        metric=quoted(table.metric),
    )
    scores = table.query(sql)
    scores = scores.gather_every(1 + len(scores) // _MOST_POINTS)
    yield Figure(
        "scores_by_fidelity",
        f"Scores by {fidelity}",
        f"The best and the median {table.metric} of the configurations that were scored there.",
        f"pq.sql(table, {sql!r})",
        scores.unpivot(index="at", variable_name="curve"),
        drawings.lines(fidelity, table.metric, ["best", "median"]),
        sql=sql,
    )
    rows = wording.labelled(subject.table, figures).select(at="fidelity", curve="label", value="ec")
    yield Figure(
        "ec_by_fidelity",
        f"Error contribution by {fidelity}",
        "Once the lines stop crossing, a shorter run would have given the same ranking.",
        f"pq.ec(table, level={subject.level!r}, curve=True, uncertainty=False)",
        rows,
        drawings.lines(fidelity, f"EC ({table.metric})", rows["curve"].unique(maintain_order=True).to_list()),
    )
