"""One input's features as the cache holds them, and features that are handed to a process ready-made."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

import numpy as np

_HEADER = struct.Struct("<dIc")


class Entry(NamedTuple):
    features: np.ndarray
    seconds: float
    """What computing them took."""
    checksum: int = 0
    """Of the pixels that the extractor was given, if the user's steps made them."""

    def to_bytes(self) -> bytes:
        values = self.features.astype(self.features.dtype.newbyteorder("<"))
        header = _HEADER.pack(self.seconds, self.checksum, values.dtype.char.encode())
        return header + values.tobytes()

    @classmethod
    def from_bytes(cls, stored: bytes) -> Entry:
        *fields, dtype = _HEADER.unpack_from(stored)
        return cls(np.frombuffer(stored, f"<{dtype.decode()}", offset=_HEADER.size), *fields)

    def agrees_with(self, features: np.ndarray) -> bool:
        """Up to rounding."""
        if features.shape != self.features.shape:
            return False
        largest = np.abs(features[np.isfinite(features)]).max(initial=0)
        rounding = 1e-5 * largest if features.dtype == np.float32 else 0
        return np.allclose(self.features, features, rtol=1e-9, atol=rounding, equal_nan=True)


Entries = dict[str, dict[str, Entry]]
"""By the cache's section and the input's key."""

in_memory: ContextVar[Entries | None] = ContextVar("in_memory", default=None)


@contextmanager
def remembered(entries: Entries) -> Iterator[None]:
    """Meanwhile, extractors take these entries on trust, ahead of the cache, and add what else they get."""
    token = in_memory.set(entries)
    try:
        yield
    finally:
        in_memory.reset(token)
