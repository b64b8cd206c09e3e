"""`pipequant import`."""

import argparse

from pipequant.cli.options import Commands, add_options, command, keywords


def register(commands: Commands) -> None:
    parser = command(
        commands, "import", "convert a search log or a sheet of experimental results into a table", run
    )
    add = parser.add_argument
    add(
        "file",
        metavar="FILE",
        help="a log of a tuner or tracker (such as Optuna or MLflow), of Inspect, lm-eval or promptfoo, or a sheet",
    )
    add(
        "-o",
        "--out",
        metavar="TABLE",
        help="the Parquet file to write; without it, only print how the file is read",
    )
    add_options(
        parser,
        "maximize",
        "minimize",
        "naive",
        "fold_kind",
        force="replace a file that is not an earlier import",
        metric="the result to analyse",
    )
    for flag, keyword, meaning in (
        ("--step", "steps", "a column that chooses an algorithm, in pipeline order"),
        ("--hyperparameter", "hyperparameters", "a column that is a setting, but no step"),
        ("--ignore", "ignore", "a column to leave out"),
        ("--fold", "fold", "a column that names folds, repeats or examples"),
        ("--dataset", "dataset", "a column that names datasets"),
    ):
        add(flag, action="append", dest=keyword, metavar="COLUMN", help=f"{meaning} (repeatable)")
    add(
        "--wide",
        metavar="NAME",
        help="the sheet has one column of results per choice; NAME says what these columns are: a step "
        "such as `method`, or `fold` or `dataset`",
    )
    add(
        "--long",
        metavar="NAMES=VALUES",
        help="the sheet has one row per metric; give the column of metric names and the column of values",
    )
    add(
        "--fidelity",
        nargs="?",
        const=True,
        metavar="COLUMN",
        help="keep the rows of every epoch or budget (default: the log's own column)",
    )
    add("--name", help="the dataset's name, where no column gives it (default: the file's)")
    add(
        "--budget",
        metavar="[COLUMN=]VALUE",
        help="compare trials at this training budget, as in epochs=10; `all` takes each at its largest",
    )
    add(
        "--repeats",
        choices=("mean", "best", "last", "folds"),
        help="which result counts if a configuration was run more than once; `folds` keeps them all, "
        "which gives intervals",
    )
    add("--bins", type=int, metavar="N", help="bins per continuous hyperparameter; 0 keeps every value")
    add("--study", metavar="NAME", help="the Optuna study or MLflow experiment, where there are several")
    add("--unpickle", action="store_true", help="load a pickled search that you trust; a pickle can run code")
    add("--sheet", metavar="NAME", help="a workbook's sheet, or a Markdown table's heading or number")


def run(args: argparse.Namespace) -> None:
    from pipequant.importers.importing import ImportOptions, convert, source_path
    from pipequant.notes import note

    options = keywords(args, *ImportOptions.__annotations__)
    _, metadata = convert(args.file, source_path(args.file), options, args.out, force=args.force)  # type: ignore[arg-type]
    print("\n".join(getattr(metadata.origin, "summary", ())))
    note(
        f"Wrote {args.out}. Next: pipequant ec {args.out}"
        if args.out
        else "Nothing was written: add -o TABLE."
    )
