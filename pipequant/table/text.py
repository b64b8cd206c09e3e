"""Reads a text file of limited size as UTF-8."""

import re
from contextlib import suppress
from pathlib import Path

from pipequant.errors import PipequantError

MAX_TEXT_BYTES = 2 << 30

_BINARY = re.compile(rb"\0\0\0\0|^(\x80[\x02-\x05]|\x1f\x8b|\x89PNG|\xff\xd8\xff|%PDF)")


def read_text(file: Path, limit: int = MAX_TEXT_BYTES) -> bytes:
    """A text file's content as UTF-8, without a byte-order mark."""
    check_size(file, limit)
    with file.open("rb") as opened:
        content = None if _BINARY.search(opened.read(4096)) else as_utf8(file.read_bytes())
    if content is None:
        raise PipequantError(
            f"{file} is not text in UTF-8, UTF-16 or Windows-1252, nor an Excel or Parquet file. "
            "Unpack it if it is compressed, or save it as CSV in UTF-8."
        )
    content = content.removeprefix(b"\xef\xbb\xbf")
    if not content or content.isspace():
        raise PipequantError(f"{file} is empty. Export it again.")
    return content


def as_utf8(raw: bytes) -> bytes | None:
    with suppress(UnicodeDecodeError):
        if raw[1:2] != b"\0" and (raw.isascii() or raw.decode()):  # a zero there is UTF-16
            return raw
    from charset_normalizer import from_bytes

    found = from_bytes(raw, cp_isolation=["utf_16", "utf_16_le", "cp1252"], threshold=10).best()
    return None if found is None else str(found).encode()


def check_size(file: Path, limit: int) -> None:
    if (size := file.stat().st_size) > limit:
        raise PipequantError(
            f"{file} has {size >> 20:,} MiB, and the limit for its kind is {limit >> 20:,} MiB. "
            "Convert it to Parquet, or split it."
        )
