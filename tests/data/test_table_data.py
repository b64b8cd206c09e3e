from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.datasets import load_iris

import pipequant as pq
from pipequant import PipequantError
from pipequant.data import sources
from pipequant.data.datasets import load_dataset
from pipequant.features import Text, Tidy


@pytest.fixture
def frame():
    random = np.random.default_rng(0)
    size, city = random.normal(size=80).round(3), random.choice(["Oslo", "Rome", None], 80)
    made = pd.DataFrame({"size": size, "city": city, "kind": np.where(size > 0, "large", "small")})
    made.loc[::9, "size"] = np.nan
    return made


def test_csv_parquet_and_frames_give_one_dataset(frame, tmp_path):
    frame.to_csv(tmp_path / "a.csv")
    frame.to_csv(tmp_path / "b.csv", sep=";", decimal=",", index=False)
    frame.to_parquet(tmp_path / "c.parquet")
    sources = [frame, pl.from_pandas(frame), *tmp_path.iterdir()]
    found = [load_dataset(each, target="Kind") for each in sources]
    assert {each.fingerprint for each in found} == {
        load_dataset(frame.drop(columns="kind"), frame.kind).fingerprint
    }
    assert list(found[0].X.columns) == ["size", "city"]


def test_nothing_that_gives_the_target_away_stays_among_the_features(frame):
    leaky = frame.assign(
        again=frame.kind, kind_code=frame.kind == "large", ID=range(80), patient_id=np.arange(80) // 4
    )
    found = load_dataset(leaky, target="kind", groups="patient_id")
    assert list(found.X.columns) == ["size", "city"]
    assert found.groups.tolist() == leaky.patient_id.tolist()


def test_a_named_group_column_leaves_the_features(frame):
    X = frame.drop(columns="kind").assign(ward=np.arange(80) % 7)
    assert list(load_dataset(X, frame.kind, groups="ward").X.columns) == ["size", "city"]


def test_rows_without_a_target_are_left_out_with_their_groups(frame, capsys):
    frame.loc[[1, 2, 3], "kind"] = [None, "NA", " "]
    found = load_dataset(frame, target="kind", groups=np.arange(80))
    assert found.groups[:2].tolist() == [0, 4] and found.row_names[1] == "row 4" and len(found.X) == 77
    assert "Left out 3 rows" in capsys.readouterr().err


def test_labels_typed_in_another_case_are_one_class_but_short_codes_are_not():
    def classes(labels):
        return set(load_dataset(pd.DataFrame({"x": np.arange(5.0), "label": labels})).y)

    assert classes(["cat", "cat", "Cat ", "dog", "dog"]) == {"cat", "dog"}
    assert classes(["Aa", "aa", "AA", "aa", "Aa"]) == {"Aa", "aa", "AA"}
    assert classes(["Aaa", "AAA", "Na", "Aaa", "Na"]) == {"Aaa", "AAA", "Na"}
    assert classes(["NA", "EU", "NA", "AS", "EU"]) == {"NA", "EU", "AS"}


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda f: load_dataset(f), "--target COLUMN.*size, city, kind"),
        (lambda f: load_dataset(f, target="knid"), "Did you mean 'kind'"),
        (lambda f: load_dataset(f, target="kind", groups="city"), "group is missing"),
        (lambda f: load_dataset(f[["kind"]], target="kind"), "no column left"),
        (lambda f: load_dataset(f.assign(kind="one"), target="kind"), "at least two values"),
        (lambda f: load_dataset(f, f.kind), "'kind' may give the target away"),
        (lambda f: load_dataset(f[["city"]], f["size"]), "(?s)target is missing.*row 9"),
        (lambda f: load_dataset(f, f.kind[:5]), "80 rows and y has shape"),
        (lambda f: load_dataset(f.to_numpy()), "no labels"),
        (lambda f: load_dataset(f[:0], target="kind"), "no rows"),
    ],
)
def test_bad_data_is_refused_with_its_cause(frame, call, cause):
    with pytest.raises(PipequantError, match=cause):
        call(frame)


def test_too_many_rows_are_refused(frame, monkeypatch):
    monkeypatch.setattr(sources, "MAX_ROWS", 79)
    with pytest.raises(PipequantError, match="limit of 79"):
        load_dataset(frame, target="kind")


