from itertools import cycle

import numpy as np
import pytest
from estimating_kit import PATH, SPACE, bowl, listed
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import approx_fprime

from pipequant.searching.estimating import model
from pipequant.searching.estimating.candidates import Candidates, Choices
from pipequant.searching.estimating.estimator import EstimateSearcher
from pipequant.searching.estimating.model import Observed, Process
from pipequant.searching.runner import Hooks, run_search
from pipequant.searching.searcher import Task
from pipequant.space import Algorithm, Hyperparameter, Space, Step


def searched(error, budget, space=SPACE, path=None, workers=1):
    searcher = EstimateSearcher(Task(space.searched(path), budget, path=path))
    return searcher, list(run_search(searcher, lambda each, _: (error(each), None), workers))


@pytest.fixture(scope="module")
def fitted():
    rng = np.random.default_rng(0)
    candidates = Candidates(SPACE.regular(), False, rng)
    errors = np.array([bowl(candidates.configuration(row)) for row in range(len(candidates))])
    rows, process = rng.permutation(len(errors))[:40], Process(candidates.columns)
    process.fit(seen := Observed(candidates.features, rows, errors[rows], np.tile([0, 0.5], 20)))
    return process, seen, errors


def test_the_gradient_is_the_energys(fitted):
    process, seen, _ = fitted
    point = np.random.default_rng(0).normal(0, 0.5, len(process.point))
    numeric = approx_fprime(point, lambda at: process.energy(at, seen)[0], 1e-6)
    assert process.energy(point, seen)[1] == pytest.approx(numeric, abs=0.02)


def test_draws_keep_to_exact_values_and_span_the_unseen(fitted):
    process, seen, errors = fitted
    mean, deviations = process.predict(seen, 200, np.random.default_rng(0))
    assert (mean + deviations)[:, seen.rows[::2]] == pytest.approx(
        np.tile(seen.values[::2], (200, 1)), abs=0.01
    )
    assert np.abs(mean - errors).mean() < errors.std() / 2
    assert np.mean(np.abs(mean - errors) < 2 * deviations.std(axis=0)) > 0.9


@given(st.lists(st.tuples(st.integers(0, 3), st.sampled_from([0.0, 1.0, 2.0, np.inf])), min_size=1))
def test_leaders_attain_each_choices_minimum(pairs):
    codes, values = map(np.array, zip(*pairs, strict=True))
    leaders = Choices(codes[:, None]).leaders(values)
    expected = {code: min(value for other, value in pairs if other == code) for code in codes}
    assert dict(zip(codes[leaders], values[leaders], strict=True)) == expected


def test_a_small_space_is_listed_whole():
    candidates = Candidates(SPACE, False, np.random.default_rng(0))
    found = [candidates.configuration(row) for row in range(len(candidates))]
    assert found == list(SPACE.configurations())


def test_it_finds_the_minimum_of_every_algorithm():
    _, trials = searched(bowl, 45)
    for step in SPACE.regular().steps:
        for name in (each.name for each in step.algorithms):
            least = min(bowl(each) for each in SPACE.regular().configurations() if each[step.name] == name)
            found = min(trial.loss for trial in trials if trial.configuration[step.name] == name)
            assert found == pytest.approx(least, abs=0.021)


def test_neither_the_budget_nor_draws_change_the_asks():
    searcher, asked = EstimateSearcher(Task(SPACE.regular(), 1000)), []
    for number in range(30):
        asked.append(searcher.ask())
        searcher.tell(asked[-1], bowl(asked[-1]))
        if number == 15:
            searcher.plausible_tables(5)
    assert asked == [trial.configuration for trial in searched(bowl, 30)[1]]


@pytest.mark.parametrize("workers", [1, 4, 100])
def test_it_never_repeats_itself_and_stops_with_the_space(workers, monkeypatch):
    monkeypatch.setattr(model, "_REMEMBERED", 40)
    _, trials = searched(bowl, 500, path="wide/flat", workers=workers)
    assert len({tuple(each.configuration.values()) for each in trials}) == len(trials) == 144


def test_it_learns_to_avoid_what_fails():
    def error(each):
        return None if each.get("second__deep__d", 0) >= 2 or each["second"] == "flat" else bowl(each)

    searcher, trials = searched(error, 60)
    assert sum(each.loss is None for each in trials[20:]) <= 13  # blindly, 27 of these 40
    possible = np.flatnonzero(np.isfinite(searcher.plausible_tables(5)).any(axis=0))
    assert {searcher.candidates.configuration(row)["second"] for row in possible} == {"deep"}


@pytest.mark.parametrize("factor", [1e-9, 1e12])
def test_the_unit_of_the_error_does_not_matter(factor):
    best = min(each.loss for each in searched(lambda each: factor * bowl(each), 45)[1])
    assert best == pytest.approx(factor * 0.3, rel=0.07)


def test_a_space_too_large_to_list():
    deep = Algorithm("deep", listed(*"abcdefg", count=5))
    space = Space((Step("first", (Algorithm("wide", listed("h", "i")),)), Step("second", (deep,))))
    searcher, trials = searched(bowl, 70, space, PATH)
    assert not searcher.candidates.whole
    assert len({tuple(each.configuration.values()) for each in trials}) == 70
    assert min(each.loss for each in trials) < 0.3 + 0.13  # the mean is 0.78


@pytest.mark.parametrize(
    "values", [tuple(range(300)), tuple(map("v{}".format, range(300))), (1, 2, None), (7,)]
)
def test_any_list_of_values(values):
    space = Space((Step("second", (Algorithm("deep", (Hyperparameter("x", values), *listed("y"))),)),))
    searcher, trials = searched(
        lambda each: values.index(each["second__deep__x"]) + each["second__deep__y"], 15, space
    )
    assert len(trials) == min(15, space.size)
    assert np.isfinite(searcher.plausible_tables(5)).all()


@settings(max_examples=12)
@given(
    st.lists(
        st.sampled_from([None, 0.0, 0.5, 0.5 + 1e-16, -3.0, 1e-30, 1e30]) | st.floats(0, 1),
        min_size=1,
        max_size=9,
    ),
    st.sampled_from([None, PATH]),
)
@pytest.mark.filterwarnings("error")
def test_any_errors_give_draws_that_keep_the_best_seen(values, path):
    errors = cycle(values)
    searcher, trials = searched(lambda _: next(errors), 20, path=path)
    assert len({tuple(each.configuration.values()) for each in trials}) == 20
    if searcher.has_model:
        assert (searcher.plausible_tables(20).min(axis=1) <= trials[-1].best).all()


def test_every_sibling_that_enters_is_scored():
    def siblings(configuration):
        return (other for other in SPACE.on_path(PATH).configurations() if other != configuration)

    space = SPACE.on_path(PATH)
    searcher = EstimateSearcher(Task(space, space.size, folds=5, path=PATH, siblings=siblings), limit=12)
    hooks = Hooks(by_fold=lambda configuration, folds: np.full(folds, bowl(configuration)))
    list(run_search(searcher, lambda configuration, _: (bowl(configuration), None), hooks=hooks))
    assert searcher.reached.all() and searcher.spent == 60 and len(searcher.entrants) > len(searcher.chosen)
