"""`pipequant predict`, and the options that name a configuration and its data."""

import argparse
from pathlib import Path
from typing import Any

from pipequant.cli.options import (
    Commands,
    add_options,
    add_table,
    assignment,
    command,
    keywords,
    table_options,
)
from pipequant.cli.output import emit
from pipequant.errors import PipequantError


def register(commands: Commands) -> None:
    parser = command(
        commands, "predict", "label new data with the best configuration, or give its final score", _predict
    )
    add_table(parser)
    parser.add_argument("data", metavar="DATA", help="the labelled data to fit on")
    add = parser.add_argument
    summary = "files or folders to label; leave them out for the final score on the test rows"
    # With nargs="*", argparse would refuse an option between DATA and NEW.
    add("new", metavar="NEW", nargs="+", type=Path, help=summary).required = False
    add("--ensemble", action="store_true", help="fit an ensemble of configurations instead of the best one")
    add(
        "--score",
        action="store_true",
        help="print the score on NEW, which must have labels, instead of the predictions",
    )
    add("--id", dest="id_column", metavar="COLUMN", help="a column of NEW to carry through to the output")
    add("--save", metavar="FILE", help="also write the model, fitted on all of DATA, as a pickle")
    add_choice(parser)
    add_options(parser, "threshold", "format", force="replace the file of --save")


def add_choice(parser: argparse.ArgumentParser) -> None:
    """`choice_options` collects them."""
    add = parser.add_argument_group("configuration and data").add_argument
    add(
        "--configuration",
        "--path",
        metavar="TEXT",
        help="use this instead of the best configuration: a path such as haralick/pca/svm, or a "
        "configuration as pipequant prints it",
    )
    add(
        "--set",
        action="append",
        type=assignment,
        default=[],
        metavar="NAME=VALUE",
        help="use the best configuration that has this algorithm or value, as in learner=svm or C=10 "
        "(repeatable)",
    )
    add("--pipeline", metavar="PIPELINE", help="the pipeline's file, if it uses your own code")
    add("--target", metavar="COLUMN", help="the column to predict (default: as in the table)")
    add("--groups", metavar="COLUMN", help="the group column (default: as in the table)")


def choice_options(args: argparse.Namespace) -> dict[str, Any]:
    if args.configuration and args.set:
        raise PipequantError("--configuration and --set both name the configuration. Use one of them.")
    named = {"configuration": args.configuration or dict(args.set)}
    return named | keywords(args, "pipeline", "target", "groups") | table_options(args)


def _predict(args: argparse.Namespace) -> None:
    from pipequant.analysis.predictions.final_score import score_sheet
    from pipequant.studies.best import predict

    asked = keywords(args, "ensemble", "score", "threshold", "id_column", "save", "force")
    found = predict(args.table, args.data, args.new, **asked, **choice_options(args))
    is_worded = (args.score or not args.new) and args.format in ("text", "markdown")
    emit(score_sheet(found) if is_worded else found, args.format)
