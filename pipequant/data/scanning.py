"""Reads every image once, so that a bad one is named before any long work, and puts deep ones on one scale."""

import hashlib
import json
import math
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import PIL
from joblib import cpu_count
from PIL import Image

from pipequant import cache
from pipequant.data import images
from pipequant.data.images import ImageRef, Scale
from pipequant.errors import PipequantError
from pipequant.notes import note, progress

MAX_IMAGES, THUMBNAIL_SIDE = 200_000, 64
_BATCH, _THREADS = 256, 4  # each thread holds one decoded image
_SECTION, _THUMBNAILS = f"scan 4, Pillow {PIL.__version__}", "thumbnails 1"


def references(X: Any, scale: Scale | None = None) -> np.ndarray:
    """A 1-D array of references to paths, arrays, Pillow images or references.

    Deep images get `scale`; without it, the scale that they carry, or else the one that holds them all.
    """
    if hasattr(X, "columns") and X.shape[1] == 1:
        X = X.to_numpy()[:, 0]
    if isinstance(X, str | os.PathLike) or hasattr(X, "columns") or not hasattr(X, "__len__"):
        raise PipequantError(f"An image extractor takes a list of images or paths, not a {type(X).__name__}.")
    found = list(X) if all(isinstance(image, ImageRef) for image in X) else scan(list(X))
    if deep := {(image.scale, image.extremes) for image in found if image.extremes}:
        carried, extremes = zip(*deep, strict=True)
        scale = scale or (carried[0] if len(set(carried)) == 1 else None) or _common_scale(extremes)
    return np.fromiter((replace(image, scale=scale) if image.extremes else image for image in found), object)


def _common_scale(extremes: Sequence[tuple[float, float]]) -> Scale:
    """Its width is a power of two, usually the camera's bit depth.

    So it stays put as images come and go: cached features remain valid, and the exact brightness of a test image
    reaches no training row.
    """
    low, high = min(pair[0] for pair in extremes), max(pair[1] for pair in extremes)
    if 0 <= low <= high < 256 and all(isinstance(pair[1], int) for pair in extremes):
        return 0.0, 256.0  # 8-bit values in a wider type
    if low == high:
        low, high = min(low, 0.0), max(high, 1.0)
    step = 2.0 ** math.ceil(math.log2(high - low)) / 2
    start = 0.0 if 0 <= low < 0.75 * high else math.floor(low / step) * step  # signed, or a narrow band
    return start, start + 2.0 ** math.ceil(math.log2(high - start))


def on_training_scale(X: Any, scale: Scale | None) -> np.ndarray:
    """References to new images."""
    found = references(X, scale)
    deep = [image for image in found if image.extremes]
    if deep and scale is None:
        raise PipequantError(
            f"{deep[0]} is deeper than 8 bits and no training image is, so nothing says how to scale it. "
            "Convert it to 8 bits as the training images were."
        )
    low, high = scale or (0, 0)
    if beyond := [image for image in deep if image.extremes[0] < low or image.extremes[1] > high]:
        note(
            f"{len(beyond)} image(s), like {beyond[0]}, are clipped to the training scale, {low:g} to {high:g}."
        )
    return found


def thumbnails(X: Sequence[ImageRef] | np.ndarray) -> np.ndarray:
    """Each image's `thumbnail_of`, which the scan has usually left in the cache."""
    found = np.empty((len(X), THUMBNAIL_SIDE, THUMBNAIL_SIDE), np.uint8)
    for start in range(0, len(X), _BATCH):
        known = cache.fetch(_THUMBNAILS, [image.digest for image in X[start : start + _BATCH]])
        for row, image in enumerate(X[start : start + _BATCH], start):
            found[row].flat = np.frombuffer(
                known.get(image.digest) or thumbnail_of(image.values()).data, np.uint8
            )
    return found


def thumbnail_of(values: np.ndarray) -> np.ndarray:
    """A square grey miniature, stretched to fill 8 bits."""
    if values.dtype != np.uint8:
        values = np.nan_to_num(values.astype(np.float32), posinf=0, neginf=0)
        values = values @ np.array([0.299, 0.587, 0.114], np.float32) if values.ndim == 3 else values
    grey = Image.fromarray(values).convert("F")
    small = np.asarray(grey.resize((THUMBNAIL_SIDE, THUMBNAIL_SIDE), Image.Resampling.BILINEAR), np.float64)
    return np.rint((small - small.min()) * (255 / (np.ptp(small) or 1))).astype(np.uint8)


