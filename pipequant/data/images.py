"""References to images, and their one way to 8-bit pixels."""

from __future__ import annotations

import hashlib
import io
import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

SUFFIXES = frozenset(
    {".bmp", ".gif", ".jfif", ".jpe", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
)
_FORMATS = ("BMP", "GIF", "JPEG", "PNG", "PPM", "TIFF", "WEBP")
_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_ORIENTATION = 274  # a tag of TIFF and Exif
_PNG_BIT_DEPTH = 24  # the offset of that field in a PNG file

Scale = tuple[float, float]
"""The values of a deep image that become black and white."""


@dataclass(frozen=True, eq=False)
class Edit:
    """A function from 8-bit pixels to 8-bit pixels."""

    identity: str
    """Differs whenever the result would."""
    function: Callable[[np.ndarray], np.ndarray]
    is_users: bool = False
    """Whether it runs the user's code, which may not bear threads."""
    needs_checking: bool = False
    """Whether that code has no version, and so can change in ways that `identity` misses."""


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
    roughness: float = 1.0
    """The share of pixels that differ from the next in their row: near 1 in a photograph, near 0 in a mask."""
    edits: tuple[Edit, ...] = ()
    """What a pipeline's steps do to the image, in order, when its pixels are asked for."""

    def __fspath__(self) -> str:
        if self.path is None:
            raise TypeError("This image is held in memory and has no path. Read it with .pixels().")
        return self.path

    def __str__(self) -> str:
        return self.path or "an image in memory"

    @property
    def key(self) -> str:
        """Equal for equal results of `pixels`."""
        plain = self.digest if self.scale is None else f"{self.digest}{self.scale}"
        return " | ".join([plain, *(edit.identity for edit in self.edits)])

    def values(self) -> np.ndarray:
        """The image as it is stored, at its own depth."""
        source = Path(self).read_bytes() if self.content is None else self.content
        values = decode(source)[0] if isinstance(source, bytes) else source
        if digest_of(values) != self.digest:
            raise ValueError("the file changed during the run")
        return values

    def pixels(self) -> np.ndarray:
        """uint8, height × width if grey and height × width × 3 if not."""
        values = self.values()
        if self.scale is not None:
            low, high = self.scale
            levels = (np.nan_to_num(values.astype(np.float64), nan=low) - low) * (256 / (high - low))
            values = levels.clip(0, 255).astype(np.uint8)
        for edit in self.edits:
            values = edit.function(values.copy())
        return values

    def edited(self, edit: Edit) -> ImageRef:
        return replace(self, edits=(*self.edits, edit))

    def portable(self) -> ImageRef:
        """The same image for a machine that can't see its file."""
        return self if self.content is not None else replace(self, content=Path(self).read_bytes())


def decode(encoded: bytes) -> tuple[np.ndarray, bool]:
    """A file's first image, upright and at its own depth, as `canonical` gives it; and whether more follow.

    Pillow cuts or garbles some PNG and TIFF values that are deeper than 8 bits, so those go to their own library.
    """
    import imagecodecs
    import tifffile

    if encoded.startswith(_TIFF_STARTS):
        with tifffile.TiffFile(io.BytesIO(encoded)) as file:
            page = file.pages.first
            if page.photometric <= tifffile.PHOTOMETRIC.RGB and page.dtype not in (np.uint8, bool):
                return _upright(_tiff_values(page), page.tags.valueof(_ORIENTATION)), len(file.pages) > 1
    with Image.open(io.BytesIO(encoded), formats=_FORMATS) as image:
        has_pages = image.format != "MPO" and getattr(
            image, "is_animated", False
        )  # a JPEG's preview is no page
        if image.format == "PNG" and encoded[_PNG_BIT_DEPTH] > 8:
            return _upright(imagecodecs.png_decode(encoded), image.getexif().get(_ORIENTATION)), has_pages
        return canonical(ImageOps.exif_transpose(image)), has_pages


def _tiff_values(page: Any) -> np.ndarray:
    if (most := Image.MAX_IMAGE_PIXELS) and page.imagewidth * page.imagelength > 2 * most:
        raise ValueError(f"more than the limit of {2 * most:,} pixels")
    values = np.moveaxis(page.asarray(), 0, -1) if page.axes.startswith("S") else page.asarray()
    if page.photometric.name == "MINISWHITE":
        return 2**page.bitspersample - 1 - values if values.dtype.kind == "u" else -values
    return values.astype(np.int32) if values.dtype == np.int16 else values  # as stored tables hashed it


def _upright(values: np.ndarray, orientation: int | None) -> np.ndarray:
    """Applies the orientation tag of TIFF and Exif."""
    if orientation in (5, 6, 7, 8):
        values = values.swapaxes(0, 1)
    down, across = (-1 if orientation in flipped else 1 for flipped in ((3, 4, 7, 8), (2, 3, 6, 7)))
    return canonical(values[::down, ::across])


def canonical(image: Any) -> np.ndarray:
    """An array or a Pillow image without palette or alpha, and with one channel if its three agree."""
    if isinstance(image, Image.Image) and not image.mode.startswith(("I", "F")):
        image = image if image.mode in ("L", "LA", "RGB") else image.convert("RGBA")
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


def is_image_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike) and os.path.splitext(value)[1].lower() in SUFFIXES
