"""Writes sections as one HTML file, for the report of a table or of a benchmark."""

from __future__ import annotations

import base64
import os
from collections.abc import Sequence
from pathlib import Path

import polars as pl
from jinja2 import Environment, PackageLoader, StrictUndefined

from pipequant import __version__
from pipequant.table.writing import check_output, replacing

File = str | os.PathLike[str]

_SIGNATURE = b'<meta name="generator" content="pipequant'


def check_page(out: File, force: bool, inputs: Sequence[object]) -> None:
    """An earlier report may be replaced, and any other file only with `force`."""
    page = Path(out).expanduser()
    if page.is_file():
        with page.open("rb") as opened:
            force = force or _SIGNATURE in opened.read(512)
    check_output(out, force=force, inputs=inputs)


def write_page(template: str, out: File, **values: object) -> Path:
    environment = Environment(
        loader=PackageLoader("pipequant.reporting"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "cell": cell,
        "base64": lambda content: base64.b64encode(content).decode(),
        "filled": filled,
    }
    page = environment.get_template(template).render(version=__version__, **values)
    with replacing(out) as scratch:
        scratch.write_text(page, encoding="utf-8")
    return Path(out).expanduser()


def filled(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.select(column for column in frame if column.count())


def cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if 1e3 <= abs(value) < 1e12 else f"{value:.4g}"
    if isinstance(value, int) and not isinstance(value, bool):
        return f"{value:,}"
    return "" if value is None else str(value)
