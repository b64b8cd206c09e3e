"""`pipequant import`."""

import argparse

from pipequant.cli.options import Commands, add_naive, command


def register(commands: Commands) -> None:
    parser = command(commands, "import", "make a table of a search log or of any table of factors", run)
    add = parser.add_argument
    add(
        "file",
        metavar="FILE",
        help="a log of scikit-learn, Optuna, SMAC, MLflow, W&B or Ray Tune, or a sheet",
    )
    add(
        "-o",
        "--out",
        metavar="TABLE",
        help="the Parquet file to write; without it, only say what is understood",
    )
    add("--force", action="store_true", help="replace a file that is not an earlier import")
    add("--metric", metavar="COLUMN", help="the result to analyse")
    add("--maximize", action="store_true", default=None, help="higher is better")
    add("--minimize", action="store_false", dest="maximize", default=None, help="lower is better")
    for flag, keyword, meaning in (
        ("--step", "steps", "a column that chooses an algorithm, in pipeline order"),
        ("--hyperparameter", "hyperparameters", "a column that is a setting, but no step"),
        ("--ignore", "ignore", "a column to leave out"),
    ):
        add(flag, action="append", dest=keyword, metavar="COLUMN", help=f"{meaning} (repeatable)")
    add_naive(parser)
    add("--fold", metavar="COLUMN", help="the column that numbers folds or replicates")
    add("--dataset", metavar="COLUMN", help="the column that names datasets")
    add("--name", help="the dataset's name, where no column gives it (default: the file's)")
    add(
        "--budget",
        metavar="[COLUMN=]VALUE",
        help="the budget to compare at, `all`, or the column that holds it",
    )
    add(
        "--repeats",
        choices=("mean", "best", "last"),
        help="what counts of a configuration that was run again",
    )
    add("--bins", type=int, metavar="N", help="bins per continuous hyperparameter; 0 keeps every value")
    add("--study", metavar="NAME", help="the Optuna study, where the file holds several")
    add("--sheet", metavar="NAME", help="the workbook's sheet (default: the largest)")


def run(args: argparse.Namespace) -> None:
    from pipequant.importers.importing import ImportOptions, convert
    from pipequant.notes import note

    options = {name: getattr(args, name) for name in ImportOptions.__annotations__} | {
        "naive": dict(args.naive)
    }
    _, metadata = convert(args.file, args.out, args.force, options)  # type: ignore[arg-type]
    print("\n".join(getattr(metadata.origin, "summary", ())))
    note(
        f"Wrote {args.out}. Next: pipequant ec {args.out}"
        if args.out
        else "Nothing was written: add -o TABLE."
    )
