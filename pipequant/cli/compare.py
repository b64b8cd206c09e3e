"""`pipequant compare`."""

import argparse

import pipequant as pq
from pipequant.cli.options import Commands, add_options, keywords, opened, table_command, table_options
from pipequant.cli.output import emit, page


def register(commands: Commands) -> None:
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
    add(
        "--examples",
        action="store_true",
        help="list the examples on which A and B differ; without A and B, list likely wrong labels",
    )
    add("--ensemble", action="store_true", help="select an ensemble, and show its gain over the best")
    add_options(parser, "threshold", "by")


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
