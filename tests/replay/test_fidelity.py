"""Replay on learning curves."""

from collections import Counter
from functools import partial

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import pipequant as pq
from pipequant.searching.halving import AshaSearcher
from pipequant.space import Algorithm, Hyperparameter, Space, Step
from pipequant.table.metadata import Metadata
from pipequant.table.reading import open_frame

K = "net__only__k"
PACE = np.random.default_rng(1).uniform(1, 3, 160).tolist()  # drawn, so that no two jobs end together


def curves(losses, seconds=None, first=1, folds=1):
    """One configuration for each list of losses; `seconds(k, epoch)` counts epochs from 1."""
    rows = [
        {"net": "only", K: k, "fold": fold, "epoch": first + at, "loss": loss + fold - (folds - 1) / 2}
        | ({"seconds": seconds(k, at + 1)} if seconds else {})
        for k, curve in enumerate(losses)
        for fold in range(folds)
        for at, loss in enumerate(curve)
    ]
    space = Space((Step("net", (Algorithm("only", (Hyperparameter("k", tuple(range(len(losses)))),)),)),))
    return open_frame(pl.DataFrame(rows), Metadata(space=space, fidelity="epoch"))


def scripted(*asks):
    class Scripted(pq.Searcher):
        left = list(asks)  # noqa: RUF012

        def ask(self):
            if not self.left:
                return None
            k, epoch = self.left.pop(0)
            configuration = {"net": "only", K: k}
            return configuration if epoch is None else pq.Partial(configuration, fidelity=epoch)

    return Scripted


@pytest.fixture(scope="module")
def losses():
    rng = np.random.default_rng(0)
    return rng.uniform(size=(160, 1)) + rng.uniform(size=(160, 27)) / np.arange(1, 28)


@pytest.fixture(scope="module")
def table(losses):
    return curves(losses.tolist(), lambda k, epoch: epoch * PACE[k])


@pytest.mark.parametrize(("first", "folds"), [(1, 1), (0, 1), (1, 3)])
def test_a_continued_run_pays_only_for_its_further_epochs(first, folds):
    table = curves([[4.0, 3.0, 2.0, 1.0], [9.0, 8.0]], lambda k, epoch: epoch**2 / folds, first, folds)
    asks = [(0, first), (0, first + 2.5), (0, None), (1, first + 2), (0, first)]
    runs = pq.replay(table, scripted(*asks), runs=1, budget=9).frame()
    assert runs["spent"].to_list() == [0.25, 0.75, 1, 2, 2.25]
    assert runs["seconds"].to_list() == pytest.approx([1, 8, 7, 4, 1])
    assert runs["partial_loss"].to_list() == [4, 2, None, 8, 4]
    assert runs["loss"].to_list() == [None, None, 1, 8, None]  # the second curve ends before it was to stop
    assert runs["fidelity"].to_list() == [first, first + 2, None, first + 1, first]


@pytest.mark.parametrize(
    ("seconds", "expected"),
    [
        (lambda k, epoch: 8.0 if epoch == 4 else None, [2, 6]),
        (lambda k, epoch: 8.0, [2, 6]),
        (lambda k, epoch: [3.0, 1.0, 2.0, 1.0][epoch - 1], [3, 4]),
    ],
    ids=["at the end", "the total on every row", "of each epoch"],
)
def test_other_ways_to_record_the_seconds(seconds, expected):
    runs = pq.replay(curves([[4.0, 3.0, 2.0, 1.0]], seconds), scripted((0, 1), (0, 4)), runs=1).frame()
    assert runs["seconds"].to_list() == pytest.approx(expected)


def test_without_seconds_the_clock_counts_epochs_and_at_cuts_the_curves():
    table = curves([[4.0, 3.0, 2.0, 1.0], [9.0, 8.0]])
    runs = pq.replay(table, scripted((0, None), (1, None)), runs=1, workers=2, at=3).frame()
    assert runs.select("clock", "loss").rows() == [(2, 8), (3, 2)]


