"""Small extensions of a grid that are worth trying: a kind of learner that it lacks, or a further value."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from typing import Any

from pipequant.analysis.advice.learners import LEARNERS, Estimator, as_written, estimators, rounded
from pipequant.space import Space, Value, split_column
from pipequant.table.metadata import DatasetFacts

MOST_ADVISED = 4
_LEAST_SLOPE, _LEAST_MEASURED = 0.03, 0.01
"""The share of the error that a range's last step, or a learner that was fitted, must have removed."""
_MOST_SVM_ROWS = 10_000
_KEEPS_ALL = {"percentile": 100, "n_components": 0.999}
_AT_LEAST_TWO = ("min_samples_split", "max_leaf_nodes", "num_leaves")
_NO_TREND = re.compile("seed|random_state|n_jobs|verbose")
_IS_PENALTY = re.compile("C|(reg_)?(alpha|lambda)|gamma|l2_regularization")
_IS_WEIGHT = re.compile("^C$|alpha|gamma|lambda|(?<!dropout_)rate|reg|decay|epsilon|tol")


@dataclass(frozen=True)
class Tried:
    """What advice reads of one dataset's grid. Errors are distances from a perfect score."""

    space: Space
    pipeline: Mapping[str, Any]
    facts: DatasetFacts
    gaps: Mapping[tuple[str, Value], float]
    """By column and value, the logarithm of the least error there over the best."""
    room: float
    """The logarithm of a constant predictor's error over the best; infinite if the best is perfect."""

    @cached_property
    def learners(self) -> list[Estimator]:
        """Those of the last step, the best first."""
        step = self.space.steps[-1]
        found = estimators(self.pipeline, step)
        return sorted(found, key=lambda learner: self.gaps.get((step.name, learner.algorithm.name), math.inf))

    @property
    def kinds(self) -> list[str]:
        """Those of `LEARNERS` that suit the data and can follow the earlier steps, in the order of advice."""
        facts, has_features = self.facts, len(self.space.steps) > 1 or self.facts.kind != "images"
        takes_more = set(facts.fit_arguments) - {"sample_weight"} or facts.targets or facts.kind == "text"
        is_supervised = facts.task in ("classification", "regression") and self.pipeline.get("steps")
        if takes_more or not (is_supervised and has_features):
            return []
        kinds = ["linear", "svm"] if facts.kind == "images" else list(LEARNERS)
        if facts.task == "classification":  # cross-entropy rewards a linear model's sober probabilities
            kinds.sort(key=lambda kind: kind != "linear")
        return [kind for kind in kinds if kind != "svm" or (facts.rows or 0) <= _MOST_SVM_ROWS]


@dataclass(frozen=True)
class Extension:
    step: str
    algorithm: str
    """For a new learner, a name that is free."""
    values: Mapping[str, Any]
    """A new learner's table in a pipeline file, or one hyperparameter with its new values."""
    what: str
    why: str
    kind: str | None = None
    """A new learner's key in `LEARNERS`."""


def advised(tried: Tried, measured: Mapping[str, float]) -> list[Extension]:
    """New learners, then further values by the gain of their last step, then an untuned penalty.

    `measured` has, for the kinds of learner that were fitted, the share of the error that each removed. They come
    first, by that share, or not at all.
    """
    learners = new_learners(tried)
    proven = [learner for learner in learners if measured.get(str(learner.kind), 0) >= _LEAST_MEASURED]
    ranges = sorted(_further_values(tried), key=lambda found: -found[0])
    return [
        *sorted(proven, key=lambda learner: -measured[str(learner.kind)]),
        *(learner for learner in learners if learner.kind not in measured),
        *(extension for slope, extension in ranges if slope >= _LEAST_SLOPE),
        *_untuned(tried),
    ]


