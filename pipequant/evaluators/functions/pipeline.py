"""Reads a pipeline of functions from a dictionary of steps, or a flat space from a dictionary of values."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, partial
from pathlib import PurePath
from typing import Any

from pipequant.errors import PipequantError
from pipequant.evaluators.functions.identity import Identity
from pipequant.evaluators.grammar import PASSTHROUGH, Defined, new_name, read_entry, read_steps, with_naive
from pipequant.evaluators.imports import find
from pipequant.evaluators.serialization import digest
from pipequant.evaluators.values import located, plain_value, searched_values, signature_of
from pipequant.notes import note
from pipequant.space import Configuration, Value, column_name

OBJECTIVE = "objective"
"""Also the name of a flat space's one step."""
_SEED_PARAMETERS = ("seed", "random_state")
DATA = int | float | str | list | tuple | dict | set | PurePath | None


@dataclass(frozen=True)
class Function(Defined):
    """One algorithm: a function, and its fixed and searched keywords. Without a function, it passes its input on."""

    function: Callable[..., Any] | None
    fixed: dict[str, Any] = field(default_factory=dict)
    seeded: tuple[str, ...] = ()
    """The parameters that get the run's seed."""
    takes_example: bool = False
    source: Identity | None = None

    @property
    def stem(self) -> str:
        return new_name(self.source.name, ()) if self.source else PASSTHROUGH

    @property
    def code(self) -> str:
        return self.source.lineage if self.source else ""

    @property
    def identity(self) -> str:
        return digest([self.code, self.fixed])

    def values(self, cells: Mapping[str, Value]) -> dict[str, Any]:
        return {name: self.searched[name].value(cell) for name, cell in cells.items()}

    def fingerprint(self, values: Mapping[str, Any]) -> str:
        """Changes with the code and the fixed values, those given here too, but not with the values searched."""
        keywords = {**self.fixed, **values}
        stated = {k: v for k, v in keywords.items() if not _is_default(v, self._defaults.get(k, ...))}
        return digest([self.code, sorted(stated.items()), sorted(self.searched.keys() - keywords.keys())])

    @cached_property
    def _defaults(self) -> dict[str, Any]:
        return _defaults(self.function)


@dataclass(frozen=True)
class FunctionPipeline:
    steps: dict[str, dict[str, Function]]
    objective: Function | None
    """None in a flat space, whose one step is the objective."""

    @property
    def functions(self) -> dict[str, Function]:
        """By `step.algorithm`, and the objective."""
        named = {f"{step}.{name}": own[name] for step, own in self.steps.items() for name in own}
        return named | ({OBJECTIVE: self.objective} if self.objective else {})

    def continuing(self, stored: Mapping[str, Any], versions: Mapping[str, str]) -> FunctionPipeline:
        """Each function that is unchanged or has a version takes the place of that in the stored `to_json`."""

        def continued(name: str, function: Function) -> Function:
            if function.source is None:
                return function
            before = None
            if found := stored.get("identities", {}).get(name):
                before = Identity(**found)
            elif stored and "identities" not in stored:  # format 2 filed rows under the code's digest
                before = function.source
            # Any two lambdas have one name, so a new objective could not be told from an edited one.
            may_be_edited = (name, function.source.name) != (OBJECTIVE, "<lambda>")
            source = function.source.continuing(before, versions.get(name), may_be_edited)
            if before and source.lineage == before.lineage and source.is_edit_of(before):
                note(
                    f"{name} has been edited. Its stored results hold for as long as its version stays the same."
                )
            return replace(function, source=source)

        steps = {
            step: {name: continued(f"{step}.{name}", function) for name, function in own.items()}
            for step, own in self.steps.items()
        }
        return FunctionPipeline(steps, self.objective and continued(OBJECTIVE, self.objective))

    def chosen(self, depth: int, configuration: Configuration) -> tuple[str, str, Function, dict[str, Value]]:
        """What is called after so many steps: the step, `step.algorithm`, the function and its cells."""
        if self.objective and depth == len(self.steps):
            return OBJECTIVE, OBJECTIVE, self.objective, {}
        step = list(self.steps)[depth]
        function = self.steps[step][name := str(configuration[step])]
        cells = {key: configuration[column_name(step, name, key)] for key in function.searched}
        return step, f"{step}.{name}", function, cells

    def to_json(self) -> dict[str, Any]:
        """No code is ever run from a table's names."""
        identities = {
            name: asdict(function.source) for name, function in self.functions.items() if function.source
        }
        return {
            "objective": self.objective and self.objective.stem,
            "functions": list(self.steps),
            "identities": identities,
        }


