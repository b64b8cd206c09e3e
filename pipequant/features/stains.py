"""Stain normalisation: gives every image the colours of a typical training image."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from typing import Any, Self

import numpy as np
from PIL import Image
from sklearn.utils.validation import check_is_fitted

from pipequant.errors import unknown
from pipequant.features.base import Extractor, ImageStep, require

_METHODS = ("reinhard", "macenko")
_SIDE = 256
"""Colours are measured on an image reduced to this size at most."""
_LEAST_STAINED = 100
_BACKGROUND = 205
"""From this value up, in any channel, Macenko's method counts a pixel as unstained."""


class NormaliseStain(ImageStep):
    """The reference is the training image whose colours are nearest to the training images' median.

    `reinhard` matches the mean and deviation of each Lab channel, for any stain (Reinhard and others, 2001).
    `macenko` separates two stains such as H&E, by torchstain (Macenko and others, 2009).
    """

    def __init__(self, method: str = "reinhard") -> None:
        self.method = method

    def check(self) -> None:
        if self.method not in _METHODS:
            raise unknown("method of NormaliseStain:", self.method, _METHODS)
        if self.method == "macenko":
            require(self, "pretrained", "torch", "torchstain")

    def fit(self, X: Any, y: Any = None) -> Self:
        images = super().fit(X).inputs(X)
        colours = _Colours(self.method).transform(images)
        distances = np.square((colours - np.nanmedian(colours, axis=0)) / (np.nanstd(colours, axis=0) + 1e-9))
        self.reference_ = colours[np.nanargmin(distances.sum(axis=1))]
        return self

    def identity(self) -> str:
        check_is_fitted(self, "reference_")
        return f"{_Colours(self.method).identity()}, to {self.reference_.tolist()}"

    def function(self) -> Callable[[np.ndarray], Any]:
        return partial(_reinhard if self.method == "reinhard" else _macenko, reference=self.reference_)


class _Colours(Extractor):
    """What a method needs to know of its reference, for each image. Being features, they are cached."""

    is_thread_safe = True

    def __init__(self, method: str) -> None:
        self.method = method

    def identity(self) -> str:
        library = "scikit-image" if self.method == "reinhard" else "torchstain"
        return f"{self.method} 1, {library} {version(library)}"

    def function(self) -> Callable[[np.ndarray], Any]:
        return _lab_moments if self.method == "reinhard" else _stain_vectors


def _rgb(pixels: np.ndarray, side: int | None = None) -> np.ndarray:
    image = Image.fromarray(pixels).convert("RGB")
    if side:
        image.thumbnail((side, side), Image.Resampling.NEAREST, reducing_gap=None)
    return np.array(image)


def _lab_moments(pixels: np.ndarray) -> np.ndarray:
    from skimage.color import rgb2lab

    lab = rgb2lab(_rgb(pixels, _SIDE))
    return np.r_[lab.mean(axis=(0, 1)), lab.std(axis=(0, 1))]


def _reinhard(pixels: np.ndarray, reference: np.ndarray) -> np.ndarray:
    from skimage.color import lab2rgb, rgb2lab

    own = _lab_moments(pixels)
    return lab2rgb(
        (rgb2lab(_rgb(pixels)) - own[:3]) * (reference[3:] / np.maximum(own[3:], 0.01)) + reference[:3]
    )


def _stain_vectors(pixels: np.ndarray) -> np.ndarray:
    """Two stains' colours and their highest concentrations; NaN if next to nothing is stained."""
    if (tensor := _stained(_rgb(pixels, _SIDE))) is None:
        return np.full(8, np.nan)
    normalizer = _normalizer()
    normalizer.fit(tensor)
    return np.r_[normalizer.HERef.numpy().ravel(), normalizer.maxCRef.numpy()].astype(np.float64)


def _macenko(pixels: np.ndarray, reference: np.ndarray) -> np.ndarray:
    import torch

    if (tensor := _stained(_rgb(pixels))) is None:
        return pixels
    normalizer, values = _normalizer(), torch.tensor(reference, dtype=torch.float32)
    normalizer.HERef, normalizer.maxCRef = values[:6].reshape(3, 2), values[6:]
    return normalizer.normalize(tensor, stains=False)[0].numpy()


def _stained(rgb: np.ndarray) -> Any:
    import torch

    is_stained = (rgb.max(axis=2) < _BACKGROUND).sum() >= _LEAST_STAINED
    return torch.from_numpy(rgb).permute(2, 0, 1).float() if is_stained else None


def _normalizer() -> Any:
    from torchstain.normalizers import MacenkoNormalizer

    return MacenkoNormalizer(backend="torch")
