import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import model_selection

from pipequant import PipequantError
from pipequant.data.datasets import load_dataset
from pipequant.data.splits import Splits, make_splits


def dataset(y, groups=None, duplicates=None):
    X = np.random.default_rng(0).normal(size=(len(y), 2))
    if duplicates is not None:  # equal matrices are always copies
        X = X[np.unique(duplicates, return_inverse=True)[1], None]
    return load_dataset(X, y, groups=groups, near_copies=duplicates is None)


def assert_apart(splits, labels):
    for train, validation in splits.folds:
        sides = [set(labels[each]) for each in (train, validation, splits.test)]
        assert sum(map(len, sides)) == len(set(labels))


def test_the_default_is_a_stratified_fifth_and_five_stratified_folds():
    y = np.repeat(["a", "b"], [100, 25])
    splits = make_splits(dataset(y), "classification")
    assert np.unique(y[splits.test], return_counts=True)[1].tolist() == [20, 5]
    assert [np.unique(y[held], return_counts=True)[1].tolist() for _, held in splits.folds] == [[16, 4]] * 5
    assert sorted(np.concatenate([splits.test, *(held for _, held in splits.folds)])) == list(range(125))
    assert (
        splits
        == make_splits(dataset(y), "classification")
        != make_splits(dataset(y), "classification", seed=1)
    )


@given(st.integers(0, 2**32 - 1), st.booleans(), st.sampled_from(["classification", "regression"]))
def test_groups_and_identical_images_stay_on_one_side(seed, grouped, task):
    rng = np.random.default_rng(seed)
    duplicates = rng.permutation(np.r_[np.arange(110), rng.integers(0, 110, 10)])
    groups = rng.integers(0, 60, 120) if grouped else None
    splits = make_splits(dataset(duplicates % 2, groups, duplicates), task, 3, seed=seed)
    assert_apart(splits, duplicates)
    assert_apart(splits, groups if grouped else np.arange(120))
    assert 12 <= len(splits.test) <= 36
    assert Splits.from_json(json.loads(json.dumps(splits.to_json()))) == splits


@pytest.mark.parametrize(
    "cv",
    [
        model_selection.ShuffleSplit(3, random_state=1),
        model_selection.TimeSeriesSplit(3, gap=2),
        model_selection.LeaveOneGroupOut(),
        model_selection.RepeatedStratifiedKFold(
            n_splits=2, n_repeats=2, random_state=np.random.RandomState(0)
        ),
        model_selection.PredefinedSplit(np.arange(40) % 3 - 1),
    ],
)
@pytest.mark.filterwarnings("ignore:The groups parameter")
def test_with_no_test_set_the_folds_are_exactly_the_splitters(cv):
    data = dataset(np.arange(40) % 2, np.arange(40) // 10)
    splits = Splits.from_json(make_splits(data, "classification", cv, 0).to_json())
    assert splits == Splits(np.array([]), tuple(cv.split(data.X, data.y, data.groups)))


def test_folds_given_as_rows_lose_their_test_rows():
    splits = make_splits(dataset(np.arange(40.0)), "regression", [(np.arange(30), np.arange(30, 40))])
    assert_apart(splits, np.arange(40))
    assert set(splits.folds[0][1]) == set(range(30, 40)) - set(splits.test)


def test_an_unseeded_splitter_gets_the_runs_seed_and_is_not_changed():
    cv, data = model_selection.KFold(3, shuffle=True), dataset(np.arange(40.0))
    assert make_splits(data, "regression", cv) == make_splits(data, "regression", cv)
    assert cv.random_state is None


@pytest.mark.parametrize(("groups", "first"), [(None, 80), (np.arange(100) // 7, 77)])
def test_under_time_order_the_test_set_is_the_end(groups, first):
    splits = make_splits(dataset(np.arange(100.0), groups), "regression", model_selection.TimeSeriesSplit(3))
    assert splits.test.tolist() == list(range(first, 100))
    assert all(train.max() < held.min() and held.max() < first for train, held in splits.folds)


def test_a_splitter_that_ignores_the_groups_is_pointed_out(capsys):
    make_splits(dataset(np.arange(40.0), np.arange(40) % 10), "regression", model_selection.KFold(3))
    assert "on both sides of a fold" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (dataset(np.repeat(["big", "rare"], [30, 6])), {}, r"(?s)each class needs 7.*rare \(6\)"),
        (dataset(np.repeat(["big", "rare"], 9), None, np.minimum(np.arange(18), 10)), {}, r"rare \(2\)"),
        (
            dataset(np.repeat(["big", "rare"], [60, 9]), np.minimum(np.arange(69), 60)),
            {},
            "rare lies in too few",
        ),
        (dataset(np.arange(40) % 2, np.arange(40) // 10), {}, "can't be split|fold with no rows"),
        (dataset(np.arange(40) % 2, np.arange(40) % 5), {"cv": model_selection.TimeSeriesSplit()}, "overlap"),
        (dataset(np.arange(40) % 2), {"cv": 1}, "2 or more folds"),
        (dataset(np.arange(40) % 2), {"test_size": 20}, "share from 0"),
    ],
)
def test_what_cannot_be_split_is_named(data, options, message):
    with pytest.raises(PipequantError, match=message):
        make_splits(data, "classification", **options)


@pytest.mark.parametrize(("distinct", "kept_together"), [(20, True), (4, False)])
def test_identical_texts_stay_on_one_side_unless_they_are_mere_categories(distinct, kept_together):
    numbers = np.arange(80) % distinct
    dataset = load_dataset([f"this is message {each}" for each in numbers], numbers % 2)
    splits = make_splits(dataset, "classification")
    for train, validation in splits.folds:
        assert sorted([*train, *validation, *splits.test]) == list(range(80))
        assert set(numbers[train]).isdisjoint(numbers[[*validation, *splits.test]]) == kept_together
