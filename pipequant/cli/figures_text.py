"""The text format of `ec`, `propagation` and `choices`: the answer in sentences, then the figures behind it."""

from __future__ import annotations

from collections import Counter

import numpy as np
import polars as pl

from pipequant.analysis import choice_wording, part_wording, winners, wording
from pipequant.analysis.frames import COMPONENT
from pipequant.analysis.overview import best_paths
from pipequant.analysis.summary import Summary, summary
from pipequant.analysis.verdicts import main_figure
from pipequant.cli.output import titled, with_interval, wrapped
from pipequant.space import split_column
from pipequant.table.table import Table

_LISTS_SHOWN = 30
_CHOICES_SHOWN = 24
_POINTS_SHOWN = 12
_LABEL_WIDTH = 14
_PROPAGATION = ("delta_e1", "delta_e2", "delta_e3", "e_direct", "e_propagation", "gamma")


def _page(table: Table, lead: str, lists: list[str], legend: list[str]) -> str:
    if len(lists) > _LISTS_SHOWN:
        legend = [f"{_LISTS_SHOWN} of {len(lists):,} lists are shown; --format csv has all.", *legend]
    footer = wrapped(*wording.fidelity_sentences(table), *legend)
    return "\n\n".join(filter(None, [lead, *lists[:_LISTS_SHOWN], footer]))


def figures_text(table: Table, figures: pl.DataFrame, path: str | None, by: str | None) -> str:
    """Rows of `ec` or `propagation`, with or without slices or a curve."""
    scaled, legend = wording.on_one_scale(table, figures)
    if len(table.datasets) > 1:  # a mean of intervals is none
        scaled = scaled.drop("^.*_(low|high)$")
    if not (rankings := _rankings(table, wording.judged(scaled))):
        best = [] if table.metadata.is_runs else winners.best_sentences(table, path)
        return wrapped(
            *best, "There are no hyperparameters to compare here. --level step compares the steps."
        )
    columns = ["ec"] if main_figure(figures) == "ec" else list(_PROPAGATION)
    if "fidelity" in figures.columns:
        lists = [_curve(table, title, rows) for title, rows in rankings]
        lead = wrapped(*part_wording.curve_sentences(table, scaled))
        return _page(table, lead, lists, [*legend, _legend(table, scaled, columns)[0]])
    if by:
        columns = [name for name in columns if name not in ("delta_e2", "delta_e3")]
        lead = wrapped(*wording.failed_sentences(figures), *part_wording.slice_sentences(scaled, by))
    elif "ec" in columns and not table.metadata.is_runs:
        lead = _opening(summary(table, figures, path))
        if "step" in figures["level"] and winners.naive_wins(table):
            columns.append("ec_all")
    else:
        split = [] if "ec" in columns else wording.propagation_sentences(scaled)
        lead = wrapped(*wording.failed_sentences(figures), *wording.ranking_sentences(figures), *split)
    legend += [*wording.scope_sentences(figures), *_legend(table, scaled, columns)]
    return _page(
        table, lead, [titled(title, _listing(rows, columns, by)) for title, rows in rankings], legend
    )


def _opening(found: Summary) -> str:
    blocks = [wrapped(*found.first) + "\n"] if found.first else []
    for label, sentences in found.paragraphs.items():
        paragraphs = sentences if sentences is found.take else [" ".join(sentences)]
        blocks.append(wrapped(*paragraphs, label=f"{label}:".ljust(_LABEL_WIDTH)))
    return "\n".join(blocks)


def _legend(table: Table, figures: pl.DataFrame, columns: list[str]) -> list[str]:
    legend = [
        f"ec (error contribution): how far {table.metric!r} {'falls' if table.maximize else 'rises'} "
        "if you pick that one thing at random and tune all else."
    ]
    if "gamma" in columns:
        legend = [
            "delta_e1 is the EC: e_direct arises in the component, and the later steps add e_propagation."
        ]
        if figures["outside_model"].any():
            legend.append("Outside the model: gamma or delta_e3 is negative, so don't rely on the split.")
    if "ec_all" in columns:
        legend.append("ec leaves out the naive algorithms, as the paper does; ec_all counts them too.")
    legend += _brackets(figures, columns[0])
    if figures["path"].drop_nulls().n_unique() == 1 and "step" in figures["level"]:
        legend.append("--details shows every path, and --path one of your choice.")
    return legend


