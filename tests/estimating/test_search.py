import random

import polars as pl
import pytest
from estimating_kit import QUICK, QUICK_WORDS, RANGE, files
from sklearn.linear_model import Ridge
from sklearn.pipeline import Pipeline

import pipequant as pq
from pipequant.run.session import Session
from pipequant.searching.registry import BUILT_IN
from pipequant.table.reading import open_frame

ALPHA = "learner__ridge__alpha"


@pytest.mark.parametrize("searcher", BUILT_IN)
def test_every_searcher_tries_what_its_replay_tries(tmp_path, searcher):
    pipeline, data = files(tmp_path)
    out = tmp_path / "table.parquet"
    tried = pq.search(pipeline, data, searcher=searcher, budget=4, workers=2, out=out, **QUICK)
    columns = tried.space.columns
    live = set(tried.frame().select(columns).rows())
    untimed = pq.grid(pipeline, data, out=out, **QUICK).frame().drop("seconds")
    runs = pq.replay(open_frame(untimed, tried.metadata), searcher, runs=1, budget=4, workers=2, jobs=1)
    assert live == set(runs.frame().select(columns).rows())


@pytest.mark.parametrize("searcher", ["tpe", "estimate"])
def test_a_search_of_a_range_resumes(tmp_path, searcher):
    pipeline, data = files(tmp_path, RANGE)
    options = {"searcher": searcher, "path": "standard/ridge", "out": tmp_path / "table.parquet", **QUICK}
    early = pq.search(pipeline, data, budget=4, **options).frame()
    later = pq.search(pipeline, data, budget=7, **options).frame()
    assert later[ALPHA].n_unique() >= 7  # estimate may drop some early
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
    assert "cost of 24 trials, the best is standard / ridge(alpha=" in done.err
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


@pytest.mark.parametrize(("searcher", "batches"), [("uniform", [9]), ("evolution", [8, 1])])
def test_trials_are_evaluated_in_batches(tmp_path, monkeypatch, searcher, batches):
    sizes, evaluate = [], Session.evaluate

    def counted(self, configurations, *arguments):
        sizes.append(len(configurations))
        return evaluate(self, configurations, *arguments)

    monkeypatch.setattr(Session, "evaluate", counted)
    pq.search(*files(tmp_path), searcher=searcher, **QUICK)
    assert sizes == batches


def test_random_search_runs_ahead_only_as_far_as_its_patience_must_go():
    space = {"x": list(range(200))}
    found = pq.search(space, objective=lambda x: x, patience=6, jobs=1)
    runs = pq.replay(pq.grid(space, objective=lambda x: x, jobs=1), runs=1, patience=6)
    assert set(found.frame()["loss"]) == set(runs.frame()["loss"])


def test_a_curve_counts_at_its_end_and_examples_by_their_mean(capsys):
    def train(x):
        yield {"accuracy": [9.0 - x, 9.0]}
        yield {"accuracy": [x, x + 1.0]}

    pq.search({"x": [0, 1, 2]}, objective=train, searcher="grid", jobs=1)
    assert "(x=2), with accuracy 2.5." in capsys.readouterr().err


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


def test_workers_run_side_by_side_and_change_no_trial(tmp_path):
    from distributed import LocalCluster

    def losses(folder, together, **options):
        def meet(x, y):
            """Fails unless so many trials have begun while the first ones wait."""
            import time

            (folder / f"{x} {y}").touch()
            for _ in range(3000):
                if len(list(folder.iterdir())) >= together:
                    return (x - 3) ** 2 + y / 10
                time.sleep(0.01)
            raise TimeoutError

        folder.mkdir()
        space = {"x": list(range(9)), "y": list(range(9))}
        rows = pq.search(space, objective=meet, searcher="evolution", budget=24, **options).frame()
        return rows["loss"].sort().to_list()

    alone = losses(tmp_path / "alone", 1, jobs=1)
    assert None not in alone and losses(tmp_path / "local", 3, jobs=3) == alone
    loopback = {"protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, threads_per_worker=3, processes=False, **loopback) as cluster:
        assert losses(tmp_path / "dask", 3, scheduler=cluster) == alone
