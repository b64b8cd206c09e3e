"""The text format of `ec`, `propagation` and `choices`: the answer in sentences, then the figures behind it."""

from __future__ import annotations

from collections import Counter
from typing import Any

import numpy as np
import polars as pl

import pipequant as pq
from pipequant.analysis import choice_wording, winners, wording
from pipequant.analysis.curves import curve_sentences
from pipequant.analysis.frames import COMPONENT
from pipequant.analysis.overview import best_paths
from pipequant.analysis.slices import slice_sentences
from pipequant.analysis.summary import Summary, main_scope, summary, with_scores
from pipequant.cli.output import page, titled, with_interval, wrapped
from pipequant.space import split_column
from pipequant.table.table import Table

_LISTS_SHOWN, _CHOICES_SHOWN, _POINTS_SHOWN = 30, 24, 12
_LABEL_WIDTH = 14
_SPLIT = ["e_direct", "e_propagation", "gamma"]


def answer(table: Table, command: str, asked: dict[str, Any], details: bool) -> str:
    """Unless the question is narrowed or wants details, this computes only the steps and the best path."""
    table, left_out = with_scores(table)
    scopes: list[dict[str, Any]] = [{}]
    if not (asked["level"] or asked["path"] or details or table.metadata.is_runs):
        in_parts = asked["by"] or asked.get("curve") or asked.get("given")
        scopes = main_scope(table)[: 1 if in_parts else None]
        if not in_parts and "path" not in scopes[-1] and table.configuration_columns != table.steps:
            pq.ec(table, uncertainty=False)  # only a pass over all levels checks the hyperparameters' columns
    figures = pl.concat(getattr(pq, command)(table, **asked | scope) for scope in scopes)
    lead, lists, legend = (_choices if command == "choices" else _contributions)(table, figures, asked)
    if len(lists) > _LISTS_SHOWN:
        legend.append(f"{_LISTS_SHOWN} of {len(lists):,} lists are shown; --format csv has all.")
    if len(scopes) > 1:
        legend.append("--details shows every path, and --path one of your choice.")
    if any(" [" in listed for listed in lists):
        legend.append("In brackets: 95% intervals.")
    return page(*left_out, lead, *lists[:_LISTS_SHOWN], wrapped(*wording.fidelity_sentences(table), *legend))


def _contributions(
    table: Table, figures: pl.DataFrame, asked: dict[str, Any]
) -> tuple[str, list[str], list[str]]:
    """The lead, lists and legend for rows of `ec` or `propagation`, with or without slices or a curve."""
    scaled, legend = wording.on_one_scale(table, figures)
    if len(table.datasets) > 1:  # a mean of intervals is none
        scaled = scaled.drop("^.*_(low|high)$")
    if not (rankings := _rankings(table, wording.labelled(table, wording.judged(scaled)))):
        best = [] if table.metadata.is_runs else winners.best_sentences(table, asked["path"])
        return (
            wrapped(*best, "There are no hyperparameters to compare here. --level step compares the steps."),
            [],
            [],
        )
    by, columns = asked["by"], ["ec"]
    if "gamma" in figures.columns:
        columns = ["delta_e1", *_SPLIT] if by else ["delta_e1", "delta_e2", "delta_e3", *_SPLIT]
        legend.append(
            "delta_e1 is the EC: e_direct arises in the component, and the later steps add e_propagation."
        )
        if figures["outside_model"].any():
            legend.append("Outside the model: gamma or delta_e3 is negative, so don't rely on the split.")
    else:
        legend.append(
            f"ec (error contribution): how far {table.metric!r} {'falls' if table.maximize else 'rises'} "
            "if you pick that one thing at random and tune all else."
        )
    if asked.get("curve"):
        lists = [_curve(table, title, rows) for title, rows in rankings.items()]
        return wrapped(*curve_sentences(table, scaled)), lists, legend
    if by:
        lead = wrapped(*wording.failed_sentences(figures), *slice_sentences(scaled, by))
    elif "ec" in columns and not table.metadata.is_runs:
        lead = opening(summary(table, figures, asked["path"]))
        if "step" in figures["level"] and table.naive:
            columns.append("ec_all")
            legend.append("ec leaves out the naive algorithms, as the paper does; ec_all counts them too.")
    else:
        split = [] if "ec" in columns else wording.propagation_sentences(scaled)
        lead = wrapped(*wording.failed_sentences(figures), *wording.ranking_sentences(figures), *split)
    lists = [titled(title, _listing(rows, columns, by)) for title, rows in rankings.items()]
    return lead, lists, [*wording.scope_sentences(figures), *legend]


def opening(found: Summary) -> str:
    paragraphs = (
        wrapped(*(said if said is found.take else [" ".join(said)]), label=f"{label}:".ljust(_LABEL_WIDTH))
        for label, said in found.paragraphs.items()
    )
    return page(wrapped(*found.first), "\n".join(paragraphs))


