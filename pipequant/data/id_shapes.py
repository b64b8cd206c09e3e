"""Whether a column's distinct values, in order, have the form of serial numbers, codes or dates."""

import numpy as np
import pandas as pd

from pipequant.data.dates import ISO

_PERIOD = r"(19|20)\d\d\W?[QHWMT]\d\d?$|[QH]\d\W{0,2}(19|20)\d\d$"
_YEARS = (1600, 2100)
_HEX = r"[0-9a-fA-F]{8,}(-[0-9a-fA-F]{4,}){0,4}"
_GLANCE = 2000
_MOST_RANGES = 30


def are_serial(levels: np.ndarray) -> bool:
    """Whether whole numbers are handed out: without gaps, or all of one considerable length."""
    low, high = levels[0], levels[-1]
    if low < 0 or are_dates(levels):
        return False
    is_round = (levels % 5 == 0).mean() > 0.6
    return bool(len(levels) >= 0.85 * (high - low + 1) or (low >= 1000 and high < 10 * low and not is_round))


def are_dates(levels: np.ndarray) -> bool:
    if levels.dtype != object:
        days = pd.Series(levels[-1000:].astype(np.int64).astype(str) if 19e6 < levels[0] < 21e6 else [""])
        is_days = len(days) > 31 and pd.to_datetime(days, errors="coerce", format="%Y%m%d").notna().all()
        return bool(is_days or (_YEARS[0] <= levels[0] and levels[-1] <= _YEARS[1]))
    return bool(pd.Series(levels[:20], dtype=object).str.match(f"{ISO}|{_PERIOD}").all())


def are_codes(levels: np.ndarray) -> bool:
    """Whether texts are made by one pattern around a number, as P-001 or a UUID is."""
    values = pd.Series(np.asarray(levels[:: 1 + len(levels) // _GLANCE], object), dtype=object)
    if values.str.fullmatch(_HEX).all():
        return True
    is_mixed = values.str.contains(r"\d[^\W\d]+\d").mean() > 0.3
    if is_mixed and values.str.len().nunique() == 1 and values.str.fullmatch(r"[\w-]{8,}").all():
        return not are_dates(levels)
    if are_dates(levels) or not values.str.fullmatch(r"(?=.*\d)([^\s\d:/.]{1,24}\.? )?[^\s:/.]{1,24}").all():
        return False
    shapes = values.str.replace(r"\d+", "0", regex=True).str.replace(r"[^\W\d_]+", "a", regex=True)
    is_range = values.str.match(r"\W?[\d,]+\w? ?[-–,] ?\W?[\d,]+\w?\W?$").all() and len(levels) < _MOST_RANGES
    return shapes.nunique() <= 2 and not is_range
