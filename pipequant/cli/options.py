"""Arguments that several commands share, each declared once."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from typing import Any, TypeAlias

import pipequant as pq

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"


def assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form NAME=VALUE")
    return name, value


class _OncePerName(argparse.Action):
    """Collects NAME=VALUE pairs in a dict, and refuses a second value for a name."""

    def __call__(self, parser: object, args: argparse.Namespace, pair: Any, flag: str | None = None) -> None:
        given, (name, value) = getattr(args, self.dest) or {}, pair
        if given.get(name, value) != value:
            raise argparse.ArgumentError(
                self, f"{name} is given both {given[name]!r} and {value!r}. Keep one."
            )
        setattr(args, self.dest, given | {name: value})


_HELP = {
    "at": "the epoch, checkpoint or sample size to analyse (default: each run's last)",
    "by": "analyse the examples separately for each label, group or value of one of your columns",
    "curve": "show the EC at every epoch, and from which one the ranking stays the same",
    "dataset": "only this dataset (repeatable)",
    "details": "print the other paths too, not only the best",
    "fold_kind": "what the folds are, if the table does not say; the intervals depend on it",
    "force": "replace the output file",
    "format": "text is a summary, and the others print every row (default: text)",
    "given": "compare within each choice of this step or hyperparameter",
    "jobs": "worker processes (default: one per core)",
    "level": "show only this level",
    "maximize": "a higher metric is better",
    "metric": "the score to analyse: a column, or a scikit-learn metric such as roc_auc if the table has "
    "predictions (default: the table's main score)",
    "minimize": "a lower metric is better",
    "naive": "the simple baseline of a step, which propagation needs (once per step)",
    "no_uncertainty": "skip the intervals and verdicts",
    "path": "keep to this path, which is one algorithm per step, as in haralick/isomap/svm",
    "patience": "end a run after N trials without a better error; 0 for never (default: 50)",
    "propagation": "also search the configurations with naive algorithms, so that propagation can be computed",
    "seed": "the seed of searches and intervals (default: 0)",
    "target_error": "the value of the metric that is good enough",
    "threshold": "choose the decision threshold for a metric, such as f1, or for the cost of missing each of "
    "two classes, as in no=1,yes=5",
    "where": 'keep only the rows that meet this SQL condition, as in "seconds < 2"',
}
_PARSING: dict[str, dict[str, Any]] = {
    **{flag: {"action": "store_true"} for flag in ("curve", "details", "examples", "force", "propagation")},
    **{count: {"type": int, "metavar": "N"} for count in ("budget", "workers")},
    "at": {"type": float, "metavar": "VALUE"},
    "by": {"metavar": "COLUMN"},
    "dataset": {"action": "append", "metavar": "NAME"},
    "fold_kind": {"choices": ("cross_validation", "time_series", "examples", "repeats")},
    "format": {"choices": ("text", "csv", "json", "markdown"), "default": "text"},
    "given": {"metavar": "STEP"},
    "jobs": {"type": int, "default": -1, "metavar": "N"},
    "level": {"choices": ("step", "algorithm", "hyperparameter")},
    "maximize": {"action": "store_true", "default": None},
    "metric": {"metavar": "NAME"},
    "minimize": {"action": "store_false", "dest": "maximize", "default": None},
    "naive": {"action": _OncePerName, "type": assignment, "metavar": "STEP=ALGORITHM"},
    "no_uncertainty": {"action": "store_false", "dest": "uncertainty"},
    "patience": {"type": int, "default": 50, "metavar": "N"},
    "runs": {"type": int, "default": 5, "metavar": "N"},
    "seed": {"type": int, "default": 0, "metavar": "N"},
    "target_error": {"type": float, "metavar": "VALUE"},
    "threshold": {"metavar": "GOAL"},
    "where": {"metavar": "CONDITION"},
}


def command(
    commands: Commands, name: str, summary: str, run: Callable[[argparse.Namespace], None]
) -> argparse.ArgumentParser:
    """Add a command that calls `run` with the parsed arguments."""
    parser = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
    parser.add_argument("-q", "--quiet", action="store_true", help="print no notes and no progress bars")
    parser.set_defaults(run=run)
    return parser


def add_options(parser: argparse.ArgumentParser, *names: str, **own_help: str) -> None:
    """Add shared options by name. As a keyword, an option gets the command's own help."""
    for name, text in ({name: _HELP[name] for name in names} | own_help).items():
        parser.add_argument(f"--{name.replace('_', '-')}", help=text, **_PARSING.get(name, {}))


def add_table(parser: argparse.ArgumentParser) -> None:
    """The TABLE argument and how to read it; `opened` opens it."""
    text = "a file, folder or glob of results, or a shipped table such as white-cells-tecom"
    parser.add_argument("table", metavar="TABLE", help=text)
    add_table_options(parser)


def add_table_options(parser: argparse.ArgumentParser) -> None:
    add_options(parser, "metric", "maximize", "minimize", "naive", "dataset", "at", "fold_kind")


def table_command(
    commands: Commands, name: str, summary: str, run: Callable[[argparse.Namespace], None]
) -> argparse.ArgumentParser:
    """Add a command that reads a table, or some of its rows, and prints a frame."""
    parser = command(commands, name, summary, run)
    add_table(parser)
    add_options(parser, "where", "format")
    return parser


def keywords(args: argparse.Namespace, *names: str) -> dict[str, Any]:
    """The values of these options, to pass to the function of the command's name."""
    return {name: getattr(args, name) for name in names}


def table_options(args: argparse.Namespace) -> dict[str, Any]:
    """The keywords that every API function which reads a table takes (`TableOptions`)."""
    return keywords(args, "metric", "maximize", "dataset", "at", "fold_kind", "naive")


def opened(args: argparse.Namespace) -> pq.Table:
    return pq.open_table(args.table, where=getattr(args, "where", None), **table_options(args))
