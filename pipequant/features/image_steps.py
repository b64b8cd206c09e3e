"""Steps from image to image: the user's own function, and the usual ones from Pillow and scikit-image."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from typing import Any, ClassVar, Self

import numpy as np
from PIL import Image, ImageEnhance, ImageOps
from skimage import exposure, filters, restoration

from pipequant.data.images import Edit, canonical
from pipequant.data.scanning import references
from pipequant.features.base import ImageStep, TakesImages
from pipequant.features.simple import OwnFunction

_FITS: dict[str, Callable[..., Image.Image]] = {
    "stretch": Image.Image.resize,
    "crop": ImageOps.fit,
    "pad": ImageOps.pad,
}


class ImageFunction(OwnFunction, ImageStep):
    """`func(pixels, **kw_args)` on each image, which returns an image: an array or a Pillow image."""


class _Fixed(ImageStep):
    """A step that its parameters and its libraries' versions describe in full."""

    def identity(self) -> str:
        return f"{type(self).__name__} 1, {self.get_params()}, scikit-image {version('scikit-image')}"


@dataclass(eq=False, repr=False)
class Resize(_Fixed):
    """To `size` × `size` pixels. Another shape is made square by `mode`: `stretch`, `crop` or `pad`."""

    _limits: ClassVar = {"size": int, "mode": _FITS}

    size: int = 224
    mode: str = "stretch"

    def _on_pixels(self, pixels: np.ndarray) -> Image.Image:
        return _FITS[self.mode](Image.fromarray(pixels), (int(self.size),) * 2, Image.Resampling.BICUBIC)


@dataclass(eq=False, repr=False)
class CenterCrop(_Fixed):
    """The middle of the image: `share` of its width and of its height."""

    _limits: ClassVar = {"share": 1}

    share: float = 0.8

    def _on_pixels(self, pixels: np.ndarray) -> np.ndarray:
        top, left = (min(round(side * (1 - self.share) / 2), (side - 1) // 2) for side in pixels.shape[:2])
        return pixels[top : pixels.shape[0] - top, left : pixels.shape[1] - left]


@dataclass(eq=False, repr=False)
class Denoise(_Fixed):
    """A `median` or `gaussian` filter whose radius or sigma is `strength` pixels, or `total_variation`.

    The last is Chambolle's, with a weight of `strength` / 10.
    """

    _limits: ClassVar = {"method": ("median", "gaussian", "total_variation"), "strength": 50}

    method: str = "median"
    strength: float = 1

    def _on_pixels(self, pixels: np.ndarray) -> np.ndarray:
        channels = np.atleast_3d(pixels)
        if self.method == "median":
            side = 2 * int(np.ceil(self.strength)) + 1
            return filters.median(channels, np.ones((side, side, 1), bool))
        if self.method == "gaussian":
            return filters.gaussian(channels, self.strength, channel_axis=2)
        return restoration.denoise_tv_chambolle(channels, self.strength / 10, channel_axis=2)


@dataclass(eq=False, repr=False)
class CLAHE(_Fixed):
    """Contrast-limited adaptive histogram equalisation on `tiles` × `tiles` regions; in colour, of the brightness."""

    _limits: ClassVar = {"clip_limit": 1, "tiles": int}

    clip_limit: float = 0.01
    tiles: int = 8

    def _on_pixels(self, pixels: np.ndarray) -> np.ndarray:
        kernel = [max(1, side // self.tiles) for side in pixels.shape[:2]]
        return exposure.equalize_adapthist(pixels, kernel, self.clip_limit)


@dataclass(eq=False, repr=False)
class Augment(TakesImages):
    """Adds `copies` altered copies of each training image, and leaves all other images alone.

    Each is mirrored or not, and with `turn` also turned by quarters; no two are alike in that, as far as possible.
    It keeps at least `zoom` of each side, and brightness, contrast and colour vary by up to `jitter`.
    """

    _limits: ClassVar = {"copies": int, "zoom": 1, "jitter": 1}

    copies: int = 1
    turn: bool = True
    zoom: float = 1.0
    jitter: float = 0.0
    random_state: int | None = None

    def fit(self, X: Any, y: Any = None) -> Self:
        return self

    def fit_resample(self, X: Any, y: Any) -> tuple[np.ndarray, Any]:
        """An image's copies depend on it and the seed alone, so all folds share their features."""
        self.check()
        images = references(X)
        settings = (self.turn, self.zoom, self.jitter, self.random_state or 0)
        edits = [
            Edit(f"Augment 2, {settings}, copy {copy}", partial(_altered, copy, *settings))
            for copy in range(self.copies)
        ]
        self.sample_indices_ = np.tile(np.arange(len(images)), self.copies + 1)
        copies = [image.edited(edit) for edit in edits for image in images]
        labels = y.iloc if hasattr(y, "iloc") else np.asarray(y)
        return np.fromiter([*images, *copies], object), labels[self.sample_indices_]


def _altered(copy: int, turn: bool, zoom: float, jitter: float, seed: int, pixels: np.ndarray) -> np.ndarray:
    own = [seed, zlib.crc32(np.ascontiguousarray(pixels).data)]
    ways = [*np.random.default_rng(own).permutation(list(Image.Transpose) if turn else [0]), None]
    image, random = Image.fromarray(pixels), np.random.default_rng([*own, copy + 1])
    if (way := ways[copy % len(ways)]) is not None:
        image = image.transpose(Image.Transpose(way))
    if zoom < 1:
        size = np.array(image.size) * random.uniform(zoom, 1)
        corner = (image.size - size) * random.random(2)
        image = image.resize(image.size, Image.Resampling.BICUBIC, (*corner, *(corner + size)))
    for enhancer in (ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color) if jitter else ():
        image = enhancer(image).enhance(1 + random.uniform(-jitter, jitter))
    return canonical(image)
