from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn import datasets
from sklearn.model_selection import KFold, TimeSeriesSplit

from pipequant import PipequantError
from pipequant.cli import main
from pipequant.data.copies import neighbors
from pipequant.data.copies.finding import find_copies
from pipequant.data.datasets import load_dataset
from pipequant.data.splits import Splits, make_splits
from pipequant.errors import Question

ROWS = 240
SORTED = np.arange(ROWS) >= ROWS // 2
SUBJECTS = np.arange(ROWS) // 8


@pytest.fixture
def random():
    return np.random.default_rng(0)


def noise(random, y, **columns):
    return pd.DataFrame(random.normal(size=(len(y), 5))).add_prefix("f").assign(y=y, **columns)


def copies_in(X, y=None):
    count = X.shape[0] if hasattr(X, "shape") else len(X)
    return find_copies(load_dataset(X, np.arange(count) % 2 if y is None else y), True)


def is_apart(splits, labels):
    pairs = [*splits.folds, (splits.development, splits.test)]
    return all(set(labels[train]).isdisjoint(labels[held]) for train, held in pairs)


@settings(max_examples=15)
@given(st.integers(0, 2**32 - 1), st.integers(8, 40), st.integers(2, 6), st.sampled_from([0, 1e-6, 0.02]))
def test_copies_stay_on_one_side_whatever_their_number_scale_and_order(seed, width, times, spread):
    random = np.random.default_rng(seed)
    origins = random.permutation(np.arange(60 * times) % 60)
    X = random.normal(size=(60, width))[origins] + spread * random.normal(size=(len(origins), width))
    splits = make_splits(
        load_dataset(X * 10.0 ** random.integers(-6, 6, width), origins % 2), "classification"
    )
    assert is_apart(splits, origins)
    assert len(splits.development) + len(splits.test) == len(X)


@pytest.mark.parametrize("rows", [300, neighbors.EXACT_UP_TO])
@pytest.mark.parametrize("how", ["rounded", "one cell", "renumbered", "sparse", "text"])
def test_changed_copies_are_found_and_nothing_else(random, rows, how):
    X = random.normal(size=(rows, 10))
    words = random.integers(0, 3000, (rows, 20))
    if how == "text":
        first = [" ".join(f"w{each}" for each in row) for row in words]
        both = first + [f"{each.upper()} thanks!" for each in first[:100]]
    elif how == "sparse":
        cells = sparse.csr_array((random.random(words.size), words.ravel(), np.arange(rows + 1) * 20))
        both = sparse.vstack([cells, cells[:100] * 1.01])
    elif how == "renumbered":
        both = np.column_stack([random.permutation(rows + 100), np.vstack([X, X[:100].round(2)])])
    else:
        both = np.vstack([X, X[:100].round(1) if how == "rounded" else X[:100] + 9 * np.eye(10)[0]])
    labels = copies_in(both)
    assert (labels[:100] == labels[rows:]).all() and len(set(labels)) == rows


@pytest.mark.parametrize(
    "make",
    [
        lambda random: random.integers(0, 4, (600, 4)),
        lambda random: pd.get_dummies(pd.DataFrame(random.choice(list("abc"), (600, 5)))),
        lambda random: sparse.csr_array(np.hstack(np.eye(60)[random.integers(0, 60, (2, 2000))])),
        lambda random: random.normal(size=(1000, 2)).round(1),
        lambda random: random.lognormal(0, 2, (500, 4)),
        lambda random: [
            f"the a{a} b{b} was really c{c} today" for a, b, c in random.integers(0, 8, (400, 3))
        ],
    ],
)
def test_rows_that_agree_by_chance_are_no_copies(random, make):
    assert pd.Series(copies_in(make(random))).is_unique


def test_a_precomputed_kernel_shows_its_copies(random):
    rows = random.normal(size=(40, 9))[[*range(40), *range(10)]]
    labels = copies_in(rows @ rows.T)
    assert (labels[:10] == labels[40:]).all() and len(set(labels)) == 40


def test_readings_that_depend_on_each_other_meet_by_chance(random):
    first, second, *free = random.integers(0, [[25], [25], [40], [3]], (4, 1500))
    X = np.column_stack([first, second, first + second, first - second, 2 * first + second, *free])
    assert pd.Series(copies_in(X)).duplicated().mean() < 0.03


@pytest.mark.parametrize("load", [datasets.load_iris, datasets.load_wine, datasets.load_digits])
def test_ordinary_data_is_untouched(load, capsys):
    frame = load(as_frame=True).frame
    found = load_dataset(frame, target="target")
    assert found.X.equals(frame.drop(columns="target")) and found.groups is None
    assert len(set(make_splits(found, "classification").units)) == len(frame)
    assert not capsys.readouterr().err


def test_a_class_that_is_one_tight_cluster_is_no_set_of_copies():
    assert pd.Series(copies_in(*datasets.make_blobs(300, 10, centers=30, random_state=0))).is_unique


