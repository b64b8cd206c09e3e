"""Gets a table's pipeline back, without running code that the table names."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from pipequant.data.datasets import Dataset
from pipequant.errors import PipequantError
from pipequant.evaluators.imports import find
from pipequant.evaluators.sklearn.definitions.pipeline import Pipeline
from pipequant.evaluators.sklearn.definitions.reading import load_pipeline
from pipequant.notes import note
from pipequant.space import Configuration
from pipequant.table.metadata import Evaluated
from pipequant.table.table import Table

_ESTIMATOR = re.compile(
    r"sklearn(\.(?!conftest|tests|externals)[a-z][a-z_]*){1,2}\.[A-Z]\w*|pipequant\.features\.[A-Z]\w*"
    r"|skrub\.(_\w+\.)?(SquashingScaler|TableVectorizer|(Datetime|String|MinHash|Gap)Encoder)"
)
_PLAIN_HELPERS = re.compile(
    r"sklearn\.(compose\.make_column_selector|gaussian_process\.kernels\.[A-Z]\w+"
    r"|model_selection\.\w+(Fold|Split)|feature_selection\.(chi2|[fr]_\w+|mutual_info_\w+))"
    r"|builtins\.(bool|int|float|str|object)"
)
# Pipeline(memory=...) unpickles files, a vectorizer's `input` opens them, and a pretrained model may bring code.
_READS_FILES = re.compile(r"(.*__)?(memory|trust_remote_code)|filename")


def pipeline_for(table: Table, configuration: Configuration, dataset: Dataset, given: Any = None) -> Pipeline:
    """A pipeline that can build the configuration: the one given, the one just run, or the stored one."""
    if given is None:
        return table.live_pipeline or _stored(table, configuration)
    pipeline = load_pipeline(given)
    if dataset.kind == "images":
        pipeline = pipeline.for_images(dataset.X[0])
    if pipeline.space.step_names != table.steps:
        raise PipequantError(
            f"The pipeline has the steps {', '.join(pipeline.space.step_names)}, and the table has "
            f"{', '.join(table.steps)}. Pass the pipeline that filled the table."
        )
    origin = table.metadata.origin
    then = origin.definitions if isinstance(origin, Evaluated) else {}
    for step in pipeline.space.steps:
        algorithm = step.algorithm(str(configuration[step.name]))
        if lacking := step.columns(algorithm).keys() - configuration.keys():
            raise PipequantError(f"The table has no column {min(lacking)}. Pass the pipeline that filled it.")
        now = pipeline.fingerprints[step.name][algorithm.name]
        if then.get(step.name, {}).get(algorithm.name, now) != now:
            note(
                f"{algorithm.name} has changed since the table was filled, whose scores may not hold for it."
            )
    return pipeline


def _stored(table: Table, configuration: Configuration) -> Pipeline:
    """The configuration's own algorithms alone, so that the others' code is no obstacle."""
    remedy = "Pass the pipeline that filled it, with --pipeline FILE (pipeline= in Python)."
    if not table.metadata.pipeline:
        raise PipequantError(f"{table.stored.name} does not say how its algorithms are built. {remedy}")
    try:
        steps = [
            {
                "name": step["name"],
                "algorithms": [
                    algorithm | {"naive": False}
                    for algorithm in step["algorithms"]
                    if algorithm["name"] == configuration[step["name"]]
                ],
            }
            for step in table.metadata.pipeline["steps"]
        ]
        if doubtful := next(_doubts(steps), None):
            raise PipequantError(
                f"The pipeline in {table.stored.name} uses {doubtful}. From a table, pipequant builds only "
                f"scikit-learn's estimators and its own, so that no table can run code. {remedy}"
            )
        return Pipeline.from_json({"steps": steps})
    except PipequantError:
        raise
    except (KeyError, TypeError, ValueError, AttributeError, RecursionError) as problem:
        raise PipequantError(
            f"The pipeline in {table.stored.name} can't be rebuilt ({problem!r}). {remedy}"
        ) from problem


def _doubts(stored: Any) -> Iterator[str]:
    """All that is not plainly safe in stored definitions."""
    if isinstance(stored, str) and _READS_FILES.fullmatch(stored):
        yield f"the setting {stored!r}, which reads or runs files"
    elif isinstance(stored, list):
        for part in stored:
            yield from _doubts(part)
    elif isinstance(stored, dict):
        if "unnamed" in stored or "code" in stored or ("ref" in stored and not _is_safe(stored["ref"])):
            yield repr(stored.get("ref") or stored.get("unnamed"))
        yield from _doubts([*stored, *stored.values()])


def _is_safe(name: str) -> bool:
    """Nothing outside scikit-learn, skrub and pipequant is imported to find out."""
    if name.startswith("numpy."):
        found = vars(np).get(name.removeprefix("numpy."))
        return isinstance(found, np.ufunc) or (isinstance(found, type) and issubclass(found, np.number))
    if _PLAIN_HELPERS.fullmatch(name):
        return True
    found = find(name) if _ESTIMATOR.fullmatch(name) else None
    return (
        isinstance(found, type)
        and issubclass(found, BaseEstimator)
        and found.__module__.startswith(("sklearn.", "skrub.", "pipequant."))
    )
