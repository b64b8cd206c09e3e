"""Turns what a pipeline file or a dictionary says about an algorithm into its definition."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from pipequant.errors import PipequantError, check_known
from pipequant.evaluators.grammar import KEYS, PASSTHROUGH, read_entry
from pipequant.evaluators.sklearn.definitions.definition import (
    Definition,
    path_to,
    takes_any_keyword,
    with_values,
)
from pipequant.evaluators.values import Searched, located, plain_value, searched_values

_NAMED_PARTS = ("transformers", "transformer_list", "estimators", "steps")


def define(spec: Any) -> Definition:
    """From a table with `use`, a name, an estimator, a function, a chain or an (estimator, values) pair."""
    is_pair = isinstance(spec, tuple) and len(spec) == 2 and isinstance(spec[1], Mapping)
    if isinstance(spec, list | tuple) and not is_pair:
        return _chain(list(map(define, spec)), main=None)
    use, given, naive = read_entry(spec)
    before, then = (list(map(define, _listed(given.pop(key, [])))) for key in ("before", "then"))
    return replace(_chain([*before, _configured(use, given), *then], main=len(before)), naive=naive)


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _chain(links: Sequence[Definition], main: int | None) -> Definition:
    """Hyperparameters of the main link keep their names; the others' are prefixed with their link's."""
    if not links:
        raise PipequantError("A chain is empty. Give it an estimator, or write 'passthrough'.")
    if len(links) == 1:
        return links[0]
    template = make_pipeline(*(link.template for link in links))
    searched = {
        (name if index == main else f"{link_name}__{name}"): own.inside(link_name)
        for index, (link, (link_name, _)) in enumerate(zip(links, template.steps, strict=True))
        for name, own in link.searched.items()
    }
    return Definition(template, searched=searched, leads_with_function=links[0].leads_with_function)


def _configured(use: Any, given: Mapping[str, Any]) -> Definition:
    if use is None:
        return Definition(PASSTHROUGH)
    if isinstance(use, type):
        return _from_class(use, given)
    if not (hasattr(use, "fit") or callable(use)):
        raise PipequantError(
            f"{use!r} is not an estimator or a function. Name one, or write 'passthrough'. "
            "Give each alternative a table of its own, and chain with `before` or `then`."
        )
    template = use if hasattr(use, "fit") else FunctionTransformer(use)
    paths = {name: path_to(template, name) for name in given}
    fixed, searched = _split(given, template.get_params())
    return Definition(
        with_values(template, {paths[name]: value for name, value in fixed.items()}),
        searched={
            name: replace(own, path=paths[name]) if name in paths else own for name, own in searched.items()
        },
        leads_with_function=template is not use,
    )


def _from_class(kind: type, given: Mapping[str, Any]) -> Definition:
    declared = inspect.signature(kind).parameters
    wraps_function = "func" in given and "kw_args" in declared  # further names are that function's keywords
    direct = {k: v for k, v in given.items() if "__" not in k and (k in declared or not wraps_function)}
    if not takes_any_keyword(kind):
        check_known(f"parameter of {kind.__name__}:", [*declared, *KEYS], *direct)
    fixed, searched = _split(direct, {name: parameter.default for name, parameter in declared.items()})
    for name, own in searched.items():
        is_required = name in declared and declared[name].default is inspect.Parameter.empty
        if is_required or (name in direct and hasattr(own.first, "get_params")):
            fixed[name] = own.first
    nested = _configured(kind(**fixed), {name: value for name, value in given.items() if name not in direct})
    return Definition(nested.template, searched=searched | nested.searched)


def _split(
    given: Mapping[str, Any], defaults: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, Searched]]:
    """The fixed values and the hyperparameters, those of nested estimators included."""
    fixed: dict[str, Any] = {}
    searched: dict[str, Searched] = {}
    for name, value in given.items():
        with located(name):
            if found := searched_values(name, value, defaults.get(name), _fixed_estimator):
                searched[name] = found
            elif isinstance(value, Mapping) and "use" in value:
                inner = define(value)
                fixed[name] = inner.template
                searched |= {f"{name}__{k}": own.inside(name) for k, own in inner.searched.items()}
            elif isinstance(value, Mapping) and name in _NAMED_PARTS and "value" not in value:
                fixed[name], inside = _named_parts(value, with_columns=name == "transformers")
                searched |= inside
            else:
                fixed[name] = plain_value(value, isinstance(defaults.get(name), tuple), _fixed_estimator)
    return fixed, searched


def _fixed_estimator(table: Mapping[str, Any]) -> Any:
    inner = define(table)
    if inner.searched:
        raise PipequantError(
            f"An estimator in a list can't search {next(iter(inner.searched))!r}. "
            "Make it an algorithm of its own, or fix a list with { value = [...] }."
        )
    return inner.template


def _named_parts(tables: Mapping[str, Any], with_columns: bool) -> tuple[list[Any], dict[str, Searched]]:
    """The list that a ColumnTransformer, FeatureUnion, Pipeline or voting ensemble takes."""
    parts: list[Any] = []
    searched: dict[str, Searched] = {}
    for name, spec in tables.items():
        with located(name):
            table = dict(spec) if isinstance(spec, Mapping) else {"use": spec}
            columns = [_columns(table.pop("columns"))] if with_columns else []
            inner = Definition("drop") if table.get("use") == "drop" else define(table)
        parts.append((name, inner.template, *columns))
        searched |= {f"{name}__{key}": own.inside(name) for key, own in inner.searched.items()}
    return parts, searched


def _columns(spec: Any) -> Any:
    from sklearn.compose import make_column_selector

    if not isinstance(spec, Mapping) or "ref" in spec:
        return plain_value(spec)
    return make_column_selector(**spec)
