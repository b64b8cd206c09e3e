"""Finds the files of one subject or specimen from their folders and names, and checks that against the data."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path, PurePosixPath

import numpy as np
import pandas as pd
from scipy import stats

from pipequant.data.images import ImageRef, thumbnail_of
from pipequant.data.rows import BY_FOLDER, NO_GROUPS, Rows
from pipequant.errors import PipequantError, Question
from pipequant.notes import note

_GROUPS_IN_ALL, _GROUPS_PER_CLASS = 7, 3  # enough for a test set and five folds that all see each class
_MANY_NUMBERS = 20
"""Fewer bare numbers than this, behind another field, are a grade or a setting sooner than ids."""
_LEAST_REPEATED = 0.1
_CHANCE = 1e-4
_SAMPLE = 200
_FIELDS = 6
_TONES = 3
"""How many of the figures of `_look` an exposure changes."""

Found = tuple[list[str] | None, str | None]
"""Each file's group, and what `--groups` must be to get those again."""


def file_groups(rows: Rows, inner: Sequence[Path], asked: str | None) -> Found:
    """`inner` is each row's path below its class. `asked` is `none`, `folder`, a pattern, or None to find out."""
    if asked is not None and asked.casefold() == NO_GROUPS:
        return None, NO_GROUPS
    if asked is not None and asked.casefold() != BY_FOLDER:
        return _by_pattern(asked, rows.names), asked
    if groups := _by_subfolder(rows, inner, asked=bool(asked)):
        return groups, BY_FOLDER
    if found := _in_names(rows):
        note(
            f"Files whose names share an id, like {found.example}, stay on one side of every split; "
            "--groups none changes that."
        )
        return found.ids, found.pattern
    _ask_about_subfolders(rows, inner)
    return None, None


def _by_pattern(pattern: str, names: Sequence[str]) -> list[str]:
    remedy = "Name a column, `folder`, or a regular expression with the id in brackets, as in '^(P\\d+)_'."
    try:
        ids = _ids(pattern, names)
    except re.error as problem:
        raise PipequantError(f"--groups {pattern} is no valid pattern ({problem}). {remedy}") from problem
    if "" in ids:
        raise PipequantError(
            f"--groups {pattern} is no column, and finds no id in {names[ids.index('')]}. {remedy}"
        )
    if len(set(ids)) < 2:
        raise PipequantError(
            f"--groups {pattern} finds the same id, {ids[0]!r}, in every file name. {remedy}"
        )
    return ids


def _ids(pattern: str, names: Sequence[str]) -> list[str]:
    """What the pattern's brackets, or all of it, match in each file's name; in its path if it has a slash."""
    search = re.compile(pattern, re.IGNORECASE).search
    paths = (each.replace("\\", "/") for each in names)
    matches = (search(each if "/" in pattern else each.rpartition("/")[2]) for each in paths)
    return [" ".join(filter(None, each.groups() or [each[0]])).casefold() if each else "" for each in matches]


def _by_subfolder(rows: Rows, inner: Sequence[Path], asked: bool) -> list[str] | None:
    """Each file's subfolder, at the first depth that has enough to split by; if asked, else the deepest.

    Subfolders of one name are one group, in whichever class. A file that lies higher up is its own group.
    """
    labels = np.asarray(rows.y)
    for depth in range(max(len(each.parts) for each in inner) - 1):
        inside = {
            row: each.parts[depth].casefold() for row, each in enumerate(inner) if len(each.parts) > depth + 1
        }
        if len(set(inside.values())) < len(inside) and _is_plenty(
            labels, list(inside), list(inside.values())
        ):
            if not asked:
                note(
                    f"Files that share a subfolder, like {Path(*inner[min(inside)].parts[: depth + 1])}, stay on "
                    "one side of every split; --groups none changes that."
                )
            return [inside.get(row, name) for row, name in enumerate(rows.names)]
    if not asked:
        return None
    if all(len(each.parts) == 1 for each in inner):
        raise PipequantError(
            "The classes have no subfolders to group by. Give each group one, or drop --groups."
        )
    return [each.parent.name.casefold() or name for each, name in zip(inner, rows.names, strict=True)]


