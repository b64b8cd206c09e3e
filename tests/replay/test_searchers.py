"""One suite for every searcher, then what is particular to each."""

import math
from collections import Counter
from functools import partial
from zlib import crc32

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from replay_kit import REGULAR, SPACE

from pipequant.errors import PipequantError
from pipequant.searching.baselines import RandomSearcher, UniformSearcher
from pipequant.searching.numbering import Numbering
from pipequant.searching.registry import BUILT_IN, find_searcher
from pipequant.searching.runner import new_searcher, run_search
from pipequant.searching.searcher import Partial, Searcher, Task
from pipequant.space import Algorithm, Hyperparameter, Range, Space, Step
from pipequant.table.writing import configuration_frame

HALVING = ["halving", "hyperband", "asha", "smac_mf", "optuna:RandomSampler+SuccessiveHalvingPruner"]
NAMES = [*(name for name in BUILT_IN if name != "race"), "optuna:RandomSampler", HALVING[-1]]
every_searcher = pytest.mark.parametrize("name", NAMES)
whole_trials = pytest.mark.parametrize("name", [name for name in NAMES if name not in (*HALVING, "estimate")])


def one_step(*hyperparameters):
    return Space((Step("learner", (Algorithm("only", hyperparameters),)),))


def rough(configuration):
    return crc32(repr(sorted(configuration.items())).encode()) / 2**32


def search(name, space=REGULAR, error=rough, workers=1, budget=14, **task):
    task = {"folds": 3 if name in HALVING else 1} | task
    with new_searcher(find_searcher(name), Task(space, budget, **task)) as searcher:
        return list(run_search(searcher, lambda configuration, folds: (error(configuration), None), workers))


@every_searcher
def test_a_run_stays_in_the_space_spends_its_budget_and_follows_its_seed(name):
    trials = search(name, seed=1, folds=3)
    everything = list(REGULAR.configurations())
    assert all(trial.configuration in everything for trial in trials)
    assert 13 <= trials[-1].spent <= 14
    assert trials[-1].best == min(trial.loss for trial in trials if trial.loss is not None)
    assert trials == search(name, seed=1, folds=3)
    assert (trials == search(name, seed=2, folds=3)) == (name == "grid")


@every_searcher
@pytest.mark.parametrize("failure", [None, math.nan, -math.inf])
def test_a_failure_costs_a_trial_and_is_never_best(name, failure):
    trials = search(name, error=lambda each: failure if each["learner"] == "svm" else -rough(each))
    assert 13 <= trials[-1].spent <= 14
    whole = [trial for trial in trials if trial.folds.stop == (3 if name in HALVING else 1)]
    assert [trial.loss is None for trial in whole] == [t.configuration["learner"] == "svm" for t in whole]
    assert -1 <= trials[-1].best <= 0


@every_searcher
@pytest.mark.parametrize("error", [None, 0.0, 1e12])
def test_errors_that_tell_nothing_do_no_harm(name, error):
    trials = search(name, error=lambda _: error)
    assert trials[-1].spent >= 9 and trials[-1].best == error


@every_searcher
@pytest.mark.parametrize("size", [1, 3])
@pytest.mark.parametrize("error", [rough, lambda _: None])
def test_a_small_space_ends_the_run_or_is_asked_again(name, size, error):
    trials = search(name, one_step(Hyperparameter("k", tuple(range(size)))), error, workers=4, budget=20)
    assert len({trial.configuration["learner__only__k"] for trial in trials}) == size
    repeats = name in ("random", "tpe", "nsga2") or name.startswith("optuna")
    assert trials[-1].spent == 20 if repeats else trials[-1].spent <= size


