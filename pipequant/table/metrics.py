"""What is known of a metric: its range, and the one rule for whether higher or lower is better."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass

from pipequant.errors import PipequantError
from pipequant.table.metadata import Imported, Metadata, Plain


@dataclass(frozen=True)
class Metric:
    name: str
    maximize: bool
    low: float = -math.inf
    high: float = math.inf

    @classmethod
    def named(cls, name: str, maximize: bool, seen: Iterable[float] = ()) -> Metric:
        """With the range of the standard metric of that name, unless the direction or a value `seen` refutes it."""
        known = standard_metric(name)
        if known and known.maximize == maximize and not any(x < known.low or x > known.high for x in seen):
            return known
        return cls(name, maximize)

    @property
    def perfect(self) -> float | None:
        """The score that can't be beaten, if it is known."""
        end = self.high if self.maximize else self.low
        return end if math.isfinite(end) else None


def sign_of(maximize: bool) -> int:
    """Turns a score into an error, in which lower is better, and back."""
    return -1 if maximize else 1


_SHARES = (
    "acc|accuracy|auc|auprc|auroc|average precision|balanced accuracy|dice|f1|f1 score|iou|jaccard|map|miou|mrr|ndcg|"
    r"pr auc|precision|recall|roc auc( ov[or])?|rouge ?[12l]|sensitivity|specificity|exact match|hit rate|"
    r"hits?(?= (at )?\d)"
)
_ERRORS = (
    "brier|brier score|cer|cross entropy|error|error rate|latency|log ?loss|loss|mae|mape|max error|mse|nll|"
    "(root )?mean (absolute|squared)( log| percentage)? error|mean (poisson|gamma) deviance|median absolute error|"
    "negative likelihood ratio|perplexity|ppl|rmse|seconds|wer"
)
_STANDARD = (
    Metric(_SHARES, True, 0, 1),
    Metric("cohen kappa|matthews corrcoef|mcc|ssim", True, -1, 1),
    Metric("d2 (absolute error|brier|log loss) score|explained variance|r2|r2 score", True, high=1),
    Metric("bleu|positive likelihood ratio|psnr|yield", True, low=0),
    Metric("misclassification", False, 0, 1),
    Metric(_ERRORS, False, low=0),
)
"""Each name is a pattern for several, written as lower-case words."""
_QUALIFIER = r"avg|best|cv|dev|eval|final|macro|mean|micro|test|top ?\d+|train|val|valid|validation|weighted"


def standard_metric(name: str) -> Metric | None:
    """The metric whose whole name this is, but for words such as `val` or `macro`. `neg_` negates it."""
    if name.startswith("-"):
        return None
    of_class = re.fullmatch(
        r"(recall|precision|f1|jaccard|sensitivity|specificity|roc_auc|average_precision|\w+_ratio):.+", name
    )
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])", " ", of_class[1] if of_class else name)
    words = " ".join(re.findall(r"[^\W_]+", spaced.casefold()))
    for metric in _STANDARD:
        pattern = rf"(({_QUALIFIER}) )*(?P<negated>neg )?({metric.name})( ({_QUALIFIER}|(at )?\d+|m?s))*"
        if not (found := re.fullmatch(pattern, words)):
            continue
        if found["negated"]:
            return Metric(name, not metric.maximize, -metric.high, 0 - metric.low)
        return Metric(name, metric.maximize, metric.low, metric.high)
    return None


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
