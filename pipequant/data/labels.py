"""Reads a column of labels, so that one class is never two and two are never one."""

import re
import unicodedata
from contextlib import suppress

import pandas as pd
import polars as pl

from pipequant.data.values import column_type, is_text
from pipequant.errors import Question
from pipequant.notes import note
from pipequant.table.cells import typed

_NO_LABEL = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "?")
_INITIALS = ({"y", "n"}, {"t", "f"}, {"m", "f"})
_MOST_CLASSES = 20
"""Beyond this, labels that read as numbers are a quantity."""


def read_labels(labels: pd.Series, source: str, decimal: str | None, *, from_sheet: bool) -> pd.Series:
    """A sheet's cells become numbers unless that loses a spelling, as `007` and `1.10` beside `1.1` would."""
    if not is_text(labels):
        return labels
    if from_sheet:
        cells = pl.Series(str(labels.name), labels, pl.String)
        values = typed(cells, decimal)
        pairs = (
            pl.DataFrame({"cell": cells.str.replace(r"[.,]0+$", ""), "value": values}).drop_nulls().unique()
        )
        is_merged = values.dtype.is_numeric() and _MOST_CLASSES >= len(pairs) > pairs["value"].n_unique()
        if values.dtype != pl.String and not is_merged and not cells.str.contains(r"^0\d+$").any():
            return values.to_pandas().set_axis(labels.index)
    if labels.nunique() > _MOST_CLASSES:
        with suppress(Question):  # numbers among words are classes
            found = column_type(labels, source, decimal=decimal or ".")
            if found.kind == "number":
                return found.read(labels, source)
    return tidy_labels(labels)


def tidy_labels(labels: pd.Series, *, format_1: bool = False) -> pd.Series:
    """Text labels without outer spaces, blanks as missing, and `Cat`, `cat` and `cat.` as one class."""
    if not is_text(labels):
        return labels
    labels = labels.astype(object).str.strip()
    counts = labels.value_counts()
    are_codes = counts.index.str.fullmatch("[A-Z]{2}").all()  # then NA is North America or Namibia
    blanks = [each for each in counts.index if each.lower() in (("",) if are_codes else _NO_LABEL)]
    blanks = [each for each in blanks if format_1 or each not in ("Na", "Nan")]  # sodium, and a name
    keys = {each: label_key(each) for each in counts.index.drop(blanks)}
    cased = {key.casefold() for key in keys.values() if case_matters(key)}
    if {key.casefold() for key in keys.values()} in _INITIALS:
        cased = set()
    commonest: dict[str, str] = {}
    firsts = {
        label: commonest.setdefault(key if key.casefold() in cased else key.casefold(), label)
        for label, key in keys.items()
    }
    if renamed := [f"{label!r} as {first!r}" for label, first in firsts.items() if label != first]:
        note(f"Read {', '.join(renamed[:10])}.")
    return labels.map(firsts).astype(object)


def label_key(label: str) -> str:
    return unicodedata.normalize("NFKC", label).strip().removesuffix(".")


def case_matters(value: str) -> bool:
    """Whether a value is a symbol (`Aa`, `Aaa`, `AaBb`, `mA`), and no word that anyone might capitalise."""
    if not value.isalpha() or value.lower() in ("no", "ok"):
        return False
    return len(value) <= 2 or re.fullmatch(r"(?i)(?:(.)\1+)+", value) is not None