def test_a_users_splitter_with_no_test_set_is_left_alone_and_time_keeps_its_order(random):
    origins = np.r_[np.arange(100), np.arange(0, 100, 4)]
    found = load_dataset(random.normal(size=(100, 6))[origins], origins % 3)
    assert make_splits(found, "classification", KFold(3), 0) == Splits(
        np.array([]), tuple(KFold(3).split(origins))
    )
    in_time = make_splits(found, "classification", TimeSeriesSplit(3))
    assert in_time.test.tolist() == list(range(100, 125)) and is_apart(in_time, origins)
    assert all(train.max() < held.min() for train, held in in_time.folds)


def test_copies_between_a_few_large_groups_do_not_merge_them(random):
    origins = np.r_[np.arange(200), np.arange(40)]
    sites = random.integers(0, 8, ROWS)
    found = load_dataset(random.normal(size=(200, 6))[origins], origins % 2, groups=sites)
    splits = make_splits(found, "classification")
    assert is_apart(splits, sites) and is_apart(splits, origins)


@pytest.mark.parametrize(
    "counter",
    [
        np.arange(ROWS),
        pd.array([None, *range(2, ROWS + 1)], "Int64"),
        [f"K-{each:04}" for each in range(ROWS)],
    ],
)
def test_a_row_number_is_left_out_whatever_its_name(random, counter):
    frame = noise(random, SORTED, 番号=counter)
    found = load_dataset(frame)
    assert "番号" not in found.X and "番号" in found.columns
    assert "番号" not in load_dataset(pd.concat([frame, frame[:50]])).X
    assert "番号" in load_dataset(frame, keep="番号").X


@pytest.mark.parametrize(
    "feature",
    [
        np.arange(ROWS) + 1780,
        np.sort(np.random.default_rng(0).integers(18, 80, ROWS)),
        np.sort(np.random.default_rng(0).choice(10**5, ROWS, replace=False)),
        np.arange(ROWS) * 5,
        pd.date_range("2020", periods=ROWS).strftime("%Y%m%d").astype(int).to_numpy(),
        np.arange(ROWS) // 40,
    ],
)
def test_a_real_feature_that_the_file_is_sorted_by_stays(random, feature):
    found = load_dataset(noise(random, np.arange(ROWS) + random.normal(0, 20, ROWS) > ROWS / 2, c=feature))
    assert found.X.c.tolist() == feature.tolist() and found.groups is None


@pytest.mark.parametrize("y", [SORTED, np.linspace(0, 1, ROWS) ** 2])
@pytest.mark.parametrize("ids", [np.arange(ROWS) * 10, np.arange(ROWS) + 1701, np.arange(ROWS) ** 3])
def test_any_rising_number_in_a_file_sorted_by_the_target_needs_a_decision(random, ids, y):
    with pytest.raises(PipequantError, match=r"(?s)drop=\['c'\].*keep=\['c'\]"):
        load_dataset(noise(random, y, c=ids))


def test_the_row_numbers_of_stacked_files_are_left_out(random):
    assert "c" not in load_dataset(noise(random, np.arange(ROWS) < 90, c=np.r_[:90, : ROWS - 90])).X


def test_an_arrays_identifiers_stop_the_run_until_they_are_settled(random):
    X = np.column_stack([random.normal(size=(ROWS, 3)), np.arange(ROWS)])
    with pytest.raises(Question, match=r"(?s)drop=\['3'\].*keep=\['3'\]"):
        load_dataset(X, SORTED)
    assert load_dataset(X, SORTED, keep=["3"]).X is X
    assert np.array_equal(load_dataset(X, SORTED, drop=["3"]).X, X[:, :3])
    frame = visits(random, range(30), 0.4)
    X = frame.drop(columns="y").to_numpy()
    with pytest.raises(Question, match="groups='5'"):
        load_dataset(X, frame.y)
    assert load_dataset(X, frame.y, groups="5").groups.tolist() == frame.wer.tolist()


def test_a_doubtful_number_stops_with_two_commands(random, tmp_path, capsys):
    noise(random, SORTED, **{"my no": np.arange(ROWS) * 5}).to_csv(path := tmp_path / "a.csv", index=False)
    assert main(["grid", "tabular", str(path), "--dry-run", "--jobs", "1"]) == 1
    lines = capsys.readouterr().err.splitlines()
    for option in ("--drop", "--keep"):
        assert f"  pipequant grid tabular {path} --dry-run --jobs 1 {option} 'my no'" in lines


def test_a_frame_with_its_own_y_is_never_changed(random):
    X = noise(random, SORTED, c=range(ROWS)).drop(columns="y")
    with pytest.raises(Question, match=r"(?s)drop=\['c'\].*keep=\['c'\]"):
        load_dataset(X, SORTED)
    assert load_dataset(X, random.permutation(SORTED)).X is X


def test_a_row_number_is_left_out_although_a_quantity_drifts_along_it(random):
    found = load_dataset(noise(random, random.normal(size=ROWS).cumsum(), rownames=np.arange(ROWS) + 1))
    assert found.recipe.notes == ["Left the column 'rownames' out of the features: it only numbers the rows."]


