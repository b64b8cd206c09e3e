"""Reads a scikit-learn Pipeline and a `param_grid`, as GridSearchCV would take them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer

from pipequant.errors import PipequantError, unknown
from pipequant.evaluators.distributions import is_distribution, range_of, spanning
from pipequant.evaluators.serialization import digest
from pipequant.evaluators.sklearn.definitions.definition import (
    PASSTHROUGH,
    Definition,
    is_passthrough,
)
from pipequant.evaluators.sklearn.definitions.syntax import define, links
from pipequant.evaluators.values import Searched, located
from pipequant.space import Algorithm, Configuration, Range, Space, Step

Steps = dict[str, dict[str, Definition]]
Part = dict[str, dict[str, dict[str, list[int]]]]
"""One dictionary of a param_grid: by step, algorithm and hyperparameter, the positions of its values."""


def searched_by(search: Any) -> Any:
    """The `param_grid` of one of scikit-learn's search objects, or what stands for it. Else None."""
    if hasattr(search, "estimator"):
        return getattr(search, "param_grid", getattr(search, "param_distributions", None))
    return None


def from_param_grid(estimator: Any, param_grid: Any) -> tuple[Steps, list[Part]]:
    """Every algorithm with all its values, and which of them each dictionary combines."""
    grids = [param_grid or {}] if isinstance(param_grid, Mapping | None) else param_grid
    if not isinstance(grids, list | tuple) or not grids or not all(isinstance(g, Mapping) for g in grids):
        raise PipequantError("param_grid must be a dictionary of lists, or a list of such dictionaries.")
    if not isinstance(estimator, Pipeline):
        estimator = Pipeline([("learner", estimator)])
        grids = [{f"learner__{key}": values for key, values in grid.items()} for grid in grids]
    base = dict(estimator.steps)
    for grid in grids:
        for key in grid:
            if (step := key.partition("__")[0]) not in base:
                raise unknown(f"step in param_grid's {key!r}:", step, base)
    steps: Steps = {}
    parts: list[Part] = [{} for _ in grids]
    for step, default in base.items():
        with located(f"Step {step!r}"):
            steps[step], chosen = _step(step, default, grids)
        for part, each in zip(parts, chosen, strict=True):
            part[step] = each
    return steps, parts


def _step(
    step: str, default: Any, grids: Sequence[Mapping[str, Any]]
) -> tuple[dict[str, Definition], list[dict[str, dict[str, list[int]]]]]:
    templates: dict[str, Any] = {}
    asked: list[dict[str, dict[str, Any]]] = []
    paths = {key.partition("__")[2] for grid in grids for key in grid if key.startswith(f"{step}__")}
    for grid in grids:
        own = {k.partition("__")[2]: _values(k, v) for k, v in grid.items() if k.startswith(f"{step}__")}
        options = _listed(step, grid[step]) if step in grid else [default]
        # A nested estimator whose own parameters are searched is part of the algorithm, not one of its values.
        swapped: dict[str, Any] = {
            k: own.pop(k) for k in sorted(own) if any(path.startswith(f"{k}__") for path in paths)
        }
        asked.append({})
        for combination in product(options, *swapped.values()):
            option, nested = combination[0], combination[1:]
            template = _with(define(option).template, dict(zip(swapped, nested, strict=True)))
            asked[-1][name_among(templates, template, nested)] = own
    definitions: dict[str, Definition] = {}
    chosen: list[dict[str, dict[str, list[int]]]] = [{} for _ in grids]
    for name, template in templates.items():
        users = [index for index, each in enumerate(asked) if name in each]
        searched = {}
        for index in users:
            _with(
                template, {k: v.low if isinstance(v, Range) else v[0] for k, v in asked[index][name].items()}
            )
            chosen[index][name] = {}
        for path in dict.fromkeys(path for index in users for path in asked[index][name]):
            given = {index: asked[index][name].get(path) or [_current(template, path)] for index in users}
            if any(isinstance(each, Range) for each in given.values()):
                searched[path] = Searched(path, range=spanning(path, list(given.values())))
                continue
            values: dict[str, Any] = {}
            for index, wanted in given.items():
                keys = [digest(each) for each in wanted]
                values |= dict(zip(keys, wanted, strict=True))
                positions = {key: position for position, key in enumerate(values)}
                chosen[index][name][path] = [positions[key] for key in dict.fromkeys(keys)]
            searched[path] = Searched(path, tuple(values.values()))
        definitions[name] = Definition(template, searched)
    return definitions, chosen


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


def name_among(templates: dict[str, Any], template: Any, nested: Sequence[Any] = ()) -> str:
    """The algorithm's name, after its class or function. A new algorithm is added to `templates`."""
    wanted = digest(template)
    for name, each in templates.items():
        if digest(each) == wanted:
            return name
    stem = "_".join(map(_class_name, [*links(template), *nested])) or PASSTHROUGH
    names = (stem if count == 1 else f"{stem}_{count}" for count in range(1, len(templates) + 2))
    name = next(each for each in names if each not in templates)
    templates[name] = template
    return name


def _class_name(estimator: Any) -> str:
    function = estimator.func if isinstance(estimator, FunctionTransformer) else None
    name = (
        str(estimator)
        if isinstance(estimator, str | None)
        else getattr(function, "__name__", type(estimator).__name__)
    )
    return re.sub(r"[\W_]+", "_", name).strip("_").lower() or "function"


def with_naive(steps: Steps, naive: Mapping[str, Any]) -> Steps:
    """Mark each step's naive algorithm, given by name or as an estimator. One that is new is added."""
    if not isinstance(naive, Mapping):
        raise PipequantError("naive must map steps to algorithms, as in naive={'reduce': 'passthrough'}.")
    steps = {step: dict(algorithms) for step, algorithms in steps.items()}
    for step, wanted in naive.items():
        if step not in steps:
            raise unknown("step in naive:", step, steps)
        algorithms = steps[step]
        with located(f"The naive algorithm of step {step!r}"):
            name = _naive_name(algorithms, wanted)
        steps[step] = {key: replace(each, naive=key == name) for key, each in algorithms.items()}
    return steps


def _naive_name(algorithms: dict[str, Definition], wanted: Any) -> str:
    if isinstance(wanted, str):
        for name in (wanted, *algorithms):
            if name in algorithms and _squeezed(name) == _squeezed(wanted):
                return name
        if wanted.lower() not in (PASSTHROUGH, "none"):
            raise unknown("algorithm", wanted, algorithms)
    new = define(wanted)
    for name, each in algorithms.items():
        if digest(each.template) == digest(new.template) and (not each.searched or len(algorithms) > 1):
            return name
    name = name_among(dict.fromkeys(algorithms, "taken"), new.template)
    algorithms[name] = new
    return name


def _squeezed(name: str) -> str:
    return name.replace("_", "").casefold()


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
