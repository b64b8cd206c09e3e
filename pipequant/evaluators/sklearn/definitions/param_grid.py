"""Reads a scikit-learn Pipeline and a `param_grid`, as GridSearchCV would take them."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from pipequant.errors import PipequantError, check_known
from pipequant.evaluators.grammar import new_name
from pipequant.evaluators.serialization import digest
from pipequant.evaluators.sklearn.definitions.definition import (
    Definition,
    Steps,
    class_name,
    is_passthrough,
    with_values,
)
from pipequant.evaluators.sklearn.definitions.syntax import define
from pipequant.evaluators.values import Searched, located, range_of, spanning
from pipequant.notes import note
from pipequant.space import Configuration, Range, column_name

Part = dict[str, list[Configuration]]
"""One dictionary of a param_grid: by step, each algorithm with each tuple of its values."""
_Asked = dict[str, dict[str, list[Any] | Range]]
"""One dictionary of a param_grid, at one step: by algorithm and parameter, the values."""


def searched_by(search: Any) -> Any:
    """The `param_grid` of one of scikit-learn's search objects, or what stands for it. Else None."""
    if hasattr(search, "estimator"):
        return getattr(search, "param_grid", getattr(search, "param_distributions", None))
    return None


def check_search(search: Any) -> None:
    """Speak up about the settings of a search object that a table has no use for."""
    if searched_by(search) is None:
        return
    if callable(search.refit):
        raise PipequantError(
            "The search's refit is a function, which `best` and `predict` would not follow: they take the best "
            "score. Set refit=True, or the name of a score."
        )
    if name := next((name for name in ("n_iter", "n_candidates", "factor") if hasattr(search, name)), None):
        note(
            f"The search's {name}={getattr(search, name)!r} is not used: `grid` evaluates every "
            "configuration, and `search` as many as its budget."
        )


def check_untransformed(source: Any, fit_params: Mapping[str, Any] | None) -> None:
    """A `Pipeline` transforms the arguments of `fit` that its `transform_input` names, by default X_val since 1.10."""
    estimator = source[0] if isinstance(source, tuple) and source else getattr(source, "estimator", source)
    for key in fit_params or ():
        if key.rpartition("__")[2] in (getattr(estimator, "transform_input", None) or ()):
            raise PipequantError(f"A grid can't transform {key!r}, as the Pipeline's transform_input asks.")


def from_param_grid(estimator: Any, param_grid: Any) -> Steps:
    """Every algorithm with all its values."""
    base, grids = _by_step(estimator, param_grid)
    steps: Steps = {}
    for step, default in base.items():
        with located(f"Step {step!r}"):
            templates, asked = _algorithms(step, default, grids)
            steps[step] = {name: _defined(name, template, asked) for name, template in templates.items()}
    return steps


def parts_of(estimator: Any, param_grid: Any, steps: Steps) -> list[Part]:
    """What each dictionary combines. It must have no ranges, and only values that these steps have."""
    base, grids = _by_step(estimator, param_grid)
    parts: list[Part] = [{step: [] for step in base} for _ in grids]
    for step, default in base.items():
        cells = {
            (name, path, digest(value)): cell
            for name, definition in steps[step].items()
            for path, searched in definition.searched.items()
            for cell, value in searched.by_cell.items()
        }
        for part, algorithms in zip(parts, _algorithms(step, default, grids)[1], strict=True):
            for name, own in algorithms.items():
                paths, template = steps[step][name].searched, steps[step][name].template
                columns = [step, *(column_name(step, name, path) for path in paths)]
                lists = (
                    [cells[name, path, digest(value)] for value in _given(own, path, template)]
                    for path in paths
                )
                part[step] += [dict(zip(columns, row, strict=True)) for row in product([name], *lists)]
    return parts


def _by_step(estimator: Any, param_grid: Any) -> tuple[dict[str, Any], Sequence[Mapping[str, Any]]]:
    """The steps' own estimators, and the dictionaries. A lone estimator becomes the step `learner`."""
    grids = [param_grid or {}] if isinstance(param_grid, Mapping | None) else param_grid
    if not isinstance(grids, list | tuple) or not grids or not all(isinstance(g, Mapping) for g in grids):
        raise PipequantError("param_grid must be a dictionary of lists, or a list of such dictionaries.")
    if not isinstance(estimator, Pipeline):
        return {"learner": estimator}, [{f"learner__{key}": grid[key] for key in grid} for grid in grids]
    for key in (key for grid in grids for key in grid):
        check_known(f"step in param_grid's {key!r}:", estimator.named_steps, key.partition("__")[0])
    return dict(estimator.steps), grids


def _algorithms(
    step: str, default: Any, grids: Sequence[Mapping[str, Any]]
) -> tuple[dict[str, Any], list[_Asked]]:
    """A step's distinct estimators by name, and what each dictionary asks of them."""
    prefix = f"{step}__"
    paths = {key.removeprefix(prefix) for grid in grids for key in grid if key.startswith(prefix)}
    templates: dict[str, Any] = {}
    names: dict[str, str] = {}
    asked: list[_Asked] = []
    for grid in grids:
        own = {key.removeprefix(prefix): _values(key, grid[key]) for key in grid if key.startswith(prefix)}
        options = _listed(step, grid[step]) if step in grid else [default]
        # A nested estimator whose own parameters are searched is part of the algorithm, not one of its values.
        swapped: dict[str, Any] = {
            key: own.pop(key) for key in sorted(own) if any(path.startswith(f"{key}__") for path in paths)
        }
        asked.append({})
        for option, *nested in product(options, *swapped.values()):
            found = Definition(with_values(define(option).template, dict(zip(swapped, nested, strict=True))))
            stem = "_".join([found.stem, *map(class_name, nested)])
            name = names.setdefault(found.identity, new_name(stem, templates))
            templates[name], asked[-1][name] = found.template, own
    return templates, asked


def _defined(name: str, template: Any, asked: Sequence[_Asked]) -> Definition:
    """One algorithm, with the values of all dictionaries that use it."""
    users = [algorithms[name] for algorithms in asked if name in algorithms]
    searched = {}
    for path in dict.fromkeys(path for own in users for path in own):
        if is_passthrough(template):
            raise PipequantError(
                f"'passthrough' has no parameter {path!r}. Give it a dictionary of its own in param_grid."
            )
        given = [_given(own, path, template) for own in users]
        if any(isinstance(values, Range) for values in given):
            searched[path] = Searched(path, range=spanning(path, given))
        else:
            distinct = {digest(value): value for values in given for value in values}
            searched[path] = Searched(path, tuple(distinct.values()))
    return Definition(template, searched=searched)


def _values(key: str, values: Any) -> list[Any] | Range:
    return range_of(key, values) if hasattr(values, "rvs") else _listed(key, values)


def _listed(key: str, values: Any) -> list[Any]:
    if isinstance(values, str) or not isinstance(values, Sequence | np.ndarray) or not len(values):
        raise PipequantError(f"param_grid's {key!r} is {values!r}. Give a list of one or more values.")
    return list(values)


def _given(asked: Mapping[str, Any], path: str, template: Any) -> Any:
    """A dictionary's values or range. A parameter that it does not mention keeps its value."""
    if path not in asked and path not in template.get_params():
        raise PipequantError(
            f"Some dictionaries of param_grid set {path!r}, and {type(template).__name__} has no default for it. "
            "Set it in every dictionary that uses this estimator."
        )
    return asked.get(path) or [template.get_params()[path]]
