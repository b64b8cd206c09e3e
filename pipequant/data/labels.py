"""Spells labels so that one class is never two and two are never one."""

import re
import unicodedata

import pandas as pd

from pipequant.notes import note

_NO_LABEL = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "?")
_INITIALS = ({"y", "n"}, {"t", "f"}, {"m", "f"})


def tidy_labels(labels: pd.Series) -> pd.Series:
    """Text labels without outer spaces, blanks as missing, and `Cat`, `cat` and `cat.` as one class."""
    labels = labels.astype(object).str.strip()
    written = labels.value_counts().index
    blanks = ("",) if written.str.fullmatch("[A-Z]{2}").all() else _NO_LABEL  # NA may be Namibia
    keys = {
        label: label_key(label) for label in written if label.lower() not in blanks or label in ("Na", "Nan")
    }
    cased = {key.casefold() for key in keys.values() if case_matters(key)}
    if {key.casefold() for key in keys.values()} in _INITIALS:
        cased = set()
    commonest: dict[str, str] = {}
    spellings = {
        label: commonest.setdefault(key if key.casefold() in cased else key.casefold(), label)
        for label, key in keys.items()
    }
    if renamed := [f"{label!r} as {usual!r}" for label, usual in spellings.items() if label != usual]:
        note(f"Read {', '.join(renamed[:10])}.")
    return labels.map(spellings).astype(object)


def label_key(label: str) -> str:
    return unicodedata.normalize("NFKC", label).strip().removesuffix(".")


def case_matters(value: str) -> bool:
    """Whether a value is a symbol (`Aa`, `Aaa`, `AaBb`, `mA`), and no word that anyone might capitalise."""
    if not value.isalpha() or value.lower() in ("no", "ok"):
        return False
    return len(value) <= 2 or re.fullmatch(r"(?i)(?:(.)\1+)+", value) is not None
