"""Noise floors and intervals: their calibration, what they must not depend on, and how they are worded."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import pipequant as pq
from benchmarks import calibration
from benchmarks.calibration import CASES, NAIVE, PATH, SPACE, Case, Planter
from pipequant.analysis import wording
from pipequant.analysis.resampling import loading, noise
from pipequant.table.metadata import DatasetFacts, Metadata
from pipequant.table.reading import open_frame

EXAMPLE = Path(__file__).parents[1] / "files" / "example" / "table.csv"
ADDED = ["noise_floor", "ec_low", "ec_high"]


def planted(seed=0, folds=5, space=None):
    planter = Planter(space or SPACE.searched(PATH), Case(folds=folds), seed)
    return planter.table([planter.landscape(3, steps=3)[:, None] + planter.noise()])


def one_step(*losses):
    """Algorithms a0, a1, ... from their losses by fold."""
    rows = [(f"a{at}", fold, float(loss)) for at, each in enumerate(losses) for fold, loss in enumerate(each)]
    return pl.DataFrame(rows, ["learner", "fold", "loss"], orient="row")


@pytest.mark.parametrize(
    ("case", "level"),
    [
        ("gaussian", "algorithm"),
        ("heavy-tailed", "hyperparameter"),
        ("unequal", "step"),
        ("shared-setting", "hyperparameter"),
        ("two-folds", "hyperparameter"),
    ],
)
def test_calibration(case, level):
    """With 120 tables, these bounds lie about three standard errors from the targets."""
    rates = calibration.calibration(CASES[case], level, 120)
    assert 0 < rates["false_alarms"] <= 11
    assert rates["found"] >= 88
    assert min(rates["covers_0"], rates["covers_1"], rates["covers_3.5"]) >= 88


def test_propagation_intervals_hold_the_noise_free_figures():
    for rates in calibration.propagation_coverage(CASES["gaussian"], 15):
        assert min(rate for name, rate in rates.items() if name != "level") >= 80, rates


def test_two_configurations_get_the_floor_of_a_paired_t_test():
    losses = np.array([[1.0, 5.2, 2.9, 7.1, 4.0], [1.5, 5.0, 3.6, 7.2, 4.9]])
    standard_error = np.diff(losses, axis=0).std(ddof=1) / 5**0.5
    table = pq.open_table(one_step(*losses))
    floors = [pq.ec(table, level="step", seed=seed)["noise_floor"].item() for seed in range(8)]
    assert np.mean(floors) == pytest.approx(2.776 * standard_error / 2, rel=0.1)


@settings(max_examples=5)
@given(st.integers(0, 100), st.integers(2, 6), st.sampled_from([1e-9, 1.0, 1e9]))
def test_figures_ignore_row_order_fold_difficulty_direction_and_units(seed, folds, unit):
    table = planted(seed, folds)
    figures = pq.ec(table)
    assert figures.equals(figures.filter(pl.col("ec_low") >= 0, pl.col("ec").is_between("ec_low", "ec_high")))
    assert figures.filter(pl.col("ec") <= pl.col("noise_floor"))["ec_low"].sum() == 0
    other = table.sample(fraction=1, shuffle=True, seed=seed).with_columns(
        loss=-unit * (pl.col("loss") + 50 * pl.col("fold"))
    )
    assert_frame_equal(
        pq.ec(other, maximize=True).select(pl.col(ADDED) / unit),
        figures.select(ADDED),
        rel_tol=1e-3,
        abs_tol=1e-4,
    )


def test_figures_depend_on_the_seed_and_not_on_what_else_is_asked():
    table = pq.open_table(planted(space=SPACE), naive=NAIVE)
    whole = pq.ec(table)
    assert_frame_equal(pq.ec(table, path=PATH), whole.filter(path=PATH))
    assert not pq.ec(table, path=PATH, seed=1).equals(whole.filter(path=PATH))
    split = pq.propagation(table, level="step")
    assert split["delta_e1_high"].to_list() == pytest.approx(whole.filter(level="step")["ec_high"].to_list())
    assert split.select("gamma_low", "gamma_high", "e_direct_high").row(-1) == (
        0,
        0,
        split["delta_e1_high"][-1],
    )
    assert_frame_equal(whole.drop(*ADDED, "verdict"), pq.ec(table, uncertainty=False))


def test_without_two_folds_the_noise_is_unknown(cli, tmp_path):
    table = one_step([1, 2, 4], [3, 3, 3])
    mixed = pl.concat(
        [table.with_columns(dataset=pl.lit("x")), table.filter(fold=0).with_columns(dataset=pl.lit("y"))]
    )
    assert pq.ec(mixed, level="step")["noise_floor"].is_null().to_list() == [False, True]
    table.filter(fold=0).drop("fold").write_parquet(tmp_path / "t.parquet")
    assert pq.ec(tmp_path / "t.parquet").select(ADDED).count().row(0) == (0, 0, 0)
    assert "the noise is unknown" in cli("ec", tmp_path / "t.parquet").out


def test_a_table_without_noise_has_no_floor():
    figures = pq.ec(one_step([0.1, 0.4, 0.7], [0.3, 0.6, 0.9]), level="step")
    assert figures.select(ADDED).row(0) == pytest.approx((0, 0.1, 0.1))


def test_rounding_is_not_an_effect():
    figures = pq.ec(one_step([1e6 / 3] * 3, [1e6 / 3 + 1e-9] * 3), level="step")
    assert figures["ec"].item() > 0
    assert wording.judged(figures).select("ec_low", "verdict").row(0) == (0, "no effect")


def test_a_hopeless_and_erratic_choice_is_not_taken_for_noise():
    rng = np.random.default_rng(0)
    good, bad = 0.3 + 0.01 * rng.standard_normal((4, 5)), [3.1, 7.4, 5.0, 2.2, 6.3]
    assert pq.ec(one_step(*good, bad), level="step")["ec_low"].item() > 0


def test_thousands_of_choices_keep_their_floor():
    noise = np.random.default_rng(0).standard_normal((3000, 4)) * 2
    floor = pq.ec(one_step(*noise), level="step")["noise_floor"].item()
    assert floor == pytest.approx(4.14, rel=0.1)  # one in twenty for the greatest of 3,000 normal values


def test_a_failed_fold_and_a_none_value_leave_no_gaps():
    naive = {"extraction": "inception_v3", "transform": "none", "learner": "nearest_neighbor"}
    figures = pq.propagation(EXAMPLE, naive=naive)
    for name in ("delta_e1", "delta_e2", "delta_e3", "e_direct", "e_propagation", "gamma"):
        held = figures.select(pl.col(name).is_between(f"{name}_low", f"{name}_high")).to_series()
        assert held.sum() == figures[name].count()


def test_folds_that_share_training_rows_widen_the_floor_and_copied_scores_give_none():
    rows = one_step([1.0, 5.2, 2.9, 7.1, 4.0], [1.5, 5.0, 3.6, 7.2, 4.9])
    metadata = Metadata(datasets={"data": DatasetFacts(splits={"folds": 5, "sizes": [0, *[80, 20] * 5]})})
    plain, shared = (
        pq.ec(each, level="step")["noise_floor"].item() for each in (rows, open_frame(rows, metadata))
    )
    assert shared == pytest.approx(1.5 * plain)
    copied = open_frame(one_step([0.1] * 3, [0.3] * 3), Metadata())
    assert pq.ec(copied, level="step").select("noise_floor", "verdict").row(0) == (None, None)


def test_a_bad_seed_is_refused():
    with pytest.raises(pq.PipequantError, match="seed"):
        pq.ec(EXAMPLE, seed=-1)


@pytest.mark.parametrize(
    ("effects", "sentences"),
    [
        ((90, 40, 0), ["a matters most", "Then comes b", "The effect of c can't be told from noise."]),
        ((90, 0, 0), ["a matters most", "can't be told from noise"]),
    ],
)
def test_the_text_says_what_matters_and_what_is_settled(effects, sentences):
    cells = np.indices((2, 2, 2, 5)).reshape(4, -1)
    losses = np.dot(effects, cells[:3]) + np.random.default_rng(1).standard_normal(40)
    table = pl.DataFrame(
        {**dict(zip("abc", cells.astype(str), strict=False)), "fold": cells[3], "loss": losses}
    )
    text = " ".join(wording.ranking_sentences(pq.ec(table)))
    assert all(each in text for each in sentences), text


def test_scores_per_example_get_the_floor_of_a_paired_test_with_gaps_too():
    rng = np.random.default_rng(0)
    losses = (rng.random((2, 3000)) < rng.beta(0.2, 0.2, 3000)).astype(float)
    expected = 1.96 * np.diff(losses, axis=0).std() / 3000**0.5 / 2
    losses[0, :100] = np.nan
    assert pq.ec(one_step(*losses), level="step")["noise_floor"].item() == pytest.approx(expected, rel=0.25)


def test_twins_among_many_folds_are_not_taken_for_independent_chances():
    rng = np.random.default_rng(0)
    pair = rng.standard_normal((2, 40))
    floors = [
        pq.ec(one_step(*pair.repeat(count, 0)), level="step")["noise_floor"].item() for count in (1, 10)
    ]
    assert floors[1] == pytest.approx(floors[0], rel=0.2)


def test_reading_only_the_leaders_of_a_large_table_changes_little(monkeypatch):
    planter = Planter(calibration.LARGE.regular(), Case(), 0)
    table = planter.table([planter.landscape(3, steps=3)[:, None] + planter.noise()])
    whole = pq.ec(table, level="hyperparameter")
    monkeypatch.setattr(loading, "_MOST_READ", 100)
    monkeypatch.setattr(loading, "_SAMPLED", 100)
    assert (
        len(*[each.scores for each in loading.fold_scores(pq.open_table(table)).values()]) < len(table) / 10
    )
    ratios = pq.ec(table, level="hyperparameter")["noise_floor"] / whole["noise_floor"]
    assert ratios.mean() == pytest.approx(1, abs=0.2)


def test_a_pool_can_keep_more_contenders_than_the_stock_of_noise_serves():
    assert noise._normal(3000, 399, np.random.default_rng(0)).std() == pytest.approx(1, abs=0.01)


def test_the_interval_of_delta_e3_is_as_wide_as_a_noisier_naive_algorithm_makes_it():
    rng, rows = np.random.default_rng(0), []
    erratic = np.array([2.0, 1, 0, -1, -2])
    for first in ("plain", "tuned"):
        for second in ("plain", *(f"a{at}" for at in range(12))):
            losses = 30 + erratic if first == second else 10 + rng.normal(0, 1, 5)
            rows += [(first, second, fold, loss) for fold, loss in enumerate(losses)]
    table = pl.DataFrame(rows, ["first", "second", "fold", "loss"], orient="row")
    row = pq.propagation(table, level="step", naive={"first": "plain", "second": "plain"}).row(0, named=True)
    rivals = table.filter(pl.col("second") != "plain", first="plain")["loss"].to_numpy().reshape(-1, 5)
    paired = (erratic - rivals[rivals.mean(1).argmin()]).std(ddof=1) / 5**0.5
    assert row["delta_e3_high"] - row["delta_e3_low"] > 2 * 1.96 * paired


def test_scores_on_rows_that_the_folds_share_have_no_interval():
    from sklearn.linear_model import Ridge

    X = np.random.default_rng(0).normal(size=(40, 3))
    table = pq.grid({"learner": {"ridge": (Ridge(), {"alpha": [1, 9]})}}, X, X.sum(1), cv=3, jobs=1)
    floors = [pq.ec(table, metric=name)["noise_floor"][0] for name in ("loss", "test_loss", "train_loss")]
    assert floors[0] > 0 and floors[1:] == [None, None]


def test_a_fitted_search_has_the_intervals_of_its_saved_results():
    from sklearn.linear_model import Ridge
    from sklearn.model_selection import GridSearchCV

    X = np.random.default_rng(0).normal(size=(40, 3))
    search = GridSearchCV(Ridge(), {"alpha": [1, 9, 81]}, scoring="r2").fit(X, X.sum(1))
    fitted, saved = (pq.ec(each, maximize=True)["noise_floor"].max() for each in (search, search.cv_results_))
    assert fitted == pytest.approx(saved, rel=0.15)
