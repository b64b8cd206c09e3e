"""The options that `grid`, `search` and `estimate` share."""

import os
import threading
from collections.abc import Callable, Mapping, Sequence
from numbers import Integral, Real
from typing import Any, TypedDict

from joblib import cpu_count

from pipequant.errors import PipequantError, check_known
from pipequant.space import Space
from pipequant.table.predictions.writer import BUDGET_MB

MAX_JOBS = 1024


class _Keywords(TypedDict, total=False):
    param_grid: Any
    target: Any
    name: str | Sequence[str] | None
    drop: str | Sequence[str] | None
    keep: str | Sequence[str] | None
    missing: str | Sequence[str] | None
    test: Any
    time_order: bool | None
    near_copies: bool | None
    sample_weight: Any
    fit_params: Mapping[str, Any] | None
    objective: Callable[..., Any] | str | None
    repeats: int | None
    per_example: bool | None
    concurrency: int | None
    retries: int | None
    max_cost: float | None
    version: str | int | Mapping[str, str | int] | None
    predictions: float | None
    scheduler: Any
    timeout: float | None
    force: bool
    prune: bool
    retry: bool


class GridKeywords(_Keywords, total=False):
    """What `grid` takes beyond the parameters that it names."""

    maximize: bool | None


class RunOptions(_Keywords, total=False):
    """`grid` describes each. `search` and `estimate` name `maximize` themselves."""

    cv: Any
    test_size: float
    groups: Any
    scoring: Any
    naive: dict[str, Any] | None
    seed: int
    jobs: int | None
    out: str | os.PathLike[str] | None


class PipelineOptions(RunOptions, GridKeywords, total=False):
    """All options of a run."""


def checked(options: PipelineOptions) -> PipelineOptions:
    """The options that were given, and `seed`, `jobs` and `predictions`. None is no value."""
    check_known("keyword", PipelineOptions.__annotations__, *options)
    given: Any = {"seed": 0, "jobs": -1} | {k: v for k, v in options.items() if v is not None}
    given["seed"] = whole_number("seed", given["seed"], 0, 2**32 - 1)
    jobs, timeout, budget = given["jobs"], given.get("timeout", 1), given.get("predictions", True)
    if not isinstance(jobs, Integral) or jobs == 0 or int(jobs) > MAX_JOBS:
        raise PipequantError(f"jobs is {jobs!r}. Give 1 to {MAX_JOBS} processes, or -1 for one per core.")
    given["jobs"] = int(jobs) if int(jobs) > 0 else max(1, cpu_count() + 1 + jobs)
    if not isinstance(timeout, Real) or not float(timeout) > 0:
        raise PipequantError(f"The timeout is {timeout!r}. Give a number of seconds above 0.")
    if "timeout" in given:
        given["timeout"] = min(float(timeout), threading.TIMEOUT_MAX)
    return given | {"predictions": amount("predictions", BUDGET_MB if budget is True else budget)}


def whole_number(name: str, value: object, least: int, most: int) -> int:
    if not (isinstance(value, Integral) and least <= int(value) <= most):
        raise PipequantError(f"{name} is {value!r}. Give a whole number from {least} to {most:,}.")
    return int(value)


def amount(name: str, value: object) -> float:
    if not (isinstance(value, Real) and float(value) >= 0):
        raise PipequantError(f"{name} is {value!r}. Give a number that is 0 or more.")
    return float(value)


def tag_of(options: RunOptions, step: str, algorithm: str = "") -> str | None:
    """The `version` that the user gave: one for all, or by `step` or `step.algorithm`."""
    version = options.get("version")
    tag = version.get(f"{step}.{algorithm}", version.get(step)) if isinstance(version, Mapping) else version
    return None if tag is None else str(tag)


def vouched(options: RunOptions, space: Space) -> dict[str, dict[str, str]]:
    """By step and algorithm, the versions that were given."""
    pairs = [(step.name, algorithm.name) for step in space.steps for algorithm in step.algorithms]
    if isinstance(version := options.get("version"), Mapping):
        valid = [*space.step_names, *map(".".join, pairs), "objective"]
        check_known("step or algorithm in version:", valid, *version)
    tags: dict[str, dict[str, str]] = {}
    for step, algorithm in pairs:
        if (tag := tag_of(options, step, algorithm)) is not None:
            tags.setdefault(step, {})[algorithm] = tag
    return tags
