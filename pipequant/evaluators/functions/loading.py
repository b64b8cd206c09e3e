"""Tells a pipeline of functions from one of estimators: it has an objective."""

import os
from contextlib import ExitStack
from typing import Any

from pipequant.errors import PipequantError
from pipequant.evaluators.files import find_file, read_file
from pipequant.evaluators.functions.evaluator import FunctionEvaluator
from pipequant.evaluators.functions.per_example import PerExampleEvaluator
from pipequant.evaluators.functions.pipeline import read_pipeline
from pipequant.evaluators.imports import modules_in
from pipequant.evaluators.values import located
from pipequant.run.settings import PipelineOptions

PER_EXAMPLE_OPTIONS = ("per_example", "concurrency", "retries", "max_cost")
_FILE_OPTIONS = ("objective", "maximize", "repeats", "version", *PER_EXAMPLE_OPTIONS)


def function_evaluator(pipeline: Any, data: Any, y: Any, given: PipelineOptions) -> FunctionEvaluator | None:
    """None if there is no objective. The options of a pipeline file give way to those of the call."""
    options: Any = given
    with ExitStack() as stack:
        if isinstance(pipeline, str | os.PathLike):
            path = find_file(os.fspath(pipeline))
            pipeline = read_file(path)
            if not isinstance(pipeline.get("objective"), str) and "objective" not in given:
                return None
            options = {name: pipeline.pop(name) for name in _FILE_OPTIONS if name in pipeline} | options
            stack.enter_context(located(path.name))
            stack.enter_context(modules_in(path.parent))
        if "objective" not in options:
            return None
        if y is not None:
            raise PipequantError("With an objective, the data is one object. Pass (X, y) as a pair.")
        if not isinstance(per_example := options.get("per_example", False), bool):
            raise PipequantError(f"per_example is {per_example!r}. Write true or false, without quotes.")
        if not per_example and (strays := [name for name in PER_EXAMPLE_OPTIONS[1:] if name in options]):
            raise PipequantError(
                f"{strays[0]} goes with per_example=True, where a step gets one example at a time."
            )
        read = read_pipeline(
            pipeline, options["objective"], options.get("naive") or {}, data is not None, per_example
        )
        return (PerExampleEvaluator if per_example else FunctionEvaluator)(read, data, options)
