"""`pipequant report`."""

import argparse

import pipequant as pq
from pipequant.cli.options import Commands, add_options, add_table, command, keywords, table_options


def register(commands: Commands) -> None:
    parser = command(commands, "report", "write the findings and figures as one HTML file", _run)
    add_table(parser)
    add = parser.add_argument
    add("data", metavar="DATA", nargs="?", help="the data, for learning curves and mistakes")
    add("-o", "--out", default="report.html", metavar="FILE", help="default: report.html")
    add("--pipeline", help="with DATA: the pipeline's file, if it uses your own code")
    add("--title", help="the page's heading (default: the dataset's name)")
    add(
        "--searcher",
        action="append",
        metavar="NAME",
        help="a searcher to compare (repeatable; default: random)",
    )
    add("--runs", type=int, default=5, metavar="N", help="runs of each searcher; 0 skips them (default: 5)")
    add_options(parser, "where", "target_error", "seed", "jobs")
    add_options(
        parser,
        force="replace FILE even if it is not a report",
        by="the column of the examples to slice by (default: up to three that have few values)",
        path="the path to open with, and to replay searches on",
    )


def _run(args: argparse.Namespace) -> None:
    options = keywords(args, "where", "path", "by", "pipeline", "runs", "target_error", "seed", "jobs")
    options |= keywords(args, "out", "force", "title") | table_options(args)
    print(pq.report(args.table, args.data, searchers=args.searcher or ["random"], **options))
