import os
import random
import re
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from replay_kit import REGULAR, SPACE, grid_rows, table_of

import pipequant as pq
from pipequant.searching import parallel
from pipequant.searching.baselines import GridSearcher, RandomSearcher, UniformSearcher

EXAMPLE = Path(__file__).parents[1] / "files/example/table.csv"
NAIVE = {"extraction": "inception_v3", "transform": "none", "learner": "nearest_neighbor"}


@pytest.fixture(scope="module")
def table():
    return table_of(grid_rows("a"), grid_rows("b", seed=1))


@pytest.fixture(scope="module")
def holed():
    """Without the SVMs after `scale`, and with one failed fold in each forest of depth 2."""
    failed = (pl.col("learner__forest__depth") == 2) & (pl.col("fold") == 2)
    rows = grid_rows().filter((pl.col("prepare") != "scale") | (pl.col("learner") != "svm"))
    return table_of(rows.with_columns(loss=pl.when(failed).then(None).otherwise("loss")))


def test_each_loss_is_the_tables_and_best_is_the_running_minimum(holed):
    runs = pq.replay(holed, ["random", "evolution"], runs=3).frame()
    rows = runs.join(holed.errors("seconds"), on=["dataset", *SPACE.columns], how="left", nulls_equal=True)
    assert rows["loss"].equals(rows["error"]) and 0 < rows["loss"].null_count() < len(rows)
    assert (rows["seconds"] - 3 * rows["seconds_right"]).abs().max() < 1e-9
    assert rows["seconds"].null_count() == 0 < rows["seconds_right"].null_count()
    lowest = pl.col("loss").cum_min().forward_fill().over("searcher", "run")
    assert runs.select(pl.col("best").eq_missing(lowest).all()).item()


@settings(max_examples=12)
@given(
    st.sampled_from([GridSearcher, RandomSearcher, UniformSearcher]),
    st.sampled_from([None, 1, 7, 300]),
    st.sampled_from([0, 1, 3, 20]),
    st.integers(0, 2**40),
)
def test_runs_laid_out_at_once_equal_the_runners(holed, kind, budget, patience, seed):
    stepwise = type("Stepwise", (kind,), {})
    searchers = {"at once": kind, "stepwise": stepwise}
    runs = pq.replay(holed, searchers, runs=6, budget=budget, patience=patience, seed=seed, jobs=1).frame()
    assert_frame_equal(*runs.partition_by("searcher", include_key=False))
    assert (runs["best"].min() or 9) >= holed.errors().filter(pl.col("prepare") != "none")["error"].min()


def test_a_run_depends_on_nothing_but_its_seed_and_number(table):
    few = pq.replay(table, ["halving", "random"], runs=2, dataset="b", budget=200).frame()
    many = pq.replay(table, {"random": "random"}, runs=700, propagation=True, budget=200).frame()
    same = many.filter(pl.col("run") < 2, dataset="b", pool="rr").drop("pool")
    assert_frame_equal(few.filter(searcher="random").drop("folds", "spent"), same)
    firsts = many.filter(pl.col("trial") < 9, run=0, pool="rr").select("dataset", *SPACE.columns)
    assert not pl.DataFrame.equals(*firsts.partition_by("dataset", include_key=False))


def test_worker_processes_change_nothing(table, tmp_path, monkeypatch):
    class Global(pq.Searcher):
        def ask(self):
            (tmp_path / str(os.getpid())).touch()
            return random.choice(list(self.space.configurations()))

    monkeypatch.setattr(parallel, "_SAMPLE_SECONDS", 0)
    monkeypatch.setattr(parallel, "_WORTH_WORKERS", 0)
    state = random.getstate()
    alone = pq.replay(table, Global, budget=5, jobs=1).frame()
    assert random.getstate() == state
    assert_frame_equal(pq.replay(table, Global, budget=5, jobs=2).frame(), alone)
    assert len(list(tmp_path.iterdir())) > 1


@settings(max_examples=10)
@given(
    st.integers(0, 2**32),
    st.sampled_from([None, "pca/svm"]),
    st.integers(1, 4),
    st.booleans(),
    st.sampled_from([0, 2, 50]),
)
def test_no_replay_beats_the_grid(seed, path, workers, maximize, patience):
    rows = grid_rows(seed=seed)
    noisy = pl.Series(np.random.default_rng(seed).normal(size=len(rows)))  # single folds beat every mean
    naive = (pl.col("prepare") == "none") | (pl.col("learner") == "guess")
    sign = -1 if maximize else 1
    rows = rows.with_columns(loss=sign * (noisy - 100 * naive))  # and so does all that is not to be searched
    searched = (
        rows.filter(pl.col("prepare") == "pca", pl.col("learner") == "svm") if path else rows.filter(~naive)
    )
    optimum = searched.group_by(SPACE.columns).agg(pl.mean("loss") * sign)["loss"].min()
    options = {"path": path, "workers": workers, "maximize": maximize, "patience": patience, "seed": seed}
    searchers = ["grid", "random", "uniform", "evolution", "halving"]
    runs = pq.replay(table_of(rows), searchers, runs=2, jobs=1, **options).frame()
    assert runs["best"].min() == runs["loss"].min() == pytest.approx(optimum)
    assert runs.filter(searcher="grid")["best"].min() == runs["best"].min()