def _rankings(table: Table, means: pl.DataFrame) -> dict[str, pl.DataFrame]:
    """By title, the rows of the steps if they have a choice, and of each tuned path, the best first."""
    rankings, paths = {}, means.drop_nulls("path")
    if "step" in wording.headline(means)["level"]:
        rankings[f"{wording.terms(table)[0].capitalize()}s"] = means.filter(level="step")
    # An algorithm with one hyperparameter has that one's figures, and with none it has nothing to show.
    tuned = Counter(split_column(name)[:2] for name in table.configuration_columns if "__" in name)
    counts = pl.Series([tuned[pair] for pair in paths.select("step", "algorithm").rows()], dtype=pl.Int64)
    fewest = 2 if "hyperparameter" in paths["level"] else 1
    paths = paths.filter((paths["level"] == "hyperparameter") | (counts >= fewest))
    wins = {"/".join(path): count for path, count in best_paths(table, regular=True).items()}
    ranked = sorted(paths.partition_by("path"), key=lambda rows: -wins.get(rows["path"][0], 0))
    return rankings | {f"Path {rows['path'][0]}": rows for rows in ranked}


def _listing(rows: pl.DataFrame, columns: list[str], by: str | None) -> pl.DataFrame:
    groups = [name for name in ("searcher", "slice") if name in rows.columns]
    rows = rows.sort(*groups, -pl.col(columns[0]), nulls_last=True, maintain_order=True)
    flags = {"outside_model": "outside the model", "differs": "differs from the others"}
    notes = (pl.when(flag).then(pl.lit(words)) for flag, words in flags.items() if flag in rows.columns)
    return rows.select(
        *(pl.col(name).alias(f"by {by}" if name == "slice" else name) for name in groups),
        pl.col("^examples$"),
        pl.col("label").alias("component"),
        *(with_interval(rows, name) for name in columns),
        pl.when((pl.col("coverage") < 1).any()).then("coverage"),
        "verdict",
        note=pl.coalesce("reason", *notes),
    )


def _curve(table: Table, title: str, rows: pl.DataFrame) -> str:
    """Early epochs change most, so they are shown more densely."""
    wide = rows.pivot("label", index="fidelity", values="ec").sort("fidelity")
    shown = np.unique(np.geomspace(1, len(wide), _POINTS_SHOWN).round().astype(int)) - 1
    return titled(title, wide[shown].rename({"fidelity": f"at {table.fidelity}"}))


def _choices(table: Table, figures: pl.DataFrame, asked: dict[str, Any]) -> tuple[str, list[str], list[str]]:
    """The lead, lists and legend for rows of `choices`."""
    if "hyperparameter" in figures["level"]:  # the algorithms' choices are combinations of theirs
        figures = figures.filter(pl.col("level") != "algorithm")
    figures = figures.filter(pl.col("choice").n_unique().over(COMPONENT) > 1)
    if figures.is_empty():
        return "Nothing here has several choices. `pipequant info` shows what the table holds.", [], []
    if within := asked["given"] or asked["by"]:
        lead = choice_wording.interaction_sentences(figures, within)
    else:
        lead = choice_wording.take_sentences(table, wording.headline(figures))
    if figures["dataset"].n_unique() > 1:
        rows = choice_wording.tallies(figures)
        legend = "wins and mean_rank go by the typical gap in each dataset. --dataset NAME gives the gaps."
    else:
        rows = figures.with_columns(with_interval(figures, name) for name in ("gap", "typical_gap"))
        legend = "gap: how far a choice is behind with all else tuned. typical_gap: on average over the other settings."
    names = {"slice": f"by {asked['by']}", "given": f"given {asked['given']}", "best": f"best {table.metric}"}
    return wrapped(*lead), [_choices_of_one(own, names) for own in rows.partition_by(COMPONENT)], [legend]


def _choices_of_one(rows: pl.DataFrame, names: dict[str, str]) -> str:
    """One component's, or of many the best few in each slice or given value."""
    first, parts = rows.row(0, named=True), [name for name in ("slice", "given") if name in rows.columns]
    most = max(_CHOICES_SHOWN // rows.n_unique(["level", *parts]), 3)
    rows = rows.sort(
        "level", *(pl.col(name).cast(float, strict=False) for name in parts), maintain_order=True
    )
    shown = rows.group_by("level", *parts, maintain_order=True).head(most)
    title = wording.component_name(first) + (f" on {first['path']}" if first["path"] else "")
    title += f" (the best {most}; --format csv has all)" if len(shown) < len(rows) else ""
    columns = shown.select(*parts, "choice", "^(best|gap|typical_gap|wins|mean_rank)$")
    return titled(title, columns.rename(names, strict=False), 4)