def published_asha(losses, seconds, draws, rungs, factor, workers):
    """Algorithm 2 of Li and others (2020) with an event loop of its own: each job's configuration and epoch."""
    done, promoted = [[] for _ in rungs], [set() for _ in rungs]
    draws, running, clock = iter(draws), [], 0

    def get_job():
        for rung in reversed(range(len(rungs) - 1)):
            ranked = sorted(done[rung], key=lambda k: losses[k][rungs[rung] - 1])
            for k in ranked[: len(ranked) // factor]:
                if k not in promoted[rung]:
                    promoted[rung].add(k)
                    return k, rung + 1
        return next(draws), 0

    while True:
        while len(running) < workers:
            k, rung = get_job()
            running.append((clock + seconds(k) * (rungs[rung] - [0, *rungs][rung]), k, rung))
        running.sort(key=lambda job: job[0])
        clock, k, rung = running.pop(0)
        done[rung].append(k)
        yield k, rungs[rung]


@settings(max_examples=12)
@given(st.integers(0, 999), st.integers(1, 5), st.sampled_from([(3, [1, 3, 9, 27]), (4, [1, 4, 16, 27])]))
def test_asha_decides_as_the_published_algorithm(table, losses, seed, workers, shape):
    draws, (factor, rungs) = [], shape

    class Recorded(AshaSearcher):
        def draw_new(self):
            draws.append((drawn := super().draw_new())[K])
            return drawn

    runs = pq.replay(table, partial(Recorded, factor=factor), runs=1, seed=seed, workers=workers, budget=13)
    ours = runs.frame().select(K, "fidelity").rows()[:-workers]  # the last ones feel the end of the budget
    expected = published_asha(losses, PACE.__getitem__, draws, rungs, factor, workers)
    assert len(ours) > 60 and ours == [next(expected) for _ in ours]


def test_hyperband_has_the_published_brackets(table):
    runs = pq.replay(table, "hyperband", runs=1, budget=14).frame()
    stages = runs["fidelity"].rle().struct.unnest().rows()
    assert stages[:9] == [(27, 1), (9, 3), (3, 9), (1, 27), (12, 3), (4, 9), (1, 27), (6, 9), (6, 27)]


def test_a_pruner_decides_as_in_optunas_own_loop(table, losses):
    import optuna

    runs = pq.replay(table, "optuna:RandomSampler+MedianPruner", runs=1, budget=12)

    def objective(trial):
        trial.suggest_categorical("net", ["only"])
        for epoch, loss in enumerate(losses[k := trial.suggest_int(K, 0, len(losses) - 1)], 1):
            steps.append((k, epoch))
            trial.report(loss, epoch)
            if epoch < 27 and trial.should_prune():
                raise optuna.TrialPruned
        return loss

    steps, ours = [], runs.frame().select(K, "fidelity").rows()
    sampler = optuna.samplers.RandomSampler(runs.metadata.origin.first_seeds[table.datasets[0]])
    study = optuna.create_study(sampler=sampler, pruner=optuna.pruners.MedianPruner())
    study.optimize(objective, n_trials=Counter(epoch for _, epoch in ours)[1])
    assert ours == steps[: len(ours)] and Counter(epoch for _, epoch in ours)[1] > 15


@pytest.mark.parametrize("name", ["asha", "hyperband", "halving", "smac_mf", "optuna:HyperbandPruner"])
def test_stopping_early_tries_more_and_never_beats_the_grid(table, losses, name):
    runs = pq.replay(table, name, runs=1, budget=6, workers=3, jobs=1).frame()
    assert runs["spent"].max() <= 6 < runs[K].n_unique()
    assert runs["best"][-1] in losses[:, -1]
    assert_frame_equal(runs, pq.replay(table, name, runs=1, budget=6, workers=3, jobs=1).frame())


@pytest.mark.parametrize("name", ["asha", "hyperband"])
def test_a_trial_finishes_where_most_curves_are_short(losses, name):
    table = curves([each[: 5 if k else 27].tolist() for k, each in enumerate(losses)])
    runs = pq.replay(table, name, runs=3, budget=5, jobs=1).frame()
    assert runs.drop_nulls("loss")["run"].n_unique() == 3


def test_asha_finishes_its_best_in_a_space_too_small_for_its_rungs(losses):
    runs = pq.replay(curves(losses[:5].tolist()), "asha", runs=1).frame()
    assert runs["best"][-1] == losses[:5, -1].min() and runs["spent"][-1] == 5
