"""The text format of `ec` and `propagation`: the answer in sentences, then the figures behind it."""

from __future__ import annotations

from collections.abc import Mapping
from textwrap import fill
from typing import Any

import polars as pl

from pipequant.analysis import winners, wording
from pipequant.analysis.overview import best_configurations, paths_of
from pipequant.analysis.summary import Summary, summary
from pipequant.cli.output import as_text, with_interval
from pipequant.space import column_name
from pipequant.table.table import Table

_PATHS_SHOWN = 30
_WIDTH = 110
_EC = ("ec", "ec_all", "ec_low", "ec_high", "noise_floor")
_PROPAGATION = ("delta_e1", "delta_e2", "delta_e3", "e_direct", "e_propagation", "gamma")
NO_HYPERPARAMETERS = (
    "There are no hyperparameters to compare. Leave out --level to see the steps and algorithms."
)
_NOTHING_TO_TUNE = (
    "This path has no hyperparameters, so each EC on it is 0. Leave out --path to compare the steps."
)


def ec_text(table: Table, figures: pl.DataFrame, path: str | None = None) -> str:
    if path and len(figures) and not any(_is_tuned(table, row) for row in figures.to_dicts()):
        return "\n".join([*winners.best_sentences(table, path), _NOTHING_TO_TUNE])
    legend = [ec_legend(table)]
    if figures.is_empty():
        return NO_HYPERPARAMETERS
    if table.metadata.is_runs:
        return _page(table, figures, "\n".join(wording.ranking_sentences(figures)), ("ec",), legend)
    found = summary(table, figures, path)
    naive_wins = "step" in figures["level"] and found.naive_wins
    if naive_wins:
        legend.append("ec leaves out the naive algorithms, as the paper does; ec_all counts them too.")
    if has_intervals(figures):
        legend.append(
            "ec_low to ec_high is a 95% interval. Noise alone passes noise_floor one time in twenty."
        )
    columns = tuple(name for name in _EC if naive_wins or name != "ec_all")
    return _page(table, figures, _opening(found), columns, legend)


def ec_legend(table: Table) -> str:
    return (
        f"ec (error contribution): how far {table.metric!r} {'falls' if table.maximize else 'rises'} "
        "if you pick that one thing at random and tune all else."
    )


def _opening(found: Summary) -> str:
    labelled = {"How good": found.best, "What matters": found.matters, "What next": found.next}
    paragraphs = [
        fill(
            " ".join(sentences),
            _WIDTH,
            initial_indent=f"{label + ':':14}",
            subsequent_indent=" " * 14,
            break_long_words=False,
            break_on_hyphens=False,
        )
        for label, sentences in labelled.items()
        if sentences
    ]
    return "\n".join([*found.first, *[""] * bool(found.first), *paragraphs])


def propagation_text(table: Table, figures: pl.DataFrame) -> str:
    lead = [*wording.ranking_sentences(figures), *wording.propagation_sentences(figures)]
    return _page(table, figures, "\n".join(lead), _PROPAGATION, propagation_legend(figures))


def propagation_legend(figures: pl.DataFrame) -> list[str]:
    legend = ["delta_e1 is the EC: e_direct arises in the component, and the later steps add e_propagation."]
    if has_intervals(figures):
        legend.append("In brackets: 95% intervals.")
    if figures["outside_model"].any():
        legend.append("Outside the model: gamma or delta_e3 is negative, so don't rely on the split.")
    return legend


def _is_tuned(table: Table, row: Mapping[str, Any]) -> bool:
    """False for an algorithm that has no hyperparameters."""
    prefix = column_name(row["step"], row["algorithm"], "")
    return row["level"] != "algorithm" or any(name.startswith(prefix) for name in table.columns)


def has_intervals(figures: pl.DataFrame) -> bool:
    return "noise_floor" in figures.columns and figures["noise_floor"].is_not_null().any()