def test_a_list_in_the_class_body_carries_nothing_from_run_to_run(table):
    class Remembering(pq.Searcher):
        errors = []  # noqa: RUF012

        def ask(self):
            return self.draw() if len(self.errors) < 3 else None

        def tell(self, configuration, error):
            self.errors.append(error)

    assert len(pq.replay(table, Remembering, runs=4, dataset="a", jobs=1)) == 4 * 3


FAULTY = """import pipequant as pq
class Talks(pq.Searcher):
    def ask(self):
        print("asking")
        return self.draw()
class Divides(Talks):
    def tell(self, configuration, error):
        return 1 / 0
class Orphan(Talks):
    def __init__(self, task):
        pass
class Taskless(Talks):
    def __init__(self):
        pass
"""


@pytest.fixture
def own(cli, table, tmp_path, monkeypatch):
    """Benchmarks a class from a file outside the current folder."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    table.save(tmp_path / "grid.parquet")

    def run(name, code=FAULTY, module="faulty"):
        (file := tmp_path / f"{module}.py").write_text(code)
        words = ("--runs", 1, "--budget", 2, "--jobs", 1, "--no-propagation", "--format", "csv")
        return cli("benchmark", tmp_path / "grid.parquet", "--searcher", f"{file}:{name}", *words)

    yield run
    sys.modules.pop("faulty", None)


def test_what_a_searcher_prints_stays_out_of_the_results(own):
    done = own("Talks")
    assert done.out.startswith("searcher,") and "asking" in done.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["Divides"], r"Divides.tell raised ZeroDivisionError at .*faulty.py, line 8"),
        (["Talks", FAULTY.replace('print("asking")', "import no_such")], "'no_such'. Install it"),
        (["Orphan"], r"super\(\).__init__\(task\)"),
        (["Taskless"], "Taskless raised TypeError"),
        (["Talks", "\nmisspelt"], "raised NameError at .*faulty.py, line 2"),
        (["Talks", FAULTY, "random"], "Another module is called random"),
    ],
)
def test_a_faulty_searcher_gets_one_message(own, arguments, message):
    done = own(*arguments)
    assert done.status == 1 and re.search(message, done.err)


def test_patience_cuts_no_grid_short_and_stands_in_for_the_estimators_budget(table):
    runs = pq.replay(table, ["grid", "estimate"], runs=1, patience=3, dataset="a", jobs=1).frame()
    assert dict(runs.group_by("searcher").agg(pl.max("spent")).rows()) == {
        "grid": REGULAR.size,
        "estimate": 6,
    }


def test_halving_is_told_the_mean_of_the_first_folds(holed):
    told = []

    class Twice(pq.Searcher):
        def ask(self):
            return pq.Partial(next(self.space.configurations()), len(told) + 1) if len(told) < 3 else None

        def tell(self, configuration, error):
            told.append(error)

    runs = pq.replay(holed, Twice, runs=1, maximize=True).frame()
    first, second, _ = grid_rows()["loss"][:3]
    assert told == pytest.approx([-first, -(first + second) / 2, None])
    assert runs["spent"].to_list() == pytest.approx([1 / 3, 2 / 3, 1])
    assert runs["seconds"].to_list() == pytest.approx([grid_rows()["seconds"][0]] * 3)


@pytest.mark.parametrize("path", [None, "haralick/isomap/random_forest"])
def test_a_full_replay_gives_the_grids_figures(path):
    table = pq.open_table(EXAMPLE, naive=NAIVE)
    runs = pq.replay(table, "uniform", path=path, runs=1, patience=0, propagation=True)
    expected = pq.propagation(table, path=path, level=None if path else "step", uncertainty=False)
    names = ["level", "step", "hyperparameter", "delta_e1", "delta_e2", "delta_e3", "gamma"]
    assert_frame_equal(pq.propagation(runs, uncertainty=False).select(names), expected.select(names))


def test_datasets_with_spaces_of_their_own(capsys):
    rows = pl.concat([grid_rows("a"), grid_rows("b").filter(pl.col("learner") != "svm")]).drop("seconds")
    naive = {"prepare": "none", "learner": "guess"}
    runs = pq.replay(rows, "grid", runs=1, naive=naive).frame()
    assert dict(runs.group_by("dataset").len().rows()) == {"a": REGULAR.size, "b": 63}
    assert pq.replay(rows, "grid", path="pca/svm", naive=naive).datasets == ["a"]
    assert "Left out 1 of the datasets, such as 'b'" in capsys.readouterr().err


def test_the_command_writes_runs_that_ec_reads(cli, table, tmp_path):
    source, out = tmp_path / "grid.parquet", tmp_path / "runs.parquet"
    table.save(source)
    for _ in range(2):  # runs may replace runs
        assert cli("replay", source, "--searcher", "Random", "--budget", 9, "-o", out).status == 0
    assert_frame_equal(pl.read_parquet(out), pq.replay(table, budget=9).frame())
    assert len(pq.ec(out)) == 2 * 5 * 2
    assert "is an input" in cli("replay", source, "--searcher", "random", "-o", source, "--force").err
    assert "holds replayed runs" in cli("replay", out, "--searcher", "random", "-o", tmp_path / "x").err


def test_the_documented_searcher_works_from_the_command_line(cli, table, tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/guides/researcher.md").read_text(encoding="utf-8")
    (tmp_path / "climb.py").write_text(re.search(r"```python\n(# climb.py.*?)```", page, re.S)[1])
    table.save(tmp_path / "grid.parquet")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    assert cli("replay", "grid.parquet", "--searcher", "climb:Climber", "--jobs", 1, "-o", "r").status == 0
    assert pl.read_parquet("r")["searcher"].unique().to_list() == ["climb:Climber"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"runs": 0}, "runs must be"),
        ({"budget": 2.5}, "budget must be"),
        ({"patience": -1}, "patience must be"),
        ({"jobs": 0}, "--jobs must be"),
        ({"runs": 10**9}, "limit of one replay"),
        ({"path": "pca/svn"}, "Did you mean 'svm'"),
        ({"path": "none/svm"}, "naive algorithm"),
        ({"searcher": ["random", "Random"]}, "named twice"),
        ({"searcher": []}, "at least one"),
        ({"where": "prepare = 'none'"}, "No regular configuration"),
    ],
)
def test_bad_settings_are_explained(table, options, message):
    with pytest.raises(pq.PipequantError, match=message):
        pq.replay(table, **options)


def test_propagation_needs_naive_algorithms():
    with pytest.raises(pq.PipequantError, match="--naive"):
        pq.replay(EXAMPLE, propagation=True)


def test_wilcoxons_pruner_hears_each_folds_own_error_and_others_the_mean_so_far(monkeypatch):
    import optuna

    heard, rows = [], grid_rows(folds=6)
    for kind in (optuna.pruners.WilcoxonPruner, optuna.pruners.MedianPruner):
        monkeypatch.setattr(
            kind, "prune", lambda _, study, trial: heard.append({**trial.intermediate_values})
        )
        run = pq.replay(table_of(rows), kind, runs=1, budget=1, jobs=1).frame()
        own = rows.join(run.head(1), on=SPACE.columns, how="semi", nulls_equal=True)["loss"].to_numpy()[:5]
        expected = own if kind is optuna.pruners.WilcoxonPruner else own.cumsum() / np.arange(1, 6)
        assert list(heard[-1].values()) == pytest.approx(expected)


def test_a_trial_costs_the_money_of_the_examples_that_it_adds():
    rows = grid_rows(folds=30).with_columns(cost=pl.col("seconds") * (1 + pl.col("fold")))
    table, whole = table_of(rows), rows.group_by(SPACE.columns).agg(whole=pl.sum("cost"))
    for searcher in ("uniform", "halving"):
        run = pq.replay(table, searcher, runs=1, budget=20, jobs=1).frame()
        paid = run.group_by(SPACE.columns).agg(pl.sum("cost"), pl.max("loss")).drop_nulls("loss")
        paid = paid.join(whole, on=SPACE.columns, nulls_equal=True)
        assert len(paid) and paid["cost"].to_list() == pytest.approx(paid["whole"].to_list())
    assert pq.benchmark(table, "grid", runs=1).summary["money_cost"].item() == pytest.approx(1)


def test_outputs_under_a_tilde_go_to_the_home_folder(table, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    table.save("~/grid.parquet")
    pq.replay("~/grid.parquet", budget=3, out="~/runs.parquet")
    for _ in range(2):  # a report may replace a report
        assert pq.report("~/grid.parquet", out="~/report.html", runs=0).is_file()
    assert {file.name for file in (tmp_path / "home").glob("*.parquet")} == {"grid.parquet", "runs.parquet"}
    assert not (tmp_path / "~").exists()
