"""Benchmarks of several tables and modes, saved, judged again and drawn."""

import polars as pl
import pytest
from estimating_kit import planted
from polars.testing import assert_frame_equal
from replay_kit import grid_rows, table_of

import pipequant as pq
from pipequant.reporting.benchmark_report import benchmark_figures, indistinguishable

OPTIONS = {"mode": "both", "runs": 2, "budget": 6, "propagation": False, "jobs": 1}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Two tables with other steps; one has no seconds."""
    folder = tmp_path_factory.mktemp("tables")
    table_of(grid_rows("a"), grid_rows("b", seed=1)).save(folder / "first.parquet")
    planted(folds=3).save(folder / "second.parquet")
    return [folder / "first.parquet", folder / "second.parquet"]


@pytest.fixture(scope="module")
def saved(files):
    out = files[0].parent.with_name("runs.parquet")
    return pq.benchmark(files, ["random", "evolution"], out=out, **OPTIONS), out


def test_unlike_tables_and_both_modes_give_what_each_gives_alone(files, saved):
    result, _ = saved
    assert result.ranks["datasets"].to_list() == [3] * 8
    alone = pq.benchmark(files[1], ["random", "evolution"], **OPTIONS | {"mode": None}, path="wide/deep")
    own = result.outcomes.filter(mode="HPO", dataset=alone.outcomes["dataset"][0])
    assert_frame_equal(own, alone.outcomes, check_dtypes=False)


def test_a_searcher_added_to_saved_runs_equals_one_that_was_there_from_the_start(files, saved, tmp_path):
    def never(task):
        raise AssertionError

    added = pq.benchmark(
        saved[1], {"evolution": never, "asha": "asha"}, out=tmp_path / "more.parquet", jobs=1
    )
    together = pq.benchmark(files, ["random", "evolution", "asha"], **OPTIONS)
    for result in (added, pq.benchmark(tmp_path / "more.parquet")):
        assert result.verdict == together.verdict
        assert_frame_equal(result.curves, together.curves)


def test_saved_runs_guard_their_settings_their_table_and_themselves(files, saved, tmp_path):
    with pytest.raises(pq.PipequantError, match="budget can't be set"):
        pq.benchmark(saved[1], "grid", budget=7)
    for out in (saved[1], files[0]):
        with pytest.raises(pq.PipequantError, match="is an input"):
            pq.benchmark(saved[1], "grid", out=out, force=True)
    with pytest.raises(pq.PipequantError, match="no longer holds"):
        pq.benchmark([saved[1], table_of(grid_rows("a"), grid_rows("b", seed=2))])
    table = table_of()
    runs = pq.replay(table, budget=4)
    with pytest.raises(pq.PipequantError, match="Name the table as well"):
        pq.benchmark(runs)
    assert pq.benchmark([runs, table]).summary["trials"].to_list() == [4]


def test_the_suite_covers_every_shipped_dataset_with_one_budget():
    result = pq.benchmark("suite", "random", runs=1)
    assert result.outcomes.group_by("mode").len().sort("mode").rows() == [("CASH", 36), ("HPO", 36)]
    assert result.outcomes.filter(mode="CASH")["trials"].unique().to_list() == [50]


def test_the_figures_hold_the_frames_and_the_command_writes_them(cli, saved, tmp_path):
    result, out = saved
    figures = benchmark_figures(result)
    drawn = figures["cash_regret_by_time"].frame
    assert drawn["value"].equals(result.curves.filter(mode="CASH", axis="seconds")["scaled_regret"])
    labels = figures["hpo_ec_error_critical_difference"].frame.filter(pl.col("kind").is_in(["left", "right"]))
    ranks = result.ranks.filter(mode="HPO", measure="ec_error").select("searcher", "mean_rank")
    assert set(labels["text"]) == {f"{name} ({rank:.2f})" for name, rank in ranks.rows()}
    assert cli("benchmark", out, "--report", tmp_path / "page.html").status == 0
    assert (tmp_path / "page.html").read_text(encoding="utf-8").count("<img ") == len(figures) == 12
    assert "Name another file" in cli("benchmark", out, "--report", out, "--force").err


def test_bars_join_the_longest_stretches_within_the_critical_difference():
    assert indistinguishable([1, 1.5, 2.4, 2.5, 5], 1) == [(1, 1.5), (1.5, 2.5)]
