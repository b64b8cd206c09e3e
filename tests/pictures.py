"""Small drawn images for tests: each class has stripes of its own width under noise."""

import os
from contextlib import nullcontext
from unittest.mock import patch

import numpy as np
import pytest
from PIL import Image

from pipequant.data.datasets import load_dataset
from pipequant.errors import Question
from pipequant.features import Extractor
from pipequant.features.feature_cache import Request, extract_each
from pipequant.features.tasks import Network


def picture(seed, width=2, size=24, noise=40):
    stripes = np.arange(size) // width % 2 * 120 + 60
    return (
        (stripes + np.random.default_rng(seed).normal(0, noise, (size, size))).clip(0, 255).astype(np.uint8)
    )


def save(pixels, path, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)).save(path, **options)
    return path


def class_folders(root, count=10, convert=lambda pixels: pixels):
    for label, width in (("fine", 1), ("wide", 4)):
        for number in range(count):
            save(convert(picture(1000 * width + number, width)), root / label / f"{number:02}.png")
    return root


def answered(data):
    """The dataset, after the question that it raises got its first answer."""
    with pytest.raises(Question) as stop:
        load_dataset(data)
    return load_dataset(data, **stop.value.ways[0][1])


def extracted(extractors, X, workers=None, own_cache=None, threads=None):
    """As a grid extracts: all at once."""
    requests = [Request(extractor, extractor.inputs(X)) for extractor in extractors]
    with patch.dict(os.environ, {"OMP_NUM_THREADS": str(threads)} if threads else {}):
        return extract_each(requests, workers, own_cache)


class Means(Network):
    def __init__(self, most):
        self.most = most

    def loaded(self):
        return nullcontext(7)

    def encode(self, content):
        return content.mean()

    def forward(self, batch):
        if len(batch) > self.most or 0 in batch:
            raise MemoryError("no room")
        return {"": np.array(batch)[:, None] + len(batch) / 100}


class StandIn(Extractor):
    """A network that rounds by its batch and has little memory. It lies here so that workers can import it."""

    is_network, is_users = True, False

    def __init__(self, most=7):
        self.most = most

    def identity(self):
        return str(self.most)

    def function(self):
        return Means(self.most)
