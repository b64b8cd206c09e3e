"""Greedy ensemble selection on the validation predictions (Caruana, Niculescu-Mizil, Crew and Ksikes, 2004)."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import polars as pl

from pipequant.analysis.predictions.intervals import beyond_rounding, margins
from pipequant.analysis.predictions.samples import predicted
from pipequant.analysis.predictions.selection import choose, descriptions, matching
from pipequant.analysis.predictions.slices import in_blocks, validation_examples
from pipequant.opening import open_table
from pipequant.table.predictions.metrics import formula_named
from pipequant.table.predictions.outputs import Classes
from pipequant.table.predictions.scoring import labelled, own_metric, required, score
from pipequant.table.table import Table

_ROUNDS = 20
_PARTS = 5
_CANDIDATES = 200
_CELLS = 20_000_000  # configurations × predictions held in memory
_SELECTION_CELLS = 1_000_000


@dataclass(frozen=True)
class Ensemble:
    members: pl.DataFrame
    """Configurations as `matching` gives them, each with its `__weight`. The winner alone, if nothing is gained."""
    metric: str
    winner_score: float | None = None
    ensemble_score: float | None = None
    gain: float | None = None
    """By how much the ensemble beats the winner, on examples that picked neither."""
    margin: float | None = None


def ensemble_members(table: Table) -> pl.DataFrame:
    """One row per dataset and member, with its `weight`, and the dataset's `gain` over the winner."""
    frames = []
    for dataset in required(table, "An ensemble").datasets:
        found = select_ensemble(open_table(table, dataset=dataset) if len(table.datasets) > 1 else table)
        gain, margin = pl.lit(found.gain, pl.Float64), pl.lit(found.margin, pl.Float64)
        frames.append(
            found.members.select(
                *("dataset", descriptions(table, found.members), "configuration"),
                weight="__weight",
                metric=pl.lit(found.metric),
                winner_score=pl.lit(found.winner_score, pl.Float64),
                ensemble_score=pl.lit(found.ensemble_score, pl.Float64),
                gain=gain,
                gain_low=gain - margin,
                gain_high=gain + margin,
            )
        )
    return pl.concat(frames).fill_nan(None)


def select_ensemble(table: Table) -> Ensemble:
    """Members are picked by the loss. The gain is in the table's metric, and decides between them and the winner."""
    held, dataset = required(table, "An ensemble"), choose(table)["dataset"]
    classes, ranked = held.classes(dataset), matching(table)
    own = own_metric(table, dataset)
    metric, name = (own, table.metric) if own else (formula_named("loss", classes), "loss")
    assert metric
    maximize = table.maximize if own else False
    winner = Ensemble(ranked.head(1).with_columns(__weight=1.0), name)
    examples = in_blocks(validation_examples(table, dataset), _PARTS, stratified=bool(classes))
    examples = examples.sort("fold", "example")
    rows = _in_memory(table, predicted(table, ranked, "An ensemble"), len(examples) * max(1, len(classes)))
    outcomes, weights, blocks = _outcomes(table, rows, examples, bool(classes))
    usable = np.isfinite(outcomes).all(axis=1).nonzero()[0]
    if len(usable) < 2 or blocks.max() == 0:
        return winner

    def picked(among: np.ndarray) -> pl.DataFrame:
        counts = greedy(outcomes[np.ix_(usable, among)], weights[among], bool(classes))
        members = rows[usable].with_columns(__weight=counts / counts.sum())
        return members.filter(pl.col("__weight") > 0).sort("__weight", descending=True, maintain_order=True)

    slices = examples.select("example", slice="block").unique()
    alone = score(
        table, labelled(table, dataset, rows["configuration"], slices=slices, pooled=True), metric, classes
    )
    alone = alone.join(rows.select("configuration").with_row_index(), on="configuration").drop_nulls("score")
    contenders = []
    for block in np.unique(blocks):
        others = (
            alone.filter(pl.col("slice") != block).group_by("configuration", "index").agg(pl.mean("score"))
        )
        best = others.sort("score", "index", descending=[maximize, False]).head(1).with_columns(__weight=1.0)
        for side, members in (("winner", best), ("ensemble", picked(blocks != block))):
            contenders.append(
                members.select("configuration", share="__weight", side=pl.lit(side), slice=block)
            )
    table.register("_members", pl.concat(contenders).join(slices, on="slice").drop("slice"))
    blended = _blend(table, dataset, classes)
    scores = score(
        table, labelled(table, dataset, slices=slices, pooled=True, source=blended), metric, classes
    )
    scores = scores.pivot("configuration", index="slice", values="score").drop_nulls()
    if len(scores) < 2 or scores.width < 3:
        return winner
    gains = (scores["ensemble"] - scores["winner"]).to_numpy() * (1 if maximize else -1)
    gains = beyond_rounding(gains, scores["winner"].to_numpy())
    return Ensemble(
        picked(np.full(len(blocks), True)) if gains.mean() > 0 else winner.members,
        name,
        float(scores["winner"].to_numpy().mean()),
        float(scores["ensemble"].to_numpy().mean()),
        float(gains.mean()),
        float(margins(gains)),
    )


