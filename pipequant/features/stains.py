"""Stain normalisation: gives every image the colours of a typical training image."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from typing import Any, ClassVar, Self

import numpy as np
from PIL import Image
from skimage import color
from sklearn.utils.validation import check_is_fitted

from pipequant.errors import PipequantError
from pipequant.features.base import ImageStep
from pipequant.features.feature_cache import Extractor

_SIDE = 256  # colours are measured on an image reduced to this size at most
_STRIP, _LEAST_STAINED = 64, 100  # rows of pixels, and pixels
_LEAST_DENSITY = 0.15  # below this, in any channel, Macenko's method counts a pixel as background


@dataclass(eq=False, repr=False)
class NormaliseStain(ImageStep):
    """The reference is the training image whose colours are nearest to the training images' median.

    `reinhard` matches the mean and deviation of each Lab channel, for any stain (Reinhard and others, 2001).
    `macenko` separates two stains such as H&E (Macenko and others, 2009).
    """

    _limits: ClassVar = {"method": ("reinhard", "macenko")}

    method: str = "reinhard"

    def fit(self, X: Any, y: Any = None) -> Self:
        images = super().fit(X).inputs(X)
        colours = _Colours(self.method).transform(images)
        if np.isnan(colours).all():
            raise PipequantError(
                "No training image shows two stains. Use NormaliseStain's method `reinhard`."
            )
        distances = np.square((colours - np.nanmedian(colours, axis=0)) / (np.nanstd(colours, axis=0) + 1e-9))
        self.reference_ = colours[np.nanargmin(distances.sum(axis=1))]
        return self

    def identity(self) -> str:
        check_is_fitted(self, "reference_")
        return f"{_Colours(self.method).identity()}, to {self.reference_.tolist()}"

    def function(self) -> Callable[[np.ndarray], Any]:
        return partial(_reinhard if self.method == "reinhard" else _macenko, reference=self.reference_)


@dataclass(eq=False, repr=False)
class _Colours(Extractor):
    """What a method needs to know of its reference, for each image. Being features, they are cached."""

    is_thread_safe = True

    method: str

    def identity(self) -> str:
        return f"{self.method} 1, scikit-image {version('scikit-image')}"

    def function(self) -> Callable[[np.ndarray], Any]:
        return _lab_moments if self.method == "reinhard" else _stains


def _rgb(pixels: np.ndarray, side: int | None = None) -> np.ndarray:
    image = Image.fromarray(pixels).convert("RGB")
    if side:
        image.thumbnail((side, side), Image.Resampling.NEAREST, reducing_gap=None)
    return np.array(image)


def _lab_moments(pixels: np.ndarray) -> np.ndarray:
    lab = color.rgb2lab(_rgb(pixels, _SIDE))
    return np.r_[lab.mean(axis=(0, 1)), lab.std(axis=(0, 1))]


def _reinhard(pixels: np.ndarray, reference: np.ndarray) -> np.ndarray:
    own = _lab_moments(pixels)
    gains = reference[3:] / np.maximum(own[3:], 0.01)
    return _recoloured(
        pixels, lambda rgb: 255 * color.lab2rgb((color.rgb2lab(rgb) - own[:3]) * gains + reference[:3])
    )


def _recoloured(pixels: np.ndarray, levels: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """Strip by strip: a large image's floats would take a gigabyte on each thread."""
    strips = np.split(_rgb(pixels), range(_STRIP, len(pixels), _STRIP))
    return np.vstack(
        [np.rint(levels(strip).clip(0, 255)).astype(np.uint8).reshape(strip.shape) for strip in strips]
    )


def _densities(rgb: np.ndarray) -> np.ndarray:
    """Optical densities, one row per pixel: by Beer and Lambert's law, stains add up in them."""
    return -np.log((rgb.reshape(-1, 3) + 1.0) / 256)


def _stains(pixels: np.ndarray) -> np.ndarray:
    """Two stains' directions of density, and their high concentrations. NaN if next to nothing is stained."""
    densities = _densities(_rgb(pixels, _SIDE))
    stained = densities[densities.min(axis=1) > _LEAST_DENSITY]
    if len(stained) < _LEAST_STAINED or pixels.ndim == 2:
        return np.full(8, np.nan)
    plane = np.linalg.svd(stained, full_matrices=False)[2][:2]
    plane[0] *= np.sign(plane[0].sum())
    extremes = np.percentile(np.arctan2(stained @ plane[1], stained @ plane[0]), (1, 99))
    directions = np.column_stack([np.cos(extremes), np.sin(extremes)]) @ plane
    directions = directions[np.argsort(-directions[:, 0])]  # haematoxylin absorbs more red
    return np.r_[directions.ravel(), np.percentile(densities @ np.linalg.pinv(directions), 99, axis=0)]


def _macenko(pixels: np.ndarray, reference: np.ndarray) -> np.ndarray:
    own = _stains(pixels)
    if not (own[6:] > 0).all():
        return pixels
    agreement = own[:6].reshape(2, 3) @ reference[:6].reshape(2, 3).T
    if np.trace(agreement) < np.trace(agreement[::-1]):  # each stain goes to the reference's nearer one
        own = own[[3, 4, 5, 0, 1, 2, 7, 6]]
    to_concentrations = np.linalg.pinv(own[:6].reshape(2, 3)) * (reference[6:] / own[6:])
    mixing = to_concentrations @ reference[:6].reshape(2, 3)
    return _recoloured(pixels, lambda rgb: 256 * np.exp(-_densities(rgb) @ mixing) - 1)
