"""Groups of files, by their subfolders or by a part of their names."""

import re
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

import pandas as pd

from pipequant.data.identifiers import FEWEST_SUBJECTS
from pipequant.errors import PipequantError

BY_FOLDER = "folder"
"""As `groups`: the subfolders inside the classes."""
_FIELD = "[^-_. ]+"
_SKIPPED = [f"(?:{_FIELD}[-_. ]+){{{count}}}" for count in range(1, 6)]
_LEADING = [*(f"^({before}{_FIELD})" for before in ["", *_SKIPPED]), r"^(.+)[-_ ]", r"^(\D+\d+)\D"]
_LATER = [f"^{before}({_FIELD})" for before in _SKIPPED]  # one field, and not all of the name up to it
_LEAST_REPEATED = 0.1


def groups_of(rule: str, depth: int, names: Sequence[str], inner: Sequence[Path]) -> list[str]:
    """Each file's group, or "" where a pattern finds none. `inner` are the paths below the classes' folders.

    Subfolders of one name are one group, in whichever class. A file that lies higher up is its own group.
    """
    if rule.casefold() == BY_FOLDER:
        folders = [path.parts[:-1][depth:][:1] for path in inner]
        return [folder[0].casefold() if folder else name for folder, name in zip(folders, names, strict=True)]
    search = re.compile(rule, re.IGNORECASE).search
    paths = (name.replace("\\", "/") for name in names)
    matches = (search(path if "/" in rule else path.rpartition("/")[2]) for path in paths)
    return [
        " ".join(filter(None, found.groups() or [found[0]])).casefold() if found else "" for found in matches
    ]


def _subfolder_depth(inner: Sequence[Path]) -> int:
    """The first depth that has enough subfolders to split by, or else -1: each file's own folder."""
    for depth in range(max(len(path.parts) for path in inner) - 1):
        names = {path.parts[depth].casefold() for path in inner if len(path.parts) > depth + 1}
        if len(names) >= FEWEST_SUBJECTS:
            return depth
    return -1


def checked_depth(rule: str, names: Sequence[str], inner: Sequence[Path]) -> int:
    """The `depth` for `groups_of`, if the user's rule puts these files into groups."""
    depth = _subfolder_depth(inner)
    try:
        ids = groups_of(rule, depth, names, inner)
        if ids == list(names) and rule.casefold() == BY_FOLDER:
            raise ValueError("the classes have no subfolders")
        if "" in ids:
            raise ValueError(f"it is no column, and finds no id in {names[ids.index('')]}")
    except (re.error, ValueError) as problem:
        raise PipequantError(
            f"--groups {rule} gives no groups: {problem}. Name a column, `folder`, or a regular expression with "
            "the id in brackets, as in '^(P\\d+)_'."
        ) from problem
    return depth


def as_columns(names: Sequence[str], inner: Sequence[Path]) -> pd.DataFrame:
    """The subfolders and the parts of the names that repeat, each as a column named by its `--groups`."""
    folders = [PurePosixPath(name.replace("\\", "/")).parent for name in names]
    columns, seen, depth = {}, set(), _subfolder_depth(inner)
    for rule in [BY_FOLDER, *_LEADING, *_LATER]:
        if "" in groups_of(rule, depth, names[:50], inner[:50]):
            continue
        ids = pd.Series(groups_of(rule, depth, names, inner))
        ids = ids.mask(ids == list(names))  # a file in no subfolder
        division = pd.factorize(ids)[0].tobytes()
        # A counter starts afresh in each folder, so only what repeats within one is shared.
        repeated = pd.DataFrame({"folder": folders, "id": ids}).duplicated(keep=False).mean()
        if division not in seen and repeated >= _LEAST_REPEATED and "" not in ids.to_numpy():
            # A bare number behind other fields is taken as in a table: it may be a shot's or a grade.
            is_number = rule in _LATER and ids.str.fullmatch("[0-9]{1,15}").all()
            columns[rule] = pd.to_numeric(ids) if is_number else ids
        seen.add(division)
    return pd.DataFrame(columns, range(len(names)))
