"""Extracts features ahead of the folds, where a configuration begins with an extractor."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from pipequant.data.datasets import Dataset
from pipequant.evaluators.sklearn.definitions.pipeline import Pipeline
from pipequant.evaluators.sklearn.definitions.syntax import links
from pipequant.features.base import Extractor
from pipequant.features.feature_cache import Extracted, extract_timed
from pipequant.space import Configuration
from pipequant.workers.jobs import WorkerLost, Workers

_SETTINGS_HELD = 4096
_SAMPLE_IMAGES = 16
EXTRACTIONS_HELD = 8
"""How many feature matrices are computed in one pass over the images, and kept in memory."""

Extraction = tuple[str, str]
"""A step, and the identity of the extractor that it starts the pipeline with."""


class Extractions:
    """The features that a pipeline's configurations start from."""

    def __init__(self, pipeline: Pipeline, seed: int) -> None:
        self._pipeline, self._seed = pipeline, seed
        self._extractors: dict[Extraction, Extractor] = {}
        self._leading = lru_cache(_SETTINGS_HELD)(self._first_estimator)

    def of(self, configuration: Configuration) -> Extraction | None:
        """Names the features that the configuration starts from; None for the data as it is."""
        for step in self._pipeline.space.step_names:
            own = tuple(each for each in configuration.items() if each[0].partition("__")[0] == step)
            if found := self._leading(step, own):
                return found[0]
        return None

    def extract(self, wanted: Sequence[Extraction], X: Any, workers: Workers) -> list[Extracted]:
        """An extractor that hangs or kills its worker gets a failure, and the others their features."""
        extractors = [self._extractors[each] for each in wanted]
        try:
            return extract_timed(extractors, X, workers.map, jobs=workers.size, remote=workers.remote)
        except WorkerLost as loss:
            if len(wanted) == 1:
                return [Extracted(None, np.zeros(len(X)), str(loss))]
        return [self.extract([each], X, workers)[0] for each in wanted]

    def stand_ins(self, wanted: Sequence[Extraction], X: Any, workers: Workers) -> list[Extracted]:
        """For a dry run: made-up features for every image, with the mean and covariance of a few real ones."""
        rng = np.random.default_rng(0)
        samples = self.extract(wanted, X[rng.permutation(len(X))[:_SAMPLE_IMAGES]], workers)
        return [each if each.failure else _enlarged(each, len(X), rng) for each in samples]

    def _first_estimator(self, step: str, setting: tuple[tuple[str, Any], ...]) -> list[Extraction | None]:
        """Empty if the step passes its input through."""
        first = links(self._pipeline.build_step(step, dict(setting), self._seed))[:1]
        if not first or not isinstance(first[0], Extractor):
            return [None] * len(first)
        first[0].check()
        extraction = step, first[0].identity()
        self._extractors[extraction] = first[0]
        return [extraction]


def unextracted(dataset: Dataset, remote: bool) -> Any:
    """The data as it is, in a form that reaches the workers."""
    if remote and dataset.kind == "images":
        return np.fromiter((each.portable() for each in dataset.X), object)
    return dataset.X


def _enlarged(sample: Extracted, rows: int, rng: np.random.Generator) -> Extracted:
    mean, count = sample.features.mean(axis=0), len(sample.features)
    features = mean + rng.standard_normal((rows, count)) @ (sample.features - mean) / np.sqrt(count)
    return Extracted(features, np.full(rows, np.median(sample.seconds)))
