"""Small drawn images for tests: each class has stripes of its own width under noise."""

import numpy as np
from PIL import Image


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