def greedy(outcomes: np.ndarray, weights: np.ndarray, is_classification: bool) -> np.ndarray:
    """How often each row is picked, when each round adds the one that lowers the loss of the mean most.

    `outcomes` holds, per configuration and example, the probability of the true class or the residual.
    """

    def losses(means: np.ndarray) -> np.ndarray:
        return (
            -np.log(np.maximum(means, np.finfo(float).eps)) @ weights
            if is_classification
            else means**2 @ weights
        )

    most = int(np.clip(_SELECTION_CELLS // outcomes.shape[1], 20, _CANDIDATES))
    candidates = np.argsort(losses(outcomes), kind="stable")[:most]
    pool, total, picks = outcomes[candidates], np.zeros(outcomes.shape[1]), []
    for size in range(1, _ROUNDS + 1):
        picks.append(losses((pool + total) / size).argmin())
        total += pool[picks[-1]]
    return np.bincount(candidates[picks], minlength=len(outcomes))


def _in_memory(table: Table, rows: pl.DataFrame, predictions: int) -> pl.DataFrame:
    """All configurations if they fit, and else the best of each path by turns."""
    turns = rows.select(pl.int_range(pl.len()).over(table.steps)).to_series().to_numpy()
    return rows[np.sort(np.argsort(turns, kind="stable")[: max(10, _CELLS // predictions)])]


def _outcomes(
    table: Table, rows: pl.DataFrame, examples: pl.DataFrame, is_classification: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The matrix that `greedy` takes, and each of its columns' weight and block."""
    view = labelled(table, rows["dataset"][0], rows["configuration"])
    table.register("_rows", rows.select("configuration").with_row_index("row"))
    table.register("_places", examples.select("fold", "example").with_row_index("place"))
    cells = table.query(f"""
        SELECT row, place, target, {"probabilities[position]" if is_classification else "prediction - label"} AS outcome
        FROM {view} JOIN _rows USING (configuration) JOIN _places USING (fold, example)
    """)
    row, place, target, outcome = (each.to_numpy() for each in cells)
    outcomes = np.full((len(rows), len(examples), target.max() + 1), np.nan)
    outcomes[row, place, target] = outcome
    weights, blocks = (examples[name].to_numpy().repeat(outcomes.shape[2]) for name in ("weight", "block"))
    return outcomes.reshape(len(rows), -1), weights, blocks


def _blend(table: Table, dataset: str, classes: Classes) -> str:
    """Name a relation of predictions, in which each `side` of `_members` stands as a configuration."""
    keys = ["dataset", "configuration", "fold", "part", "example", "target"]
    parts = table.query(
        "SELECT * REPLACE (side AS configuration) FROM predictions JOIN _members USING (configuration, example) "
        "WHERE dataset = $dataset AND part = 'validation'",
        dataset=dataset,
    )
    if not classes:
        blended = parts.group_by(keys).agg(pl.col("prediction").dot("share"))
    else:
        alone = parts.filter(configuration="winner").select(*keys, "prediction", "probabilities", "decisions")
        shares = parts.filter(configuration="ensemble").select(
            *keys,
            weighted=pl.col("probabilities") * pl.col("share"),
            at=pl.int_ranges(pl.col("probabilities").list.len()),
        )
        means = shares.explode("weighted", "at").group_by(*keys, "at").agg(pl.sum("weighted")).sort("at")
        means = means.group_by(keys).agg(probabilities="weighted")
        names = pl.lit(pl.Series([list(map(str, each)) for each in classes])).gather("target")
        means = means.with_columns(prediction=names.list.get(pl.col("probabilities").list.arg_max()))
        blended = pl.concat([alone, means], how="diagonal")
    table.register("_blended", blended)
    return "_blended"
