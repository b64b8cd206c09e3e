"""What `ec` opens with, and its verdicts."""

import re

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression, Ridge

import pipequant as pq
from pipequant.analysis.summary import summary
from pipequant.table.metadata import DatasetFacts, Metadata
from pipequant.table.reading import open_frame


def grid(errors, folds=5, noise=1e-3):
    """The steps `reduce` and `learner`, from a dict of paths and errors."""
    rng = np.random.default_rng(0)
    rows = [
        (*path.split("/"), fold, error + noise * rng.normal())
        for path, error in errors.items()
        for fold in range(folds)
    ]
    return pl.DataFrame(rows, ["reduce", "learner", "fold", "loss"], orient="row")


def opening(rows, **options):
    return summary(pq.open_table(rows, **options))


def test_the_opening_says_what_to_take_and_what_ties():
    found = opening(grid({"whole/x": 0.5, "whole/y": 0.5, "windows/x": 0.6, "windows/y": 0.6}, folds=30))
    assert re.fullmatch(
        r"For reduce, take whole: windows loses 0\.(1|099)\d* \(0\.09\d+ to 0\.1\d*\)\.", found.take[0]
    )
    assert re.fullmatch(r"For learner, (x and y|y and x) tie\.", found.take[1])


def test_a_choice_that_wins_once_and_hurts_on_average_is_said_to():
    errors = {"on/a": 0.1, "on/b": 0.9, "on/c": 0.9, "off/a": 0.2, "off/b": 0.3, "off/c": 0.2}
    found = opening(grid(errors, folds=1, noise=0).drop("fold"))
    assert found.take[1] == (
        "For reduce, on is best: off loses 0.1. On average over the other settings, off is best and on loses 0.4."
    )
    assert "may be chance" in found.take[-1]


def test_a_naive_winner_is_named_and_counted_beside_the_papers_ec(cli, tmp_path):
    grid({"pca/svm": 0.5, "ica/svm": 0.7, "none/svm": 0.2}).write_parquet(tmp_path / "t.parquet")
    out = cli("ec", tmp_path / "t.parquet", "--naive=reduce=none").out
    assert "The best is none / svm" in out and "For reduce, take none: pca loses 0.3" in out
    assert "This leaves out the naive" in " ".join(out.split()) and "ec_all" in out
    row = pq.ec(tmp_path / "t.parquet", naive={"reduce": "none"}).row(0, named=True)
    assert (row["ec"], row["ec_all"]) == pytest.approx((0.1, (0.3 + 0.5) / 3), abs=1e-3)


def test_a_step_whose_naive_choice_loses_is_not_said_to_lack_an_effect_without_saying_why():
    found = opening(grid({"pca/svm": 0.5, "ica/svm": 0.5, "none/svm": 0.9}), naive={"reduce": "none"})
    assert "tie; none loses" in found.take[0]
    assert found.matters[-1] == "This leaves out the naive algorithms (none)."


def test_a_tie_that_holds_only_with_all_else_tuned_says_so():
    found = opening(grid({"a/x": 0.5, "b/x": 0.5, "a/y": 0.6, "b/y": 0.9}, noise=0))
    assert found.take[1].startswith("For reduce, a and b tie with all else tuned. On average")


def test_a_choice_that_ties_by_being_erratic_is_said_to_be_far_behind():
    rows = grid({"a/x": 0.5, "b/x": 0.5}).with_columns(
        loss=pl.when(reduce="b", fold=0).then(5.5).otherwise("loss").round(1)
    )
    assert opening(rows).take == ["For reduce, a and b tie, though b is 1 behind."]


def test_a_win_too_small_to_use_is_a_tie():
    found = opening(grid({"pca/svm": 0.50006, "none/svm": 0.5}, noise=1e-9), naive={"reduce": "none"})
    assert (found.first, found.take) == ([], ["For reduce, none and pca tie."])


def test_old_extractors_get_a_backbone():
    assert "pretrained backbone" in opening("white-cells-cellavision").next[0]


def test_of_those_tied_for_best_a_regular_one_is_named_and_the_rest_counted():
    found = opening(grid({"none/svm": 0.5, "pca/svm": 0.5, "pca/tree": 1}, noise=0), naive={"reduce": "none"})
    assert found.best[0].startswith("The best is pca / svm, with loss 0.5 (tied with 1 more);")


def datasets(errors_of, count):
    frames = [grid(errors_of(at), 1, 0).with_columns(dataset=pl.lit(f"d{at}")) for at in range(count)]
    return pl.concat(frames).drop("fold")


@pytest.mark.parametrize("scale", [1e-3, 1, 1e6])
def test_over_datasets_wins_are_counted_whatever_one_datasets_scale(scale):
    def errors(at):
        unit, by_reduce, by_learner = (scale, -0.01, 0.5) if at == 0 else (1, 0.2, 0.01)
        return {f"{a}/{b}": unit * (1 + a * by_reduce + b * by_learner) for a in (0, 1) for b in (0, 1)}

    found = opening(datasets(errors, 5))
    assert found.take[:2] == [
        "For reduce, no choice wins throughout: 0 is best on 4 of 5 datasets (mean rank 1.2), 1 on 1 (1.8).",
        "For learner, take 0: it is best on all 5 datasets.",
    ]
    assert found.matters == ["The largest effect is that of reduce on 4 of 5 datasets and learner on 1."]


def test_a_dataset_with_one_choice_gives_it_no_win(cli, tmp_path):
    rows = datasets(lambda at: {"a/x": 1, "b/x": 2} if at else {"b/x": 2}, 3)
    assert opening(rows).take[0] == "For reduce, take a: it is best on all 2 datasets that compare them."
    rows.write_parquet(tmp_path / "t.parquet")
    assert re.search(r"\n b +0 +2\n", cli("choices", tmp_path / "t.parquet").out)


