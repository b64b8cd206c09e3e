"""Opens the session of `grid`, `search` or `estimate`, with the evaluator that suits the pipeline."""

from collections.abc import Mapping
from typing import Any

from pipequant.errors import PipequantError
from pipequant.evaluators.functions.loading import PER_EXAMPLE_OPTIONS, function_evaluator
from pipequant.garbage import collector_paused
from pipequant.run.evaluator import Evaluator
from pipequant.run.session import Session
from pipequant.run.settings import PipelineOptions, checked
from pipequant.table.writing import check_output

MAX_CONFIGURATIONS = 1_000_000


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
    evaluator: Evaluator
    if functions := function_evaluator(pipeline, X, y, options):
        evaluator, options = functions, functions.options
    else:
        evaluator = _estimator_evaluator(pipeline, X, y, options)
    if searcher is None:
        _check_grid(evaluator)
    return Session(evaluator, options, searcher, read_only)


def _estimator_evaluator(pipeline: Any, X: Any, y: Any, options: PipelineOptions) -> Evaluator:
    for name in filter(options.get, PER_EXAMPLE_OPTIONS):
        raise PipequantError(f"{name} is for pipelines of functions. Give an objective, or leave it out.")
    if "repeats" in options:
        raise PipequantError("repeats goes with an objective. To repeat folds, pass cv=RepeatedKFold(...).")
    with collector_paused():
        from pipequant.evaluators.sklearn.evaluator import SklearnEvaluator

    return SklearnEvaluator(pipeline, X, y, options)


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
