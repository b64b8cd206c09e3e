"""One folder per class, holding images or text files."""

import os
import unicodedata
from collections import Counter
from pathlib import Path

from pipequant.errors import PipequantError
from pipequant.evaluation import images
from pipequant.notes import note
from pipequant.table import sheets

_TEXT_SUFFIXES = frozenset({".txt", ".text", ".md", ".eml", ""})
_SYSTEM_NAMES = frozenset({"thumbs.db", "ehthumbs.db", "desktop.ini", "__macosx", "@eadir", "icon\r"})
_SPLIT_NAMES = frozenset({"train", "training", "test", "testing", "val", "valid", "validation", "dev"})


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
    return kind, used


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