@whole_trials
def test_workers_overlap_in_simulated_time(name):
    trials = search(name, workers=4, budget=16)
    assert [trial.clock for trial in trials] == [1 + index // 4 for index in range(16)]


@every_searcher
def test_ranges_are_searched_or_refused(name):
    space = one_step(
        Hyperparameter("rate", range=Range(1e-4, 1, log=True)),
        Hyperparameter("layers", range=Range(1, 4, integer=True)),
    )
    if name in ("grid", "uniform"):
        with pytest.raises(PipequantError, match="list of values for learner__only__rate"):
            search(name, space)
        return
    _, rates, layers = zip(*(trial.configuration.values() for trial in search(name, space)), strict=True)
    assert 1e-4 <= min(rates) < 0.01 < max(rates) <= 1
    assert set(layers) <= {1, 2, 3, 4} and {type(each) for each in layers} == {int}


@every_searcher
def test_a_space_too_large_to_list(name):
    space = one_step(*(Hyperparameter(f"h{index}", tuple(range(20))) for index in range(16)))
    assert len({tuple(trial.configuration.values()) for trial in search(name, space, budget=5)}) >= 5


@pytest.mark.parametrize("name", ["smac", "tpe", "evolution"])
def test_searchers_that_learn_move_downhill(name):
    space = one_step(*(Hyperparameter(each, tuple(range(12))) for each in "abc"))
    runs = [
        search(name, space, lambda each: 1 + sum(list(each.values())[1:]), budget=60, seed=seed)
        for seed in range(4)
    ]
    assert np.mean([trial.loss for run in runs for trial in run[30:]]) < 15  # blind draws give 17.5 ± 0.55


@pytest.mark.parametrize("name", HALVING)
def test_a_searcher_with_nothing_to_halve_says_so(name):
    with pytest.raises(PipequantError, match="nothing to halve"):
        search(name, folds=1)


def test_random_search_draws_algorithms_evenly_and_then_their_values():
    numbers = RandomSearcher.plan(REGULAR, range(500), 200).ravel()
    counts = np.bincount(numbers, minlength=REGULAR.size)
    sizes = {"pca": 6, "scale": 1, "forest": 9, "svm": 3}
    expected = np.array(
        [25_000 / sizes[c["prepare"]] / sizes[c["learner"]] for c in REGULAR.configurations()]
    )
    assert (np.abs(counts - expected) < 4.5 * np.sqrt(expected)).all()


@given(st.integers(0, 2**31), st.integers(1, 300), st.sampled_from([RandomSearcher, UniformSearcher]))
def test_a_plan_depends_on_neither_its_length_nor_its_neighbours(seed, trials, kind):
    space = one_step(Hyperparameter("a", tuple(range(101))), Hyperparameter("b", tuple(range(100))))
    alone = kind.plan(space, range(seed + 2, seed + 3), trials)[0]
    assert (alone == kind.plan(space, range(seed, seed + 4), 700)[2, :trials]).all()
    assert kind is RandomSearcher or len(set(alone)) == trials


def test_numbers_follow_the_order_of_the_space():
    numbering, listed = Numbering(SPACE), list(SPACE.configurations())
    assert [numbering.configuration(number) for number in range(SPACE.size)] == listed
    assert [numbering.number(each) for each in listed] == list(range(SPACE.size))
    frame = numbering.frame(np.arange(SPACE.size))
    assert frame.equals(configuration_frame(SPACE, listed))
    inside = Numbering(REGULAR).numbers(frame)
    assert inside[inside >= 0].tolist() == list(range(REGULAR.size))


def test_halving_promotes_the_better_half_and_pays_for_each_fold_once():
    trials = search("halving", folds=5, budget=4)
    assert Counter(trial.folds.stop for trial in trials[:15]) == {1: 8, 2: 4, 4: 2, 5: 1}
    assert trials[14].loss == min(rough(trial.configuration) for trial in trials[:8])
    assert trials[14].spent == (8 + 4 + 2 * 2 + 1) / 5
    assert all(trial.loss is None for trial in trials[:14])


def test_an_exhaustive_optuna_sampler_ends_the_run():
    space = REGULAR.on_path("scale/forest")
    assert len(search("optuna:BruteForceSampler", space, budget=50)) == space.size


class Scripted(Searcher):
    def __init__(self, task, asks):
        super().__init__(task)
        self.asks, self.told = iter(asks), []

    def ask(self):
        return next(self.asks, None)

    def tell(self, configuration, error):
        self.told.append(configuration["learner__only__k"])


COUNTS = one_step(Hyperparameter("k", tuple(range(10))))


def asks(*values):
    return [{"learner": "only", "learner__only__k": each} for each in values]


def test_patience_counts_trials_since_the_last_strict_improvement():
    scripted = partial(Scripted, asks=asks(5, 6, 4, 4, 7, 8, 0))
    trials = search(scripted, COUNTS, lambda each: each["learner__only__k"], patience=3)
    assert [trial.best for trial in trials] == [5, 5, 4, 4, 4, 4]


def test_results_are_told_in_the_order_in_which_they_would_end():
    searcher = Scripted(Task(COUNTS, 10), asks(9, 2, 3, 5))
    trials = list(run_search(searcher, lambda each, folds: (0.0, each["learner__only__k"]), workers=2))
    assert searcher.told == [2, 3, 9, 5]
    assert [trial.clock for trial in trials] == [2, 5, 9, 10]


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        ({"learner": "onyl"}, r"'learner' to one of \['only'\]"),
        ({"learner": "only"}, "sets 'learner__only__k'"),
        (asks(11)[0], r"11}.* to one of \(0, 1"),
        (3, "Return a dict"),
        (Partial(asks(1)[0], 0), "whole number of folds"),
        (Partial(asks(1)[0]), "either a whole number"),
        (Partial(asks(1)[0], fidelity=2), "no epochs to stop at"),
    ],
)
def test_an_ask_outside_the_space_is_explained(ask, message):
    with pytest.raises(PipequantError, match=message):
        search(partial(Scripted, asks=[ask]), COUNTS)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("smak", "Did you mean 'smac'"),
        ("optuna:TPESamplr", "Did you mean 'TPESampler'"),
        ("optuna:GridSampler", "search_space"),
        ("no_such_module:Mine", "current folder"),
        ("collections:Counter", "Derive it from pipequant.Searcher"),
        (Scripted(Task(COUNTS, 1), []), "pass the class itself"),
    ],
)
def test_what_is_no_searcher_is_explained(source, message):
    with pytest.raises(PipequantError, match=message):
        search(source)