def new_learners(tried: Tried) -> list[Extension]:
    """Each kind that was not tried, or only at unusual values, or without the scaler that it needs."""
    *earlier, last = tried.space.steps
    before = [estimator for step in earlier for estimator in estimators(tried.pipeline, step)]
    taken, found = [algorithm.name for algorithm in last.algorithms], []
    for kind in tried.kinds:
        own = [learner for learner in tried.learners if learner.kind == kind]
        is_scaled = tried.facts.kind == "images" or any(estimator.scales for estimator in before + own)
        if not own:
            why = "nothing of the kind was tried"
        elif kind in ("linear", "svm") and not is_scaled:
            why = f"{own[0].algorithm.name} was tried with no scaler before it"
        elif all(unusual := [learner.unusual(tried.facts.constant.get("rmse") or 1) for learner in own]):
            why = f"{own[0].algorithm.name} was tried only with {unusual[0]}"
        else:
            continue
        names = (kind if number == 1 else f"{kind}_{number}" for number in count(1))
        name = next(name for name in names if name not in taken)
        values = LEARNERS[kind].first_setting(tried.facts, tried.room)
        found.append(
            Extension(last.name, name, values, f"Add {LEARNERS[kind].words} to {last.name}", why, kind)
        )
    return found


def _untuned(tried: Tried) -> Iterator[Extension]:
    """A value on either side of the best learner's penalty, if that had only one."""
    best = tried.learners[0]
    if best.penalty and not best.algorithm.naive:
        values = best.values(best.penalty)
        if len(values) == 1 and isinstance(values[0], int | float) and values[0] > 0:
            new = [rounded(values[0] / 10), rounded(values[0] * 10)]
            what = f"Try {best.algorithm.name}.{best.penalty} at {new[0]} and {new[1]}"
            why = f"the best learner was tried only at {values[0]:g}"
            yield Extension(tried.space.steps[-1].name, best.algorithm.name, {best.penalty: new}, what, why)


def _further_values(tried: Tried) -> Iterator[tuple[float, Extension]]:
    """The next value past each end of a range at which the best configuration lies, with its last step's gain."""
    for column, hyperparameter in tried.space.hyperparameters.items():
        step, algorithm, _ = split_column(column)
        name = hyperparameter.name.rpartition("__")[2]
        cells = _ordered(name, hyperparameter.values)
        line = sorted(cells)
        was_skipped = any(other.skips for other in estimators(tried.pipeline, tried.space.step(step)))
        for end, before in (line[:2], line[:-3:-1]) if len(line) > 1 else ():
            slope, new = tried.gaps.get((column, cells[before]), 0), _beyond(name, end, before)
            is_unlimited = None in hyperparameter.values and end > before
            is_skipping = was_skipped and _KEEPS_ALL.get(name) == new
            if tried.gaps.get((column, cells[end])) == 0 and not (new is None or is_unlimited or is_skipping):
                what = f"Try {algorithm}.{hyperparameter.name} at {new}"
                why = f"its best value, {cells[end]}, is the {'highest' if end > before else 'lowest'} that was tried"
                yield slope, Extension(step, algorithm, {hyperparameter.name: [new]}, what, why)


def _ordered(name: str, values: Sequence[Value]) -> dict[Any, Value]:
    """By number, its cell; nothing unless they form a line. Beside floats, an integer may mean a count."""
    cells: dict[Any, Value] = {as_written(cell): cell for cell in values if cell is not None}
    types = set(map(type, cells))
    if types <= {int, float} and _IS_PENALTY.fullmatch(name):
        return {float(number): cell for number, cell in cells.items()}
    return cells if types in ({int}, {float}) and not _NO_TREND.fullmatch(name) else {}


def _beyond(name: str, end: float, before: float) -> float | None:
    """A further value, if the name and the last two allow one: by their ratio, and 2 at least, or their difference."""
    least, most = min(end, before), max(end, before)
    ratio = max(most / least, 2) if least > 0 else None
    value = 2 * end - before if ratio is None else end * ratio if end > before else end / ratio
    low, high = -math.inf if least < 0 else 0.0, _KEEPS_ALL[name] if name == "percentile" else math.inf
    if isinstance(end, int) and least >= 0:
        low = min(2 if name in _AT_LEAST_TWO else 1, least)
    if isinstance(end, float) and most <= 1 and not _IS_WEIGHT.search(name):
        high = _KEEPS_ALL[name] if name == "n_components" else 1.0  # a share
    value = min(max(round(value) if isinstance(end, int) else rounded(value), low), high)
    return type(end)(value) if (value - end) * (end - before) > 0 else None
