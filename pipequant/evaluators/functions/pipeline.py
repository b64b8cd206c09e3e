"""Reads a pipeline of functions from a dictionary of steps, or a flat space from a dictionary of values."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import PurePath
from typing import Any

from pipequant.errors import PipequantError, unknown
from pipequant.evaluators.functions.dependencies import chosen_files, stamp
from pipequant.evaluators.grammar import PASSTHROUGH, new_name, read_entry, read_steps, space_of, with_naive
from pipequant.evaluators.imports import find
from pipequant.evaluators.serialization import digest
from pipequant.evaluators.values import Searched, located, plain_value, searched_values
from pipequant.hashing import code_digest, code_texts, state_digests
from pipequant.space import Configuration, Space, Value, column_name

FLAT_STEP = "objective"
_SEED_PARAMETERS = ("seed", "random_state")


@dataclass(frozen=True)
class Function:
    """One algorithm: a function, and its fixed and searched keywords. Without a function, it passes its input on."""

    function: Callable[..., Any] | None
    fixed: dict[str, Any] = field(default_factory=dict)
    searched: dict[str, Searched] = field(default_factory=dict)
    seeded: tuple[str, ...] = ()
    """The parameters that get the run's seed."""
    naive: bool = False
    code: str = ""
    """A digest of the function, taken before any call could change what it refers to."""

    @property
    def stem(self) -> str:
        return _name(self.function)

    @property
    def identity(self) -> str:
        return digest([self.code, sorted(self.fixed.items())])

    def keywords(self, cells: Mapping[str, Value]) -> dict[str, Any]:
        return self.fixed | {name: self.searched[name].value(cell) for name, cell in cells.items()}

    def fingerprint(self, fixed: Mapping[str, Value]) -> str:
        """Changes with the code and the fixed values, those given here too, but not with the values searched."""
        keywords = self.keywords(fixed)
        stated = {k: v for k, v in keywords.items() if not _is_default(v, self._defaults.get(k, ...))}
        return digest([self.code, sorted(stated.items()), sorted(self.searched.keys() - keywords.keys())])

    @cached_property
    def states(self) -> set[str]:
        """Digests of what the fingerprint leaves out: globals, and the code and files that values stand for."""
        values = [value for each in self.searched.values() for value in each.values]
        found = state_digests([self.function, self.fixed, values])
        found |= {code_digest(each) for each in values if callable(each)}
        if names := [os.fspath(each) for each in values if isinstance(each, str | PurePath)]:
            files = chosen_files(names, code_texts([self.function, self.fixed]))
            found |= {code_digest((os.path.basename(each), stamp(each))) for each in files}
        return found

    @cached_property
    def _defaults(self) -> dict[str, Any]:
        return _defaults(self.function)


@dataclass(frozen=True)
class FunctionPipeline:
    steps: dict[str, dict[str, Function]]
    objective: Function | None
    """None in a flat space, whose one step is the objective."""

    @cached_property
    def space(self) -> Space:
        return space_of(self.steps)

    def chosen(self, step: str, configuration: Configuration) -> tuple[Function, dict[str, Value]]:
        """A configuration's algorithm at one step, and the cells of its hyperparameters."""
        name = str(configuration[step])
        function = self.steps[step][name]
        return function, {each: configuration[column_name(step, name, each)] for each in function.searched}

    def to_json(self) -> dict[str, Any]:
        """For people: no code is ever run from a table's names."""
        steps = [
            {"name": step, "algorithms": [{"name": k, "function": _name(v.function)} for k, v in own.items()]}
            for step, own in self.steps.items()
        ]
        return {"objective": self.objective and _name(self.objective.function), "functions": steps}


def read_pipeline(source: Any, objective: Any, naive: Mapping[str, Any], has_data: bool) -> FunctionPipeline:
    if not isinstance(source, Mapping) or not source:
        raise PipequantError(
            "An objective goes with a dictionary of steps, or of values for its parameters. "
            "To score a scikit-learn pipeline in a way of your own, pass scoring=."
        )
    objective = find(objective) if isinstance(objective, str) else objective
    if not callable(objective):
        raise PipequantError(f"The objective is {objective!r}. Give a function.")
    is_steps = all(map(_is_step, source.values())) and not source.keys() <= _defaults(objective).keys()
    with located("The objective"):
        judge = _function(objective, {} if is_steps else source, has_input=is_steps or has_data)
    steps = read_steps(source, _algorithm) if is_steps else {FLAT_STEP: {judge.stem: judge}}
    return FunctionPipeline(with_naive(steps, naive, _algorithm), judge if is_steps else None)


def _is_step(spec: Any) -> bool:
    """Whether it names algorithms, and not the values of a parameter."""
    if isinstance(spec, Mapping):
        return not spec.keys() & {"low", "high", "value", "ref"} or all(map(_is_algorithm, spec.values()))
    return any(map(_is_algorithm, spec)) if isinstance(spec, list) else _is_algorithm(spec)


def _is_algorithm(spec: Any) -> bool:
    if isinstance(spec, tuple):
        return len(spec) == 2 and callable(spec[0])
    return "use" in spec if isinstance(spec, Mapping) else callable(spec) or hasattr(spec, "fit")


def _algorithm(spec: Any) -> Function:
    use, table, naive = read_entry(spec)
    if use is not None and (not callable(use) or hasattr(use, "get_params")):
        raise PipequantError(
            f"With an objective, every algorithm is a plain function, and {use!r} is none. "
            "Wrap it in one, or leave the objective out to cross-validate estimators."
        )
    return replace(_function(use, table, has_input=True) if use else Function(None), naive=naive)


def _function(function: Callable[..., Any], given: Mapping[str, Any], has_input: bool) -> Function:
    defaults, fixed, searched = _defaults(function), {}, {}
    for name, value in given.items():
        with located(name):
            if found := searched_values(name, value, defaults.get(name)):
                searched[name] = found
            else:
                fixed[name] = plain_value(value, isinstance(defaults.get(name), tuple))
    keywords = list(defaults)[has_input:]
    bound = function.keywords if isinstance(function, partial) else {}
    seeded = tuple(each for each in _SEED_PARAMETERS if each in keywords and each not in {**given, **bound})
    if signature := _signature(function):
        takes_any = any(each.kind is each.VAR_KEYWORD for each in signature.parameters.values())
        for name in () if takes_any else given.keys() - defaults.keys():
            raise unknown(f"parameter of {_name(function)}:", name, keywords)
        try:
            signature.bind(*[None] * has_input, **dict.fromkeys([*given, *seeded]))
        except TypeError as problem:
            words = ["input"] * has_input + [f"{name}=..." for name in (*given, *seeded)]
            raise PipequantError(
                f"It is called as {_name(function)}({', '.join(words)}): {problem}. Mend the function or its values."
            ) from problem
    return Function(function, fixed, searched, seeded, code=digest(function))


def _name(function: Any) -> str:
    if function is None:
        return PASSTHROUGH
    function = function.func if isinstance(function, partial) else function
    return new_name(getattr(function, "__name__", type(function).__name__), taken=())


def _signature(function: Any) -> inspect.Signature | None:
    try:
        return inspect.signature(function)
    except (TypeError, ValueError):  # compiled functions may not say
        return None


def _defaults(function: Any) -> dict[str, Any]:
    """The function's named parameters, each with its default."""
    parameters = signature.parameters.values() if (signature := _signature(function)) else ()
    return {each.name: each.default for each in parameters if each.kind is not each.VAR_KEYWORD}


def _is_default(value: Any, default: Any) -> bool:
    return isinstance(value, int | float | str | None) and type(value) is type(default) and value == default
