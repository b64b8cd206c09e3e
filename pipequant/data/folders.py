"""One folder per class, holding images or text files."""

import os
import re
import unicodedata
from collections import Counter
from pathlib import Path

from pipequant.data import images
from pipequant.errors import PipequantError
from pipequant.notes import note
from pipequant.table import sheets

_TEXT_SUFFIXES = frozenset({".txt", ".text", ".md", ".eml", ""})
_SYSTEM_NAMES = frozenset({"thumbs.db", "ehthumbs.db", "desktop.ini", "__macosx", "@eadir", "icon\r"})
_SPLIT_NAMES = frozenset({"train", "training", "test", "testing", "val", "valid", "validation", "dev"})
_MASK = re.compile(r"[ _-](mask|seg|segmentation)([ _-]?\d+)?$", re.IGNORECASE)
_PERSON = re.compile(r"(patient|subject|participant|donor)(?![a-z])")
_GROUPS_IN_ALL, _GROUPS_PER_CLASS = 7, 3  # enough for a test set and five folds that all see each class


def files_in(folder: Path) -> tuple[str, list[Path]]:
    """`images` or `text`, and the files of that kind at any depth, relative to `folder` and sorted."""
    found = sorted(_walk(folder), key=lambda each: each.parts)
    pictures = [each for each in found if each.suffix.lower() in images.SUFFIXES]
    texts = [each for each in found if each.suffix.lower() in _TEXT_SUFFIXES]
    # Images often come with a text file each, and with a few more that describe them all.
    kind, used = ("images", pictures) if 2 * len(pictures) >= len(texts) else ("text", texts)
    if not used:
        raise PipequantError(
            f"{folder} holds no images ({', '.join(sorted(images.SUFFIXES))}) and no text files (.txt). "
            "Convert the files, or name a CSV, Parquet or Excel file itself."
        )
    others = Counter(each.suffix.lower() or "no suffix" for each in set(found).difference(used))
    if others:
        counts = ", ".join(f"{count} {suffix}" for suffix, count in sorted(others.items()))
        note(f"Skipped files in {folder} that are not {kind}: {counts}.")
    return kind, _without_masks(used) if kind == "images" else used


def _without_masks(files: list[Path]) -> list[Path]:
    """Leaves out `a_mask.png` beside `a.png`, and a folder `masks` beside a folder `images`."""
    stems, parents = {each.with_suffix("") for each in files}, {str(each.parent).lower() for each in files}
    masks = {
        each
        for each in files
        if (_MASK.search(each.stem) and each.parent / _MASK.sub("", each.stem) in stems)
        or (each.parent.name.lower() == "masks" and str(each.parent.with_name("images")).lower() in parents)
    }
    if masks:
        note(f"Skipped {len(masks):,} file(s), like {min(masks)}, that are masks of other images.")
    return [each for each in files if each not in masks]


def labelled_files(folder: Path) -> tuple[str, list[Path]]:
    """As `files_in`, for the files whose first folder is their class."""
    kind, found = files_in(folder)
    files = [each for each in found if len(each.parts) > 1]
    classes = sorted({each.parts[0] for each in files})
    if len(classes) < 2:
        inner = f" Its only one is {folder / classes[0]}: is that the folder you mean?" if classes else ""
        raise PipequantError(
            f"{folder} needs one subfolder per class, and at least two.{inner} "
            "Or name a CSV file that lists paths and labels."
        )
    splits = [each for each in classes if each.lower() in _SPLIT_NAMES]
    if len(splits) > 1:
        raise PipequantError(
            f"The subfolders of {folder} ({', '.join(splits)}) look like splits, not classes. "
            f"pipequant makes its own splits: name {folder / splits[-1]}, or merge them by class."
        )
    if len(files) < len(found):
        note(f"Skipped {len(found) - len(files)} file(s) that lie in {folder} itself and so have no class.")
    return kind, files


def subfolder_groups(files: list[Path], *, asked: bool) -> list[str] | None:
    """Each file's subfolder inside its class, at the first depth that has one per patient or specimen.

    Subfolders of one name are one group, in whichever class. A file that lies higher up is its own group.
    """
    for depth in range(1, max(len(each.parts) for each in files) - 1):
        inside = {each: each.parts[depth].casefold() for each in files if len(each.parts) > depth + 1}
        names = set(inside.values())
        per_class = Counter(label for label, _ in {(each.parts[0], name) for each, name in inside.items()})
        plenty = len(names) >= _GROUPS_IN_ALL and all(
            per_class[each.parts[0]] >= _GROUPS_PER_CLASS for each in files
        )
        if (plenty or all(map(_PERSON.match, names))) and len(names) < len(inside):
            note(
                f"Files that share a subfolder, like {Path(*min(inside).parts[: depth + 1])}, stay on one side "
                "of every split; --groups none changes that."
            )
            return [inside.get(each, each.as_posix()) for each in files]
    nested = {each: each.parent.name.casefold() for each in files if len(each.parts) > 2}
    if asked and not nested:
        raise PipequantError(
            "The classes have no subfolders to group by. Give each group one, or drop --groups."
        )
    if not asked and 1 < len(set(nested.values())) < len(nested):
        note(
            f"Subfolders like {min(nested).parent} are too few to split by, so their files count as independent. "
            "If each is one specimen, pass --groups folder with a lower --cv."
        )
    return [nested.get(each, each.as_posix()) for each in files] if asked else None


def read_text(path: Path) -> str:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        text = sheets.read_text(path).decode().replace("\r\n", "\n")
    return unicodedata.normalize("NFC", text)


def _walk(folder: Path, inside: Path = Path(), above: frozenset[str] = frozenset()) -> list[Path]:
    """Follows links, but none that leads back to a folder above it."""
    real = os.path.realpath(folder / inside)
    if real in above:
        return []
    found = []
    with os.scandir(folder / inside) as entries:
        for entry in entries:
            if entry.name.startswith(".") or entry.name.lower() in _SYSTEM_NAMES:
                continue
            if entry.is_dir():
                found += _walk(folder, inside / entry.name, above | {real})
            elif entry.is_file() or entry.is_symlink():
                found.append(inside / entry.name)
    return found
