"""`ec`, `choices`, `propagation`, `info`, `sql` and `macros`."""

from __future__ import annotations

import argparse
import json
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import pipequant as pq
from pipequant.cli.options import (
    Commands,
    add_options,
    add_table,
    add_table_options,
    command,
    keywords,
    opened,
    table_options,
)
from pipequant.cli.output import as_text, emit

if TYPE_CHECKING:
    import polars as pl

    from pipequant.analysis.overview import Info

_ROWS_SHOWN = 20
_TEXT_SHOWN = 160


def register(commands: Commands) -> None:
    summary = "show the error contribution (EC) of each step, algorithm and hyperparameter"
    parser = _figures_command(commands, "ec", summary, _ec)
    text = "show the EC at every epoch, and from which one the ranking stays the same"
    parser.add_argument("--curve", action="store_true", help=text)
    add_options(parser, "seed")
    parser = _figures_command(
        commands, "choices", "say which choice to take, and what each other one loses", _choices
    )
    parser.add_argument(
        "--given", metavar="STEP", help="compare within each choice of this step or hyperparameter"
    )
    summary = "split each error contribution into its own part and the part that later steps add"
    add_options(_figures_command(commands, "propagation", summary, _propagation), "seed")
    _reading(commands, "info", "describe a table: its steps and values, failed rows, and origin", _info)
    parser = _reading(commands, "sql", "run a DuckDB query, in which the table is called `results`", _sql)
    parser.add_argument("query", metavar="QUERY", help='as in "SELECT count(*) FROM results"')

    parser = command(
        commands, "macros", "export the SQL macros, for use in DuckDB without pipequant", _macros
    )
    parser.add_argument(
        "table", metavar="TABLE", nargs="?", help="a table to store beside them, as `results`"
    )
    parser.add_argument(
        "-o", "--out", metavar="FILE", help="FILE.sql or FILE.duckdb (default: print the script)"
    )
    parser.add_argument("--force", action="store_true", help="replace FILE")
    parser.add_argument(
        "--examples", action="store_true", help="store the predictions and your data's rows too"
    )
    add_table_options(parser)


def _reading(commands: Commands, name: str, summary: str, run: Any) -> argparse.ArgumentParser:
    parser = command(commands, name, summary, run)
    add_table(parser)
    add_options(parser, "where", "format")
    return parser


def _figures_command(commands: Commands, name: str, summary: str, run: Any) -> argparse.ArgumentParser:
    parser = _reading(commands, name, summary, run)
    add_options(parser, "level", "path", "by", "no_uncertainty")
    parser.add_argument("--details", action="store_true", help="print the other paths too, not only the best")
    return parser


def _answer(
    args: argparse.Namespace, analyse: Callable[..., pl.DataFrame], words: Callable[..., str]
) -> None:
    """Text that nothing narrows shows only the steps and the best path, and computes no more."""
    import polars as pl

    from pipequant.analysis.summary import main_scope, with_scores

    table, scopes = opened(args), [keywords(args, "level", "path")]
    analyse = partial(analyse, uncertainty=args.uncertainty, by=args.by)
    if args.format != "text":
        emit(analyse(table, **scopes[0]), args.format)
        return
    table, left_out = with_scores(table)
    if not (args.level or args.path or args.details or table.metadata.is_runs):
        in_parts = args.by or getattr(args, "curve", None) or getattr(args, "given", None)
        scopes = main_scope(table)[:1] if in_parts else main_scope(table)
        if not in_parts and "path" not in scopes[-1] and table.configuration_columns != table.steps:
            pq.ec(table, uncertainty=False)  # only a pass over all levels checks the hyperparameters' columns
    frames = [
        analyse(table, **scope) for scope in reversed(scopes)
    ]  # the pass for a path serves the steps too
    figures = pl.concat(reversed(frames))
    print(*left_out, words(table, figures, by=args.by), sep="\n")


def _ec(args: argparse.Namespace) -> None:
    from pipequant.cli.figures_text import figures_text

    _answer(args, partial(pq.ec, seed=args.seed, curve=args.curve), partial(figures_text, path=args.path))


def _propagation(args: argparse.Namespace) -> None:
    from pipequant.cli.figures_text import figures_text

    _answer(args, partial(pq.propagation, seed=args.seed), partial(figures_text, path=args.path))


def _choices(args: argparse.Namespace) -> None:
    from pipequant.cli.figures_text import choices_text

    _answer(args, partial(pq.choices, given=args.given), partial(choices_text, given=args.given))


def _sql(args: argparse.Namespace) -> None:
    rows = pq.sql(args.table, args.query, where=args.where, **table_options(args))
    if rows.width:
        emit(rows, args.format, lambda: as_text(rows, digits=6))


def _macros(args: argparse.Namespace) -> None:
    script = pq.macros(
        args.table, out=args.out, force=args.force, examples=args.examples, **table_options(args)
    )
    if not args.out:
        print(script)


def _info(args: argparse.Namespace) -> None:
    found = pq.info(opened(args))
    emit(found.datasets, args.format, lambda: _info_text(found))


def _info_text(found: Info) -> str:
    blocks = [f"Space\n{as_text(found.space)}"]
    for title, rows in (("Datasets", found.datasets), ("Failures", found.failures)):
        if len(rows):
            more = f"\n ... and {len(rows) - _ROWS_SHOWN:,} more" if len(rows) > _ROWS_SHOWN else ""
            blocks.append(f"{title}\n{as_text(rows.head(_ROWS_SHOWN))}{more}")
    return "\n\n".join([*blocks, "\n".join(["Origin", *_facts(found.origin, " ")])])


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
