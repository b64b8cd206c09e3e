"""Reads a scikit-learn Pipeline and a `param_grid`, as GridSearchCV would take them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from pipequant.errors import PipequantError, unknown
from pipequant.evaluators.distributions import is_distribution, range_of, spanning
from pipequant.evaluators.grammar import new_name
from pipequant.evaluators.serialization import digest
from pipequant.evaluators.sklearn.definitions.definition import Definition, Steps, class_name, is_passthrough
from pipequant.evaluators.sklearn.definitions.syntax import define
from pipequant.evaluators.values import Searched, located
from pipequant.notes import note
from pipequant.space import Algorithm, Configuration, Range, Space, Step, column_name

Part = dict[str, dict[str, dict[str, list[int]]]]
"""One dictionary of a param_grid: by step, algorithm and hyperparameter, the positions of its values."""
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
    for name in ("n_iter", "n_candidates", "factor"):
        if hasattr(search, name):
            note(
                f"The search's {name}={getattr(search, name)!r} is not used: `grid` evaluates every "
                "configuration, and `search` as many as its budget."
            )
            break


def from_param_grid(estimator: Any, param_grid: Any) -> tuple[Steps, list[Part]]:
    """Every algorithm with all its values, and which of them each dictionary combines."""
    grids = [param_grid or {}] if isinstance(param_grid, Mapping | None) else param_grid
    if not isinstance(grids, list | tuple) or not grids or not all(isinstance(g, Mapping) for g in grids):
        raise PipequantError("param_grid must be a dictionary of lists, or a list of such dictionaries.")
    base, grids = _by_step(estimator, grids)
    for grid in grids:
        for key in grid:
            if (step := key.partition("__")[0]) not in base:
                raise unknown(f"step in param_grid's {key!r}:", step, base)
    steps: Steps = {}
    parts: list[Part] = [{} for _ in grids]
    for step, default in base.items():
        with located(f"Step {step!r}"):
            templates, asked = _algorithms(step, default, grids)
            steps[step] = {name: _defined(name, template, asked) for name, template in templates.items()}
            for part, algorithms in zip(parts, asked, strict=True):
                part[step] = {name: _positions(steps[step][name], own) for name, own in algorithms.items()}
    return steps, parts


def configurations_for(
    estimator: Any, steps: Steps, candidates: Sequence[Mapping[str, Any]]
) -> list[Configuration]:
    """The configuration of each candidate in the `ParameterGrid` of the param_grid that gave these steps."""
    singles = [{key: [value] for key, value in candidate.items()} for candidate in candidates]
    base, grids = _by_step(estimator, singles)
    found: list[Configuration] = [{} for _ in grids]
    for step, default in base.items():
        cells = {
            (name, path, digest(value)): cell
            for name, definition in steps[step].items()
            for path, searched in definition.searched.items()
            for cell, value in searched.by_cell.items()
        }
        for configuration, asked in zip(found, _algorithms(step, default, grids)[1], strict=True):
            [(name, own)] = asked.items()
            configuration[step], definition = name, steps[step][name]
            for path in definition.searched:
                [value] = own.get(path) or [_current(definition.template, path)]  # type: ignore[misc]
                configuration[column_name(step, name, path)] = cells[name, path, digest(value)]
    return found


def _by_step(
    estimator: Any, grids: Sequence[Mapping[str, Any]]
) -> tuple[dict[str, Any], list[Mapping[str, Any]]]:
    """A lone estimator becomes the step `learner`."""
    if isinstance(estimator, Pipeline):
        if estimator.transform_input:
            raise PipequantError("A grid does not transform arguments of `fit`. Leave transform_input out.")
        return dict(estimator.steps), list(grids)
    return {"learner": estimator}, [{f"learner__{key}": grid[key] for key in grid} for grid in grids]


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
            found = Definition(_with(define(option).template, dict(zip(swapped, nested, strict=True))))
            stem = "_".join([found.stem, *map(class_name, nested)])
            name = names.setdefault(found.identity, new_name(stem, templates))
            templates[name], asked[-1][name] = found.template, own
    return templates, asked


def _defined(name: str, template: Any, asked: Sequence[_Asked]) -> Definition:
    """One algorithm, with the values of all dictionaries that use it."""
    users = [algorithms[name] for algorithms in asked if name in algorithms]
    for own in users:  # to name a parameter that does not exist
        _with(template, {path: v.low if isinstance(v, Range) else v[0] for path, v in own.items()})
    searched = {}
    for path in dict.fromkeys(path for own in users for path in own):
        given: list[Any] = [own.get(path) or [_current(template, path)] for own in users]
        if any(isinstance(values, Range) for values in given):
            searched[path] = Searched(path, range=spanning(path, given))
        else:
            distinct = {digest(value): value for values in given for value in values}
            searched[path] = Searched(path, tuple(distinct.values()))
    return Definition(template, searched)


def _positions(definition: Definition, asked: Mapping[str, Any]) -> dict[str, list[int]]:
    """By hyperparameter, where one dictionary's values stand among the algorithm's."""
    found = {}
    for path, searched in definition.searched.items():
        if not searched.range:
            places = {digest(value): place for place, value in enumerate(searched.values)}
            wanted = asked.get(path) or [_current(definition.template, path)]
            found[path] = list(dict.fromkeys(places[digest(value)] for value in wanted))
    return found


def _values(key: str, values: Any) -> list[Any] | Range:
    return range_of(key, values) if is_distribution(values) else _listed(key, values)


def _listed(key: str, values: Any) -> list[Any]:
    if isinstance(values, str) or not isinstance(values, Sequence | np.ndarray) or not len(values):
        raise PipequantError(f"param_grid's {key!r} is {values!r}. Give a list of one or more values.")
    return list(values)


def _with(template: Any, values: Mapping[str, Any]) -> Any:
    """A copy with these parameters, or an error that names the nearest valid one."""
    if values and is_passthrough(template):
        raise PipequantError(
            f"'passthrough' has no parameter {next(iter(values))!r}. Give it a dictionary of its own in param_grid."
        )
    trial = clone(template) if values else template
    for path in sorted(values, key=lambda path: path.count("__")):
        try:
            trial.set_params(**{path: clone(values[path], safe=False)})
        except (ValueError, AttributeError):
            raise unknown(f"parameter of {type(template).__name__}:", path, trial.get_params()) from None
    return trial


def _current(template: Any, path: str) -> Any:
    """The value that a parameter keeps where a dictionary does not mention it."""
    parameters = template.get_params()
    if path not in parameters:
        raise PipequantError(
            f"Some dictionaries of param_grid set {path!r}, and {type(template).__name__} has no default for it. "
            "Set it in every dictionary that uses this estimator."
        )
    return parameters[path]


def narrowed(step: Step, chosen: Mapping[str, Mapping[str, Sequence[int]]]) -> Step:
    """A step as one dictionary of a param_grid has it. The naive algorithm belongs to every one."""

    def narrow(algorithm: Algorithm) -> Algorithm:
        positions = chosen[algorithm.name]
        kept = [
            replace(each, values=tuple(each.values[at] for at in positions.get(each.name, ())))
            for each in algorithm.hyperparameters
        ]
        return replace(algorithm, hyperparameters=tuple(kept))

    kept = [narrow(e) if e.name in chosen else e for e in step.algorithms if e.name in chosen or e.naive]
    return Step(step.name, tuple(kept))


def holds(space: Space, configuration: Configuration) -> bool:
    return all(
        any(
            configuration[step.name] == algorithm.name
            and all(configuration[column] in each.values for column, each in step.columns(algorithm).items())
            for algorithm in step.algorithms
        )
        for step in space.steps
    )