def read_pipeline(
    source: Any, objective: Any, naive: Mapping[str, Any], has_data: bool, per_example: bool
) -> FunctionPipeline:
    if not isinstance(source, Mapping) or not source:
        raise PipequantError(
            "An objective goes with a dictionary of steps, or of values for its parameters. "
            "To score a scikit-learn pipeline in a way of your own, pass scoring=."
        )
    objective = find(objective) if isinstance(objective, str) else objective
    is_steps = all(map(_is_step, source.values())) and not source.keys() <= _defaults(objective).keys()
    with located("The objective"):
        judge = _function(
            objective, {} if is_steps else source, is_steps or has_data or per_example, per_example
        )
    define = partial(_algorithm, per_example=per_example)
    steps = read_steps(source, define) if is_steps else {OBJECTIVE: {judge.stem: judge}}
    steps = with_naive(steps, naive, define)
    return FunctionPipeline(steps, judge if is_steps else None)


def _is_step(spec: Any) -> bool:
    """Whether it names algorithms, and not the values of a parameter."""
    if isinstance(spec, Mapping):
        return not spec.keys() & {"low", "high", "value", "ref"} or all(map(_is_algorithm, spec.values()))
    return any(map(_is_algorithm, spec)) if isinstance(spec, list) else _is_algorithm(spec)


def _is_algorithm(spec: Any) -> bool:
    if isinstance(spec, tuple):
        return len(spec) == 2 and callable(spec[0])
    return "use" in spec if isinstance(spec, Mapping) else callable(spec) or hasattr(spec, "fit")


def _algorithm(spec: Any, per_example: bool) -> Function:
    use, parameters, naive = read_entry(spec)
    if use is not None and (not callable(use) or hasattr(use, "get_params")):
        raise PipequantError(
            f"With an objective, every algorithm is a plain function, and {use!r} is none. "
            "Wrap it in one, or leave the objective out to cross-validate estimators."
        )
    return replace(_function(use, parameters, True, per_example) if use else Function(None), naive=naive)


def _function(
    function: Callable[..., Any], given: Mapping[str, Any], has_input: bool, per_example: bool
) -> Function:
    defaults, fixed, searched = _defaults(function), {}, {}
    for name, value in given.items():
        with located(name):
            if found := searched_values(name, value, defaults.get(name)):
                searched[name] = found
            else:
                fixed[name] = plain_value(value, isinstance(defaults.get(name), tuple))
    bound = function.keywords if isinstance(function, partial) else {}
    unset = set(list(defaults)[has_input:]) - {*given, *bound}
    seeded = tuple(name for name in _SEED_PARAMETERS if name in unset)
    takes_example = per_example and "example" in unset
    _check_call(function, has_input, [*given, *seeded, *(["example"] if takes_example else [])])
    # An object such as a client is shared by all calls, and counts as a part of the function.
    if per_example and (
        objects := {name: fixed.pop(name) for name in list(fixed) if not isinstance(fixed[name], DATA)}
    ):
        function = partial(function, **objects)
    return Function(function, fixed, seeded, takes_example, Identity.of(function), searched=searched)


def _check_call(function: Callable[..., Any], has_input: bool, keywords: list[str]) -> None:
    if (signature := signature_of(function)) is None:
        return
    inputs = ["input"] if has_input else []
    try:
        signature.bind(*inputs, **dict.fromkeys(keywords))
    except TypeError as problem:
        call = ", ".join([*inputs, *(f"{keyword}=..." for keyword in keywords)])
        raise PipequantError(
            f"It takes {signature} and is called with ({call}): {problem}. Mend the function or its values."
        ) from problem


def _defaults(function: Any) -> dict[str, Any]:
    """The function's named parameters, each with its default."""
    parameters = signature.parameters.values() if (signature := signature_of(function)) else ()
    return {named.name: named.default for named in parameters if named.kind is not named.VAR_KEYWORD}


def _is_default(value: Any, default: Any) -> bool:
    return isinstance(value, int | float | str | None) and type(value) is type(default) and value == default
