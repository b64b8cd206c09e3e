"""One algorithm: an unfitted estimator, and the values to try for some of its parameters."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer

from pipequant.errors import unknown
from pipequant.evaluators.grammar import PASSTHROUGH, Defined
from pipequant.evaluators.serialization import decode, digest, encode
from pipequant.evaluators.values import Searched, signature_of
from pipequant.run.evaluator import IN_BFLOAT16
from pipequant.space import Range, Value

KEYWORDS = "kw_args__"
"""In a path, what follows this is a keyword of a plain function."""


@dataclass(frozen=True)
class Definition(Defined):
    template: Any
    """An unfitted estimator, or "passthrough"."""
    leads_with_function: bool = False
    """Whether the first estimator was given as a plain function."""

    @property
    def stem(self) -> str:
        return "_".join(map(class_name, links(self.template))) or PASSTHROUGH

    @property
    def identity(self) -> str:
        return digest(self.template)

    def example(self) -> Any:
        """The estimator with each hyperparameter's first value."""
        return with_values(self.template, {own.path: own.first for own in self.searched.values()})

    def build(self, cells: Iterable[Value]) -> Any:
        """A fresh estimator with the value of a cell for each hyperparameter."""
        pairs = zip(self.searched.values(), cells, strict=True)
        return with_values(self.template, {own.path: own.value(cell) for own, cell in pairs})

    def fingerprint(self) -> str:
        """Changes with the estimator, its fixed parameters or its code, but not with the values searched."""
        paths = {name: own.path for name, own in self.searched.items()}
        blank = encode(self.template)
        if paths:
            blank = encode(
                with_values(self.template, dict.fromkeys(_plain_paths(self.template, paths.values())))
            )
        is_rough = any(getattr(part, "chooses_bfloat16", False) for part in self.parts())
        return digest([blank, sorted(paths.items())]) + (IN_BFLOAT16 if is_rough else "")

    def parts(self) -> list[Any]:
        """The estimator and all that it holds at any depth, searched estimators included."""
        values = [value for searched in self.searched.values() for value in searched.values]
        wholes = [self.template, self.example(), *values]
        nested = [whole.get_params() for whole in wholes if isinstance(whole, BaseEstimator)]
        return [*wholes, *(part for parameters in nested for part in parameters.values())]

    def to_json(self) -> dict[str, Any]:
        searched = {
            name: {"path": v.path, "values": encode(list(v.values)), "range": v.range and asdict(v.range)}
            for name, v in self.searched.items()
        }
        return {"estimator": encode(self.template), "searched": searched, "naive": self.naive}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Definition:
        searched = {
            name: Searched(v["path"], tuple(decode(v["values"])), v["range"] and Range(**v["range"]))
            for name, v in stored["searched"].items()
        }
        return cls(decode(stored["estimator"]), searched=searched, naive=stored["naive"])


Steps = dict[str, dict[str, Definition]]


def class_name(estimator: Any) -> str:
    """In lower case. A function, or a word that stands for an estimator, gives its own name."""
    if isinstance(estimator, str | None):
        return str(estimator).lower()
    function = estimator.func if isinstance(estimator, FunctionTransformer) else None
    return getattr(function, "__name__", type(estimator).__name__).lower()


def links(estimator: Any) -> list[Any]:
    """The estimators that run one after another inside nested Pipelines, less any passthrough."""
    return [link for _, link in named_links(estimator)]


def named_links(estimator: Any, prefix: str = "") -> list[tuple[str, Any]]:
    """The same, each after the prefix that its parameters have."""
    if is_chain(estimator):
        return [link for name, step in estimator.steps for link in named_links(step, f"{prefix}{name}__")]
    return [] if is_passthrough(estimator) else [(prefix, estimator)]


def is_chain(estimator: object) -> bool:
    """Whether it is a Pipeline that is known to do nothing but run its steps."""
    return isinstance(estimator, Pipeline) and type(estimator).__module__.startswith(
        ("sklearn.", "imblearn.")
    )


def chained(estimators: Sequence[Any]) -> Any:
    """One step from its estimators: the inverse of `links`."""
    if len(estimators) > 1:
        return make_pipeline(*estimators)
    return estimators[0] if estimators else PASSTHROUGH


def _plain_paths(template: Any, paths: Iterable[str]) -> list[str]:
    """The paths that exist in the template and can hold None without hiding another."""
    paths, existing = list(paths), template.get_params()
    return [
        path
        for path in paths
        if (path in existing or KEYWORDS in path)
        and not any(other != path and f"{other}__".startswith(f"{path}__") for other in paths)
        and not any(path.startswith(f"{other}__") for other in paths)
    ]


def is_passthrough(estimator: Any) -> bool:
    return estimator is None or (isinstance(estimator, str) and estimator == PASSTHROUGH)


def with_values(template: Any, values: Mapping[str, Any]) -> Any:
    """A fresh estimator with copies of these values, by path."""
    if is_passthrough(template):
        return PASSTHROUGH
    estimator = clone(template)
    for path in sorted(values, key=lambda path: path.count("__")):
        value, (owner, is_keyword, keyword) = clone(values[path], safe=False), path.partition(KEYWORDS)
        if is_keyword:
            path = f"{owner}kw_args"
            value = dict(sorted({**(estimator.get_params()[path] or {}), keyword: value}.items()))
        estimator.set_params(**{path: value})
    return estimator


def path_to(estimator: Any, name: str) -> str:
    """The path that sets this parameter, or an error with the nearest valid name."""
    valid = estimator.get_params()
    if "kw_args" in valid and callable(valid.get("func")):
        takes_any = takes_any_keyword(estimator.func)
        keywords = [] if takes_any else list(inspect.signature(estimator.func).parameters)[1:]
        if name in keywords or (takes_any and name not in valid):
            return KEYWORDS + name
        if name not in valid:
            raise unknown(f"parameter of {getattr(estimator.func, '__name__', 'f')}:", name, keywords)
    valid = {*valid, *inspect.signature(type(estimator)).parameters}  # CatBoost lists only those that are set
    if name not in valid and not takes_any_keyword(type(estimator)):
        raise unknown(f"parameter of {type(estimator).__name__}:", name, valid)
    return name


def takes_any_keyword(function: Any) -> bool:
    signature = signature_of(function)
    return signature is None or any(
        named.kind is named.VAR_KEYWORD for named in signature.parameters.values()
    )
