"""What every per-image extractor shares."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin


class Extractor(TransformerMixin, BaseEstimator):
    """Turns each image into one row of features, whatever the other images are.

    It takes paths, arrays, Pillow images or a dataset's references. Fitting learns nothing but the scale
    of images deeper than 8 bits. A subclass defines `function` and `identity`.
    """

    stateless: ClassVar[bool] = True
    is_network: ClassVar[bool] = False
    is_thread_safe: ClassVar[bool] = False

    def function(self) -> Callable[[np.ndarray], Any]:
        """A picklable function from 8-bit pixels to features."""
        raise NotImplementedError

    def identity(self) -> str:
        """Text that differs whenever the features would: the cache's key."""
        raise NotImplementedError

    def check(self) -> None:
        """Raise a `PipequantError` for a bad parameter or a missing package."""

    def prepare(self) -> None:
        """Fetch what `function` needs. It is called only if some image's features are not cached."""

    def fit(self, X: Any, y: Any = None) -> Self:
        from pipequant.data.scanning import references

        self.check()
        self.scale_ = next((each.scale for each in references(X) if each.scale), None)
        return self

    def transform(self, X: Any) -> np.ndarray:
        from pipequant.data.scanning import references
        from pipequant.features.feature_cache import extract

        return extract([self], references(X, getattr(self, "scale_", None)), keep_networks=True)[0]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        tags.input_tags.string = tags.input_tags.three_d_array = True
        return tags