def _ask_about_subfolders(rows: Rows, inner: Sequence[Path]) -> None:
    """A few subfolders per class may be specimens, or kinds, or days: only their owner knows."""
    nested = pd.DataFrame(
        {"label": np.asarray(rows.y), "folder": [each.parent.name.casefold() for each in inner]}
    )
    inside = nested[nested.folder != ""]
    divided = inside.groupby("label").folder.nunique() > 1
    if divided.sum() == nested.label.nunique() and inside.duplicated().any():
        example = PurePosixPath(rows.names[inside.index[0]]).parent
        raise _choice(f"Each class has a few subfolders, like {example}.", "a subfolder", BY_FOLDER)


def _choice(why: str, what: str, groups: str) -> Question:
    return Question(
        f"{why} If each is one subject or specimen, its files must stay on one side of every split.",
        [(f"If the files of {what} belong together", {"groups": groups}), ("If not", {"groups": NO_GROUPS})],
    )


def _is_plenty(labels: np.ndarray, rows: Sequence[int], ids: Sequence[str]) -> bool:
    if _is_quantity(labels):
        return len(set(ids)) >= _GROUPS_IN_ALL
    per_class = pd.Series(ids).groupby(labels[rows]).nunique().reindex(pd.unique(labels), fill_value=0)
    return len(set(ids)) >= _GROUPS_IN_ALL and per_class.min() >= _GROUPS_PER_CLASS


def _is_quantity(labels: np.ndarray) -> bool:
    return labels.dtype.kind in "fiu" and len(np.unique(labels)) > _MANY_NUMBERS


@dataclass
class _Candidate:
    """A part of the file names that repeats within classes."""

    pattern: str
    ids: list[str]
    labels: np.ndarray
    names: Sequence[str]
    leads: bool
    """Whether it is all of the name up to some point, as opposed to a field behind others."""

    @cached_property
    def cells(self) -> np.ndarray:
        """A number per pair of class and id."""
        return pd.MultiIndex.from_arrays([self.labels, self.ids]).factorize()[0]

    @cached_property
    def repeated(self) -> np.ndarray:
        """Whether a file shares its id with another in its own folder: counters start afresh in each."""
        folders = [each.replace("\\", "/").rpartition("/")[0] for each in self.names]
        return pd.MultiIndex.from_arrays([folders, self.ids]).duplicated(keep=False)

    @property
    def example(self) -> str:
        row = int(self.repeated.argmax())
        return f"{self.ids[row]!r} in {self.names[row]}"

    @cached_property
    def is_plenty(self) -> bool:
        return _is_plenty(self.labels, range(len(self.ids)), self.ids)

    @cached_property
    def is_numbered(self) -> bool:
        """Whether the ids differ in their digits, and not only in words, which may name kinds."""
        return (
            2 * len({re.sub(r"\D", "", each) for each in self.ids}) > len(set(self.ids)) / self.labels_count
        )

    @property
    def labels_count(self) -> int:
        return 1 if _is_quantity(self.labels) else len(pd.unique(self.labels))

    @cached_property
    def keeps_to_a_class(self) -> bool:
        """Whether files of one id share their label, far beyond chance."""

        def pairs(values: Sequence[str] | np.ndarray) -> int:
            sizes = pd.Series(values).value_counts().to_numpy()
            return int((sizes * (sizes - 1)).sum())

        count = len(self.ids)
        chance, seen = pairs(self.labels) / (count * (count - 1)), pairs(self.cells) / pairs(self.ids)
        return seen - chance > 0.8 * (1 - chance) and chance ** (count - len(set(self.ids))) < _CHANCE

    def looks_alike(self, look: Callable[[int], np.ndarray]) -> bool:
        """Whether images of one id resemble each other more than those of one class: an analysis of variance."""
        members = pd.Series(np.flatnonzero(self.repeated)).groupby(self.cells[self.repeated])
        sample = np.concatenate([each.to_numpy()[:10] for _, each in members])
        order = np.random.default_rng(0).permutation(self.cells.max() + 1)[self.cells[sample]]
        sample = sample[np.argsort(order, kind="stable")][:_SAMPLE]
        ranks = pd.DataFrame([look(row) for row in sample]).rank()
        by_class = ranks.groupby(np.zeros(len(sample)) if _is_quantity(self.labels) else self.labels[sample])
        by_id = ranks.groupby(self.cells[sample])
        between, within = by_id.ngroups - by_class.ngroups, len(sample) - by_id.ngroups
        if min(between, within) < 1:
            return False
        total, left = (((ranks - each.transform("mean")) ** 2).sum().to_numpy() for each in (by_class, by_id))
        ratios = (total - left) / between / (left / within + 1e-9)
        return bool(stats.f.sf(ratios.max(), between, within) < _CHANCE / len(ratios))


