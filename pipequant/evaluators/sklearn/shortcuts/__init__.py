"""Rules that serve several estimators from one fit, with the results of the plain fits.

A rule is a module with two functions, and applies only to what `covered.py` lists for it.
`shared(estimator)` returns the parameters that must be equal for estimators to share a fit, or None for values
that the rule can't serve. `run(estimators, inputs)` yields each position with its result, or raises `Declined`.
An estimator's result never depends on which others it is run with. A rule may also declare:

TAKES_ARGUMENTS  It passes `inputs.arguments` on to `fit`.
FREE             The parameters whose other values cost no fit: true if only the smaller ones do.
APART            Those whose values share so little that they may go to different workers.
"""

import inspect
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from typing import Any, TypeVar

from pipequant.evaluators.serialization import is_default, output_container
from pipequant.evaluators.sklearn import private
from pipequant.evaluators.sklearn.fitting import Inputs, identity
from pipequant.evaluators.sklearn.learners import library_of
from pipequant.evaluators.sklearn.shortcuts.covered import COVERED

_LIBRARIES = ("sklearn", "xgboost", "lightgbm", "catboost")
_BY_CLASS = {name: covered for covered in COVERED for name in covered.classes.split()}
Key = TypeVar("Key", bound=Hashable)


class Declined(Exception):
    """The data is of a kind on which the rule would not give the plain fit's result."""


@dataclass(frozen=True)
class Family:
    """Equal for estimators that one run of a shortcut can serve."""

    shortcut: Callable[[Sequence[Any], Inputs], Iterator[tuple[int, Any]]]
    shared: bytes
    takes_arguments: bool
    free: Mapping[str, bool] = field(compare=False)
    piece: Hashable = field(compare=False)


def family_of(estimator: Any) -> Family | None:
    if not is_covered(estimator):
        return None
    name = type(estimator).__name__
    rule = import_module(f"{__name__}.{_BY_CLASS[name].rule}")
    if (shared := rule.shared(estimator)) is None:
        return None
    apart = getattr(rule, "APART", ())
    given = estimator.get_params() if apart else {}
    piece = tuple(str(value) for path, value in given.items() if path.rpartition("__")[2] in apart)
    takes_arguments, free = getattr(rule, "TAKES_ARGUMENTS", False), getattr(rule, "FREE", {})
    return Family(
        rule.run, identity((name, shared, output_container(estimator))), takes_arguments, free, piece
    )


def is_covered(estimator: Any) -> bool:
    """Whether its class is listed, with each parameter that is not at its default."""
    covered, library = _BY_CLASS.get(type(estimator).__name__), library_of(estimator)
    if covered is None or library not in _LIBRARIES:
        return False
    if library == "sklearn" and not private.has_valid_parameters(estimator):
        return False
    defaults = _defaults(estimator.__class__)
    others = parameters_except(estimator, *covered.parameters.split())
    return all(name in defaults and is_default(value, defaults[name]) for name, value in others.items())


@cache
def _defaults(kind: type) -> dict[str, object]:
    """XGBoost's classes leave most of their parameters to their parents."""
    signatures = [inspect.signature(parent.__init__) for parent in reversed(kind.__mro__)]  # type: ignore[misc]
    return {name: found.default for signature in signatures for name, found in signature.parameters.items()}


def parameters_except(estimator: Any, *names: str) -> dict[str, Any]:
    return {name: value for name, value in estimator.get_params(deep=False).items() if name not in names}


def positions_by(values: Iterable[Key]) -> dict[Key, list[int]]:
    positions: dict[Key, list[int]] = {}
    for index, value in enumerate(values):
        positions.setdefault(value, []).append(index)
    return positions


def require_one_target(inputs: Inputs) -> None:
    if inputs.y.ndim != 1:
        raise Declined("several targets")
