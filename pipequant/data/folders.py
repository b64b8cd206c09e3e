"""One folder per class, holding images or text files."""

import os
import re
import unicodedata
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from pipequant.data import images
from pipequant.data.dataset import PARTS, TRAIN
from pipequant.data.masks import without_masks
from pipequant.data.recipe import Kind
from pipequant.errors import PipequantError
from pipequant.notes import note
from pipequant.table.text import read_text as as_utf8

_TEXT_SUFFIXES = frozenset({".txt", ".text", ".md", ".eml", ""})
_SYSTEM_NAMES = frozenset({"thumbs.db", "ehthumbs.db", "desktop.ini", "__macosx", "@eadir", "icon\r"})


class Labelled(NamedTuple):
    file: Path
    """From the dataset's folder."""
    label: str
    part: str | None
    """Which part of the user's own split it lies in."""
    inner: Path
    """The path without the folders of its class and part."""


def files_in(folder: Path) -> tuple[Kind, list[Path]]:
    """`images` or `text`, and the files of that kind at any depth, relative to `folder` and sorted."""
    found = sorted(_walk(folder), key=lambda file: file.parts)
    pictures = [file for file in found if file.suffix.lower() in images.SUFFIXES]
    texts = [file for file in found if file.suffix.lower() in _TEXT_SUFFIXES]
    # Images often come with a text file each, and with a few more that describe them all.
    kind: Kind = "images" if 2 * len(pictures) >= len(texts) else "text"
    used = pictures if kind == "images" else texts
    if not used:
        raise PipequantError(
            f"{folder} holds no images ({', '.join(sorted(images.SUFFIXES))}) and no text files (.txt). "
            "Convert the files, or name a CSV, Parquet or Excel file itself."
        )
    others = Counter(file.suffix.lower() or "no suffix" for file in set(found).difference(used))
    if others:
        counts = ", ".join(f"{count} {suffix}" for suffix, count in sorted(others.items()))
        note(f"Skipped files in {folder} that are not {kind}: {counts}.")
    return kind, without_masks(folder, used) if kind == "images" else used


def labelled_files(folder: Path) -> tuple[Kind, list[Labelled]]:
    """As `files_in`, for the files that lie in a class's folder, with folders of a split above or below it."""
    kind, found = files_in(folder)
    depth, parts = _split_folders(folder, found)
    files = []
    for file in found:
        folders, part = list(file.parts[:-1]), None
        if parts and len(folders) > depth:
            name = folders.pop(depth)
            if (part := parts.get(name)) is None:
                continue
            if folders[depth : depth + 1] == [name]:  # as unpacking train.zip into train/ leaves it
                del folders[depth]
        if folders and (part or not parts):
            files.append(Labelled(file, folders[0], part, Path(*folders[1:], file.name)))
    files = _spelled_as_in_training(files)
    if len(classes := {entry.label for entry in files}) < 2:
        inner = f" Its only one is {folder / min(classes)}: is that the folder you mean?" if classes else ""
        raise PipequantError(
            f"{folder} needs one subfolder per class, and at least two.{inner} "
            "Or name a CSV file that lists paths and labels."
        )
    if unused := set(found).difference(entry.file for entry in files):
        note(f"Skipped {len(unused):,} file(s), like {folder / min(unused)}, that lie in no class's folder.")
    return kind, files


def _spelled_as_in_training(files: list[Labelled]) -> list[Labelled]:
    """The parts of a split may spell a class in different letter cases."""
    known = {entry.label for entry in files if entry.part == TRAIN}
    spellings = {label.casefold(): label for label in sorted(known)}
    return [
        entry
        if entry.label in known
        else entry._replace(label=spellings.get(entry.label.casefold(), entry.label))
        for entry in files
    ]


def _split_folders(folder: Path, files: list[Path]) -> tuple[int, dict[str, str]]:
    """The depth of the folders that divide the data, as `train` and `seg_test` do, and the part that each is."""
    for depth in (0, 1):
        names = {file.parts[depth] for file in files if len(file.parts) > depth + 1}
        parts = {name: part for name in names if (part := _part(name))}
        if TRAIN not in parts.values() or len(set(parts.values())) < 2:
            continue
        # Another folder may hold files with no label. One with labelled files has a role that only its owner knows.
        others = {file.parts[depth] for file in files if len(file.parts) > 2} - parts.keys()
        if not others:
            return depth, parts
        if any(len(file.parts) > 2 and file.parts[depth] in parts for file in files):
            raise PipequantError(
                f"{folder} is split into {', '.join(sorted(parts))}, and also has {min(others)}. "
                "Rename that folder to say which part it is, as in test_2, or move it out."
            )
    return 0, {}


def _part(name: str) -> str | None:
    named = {PARTS[word] for word in re.findall(r"[a-z]+", name.casefold()) if word in PARTS}
    return named.pop() if len(named) == 1 else None


def read_text(path: Path) -> str:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        text = as_utf8(path).decode().replace("\r\n", "\n")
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
