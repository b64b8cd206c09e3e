"""`pipequant grid`, and the options of every command that evaluates a pipeline on data."""

import argparse
import sys
from typing import Any

from pipequant.cli.options import Commands, add_options, command, keywords
from pipequant.errors import PipequantError

_KEYWORDS = """target groups drop keep missing sample_weight name cv test_size test scoring repeats jobs scheduler
    timeout predictions version retry prune force per_example concurrency retries max_cost time_order near_copies"""
_ANY_SCORED = "FROM results WHERE failure IS NULL LIMIT 1"


def register(commands: Commands) -> None:
    parser = command(
        commands, "grid", "evaluate every configuration of a pipeline, and store the scores in a table", _grid
    )
    add_pipeline(parser)
    parser.add_argument("-o", "--out", metavar="TABLE", help="the Parquet file to fill or to resume")
    parser.add_argument(
        "--print", action="store_true", help="print the pipeline's file, to copy a built-in one"
    )
    parser.add_argument("--dry-run", action="store_true", help="only count the fits and estimate their time")
    add_options(
        parser,
        "naive",
        seed="the seed of the splits and estimators (default: 0)",
        maximize="for functions: a higher objective is better",
        minimize="for functions: a lower objective is better",
    )
    add_run_options(parser)


def add_pipeline(parser: argparse.ArgumentParser) -> None:
    """PIPELINE and DATA; `data_of` collects the second."""
    parser.add_argument(
        "pipeline",
        metavar="PIPELINE",
        help="a TOML file, or a built-in pipeline such as tabular, tabular-regression, text or pretrained",
    )
    parser.add_argument(
        "data",
        metavar="DATA",
        nargs="*",
        help="a folder with one subfolder per class, or a CSV, Parquet or Excel file",
    )


def data_of(args: argparse.Namespace) -> str | list[str] | None:
    return args.data[0] if len(args.data) == 1 else args.data or None


def add_run_options(parser: argparse.ArgumentParser) -> None:
    """`run_options` collects them."""
    add = parser.add_argument_group("data and splits").add_argument
    add("--target", action="append", metavar="COLUMN", help="the column to predict (repeatable)")
    add(
        "--groups",
        metavar="COLUMN",
        help="keep rows with the same value here, such as a patient's id, on one side of every split; for "
        "files, give `folder` or a regular expression that captures the id; `none` means no groups",
    )
    add(
        "--drop", action="append", metavar="COLUMN", help="leave this column out of the features (repeatable)"
    )
    add(
        "--keep",
        action="append",
        metavar="COLUMN",
        help="use this column as a feature even if it looks like an id or holds stray cells (repeatable)",
    )
    add("--missing", action="append", metavar="WORD", help="read this word as a missing value (repeatable)")
    add("--sample-weight", metavar="COLUMN", help="the column with each row's weight in fits and scores")
    add("--name", action="append", help="the dataset's name in the table (once per dataset)")
    add("--cv", type=int, metavar="N", help="the number of folds (default: 5)")
    add(
        "--test-size",
        type=float,
        metavar="SHARE",
        help="the share of the rows to set aside for testing (default: 0.2)",
    )
    add("--test", metavar="DATA", help="a test set of your own, in place of --test-size")
    add(
        "--time-order",
        action="store_true",
        default=None,
        help="the rows are sorted from old to new, so train on earlier rows and score on later ones",
    )
    add(
        "--no-near-copies",
        action="store_false",
        dest="near_copies",
        default=None,
        help="keep only exact copies of rows and images on one side of every split",
    )
    add(
        "--scoring",
        action="append",
        metavar="NAME",
        help="add a scikit-learn scorer; the first becomes the main score (repeatable)",
    )
    add = parser.add_argument_group("running").add_argument
    add("--repeats", type=int, metavar="N", help="run a pipeline of functions under N seeds")
    add(
        "--jobs",
        type=int,
        metavar="N",
        help="worker processes; 1 works in this process (default: one per core)",
    )
    add("--scheduler", metavar="ADDRESS", help="run on this Dask scheduler's workers")
    add("--timeout", type=float, metavar="SECONDS", help="the time limit for one configuration on one fold")
    add(
        "--predictions",
        type=float,
        metavar="MB",
        help="disk space for each dataset's predictions; 0 keeps none (default: 1000)",
    )
    add(
        "--version",
        metavar="TAG",
        help="keep the stored results of your own code, unchecked and through edits, until TAG changes",
    )
    add("--retry", action="store_true", help="compute failed rows again")
    add(
        "--prune",
        action="store_true",
        help="drop stored rows that no longer match the pipeline or data, and keep the rest",
    )
    add("--force", action="store_true", help="discard the stored table and compute everything again")
    add = parser.add_argument_group("functions, one example at a time").add_argument
    add("--per-example", action="store_true", default=None, help="call each step once for each example")
    add("--concurrency", type=int, metavar="N", help="the most calls under way at once (default: 1)")
    add("--retries", type=int, metavar="N", help="further tries of a call that fails (default: 3)")
    add("--max-cost", type=float, metavar="AMOUNT", help="stop once this run has spent so much")


def run_options(args: argparse.Namespace) -> dict[str, Any]:
    """Keywords of `RunOptions`. Those that were not given are None."""
    return keywords(args, *_KEYWORDS.split())


def _grid(args: argparse.Namespace) -> None:
    if args.print:
        from pipequant.evaluators.files import find_file

        sys.stdout.buffer.write(find_file(args.pipeline).read_bytes())
        return
    if not (args.out or args.dry_run):
        raise PipequantError("Name the table to fill with -o, as in: -o results.parquet")
    from pipequant.studies.grid import grid

    data, options = data_of(args), run_options(args) | keywords(args, "naive", "seed", "out", "maximize")
    if args.dry_run:
        print(grid(args.pipeline, data, dry_run=True, **options))
    elif grid(args.pipeline, data, **options).query(_ANY_SCORED).is_empty():
        raise PipequantError("Every row failed. Mend the cause named above, and run again with --retry.")
