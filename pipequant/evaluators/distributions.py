"""SciPy's distributions, as RandomizedSearchCV takes them, become ranges that every searcher can draw from."""

import math
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

from pipequant.errors import PipequantError
from pipequant.notes import note
from pipequant.space import Range

_TAIL = 0.005
"""The share that is cut off an unbounded side."""


def is_distribution(value: Any) -> bool:
    return hasattr(value, "rvs")


def range_of(name: str, distribution: Any) -> Range:
    """Exact for uniform, loguniform and randint. Others keep their bulk, on the scale that centres their median."""
    if not hasattr(distribution, "ppf"):
        raise PipequantError(f"{name!r} can only be drawn from, so its range is unknown. List its values.")
    ends = zip(distribution.support(), distribution.ppf([_TAIL, 1 - _TAIL]), strict=True)
    low, high = (float(end if math.isfinite(end) else inner) for end, inner in ends)
    if not (math.isfinite(low) and math.isfinite(high)):
        raise PipequantError(f"The distribution of {name!r} is not valid. Check its parameters.")
    family = getattr(distribution, "dist", distribution).name
    is_whole = hasattr(distribution, "pmf")
    if family in ("uniform", "randint", "loguniform", "reciprocal"):
        log = family in ("loguniform", "reciprocal")
    else:
        low = low if is_whole or low else float(distribution.ppf(_TAIL))
        geometric, arithmetic = distribution.cdf([math.sqrt(abs(low * high)), (low + high) / 2])
        log = bool(low > 0 and abs(geometric - 0.5) < abs(arithmetic - 0.5))
        scale = "a logarithmic" if log else "an even"
        note(f"{name} is searched from {low:.3g} to {high:.3g} on {scale} scale, in place of {family}.")
    return Range(int(low), int(high), log, True) if is_whole else Range(low, high, log)


def spanning(name: str, given: Sequence[Range | list[Any]]) -> Range:
    """One range for a parameter that several dictionaries give ranges or numbers."""
    ranges = [part for part in given if isinstance(part, Range)]
    ends = [end for part in given for end in ((part.low, part.high) if isinstance(part, Range) else part)]
    if not all(isinstance(end, Real) for end in ends):
        raise PipequantError(
            f"{name!r} is a distribution in one dictionary and no number in another. List its values."
        )
    integer = all(span.integer for span in ranges) and all(isinstance(end, Integral) for end in ends)
    return Range(min(ends), max(ends), all(span.log for span in ranges) and min(ends) > 0, integer)