def _in_names(rows: Rows) -> _Candidate | None:
    """The part of the names that the data shows to be a subject's id. Raises a `Question` where it can't tell."""
    candidates = list(_candidates(rows))
    nested = [each for each in candidates if each.keeps_to_a_class]
    if proven := [each for each in nested if each.is_plenty and each.is_numbered]:
        return min(proven, key=lambda each: len(set(each.ids)))  # a patient holds its slides
    doubtful = [
        each for each in nested if each.is_plenty or (each.is_numbered and _divides_every_class(each))
    ]
    look = cache(lambda row: _look(rows.X[row]))
    for each in [] if doubtful else [each for each in candidates if each.is_plenty]:
        if rows.kind == "images" and each.looks_alike(look):
            return each
        if each.leads and not each.pattern.endswith(
            r"\d+)"
        ):  # digits cut from a field repeat by chance in a hash
            doubtful = [each]
            break
    # A few ids in every class may be a setting, such as the exposure, if their images differ in tone alone.
    for each in candidates[:1] if rows.kind == "images" and not doubtful else ():
        if each.leads and each.is_numbered and each.looks_alike(lambda row: look(row)[_TONES:]):
            doubtful = [each]
    if doubtful:
        first = doubtful[0]
        why = f"The file names hold {len(set(first.ids)):,} ids that repeat, like {first.example}."
        raise _choice(why, "an id", first.pattern)
    return None


def _divides_every_class(candidate: _Candidate) -> bool:
    return bool(pd.Series(candidate.ids).groupby(candidate.labels).nunique().min() > 1)


def _candidates(rows: Rows) -> Iterator[_Candidate]:
    """Beginnings of the names first, from the shortest. Of those that divide the files alike, only the first."""
    labels, seen = np.asarray(rows.y), set()
    for pattern, leads in _patterns():
        if "" in _ids(pattern, rows.names[:50]) or "" in (ids := _ids(pattern, rows.names)):
            continue
        found = _Candidate(pattern, ids, labels, rows.names, leads)
        division = pd.factorize(np.array(ids, object))[0]
        is_grade = not leads and division.max() < _MANY_NUMBERS and all(map(str.isdigit, ids))
        if division.tobytes() not in seen and not is_grade and found.repeated.mean() >= _LEAST_REPEATED:
            is_divided = (
                division.max() > 0 if _is_quantity(labels) else found.cells.max() >= found.labels_count
            )
            yield from [found] if is_divided else ()
        seen.add(division.tobytes())


def _patterns() -> Iterator[tuple[str, bool]]:
    field, gap = "[^-_. ]+", "[-_. ]+"
    skipped = ["", *(f"(?:{field}{gap}){{{count}}}" for count in range(1, _FIELDS))]
    yield from ((f"^({each}{field})", True) for each in skipped)
    yield r"^(.+)[-_ ]", True
    yield from ((rf"^({each}\D*\d+)", True) for each in ("", r"\D*\d+\D", r"(?:\D*\d+\D){2}"))
    yield from ((f"^{each}({field})", False) for each in skipped[1:])


def _look(image: ImageRef) -> np.ndarray:
    """What tends to differ between subjects: brightness, contrast and grain; colour, size and coarse layout."""
    pixels = image.pixels()
    colours = np.broadcast_to(np.atleast_3d(pixels), (*pixels.shape[:2], 3))[::2, ::2].astype(np.float32)
    means, thumbnail = colours.mean(axis=(0, 1)), thumbnail_of(pixels).astype(np.float32)
    grain = np.abs(np.diff(thumbnail)).mean()
    layout = thumbnail.reshape(4, 16, 4, 16).mean(axis=(1, 3)).ravel()
    return np.r_[means.mean(), colours.std(), grain, np.diff(means), pixels.shape[:2], layout]
