"""The search space: steps, algorithms and hyperparameters, as a table stores them. No I/O."""

from __future__ import annotations

import hashlib
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from itertools import chain, product
from numbers import Integral, Real
from typing import Any, TypeVar

from pipequant.errors import PipequantError, unknown

T = TypeVar("T")

Value = bool | int | float | str | None
"""What a table cell holds."""

Configuration = dict[str, Value]
"""Column name to value: each step's algorithm, and the hyperparameters of the chosen algorithms only."""

RESERVED = frozenset({"dataset", "fold", "loss", "error", "replicate", "seconds", "failure"})
"""Columns that tables and macros use themselves, so that no step can bear their names."""


def own_spelling(name: str) -> str:
    """The columns with a meaning of their own may be named in any letter case."""
    return name.lower() if name.lower() in ("dataset", "fold", "loss") else name


def column_name(step: str, algorithm: str, hyperparameter: str) -> str:
    return f"{step}__{algorithm}__{hyperparameter}"


def split_column(column: str) -> tuple[str, str, str]:
    """The step, algorithm and hyperparameter in a column's name. Only the first two `__` separate."""
    step, algorithm, hyperparameter = column.split("__", 2)
    return step, algorithm, hyperparameter


def short_name(column: str) -> str:
    """`svm.C` for `learner__svm__C`. A step's name stays as it is."""
    return ".".join(split_column(column)[1:]) if "__" in column else column


def columns_named(columns: Sequence[str], name: str) -> list[str]:
    """The columns that `learner`, `learner__svm__C`, `svm.C` or plain `C` may stand for, by the fullest reading."""
    own = [column for column in columns if "__" in column]
    return (
        [column for column in columns if column == name]
        or [column for column in own if short_name(column) == name]
        or [column for column in own if split_column(column)[2] == name]
        or [column for column in own if column.endswith("__" + name.replace(".", "__"))]
    )


def cell_for(among: Iterable[T], typed: object, what: str) -> T:
    """The cell with the same text as `typed`; failing that the same number, or the same but for case and spaces."""

    def loosely(text: str) -> float | str:
        with suppress(ValueError):
            return float(text)
        return text.replace(" ", "").casefold()

    by_text = {str(value): value for value in among}
    if str(typed) in by_text:
        return by_text[str(typed)]
    for text, cell in by_text.items():
        if loosely(text) == loosely(str(typed)):
            return cell
    raise unknown(f"value of {what}:", typed, by_text)


def configuration_id(configuration: Mapping[str, Value]) -> str:
    """The same in every table, whatever else the space holds: a value counts by its text, as in `cells`."""
    texts = sorted((name, value if value is None else str(value)) for name, value in configuration.items())
    return hashlib.blake2b(ascii(texts).encode(), digest_size=8).hexdigest()


def describe(steps: Sequence[str], row: Mapping[str, Any]) -> str:
    """A configuration for people: `haralick(distance=2) / pca(whiten=True) / svm`."""
    parts = []
    for step in steps:
        prefix = column_name(step, row[step], "")
        values = ", ".join(
            f"{name.removeprefix(prefix)}={row[name]}" for name in row if name.startswith(prefix)
        )
        parts.append(f"{row[step]}({values})" if values else row[step])
    return " / ".join(parts)


def cells(objects: Iterable[object]) -> tuple[Value, ...]:
    """The cells for one hyperparameter's values: their own type if they share one, else text.

    As text, 1, 1.0 and True stay distinct. None stays None either way.
    """
    values = [_plain(value) for value in objects]
    if len({type(value) for value in values if value is not None}) <= 1:
        return tuple(values)
    return tuple(None if value is None else str(value) for value in values)


def _plain(value: object) -> Value:
    if type(value).__module__ == "numpy" and getattr(value, "shape", None) == ():
        value = value.item()  # type: ignore[attr-defined]
    if value is None or isinstance(value, bool | str):
        return value
    if isinstance(value, Integral):
        return int(value)
    if isinstance(value, Real):
        return "nan" if math.isnan(value) else float(value)
    return repr(value)


@dataclass(frozen=True)
class Range:
    """A continuous hyperparameter's bounds, both included."""

    low: float
    high: float
    log: bool = False
    integer: bool = False


