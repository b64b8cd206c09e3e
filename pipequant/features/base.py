"""What every extractor and every step from image to image shares."""

from collections.abc import Callable, Collection, Mapping
from functools import partial
from importlib.util import find_spec
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin

from pipequant.data.images import Edit, canonical
from pipequant.data.scanning import references
from pipequant.errors import PipequantError, check_count, unknown


class TakesImages(BaseEstimator):
    """`_limits` gives, by parameter, `int` for a count, the highest value of a number from 0, or the choices."""

    takes_images = True
    _limits: ClassVar[Mapping[str, type[int] | float | Collection[str]]] = {}

    def check(self) -> None:
        """Raise a `PipequantError` for a bad parameter or a missing package."""
        for name, limit in self._limits.items():
            check_limit(f"{name} of {type(self).__name__}", getattr(self, name), limit)


class OnImages(TransformerMixin, TakesImages):
    """Takes paths, arrays, Pillow images or a dataset's references, and keeps the scale of deep ones."""

    _on_pixels: Callable[..., Any]

    def function(self) -> Any:
        """A picklable function from 8-bit pixels to features or, in an `ImageStep`, to an image."""
        return self._on_pixels

    def identity(self) -> str:
        """Text that differs whenever the result would: the cache's key."""
        raise NotImplementedError

    @property
    def is_users(self) -> bool:
        """Whether it runs the user's code."""
        return hasattr(self, "func") or not type(self).__module__.startswith("pipequant.")

    @property
    def needs_checking(self) -> bool:
        """Whether it runs the user's code without a version, so that its results belong to one table."""
        return self.is_users and getattr(self, "version", None) is None

    def inputs(self, X: Any) -> Any:
        return references(X, getattr(self, "scale_", None))

    def fit(self, X: Any, y: Any = None) -> Self:
        self.check()
        self.scale_ = next((image.scale for image in references(X) if image.scale), None)
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        tags.input_tags.string = tags.input_tags.three_d_array = True
        return tags


class ImageStep(OnImages):
    """Turns each image into another, ahead of an extractor.

    `transform` gives references that do the work when their `pixels()` are asked for, which is never if their
    features are cached. A subclass defines `function` and `identity`, and `fit` if it learns something; then
    `identity` has to include what it learnt.
    """

    def transform(self, X: Any) -> np.ndarray:
        self.check()
        edit = Edit(self.identity(), partial(_as_pixels, self.function()), self.is_users, self.needs_checking)
        return np.fromiter((image.edited(edit) for image in self.inputs(X)), object)


def require(owner: object, extra: str, *packages: str) -> None:
    for package in packages:
        if find_spec(package) is None:
            raise PipequantError(
                f"{type(owner).__name__} needs {package}, which is not installed. Install pipequant with its "
                f"[{extra}] extra: pip install 'pipequant[{extra}]'. The built-in pipeline `images` does without it."
            )


def check_limit(what: str, value: Any, limit: type[int] | float | Collection[str]) -> None:
    if isinstance(limit, Collection):
        if value not in list(limit):
            raise unknown(f"{what}:", value, limit)
    elif isinstance(limit, type):
        check_count(f"The {what}", value)
    elif not isinstance(value, int | float | np.number) or not 0 <= value <= limit:
        raise PipequantError(f"The {what} must be from 0 to {limit}, not {value!r}.")


def _as_pixels(function: Callable[[np.ndarray], Any], pixels: np.ndarray) -> np.ndarray:
    """The function's result in 8 bits. Floats run from 0 to 1, as in scikit-image, or from 0 to 255."""
    values = canonical(function(pixels))
    if values.dtype == np.uint8:
        return values
    highest = np.nanmax(values)
    white = 1 if values.dtype.kind == "f" and highest < 2 else 255
    is_within = (values >= -0.1 * min(white, highest)) & (values <= 1.1 * white)
    if is_within.mean() < 0.9:  # filters overshoot a little
        raise ValueError(
            f"a step returned an image with values from {np.nanmin(values):.3g} to {highest:.3g}; "
            "return values from 0 to 255, or floats from 0 to 1"
        )
    return np.rint(np.nan_to_num(values * (255 / white))).clip(0, 255).astype(np.uint8)
