"""Reads the tables of a Markdown file, as GitHub would show them."""

from __future__ import annotations

import re
from pathlib import Path

import polars as pl

from pipequant.errors import PipequantError, Question, unknown

RULE = re.compile(rb"(?m)^ *\|? *(?::-+|-{2,}|-+(?=:)|(?<=\|)-(?=\|)):? *(\| *:?-+:? *)+\|? *$")
"""The line below a table's header, such as `|---|---|`."""


def read_markdown(content: bytes, file: Path, sheet: str | None) -> tuple[list[str], pl.DataFrame]:
    """The header and rows of the file's only table, or of that which `sheet` names by its heading or number."""
    tables = _tables(content.decode())
    if not tables:
        raise PipequantError(f"In {file}, the table's header and the rule below it differ in their columns.")
    if sheet is None and len(tables) > 1:
        ways = [(f"For the one of {', '.join(rows[0])}", {"sheet": name}) for name, rows in tables.items()]
        raise Question(f"{file} holds {len(tables)} tables. Which is meant?", ways)
    numbered = {str(number): rows for number, rows in enumerate(tables.values(), 1)}
    chosen = (numbered | tables).get(sheet) if sheet else numbered["1"]
    if chosen is None:
        raise PipequantError(f"{file}: {unknown('table', sheet, tables)}")
    names, *rows = chosen
    return names, pl.DataFrame(rows, {str(place): pl.String for place in range(len(names))}, orient="row")


def _tables(text: str) -> dict[str, list[list[str]]]:
    """Each table's rows, by the heading above it, or by its number if it has none of its own."""
    from markdown_it import MarkdownIt

    tables: dict[str, list[list[str]]] = {}
    rows: list[list[str]] = []
    heading, previous = "", ""
    for token in MarkdownIt("js-default").disable("code").parse(text):
        words = "".join(child.content for child in token.children or ())
        if previous == "heading_open":
            heading = words
        elif previous in ("th_open", "td_open"):
            rows[-1].append(re.sub(r"</?[biu]>", "", words).strip())
        elif token.type == "tr_open":
            rows.append([])
        elif token.type == "table_open":
            rows = tables[heading if heading and heading not in tables else str(len(tables) + 1)] = []
        previous = token.type
    return tables
