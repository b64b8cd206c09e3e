"""An extension as lines to paste, in the form in which the user wrote the pipeline."""

from __future__ import annotations

import json
import re

from pipequant.analysis.advice.extensions import Extension, Tried


def lines(extension: Extension, tried: Tried) -> str | None:
    """None for a table that no pipeline filled."""
    if not tried.pipeline:
        return None
    form, name = tried.pipeline.get("form", "file"), tried.pipeline.get("name")
    file, first = f"{name}.toml" if name else "the pipeline", ""
    if form == "built-in":
        file, first = f"my-{name}.toml", f"# First, once: pipequant grid {name} --print > my-{name}.toml\n"
    return first + (_learner if extension.kind else _range)(extension, tried, form, file)


def _range(extension: Extension, tried: Tried, form: str, file: str) -> str:
    [(name, values)], algorithm = extension.values.items(), extension.algorithm
    listed = repr(sorted(values, key=lambda value: (value is None, value)))
    if "functions" in tried.pipeline:  # listed in Python or in a file: the table does not say
        return f"# Give {name} of {algorithm} these values:\n{listed}"
    if form in ("file", "built-in"):
        owner, _, key = name.rpartition("__")
        place = f"{_header(extension)}, for {owner}" if owner else _header(extension)
        return f"# In {file}, under {place}, set:\n{_key(key)} = " + listed.replace("None", '"None"')
    if form == "dictionary":
        return f"# Among the values of {algorithm!r} in {extension.step!r}, set:\n{name!r}: {listed},"
    path = tried.definitions(extension.step)[algorithm]["searched"][name]["path"]
    key = path if form == "estimator" else f"{extension.step}__{path}"
    return f"# In param_grid, among the values for {algorithm}, set:\n{key!r}: {listed},"


def _learner(extension: Extension, tried: Tried, form: str, file: str) -> str:
    values, step = dict(extension.values), repr(extension.step)
    if form in ("file", "built-in"):
        settings = (f"{key} = {json.dumps(value)}" for key, value in values.items())
        return "\n".join([f"# Add to {file}:", _header(extension), *settings])
    if form == "dictionary":
        return f"# Add to the algorithms of {step}:\n{extension.algorithm!r}: {values!r},"
    del values["before"]
    module, _, use = values.pop("use").rpartition(".")
    learner = f"{use}({', '.join(f'{key}={value!r}' for key, value in values.items())})"
    code = [
        "# Run before pq.grid(pipeline, X, y, param_grid=param_grid):",
        "from pipequant.features import Numbers",
        f"from {module} import {use}",
        "from sklearn.pipeline import Pipeline, make_pipeline",
        "param_grid = param_grid if isinstance(param_grid, list) else [param_grid]",
    ]
    if form == "estimator":
        code += [
            "if not isinstance(pipeline, Pipeline):",
            '    pipeline = Pipeline([("learner", pipeline)])',
            '    param_grid = [{f"learner__{k}": v for k, v in grid.items()} for grid in param_grid]',
        ]
    code += [
        f'earlier = {{k: v for k, v in param_grid[0].items() if k.split("__")[0] != {step}}}',
        f"param_grid.append({{**earlier, {step}: [make_pipeline(Numbers(), {learner})]}})",
    ]
    return "\n".join(code)


def _header(extension: Extension) -> str:
    return f"[{_key(extension.step)}.{_key(extension.algorithm)}]"


def _key(name: str) -> str:
    return name if re.fullmatch(r"[\w-]+", name, re.ASCII) else json.dumps(name, ensure_ascii=False)
