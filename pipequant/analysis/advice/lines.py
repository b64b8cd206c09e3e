"""An extension as lines to paste, in the form in which the user wrote the pipeline."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import Any

from pipequant.analysis.advice.extensions import Extension, Tried
from pipequant.analysis.advice.learners import estimators
from pipequant.resources import shipped


def lines(extension: Extension, tried: Tried) -> str | None:
    """None for a table that no pipeline filled."""
    if not tried.pipeline:
        return None
    if "functions" in tried.pipeline:  # listed in Python or in a file: the table does not say
        name, _, values = _range(extension, tried)
        return f"# Give {name} of {extension.algorithm} these values:\n{values}"
    name = tried.pipeline.get("name", "pipeline")
    is_built_in = (shipped("data") / f"{name}.toml").is_file()  # for a table too old to say
    form = tried.pipeline.get("form", "built-in" if is_built_in else "file")
    if form == "file":
        return _toml(extension, tried, f"{name}.toml" if "name" in tried.pipeline else "the pipeline")
    if form == "built-in":
        copy = f"# First, once: pipequant grid {name} --print > my-{name}.toml"
        return f"{copy}\n{_toml(extension, tried, f'my-{name}.toml')}"
    if form == "dictionary":
        step = _python(extension.step)
        if extension.kind:
            entry = f"{_python(extension.algorithm)}: {_python(extension.values)},"
            return f"# Add to the algorithms of {step}:\n{entry}"
        key, _, values = _range(extension, tried)
        return (
            f"# Among the values of {_python(extension.algorithm)} in {step}, set:\n{_python(key)}: {values},"
        )
    return _param_grid(extension, tried, is_bare=form == "estimator")


def _range(extension: Extension, tried: Tried) -> tuple[str, str, str]:
    """A hyperparameter's name, its path for `set_params`, and its old and new values as a Python list."""
    [(name, new)] = extension.values.items()
    step = tried.space.step(extension.step)
    own = {found.algorithm.name: found for found in estimators(tried.pipeline, step)}[extension.algorithm]
    old = own.values(name)
    return name, own.path(name), repr(sorted({*old, *new}, key=lambda value: (value is None, value)))


def _toml(extension: Extension, tried: Tried, file: str) -> str:
    header = f"[{_key(extension.step)}.{_key(extension.algorithm)}]"
    if extension.kind:
        values = (f"{key} = {json.dumps(value)}" for key, value in extension.values.items())
        return "\n".join([f"# Add to {file}:", header, *values])
    name, _, listed = _range(extension, tried)
    owner, _, key = name.rpartition("__")
    listed = listed.replace("None", '"None"')
    place = f"{header}, for {owner}" if owner else header
    return f"# In {file}, under {place}, set:\n{_key(key)} = {listed}"


def _param_grid(extension: Extension, tried: Tried, is_bare: bool) -> str:
    if not extension.kind:
        _, path, listed = _range(extension, tried)
        key = _python(path if is_bare else f"{extension.step}__{path}")
        return f"# In param_grid, among the values for {extension.algorithm}, set:\n{key}: {listed},"
    values, step = dict(extension.values), _python(extension.step)
    (first_module, _, first), (module, _, use) = (
        values.pop(key).rpartition(".") for key in ("before", "use")
    )
    learner = f"{use}({', '.join(f'{key}={value!r}' for key, value in values.items())})"
    code = [
        "# Run before pq.grid(pipeline, X, y, param_grid=param_grid):",
        f"from {first_module} import {first}",
        f"from {module} import {use}",
        "from sklearn.pipeline import Pipeline, make_pipeline",
        "param_grid = param_grid if isinstance(param_grid, list) else [param_grid]",
    ]
    earlier = ""
    if is_bare:
        code += [
            "if not isinstance(pipeline, Pipeline):",
            '    pipeline = Pipeline([("learner", pipeline)])',
            '    param_grid = [{f"learner__{k}": v for k, v in each.items()} for each in param_grid]',
        ]
    elif len(tried.space.steps) > 1:
        code.append(f'earlier = {{k: v for k, v in param_grid[0].items() if k.split("__")[0] != {step}}}')
        earlier = "**earlier, "
    code.append(f"param_grid.append({{{earlier}{step}: [make_pipeline({first}(), {learner})]}})")
    return "\n".join(code)


def _python(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_python(key)}: {_python(item)}" for key, item in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str) else repr(value)


def _key(name: str) -> str:
    return name if re.fullmatch(r"[\w-]+", name, re.ASCII) else _python(name)
