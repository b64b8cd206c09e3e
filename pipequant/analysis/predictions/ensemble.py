"""Greedy ensemble selection on the validation predictions (Caruana, Niculescu-Mizil, Crew and Ksikes, 2004)."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import polars as pl

from pipequant.analysis.predictions.examples import in_blocks, predicted, validation_examples
from pipequant.analysis.predictions.intervals import beyond_rounding, margins
from pipequant.analysis.predictions.selection import choose, descriptions, matching
from pipequant.opening import open_table
from pipequant.table.metrics import sign_of
from pipequant.table.predictions.metrics import formula_named
from pipequant.table.predictions.outputs import Classes
from pipequant.table.predictions.scoring import labelled, own_metric, required, score
from pipequant.table.table import Table

_ROUNDS = 20
_PARTS = 5
_CANDIDATES = 200
_CELLS = 20_000_000  # configurations × predictions held in memory
_SELECTION_CELLS = 1_000_000
_BATCH_CELLS = 2_000_000  # values that one query reads


@dataclass(frozen=True)
class Ensemble:
    members: pl.DataFrame
    """Configurations as `matching` gives them, each with its `__weight`. The winner alone, if nothing is gained."""
    metric: str
    winner_score: float = np.nan
    ensemble_score: float = np.nan
    gain: float = np.nan
    """By how much the ensemble beats the winner, on examples that picked neither."""
    margin: float = np.nan


def ensemble_members(table: Table) -> pl.DataFrame:
    """One row per dataset and member, with its `weight`, and the dataset's `gain` over the winner."""
    frames = []
    for dataset in required(table, "An ensemble").datasets:
        found = select_ensemble(open_table(table, dataset=dataset) if len(table.datasets) > 1 else table)
        scores = {name: getattr(found, name) for name in ("winner_score", "ensemble_score", "gain")}
        scores |= {"gain_low": found.gain - found.margin, "gain_high": found.gain + found.margin}
        described = ("dataset", descriptions(table, found.members), "configuration")
        frames.append(
            found.members.select(*described, weight="__weight", metric=pl.lit(found.metric), **scores)
        )
    return pl.concat(frames).fill_nan(None)


def select_ensemble(table: Table) -> Ensemble:
    """Members are picked by the loss. The gain is in the table's metric, and decides between them and the winner."""
    held, dataset = required(table, "An ensemble"), choose(table)["dataset"]
    classes, ranked = held.classes(dataset), matching(table)
    own = own_metric(table, dataset)
    metric, name = (own, table.metric) if own else (formula_named("loss", classes), "loss")
    assert metric
    winner = Ensemble(ranked.head(1).with_columns(__weight=1.0), name)
    examples = in_blocks(validation_examples(table, dataset), _PARTS, stratified=bool(classes))
    examples = examples.sort("fold", "example")
    rows = _in_memory(table, predicted(table, ranked, "An ensemble"), len(examples) * max(1, len(classes)))
    cells = len(examples) * max(1, sum(map(len, classes)))
    batches = [batch["configuration"] for batch in rows.iter_slices(max(1, _BATCH_CELLS // cells))]
    outcomes = np.concatenate([_outcomes(table, dataset, batch, examples, classes) for batch in batches])
    weights, blocks = (examples[name].to_numpy().repeat(outcomes.shape[2]) for name in ("weight", "block"))
    outcomes = outcomes.reshape(len(rows), -1)
    usable = np.isfinite(outcomes).all(axis=1).nonzero()[0]
    if len(usable) < 2 or blocks.max() == 0:
        return winner

    def picked(among: np.ndarray) -> pl.DataFrame:
        counts = greedy(outcomes[np.ix_(usable, among)], weights[among], bool(classes))
        members = rows[usable].with_columns(__weight=counts / counts.sum())
        return members.filter(pl.col("__weight") > 0).sort("__weight", descending=True, maintain_order=True)

    slices = examples.select("example", slice="block").unique()
    alone = pl.concat(
        score(table, labelled(table, dataset, batch, slices=slices, pooled=True), metric, classes)
        for batch in batches
    )
    alone = alone.join(rows.select("configuration").with_row_index(), on="configuration").drop_nulls("score")
    contests = []
    for block in np.unique(blocks):
        others = (
            alone.filter(pl.col("slice") != block).group_by("configuration", "index").agg(pl.mean("score"))
        )
        best = others.sort("score", "index", descending=[metric.maximize, False])["configuration"].head(1)
        held_out = slices.filter(slice=block)
        table.register("_blended", _blend(table, dataset, picked(blocks != block), held_out, classes))
        blended = score(
            table, labelled(table, dataset, slices=held_out, pooled=True, source="_blended"), metric, classes
        )
        rival = alone.filter(pl.col("configuration").is_in(best.implode()))
        contests.append(rival.join(blended, on="slice").select(winner="score", ensemble="score_right"))
    scores = pl.concat(contests).drop_nulls()
    if len(scores) < 2:
        return winner
    gains = (scores["winner"] - scores["ensemble"]).to_numpy() * sign_of(metric.maximize)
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
        return (-np.log(np.maximum(means, np.finfo(float).eps)) if is_classification else means**2) @ weights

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
    table: Table, dataset: str, configurations: pl.Series, examples: pl.DataFrame, classes: Classes
) -> np.ndarray:
    """What `greedy` takes, by configuration, example and target."""
    view = labelled(table, dataset, configurations)
    table.register("_rows", configurations.to_frame().with_row_index("row"))
    table.register("_places", examples.select("fold", "example").with_row_index("place"))
    cells = table.query(f"""
        SELECT row, place, target, {"probabilities[position]" if classes else "prediction - label"} AS outcome
        FROM {view} JOIN _rows USING (configuration) JOIN _places USING (fold, example)
    """)
    row, place, target, outcome = (column.to_numpy() for column in cells)
    outcomes = np.full((len(configurations), len(examples), target.max() + 1), np.nan)
    outcomes[row, place, target] = outcome
    return outcomes


def _blend(
    table: Table, dataset: str, members: pl.DataFrame, examples: pl.DataFrame, classes: Classes
) -> pl.DataFrame:
    """The weighted mean of the members' validation predictions for these examples, as those of one configuration."""
    keys = ["dataset", "fold", "part", "example", "target"]
    column = "probabilities" if classes else "prediction"
    held, total = required(table, "An ensemble"), None
    for configuration, weight in members.select("configuration", "__weight").iter_rows():
        files = held.of(dataset, pl.Series([configuration])).predictions
        own = pl.scan_parquet(list(files), glob=False, hive_partitioning=False).filter(
            configuration=configuration, part="validation"
        )
        own = own.join(examples.lazy(), on="example", how="semi").select(*keys, pl.col(column) * weight)
        share = own.sort(keys).collect(engine="streaming")
        total = share if total is None else total.with_columns(pl.col(column) + share[column])
    assert total is not None
    if classes:
        names = pl.lit(pl.Series([list(map(str, own)) for own in classes])).gather("target")
        total = total.with_columns(
            prediction=names.list.get(pl.col(column).list.arg_max()),
            decisions=pl.lit(None, pl.List(pl.Float64)),
        )
    return total.with_columns(configuration=pl.lit("ensemble"))
