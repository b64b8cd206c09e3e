"""Opens the session of `grid`, `search` or `estimate`, with the evaluator that suits the pipeline."""

import os
from collections.abc import Mapping
from typing import Any

from pipequant.errors import PipequantError
from pipequant.evaluators.files import find_file, read_file
from pipequant.evaluators.functions.evaluator import FunctionEvaluator
from pipequant.evaluators.functions.per_example import PerExampleEvaluator
from pipequant.evaluators.functions.pipeline import read_pipeline
from pipequant.garbage import collector_paused
from pipequant.run.evaluator import Evaluator
from pipequant.run.session import Session
from pipequant.run.settings import PipelineOptions, checked
from pipequant.table.writing import check_output

MAX_CONFIGURATIONS = 1_000_000
_PER_EXAMPLE_OPTIONS = ("concurrency", "retries", "max_cost")
_FUNCTION_OPTIONS = ("repeats", "per_example", *_PER_EXAMPLE_OPTIONS)
_FILE_OPTIONS = ("objective", "maximize", "version", *_FUNCTION_OPTIONS)


def open_session(
    pipeline: Any,
    X: Any,
    y: Any,
    options: PipelineOptions,
    *,
    searcher: str | None = None,
    read_only: bool = False,
) -> Session:
    """Without a `searcher`, the session is a grid's."""
    options = checked(options)
    if out := options.get("out"):
        check_output(out, force=True, inputs=[pipeline, *_sources(X), *_sources(options.get("test"))])
    evaluator, options = _evaluator(pipeline, X, y, options)
    if searcher is None:
        _check_grid(evaluator)
    return Session(evaluator, options, searcher, read_only)


def _evaluator(pipeline: Any, X: Any, y: Any, options: Any) -> tuple[Evaluator, PipelineOptions]:
    """A pipeline of functions has an objective. The options of its file give way to those of the call."""
    if isinstance(pipeline, str | os.PathLike):
        with read_file(find_file(os.fspath(pipeline))) as tables:
            if isinstance(tables.get("objective"), str) or "objective" in options:
                options = {name: tables.pop(name) for name in _FILE_OPTIONS if name in tables} | options
                return _evaluator(tables, X, y, options)
    if "objective" in options:
        evaluator = _of_functions(pipeline, X, y, options)
        return evaluator, evaluator.options
    for name in filter(options.get, _FUNCTION_OPTIONS):
        raise PipequantError(
            f"{name} is for pipelines of functions, and goes with an objective. "
            "For estimators, leave it out; cv=RepeatedKFold(...) repeats their folds."
        )
    with collector_paused():
        from pipequant.evaluators.sklearn.evaluator import SklearnEvaluator

    return SklearnEvaluator(pipeline, X, y, options), options


def _of_functions(steps: Any, data: Any, y: Any, options: PipelineOptions) -> FunctionEvaluator:
    if y is not None:
        raise PipequantError("With an objective, the data is one object. Pass (X, y) as a pair.")
    if not isinstance(per_example := options.get("per_example", False), bool):
        raise PipequantError(f"per_example is {per_example!r}. Write true or false, without quotes.")
    if not per_example and (strays := [name for name in _PER_EXAMPLE_OPTIONS if name in options]):
        raise PipequantError(
            f"{strays[0]} goes with per_example=True, where a step gets one example at a time."
        )
    read = read_pipeline(
        steps, options["objective"], options.get("naive") or {}, data is not None, per_example
    )
    return (PerExampleEvaluator if per_example else FunctionEvaluator)(read, data, options)


def _sources(data: Any) -> list[Any]:
    if isinstance(data, Mapping):
        return list(data.values())
    return list(data) if isinstance(data, list | tuple) else [data]


def _check_grid(evaluator: Evaluator) -> None:
    """Refuse what an exhaustive grid can't cover."""
    for column, hyperparameter in evaluator.space.hyperparameters.items():
        if hyperparameter.range:
            raise PipequantError(
                f"{column} is a range, and a grid needs values. Add `count` to the range, "
                "or use `pipequant search`."
            )
    if evaluator.size > MAX_CONFIGURATIONS:
        raise PipequantError(
            f"The grid has {evaluator.size:,} configurations, and the limit is {MAX_CONFIGURATIONS:,}. "
            "List fewer values, or use `pipequant search` or `pipequant estimate`."
        )
