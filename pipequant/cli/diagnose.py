"""`pipequant diagnose`."""

from __future__ import annotations

import argparse
import json
from collections.abc import Iterator
from typing import TYPE_CHECKING

from pipequant.cli.options import Commands, add_options, add_table, command
from pipequant.cli.output import emit, page, titled, wrapped
from pipequant.cli.predict import add_choice, choice_options
from pipequant.errors import PipequantError

if TYPE_CHECKING:
    import polars as pl

    from pipequant.studies.diagnosing.diagnosis import Diagnosis

_FRAMES = (
    "errors",
    "advice",
    "importance",
    "validation_curves",
    "learning_curve",
    "confusion",
    "classes",
    "mistakes",
)
_LARGEST_MATRIX = 12
_ROWS_SHOWN = 10


def register(commands: Commands) -> None:
    parser = command(
        commands, "diagnose", "say whether a configuration under- or overfits, and what to try", _run
    )
    add_table(parser)
    parser.add_argument("data", metavar="DATA", nargs="?", help="the data, for learning curves and mistakes")
    parser.add_argument(
        "--show", choices=_FRAMES, help="print this table alone (in CSV the default is advice)"
    )
    add_choice(parser)
    add_options(parser, "target_error", "jobs", "format")


def _run(args: argparse.Namespace) -> None:
    from pipequant.studies.diagnosing.diagnosis import diagnose

    found = diagnose(
        args.table, args.data, target_error=args.target_error, jobs=args.jobs, **choice_options(args)
    )
    if args.show or args.format == "csv":
        name = args.show or "advice"
        if getattr(found, name) is None:
            raise PipequantError(found.needs[name])
        emit(_shown(getattr(found, name)), args.format)
    elif args.format == "json":
        print(json.dumps([vars(found)], default=lambda frame: json.loads(_shown(frame).write_json())))
    else:
        print(page(*_sections(found)))


def _shown(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.drop("thumbnail", strict=False)


def _sections(found: Diagnosis) -> Iterator[str]:
    import polars as pl

    yield f"Diagnosis of {found.description}" + (f" on {found.dataset}" if found.dataset else "")
    yield wrapped(*found.summary)
    yield "\n".join(["Advice", *found.advice_lines()])
    tested = " (test is the mean over the fold models, not the final score)"
    yield titled("Scores" + (tested if found.errors["test"].count() else ""), found.errors, 4)
    if found.importance is not None:
        yield titled("Columns, by the fall in R² if one is shuffled", found.importance.head(_ROWS_SHOWN))
    own = found.validation_curves.filter(pl.col("chosen").any().over("step", "algorithm", "hyperparameter"))
    value = pl.when("chosen").then(pl.format("{} *", "label")).otherwise("label").alias("value")
    curves = own.select(
        pl.format("{}.{}", "algorithm", "hyperparameter").alias("hyperparameter"),
        value,
        "train",
        "validation",
    )
    yield titled(f"Validation curves of {found.metric} (* is diagnosed)", curves, 4)
    if (curve := found.learning_curve) is not None:
        yield titled(f"Learning curve of {curve['metric'][0]}", curve.drop("metric"), 4)
    if found.confusion is not None and found.classes is not None:
        if found.confusion["actual"].n_unique() <= _LARGEST_MATRIX:
            named = found.confusion.with_columns(predicted=pl.format("as {}", "predicted"))
            yield titled("Confusion on validation rows", named.pivot("predicted", index="actual"))
        yield titled("Classes, the worst first", found.classes.head(_LARGEST_MATRIX))
    if found.mistakes is not None:
        shown = found.mistakes.head(_ROWS_SHOWN).drop("row", "thumbnail")
        yield titled("Worst mistakes", shown.with_columns(pl.col("content").str.slice(0, 70)), 4)
    yield "\n".join(dict.fromkeys(found.needs.values()))
