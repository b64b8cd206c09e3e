"""Tells segmentation masks from the photographs that they lie beside, by their pixels."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator
from pathlib import Path

from pipequant.data.dataset import PARTS
from pipequant.data.scanning import references
from pipequant.notes import note

_SMOOTH = 0.25
"""The roughness that no mask exceeds, a compressed one included."""
_ROUGHER = 3
"""A photograph is at least this many times as rough as its mask."""


def without_masks(folder: Path, files: list[Path]) -> list[Path]:
    """Leaves out each image of flat areas that is named after a photograph, which is not flat."""
    partners = _partners(files)
    read = sorted(set(partners).union(*partners.values()))
    images = references([folder / file for file in read])
    roughness = {file: image.roughness for file, image in zip(read, images, strict=True)}
    kinds: dict[Hashable, list[Path]] = defaultdict(list)
    for file in partners:
        kinds[file.parent, file.suffix.lower(), *filter(str.isalpha, _words(file))].append(file)

    def is_mask(file: Path) -> bool:
        own = roughness[file]
        return own <= _SMOOTH and any(roughness[other] > _ROUGHER * own + 0.02 for other in partners[file])

    # Masks come as a set, which one blank photograph does not make.
    masks = {file for kind in kinds.values() if sum(map(is_mask, kind)) >= 0.8 * len(kind) for file in kind}
    if masks:
        note(f"Skipped {len(masks):,} file(s), like {min(masks)}, that are masks of other images.")
    return [file for file in files if file not in masks]


def _partners(files: list[Path]) -> dict[Path, set[Path]]:
    """For each file that is named after others, those."""
    named: dict[Hashable, list[Path]] = defaultdict(list)
    for file in files:
        for key in _keys(file, _words(file)):
            named[key].append(file)
    partners = {
        file: {other for key in _derived_keys(file) for other in named[key]} - {file} for file in files
    }
    return {file: others for file, others in partners.items() if others}


def _words(file: Path) -> list[str]:
    return re.findall(r"[^\W_]+", file.stem.casefold())


def _derived_keys(file: Path) -> Iterator[Hashable]:
    """The keys of the photographs that a file may be named after: `a`, `a_mask`, `a_mask_2` or `gt_a` of `a`."""
    words = _words(file)
    for kept in (words, words[:-1], words[:-2], words[1:]):
        yield from _keys(file, kept) if kept else ()


def _keys(file: Path, words: list[str]) -> Iterator[Hashable]:
    """Equal within a folder, and between folders side by side or one inside the other, but not between classes."""
    folders = file.parts[:-1]
    name = tuple(word for word in words if not word.isalpha()) or tuple(words)  # img_01 goes with mask_01
    is_split = bool(folders) and not PARTS.keys().isdisjoint(_words(Path(folders[0])))
    yield folders, name
    for place in range(2 if is_split else 1, len(folders)):
        yield folders[:place] + folders[place + 1 :], name
