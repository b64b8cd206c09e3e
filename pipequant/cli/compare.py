"""`pipequant compare`."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING, cast

import pipequant as pq
from pipequant.cli.options import Commands, add_options, add_table, command, keywords, opened, table_options
from pipequant.cli.output import emit

if TYPE_CHECKING:
    from pipequant.table.reading import TableOptions


def register(commands: Commands) -> None:
    parser = command(
        commands, "compare", "rank configurations, or compare two of them or two tables", _compare
    )
    add_table(parser)
    add = parser.add_argument
    # With nargs="?", argparse would refuse an option between TABLE and A.
    add(
        "a", metavar="[A]", help="an algorithm, a path, NAME=VALUE, or a configuration or its id"
    ).required = False
    add("b", metavar="[B]", help="what to compare A with").required = False
    add("--with", dest="other", metavar="OTHER_TABLE", help="show what changed from TABLE to this table")
    add("--cost", metavar="COLUMN", help="the column to weigh against the score (default: cost, or seconds)")
    add(
        "--examples",
        action="store_true",
        help="list the examples on which A and B differ; without A and B, list likely wrong labels",
    )
    add(
        "--ensemble",
        action="store_true",
        help="select an ensemble, and show its gain over the best configuration",
    )
    add_options(parser, "threshold", "by", "where", "format")


def _compare(args: argparse.Namespace) -> None:
    from pipequant.analysis.predictions.threshold import Threshold
    from pipequant.cli import compare_text as text

    table, asked = opened(args), keywords(args, "cost", "by", "examples", "ensemble", "threshold")
    if args.other:
        from pipequant.analysis.predictions.changes import open_other

        options = cast("TableOptions", table_options(args) | {"where": args.where})
        asked["other"] = open_other(table, args.other, options)
    found = pq.compare(table, args.a, args.b, **asked)

    def worded() -> str:
        if args.threshold:
            return str(Threshold(**found.row(0, named=True)))
        if args.other:
            return text.changes(table, asked["other"], found)
        if args.a:
            return text.examples(found) if args.examples else text.pair(table, found, args.a, args.b)
        if args.examples or args.ensemble:
            return text.suspects(found) if args.examples else text.ensemble(found)
        if args.by == "dataset":
            return "\n\n".join(
                text.leaderboard(table, own, args.cost) for own in found.partition_by("dataset")
            )
        return text.slices(table, found, args.by) if args.by else text.leaderboard(table, found, args.cost)

    emit(found, args.format, worded)
