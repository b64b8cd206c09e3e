"""High bias, high variance, both or neither, from training and validation scores."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

GOOD_SHARE = 0.25
"""Without a target, an error is good enough at this share of a constant predictor's."""
CLEARLY_WORSE = 0.1
"""A named configuration is held to the best one's error if it trails by this share of a constant predictor's."""
CAUSE_SHARE = 1 / 3
"""Bias or variance is named if it makes up this much of the distance to the target."""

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
        usual = perfect + self.sign * GOOD_SHARE * span
        trailing = self.sign * (self.validation - self.best)
        if trailing > max(CLEARLY_WORSE * span, 2 * (self.validation_se or 0)) and self.meets(usual):
            return self.best, "what the table's best configuration reaches"
        return usual, "a quarter of a constant predictor's error; --target-error sets your own"


@dataclass(frozen=True)
class Verdict:
    name: str
    target: float | None
    sentences: list[str]
    overconfident: bool = False
    """Whether the labels are good and the probabilities are not."""

    @property
    def bias(self) -> bool:
        return self.name in ("high bias", "both")

    @property
    def variance(self) -> bool:
        return self.name in ("high variance", "both")


def judge(readings: Sequence[Reading], target_error: float | None) -> Verdict:
    """The first reading decides. A second, of misclassification, can clear a classifier if no target is given."""
    reading, *others = readings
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
    for labels in others if target_error is None else ():
        if (its_aim := labels.default_target()) and labels.meets(its_aim[0]):
            sentence = (
                f"Only {labels.validation:.1%} of validation rows are misclassified, against {labels.constant:.1%} "
                f"for a constant predictor. That {reading.metric} misses {stated} lies with the probabilities."
            )
            return _verdict("neither", target, [*evidence, sentence], overconfident=True)
    if reading.train is None:
        missing = (
            f"Validation misses {stated}. Telling bias from variance needs a column train_{reading.metric}."
        )
        return _verdict("unknown", target, [*evidence, missing])
    name, reasons = _causes(reading, reading.train, target, stated)
    if target_error is None and name in ("high bias", "both"):
        reasons.append("If the labels are this noisy, no model can do better, and the target should say so.")
    return _verdict(name, target, [*evidence, *reasons])


def _causes(reading: Reading, train: float, target: float, stated: str) -> tuple[str, list[str]]:
    shortfall = reading.sign * (reading.validation - target)
    bias = min(max(reading.sign * (train - target), 0), shortfall)
    gap, noise = reading.sign * (reading.validation - train), reading.validation_se or 0
    has_variance = shortfall - bias >= CAUSE_SHARE * shortfall and gap > noise
    has_bias = bias >= CAUSE_SHARE * shortfall or (bias > 0 and not has_variance)
    missed = f"Validation misses {stated} by {shortfall:.3g}"
    if has_bias and has_variance:
        return "both", [
            f"{missed}: training misses it by {bias:.3g}, and validation trails training by {gap:.3g}."
        ]
    if has_bias:
        return "high bias", [
            f"{missed}, and {bias / shortfall:.0%} of that is missed on the training rows too."
        ]
    if has_variance:
        training = f"misses it by only {bias:.3g}" if bias else "meets it"
        return "high variance", [f"{missed}, while training {training}: a gap of {gap:.3g}."]
    return "neither", [f"{missed}, which is within the folds' standard error ({noise:.2g})."]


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
