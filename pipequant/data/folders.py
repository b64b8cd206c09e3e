"""One folder per class, holding images or text files."""

import os
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from pipequant.data.dataset import PARTS, TRAIN
from pipequant.data.images import SUFFIXES, is_image_path
from pipequant.data.masks import find_masks
from pipequant.data.recipe import Kind
from pipequant.data.scanning import scan
from pipequant.errors import PipequantError
from pipequant.notes import note
from pipequant.table.text import read_text

_TEXT_SUFFIXES = frozenset({".txt", ".text", ".md", ".eml", ""})
_SYSTEM_NAMES = frozenset({"thumbs.db", "ehthumbs.db", "desktop.ini", "__macosx", "@eadir", "icon\r"})


class Labelled(NamedTuple):
    """A file's class, its part of the user's own split, and its path without the folders of those two."""

    label: str
    part: str | None
    inner: Path


def files_in(folder: Path) -> tuple[Kind, list[Path]]:
    """`images` or `text`, and the files of that kind at any depth, relative to `folder` and sorted."""
    found = sorted(_walk(folder), key=lambda file: file.parts)
    pictures = list(filter(is_image_path, found))
    documents = [file for file in found if file.suffix.lower() in _TEXT_SUFFIXES]
    # Images often come with a text file each, and with a few more that describe them all.
    kind: Kind = "images" if 2 * len(pictures) >= len(documents) else "text"
    if not (used := pictures if kind == "images" else documents):
        raise PipequantError(
            f"{folder} holds no images ({', '.join(sorted(SUFFIXES))}) and no text files (.txt). "
            "Convert the files, or name a CSV, Parquet or Excel file itself."
        )
    _note_skipped(folder, set(found).difference(used), f"are not {kind}")
    return kind, used


def contents(folder: Path, kind: Kind, files: list[Path]) -> dict[Path, Any]:
    """Each file's text, or a reference to each image that is no mask."""
    if kind == "text":
        return {file: _text_of(folder / file) for file in files}
    images = dict(zip(files, scan([folder / file for file in files]), strict=True))
    masks = find_masks({file: image.roughness for file, image in images.items()})
    _note_skipped(folder, masks, "are masks of other images")
    return {file: image for file, image in images.items() if file not in masks}


def labels_of(folder: Path, files: list[Path]) -> dict[Path, Labelled]:
    """For the files that lie in a class's folder, with folders of a split above or below it."""
    depth, parts = _split_folders(folder, files)
    found = {}
    for file in files:
        folders = list(file.parts[:-1])
        name = folders.pop(depth) if parts and len(folders) > depth else None
        if folders[depth : depth + 1] == [name]:  # as unpacking train.zip into train/ leaves it
            del folders[depth]
        if folders and (name in parts or not parts):
            found[file] = Labelled(folders[0], parts.get(name or ""), Path(*folders[1:], file.name))
    # The parts of a split may spell a class in different letter cases.
    known = {entry.label for entry in found.values() if entry.part == TRAIN}
    spellings = {label.casefold(): label for label in sorted(known)}
    for file, entry in found.items():
        if entry.label not in known:
            found[file] = entry._replace(label=spellings.get(entry.label.casefold(), entry.label))
    if len(classes := {entry.label for entry in found.values()}) < 2:
        inner = f" Its only one is {folder / min(classes)}: is that the folder you mean?" if classes else ""
        raise PipequantError(
            f"{folder} needs one subfolder per class, and at least two.{inner} "
            "Or name a CSV file that lists paths and labels."
        )
    _note_skipped(folder, set(files).difference(found), "lie in no class's folder")
    return found


def _note_skipped(folder: Path, files: set[Path], reason: str) -> None:
    if files:
        note(f"Skipped {len(files):,} file(s), like {folder / min(files)}, that {reason}.")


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


def _text_of(path: Path) -> str:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        text = read_text(path).decode().replace("\r\n", "\n")
    return unicodedata.normalize("NFC", text)


def _walk(folder: Path, inside: Path = Path(), above: frozenset[str] = frozenset()) -> Iterator[Path]:
    """Follows links, but none that leads back to a folder above it."""
    real = os.path.realpath(folder / inside)
    for entry in () if real in above else list(os.scandir(folder / inside)):
        if entry.name.startswith(".") or entry.name.lower() in _SYSTEM_NAMES:
            continue
        if entry.is_dir():
            yield from _walk(folder, inside / entry.name, above | {real})
        elif entry.is_file() or entry.is_symlink():
            yield inside / entry.name
