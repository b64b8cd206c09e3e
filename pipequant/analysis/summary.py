"""The answer in words for someone who has never heard of EC: how good the best is, what to take, what to do next."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import polars as pl

from pipequant.analysis import winners, wording
from pipequant.analysis.advice.items import BACKBONE, NOTHING, grid_items, read_tried
from pipequant.analysis.advice.learners import lacks_backbone
from pipequant.analysis.choice_wording import take_sentences
from pipequant.analysis.choices import choices, step_gaps
from pipequant.analysis.contribution import ec
from pipequant.analysis.overview import best_paths
from pipequant.opening import open_table
from pipequant.space import column_name
from pipequant.table.database import spilling_early
from pipequant.table.table import Table


@dataclass(frozen=True)
class Summary:
    """Sentences, in the order in which to show them. Any of the lists may be empty."""

    first: list[str]
    """What changes how the rest is read: that many configurations have no error."""
    best: list[str]
    take: list[str]
    matters: list[str]
    next: list[str]

    @property
    def paragraphs(self) -> dict[str, list[str]]:
        """All but `first`, by their labels."""
        labelled = {
            "How good": self.best,
            "What to take": self.take,
            "What matters": self.matters,
            "What next": self.next,
        }
        return {label: sentences for label, sentences in labelled.items() if sentences}


def with_scores(table: Table) -> tuple[Table, list[str]]:
    """The table less the datasets that have no score in its metric, and a sentence that names those."""
    query = f"SELECT DISTINCT dataset FROM {table.scored} WHERE error IS NOT NULL"
    kept = table.query(query).to_series().to_list()
    if not kept or len(kept) == len(table.datasets):
        return table, []
    names = wording.listed(sorted(set(table.datasets).difference(kept)))
    return open_table(table, dataset=kept), [f"Left out, as they have no {table.metric}: {names}."]


def main_scope(table: Table) -> list[dict[str, Any]]:
    """What to ask first: for the steps, if there are several paths; and for the best regular path, if it is tuned."""
    steps = [{"level": "step"}]
    for algorithms, _ in best_paths(table, regular=True).most_common(1):
        prefixes = tuple(column_name(*pair, "") for pair in zip(table.steps, algorithms, strict=True))
        if any(name.startswith(prefixes) for name in table.columns):
            has_choice = any(len(step.algorithms) > 1 for step in table.space.steps)
            return [*(steps if has_choice else []), {"path": "/".join(algorithms)}]
    return steps


def summary(table: Table, figures: pl.DataFrame | None = None, path: str | None = None) -> Summary:
    """What `ec` and the report open with. `figures` are rows of `ec`; with `path`, all is about that path."""
    if figures is None:
        figures = pl.concat(ec(table, **scope) for scope in main_scope(table))
    headline, uncertainty = wording.headline(figures), "verdict" in figures.columns
    own_path = path or headline["path"].drop_nulls().first()
    found = []
    if "step" in figures["level"]:
        # On a large table typical gaps take as long as all the rest, so the quick answer goes without.
        is_quick = not uncertainty and len(table.datasets) == 1 and table.configuration_columns != table.steps
        found.append(step_gaps(table) if is_quick else choices(table, level="step", uncertainty=uncertainty))
    if own_path:
        found.append(choices(table, level="hyperparameter", path=str(own_path), uncertainty=uncertainty))
    take = take_sentences(table, pl.concat(found)) if found else []
    matters = wording.ranking_sentences(figures) if len(wording.averaged(headline)) > 1 else []
    if matters and not own_path and table.naive:
        matters.append(
            f"This leaves out the naive algorithms ({', '.join(dict.fromkeys(table.naive.values()))})."
        )
    with spilling_early(table.connection):
        best = winners.best_sentences(table, path)
        return Summary(wording.failed_sentences(figures), best, take, matters, _next(table))


def _next(table: Table) -> list[str]:
    """The first item of `diagnose`'s advice, which is about a whole grid's validation scores."""
    is_pipeline, command = bool(table.metadata.pipeline.get("steps")), wording.command(table, "diagnose")
    kind = table.metric.partition("_")[0]
    if table.options.get("where") or kind == "seconds" or (is_pipeline and kind in ("train", "test")):
        return []
    if lacks_backbone(table):
        return [BACKBONE.advice, f"Run `{BACKBONE.how}`."]
    if len(table.datasets) > 1:
        return [f"`{command} --dataset NAME` says what to add."] if is_pipeline else []
    first = grid_items(table, read_tried(table), {})[0]
    if first == NOTHING:
        return [f"`{command} DATA` tries other learners, and shows the mistakes."] if is_pipeline else []
    return [first.advice, f"`{command}` prints the lines to paste."] if first.how else [first.advice]
