"""`importance`."""

import argparse

import pipequant as pq
from pipequant.cli.options import Commands, add_options, assignment, keywords, opened, table_command
from pipequant.cli.output import emit


def register(commands: Commands) -> None:
    summary = "divide the gain from tuning among the components (Shapley values, fANOVA, ablation)"
    parser = table_command(commands, "importance", summary, _run)
    add, measures = parser.add_argument, ("variance", "joint_ec", "shapley", "ablation")
    add("--measure", action="append", choices=measures, help="only this measure (repeatable)")
    text = "show what it costs to leave these steps or hyperparameters untuned together (repeatable)"
    add("--joint", action="append", metavar="COMPONENT", help=text)
    text = (
        "where the ablation starts, as in learner=svm or svm.C=1 (repeatable; default: the naive algorithms)"
    )
    add("--baseline", action="append", type=assignment, default=[], metavar="NAME=VALUE", help=text)
    add_options(parser, path="compare this path's hyperparameters (default: the steps)")


def _run(args: argparse.Namespace) -> None:
    from pipequant.cli.importance_text import importance_text

    table = opened(args)
    rows = pq.importance(table, baseline=dict(args.baseline), **keywords(args, "path", "measure", "joint"))
    emit(rows, args.format, lambda: importance_text(table, rows))
