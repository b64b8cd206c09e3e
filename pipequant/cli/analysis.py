"""The commands that only read a table."""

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
    assignment,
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

    summary = "rank configurations, or compare two of them or two tables"
    parser = table_command(commands, "compare", summary, _compare)
    add = parser.add_argument
    # With nargs="?", argparse would refuse an option between TABLE and A.
    add(
        "a", metavar="[A]", help="an algorithm, a path, NAME=VALUE, or a configuration or its id"
    ).required = False
    add("b", metavar="[B]", help="what to compare A with").required = False
    add("--with", dest="other", metavar="OTHER_TABLE", help="show what changed from TABLE to this table")
    add("--cost", metavar="COLUMN", help="the column to weigh against the score (default: cost, or seconds)")
    add("--ensemble", action="store_true", help="select an ensemble, and show its gain over the best")
    add_options(
        parser,
        "threshold",
        "by",
        examples="list the examples on which A and B differ; without A and B, list likely wrong labels",
    )

    summary = "divide the gain from tuning among the components (Shapley values, fANOVA, ablation)"
    parser = table_command(commands, "importance", summary, _importance)
    add, measures = parser.add_argument, ("variance", "joint_ec", "shapley", "ablation")
    add("--measure", action="append", choices=measures, help="only this measure (repeatable)")
    text = "show what it costs to leave these steps or hyperparameters untuned together (repeatable)"
    add("--joint", action="append", metavar="COMPONENT", help=text)
    text = (
        "where the ablation starts, as in learner=svm or svm.C=1 (repeatable; default: the naive algorithms)"
    )
    add("--baseline", action="append", type=assignment, default=[], metavar="NAME=VALUE", help=text)
    add_options(parser, path="compare this path's hyperparameters (default: the steps)")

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
    add_options(parser, "force", examples="store the predictions and your data's rows too")
    add_table_options(parser)


def _figures(name: str, own: list[str], args: argparse.Namespace) -> None:
    asked = keywords(args, "level", "path", "by", "uncertainty", *own)
    if args.format == "text":
        from pipequant.cli.figures_text import answer

        print(answer(opened(args), name, asked, args.details))
    else:
        emit(getattr(pq, name)(opened(args), **asked), args.format)


def _compare(args: argparse.Namespace) -> None:
    from pipequant.analysis.predictions.changes import open_other
    from pipequant.analysis.predictions.threshold import Threshold
    from pipequant.cli import compare_text as text

    table = opened(args)
    other = args.other and open_other(table, args.other, where=args.where, **table_options(args))
    asked = keywords(args, "a", "b", "cost", "by", "examples", "ensemble", "threshold")
    found = pq.compare(table, other=other, **asked)

    def worded() -> str:
        if args.threshold:
            return str(Threshold(**found.row(0, named=True)))
        if args.other:
            return text.changes(table, other, found)
        if args.a:
            return text.examples(found) if args.examples else text.pair(table, found, args.a, args.b)
        if args.examples or args.ensemble:
            return text.suspects(found) if args.examples else text.ensemble(found)
        if args.by == "dataset":
            return page(*(text.leaderboard(table, own, args.cost) for own in found.partition_by("dataset")))
        return text.slices(table, found, args.by) if args.by else text.leaderboard(table, found, args.cost)

    emit(found, args.format, worded)


def _importance(args: argparse.Namespace) -> None:
    from pipequant.cli.importance_text import importance_text

    table = opened(args)
    rows = pq.importance(table, baseline=dict(args.baseline), **keywords(args, "path", "measure", "joint"))
    emit(rows, args.format, lambda: importance_text(table, rows))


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
