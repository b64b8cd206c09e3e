"""References to images, and their one way to 8-bit pixels."""

from __future__ import annotations

import hashlib
import io
import math
import os
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

SUFFIXES = frozenset(
    {".bmp", ".gif", ".jfif", ".jpe", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
)
_FORMATS = ("BMP", "GIF", "JPEG", "PNG", "PPM", "TIFF", "WEBP")
_BITS_PER_SAMPLE, _PLANAR_CONFIGURATION = 258, 284  # TIFF tags
_PNG_BIT_DEPTH = 24  # the offset of that field in a PNG file

Scale = tuple[float, float]
"""The values of a deep image that become black and white."""


@dataclass(frozen=True, eq=False)
class ImageRef:
    """One image, known by its content. It stands for its path wherever a path is taken."""

    digest: str
    """Equal for equal pixels, whatever the file's name or format."""
    path: str | None = None
    content: bytes | np.ndarray | None = field(default=None, repr=False)
    """The file's bytes or the pixels, for an image that is not to be read from `path`."""
    extremes: tuple[float, float] | None = None
    """The lowest and highest value, if the image is deeper than 8 bits."""
    scale: Scale | None = None
    has_pages: bool = False

    def __fspath__(self) -> str:
        if self.path is None:
            raise TypeError("This image is held in memory and has no path. Read it with .pixels().")
        return self.path

    def __str__(self) -> str:
        return self.path or "an image in memory"

    @property
    def key(self) -> str:
        """Equal for equal results of `pixels`."""
        return self.digest if self.scale is None else f"{self.digest}{self.scale}"

    def pixels(self) -> np.ndarray:
        """uint8, height × width if grey and height × width × 3 if not."""
        source = Path(self).read_bytes() if self.content is None else self.content
        values = decode(source) if isinstance(source, bytes) else source
        if digest_of(values) != self.digest:
            raise ValueError("the file changed during the run")
        if self.scale is None:
            return values
        low, high = self.scale
        levels = (np.nan_to_num(values.astype(np.float64), nan=low) - low) * (256 / (high - low))
        return levels.clip(0, 255).astype(np.uint8)

    def portable(self) -> ImageRef:
        """The same image for a machine that can't see its file."""
        return self if self.content is not None else replace(self, content=Path(self).read_bytes())


def decode(encoded: bytes) -> np.ndarray:
    """A file's first image, upright and at its own depth, in the form that `canonical` gives."""
    with Image.open(io.BytesIO(encoded), formats=_FORMATS) as image:
        if not _is_deep_colour(image, encoded):
            return canonical(ImageOps.exif_transpose(image))
        # Pillow keeps only the high byte of these, which leaves a 12-bit camera 16 levels.
        import imagecodecs

        if image.format == "PNG":
            return canonical(imagecodecs.png_decode(encoded))
        values = imagecodecs.tiff_decode(encoded)
        planar = image.getexif().get(_PLANAR_CONFIGURATION) == 2
        return canonical(np.moveaxis(values, 0, -1) if planar else values)


def has_pages(encoded: bytes) -> bool:
    """Whether a file is a stack or an animation. A camera's JPEG may carry a preview, which is neither."""
    with Image.open(io.BytesIO(encoded), formats=_FORMATS) as image:
        return image.format != "MPO" and getattr(image, "is_animated", False)


def _is_deep_colour(image: Image.Image, encoded: bytes) -> bool:
    if image.mode not in ("RGB", "RGBA", "LA"):
        return False
    if image.format == "TIFF":
        return bool(np.max(image.getexif().get(_BITS_PER_SAMPLE, 8)) > 8)
    return image.format == "PNG" and encoded[_PNG_BIT_DEPTH] > 8


def canonical(image: Any) -> np.ndarray:
    """An array or a Pillow image without palette or alpha, and with one channel if its three agree."""
    if isinstance(image, Image.Image):
        if image.mode in ("P", "PA"):
            image = image.convert("RGBA")
        elif not image.mode.startswith(("I", "F")) and image.mode not in ("L", "LA", "RGB", "RGBA"):
            image = image.convert("RGB")
    values = np.asarray(image)
    if values.dtype == bool:
        values = values.astype(np.uint8) * 255
    shaped = values.ndim == 2 or (values.ndim == 3 and values.shape[2] <= 4)
    if not shaped or not values.size or values.dtype.kind not in "uif":
        raise ValueError(
            "an image must be numbers of shape (height, width) or (height, width, 1 to 4 channels), "
            f"not {values.dtype} of shape {values.shape}"
        )
    if values.ndim == 3:
        grey = values.shape[2] < 3 or all(np.array_equal(values[..., 0], values[..., i]) for i in (1, 2))
        values = values[..., 0] if grey else values[..., :3]
    return np.ascontiguousarray(values, values.dtype.newbyteorder("="))


def digest_of(values: np.ndarray) -> str:
    digest = hashlib.sha256(f"{values.dtype.name}{values.shape}".encode())
    digest.update(values.data)
    return digest.hexdigest()[:32]


def extremes_of(values: np.ndarray) -> tuple[float, float] | None:
    if values.dtype == np.uint8:
        return None
    finite = values[np.isfinite(values)] if values.dtype.kind == "f" else values
    return (finite.min().item(), finite.max().item()) if finite.size else (0.0, 0.0)


def common_scale(images: Iterable[ImageRef]) -> Scale | None:
    """One scale that holds every deep image, or None if there is none.

    Its width is a power of two, usually the camera's bit depth. So it stays put as images come and go:
    cached features remain valid, and the exact brightness of a test image reaches no training row.
    """
    extremes = [each.extremes for each in images if each.extremes]
    if not extremes:
        return None
    low, high = min(each[0] for each in extremes), max(each[1] for each in extremes)
    if 0 <= low <= high < 256 and all(isinstance(each[1], int) for each in extremes):
        return 0.0, 256.0  # 8-bit values in a wider type
    if low == high:
        low, high = min(low, 0.0), max(high, 1.0)
    if 0 <= low < 0.75 * high:
        return 0.0, _power_of_two(high)
    step = _power_of_two(high - low) / 2  # signed values, or a narrow band far from zero
    start = math.floor(low / step) * step
    return start, start + _power_of_two(high - start)


def _power_of_two(at_least: float) -> float:
    return 2.0 ** math.ceil(math.log2(at_least))


def scaled(images: Iterable[ImageRef], scale: Scale | None) -> np.ndarray:
    """The references as a 1-D object array, the deep ones on `scale`."""
    return np.fromiter((replace(each, scale=scale) if each.extremes else each for each in images), object)


def is_image_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike) and os.path.splitext(value)[1].lower() in SUFFIXES
