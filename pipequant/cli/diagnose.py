"""`pipequant diagnose`."""

from __future__ import annotations

import argparse
import json
import sys
from dataclasses import fields
from typing import TYPE_CHECKING, Any

from pipequant.cli.options import Commands, add_format, add_table, command
from pipequant.cli.output import as_text, emit
from pipequant.cli.predict import add_choice, choice_options
from pipequant.errors import PipequantError

if TYPE_CHECKING:
    import polars as pl

    from pipequant.studies.diagnosing.result import Diagnosis

_FRAMES = ("errors", "advice", "validation_curves", "learning_curve", "confusion", "classes", "mistakes")
_LARGEST_MATRIX = 12
_ROWS_SHOWN = 10


def register(commands: Commands) -> None:
    parser = command(
        commands, "diagnose", "say whether a configuration under- or overfits, and what to try", _run
    )
    add_table(parser)
    parser.add_argument("data", metavar="DATA", nargs="?", help="the data, for learning curves and mistakes")
    parser.add_argument(
        "--target-error", type=float, metavar="VALUE", help="the value of the metric that is good enough"
    )
    parser.add_argument("--jobs", type=int, default=-1, metavar="N", help="processes (default: one per core)")
    parser.add_argument(
        "--show", choices=_FRAMES, help="print this table alone (in CSV the default is advice)"
    )
    add_choice(parser)
    add_format(parser)


def _run(args: argparse.Namespace) -> None:
    from pipequant.studies.diagnosing.diagnosis import diagnose

    found = diagnose(
        args.table, args.data, target_error=args.target_error, jobs=args.jobs, **choice_options(args)
    )
    if args.show or args.format == "csv":
        name = args.show or "advice"
        if getattr(found, name) is None:
            raise PipequantError(found.needs[name])
        emit(getattr(found, name).drop("thumbnail", strict=False), args.format)
    elif args.format == "json":
        json.dump([{each.name: _plain(getattr(found, each.name)) for each in fields(found)}], sys.stdout)
        print()
    else:
        print("\n\n".join(_sections(found)))


def _plain(value: Any) -> Any:
    return (
        json.loads(value.drop("thumbnail", strict=False).write_json())
        if hasattr(value, "write_json")
        else value
    )


def _sections(found: Diagnosis) -> list[str]:
    import polars as pl

    sections = [
        f"Diagnosis of {found.description}" + (f" on {found.dataset}" if found.dataset else ""),
        "\n".join(found.summary),
        "\n".join(["Advice", *found.advice_lines()]),
        _titled("Errors", found.errors),
    ]
    own = found.validation_curves.filter(pl.col("chosen").any().over("step", "algorithm", "hyperparameter"))
    curves = own.select(
        hyperparameter=pl.format("{}.{}", "algorithm", "hyperparameter"),
        value=pl.format("{}{}", "label", pl.when("chosen").then(pl.lit(" *")).otherwise(pl.lit(""))),
        train="train",
        validation="validation",
    )
    sections.append(_titled(f"Validation curves of {found.metric} (* is diagnosed)", curves))
    if found.learning_curve is not None:
        sections.append(
            _titled(
                f"Learning curve of {found.learning_curve['metric'][0]}", found.learning_curve.drop("metric")
            )
        )
    if found.confusion is not None and found.classes is not None:
        if found.confusion["actual"].n_unique() <= _LARGEST_MATRIX:
            named = found.confusion.with_columns(pl.format("as {}", "predicted").alias("predicted"))
            sections.append(_titled("Confusion on validation rows", named.pivot("predicted", index="actual")))
        sections.append(_titled("Classes, the worst first", found.classes.head(_LARGEST_MATRIX)))
    if found.mistakes is not None:
        shown = found.mistakes.head(_ROWS_SHOWN).drop("row", "thumbnail")
        sections.append(_titled("Worst mistakes", shown.with_columns(pl.col("content").str.slice(0, 70))))
    sections.append("\n".join(dict.fromkeys(found.needs.values())))
    return list(filter(None, sections))


def _titled(title: str, frame: pl.DataFrame) -> str:
    filled = [each.name for each in frame if each.null_count() < len(each)]
    return f"{title}\n{as_text(frame.select(filled))}" if filled else ""
