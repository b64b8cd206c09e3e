"""Tells segmentation masks from the photographs that they lie beside, by their pixels."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from pathlib import Path

from pipequant.data.dataset import PARTS

_SMOOTH = 0.25  # the roughness that no mask exceeds, a compressed one included
_ROUGHER = 3  # how many times as rough as its mask a photograph is, at least


def find_masks(roughness: Mapping[Path, float]) -> set[Path]:
    """The images of flat areas that are named after a photograph: `a`, `a_mask`, `a_mask_2` or `gt_a` after `a`."""
    named: dict[Hashable, set[Path]] = defaultdict(set)
    for file in roughness:
        for key in _keys(file, _words(file)):
            named[key].add(file)
    kinds: dict[Hashable, dict[Path, bool]] = defaultdict(dict)
    for file, own in roughness.items():
        words = _words(file)
        stems = filter(None, (words, words[:-1], words[:-2], words[1:]))
        if partners := {other for stem in stems for key in _keys(file, stem) for other in named[key]} - {
            file
        }:
            is_mask = own <= _SMOOTH and max(map(roughness.__getitem__, partners)) > _ROUGHER * own + 0.02
            kinds[file.parent, file.suffix.lower(), *filter(str.isalpha, words)][file] = is_mask
    # Masks come as a set, which one blank photograph does not make.
    return {file for kind in kinds.values() if sum(kind.values()) >= 0.8 * len(kind) for file in kind}


def _words(file: Path) -> list[str]:
    return re.findall(r"[^\W_]+", file.stem.casefold())


def _keys(file: Path, words: list[str]) -> Iterator[Hashable]:
    """Equal within a folder, and between folders side by side or one inside the other, but not between classes."""
    folders = file.parts[:-1]
    name = tuple(word for word in words if not word.isalpha()) or tuple(words)  # img_01 goes with mask_01
    is_split = bool(folders) and not PARTS.keys().isdisjoint(_words(Path(folders[0])))
    yield folders, name
    for place in range(2 if is_split else 1, len(folders)):
        yield folders[:place] + folders[place + 1 :], name
