"""How a pipeline is written, whether of estimators or of functions: steps, algorithms, and naive ones.

Each evaluator brings a function `define`, which turns what is written for one algorithm into a `Defined`.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Mapping
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from itertools import chain, count
from typing import Any, TypeVar

from pipequant.errors import PipequantError, check_known, unknown
from pipequant.evaluators.imports import find
from pipequant.evaluators.values import Searched, located
from pipequant.notes import note
from pipequant.space import Algorithm, Hyperparameter, Space, Step

PASSTHROUGH = "passthrough"
KEYS = ("use", "naive", "before", "then")
_NOTHING = (PASSTHROUGH, "none")


@dataclass(frozen=True, kw_only=True)
class Defined(ABC):
    """One algorithm."""

    searched: dict[str, Searched] = field(default_factory=dict)
    naive: bool = False

    @property
    @abstractmethod
    def stem(self) -> str:
        """What to call it if the user gave no name."""

    @property
    @abstractmethod
    def identity(self) -> Hashable:
        """Equal for the same code with the same fixed values."""


D = TypeVar("D", bound=Defined)


def read_entry(spec: Any) -> tuple[Any, dict[str, Any], bool]:
    """What to use (None for "passthrough"), its parameters, and whether it is naive.

    From a table with `use`, a pair of something to use and its values, or that thing alone.
    """
    if isinstance(spec, tuple) and len(spec) == 2 and isinstance(spec[1], Mapping):
        spec = {"use": spec[0], **spec[1]}
    table = dict(spec) if isinstance(spec, Mapping) else {"use": spec}
    if "use" not in table:
        raise PipequantError('`use` is missing. Name a class or function, as in use = "sklearn.svm.SVC".')
    use, naive = table.pop("use"), table.pop("naive", False)
    if not isinstance(naive, bool):
        raise PipequantError(f"`naive` is {naive!r}. Write true or false, without quotes.")
    if isinstance(use, str):
        use = None if use.lower() in _NOTHING else find(use)
    if use is None and (strays := [name for name in table if name not in KEYS]):
        raise PipequantError(f"'passthrough' has no parameters, but {strays[0]!r} is given. Remove it.")
    return use, table, naive


def read_steps(source: Mapping[str, Any], define: Callable[[Any], D]) -> dict[str, dict[str, D]]:
    """A step is a dictionary of algorithms by name, a list of them, or a single one."""
    steps: dict[str, dict[str, D]] = {step: {} for step in source}
    for step, written in source.items():
        if not isinstance(written, Mapping):
            with located(step):
                for algorithm in map(define, written if isinstance(written, list) else [written]):
                    steps[step][new_name(algorithm.stem, steps[step])] = algorithm
            continue
        if "use" in written:
            raise PipequantError(f"[{step}] names no algorithm. Head each table with [{step}.NAME].")
        for name, spec in written.items():
            with located(f"[{step}.{name}]"):
                if isinstance(spec, Mapping) and "if_installed" in spec:
                    spec = dict(spec)
                    if not find_spec(package := spec.pop("if_installed")):
                        note(f"Left out [{step}.{name}], as {package} is not installed.")
                        continue
                steps[step][name] = define(spec)
    return steps


def with_naive(
    steps: Mapping[str, Mapping[str, D]], naive: Mapping[str, Any] | None, define: Callable[[Any], D]
) -> dict[str, dict[str, D]]:
    """Mark each step's naive algorithm, given by name or written out. One that is new is added."""
    if not isinstance(naive, Mapping | None):
        raise PipequantError("naive must map steps to algorithms, as in naive={'reduce': 'passthrough'}.")
    marked = {step: dict(algorithms) for step, algorithms in steps.items()}
    for step, wanted in (naive or {}).items():
        check_known("step in naive:", marked, step)
        with located(f"The naive algorithm of step {step!r}"):
            chosen = _found_or_added(wanted, marked[step], define)
        for name, algorithm in marked[step].items():
            marked[step][name] = replace(algorithm, naive=name == chosen)
    return marked


def _found_or_added(wanted: object, algorithms: dict[str, D], define: Callable[[Any], D]) -> str:
    if isinstance(wanted, str) and wanted in algorithms:
        return wanted
    if isinstance(wanted, str) and wanted.lower() not in _NOTHING:
        raise unknown("algorithm", wanted, algorithms)
    new = define(wanted)
    for name, old in algorithms.items():
        # A step's only algorithm stays regular: its untuned form is added as the baseline.
        if old.identity == new.identity and (not old.searched or len(algorithms) > 1):
            return name
    name = new_name(new.stem, algorithms)
    algorithms[name] = new
    return name


def new_name(stem: str, taken: Collection[str]) -> str:
    """The stem in letters, digits and single underscores, numbered from 2 if it is taken."""
    stem = re.sub(r"[\W_]+", "_", stem).strip("_") or "function"
    return next(name for name in chain([stem], (f"{stem}_{n}" for n in count(2))) if name not in taken)


def space_of(steps: Mapping[str, Mapping[str, Defined]]) -> Space:
    def algorithm(name: str, defined: Defined) -> Algorithm:
        hyperparameters = (
            Hyperparameter(key, tuple(own.by_cell), own.range) for key, own in defined.searched.items()
        )
        return Algorithm(name, tuple(hyperparameters), defined.naive)

    if not steps:
        raise PipequantError("The pipeline has no steps. Add one table per algorithm, as in [learner.svm].")
    for step, algorithms in steps.items():
        if all(defined.naive for defined in algorithms.values()):
            raise PipequantError(f"Step {step!r} has no regular algorithm. Add one that is not naive.")
    return Space(tuple(Step(step, tuple(map(algorithm, own, own.values()))) for step, own in steps.items()))
