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
from pipequant.analysis.resampling import samples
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
        ("unequal", "step"),
        ("shared-setting", "hyperparameter"),
        ("two-folds", "hyperparameter"),
    ],
)
def test_calibration(case, level):
    """With 80 tables, these bounds lie about three standard errors from the targets."""
    rates = calibration.calibration(CASES[case], level, 80)
    assert rates["false_alarms"] <= 12
    assert rates["found"] >= 86
    assert min(rates["covers_0"], rates["covers_1"], rates["covers_3.5"]) >= 85


def test_propagation_intervals_hold_the_noise_free_figures():
    for rates in calibration.propagation_coverage(CASES["gaussian"], 15):
        assert min(rate for name, rate in rates.items() if name != "level") >= 80, rates


def test_two_configurations_get_the_floor_of_a_paired_t_test():
    losses = np.array([[1.0, 5.2, 2.9, 7.1, 4.0], [1.5, 5.0, 3.6, 7.2, 4.9]])
    standard_error = np.diff(losses, axis=0).std(ddof=1) / 5**0.5
    table = pq.open_table(one_step(*losses), fold_kind="repeats")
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
    assert pq.ec(one_step(*good, bad), level="step", fold_kind="repeats")["ec_low"].item() > 0


def test_thousands_of_choices_keep_their_floor():
    noise = np.random.default_rng(0).standard_normal((3000, 4)) * 2
    floor = pq.ec(one_step(*noise), level="step", fold_kind="repeats")["noise_floor"].item()
    assert 4 < floor < 5  # the greatest of 3,000 normal values passes 4.14 once in twenty


def test_a_failed_fold_and_a_none_value_leave_no_gaps():
    naive = {"extraction": "inception_v3", "transform": "none", "learner": "nearest_neighbor"}
    figures = pq.propagation(EXAMPLE, naive=naive)
    for name in ("delta_e1", "delta_e2", "delta_e3", "e_direct", "e_propagation", "gamma"):
        held = figures.select(pl.col(name).is_between(f"{name}_low", f"{name}_high")).to_series()
        assert held.sum() == figures[name].count()


@pytest.mark.parametrize(
    ("facts", "option", "inflation"),
    [
        ({"fold_kind": "cross_validation", "validation_to_training": 0.25}, None, 1 + 30 / 4),
        ({"fold_kind": "time_series", "validation_to_training": 0.1}, None, 4),
        ({"fold_kind": "cross_validation"}, None, 1 + 30 / 4),
        ({}, None, 1 + 30 / 29),
        ({}, "examples", 1),
        ({"fold_kind": "repeats"}, None, 1),
        ({"fold_kind": "cross_validation", "validation_to_training": 0.25}, "repeats", 1),
    ],
)
def test_the_kind_of_fold_sets_the_noise_of_every_analysis(facts, option, inflation):
    losses = np.random.default_rng(0).random((2, 30))
    table = open_frame(one_step(*losses), Metadata(datasets={"data": DatasetFacts(**facts)}))
    table = pq.open_table(table, fold_kind=option)
    margin = 2.0452 * np.diff(losses, axis=0).std(ddof=1) * (inflation / 30) ** 0.5
    assert pq.compare(table, "a0", "a1").select(
        pl.col("high") - pl.col("difference")
    ).item() == pytest.approx(margin, rel=1e-4)
    gaps = pq.choices(table).row(1, named=True)
    assert gaps["gap"] - gaps["gap_low"] == pytest.approx(margin, rel=1e-4)
    assert pq.ec(table, level="step")["noise_floor"].item() == pytest.approx(margin / 2, rel=0.12)


@settings(max_examples=5)
@given(st.integers(0, 100), st.sampled_from([3, 5, 25]))
def test_the_leaderboard_a_against_b_and_choices_agree(seed, folds):
    rng = np.random.default_rng(seed)
    table = pq.open_table(one_step(*rng.normal(size=(6, folds)) + rng.normal(size=(6, 1))))
    board, gaps = pq.compare(table), pq.choices(table)
    assert_frame_equal(gaps.select("gap_low", "gap_high"), board.select("gap_low", "gap_high"))
    for row in board[1:].iter_rows(named=True):
        pair = pq.compare(table, row["learner"], board["learner"][0]).row(0, named=True)
        assert (pair["low"], pair["high"]) == pytest.approx((row["gap_low"], row["gap_high"]))
        assert (pair["winner"] is None) == row["tied"]


def test_an_algorithm_does_not_win_by_having_more_settings():
    assert max(calibration.gaps(CASES["gaussian"], 40).values()) <= 12.5


def test_an_ablation_whose_empty_corner_fails_gets_a_verdict():
    noise = np.random.default_rng(0).normal(0, 0.1, (4, 5))
    corners = [("on", "on", 1.0), ("on", "off", 1.0), ("off", "on", 3.0), ("off", "off", np.nan)]
    rows = [
        (*corner[:2], fold, corner[2] + noise[at, fold])
        for at, corner in enumerate(corners)
        for fold in range(5)
    ]
    figures = pq.ec(pl.DataFrame(rows, ["lab", "survey", "fold", "loss"], orient="row"), level="step")
    assert figures["verdict"].to_list() == ["matters", "within noise"]


def test_scores_copied_to_all_folds_give_no_floor():
    copied = open_frame(one_step([0.1] * 3, [0.3] * 3), Metadata())
    assert pq.ec(copied, level="step").select("noise_floor", "verdict").row(0) == (None, None)


def test_a_bad_seed_is_refused():
    with pytest.raises(pq.PipequantError, match="seed"):
        pq.ec(EXAMPLE, seed=-1)


@pytest.mark.parametrize(
    ("effects", "sentences"),
    [
        ((90, 40, 0), ["a matters most", "Then comes b", "the effect of c can't be told from noise."]),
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
    figures = pq.ec(one_step(*losses), level="step", fold_kind="examples")
    assert figures["noise_floor"].item() == pytest.approx(expected, rel=0.25)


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
    monkeypatch.setattr(samples, "_MOST_READ", 100)
    monkeypatch.setattr(samples, "_SAMPLED", 100)
    assert samples.noisy_samples(pq.open_table(table))["000000"].thinning > 2
    assert pq.choices(table, level="step")["typical_gap_low"].null_count() == 0
    ratios = pq.ec(table, level="hyperparameter")["noise_floor"] / whole["noise_floor"]
    assert ratios.mean() == pytest.approx(1, abs=0.2)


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
