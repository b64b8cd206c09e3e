"""`compare` in each of its forms, on planted answers."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from predictions_kit import guesses, planted
from scipy import stats
from sklearn.metrics import log_loss, roc_auc_score

from pipequant import PipequantError, choices, compare
from pipequant.analysis.predictions.curves import roc_curves
from pipequant.analysis.predictions.ensemble import greedy

Y = np.random.default_rng(0).choice(["ill", "well"], 400)
SITE = np.where(np.arange(400) // 5 % 2, "north", "south")


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """`slow` and `quick` are equally good. `local` is better in the north, and guesses in the south."""
    predicted = {
        "slow": guesses(Y, 2, 2),
        "quick": guesses(Y, 2, 1),
        "local": guesses(Y, np.where(SITE == "north", 4, 0), 3),
        "poor": guesses(Y, 0.3, 4),
    }
    seconds = {"slow": 9.0, "quick": 2.0, "local": 3.0, "poor": 1.0}
    path = tmp_path_factory.mktemp("compare") / "t.parquet"
    return planted(path, Y, predicted, columns=pl.DataFrame({"Site": SITE}), seconds=seconds)


def scores(rows, metric="loss"):
    """A table in which each (dataset, learner) has these scores on its folds."""
    listed = [(*key, fold, value) for key, values in rows.items() for fold, value in enumerate(values)]
    return pl.DataFrame(listed, ["dataset", "learner", "fold", metric], orient="row")


def test_the_leaderboard_finds_the_tied_the_front_and_the_cheapest(table):
    board = compare(table)
    names = board["learner__model__name"]
    assert names.to_list() == ["slow", "quick", "local", "poor"]
    assert names.filter(board["tied"]).to_list() == ["slow", "quick"]
    assert names.filter(board["front"]).to_list() == ["slow", "quick", "poor"]
    assert names.filter(board["cheapest"]).to_list() == ["quick"]
    assert board["gap"].to_list() == pytest.approx(board["score"] - board["score"][0])


def test_a_far_worse_model_that_ties_by_being_erratic_is_not_the_cheapest():
    rows = {
        "best": [0.50, 0.52, 0.48, 0.51],
        "close": [0.53, 0.49, 0.50, 0.52],
        "erratic": [0.5, 0.6, 9.0, 0.4],
    }
    table = scores({("d", name): values for name, values in rows.items()})
    dollars = pl.col("learner").replace_strict({"best": 3.0, "close": 2.0, "erratic": 1.0})
    board = compare(table.with_columns(cost=dollars, seconds=1 / dollars))
    assert board.select("tied", "cheapest").rows() == [(True, False), (True, True), (True, False)]


def test_twins_are_folded_in_the_text_and_kept_in_the_frame(cli, tmp_path):
    rows = {"a": [1, 2, 3], "b": [1, 2, 3], "c": [3, 2, 1], "d": [4, 5, 7]}
    scores({("d", name): values for name, values in rows.items()}).write_parquet(tmp_path / "t.parquet")
    board = compare(tmp_path / "t.parquet")
    assert board.select("twin", "twins").rows() == [(False, 1), (True, 1), (False, 0), (False, 0)]
    assert "a (and 1 equal)" in cli("compare", tmp_path / "t.parquet").out


def test_gaps_are_named_in_a_winner_and_in_a_model_with_too_many(cli, tmp_path):
    rows = {"gappy": [None] * 2 + [0.1] * 28, "whole": [0.5] * 30, "dropped": [None] * 9 + [0.0] * 21}
    scores({("d", name): values for name, values in rows.items()}).write_parquet(tmp_path / "t.parquet")
    assert "lacks 2 of 30 scores" in cli("compare", tmp_path / "t.parquet").out
    assert "lacks 9 of 30" in cli("compare", tmp_path / "t.parquet", "dropped", "whole").err


def test_so_many_more_examples_settle_a_tie():
    def compared(copies):
        rows = {("d", "a"): ([1, 0] * 9 + [0] * 2) * copies, ("d", "b"): ([0, 1] * 9 + [1] * 2) * copies}
        return compare(scores(rows), "a", "b", fold_kind="examples").row(0, named=True)

    copies = 1 + compared(2)["more_examples"] / 40
    assert compared(round(2 * copies * 0.8))["winner"] is None
    assert (compared(round(2 * copies * 1.1))["winner"], compared(30)["more_examples"]) == ("a", None)


@pytest.mark.parametrize("metric", ["loss", "roc_auc", "f1_macro"])
def test_a_beats_b_in_the_metrics_own_direction(table, metric):
    assert compare(table, "name=slow", "id-poor", metric=metric)["winner"].item() == "a"
    assert compare(table, {"name": "slow"}, "model(name=quick)", metric=metric)["winner"].item() is None


def test_slices_show_where_each_wins(table):
    found = compare(table, "name=local", "name=slow", by="site")
    assert found.select("slice", "winner").rows() == [("north", "a"), ("south", "b")]
    best = compare(table, by="site").filter(rank=1)
    assert best["learner__model__name"][0] == "local"
    for metric, function in (("loss", log_loss), ("roc_auc", roc_auc_score)):
        found = choices(table, by="site", level="hyperparameter", metric=metric).filter(slice="south")
        board = compare(table, by="site", metric=metric).filter(slice="south")
        assert found["best"].to_list() == pytest.approx(board["score"].to_list())
        folds = [(np.arange(400) % 5 == fold) & (SITE == "south") for fold in range(5)]
        expected = np.mean([function(Y[rows], guesses(Y, 0.3, 4)[rows, 1]) for rows in folds])
        assert found.filter(choice="poor").select("examples", "best").row(0) == pytest.approx((200, expected))
        assert found["gap_low"].count() == 4
    with pytest.raises(PipequantError, match="undefined in every slice"):
        compare(table, by="label", metric="roc_auc")
    with pytest.raises(PipequantError, match="'Site'"):
        compare(table, by="sight")


def test_a_slice_is_scored_on_all_its_examples_and_a_tiny_one_decides_nothing(tmp_path):
    site = np.where(np.isin(np.arange(400), [0, 5, 6]), "tiny", "large")
    predicted = {
        "a": guesses(Y, np.where(site == "tiny", 9, 1), 1),
        "b": guesses(Y, np.where(site == "tiny", -9, 1), 2),
    }
    table = planted(tmp_path / "t.parquet", Y, predicted, columns=pl.DataFrame({"site": site}))
    large, tiny = compare(table, "name=a", "name=b", by="site", metric="accuracy").iter_rows(named=True)
    assert (tiny["difference"], tiny["low"], tiny["winner"]) == (1, None, None)
    assert large["low"] < large["high"]
    score = compare(table, "name=a", "name=b", by="site")["score_a"][0]
    assert score == pytest.approx(log_loss(Y[site == "large"], predicted["a"][site == "large"]))


def test_a_slice_that_is_one_group_has_an_interval(tmp_path):
    units = np.arange(400) % 5
    predicted = {"a": guesses(Y, 3, 1), "b": guesses(Y, 0, 2)}
    table = planted(tmp_path / "t.parquet", Y, predicted, units=units, columns=pl.DataFrame({"site": units}))
    assert compare(table, "name=a", "name=b", by="site")["winner"].to_list() == ["a"] * 5


def test_rounding_makes_no_winner():
    table = scores({("d", "a"): [0.1 + 0.2] * 3, ("d", "b"): [0.3] * 3})
    assert compare(table, "a", "b")["winner"].to_list() == [None]
    assert compare(table).select("rank", "tied").rows() == [(1, True)] * 2


def test_the_examples_on_which_a_gains_come_first(table):
    found = compare(table, "name=local", "name=slow", examples=True)
    assert set(SITE[found["example"].tail(20)]) == {"south"}
    assert found["difference"].mean() == pytest.approx(
        compare(table, "name=local", "name=slow")["difference"].item()
    )


def test_copies_in_a_group_add_no_certainty(tmp_path):
    y = Y[:100]
    predicted, widths = {"a": guesses(y, 2, 1), "b": guesses(y, 1, 2)}, []
    for copies in (1, 6):
        repeated = {name: each.repeat(copies, axis=0) for name, each in predicted.items()}
        table = planted(
            tmp_path / f"{copies}.parquet", y.repeat(copies), repeated, units=np.arange(100).repeat(copies)
        )
        widths.append(compare(table, "name=a", "name=b").select(pl.col("high") - pl.col("low")).item())
    assert widths[1] == pytest.approx(widths[0])


def test_groups_never_give_a_narrower_interval_than_independent_rows(tmp_path):
    y, units = np.zeros(60), np.arange(60) // 2
    predicted = {"a": np.tile([1.0, 3.0], 30), "b": np.tile([2.9, 0.9], 30)}  # alike in every group
    widths = []
    for name, own in (("groups", units), ("rows", np.arange(60))):
        table = planted(tmp_path / f"{name}.parquet", y, predicted, units=own)
        found = compare(table, "name=a", "name=b")
        widths.append((found["high"] - found["low"]).item())
    assert widths[0] >= widths[1] > 1


def test_with_predictions_all_analyses_resample_the_examples(table):
    board = compare(table)
    found = choices(table, level="hyperparameter")
    assert board["basis"][0] == "examples"
    assert found["gap_low"].to_list() == pytest.approx(board["gap_low"].to_list())
    assert compare(table, "name=quick", "name=slow")["low"].item() == pytest.approx(board["gap_low"][1])


def test_from_folds_alone_the_interval_is_the_corrected_t_interval():
    a, b = np.random.default_rng(1).random((2, 5))
    found = compare(scores({("d", "a"): a, ("d", "b"): b}), "a", "b").row(0, named=True)
    margin = stats.t.ppf(0.975, 4) * np.sqrt((1 / 5 + 1 / 4) * np.var(a - b, ddof=1))
    assert (found["low"], found["high"]) == pytest.approx(((a - b).mean() - margin, (a - b).mean() + margin))


def test_a_default_is_not_flattered_by_skipping_the_hard_dataset():
    rows = {(dataset, "steady"): [0.2] for dataset in "uvw"} | {("hard", "steady"): [0.9]}
    rows |= {(dataset, "shirker"): [0.25] for dataset in "uvw"}
    assert compare(scores(rows)).select("learner", "score", "datasets").row(0) == (
        "steady",
        pytest.approx(0.2),
        3,
    )


def test_one_dataset_with_large_errors_does_not_pick_the_default():
    rows = {(dataset, name): [error] for dataset in "uvw" for name, error in (("most", 1.0), ("once", 2.0))}
    rows |= {("huge", "most"): [9100.0], ("huge", "once"): [9000.0]}
    assert compare(scores(rows))["learner"][0] == "most"


def test_two_tables_are_read_each_by_its_own_layout():
    old = scores(
        {("d", "kept"): [0.5, 0.6, 0.7], ("d", "tuned"): [0.5, 0.6, 0.71], ("d", "gone"): [0.1] * 3},
        "accuracy",
    )
    new = scores(
        {("e", "kept"): [0.5, 0.6, 0.7], ("e", "tuned"): [0.7, 0.8, 0.9], ("e", "new"): [0.2] * 3}, "accuracy"
    )
    found = compare(old, other=new, metric="accuracy")
    assert found.select("status", "change").rows() == [
        *(("best", "better"), ("shared", "better"), ("shared", "none")),
        *(("added", None), ("removed", None)),
    ]
    wider = new.select("dataset", pl.lit("none").alias("scale"), pl.exclude("dataset"))
    assert compare(old, other=wider, metric="accuracy")["other_description"][0] == "none / tuned"


def test_independent_mistakes_make_an_ensemble_and_one_good_model_stands_alone(table, tmp_path):
    members = compare(table, ensemble=True)
    assert members["gain_low"][0] > 0
    assert members["weight"].sum() == pytest.approx(1)
    y = np.random.default_rng(0).normal(size=200)
    errors = np.random.default_rng(1).normal(size=200)
    alike = planted(tmp_path / "t.parquet", y, {str(size): y + size * errors for size in (1, 2, 3)})
    assert compare(alike, ensemble=True).select("configuration", "weight").rows() == [("id-1", 1.0)]


def test_an_ensemble_picked_on_noise_claims_no_gain_that_it_lacks(tmp_path):
    y = np.random.default_rng(0).normal(size=40)
    noise = np.random.default_rng(1).normal(size=(150, 40))
    members = compare(
        planted(tmp_path / "t.parquet", y, dict(zip(map(str, range(150)), noise, strict=True)), folds=2),
        ensemble=True,
    )
    picked = members["weight"].to_numpy() @ noise[members["configuration"].str.slice(3).cast(int)]
    assert (
        np.mean((picked - y) ** 2) < 0.5 * np.mean(y**2) < 0.9 * np.mean(y**2) < members["ensemble_score"][0]
    )


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.integers(2, 9))
def test_greedy_selection_starts_from_the_least_loss(seed, count):
    residuals = np.random.default_rng(seed).normal(size=(count, 12))
    assert greedy(residuals, np.ones(12), False)[(residuals**2).sum(axis=1).argmin()] > 0


def test_flipped_labels_and_stray_values_are_suspects(tmp_path):
    flipped, values = Y.copy(), np.arange(400.0)
    flipped[[7, 390]] = np.where(Y[[7, 390]] == "ill", "well", "ill")
    classes = planted(
        tmp_path / "c.parquet", flipped, {str(seed): guesses(Y, 5, seed) for seed in range(6)}, test=50
    )
    found = compare(classes, examples=True).sort("example")
    assert found.select("name", "part", "suggested").rows() == [
        ("e7", "validation", Y[7]),
        ("e390", "test", Y[390]),
    ]
    predicted = {str(seed): values + np.random.default_rng(seed).normal(size=400) for seed in range(6)}
    numbers = planted(tmp_path / "n.parquet", values + 30 * (values == 11), predicted)
    assert compare(numbers, examples=True)["name"].to_list() == ["e11"]


def test_the_roc_curve_encloses_its_area(table):
    curve = roc_curves(table)
    area = roc_auc_score(Y, guesses(Y, 2, 2)[:, 1])
    assert curve["roc_auc"][0] == pytest.approx(area)
    assert np.trapezoid(curve["true_positive_rate"], curve["false_positive_rate"]) == pytest.approx(
        area, abs=0.005
    )


def test_scores_per_example_need_no_predictions(tmp_path, cli):
    rows = scores({("d", "a"): [0.9] * 24 + [0.1], ("d", "b"): [0.5] * 23 + [1.0, 0.2]}, "accuracy")
    rows.insert_column(3, pl.format("q{}", "fold").alias("fold_name")).write_parquet(tmp_path / "t.parquet")
    command = ["compare", tmp_path / "t.parquet", "--metric", "accuracy"]
    assert "A beats B" in cli(*command, "a", "b").out
    assert "A has the better accuracy on 23 and B on 2" in cli(*command, "a", "b", "--examples").out
    assert cli(*command, "--examples", "--format", "csv").out.splitlines()[1].startswith("d,q24,0.15")


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ((), "own interval is model(name=quick)"),
        (("--by", "site"), "The best overall is model(name=slow)"),
        (("name=local", "name=slow", "--by", "site"), "hold for all slices together"),
        (("--examples",), "every good configuration"),
        (("--ensemble",), "on examples that picked neither"),
        (("name=slow",), "Name two configurations"),
        (("--ensemble", "--by", "site"), "Ask one at a time"),
    ],
)
def test_the_command_words_its_answer(table, cli, words, said):
    done = cli("compare", *table.files, *words)
    assert said in done.out + done.err


def test_two_tables_with_predictions_are_paired_over_their_examples(table, cli):
    assert compare(table, other=table).select("basis", "change").unique().rows() == [("examples", "none")]
    assert "the best score is the same" in cli("compare", *table.files, "--with", *table.files).out


def test_two_choices_are_not_averaged_over_unlike_scales():
    rows = {(dataset, name): [error] for dataset in "uvw" for name, error in (("most", 1.0), ("once", 2.0))}
    rows |= {("huge", "most"): [9100.0], ("huge", "once"): [9000.0]}
    assert compare(scores(rows), "most", "once").select("score_a", "difference").row(-1) == (None, -1)
