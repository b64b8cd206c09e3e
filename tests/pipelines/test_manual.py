"""The scikit-learn examples in docs/pipelines.md work."""

import re
import tomllib
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from planning import classes
from sklearn.pipeline import Pipeline
from sklearn.utils import all_estimators

import pipequant as pq
from pipequant.evaluators.sklearn.definitions.reading import load_pipeline

PAGE = Path(__file__).parents[2] / "docs" / "pipelines.md"
MANUAL = PAGE.read_text(encoding="utf-8").partition("## Pipelines of functions")[0]


def examples(language):
    return re.findall(rf"```{language}\n(.*?)```", MANUAL, re.S)


def test_files():
    assert [load_pipeline(tomllib.loads(each)).size for each in examples("toml")] == [21, 2]


def test_python():
    names = dict(all_estimators(), Pipeline=Pipeline, np=np, pq=pq)
    names["X"], names["y"] = classes(2)
    first, *others = examples("python")
    exec(first, names)
    assert len(names["search"].table_) == 6 * 5
    names["pq"] = SimpleNamespace(grid=lambda source, X, y, **options: load_pipeline(source, **options))
    for example, size in zip(others, [9, 15], strict=True):
        exec(example, names)
        assert names["table"].size == size