def _brackets(figures: pl.DataFrame, figure: str) -> list[str]:
    has_intervals = f"{figure}_low" in figures.columns and figures[f"{figure}_low"].count()
    return ["In brackets: 95% intervals."] if has_intervals else []


def _rankings(table: Table, means: pl.DataFrame) -> list[tuple[str, pl.DataFrame]]:
    """The rows of the steps, if they have a choice, and of each path that has something to tune, the best first."""
    rankings, paths = [], means.drop_nulls("path")
    if "step" in wording.headline(means)["level"]:
        rankings.append((f"{wording.terms(table)[0].capitalize()}s", means.filter(level="step")))
    # An algorithm with one hyperparameter has that one's figures, and with none it has nothing to show.
    tuned = Counter(split_column(name)[:2] for name in table.configuration_columns if "__" in name)
    counts = pl.Series([tuned[pair] for pair in paths.select("step", "algorithm").rows()], dtype=pl.Int64)
    fewest = 2 if "hyperparameter" in paths["level"] else 1
    paths = paths.filter((paths["level"] == "hyperparameter") | (counts >= fewest))
    wins = {"/".join(path): count for path, count in best_paths(table, regular=True).items()}
    for rows in sorted(paths.partition_by("path"), key=lambda rows: -wins.get(rows["path"][0], 0)):
        rankings.append((f"Path {rows['path'][0]}", rows))
    return rankings


def _names(rows: pl.DataFrame) -> pl.Series:
    """With the step too, where a short name would stand for two components."""
    names = [wording.component_name(row) for row in rows.to_dicts()]
    is_shared = pl.col("step").n_unique().over("component") > 1
    full = pl.when(is_shared).then(pl.format("{}: {}", "step", "component")).otherwise("component")
    return rows.with_columns(component=pl.Series(names)).select(component=full).to_series()


def _listing(rows: pl.DataFrame, columns: list[str], by: str | None) -> pl.DataFrame:
    groups = [name for name in ("searcher", "slice") if name in rows.columns]
    rows = rows.sort(*groups, -pl.col(columns[0]), nulls_last=True, maintain_order=True)
    note = pl.col("reason")
    for flag, words in (("outside_model", "outside the model"), ("differs", "differs from the others")):
        if flag in rows.columns:
            note = note.fill_null(pl.when(flag).then(pl.lit(words)))
    return rows.select(
        *(pl.col(name).alias(f"by {by}" if name == "slice" else name) for name in groups),
        pl.col("^examples$"),
        _names(rows),
        *(with_interval(rows, name) for name in columns),
        pl.when((pl.col("coverage") < 1).any()).then("coverage"),
        "verdict",
        note=note,
    )


def _curve(table: Table, title: str, rows: pl.DataFrame) -> str:
    """Early epochs change most, so they are shown more densely."""
    wide = rows.with_columns(_names(rows)).pivot("component", index="fidelity", values="ec").sort("fidelity")
    shown = np.unique(np.geomspace(1, len(wide), _POINTS_SHOWN).round().astype(int)) - 1
    return titled(title, wide[shown].rename({"fidelity": f"at {table.fidelity}"}))


def choices_text(table: Table, figures: pl.DataFrame, given: str | None, by: str | None) -> str:
    if "hyperparameter" in figures["level"]:  # the algorithms' choices are combinations of theirs
        figures = figures.filter(pl.col("level") != "algorithm")
    figures = figures.filter(pl.col("choice").n_unique().over(COMPONENT) > 1)
    if figures.is_empty():
        return "Nothing here has several choices. `pipequant info` shows what the table holds."
    if given or by:
        lead = choice_wording.interaction_sentences(figures, str(given or by))
    else:
        lead = choice_wording.take_sentences(table, wording.headline(figures))
    if figures["dataset"].n_unique() > 1:
        rows = choice_wording.tallies(figures)
        legend = ["wins and mean_rank go by the typical gap in each dataset. --dataset NAME gives the gaps."]
    else:
        rows = figures.with_columns(with_interval(figures, name) for name in ("gap", "typical_gap"))
        legend = [
            "gap: how far a choice is behind with all else tuned. typical_gap: on average over the other settings."
        ]
        legend += _brackets(figures, "gap")
    names = {"slice": f"by {by}", "given": f"given {given}", "best": f"best {table.metric}"}
    return _page(
        table, wrapped(*lead), [_choices(own, names) for own in rows.partition_by(COMPONENT)], legend
    )


def _choices(rows: pl.DataFrame, names: dict[str, str]) -> str:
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
