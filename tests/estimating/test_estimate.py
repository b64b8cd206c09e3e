import json
import math

import polars as pl
import pytest
from estimating_kit import PATH, QUICK, QUICK_WORDS, RANGE, SPACE, bowl, files, planted
from polars.testing import assert_frame_equal

import pipequant as pq
from pipequant.analysis.contribution import COMPONENT
from pipequant.searching.estimating import candidates
from pipequant.table.reading import open_frame


@pytest.fixture(scope="module")
def table():
    return planted(folds=2)


def beside_grid(figures, table, analysis=pq.ec):
    grid = analysis(table, uncertainty=False)
    return figures.join(grid, on=["dataset", *COMPONENT], nulls_equal=True, suffix="_grid", validate="1:1")


@pytest.mark.parametrize(("path", "components"), [(None, 2), (PATH, 6)])
def test_it_comes_close_to_the_grid_and_its_intervals_hold_the_grids_figures(table, path, components):
    rows = beside_grid(pq.estimate(table, budget=60, path=path), table)
    assert rows["evaluations"].to_list() == [60] * components
    assert rows["ec"].to_list() == pytest.approx(rows["ec_grid"].to_list(), abs=0.01)
    assert rows["ec_grid"].is_between(rows["ec_low"], rows["ec_high"]).all()
    assert (rows["ec_high"] - rows["ec_low"]).max() < 0.06


def test_it_sees_only_what_it_asked_for(table, tmp_path):
    figures = pq.estimate(table, budget=25, out=tmp_path / "part.parquet")
    part = pq.open_table(tmp_path / "part.parquet")
    assert len(part) == 25 * 2 and len(part.errors()) == figures["configurations"][0] > 25
    assert figures["ec_seen"].to_list() == pq.ec(part, level="step", uncertainty=False)["ec"].to_list()
    others = table.frame().join(part.frame(), on=SPACE.columns, how="anti", nulls_equal=True)
    changed = open_frame(pl.concat([part.frame(), others.with_columns(loss=-5.0)]), table.metadata)
    assert_frame_equal(pq.estimate(changed, budget=25), figures)
    with pytest.raises(pq.PipequantError, match="already exists"):
        pq.estimate(table, budget=25, out=tmp_path / "part.parquet")


def test_with_everything_seen_propagation_is_the_grids(table):
    figures = pq.estimate(table, budget=1000, path="narrow/flat", propagation=True)
    rows = beside_grid(figures, table, pq.propagation)
    assert len(rows) == 5
    for name in {name for name in rows.columns if f"{name}_grid" in rows} - {"reason", "configurations"}:
        assert rows[name].to_list() == pytest.approx(rows[f"{name}_grid"].to_list()), name
    assert (rows["gamma_low"] == rows["gamma_high"]).all()


def test_estimated_propagation_adds_up(table):
    figures = pq.estimate(table, budget=40, propagation=True)
    first, last = beside_grid(figures, table, pq.propagation).to_dicts()
    assert first["evaluations"] == 40 + 20 + 25 + 1
    assert first["gamma"] == pytest.approx((first["delta_e2"] - first["delta_e1"]) / first["delta_e3"])
    assert first["e_direct"] + first["e_propagation"] == pytest.approx(first["ec"])
    assert first["e_naive_naive"] - first["e_naive_opt"] == pytest.approx(first["delta_e3"])
    assert first["e_propagation_low"] <= first["e_propagation_grid"] <= first["e_propagation_high"]
    assert (last["gamma"], last["e_propagation"]) == (0, 0)


def test_it_stops_at_the_precision_or_says_that_it_did_not(table, capsys):
    figures = pq.estimate(table, precision=0.01)
    assert figures["evaluations"][0] < 150
    assert (figures["ec_high"] - figures["ec_low"]).max() <= 0.02
    assert pq.estimate(table, precision=1e-9, budget=20)["evaluations"][0] == 20
    assert "ended before data reached a precision" in capsys.readouterr().err


def test_an_algorithm_that_always_fails_takes_no_part():
    table = planted(lambda each: math.nan if each["second"] == "flat" else bowl(each))
    first, second = beside_grid(pq.estimate(table, budget=50), table).to_dicts()
    assert first["ec"] == pytest.approx(first["ec_grid"], abs=0.012)
    assert (second["ec"], second["ec_high"], second["coverage"]) == (0, 0, 0.5)
    assert 0 < second["failed"] < 12


def test_a_maximised_metric_gives_the_same_figures():
    gains = planted(lambda each: 2 - bowl(each), noise=0)
    rows = beside_grid(pq.estimate(gains, budget=50, maximize=True), planted(noise=0))
    assert rows["ec"].to_list() == pytest.approx(rows["ec_grid"].to_list(), abs=0.011)


@pytest.mark.parametrize(("error", "budget"), [(bowl, 1), (lambda _: 0.5, 15)])
def test_without_a_model_there_is_no_interval(error, budget):
    figures = pq.estimate(planted(error, noise=0), budget=budget)
    assert figures["ec_low"].is_null().all()
    assert figures["reason"].str.contains("too few").all()


def test_each_dataset_gets_the_figures_it_would_get_alone(table):
    rows = pl.concat(table.frame().with_columns(dataset=pl.lit(name)) for name in "ab")
    both = open_frame(rows, table.metadata)
    together, alone = pq.estimate(both, budget=15), pq.estimate(both, budget=15, dataset="b")
    assert_frame_equal(together.filter(dataset="b").drop("noise_floor"), alone.drop("noise_floor"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"budget": 0}, "budget must be"),
        ({"precision": 0}, "--precision must be"),
        ({"precision": math.nan}, "--precision must be"),
        ({"seed": -1}, "seed must be"),
        ({"path": "wide/dep"}, "Did you mean 'deep'"),
        ({"path": "raw/deep"}, "naive algorithm"),
        ({"target": "y"}, "Unknown keyword"),
    ],
)
def test_bad_input(table, options, message):
    with pytest.raises(pq.PipequantError, match=message):
        pq.estimate(table, **options)


