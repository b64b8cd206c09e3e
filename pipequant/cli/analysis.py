"""`ec`, `choices`, `propagation`, `info`, `sql` and `macros`."""

from __future__ import annotations

import argparse
import json
from collections.abc import Iterator
from functools import partial
from typing import Any

import pipequant as pq
from pipequant.cli.options import (
    Commands,
    add_options,
    add_table_options,
    command,
    keywords,
    opened,
    table_command,
    table_options,
)
from pipequant.cli.output import as_text, emit, page, titled

_ROWS_SHOWN = 20
_TEXT_SHOWN = 160
_FIGURES = {
    "ec": ("show the error contribution (EC) of each step, algorithm and hyperparameter", ["curve", "seed"]),
    "choices": ("say which choice to take, and what each other one loses", ["given"]),
    "propagation": (
        "split each error contribution into its own part and the part that later steps add",
        ["seed"],
    ),
}


def register(commands: Commands) -> None:
    for name, (summary, own) in _FIGURES.items():
        parser = table_command(commands, name, summary, partial(_figures, name, own))
        add_options(parser, "level", "path", "by", "no_uncertainty", "details", *own)
    table_command(commands, "info", "describe a table: its steps and values, failed rows, and origin", _info)
    parser = table_command(
        commands, "sql", "run a DuckDB query, in which the table is called `results`", _sql
    )
    parser.add_argument("query", metavar="QUERY", help='as in "SELECT count(*) FROM results"')

    parser = command(
        commands, "macros", "export the SQL macros, for use in DuckDB without pipequant", _macros
    )
    add = parser.add_argument
    add("table", metavar="TABLE", nargs="?", help="a table to store beside them, as `results`")
    add("-o", "--out", metavar="FILE", help="FILE.sql or FILE.duckdb (default: print the script)")
    add("--examples", action="store_true", help="store the predictions and your data's rows too")
    add_options(parser, "force")
    add_table_options(parser)


def _figures(name: str, own: list[str], args: argparse.Namespace) -> None:
    asked = keywords(args, "level", "path", "by", "uncertainty", *own)
    if args.format == "text":
        from pipequant.cli.figures_text import answer

        print(answer(opened(args), name, asked, args.details))
    else:
        emit(getattr(pq, name)(opened(args), **asked), args.format)


def _sql(args: argparse.Namespace) -> None:
    rows = pq.sql(opened(args), args.query)
    if rows.width:
        emit(rows, args.format, lambda: as_text(rows, digits=6))


def _macros(args: argparse.Namespace) -> None:
    script = pq.macros(args.table, **keywords(args, "out", "force", "examples"), **table_options(args))
    if not args.out:
        print(script)


def _info(args: argparse.Namespace) -> None:
    found = pq.info(opened(args))
    text = page(
        titled("Space", found.space),
        titled("Datasets", found.datasets, 4, _ROWS_SHOWN),
        titled("Failures", found.failures, 4, _ROWS_SHOWN),
        "\n".join(["Origin", *_facts(found.origin, " ")]),
    )
    emit(found.datasets, args.format, lambda: text)


def _facts(facts: dict[str, Any], indent: str) -> Iterator[str]:
    for name, value in facts.items():
        if isinstance(value, dict) and value:
            yield f"{indent}{name}:"
            yield from _facts(value, f"{indent}  ")
        elif name == "summary":
            yield from (f"{indent}{line}" for line in value)
        else:
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            yield f"{indent}{name}: {text[:_TEXT_SHOWN]}{'...' if len(text) > _TEXT_SHOWN else ''}"