def test_unlike_scales_are_not_averaged_as_they_are(cli, tmp_path):
    rows = datasets(lambda at: {"a/x": 1000**at, "b/x": 2 * 1000**at}, 2)
    rows.write_parquet(tmp_path / "t.parquet")
    out = cli("ec", tmp_path / "t.parquet").out
    assert "differs in scale" in out and re.search(r"reduce +1\n", out)


def test_datasets_without_a_common_winner_are_said_to_have_none():
    rows = datasets(lambda at: {f"{a}/x": 1 - (a == at) / 2 for a in range(4)}, 4)
    assert opening(rows).best[0].startswith("There is no common winner")


def test_datasets_without_the_metric_are_left_out_and_named(cli, tmp_path):
    rows = datasets(lambda at: {"a/x": 1, "b/x": 2}, 3)
    rows.with_columns(pl.when(dataset="d1").then("loss")).write_parquet(tmp_path / "t.parquet")
    out = cli("ec", tmp_path / "t.parquet").out
    assert out.startswith("Left out, as they have no loss: d0 and d2.")
    assert "datasets" not in out and "no error" not in out


def test_a_winner_with_gaps_is_said_to_have_them():
    rows = grid({"a/x": 0.1, "b/x": 0.5}, folds=50)
    assert len(opening(rows).best) == 1
    assert opening(rows[4:]).best[1].startswith("It lacks 4 of 50 scores")


@pytest.mark.parametrize(("shift", "said"), [(0.01, None), (0.3, "far worse, with loss 0.8")])
def test_a_test_score_is_named_only_if_far_from_validation(shift, said):
    rows = grid({"a/x": 0.5, "b/x": 0.9}, noise=0.01).with_columns(test_loss=0.5 + shift)
    assert [said in sentence for sentence in opening(rows).best[1:]] == ([True] if said else [])


def test_a_rare_class_that_is_missed_is_named_and_regression_gets_rmse_and_r2():
    X = np.random.default_rng(0).normal(size=(300, 2))
    y = np.where(np.arange(300) % 10, np.where(X[:, 0] > 0, "a", "b"), "rare")
    table = pq.grid(LogisticRegression(), X, y, cv=2, jobs=1)
    said = "It mostly misses what is rare: it finds 0% of class rare (10% of all)."
    assert said in summary(table).best and said in pq.diagnose(table).summary
    table = pq.grid(Ridge(), X, X[:, 0] + X[:, 1] ** 2, cv=2, jobs=1)
    rmse, r2 = table.frame().select("rmse", "r2").mean().row(0)
    assert summary(table).best[1] == f"Its RMSE is {rmse:.4g}, and its R² {r2:.3g}."


def test_a_real_but_tiny_effect_is_negligible():
    rows = grid({"a/x": 0.5, "b/x": 0.500001, "a/y": 0.7, "b/y": 0.700001}, noise=1e-9)
    assert pq.ec(rows, level="step")["verdict"].to_list() == ["negligible", "matters"]
    assert summary(pq.open_table(rows)).matters[-1].endswith("of reduce is too small to be of use.")


def test_many_failures_come_first(cli, tmp_path):
    rows = grid({f"{a}/{b}": a + b / 4 for a in range(3) for b in range(3)})
    rows[:-1].filter((pl.col("learner") != "1") | (pl.col("fold") > 0)).write_parquet(tmp_path / "t.parquet")
    out = cli("ec", tmp_path / "t.parquet").out
    assert out.startswith("4 of 9 configurations have no error")


def test_a_best_that_is_no_better_than_trivial_is_not_worth_tuning():
    metadata = Metadata(datasets={"data": DatasetFacts(constant={"loss": 0.45})})
    found = summary(open_frame(grid({"a/x": 0.5, "b/x": 0.9}), metadata))
    assert "ignores its input has 0.45, which is no worse" in found.best[0]
    assert found.next[0].startswith("Check the labels")


def test_a_flat_space_leads_with_its_hyperparameters(cli, tmp_path):
    size, rate, fold = np.indices((3, 3, 2)).reshape(3, -1)
    columns = {"model": "net", "model__net__size": size, "model__net__rate": rate, "fold": fold}
    pl.DataFrame(columns | {"loss": 1 + (size - 1) ** 2 / 10 - rate / 4}).write_parquet(
        tmp_path / "t.parquet"
    )
    out = cli("ec", tmp_path / "t.parquet").out
    assert "For net.rate, take 2" in out and "Try net.rate at 4" in out and "Steps" not in out
    figures = pq.ec(tmp_path / "t.parquet")
    assert all(f" {name} " in repr(figures).splitlines()[2] for name in ("hyperparameter", "ec", "verdict"))


def test_details_wait_behind_an_option(cli):
    short, long = (
        cli("ec", "white-cells-tecom", "--no-uncertainty", *more).out for more in ([], ["--details"])
    )
    assert (short.count("\nPath "), long.count("\nPath ")) == (1, 8)


def test_one_finished_configuration_shows_no_effect_and_no_lack_of_one():
    rows = grid({f"{a}/{b}": 1 + a + b for a in range(2) for b in range(2)})
    rows = rows.filter((pl.col("fold") == 0) | (pl.col("loss") < 1.5))
    assert pq.ec(rows, level="step")["verdict"].to_list() == [None, None]
    assert opening(rows).matters[0].startswith("Too few choices have an error")
