import random

import polars as pl
import pytest
from estimating_kit import QUICK, QUICK_WORDS, RANGE, files
from sklearn.linear_model import Ridge
from sklearn.pipeline import Pipeline

import pipequant as pq
from pipequant.searching.registry import BUILT_IN

ALPHA = "learner__ridge__alpha"


@pytest.mark.parametrize("searcher", BUILT_IN)
def test_every_searcher_tries_what_its_replay_tries(tmp_path, searcher):
    pipeline, data = files(tmp_path)
    out = tmp_path / "table.parquet"
    tried = pq.search(pipeline, data, searcher=searcher, budget=4, out=out, **QUICK)
    columns = tried.space.columns
    live = set(tried.frame().select(columns).rows())
    runs = pq.replay(pq.grid(pipeline, data, out=out, **QUICK), searcher, runs=1, budget=4, jobs=1)
    assert live == set(runs.frame().select(columns).rows())


@pytest.mark.parametrize("searcher", ["tpe", "estimate"])
def test_a_search_of_a_range_resumes(tmp_path, searcher):
    pipeline, data = files(tmp_path, RANGE)
    options = {"searcher": searcher, "path": "standard/ridge", "out": tmp_path / "table.parquet", **QUICK}
    early = pq.search(pipeline, data, budget=4, **options).frame()
    later = pq.search(pipeline, data, budget=7, **options).frame()
    assert later[ALPHA].n_unique() == 7
    assert later[ALPHA].is_between(0.01, 1000).all()
    assert set(early["seconds"]) < set(later["seconds"])


def test_a_searcher_on_the_global_generator_resumes(tmp_path):
    class Careless(pq.Searcher):
        ranges = True

        def ask(self):
            return self.draw() | {ALPHA: random.uniform(1, 9)}

    options = {"searcher": Careless, "path": "standard/ridge", "out": tmp_path / "table.parquet", **QUICK}
    for budget in (2, 3):
        assert len(pq.search(*files(tmp_path, RANGE), budget=budget, **options).errors()) == budget


def test_a_searcher_that_would_pass_a_range_over_or_asks_nothing_is_refused(tmp_path):
    class Listing(pq.Searcher):
        def ask(self):
            return None

    with pytest.raises(pq.PipequantError, match="ranges = True"):
        pq.search(*files(tmp_path, RANGE), searcher=Listing, **QUICK)
    with pytest.raises(pq.PipequantError, match="Listing asked for nothing"):
        pq.search(*files(tmp_path), searcher=Listing, **QUICK)


def test_the_estimator_does_not_run_the_whole_grid_unasked(tmp_path):
    assert len(pq.search(*files(tmp_path), searcher="estimate", patience=2, **QUICK).errors()) == 4


def test_ec_compares_a_range_in_bins(cli, tmp_path):
    out = tmp_path / "table.parquet"
    words = ("--path", "standard/ridge", "--budget", 24, "-o", out)
    done = cli("search", *files(tmp_path, RANGE), *QUICK_WORDS, *words)
    assert "the best of 24 trials is standard / ridge(alpha=" in done.err
    assert pl.read_parquet(out)[ALPHA].n_unique() == 24
    alpha = pq.ec(out, level="hyperparameter").row(0, named=True)
    assert 2 <= alpha["choices"] <= 5
    errors = pq.open_table(out).errors()["error"]
    assert 0 < alpha["ec"] < errors.mean() - errors.min()  # the latter is the EC by value


def test_patience_and_a_maximised_metric(tmp_path, capsys):
    table = pq.search(*files(tmp_path), searcher="uniform", patience=2, metric="r2", **QUICK)
    errors = pq.open_table(table, metric="r2").errors()["error"]
    assert len(errors) < 9
    assert f"with r2 {-errors.min():.4g}" in capsys.readouterr().err


def test_propagation_searches_every_pool(tmp_path):
    table = pq.search(*files(tmp_path), budget=3, propagation=True, **QUICK)
    assert pq.propagation(table, level="step", uncertainty=False)["delta_e3"].is_not_null().all()


def test_it_stays_inside_a_list_of_param_grids(tmp_path):
    grids = [{"m__alpha": [1.0, 2.0], "m__tol": [0.1]}, {"m__alpha": [3.0], "m__tol": [0.2]}]
    table = pq.search((Pipeline([("m", Ridge())]), grids), files(tmp_path)[1], searcher="grid", **QUICK)
    assert len(table.errors()) == 3


def test_bad_input(cli, tmp_path):
    def failure(alpha, *words):
        done = cli("search", *files(tmp_path, alpha), *QUICK_WORDS, "-o", tmp_path / "table.parquet", *words)
        assert done.status == 1
        return done.err

    assert "Did you mean 'random'" in failure(RANGE, "--searcher", "randm")
    assert "needs a list of values" in failure(RANGE, "--searcher", "grid")
    assert "Unknown metric 'r3'" in failure(RANGE, "--metric", "r3")
    assert not (tmp_path / "table.parquet").exists()
    assert "every trial failed" in failure("[-1.0, -2.0]", "--path", "standard/ridge")