def test_the_command_on_a_table(cli, table, tmp_path):
    table.save(file := tmp_path / "table.parquet")
    text = cli("estimate", file, "--budget", 40, "--propagation").out
    assert "for the cost of 86 evaluations" in text
    assert "contributes most is second" in text
    rows = json.loads(cli("estimate", file, "--budget", 12, "--path", PATH, "--format", "json").out)
    assert {each["level"] for each in rows} == {"algorithm", "hyperparameter"}
    for pipeline in ("pipeline.toml", "paper"):
        assert "estimate PIPELINE DATA" in cli("estimate", pipeline).err


def test_live_it_resumes_and_grid_completes_its_table(cli, tmp_path):
    pipeline, data = files(tmp_path)
    out = tmp_path / "table.parquet"
    assert cli("estimate", pipeline, data, *QUICK_WORDS, "--budget", 1, "-o", out).status == 0
    early = pl.read_parquet(out)
    live = pq.estimate(pipeline, data, budget=4, out=out, **QUICK)
    later = pl.read_parquet(out)
    assert live["evaluations"][0] == 4 and len(later) == 2 * (4 + live["siblings"][0])
    assert set(early["seconds"]) < set(later["seconds"])
    grid = pq.grid(pipeline, data, out=out, **QUICK)
    assert (len(grid), grid.metadata.origin.kind) == (20 * 2, "grid")
    assert set(later["seconds"]) < set(grid.frame()["seconds"])
    assert live["ec"].to_list() == pytest.approx(pq.ec(grid, level="step")["ec"].to_list())


def test_live_it_takes_the_smaller_forests_of_each_fit(tmp_path):
    from sklearn.ensemble import RandomForestRegressor

    forest = (RandomForestRegressor(), {"n_estimators": [1, 2, 3, 4], "min_samples_leaf": list(range(1, 9))})
    out = tmp_path / "table.parquet"
    row = pq.estimate({"learner": {"forest": forest}}, files(tmp_path)[1], budget=4, out=out, **QUICK).row(
        0, named=True
    )
    sizes = (
        pq.open_table(out)
        .errors()
        .group_by("learner__forest__min_samples_leaf")
        .agg("learner__forest__n_estimators")
    )
    assert all(sorted(each) == list(range(1, len(each) + 1)) for _, each in sizes.rows())
    assert row["evaluations"] == 4 and sum(len(each) for _, each in sizes.rows()) == 4 + row["siblings"] > 4


def test_in_a_time_budget_it_prefers_what_is_quick(table, tmp_path):
    slow = pl.col("first__wide__a") % 2 == 1
    timed = open_frame(
        table.frame().with_columns(seconds=pl.when(slow).then(6.0).otherwise(0.5)), table.metadata
    )
    counts = {}
    for weigh in (None, False):
        counts[weigh] = pq.estimate(timed, minutes=4, weigh_cost=weigh, out=tmp_path / "part", force=True)[
            "evaluations"
        ][0]
        assert 240 <= pl.read_parquet(tmp_path / "part")["seconds"].sum() < 240 + 6 * 6
    assert counts[None] > counts[False]
    with pytest.raises(pq.PipequantError, match="how long"):
        pq.estimate(table, minutes=1)


def test_without_a_budget_the_pools_of_delta_e3_get_little(table):
    first = beside_grid(pq.estimate(table, propagation=True), table, pq.propagation).row(0, named=True)
    assert first["evaluations"] == 100 + 20 + 8 + 1
    for name in ("delta_e1", "delta_e2", "delta_e3"):
        assert first[name] == pytest.approx(first[f"{name}_grid"], rel=0.1), name


def test_a_path_too_large_to_list_is_sampled(table, monkeypatch):
    monkeypatch.setattr(candidates, "LISTED", 100)
    monkeypatch.setattr(candidates, "SAMPLED", 40)
    rows = beside_grid(pq.estimate(table, path=PATH), table)
    assert rows["ec"].to_list() == pytest.approx(rows["ec_grid"].to_list(), abs=0.02)


def test_live_it_refuses_a_range(tmp_path):
    with pytest.raises(pq.PipequantError, match="alpha is a range"):
        pq.estimate(*files(tmp_path, RANGE), **QUICK)


@pytest.mark.parametrize("path", [None, "haralick/isomap/random_forest"])
def test_100_evaluations_beat_the_papers_random_search(shared, path):
    naive = {"extraction": "inception_v3", "transform": "none", "learner": "nearest_neighbor"}
    table = pq.open_table(shared / "tables/prototype-white-cells.parquet", naive=naive)
    ours = pl.concat(beside_grid(pq.estimate(table, path=path, seed=seed), table) for seed in range(2))
    runs = pq.replay(table, path=path, runs=50, budget=200 if path else 400, patience=0, jobs=1)
    theirs = pq.ec(runs, uncertainty=False).join(
        ours.select(*COMPONENT, "ec_grid").unique(), on=COMPONENT, nulls_equal=True
    )
    assert (ours["ec"] - ours["ec_grid"]).abs().mean() < (theirs["ec"] - theirs["ec_grid"]).abs().mean()


def test_on_the_manuals_table_a_typical_run_comes_close():
    table = pq.open_table("white-cells-tecom")
    grid = pq.ec(table, level="step", uncertainty=False)["ec"]
    misses = sorted((pq.estimate(table, seed=seed)["ec"] - grid).abs().sum() for seed in range(3))
    assert misses[1] < 0.2 * grid.sum()