def test_text_from_a_folder_a_table_and_a_list_is_one_dataset(tmp_path):
    texts, labels = ["café au lait, très chaud", "a cup of tea", "naïve old dog"], ["drink", "drink", "pet"]
    for number, (text, label, encoding) in enumerate(
        zip(texts, labels, ("utf-16", "ascii", "utf-8-sig"), strict=True)
    ):
        (tmp_path / label).mkdir(exist_ok=True)
        (tmp_path / label / f"{number}.txt").write_text(text, encoding=encoding)
    table = pd.DataFrame({"n": [1, 2, 3], "body": texts, "label": labels})
    for found in (load_dataset(tmp_path), load_dataset(table), load_dataset(texts, labels)):
        assert (found.kind, found.X.tolist(), found.y.tolist()) == ("text", texts, labels)


def test_objects_in_memory_are_kept_as_they_are():
    X, y = np.arange(24, dtype=np.float32).reshape(4, 6), [0, 1, 0, 1]
    assert load_dataset(X, y).X is X
    assert load_dataset(X.reshape(4, 2, 3), y).X.shape == (4, 2, 3)
    assert np.array_equal(load_dataset(sparse.coo_array(X), y).rows([1]).toarray(), X[[1]])
    assert load_dataset([[1, "a"], [2, "b"]], [0, 1]).X.tolist() == [[1, "a"], [2, "b"]]
    assert load_dataset(load_iris()).X.shape == (150, 4)


@given(st.lists(st.lists(st.text("ab'", max_size=2), min_size=2, max_size=2), min_size=2, max_size=2))
def test_texts_share_a_fingerprint_only_if_they_are_equal(pair):
    first, second = (load_dataset(each, [0, 1]).fingerprint for each in pair)
    assert (first == second) == (pair[0] == pair[1])


def test_tidy_leaves_only_floats_and_text():
    messy = pd.DataFrame(
        {
            "flag": [True, None],
            "count": pd.array([3, None], "Int64"),
            "ratio": [np.inf, 0.5],
            "day": [date(1970, 1, 3), None],
            "moment": pd.to_datetime(["1970-01-01 12:00", None]),
            "wait": pd.to_timedelta([90, None], "s"),
            7: pd.Categorical([" Oslo", None]),
        }
    )
    tidy = Tidy().fit(messy).transform(messy.iloc[:, ::-1].assign(extra=1))
    expected = {"flag": [1, None], "count": [3, None], "ratio": [None, 0.5], "day": [2, None]}
    expected |= {"moment": [0.5, None], "wait": [90, None], "7": ["oslo", None]}
    assert list(tidy.astype(object).where(tidy.notna(), None).to_dict("list").items()) == list(
        expected.items()
    )
    assert list(tidy.select_dtypes(exclude="number")) == ["7"]


def test_text_joins_the_columns_of_prose():
    table = pd.DataFrame(
        {"title": ["a b", "c", "d"], "stars": [1, 2, 3], "shop": "x", "body": ["e", None, "f"]}
    )
    assert Text().fit_transform(table).tolist() == ["a b\ne", "c\n", "d\nf"]


@pytest.mark.parametrize("name", ["tabular", "tabular-regression", "text"])
def test_the_shipped_pipelines_learn_from_messy_data_without_a_failure(frame, name):
    data = frame.assign(
        blank=np.nan, note=[f"sample {n}" for n in range(80)], seen=[True, False, None, True] * 20
    )
    if name == "tabular-regression":
        data["kind"] = (data.kind == "large") * 10 + np.arange(80) % 2
    elif name == "text":
        data = frame[["kind"]].assign(
            body=[f"sample number {n} looks {each}" for n, each in enumerate(frame.kind)]
        )
    table = pq.grid(name, data, target="kind", cv=2, test_size=0, jobs=1)
    assert table.frame()["failure"].drop_nulls().to_list() == []
    assert table.naive.keys() == set(table.steps)
    errors = pq.diagnose(table).errors.row(0, named=True)
    assert errors["validation"] < (25 if name == "tabular-regression" else 0.69) / 2
