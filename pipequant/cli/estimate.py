"""`pipequant estimate` and `pipequant search`."""

import argparse
import os

import pipequant as pq
from pipequant.cli.grid import add_pipeline, add_run_options, data_of, run_options
from pipequant.cli.options import Commands, add_options, add_table_options, command, keywords, table_options
from pipequant.cli.output import emit
from pipequant.errors import PipequantError
from pipequant.notes import note
from pipequant.resources import shipped


def register(commands: Commands) -> None:
    parser = command(
        commands, "estimate", "estimate the error contributions without evaluating the whole grid", _estimate
    )
    parser.add_argument(
        "source", metavar="TABLE|PIPELINE", help="a table to replay or, with DATA, a pipeline to evaluate"
    )
    parser.add_argument("data", metavar="DATA", nargs="*", help="as for `pipequant grid`")
    parser.add_argument(
        "--precision", type=float, metavar="X", help="stop once no interval is wider than twice this"
    )
    parser.add_argument("--minutes", type=float, metavar="M", help="stop after this long")
    parser.add_argument(
        "--weigh-cost",
        action=argparse.BooleanOptionalAction,
        help="prefer what is quick to evaluate (default: for a pipeline, and with --minutes)",
    )
    parser.add_argument("-o", "--out", metavar="PARTIAL_TABLE", help="keep the rows that were evaluated")
    add_table_options(parser)
    add_options(
        parser,
        "format",
        budget="the most evaluations per dataset, each a configuration on all folds (default: 100, "
        "unless --precision or --minutes is given)",
    )
    _add_shared(parser)
    parser.set_defaults(default_of=parser.get_default)

    parser = command(
        commands,
        "search",
        "run a hyperparameter search on your data, and store its trials in a table",
        _search,
    )
    add_pipeline(parser)
    parser.add_argument(
        "--searcher",
        default="random",
        metavar="NAME",
        help="race, tpe, or any other of `pipequant replay` (default: random)",
    )
    parser.add_argument(
        "-o", "--out", required=True, metavar="TABLE", help="the Parquet file to fill or resume"
    )
    add_options(
        parser,
        "patience",
        "maximize",
        "minimize",
        "naive",
        metric="the score to search by (default: the loss)",
        budget="the most trials (default: the number of configurations, or 100 if there is a range)",
    )
    _add_shared(parser)


def _add_shared(parser: argparse.ArgumentParser) -> None:
    add_options(
        parser,
        "path",
        "propagation",
        seed="the seed of the searcher, splits and estimators (default: 0)",
        workers="how many trials are chosen at a time, to run in parallel (default: 2 to 8)",
    )
    add_run_options(parser)


def _estimate(args: argparse.Namespace) -> None:
    options, running = table_options(args), run_options(args)
    if args.data or (args.source.lower().endswith(".toml") and os.path.isfile(args.source)):
        if options["dataset"] or options["at"] is not None:
            raise PipequantError("--dataset and --at pick from a table. With a pipeline, leave them out.")
        options |= running
        if not args.out:
            note("Without -o the evaluations are not kept, so they can't be resumed or completed.")
    else:
        live = [name for name in running if getattr(args, name) != args.default_of(name)]
        built_in = (shipped("data") / f"{args.source}.toml").is_file() and not os.path.exists(args.source)
        if built_in or args.source.lower().endswith(".toml") or set(live) - {"force", "jobs"}:
            raise PipequantError("A pipeline is evaluated on data. Write: pipequant estimate PIPELINE DATA")
        options["force"] = args.force
    from pipequant.cli.estimate_text import estimate_text

    names = ("budget", "precision", "minutes", "weigh_cost", "path", "propagation", "workers", "seed", "out")
    figures = pq.estimate(args.source, data_of(args), **keywords(args, *names), **options)
    emit(figures, args.format, lambda: estimate_text(figures))


def _search(args: argparse.Namespace) -> None:
    plan = keywords(args, "searcher", "path", "budget", "patience", "propagation", "workers", "seed", "out")
    plan |= keywords(args, "metric", "maximize", "naive")
    pq.search(args.pipeline, data_of(args), **plan, **run_options(args))