@dataclass(frozen=True)
class Hyperparameter:
    """Either a list of `values` (see `cells`) or, for a live search, a `range`."""

    name: str
    values: tuple[Value, ...] = ()
    range: Range | None = None

    @property
    def numbers(self) -> tuple[float, ...] | None:
        """Each value as a number if the hyperparameter is ordered, else None."""
        if any(value is None or isinstance(value, bool) for value in self.values):
            return None
        try:
            numbers = tuple(float(value) for value in self.values)  # type: ignore[arg-type]
        except ValueError:
            return None
        return None if any(map(math.isnan, numbers)) else numbers


@dataclass(frozen=True)
class Algorithm:
    name: str
    hyperparameters: tuple[Hyperparameter, ...] = ()
    naive: bool = False

    @property
    def size(self) -> int:
        """The number of value tuples; 0 if a hyperparameter is a range."""
        return math.prod(len(hyperparameter.values) for hyperparameter in self.hyperparameters)


@dataclass(frozen=True)
class Step:
    name: str
    algorithms: tuple[Algorithm, ...]

    def algorithm(self, name: str) -> Algorithm:
        for algorithm in self.algorithms:
            if algorithm.name == name:
                return algorithm
        raise unknown(
            f"algorithm of step {self.name!r}:", name, (algorithm.name for algorithm in self.algorithms)
        )

    def columns(self, algorithm: Algorithm) -> dict[str, Hyperparameter]:
        """The algorithm's hyperparameters by column name."""
        return {column_name(self.name, algorithm.name, own.name): own for own in algorithm.hyperparameters}

    def settings(self) -> Iterator[Configuration]:
        """Every algorithm of this step with every tuple of its values."""
        for algorithm in self.algorithms:
            columns = self.columns(algorithm)
            for values in product(*(hyperparameter.values for hyperparameter in columns.values())):
                yield {self.name: algorithm.name, **dict(zip(columns, values, strict=True))}


