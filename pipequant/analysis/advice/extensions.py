"""Small extensions of a grid that are worth trying: a kind of learner that it lacks, or a further value."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pipequant.analysis.advice.learners import CLASSES, LEARNERS, first_setting, holds, rounded
from pipequant.space import Space, Value, split_column
from pipequant.table.metadata import DatasetFacts

MOST_ADVISED = 4
_LEAST_SLOPE, _LEAST_MEASURED = 0.03, 0.01
"""The share of the error that a range's last step, or a learner that was fitted, must have removed."""
_MOST_ROWS = {"svm": 10_000, "random_forest": 20_000}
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
    """By hyperparameter and value, the logarithm of the least error there over the best."""
    room: float
    """The logarithm of a constant predictor's error over the best; infinite if the best is perfect."""

    def definitions(self, step: str) -> dict[str, Any]:
        """By algorithm of the space, what the table stores of it. Nothing is known of those of an imported table."""
        steps = {stored["name"]: stored["algorithms"] for stored in self.pipeline.get("steps", ())}
        names = [algorithm.name for algorithm in self.space.step(step).algorithms]
        return {stored["name"]: stored for stored in steps.get(step, ()) if stored["name"] in names}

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
        return [kind for kind in kinds if (facts.rows or 0) <= _MOST_ROWS.get(kind, math.inf)]


@dataclass(frozen=True)
class Extension:
    step: str
    algorithm: str
    """For a new learner, a name that is free."""
    values: Mapping[str, Any]
    """A new learner's table in a pipeline file, or one hyperparameter with its old values and the new one."""
    what: str
    why: str
    kind: str | None = None
    """A new learner's key in `LEARNERS`."""


def advised(tried: Tried, measured: Mapping[str, float]) -> list[Extension]:
    """New learners, then further values by the gain of their last step.

    `measured` has, for the kinds of learner that were fitted, the share of the error that each removed. They come
    first, by that share, or not at all.
    """
    learners = list(new_learners(tried))
    proven = [learner for learner in learners if measured.get(str(learner.kind), 0) >= _LEAST_MEASURED]
    ranges = sorted(_further_values(tried), key=lambda found: -found[0])
    return [
        *sorted(proven, key=lambda learner: -measured[str(learner.kind)]),
        *(learner for learner in learners if learner.kind not in measured),
        *(extension for slope, extension in ranges if slope >= _LEAST_SLOPE),
    ]


def new_learners(tried: Tried) -> Iterator[Extension]:
    """Each kind that was not tried, or not with the scaler that it needs."""
    *before, learners = map(tried.definitions, tried.space.step_names)
    step = tried.space.step_names[-1]
    for kind in tried.kinds:
        own = {name: stored for name, stored in learners.items() if holds(stored, CLASSES[kind])}
        needs_scaler = kind in ("linear", "svm") and tried.facts.kind != "images"
        if own and (not needs_scaler or holds([before, list(own.values())], CLASSES["scaler"])):
            continue
        why = f"{min(own)} was tried with no scaler before it" if own else "nothing of the kind was tried"
        name, values = (
            f"scaled_{kind}" if kind in learners else kind,
            first_setting(kind, tried.facts, tried.room),
        )
        yield Extension(step, name, values, f"Add {LEARNERS[kind]} to {step}", why, kind)


def _further_values(tried: Tried) -> Iterator[tuple[float, Extension]]:
    """The next value past each end of a range at which the best configuration lies, with its last step's gain."""
    for column, hyperparameter in tried.space.hyperparameters.items():
        step, algorithm, _ = split_column(column)
        name = hyperparameter.name.rpartition("__")[2]
        cells = _ordered(name, hyperparameter.values)
        line = sorted(cells)
        for end, before in (line[:2], line[:-3:-1]) if len(line) > 1 else ():
            new, is_unlimited = _beyond(name, end, before), None in hyperparameter.values and end > before
            if tried.gaps.get((column, cells[end])) == 0 and new is not None and not is_unlimited:
                what = f"Try {algorithm}.{hyperparameter.name} at {new}"
                why = f"its best value, {cells[end]}, is the {'highest' if end > before else 'lowest'} that was tried"
                values = {hyperparameter.name: [*map(_as_written, hyperparameter.values), new]}
                yield (
                    tried.gaps.get((column, cells[before]), 0),
                    Extension(step, algorithm, values, what, why),
                )


def _as_written(cell: Value) -> Any:
    """A table stores a list of several types, such as `[0.1, 1]`, as text."""
    is_number = isinstance(cell, str) and re.fullmatch(r"-?(0|[1-9]\d*)(\.\d+)?(e[-+]\d+)?", cell)
    return json.loads(str(cell)) if is_number else cell


def _ordered(name: str, values: Sequence[Value]) -> dict[Any, Value]:
    """By number, its cell; nothing unless they form a line. Beside floats, an integer may mean a count."""
    cells: dict[Any, Value] = {_as_written(cell): cell for cell in values if cell is not None}
    types = set(map(type, cells))
    if types <= {int, float} and _IS_PENALTY.fullmatch(name):
        return {float(number): cell for number, cell in cells.items()}
    return cells if types in ({int}, {float}) and not _NO_TREND.fullmatch(name) else {}


def _beyond(name: str, end: float, before: float) -> float | None:
    """A further value, if the name and the last two allow one: by their ratio, and 2 at least, or their difference."""
    least, most = min(end, before), max(end, before)
    ratio = max(most / least, 2) if least > 0 else None
    value = 2 * end - before if ratio is None else end * ratio if end > before else end / ratio
    low, high = -math.inf if least < 0 else 0.0, 100 if name == "percentile" else math.inf
    if isinstance(end, int) and least >= 0:
        low = min(2 if name in _AT_LEAST_TWO else 1, least)
    if isinstance(end, float) and most <= 1 and not _IS_WEIGHT.search(name):
        high = 0.999 if name == "n_components" else 1.0  # a share
    value = min(max(round(value) if isinstance(end, int) else rounded(value), low), high)
    return type(end)(value) if (value - end) * (end - before) > 0 else None
