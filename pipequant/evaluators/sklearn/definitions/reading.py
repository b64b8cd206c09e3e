"""Makes a `Pipeline` from whatever form the user gave it in."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from sklearn import pipeline as sklearn_pipeline

from pipequant.errors import PipequantError
from pipequant.evaluators.files import find_file, read_file
from pipequant.evaluators.grammar import read_steps, with_naive
from pipequant.evaluators.sklearn.definitions.param_grid import from_param_grid, parts_of, searched_by
from pipequant.evaluators.sklearn.definitions.pipeline import Pipeline
from pipequant.evaluators.sklearn.definitions.syntax import define
from pipequant.resources import shipped


def load_pipeline(source: Any, *, param_grid: Any = None, naive: Mapping[str, Any] | None = None) -> Pipeline:
    """A pipeline from a file, a built-in name, a dictionary of steps, or what GridSearchCV takes."""
    if isinstance(source, tuple) and len(source) == 2 and param_grid is None:
        source, param_grid = source
    elif (own := searched_by(source)) is not None:
        source, param_grid = source.estimator, own if param_grid is None else param_grid
    if hasattr(source, "fit") and not isinstance(source, Pipeline):
        form = "param_grid" if isinstance(source, sklearn_pipeline.Pipeline) else "estimator"
        pipeline = Pipeline(with_naive(from_param_grid(source, param_grid), naive, define), form=form)
        if isinstance(param_grid, list | tuple) and len(param_grid) > 1 and not pipeline.space.continuous:
            pipeline.parts = parts_of(source, param_grid, pipeline.steps)
        return pipeline
    if param_grid is not None:
        raise PipequantError(
            "param_grid goes with a scikit-learn Pipeline. Here, list the values in the steps."
        )
    if isinstance(source, Pipeline):
        return replace(source, steps=with_naive(source.steps, naive, define)) if naive else source
    if isinstance(source, Mapping):
        return Pipeline(with_naive(read_steps(source, define), naive, define))
    if not isinstance(source, str | Path):
        raise PipequantError(
            f"A {type(source).__name__} is no pipeline. Pass a file, a built-in name, a dictionary of steps, "
            "or a scikit-learn Pipeline with its param_grid."
        )
    path = find_file(source)
    with read_file(path) as tables:
        steps = with_naive(read_steps(tables, define), naive, define)
        return Pipeline(steps, path.stem, form="built-in" if path.parent == shipped("data") else "file")
