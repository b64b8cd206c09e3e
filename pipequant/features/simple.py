"""Extractors that need no network: texture, raw pixels and the user's own function."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from typing import Any, ClassVar

import numpy as np
from PIL import Image

from pipequant.errors import PipequantError
from pipequant.features.feature_cache import Extractor
from pipequant.hashing import code_digest


@dataclass(eq=False, repr=False)
class Haralick(Extractor):
    """The 13 Haralick texture features of the grey image at `distance` pixels, averaged over directions."""

    is_thread_safe = True
    _limits: ClassVar = {"distance": int}

    distance: int = 1

    def identity(self) -> str:
        return f"haralick 1, distance {self.distance}, mahotas {version('mahotas')}"

    def _on_pixels(self, pixels: np.ndarray) -> np.ndarray:
        from mahotas.features import haralick

        grey, distance = Image.fromarray(pixels).convert("L"), int(self.distance)
        if min(grey.size) <= distance:
            raise ValueError(f"{grey.width} × {grey.height} pixels are too few for distance {distance}")
        return haralick(np.array(grey), distance=distance, return_mean=True)


@dataclass(eq=False, repr=False)
class Pixels(Extractor):
    """The image resized to `size` × `size`, grey unless `colour`, as values from 0 to 1."""

    is_thread_safe = True
    _limits: ClassVar = {"size": int}

    size: int = 32
    colour: bool = False

    def identity(self) -> str:
        return f"pixels 1, size {self.size}, colour {bool(self.colour)}"

    def _on_pixels(self, pixels: np.ndarray) -> np.ndarray:
        image = Image.fromarray(pixels).convert("RGB" if self.colour else "L")
        return np.asarray(image.resize((int(self.size),) * 2, Image.Resampling.BILINEAR)) / 255


@dataclass(eq=False, repr=False)
class OwnFunction:
    """The user's function of `pixels`: uint8, height × width if grey, else height × width × 3.

    A new table computes its results afresh. A `version` vouches for them, so that all tables share them.
    """

    func: Callable[..., Any]
    kw_args: dict[str, Any] | None = None
    version: str | int | None = None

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
