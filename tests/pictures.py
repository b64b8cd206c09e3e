"""Small drawn images for tests: each class has stripes of its own width under noise."""

import numpy as np
import pytest
from PIL import Image

from pipequant.data.datasets import load_dataset
from pipequant.errors import Question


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
