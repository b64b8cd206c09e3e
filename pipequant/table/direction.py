"""The one rule for whether a higher or a lower metric is better."""

from __future__ import annotations

import re

from pipequant.errors import PipequantError
from pipequant.table.metadata import Imported, Metadata, Plain
from pipequant.table.metrics import standard_metric


def higher_is_better(metric: str, *, negative: bool = False) -> bool | None:
    """The direction of a metric that has a standard name, or an arrow in its name; else None.

    `negative` says that no value is above zero. An error like that may have been negated, and is in doubt.
    """
    if ("↑" in metric) != ("↓" in metric):
        return "↑" in metric
    known = standard_metric(metric)
    if known is None:
        return None
    may_be_negative = known.high <= 0 or re.search("(?i)(?<!log)(?<!log.)loss|nll", metric)
    return None if negative and not may_be_negative else known.maximize


def is_undeclared(column: str, metadata: Metadata) -> bool:
    """Whether a score is a log's, a sheet's or an objective's own, with a direction that nothing records."""
    if column in (metadata.metric, *metadata.maximized, *metadata.minimized):
        return False
    from_objective = "functions" in metadata.pipeline and not column.startswith("seconds")
    return from_objective or isinstance(metadata.origin, Imported | Plain)


def direction(
    metric: str, given: bool | None, declared: bool | None = None, *, negative: bool = False
) -> bool:
    """Whether to maximise: as the user's option says, else the table or log, else the name. Otherwise ask."""
    for answer in (given, declared, higher_is_better(metric, negative=negative)):
        if answer is not None:
            return answer
    raise PipequantError(
        f"Nothing says whether a higher or a lower {metric!r} is better. "
        "Add --maximize or --minimize (in Python, maximize=True or maximize=False)."
    )