@dataclass(frozen=True)
class Space:
    """A pipeline's steps in order. `regular`, `on_path` and `pool` narrow it to smaller spaces."""

    steps: tuple[Step, ...]

    def __post_init__(self) -> None:
        for step in self.steps:
            if step.name.casefold() in RESERVED:
                raise PipequantError(f"A step can't be named {step.name!r}: tables use that name. Rename it.")
            for name in (step.name, *(algorithm.name for algorithm in step.algorithms)):
                if "__" in name or not name:
                    raise PipequantError(
                        f"The step or algorithm name {name!r} is empty or holds '__', "
                        "which separates names in a table's columns. Rename it."
                    )
            naive = [algorithm.name for algorithm in step.algorithms if algorithm.naive]
            if len(naive) > 1:
                raise PipequantError(
                    f"Step {step.name!r} has {len(naive)} naive algorithms ({', '.join(naive)}). Keep one."
                )

    @property
    def step_names(self) -> list[str]:
        return [step.name for step in self.steps]

    @property
    def naive(self) -> dict[str, str]:
        """Step name to naive algorithm, for the steps that have one."""
        return {
            step.name: algorithm.name
            for step in self.steps
            for algorithm in step.algorithms
            if algorithm.naive
        }

    @property
    def hyperparameters(self) -> dict[str, Hyperparameter]:
        """Every hyperparameter by column name."""
        return {
            column: hyperparameter
            for step in self.steps
            for algorithm in step.algorithms
            for column, hyperparameter in step.columns(algorithm).items()
        }

    @property
    def columns(self) -> list[str]:
        """The columns that name a configuration, in table order: each step, then its hyperparameters."""
        return [
            column
            for step in self.steps
            for column in chain([step.name], *map(step.columns, step.algorithms))
        ]

    @property
    def continuous(self) -> bool:
        return any(hyperparameter.range for hyperparameter in self.hyperparameters.values())

    @property
    def size(self) -> int:
        """The number of configurations that have no range among their hyperparameters."""
        return math.prod(sum(algorithm.size for algorithm in step.algorithms) for step in self.steps)

    def step(self, name: str) -> Step:
        for step in self.steps:
            if step.name == name:
                return step
        raise unknown("step", name, self.step_names)

    def configurations(self) -> Iterator[Configuration]:
        """Every configuration, the last step varying fastest."""
        for parts in product(*(list(step.settings()) for step in self.steps)):
            yield {column: value for part in parts for column, value in part.items()}

    def configuration(self, row: Mapping[str, Any]) -> Configuration:
        """The configuration in a table's row: its algorithms and their own hyperparameters."""
        chosen: Configuration = {}
        for step in self.steps:
            chosen[step.name] = row[step.name]
            chosen.update((column, row[column]) for column in step.columns(step.algorithm(row[step.name])))
        return chosen

    def describe(self, row: Mapping[str, Any]) -> str:
        return describe(self.step_names, self.configuration(row))

    def regular(self) -> Space:
        """The space without its naive algorithms."""
        return self.keeping(
            [[algorithm for algorithm in step.algorithms if not algorithm.naive] for step in self.steps]
        )

    def on_path(self, path: str) -> Space:
        """The space of one path such as `haralick/isomap/svm`. Names may hold slashes themselves."""
        choices = (
            "|".join(re.escape(algorithm.name) for algorithm in step.algorithms) for step in self.steps
        )
        found = re.fullmatch("/".join(f"({pattern})" for pattern in choices), path)
        names = found.groups() if found else path.split("/")
        if len(names) != len(self.steps):
            example = "/".join(step.algorithms[0].name for step in self.steps)
            raise PipequantError(
                f"The path {path!r} must name one algorithm for each of {', '.join(self.step_names)}, "
                f"as in {example}."
            )
        return self.keeping([[step.algorithm(name)] for step, name in zip(self.steps, names, strict=True)])

    def searched(self, path: str | None = None) -> Space:
        """What a search covers: all regular configurations (CASH), or those of one regular path (HPO)."""
        if path is None:
            return self.regular()
        space = self.on_path(path)
        if space.naive:
            raise PipequantError(
                f"The path {path!r} holds the naive algorithm {next(iter(space.naive.values()))!r}, "
                "which only serves to measure propagation. Name a path of regular algorithms."
            )
        return space

    def pools(self, path: str | None = None) -> dict[str, Space]:
        """The distinct pools that propagation needs, the regular one first.

        A pool's name has one letter per step, `r` for regular and `n` for naive. Pools that need a naive
        algorithm which the pipeline lacks are left out.
        """
        regular, count = self.searched(path), len(self.steps)
        names = ["r" * count] + [
            "r" * index + here + after * (count - index - 1)
            for index in range(count)
            for here, after in product("rn", repeat=2)
        ]
        pools = {}
        for name in dict.fromkeys(names):
            algorithms = [
                [algorithm for algorithm in step.algorithms if algorithm.naive]
                if letter == "n"
                else searched.algorithms
                for letter, step, searched in zip(name, self.steps, regular.steps, strict=True)
            ]
            if all(algorithms):
                pools[name] = self.keeping(algorithms)
        return pools

    def with_naive(self, naive: Mapping[str, str]) -> Space:
        """The same space with these steps' naive algorithms set, in place of any that they had."""
        marked = {step.name: step.algorithms for step in self.steps}
        for name, wanted in naive.items():
            chosen = self.step(name).algorithm(wanted)
            marked[name] = tuple(replace(algorithm, naive=algorithm is chosen) for algorithm in marked[name])
        return self.keeping(list(marked.values()))

    def with_hyperparameters(self, changed: Mapping[str, Hyperparameter]) -> Space:
        """The same space with these hyperparameters, by column name, in place of its own."""

        def updated(step: Step, algorithm: Algorithm) -> Algorithm:
            own = step.columns(algorithm)
            return replace(algorithm, hyperparameters=tuple(map(changed.get, own, own.values())))

        return self.keeping([[updated(step, one) for one in step.algorithms] for step in self.steps])

    def keeping(self, algorithms: Sequence[Sequence[Algorithm]]) -> Space:
        pairs = zip(self.steps, algorithms, strict=True)
        return Space(tuple(Step(step.name, tuple(kept)) for step, kept in pairs))

    def to_json(self) -> list[dict[str, Any]]:
        return [asdict(step) for step in self.steps]
