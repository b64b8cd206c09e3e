"""Extractors that need no network: texture, raw pixels and the user's own function."""

from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from typing import Any

import numpy as np
from PIL import Image

from pipequant.errors import PipequantError
from pipequant.features.base import Extractor, check_count
from pipequant.hashing import code_digest


class Haralick(Extractor):
    """The 13 Haralick texture features of the grey image at `distance` pixels, averaged over directions."""

    is_thread_safe = True

    def __init__(self, distance: int = 1) -> None:
        self.distance = distance

    def check(self) -> None:
        check_count("Haralick's distance", self.distance)

    def function(self) -> Callable[[np.ndarray], Any]:
        return partial(_haralick, distance=int(self.distance))

    def identity(self) -> str:
        return f"haralick 1, distance {self.distance}, mahotas {version('mahotas')}"


class Pixels(Extractor):
    """The image resized to `size` × `size`, grey unless `colour`, as values from 0 to 1."""

    is_thread_safe = True

    def __init__(self, size: int = 32, colour: bool = False) -> None:
        self.size = size
        self.colour = colour

    def check(self) -> None:
        check_count("The size of Pixels", self.size)

    def function(self) -> Callable[[np.ndarray], Any]:
        return partial(_pixels, size=int(self.size), mode="RGB" if self.colour else "L")

    def identity(self) -> str:
        return f"pixels 1, size {self.size}, colour {bool(self.colour)}"


class OwnFunction:
    """The user's function of `pixels`: uint8, height × width if grey, else height × width × 3.

    A new table computes its results afresh. A `version` vouches for them, so that all tables share them.
    """

    def __init__(
        self,
        func: Callable[..., Any],
        kw_args: dict[str, Any] | None = None,
        version: str | int | None = None,
    ) -> None:
        self.func = func
        self.kw_args = kw_args
        self.version = version

    def check(self) -> None:
        if not callable(self.func):
            raise PipequantError(f"{type(self).__name__} takes a function of one image, not {self.func!r}.")

    def function(self) -> Callable[[np.ndarray], Any]:
        return partial(self.func, **self.kw_args or {})

    def identity(self) -> str:
        home = getattr(self.func, "__module__", None)
        return f"function 2, {home}, {code_digest(self.function(), with_state=True)}, version {self.version}"


class PerImage(OwnFunction, Extractor):
    """`func(pixels, **kw_args)` on each image, which returns its features."""


def _haralick(pixels: np.ndarray, distance: int) -> np.ndarray:
    from mahotas.features import haralick

    if min(pixels.shape[:2]) <= distance:
        raise ValueError(f"{pixels.shape[1]} × {pixels.shape[0]} pixels are too few for distance {distance}")
    return haralick(np.array(Image.fromarray(pixels).convert("L")), distance=distance, return_mean=True)


def _pixels(pixels: np.ndarray, size: int, mode: str) -> np.ndarray:
    return (
        np.asarray(Image.fromarray(pixels).convert(mode).resize((size, size), Image.Resampling.BILINEAR))
        / 255
    )