def listed(names: Sequence[str], most: int = 10) -> str:
    """Indented lines for a message."""
    more = [f"and {len(names) - most} more"] if len(names) > most else []
    return "".join(f"\n  {name}" for name in [*names[:most], *more])


def scan(sources: list[Any]) -> list[ImageRef]:
    """References that have no scale yet."""
    if len(sources) > MAX_IMAGES:
        raise PipequantError(
            f"{len(sources):,} images are more than the limit of {MAX_IMAGES:,}. Use a sample."
        )
    found, problems = [], []
    for row, image in enumerate(_scanned(sources)):
        if isinstance(image, str):
            problems.append(f"{sources[row] if _is_file(sources[row]) else f'row {row}'}: {image}")
        else:
            found.append(image)
    if problems:
        raise PipequantError(
            f"{len(problems)} of {len(sources)} images can't be read. Replace or remove:{listed(problems)}"
        )
    if stacks := [image for image in found if image.has_pages]:
        note(f"{len(stacks):,} file(s), like {stacks[0]}, hold several pages. The first of each is used.")
    return found


def _scanned(sources: list[Any]) -> Iterator[ImageRef | str]:
    """What is learnt of a file is cached by its bytes, so that no later run decodes it for this."""
    with (
        ThreadPoolExecutor(min(_THREADS, cpu_count())) as pool,
        progress(len(sources), "Reading images", "image") as bar,
    ):
        for start in range(0, len(sources), _BATCH):
            batch, learnt = sources[start : start + _BATCH], dict[tuple[str, str], bytes]()
            keys = list(pool.map(file_key, batch))
            yield from pool.map(partial(_read, cache.fetch(_SECTION, keys), learnt), batch, keys)
            cache.keep(learnt)
            bar.update(len(batch))


def _is_file(source: Any) -> bool:
    return isinstance(source, str | os.PathLike) and not isinstance(source, ImageRef)


def file_key(source: Any) -> str:
    """A digest of a file's bytes. Empty for what is no file, or can't be opened."""
    if _is_file(source):
        with suppress(OSError, ValueError), open(source, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:32]
    return ""


def _read(
    known: dict[str, bytes], learnt: dict[tuple[str, str], bytes], source: Any, key: str
) -> ImageRef | str:
    """The reference, or why there is none."""
    try:
        if isinstance(source, ImageRef):
            return source
        if not _is_file(source):
            values = images.canonical(source)
            return ImageRef(images.digest_of(values), None, values, _extremes(values))
        if key not in known:
            values, has_pages = images.decode(Path(source).read_bytes())
            rows = np.atleast_3d(values[:: max(1, len(values) // 256)])
            roughness = (rows[:, 1:] != rows[:, :-1]).any(axis=2).mean() if rows.shape[1] > 1 else 1.0
            facts = [images.digest_of(values), _extremes(values), has_pages, roughness]
            known[key] = learnt[_SECTION, key] = json.dumps(facts).encode()
            learnt[_THUMBNAILS, str(facts[0])] = thumbnail_of(values).tobytes()
    except PIL.UnidentifiedImageError:
        return "damaged, or not a JPEG, PNG, BMP, TIFF, GIF, WebP or PPM image of a kind that Pillow reads"
    except Exception as problem:  # decoders raise many types for a damaged file
        return getattr(problem, "strerror", None) or str(problem) or type(problem).__name__
    digest, extremes, has_pages, roughness = json.loads(known[key])
    return ImageRef(
        digest, os.path.abspath(source), None, extremes and tuple(extremes), None, has_pages, roughness
    )


def _extremes(values: np.ndarray) -> tuple[float, float] | None:
    if values.dtype == np.uint8:
        return None
    finite = values[np.isfinite(values)] if values.dtype.kind == "f" else values
    return (finite.min().item(), finite.max().item()) if finite.size else (0.0, 0.0)
