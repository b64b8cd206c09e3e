import json

import polars as pl
import pytest
from replay_kit import REGULAR, SPACE, grid_rows, table_of
from scipy import stats

import pipequant as pq
from pipequant.studies.benchmarking.statistics import BANDED, across_datasets, mean_ranks
from pipequant.table.metadata import Metadata
from pipequant.table.reading import open_frame


@pytest.fixture(scope="module")
def table():
    return table_of()


@pytest.fixture(scope="module", params=[None, "pca/forest"])
def result(request, table):
    return pq.benchmark(
        table, ["grid", "random", "halving"], path=request.param, budget=84, patience=12, workers=2
    )


def test_the_grid_is_perfect_at_full_cost(result):
    row = result.summary.row(0, named=True)
    for name in ("regret", "ec_error", "e_direct_error", "e_propagation_error", "gamma_error"):
        assert row[name] == pytest.approx(0, abs=1e-12)
    for name in ("found", "ranked_right", "coverage", "cost", "time_cost"):
        assert row[name] == pytest.approx(1)
    assert row["test"] == pytest.approx(result.outcomes["best"][0] + 10)
    assert "Estimating EC: grid" in result.verdict


@pytest.mark.parametrize(("axis", "column"), [("trials", "spent"), ("seconds", "clock")])
def test_a_point_of_a_curve_equals_an_analysis_of_the_trials_up_to_it(result, table, axis, column):
    point = result.curves.filter(searcher="random", axis=axis).row(5, named=True)
    rows = result.runs.frame().filter(pl.col(column) <= point["at"], searcher="random")
    path = result.runs.metadata.origin.path
    truth = pq.ec(table, path=path, level=None if path else "step", uncertainty=False)
    found = pq.ec(open_frame(rows, result.runs.metadata), uncertainty=False)
    both = found.join(truth, on=["level", "step", "hyperparameter"], nulls_equal=True)
    assert point["ec_error"] == pytest.approx((both["ec"] - both["ec_right"]).abs().mean())
    assert point["coverage"] == pytest.approx(both["coverage"].mean())
    runs = rows.filter(pool="rr").group_by("run").agg(pl.min("loss"), pl.sum("seconds"), pl.len())
    regrets = runs["loss"] - result.outcomes["best"][0]
    assert point["regret"] == pytest.approx(regrets.mean())
    assert point["regret_high"] == pytest.approx(stats.ttest_1samp(regrets, 0).confidence_interval().high)
    assert point["found"] == pytest.approx((regrets == 0).mean())
    assert point["test"] == pytest.approx(runs["loss"].mean() + 10)
    assert point["cost"] == pytest.approx(runs["len"].mean() / SPACE.searched(path).size)


def test_curves_fall_to_the_summary(result):
    for (searcher, _), curve in result.curves.group_by("searcher", "axis"):
        assert curve["at"].is_sorted() and (curve["regret"].diff().drop_nulls() <= 1e-12).all()
        assert curve["regret"][-1] == pytest.approx(result.summary.filter(searcher=searcher)["regret"].item())


def test_the_order_of_components_is_judged_run_by_run(table):
    result = pq.benchmark(table, "random", runs=30, budget=8, propagation=False)
    steps = [result.figures.filter(step=name) for name in SPACE.step_names]
    right = (steps[0]["ec"] - steps[1]["ec"]) * (steps[0]["grid_ec"] - steps[1]["grid_ec"]) > 0
    assert 0 < right.mean() < 1
    assert result.outcomes["ranked_right"].to_list() == right.cast(pl.Float64).to_list()


def test_a_searcher_that_asks_nothing_has_the_worst_regret(table):
    class Idle(pq.Searcher):
        def ask(self):
            return None

    with pytest.raises(pq.PipequantError, match="asked for nothing"):
        pq.benchmark(table, Idle)
    row = pq.benchmark(table, [Idle, "random"], runs=1).summary.row(0, named=True)
    measures = [row[name] for name in ("scaled_regret", "relative_ec_error", "coverage", "cost")]
    assert measures == pytest.approx([1, 1, 0, 0])
    assert row["regret_low"] is None


def test_ranks_across_datasets():
    regrets = {"x": [0, 0, 1, 0, 0, 2], "y": [1, 2, 1, 3, 1, 1], "z": [2, 1, 5, 4, 2, 3]}
    rows = pl.DataFrame(regrets).with_row_index("dataset").cast(pl.Float64)
    rows = rows.unpivot(index="dataset", variable_name="searcher", value_name="regret")
    ranks = mean_ranks(rows)
    assert ranks["mean_rank"].to_list() == pytest.approx([7.5 / 6, 11.5 / 6, 17 / 6])
    assert ranks["p_value"][0] == pytest.approx(stats.friedmanchisquare(*regrets.values()).pvalue)
    assert ranks["critical_difference"][0] == pytest.approx(2.343 * (3 * 4 / 36) ** 0.5, rel=1e-3)
    assert mean_ranks(rows.filter(pl.col("searcher") != "y"))["p_value"][0] == pytest.approx(2 / 2**6)
    assert mean_ranks(rows.with_columns(regret=0.0))["p_value"][0] == 1


def test_one_dataset_with_tiny_ecs_does_not_decide_the_relative_error():
    errors = [*range(1, 20), 1e6]
    rows = (
        pl.DataFrame(dict.fromkeys(BANDED, errors), strict=False)
        .with_columns(searcher=pl.lit("x"))
        .with_row_index("dataset")
    )
    row = across_datasets(rows, ["searcher"], BANDED).row(0, named=True)
    band = stats.quantile_test(errors).confidence_interval()
    assert [row[f"relative_ec_error{end}"] for end in ("", "_low", "_high")] == [10.5, band.low, band.high]


def test_the_command_on_many_datasets_without_folds_or_seconds(cli, tmp_path):
    rows = pl.concat(grid_rows(f"set {index}", 1, index, REGULAR) for index in range(8))
    source, out = tmp_path / "many.parquet", tmp_path / "runs.parquet"
    open_frame(rows.drop("fold", "seconds", "test_loss"), Metadata(space=REGULAR)).save(source)
    words = ("benchmark", source, "--searcher", "grid", "--searcher", "random", "--patience", 5)
    assert "Finding the best configuration: grid is best (mean ranks" in cli(*words, "-o", out).out
    assert pq.ec(out)["dataset"].n_unique() == 8
    summary = json.loads(cli(*words, "--format", "json").out)
    assert [(row["searcher"], row["test"], row["time_cost"]) for row in summary] == [
        ("grid", None, None),
        ("random", None, None),
    ]
    assert cli(*words, "--show", "curves", "--format", "csv").out.startswith("searcher,axis,at,regret")


@pytest.mark.parametrize(
    "name", ["oboe", "nas-bench-macro", "prototype-white-cells", "prototype-solar-cells"]
)
def test_public_tables(shared, name):
    result = pq.benchmark(shared / f"tables/{name}.parquet", ["random", "uniform"], runs=2, budget=20)
    assert result.outcomes["regret"].min() >= 0 and result.summary["ec_error"].min() > 0
    assert result.ranks["datasets"].to_list() == ([418] * 4 if name == "oboe" else [])