def _page(table: Table, figures: pl.DataFrame, lead: str, columns: tuple[str, ...], legend: list[str]) -> str:
    if figures.is_empty():
        return NO_HYPERPARAMETERS
    means = wording.judged(
        figures.drop("verdict", strict=False) if wording.failed_sentences(figures) else figures
    )
    paths = _paths(table, means)
    blocks = [lead]
    # With one path in all there is no algorithm to choose, and each step's figures are trivial.
    if len(steps := means.filter(level="step")) and not (paths and wording.has_one_path(figures)):
        blocks.append(f"{wording.terms(table)[0].capitalize()}s\n{_listing(table, steps, columns)}")
    for path in paths[:_PATHS_SHOWN]:
        blocks.append(f"Path {path}\n{_listing(table, means.filter(path=path), columns)}")
    if len(paths) > _PATHS_SHOWN:
        legend = [
            f"{_PATHS_SHOWN} of {len(paths):,} paths are shown. Pick one with --path, or use --format csv.",
            *legend,
        ]
    elif (
        not table.metadata.is_runs
        and len(paths) < 2
        and len(steps)
        and not wording.has_one_path(figures)
        and table.configuration_columns != table.steps
    ):
        legend = [*legend, "--details shows every path, and --path one of your choice."]
    blocks.append("\n".join([*wording.fidelity_sentences(table), *wording.scope_sentences(figures), *legend]))
    return "\n\n".join(block for block in blocks if block)


def _paths(table: Table, figures: pl.DataFrame) -> list[str]:
    """The paths that have a hyperparameter to speak of (or the only one), the best first."""
    paths = figures["path"].drop_nulls().unique(maintain_order=True).to_list()
    if len(paths) <= 1:
        return paths
    if "step" in figures["level"] or "hyperparameter" in figures["level"]:
        paths = figures.filter(level="hyperparameter")["path"].unique(maintain_order=True).to_list()
    best = paths_of(table, best_configurations(table))
    return sorted(paths, key=lambda path: -best.count(path))


def _listing(table: Table, rows: pl.DataFrame, columns: tuple[str, ...]) -> str:
    """A path's rows in pipeline order, under their algorithms; steps, or a flat space, by falling EC."""
    flat = len(table.steps) == 1 and "hyperparameter" in rows["level"]
    if flat:
        rows = rows.filter(level="hyperparameter")
    if flat or rows["level"][0] == "step":
        by = [name for name in ("searcher", columns[0]) if name in rows.columns]
        rows = rows.sort(
            by, descending=[name != "searcher" for name in by], nulls_last=True, maintain_order=True
        )
    remark = pl.col("reason")
    if "outside_model" in rows.columns:
        remark = remark.fill_null(pl.when("outside_model").then(pl.lit("outside the model")))
    nested = "algorithm" in rows["level"]
    names = [
        ("  " if nested and row["level"] == "hyperparameter" else "") + wording.component_name(row)
        for row in rows.iter_rows(named=True)
    ]
    tuned = pl.Series([_is_tuned(table, row) for row in rows.iter_rows(named=True)])
    single = pl.col("choices") == 1 if "choices" in rows.columns else pl.lit(False)
    verdict = pl.when(pl.col("verdict").is_not_null()).then(
        pl.when(~tuned)
        .then(pl.lit("nothing to tune"))
        .when(single)
        .then(pl.lit("one choice"))
        .otherwise("verdict")
    )
    shown = rows.select(
        pl.col("^searcher$"),
        pl.Series(wording.terms(table)[0] if rows["level"][0] == "step" else "component", names),
        *(
            with_interval(rows, name) if name in _PROPAGATION else rows[name]
            for name in columns
            if name in rows.columns
        ),
        pl.when((pl.col("coverage") < 1).any()).then("coverage"),
        verdict.alias("verdict"),
        remark.alias("note"),
    )
    return as_text(
        shown.select(each for each in shown if each.name == columns[0] or each.null_count() < len(each)), 3
    )