def visits(random, names, spread):
    features = random.normal(size=(30, 5))[SUBJECTS] + spread * random.normal(size=(ROWS, 5))
    frame = pd.DataFrame(features).assign(
        wer=np.asarray(names)[SUBJECTS], y=random.integers(0, 2, 30)[SUBJECTS]
    )
    return frame.sample(frac=1, random_state=0)


@pytest.mark.parametrize("name", ["Subject", "patientID", "PAT_ID", "participant no", "subjectid", "nr"])
def test_a_name_raises_the_question_of_groups_and_the_user_answers_it(random, name):
    frame = noise(random, random.normal(size=ROWS), **{name: random.integers(300, 305, ROWS)})
    with pytest.raises(Question) as stop:
        load_dataset(frame)
    grouped, apart = (load_dataset(frame, **keywords) for _, keywords in stop.value.ways)
    assert grouped.groups.tolist() == frame[name].tolist() and name not in grouped.X
    assert apart.groups is None and name in apart.X


@pytest.mark.parametrize("name", ["patient_age", "acid", "Valid", "students"])
def test_other_names_raise_no_question(random, name):
    assert name in load_dataset(noise(random, SORTED, **{name: random.integers(20, 60, ROWS)})).X


@pytest.mark.parametrize("values", [[f"s{number}" for number in SUBJECTS % 9], SUBJECTS + 1])
def test_codes_and_numbered_blocks_raise_the_question_whatever_the_target(random, values):
    with pytest.raises(Question, match="groups='c'"):
        load_dataset(noise(random, random.normal(size=ROWS), c=values))


@pytest.mark.parametrize(
    ("names", "spread"),
    [
        (range(30), 50),
        (range(10, 310, 10), 50),
        (range(2001, 2031), 0.4),
        ([a + b for a in "BCDFGH" for b in ("an", "el", "ir", "ok", "us")], 0.4),
    ],
)
def test_what_may_be_subjects_or_a_category_needs_a_decision(random, names, spread):
    frame = visits(random, names, spread)
    with pytest.raises(PipequantError, match=r"(?s)groups='wer'.*groups='none'"):
        load_dataset(frame)
    assert "wer" in load_dataset(frame, groups="none").X


def test_subjects_that_each_have_their_own_quantity_raise_the_question(random):
    frame = visits(random, random.choice(1000, 30, replace=False), 0.4)
    with pytest.raises(Question, match="groups='wer'"):
        load_dataset(frame.assign(y=frame.wer * 7 % 1009))


def test_subjects_are_found_where_most_have_one_row(random):
    who = random.permutation(np.r_[:200, :40])
    frame = pd.DataFrame(random.normal(size=(200, 5))[who] + random.normal(0, 0.4, (ROWS, 5)))
    with pytest.raises(Question, match="groups='c'"):
        load_dataset(frame.assign(y=random.integers(0, 2, 200)[who], c=[f"P-{number:04}" for number in who]))


def test_a_few_rows_of_unknown_subject_are_left_out(random):
    frame = visits(random, [f"P{each}" for each in range(30)], 0.4)
    frame.loc[3, "wer"] = None
    assert load_dataset(frame, groups="wer").groups.tolist() == frame.wer.dropna().tolist()


def test_a_district_with_many_houses_is_a_feature(random):
    district = random.integers(0, 40, 1200)
    east, north, level = random.normal(size=(3, 40))[:, district] + random.normal(0, 0.05, (3, 1200))
    frame = noise(random, level + random.normal(0, 0.7, 1200), zip=98001 + district, east=east, north=north)
    assert "zip" in load_dataset(frame.drop(columns=["f0", "f1"])).X


def test_a_column_that_matches_the_classes_is_left_out_unless_it_is_kept(random):
    frame = noise(random, SORTED, yellow=np.where(SORTED, "ill", "well"))
    assert "yellow" not in load_dataset(frame).X and "yellow" in load_dataset(frame, keep="yellow").X


def test_near_copies_can_be_turned_off_and_exact_ones_are_still_found(random):
    X = random.normal(size=(200, 8))
    both, y = np.vstack([X, X[:20], X[20:40].round(2)]), np.arange(ROWS) % 2
    near = find_copies(load_dataset(both, y), True)
    assert near[200:].tolist() == near[:40].tolist()
    assert len(set(find_copies(load_dataset(both, y, near_copies=False), True))) == 220


def test_stored_splits_are_kept_under_the_same_settings_and_say_that_they_leak(random, capsys):
    distinct = load_dataset(random.normal(size=(ROWS, 6)), SORTED)
    repeated = replace(distinct, X=distinct.X[np.arange(ROWS) // 2])
    stored = make_splits(distinct, "classification")
    assert make_splits(repeated, "classification", stored=stored) == stored
    assert "splits, which leak" in capsys.readouterr().err
    assert make_splits(repeated, "classification", test_size=0.3, stored=stored) != stored
    make_splits(distinct, "classification", stored=stored)
    assert "leak" not in capsys.readouterr().err
