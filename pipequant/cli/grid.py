"""`pipequant grid`, and the options of every command that evaluates a pipeline on data."""

import argparse
from typing import Any

from pipequant.cli.options import Commands, add_naive, command
from pipequant.errors import PipequantError


def register(commands: Commands) -> None:
    parser = command(commands, "grid", "evaluate every configuration of a pipeline into a table", _grid)
    parser.add_argument("pipeline", metavar="PIPELINE", help="a pipeline file or a built-in name")
    parser.add_argument(
        "data", metavar="DATA", nargs="+", help="folders of classes, or CSV, Parquet or Excel files"
    )
    parser.add_argument("-o", "--out", metavar="TABLE", help="the Parquet file to fill or to resume")
    parser.add_argument("--dry-run", action="store_true", help="count the rows and estimate the time")
    parser.add_argument(
        "--seed", type=int, default=0, metavar="N", help="for splits and estimators (default: 0)"
    )
    add_naive(parser)
    add_run_options(parser)


def add_run_options(parser: argparse.ArgumentParser) -> None:
    """`run_options` collects them."""
    add = parser.add_argument_group("data and splits").add_argument
    add("--target", metavar="COLUMN", help="the column to predict")
    add(
        "--groups",
        metavar="COLUMN",
        help="rows that share its value stay on one side of every split; or `folder`, or `none`",
    )
    add("--name", action="append", help="the dataset's name in the table (once per dataset)")
    add("--cv", type=int, default=5, metavar="N", help="the number of folds (default: 5)")
    add(
        "--test-size",
        type=float,
        default=0.2,
        metavar="SHARE",
        help="set aside as the test set (default: 0.2)",
    )
    add("--time-order", action="store_true", help="rows run from old to new: always predict later ones")
    add("--scoring", action="append", metavar="NAME", help="a further scikit-learn scorer (repeatable)")
    add = parser.add_argument_group("running").add_argument
    add("--jobs", type=int, default=-1, metavar="N", help="worker processes (default: one per core)")
    add("--scheduler", metavar="ADDRESS", help="run on this Dask scheduler's workers")
    add("--timeout", type=float, metavar="SECONDS", help="the limit for one configuration on one fold")
    add("--retry", action="store_true", help="compute failed rows again")
    add("--prune", action="store_true", help="drop the stored rows that no longer fit, and keep the rest")
    add("--force", action="store_true", help="replace the table")


def run_options(args: argparse.Namespace) -> dict[str, Any]:
    """Keywords of `RunOptions`."""
    names = ["target", "groups", "name", "cv", "test_size", "scoring"]
    names += ["jobs", "scheduler", "timeout", "retry", "prune", "force"]
    options = {name: getattr(args, name) for name in names}
    if args.time_order and args.cv >= 2:
        from sklearn.model_selection import TimeSeriesSplit

        options["cv"] = TimeSeriesSplit(args.cv)
    return options


def _grid(args: argparse.Namespace) -> int:
    if not (args.out or args.dry_run):
        raise PipequantError("Name the table to fill with -o, as in: -o results.parquet")
    from pipequant.studies.grid import grid

    options: Any = run_options(args) | {"naive": dict(args.naive) or None, "seed": args.seed, "out": args.out}
    if args.dry_run:
        print(grid(args.pipeline, args.data, dry_run=True, **options))
    elif (
        grid(args.pipeline, args.data, **options)
        .query("FROM results WHERE failure IS NULL LIMIT 1")
        .is_empty()
    ):
        raise PipequantError("Every row failed. Mend the cause named above, and run again with --retry.")
    return 0
