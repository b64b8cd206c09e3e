"""Reads every image once, so that a bad one is named before any long work."""

import hashlib
import json
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import PIL
from joblib import cpu_count

from pipequant import cache
from pipequant.data import images
from pipequant.data.images import ImageRef, Scale
from pipequant.errors import PipequantError
from pipequant.notes import note, progress

MAX_IMAGES = 200_000
_BATCH = 256
_THREADS = 4  # each holds one decoded image
_SECTION, _THUMBNAILS = f"scan 3, Pillow {PIL.__version__}", "thumbnails 1"


def references(X: Any, scale: Scale | None = None) -> np.ndarray:
    """References to paths, arrays, Pillow images or references.

    Deep images get `scale`; without it, the scale that they carry, or else the one that holds them all.
    """
    if hasattr(X, "columns") and X.shape[1] == 1:
        X = X.to_numpy()[:, 0]
    if isinstance(X, str | os.PathLike) or hasattr(X, "columns") or not hasattr(X, "__len__"):
        raise PipequantError(f"An image extractor takes a list of images or paths, not a {type(X).__name__}.")
    if len(X) > MAX_IMAGES:
        raise PipequantError(f"{len(X):,} images are more than the limit of {MAX_IMAGES:,}. Use a sample.")
    found = list(X)
    if not all(isinstance(each, ImageRef) for each in found):
        found = _scan(found)
    carried = {each.scale for each in found if each.extremes}
    return images.scaled(
        found, scale or (carried.pop() if len(carried) == 1 else None) or images.common_scale(found)
    )


def on_training_scale(X: Any, scale: Scale | None) -> np.ndarray:
    """References to new images."""
    found = references(X, scale)
    deep = [image for image in found if image.extremes]
    if deep and scale is None:
        raise PipequantError(
            f"{deep[0]} is deeper than 8 bits and no training image is, so nothing says how to scale it. "
            "Convert it to 8 bits as the training images were."
        )
    if beyond := [
        image for image in deep if image.extremes[0] < image.scale[0] or image.extremes[1] > image.scale[1]
    ]:
        low, high = beyond[0].scale
        note(
            f"{len(beyond)} image(s), like {beyond[0]}, are clipped to the training scale, {low:g} to {high:g}."
        )
    return found


def thumbnails(X: Sequence[ImageRef] | np.ndarray) -> np.ndarray:
    """Each image's `thumbnail_of`, which the scan has usually left in the cache."""
    found = np.empty((len(X), images.THUMBNAIL_SIDE, images.THUMBNAIL_SIDE), np.uint8)
    for start in range(0, len(X), _BATCH):
        batch = X[start : start + _BATCH]
        known = cache.fetch(_THUMBNAILS, [each.digest for each in batch])
        for row, each in enumerate(batch, start):
            stored = known.get(each.digest)
            found[row].flat = (
                np.frombuffer(stored, np.uint8) if stored else images.thumbnail_of(each.values())
            )
    return found


def listed(names: Sequence[str], most: int = 10) -> str:
    """Indented lines for a message."""
    more = [f"and {len(names) - most} more"] if len(names) > most else []
    return "".join(f"\n  {each}" for each in [*names[:most], *more])


def _scan(sources: list[Any]) -> list[ImageRef]:
    found: list[ImageRef | str] = []
    with (
        ThreadPoolExecutor(min(_THREADS, cpu_count())) as pool,
        progress(len(sources), "Reading images", "image") as bar,
    ):
        for start in range(0, len(sources), _BATCH):
            batch = sources[start : start + _BATCH]
            keys = list(pool.map(_file_key, batch))
            known = cache.fetch(_SECTION, [key for key in keys if key])
            entries = {}
            scanned = pool.map(_scanned, batch, [known.get(key or "") for key in keys])
            for key, (image, thumbnail) in zip(keys, scanned, strict=True):
                found.append(image)
                if key and thumbnail and isinstance(image, ImageRef):
                    facts = [image.digest, image.extremes, image.has_pages, image.roughness]
                    entries[_SECTION, key] = json.dumps(facts).encode()
                    entries[_THUMBNAILS, image.digest] = thumbnail
            cache.keep(entries)
            bar.update(len(batch))
    problems = [
        f"{source if _is_file(source) else f'row {row}'}: {each}"
        for row, (source, each) in enumerate(zip(sources, found, strict=True))
        if isinstance(each, str)
    ]
    if problems:
        raise PipequantError(
            f"{len(problems)} of {len(sources)} images can't be read. Replace or remove:{listed(problems)}"
        )
    read = [each for each in found if isinstance(each, ImageRef)]
    if stacks := [each for each in read if each.has_pages]:
        note(f"{len(stacks):,} file(s), like {stacks[0]}, hold several pages. The first of each is used.")
    return read


def _is_file(source: Any) -> bool:
    return isinstance(source, str | os.PathLike) and not isinstance(source, ImageRef)


def _file_key(source: Any) -> str | None:
    if not _is_file(source):
        return None
    try:
        with open(source, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:32]
    except (OSError, ValueError):
        return None  # `_scanned` words the problem


def _scanned(source: Any, known: bytes | None) -> tuple[ImageRef | str, bytes | None]:
    """The reference, or why there is none; and the thumbnail of a file that had to be decoded."""
    if isinstance(source, ImageRef):
        return source, None
    path = os.path.abspath(source) if _is_file(source) else None
    if known:
        digest, extremes, has_pages, roughness = json.loads(known)
        return ImageRef(digest, path, None, extremes and tuple(extremes), None, has_pages, roughness), None
    try:
        if path is None:
            values = images.canonical(source)
            return ImageRef(
                images.digest_of(values), content=values, extremes=images.extremes_of(values)
            ), None
        encoded = Path(path).read_bytes()
        values, has_pages = images.decode(encoded), images.has_pages(encoded)
    except PIL.UnidentifiedImageError:
        return (
            "damaged, or not a JPEG, PNG, BMP, TIFF, GIF, WebP or PPM image of a kind that Pillow reads",
            None,
        )
    except Exception as problem:  # decoders raise many types for a damaged file
        return getattr(problem, "strerror", None) or str(problem) or type(problem).__name__, None
    image = ImageRef(
        images.digest_of(values),
        path,
        extremes=images.extremes_of(values),
        has_pages=has_pages,
        roughness=images.roughness_of(values),
    )
    return image, images.thumbnail_of(values).tobytes()
