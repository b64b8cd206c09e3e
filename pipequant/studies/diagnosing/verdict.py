"""High bias, high variance, both or neither, from training and validation scores."""

from __future__ import annotations

import re
from dataclasses import dataclass

GOOD_SHARE = 0.25
"""Without a target, an error is good enough at this share of a constant predictor's."""
CLEARLY_WORSE = 0.1
"""A named configuration is held to the best one's error if it trails by this share of a constant predictor's."""
CAUSE_SHARE = 1 / 3
"""Bias or variance is named if it makes up this much of the distance to the target."""
_UNLIKE = 0.25  # an underfitted classifier errs alike on rows that it has and has not seen

_BIASED = ("high bias", "both")
_HEADLINES = {
    "high bias": "Verdict: high bias (underfitting).",
    "high variance": "Verdict: high variance (overfitting).",
    "both": "Verdict: both high bias and high variance.",
    "neither": "Verdict: neither high bias nor high variance.",
    "unknown": "No verdict on bias and variance.",
}


def perfect_score(metric: str, maximize: bool) -> float:
    """Losses and scikit-learn's negated losses are perfect at 0, and its other scores at 1."""
    return 1.0 if maximize and not metric.startswith("neg_") else 0.0


@dataclass(frozen=True)
class Reading:
    """One metric's scores for the diagnosed configuration."""

    metric: str
    maximize: bool
    train: float | None
    validation: float
    validation_se: float | None
    test: float | None
    constant: float | None
    best: float
    """The validation score of the table's best configuration."""

    @property
    def sign(self) -> int:
        """Times a score, it gives an error: lower is better."""
        return -1 if self.maximize else 1

    def meets(self, target: float) -> bool:
        return self.sign * (self.validation - target) <= 0

    def default_target(self) -> tuple[float, str] | None:
        """What is good enough if the user does not say, and where that comes from."""
        perfect = perfect_score(self.metric, self.maximize)
        if self.constant is None or (span := self.sign * (self.constant - perfect)) <= 0:
            return None
        if self.sign * (self.validation - perfect) < 0:  # a scorer with a scale of its own
            return None
        is_linear = bool(re.search("^(rmse|mae)$|root_mean|absolute", self.metric))  # as strict as on squares
        usual = perfect + self.sign * span * (GOOD_SHARE**0.5 if is_linear else GOOD_SHARE)
        trailing = self.sign * (self.validation - self.best)
        if trailing > max(CLEARLY_WORSE * span, 2 * (self.validation_se or 0)) and self.meets(usual):
            return self.best, "what the table's best configuration reaches"
        share = "half" if is_linear else "a quarter of"
        return usual, f"{share} a constant predictor's error; --target-error sets your own"


@dataclass(frozen=True)
class Verdict:
    name: str
    target: float | None
    sentences: list[str]
    overconfident: bool = False
    """Whether the labels are good and the probabilities are not."""

    @property
    def bias(self) -> bool:
        return self.name in _BIASED

    @property
    def variance(self) -> bool:
        return self.name in ("high variance", "both")


def judge(reading: Reading, labels: Reading | None, target_error: float | None) -> Verdict:
    """`reading` decides. `labels` is a classifier's misclassification rate, which its loss can hide."""
    evidence = [_scores(reading)]
    aim = reading.default_target() if target_error is None else (target_error, "yours")
    if aim is None:
        also = "" if reading.train is not None else f", and a column train_{reading.metric}"
        return _verdict("unknown", None, [*evidence, f"A verdict needs --target-error{also}."])
    target, origin = aim
    stated = f"the target of {target:.4g} ({origin})"
    if reading.meets(target):
        return _verdict(
            "neither", target, [*evidence, f"Validation meets {stated}.", *_harmless_gap(reading)]
        )
    if reading.train is None:
        missing = (
            f"Validation misses {stated}. Telling bias from variance needs a column train_{reading.metric}."
        )
        return _verdict("unknown", target, [*evidence, missing])
    name, reason = _causes(reading, reading.train, target, stated)
    if labels and name == "high bias" and (memorised := _memorised(reading, labels)):
        return _verdict("high variance", target, [*evidence, f"Validation misses {stated}.", memorised])
    if labels and name != "high bias" and target_error is None and (cleared := _good_labels(reading, labels)):
        sentences = [*evidence, cleared, f"Only its probabilities make {reading.metric} miss {stated}."]
        return _verdict("neither", target, sentences, overconfident=True)
    caveat = ["If the labels are this noisy, no model can do better: then set a target that allows for it."]
    return _verdict(name, target, [*evidence, reason, *caveat * (target_error is None and name in _BIASED)])


def _memorised(reading: Reading, labels: Reading) -> str | None:
    """If a model memorises, its calibration on held-out rows can make the training loss worse than chance."""
    if labels.train is None or abs(labels.train - labels.validation) <= _UNLIKE:
        return None
    return (
        f"The model gets {labels.train:.0%} of training rows and {labels.validation:.0%} of others wrong: "
        f"it has memorised the former, and its calibration distorts their {reading.metric}."
    )


def _good_labels(reading: Reading, labels: Reading) -> str | None:
    aim = labels.default_target()
    if reading.metric not in ("loss", "brier") or not aim or not labels.meets(aim[0]):
        return None
    return (
        f"It misclassifies {labels.validation:.1%} of validation rows, against {labels.constant:.1%} "
        "for a constant predictor."
    )


def _causes(reading: Reading, train: float, target: float, stated: str) -> tuple[str, str]:
    shortfall = reading.sign * (reading.validation - target)
    bias = min(max(reading.sign * (train - target), 0), shortfall)
    gap, noise = reading.sign * (reading.validation - train), reading.validation_se or 0
    has_variance = shortfall - bias >= CAUSE_SHARE * shortfall and gap > noise
    has_bias = bias >= CAUSE_SHARE * shortfall or (bias > 0 and not has_variance)
    missed = f"Validation misses {stated} by {shortfall:.3g}"
    if has_bias and has_variance:
        return "both", f"{missed}: training misses it by {bias:.3g}, and the gap between them is {gap:.3g}."
    if has_bias:
        return (
            "high bias",
            f"{missed}, and {bias / shortfall:.0%} of that is missed on the training rows too.",
        )
    if has_variance:
        training = f"misses it by only {bias:.3g}" if bias else "meets it"
        return "high variance", f"{missed}, while training {training}: a gap of {gap:.3g}."
    return "neither", f"{missed}, which is within the folds' standard error ({noise:.2g})."


def _scores(reading: Reading) -> str:
    train = "" if reading.train is None else f"{reading.train:.4g} on training rows and "
    spread = f" (standard error {reading.validation_se:.2g})" if reading.validation_se else ""
    constant = ""
    if reading.constant is not None:
        beaten = reading.sign * (reading.validation - reading.constant) < 0
        constant = (
            f"; a constant predictor gets {reading.constant:.4g}{'' if beaten else ', which is no worse'}"
        )
    return f"The {reading.metric} is {train}{reading.validation:.4g} in validation{spread}{constant}."


def _harmless_gap(reading: Reading) -> list[str]:
    perfect = perfect_score(reading.metric, reading.maximize)
    if reading.train is None or abs(reading.train - perfect) >= abs(reading.validation - perfect) / 2:
        return []
    return ["It fits its training rows more closely than that, which does no harm while it validates well."]


def _verdict(name: str, target: float | None, evidence: list[str], overconfident: bool = False) -> Verdict:
    return Verdict(name, target, [_HEADLINES[name], *evidence], overconfident)
