"""`pipequant replay` and `pipequant benchmark`."""

import argparse
from shlex import quote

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

_SEARCHERS = (
    "grid, random, uniform, smac, tpe, evolution, nsga2, estimate; halving, hyperband, asha, race, smac_mf; "
    "optuna:Sampler, optuna:Pruner, optuna:Sampler+Pruner; or your own as module:Class or file.py:Class (repeatable)"
)
_FRAMES = ("summary", "curves", "figures", "outcomes", "ranks", "dataset_curves", "front")
_SETTINGS = ("path", "runs", "budget", "patience", "seed", "propagation", "workers", "objectives")


def register(commands: Commands) -> None:
    summary = "simulate hyperparameter searches by looking their trials up in a finished grid"
    parser = command(commands, "replay", summary, _replay)
    add_table(parser)
    parser.add_argument("--searcher", action="append", required=True, metavar="NAME", help=_SEARCHERS)
    parser.add_argument("-o", "--out", required=True, metavar="RUNS", help="the Parquet file to write")
    _add_run_options(parser)
    add_options(parser, "propagation")

    summary = "compare how well searchers find the best configuration and estimate EC"
    parser = command(commands, "benchmark", summary, _benchmark)
    add = parser.add_argument
    add(
        "table", metavar="TABLE", nargs="+", help="finished grids, `suite` for 36 shipped ones, or saved runs"
    )
    add_table_options(parser)
    add("--searcher", action="append", metavar="NAME", help=f"{_SEARCHERS}; default: random and smac")
    _add_run_options(parser)
    text = "search all paths, one path (--path, or each table's largest), or both (the suite's default)"
    add("--mode", choices=("cash", "hpo", "both"), type=str.lower, help=text)
    text = "also judge propagation figures (default: if the table has naive algorithms; not for the suite)"
    add("--propagation", action=argparse.BooleanOptionalAction, help=text)
    add("-o", "--out", metavar="RUNS", help="save the runs to this Parquet file")
    add("--show", choices=_FRAMES, help="print this table of results instead of the summary in words")
    add("--report", metavar="FILE", help="write the figures and tests as one HTML file")
    add("--figures", metavar="FOLDER", help="write each figure there, as PDF and SVG")
    add_options(parser, "format")


def _add_run_options(parser: argparse.ArgumentParser) -> None:
    add_options(
        parser,
        "patience",
        runs="runs per dataset and searcher (default: 5)",
        budget="the most trials of a run (default: the number of configurations searched)",
        workers="trials that overlap in simulated time (default: 1)",
    )
    parser.set_defaults(workers=1)
    text = "an objective beside the metric, such as seconds; may end in :max or :min (repeatable)"
    parser.add_argument(
        "--objective", action="append", default=[], dest="objectives", metavar="COLUMN", help=text
    )
    add_options(parser, "path", "seed", "jobs", force="replace the output file even if it holds no runs")


def _replay(args: argparse.Namespace) -> None:
    runs = pq.replay(opened(args), args.searcher, **keywords(args, *_SETTINGS, "jobs", "out", "force"))
    print(
        f"Wrote {len(runs):,} trials to {args.out}. For each run's estimates: pipequant ec {quote(args.out)}"
    )


def _benchmark(args: argparse.Namespace) -> None:
    if args.report or args.figures:
        from pipequant.reporting import benchmark_report

        benchmark_report.check_targets(args.report, args.figures, args.force, [*args.table, args.out])
    options = keywords(args, *_SETTINGS, "mode", "jobs") | table_options(args)
    result = pq.benchmark(args.table, args.searcher, out=args.out, force=args.force, **options)
    frame = getattr(result, args.show or "summary")
    emit(frame, args.format, None if args.show else lambda: f"{result}\n\n{as_text(result.overview, 3)}")
    if args.report:
        benchmark_report.write_report(result, args.report, force=args.force)
    if args.figures:
        benchmark_report.write_figures(result, args.figures)
