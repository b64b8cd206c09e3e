"""Which choice wins: in each step, on the picked path, and for each pair of steps."""

from __future__ import annotations

from itertools import combinations

import polars as pl

from pipequant.analysis import wording
from pipequant.analysis.choices import choices as choices_of
from pipequant.reporting import drawings
from pipequant.reporting.blocks import PATH, VIEW, Block, Figure, Section
from pipequant.reporting.subject import MOST_CHOICES, Subject

_MEASURES = {"gap": "with all else tuned", "typical_gap": "typically"}
_LABEL = pl.format("{}: {}", "step", "choice")
_MOST_CELLS = 50_000


def choices(subject: Subject) -> Section:
    steps = subject.choices.filter(pl.len().over("dataset", "step") > 1)
    blocks: list[Block] = []
    if len(steps):
        if subject.several:
            blocks.append(_ranks(subject))
        step = wording.terms(subject.table)[0]
        query = "pq.choices(table, level='step')"
        blocks.append(
            _gaps(
                subject,
                steps.with_columns(label=_LABEL),
                "choices",
                f"The choices of each {step}",
                query,
                "level = 'step'",
            )
        )
    varied = [step for step in subject.table.steps if step in steps["step"]]
    if len(varied) > 1:
        blocks.append(_pairs(subject, varied))
    if subject.paths:
        blocks.append(_values(subject))
    return Section("choices", "Choices", blocks)


def _gaps(subject: Subject, rows: pl.DataFrame, name: str, title: str, query: str, condition: str) -> Figure:
    """`rows` are those of `pq.choices`, each with a `label`."""
    metric = subject.table.metric
    component = ["dataset", "path", "step", "hyperparameter"]
    rows = rows.filter(pl.int_range(pl.len()).over(component) < MOST_CHOICES)
    keys = ["dataset", "path"] if rows["path"].count() else ["dataset"]
    parts = [
        rows.select(
            *keys,
            "label",
            "best",
            part=pl.lit(words),
            value=measure,
            low=pl.coalesce(f"^{measure}_low$", None),
            high=pl.coalesce(f"^{measure}_high$", None),
        )
        for measure, words in _MEASURES.items()
    ]
    frame = pl.concat(parts)
    reading = (
        f"A mark shows how far a choice lies behind the winner, in {metric}: with all else tuned, and typically, "
        f"over all the other settings. The number on the right is its best {metric}. Of many choices, the best "
        f"{MOST_CHOICES} are shown."
    )
    if frame["low"].count():
        reading += " Lines are paired 95% intervals; where one reaches 0, the gap may be chance."
    return Figure(
        name,
        title,
        reading,
        query,
        frame,
        drawings.gaps(metric, list(_MEASURES.values())),
        sql=f"FROM choices('results') WHERE {condition}",
        wide=True,
    )


def _values(subject: Subject) -> Figure:
    """Intervals would cost a resampling for each path, so they are left to tables of one path."""
    is_one = len(subject.offered_paths) == 1
    path = subject.path if is_one else None
    rows = choices_of(subject.table, level="hyperparameter", path=path, uncertainty=is_one)
    rows = wording.labelled(subject.table, rows.filter(pl.col("path").is_in(subject.offered_paths)))
    return _gaps(
        subject,
        rows.with_columns(label=pl.format("{} = {}", "label", "choice")),
        "values",
        "The values of each hyperparameter",
        f"pq.choices(table, level='hyperparameter', path={PATH})",
        f"level = 'hyperparameter' AND path = {PATH}",
    )


def _ranks(subject: Subject) -> Figure:
    ranks = subject.tallies.filter(pl.int_range(pl.len()).over("step") < MOST_CHOICES)
    return Figure(
        "choice_ranks",
        "The choices over all datasets",
        "A dot is a choice's mean rank within its step by the typical gap, 1 at best. The number on the right "
        "counts the datasets on which it wins. Pick a dataset at the top for its scores.",
        "pq.choices(table, level='step', uncertainty=False)",
        ranks.select("mean_rank", "wins", label=_LABEL, dataset=pl.lit(None, pl.String)),
        drawings.ranks(),
        wide=True,
    )


def _pairs(subject: Subject, steps: list[str]) -> Figure:
    table, views, frames = subject.table, {}, []
    paths = subject.path_errors.drop_nulls("dataset")
    for first, second in combinations(steps, 2):
        view = f"{first} and {second}"
        views[view] = repr(second)
        label, column = (pl.col("algorithms").list.get(table.steps.index(step)) for step in (first, second))
        cells = paths.group_by("dataset", label=label, column=column, maintain_order=True).agg(
            pl.min("error")
        )
        for side in ("label", "column"):  # the paths run from best to worst
            cells = cells.with_columns(place=pl.col(side).is_first_distinct().cum_sum().over("dataset"))
            cells = cells.filter(pl.first("place").over("dataset", side) <= MOST_CHOICES)
        frames.append(
            cells.select(
                "dataset",
                "label",
                "column",
                view=pl.lit(view),
                score=pl.col("error") * table.sign,
                gap=pl.col("error") - pl.min("error").over("dataset"),
            )
        )
    frame = pl.concat(frames)
    if len(frame) > _MOST_CELLS:
        frame = frame.filter(pl.col("dataset").is_in(list(subject.detailed)))
    return Figure(
        "pairs",
        "Two steps together",
        f"Each cell is the best {table.metric} with that pair of choices; the darker, the better. If the darkest "
        "cell of each column lies in the same row, one choice wins whatever the other step does.",
        f"pq.choices(table, level='step', given={VIEW}, uncertainty=False)",
        frame,
        drawings.heat_map(),
        views=views,
        wide=True,
    )
