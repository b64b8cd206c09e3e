import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.tree import DecisionTreeClassifier

import pipequant as pq
from pipequant import PipequantError
from pipequant.data.datasets import load_dataset
from pipequant.data.new_rows import load_unlabelled
from pipequant.features import Tidy

ROWS = 60
VALUES = np.random.default_rng(0).uniform(10, 2000, ROWS).round(1)
DAYS = pd.date_range("2023-03-01 15:30", periods=ROWS, freq="11D")


def table(column, y=None):
    noise = np.random.default_rng(1).normal(size=ROWS)
    return pd.DataFrame({"c": column, "x": noise, "y": np.arange(ROWS) % 2 if y is None else y})


@pytest.fixture
def saved(tmp_path):
    def save(frame, name="a.csv"):
        frame.to_csv(tmp_path / name, index=False)
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    ("spell", "sign"),
    [
        ("{}%".format, 1),
        ("${:,.2f}".format, 1),
        ("-£{}".format, -1),
        (lambda each: f"{each} day{'s' * (int(each) % 2)}", 1),
        *((each.format, 1) for each in ("{} mg/dL", "EUR {}", "{} sq. ft.")),
        (lambda each: f"{each} €".replace(".", ","), 1),
    ],
)
def test_amounts_are_numbers_in_a_file_and_in_a_frame(saved, spell, sign):
    frame = table(list(map(spell, VALUES)))
    from_file, from_frame = load_dataset(saved(frame)), load_dataset(frame)
    assert from_file.X.c.tolist() == (sign * VALUES).tolist()
    assert from_file.fingerprint == from_frame.fingerprint


def test_a_frame_with_its_own_y_is_typed_once_for_tidy_and_never_fold_by_fold():
    frame = table([f"{value}%" for value in VALUES], VALUES > 1000)
    X, tree = frame.drop(columns="y"), DecisionTreeClassifier(max_depth=1)
    assert load_dataset(X, frame.y).X is X
    assert Tidy().fit_transform(X).c.tolist() == X.c.tolist()
    filled = pq.grid({"tidy": {"tidy": Tidy()}, "learner": {"tree": tree}}, X, frame.y, cv=2, jobs=1)
    assert filled.frame()["misclassification"].max() < 0.1
    assert pq.best(filled, X, frame.y).predict(X).tolist() == frame.y.tolist()


def test_a_column_that_is_blank_in_one_fold_keeps_its_type():
    X = load_dataset(table([True, *[None] * (ROWS - 1)]).assign(word=["a", *[None] * (ROWS - 1)])).X
    assert Tidy().fit_transform(X[1:]).dtypes.equals(Tidy().fit_transform(X).dtypes)


@pytest.mark.parametrize(
    "words",
    [
        ["<=50K", ">50K"],
        ["02134", "K1A0B1", "10001"],
        ["02134", "00501", "10001"],
        ["10-19", "20-29"],
        ["1st", "2nd"],
        [f"Ward {each}" for each in range(14)],
        ["1.2.10", "2.0.1"],
    ],
)
def test_categories_made_of_digits_stay_categories(saved, words):
    column = np.random.default_rng(0).choice(words, ROWS).tolist()
    assert load_dataset(saved(table(column)), groups="none").X.c.tolist() == column


def test_a_stray_word_stops_until_the_user_says_what_it_is(saved):
    path = saved(table([*VALUES[:4], "lost", *VALUES[5:]]))
    with pytest.raises(PipequantError, match=r"(?s)'c'.*row 5 has 'lost'.*missing=\['lost'\].*keep=\['c'\]"):
        load_dataset(path)
    assert load_dataset(path, missing=["lost"]).X.c.isna().tolist() == [row == 4 for row in range(ROWS)]
    assert Tidy().fit_transform(load_dataset(path, keep=["c"]).X).c[4] == "lost"


@pytest.mark.parametrize(
    ("column", "cause"),
    [
        (["01/02/2020", "03/04/2020"] * 30, "01/02/2020.*YYYY-MM-DD"),
        (["unknown", *DAYS.strftime("%d/%m/%Y")[1:]], "row 1 has 'unknown'"),
        (["2023-02-30", *DAYS.strftime("%F")[1:]], "row 1 has '2023-02-30'"),
        (["3 g", *(f"{each} kg" for each in VALUES[1:])], "row 1 has '3 g'"),
        ([0.5, *(f"{each}%" for each in VALUES[1:])], "without a unit"),
        ([[1] * (1 + row % 3) for row in range(ROWS)], "holds lists"),
    ],
)
def test_a_column_in_doubt_is_named(column, cause):
    with pytest.raises(PipequantError, match=f"'c'.*{cause}"):
        load_dataset(table(column))


@pytest.mark.parametrize(
    "spelling",
    [
        *("%d/%m/%Y", "%m/%d/%y", "%d.%m.%y", "%Y/%m/%d", "%d-%b-%y", "%B %d, %Y"),
        *("%m/%d/%Y %I:%M %p", "%d.%m.%Y %H:%M:%S", "%Y-%m-%d %I:%M %p", "%Y-%m-%d %H:%M:%S UTC"),
        *("%A, %B %d, %Y", "%d%b%Y", "%Y年%m月%d日"),
    ],
)
def test_dates_mean_the_same_however_they_are_written(saved, spelling):
    found = load_dataset(saved(table(DAYS.strftime(spelling))))
    assert found.X.c.tolist() == (DAYS if ":" in spelling else DAYS.normalize()).tolist()


def test_a_number_may_stand_for_no_value():
    frame = table([-999, *VALUES[1:]])
    found = load_dataset(frame, missing="-999")
    for X in (found.X, load_unlabelled(frame, found)[0]):
        assert X.c.isna().tolist() == [row == 0 for row in range(ROWS)]


def test_times_of_day_are_hours():
    assert load_dataset(table(["12:30 AM", "9:15 am", "12:00 PM", "18:45"] * 15)).X.c[:4].tolist() == [
        0.5,
        9.25,
        12,
        18.75,
    ]


@pytest.mark.parametrize("labels", [["01", "001", "02"], ["1.1", "1.10", "2.0"], ["Na", "K", "Ca"]])
def test_classes_keep_their_spelling(saved, labels):
    assert load_dataset(saved(table(VALUES, labels * 20))).y.tolist() == labels * 20


def test_yes_and_no_as_initials_are_two_classes_in_any_case():
    assert set(load_dataset(table(VALUES, ["Y", "Y", "y", "N"] * 15)).y) == {"Y", "N"}


def test_case_is_kept_only_where_it_tells_values_apart():
    tidy = Tidy().fit_transform(
        pd.DataFrame({"genes": ["Aa", "AA", "aa"], "city": ["Oslo", "OSLO", "oslo."]})
    )
    assert tidy.nunique().tolist() == [3, 1]


def test_lists_and_records_become_columns(tmp_path):
    frame = pl.from_pandas(table(VALUES)).with_columns(c=pl.concat_list("c", "x"), x=pl.struct(low="x"))
    frame.write_parquet(tmp_path / "a.parquet")
    found = load_dataset(tmp_path / "a.parquet")
    assert list(found.X.columns) == ["c.0", "c.1", "x.low"] and found.X["c.0"].tolist() == VALUES.tolist()
    assert load_unlabelled(frame, found)[0].equals(found.X)


@pytest.mark.parametrize(
    "column",
    [
        DAYS.strftime("%d/%m/%Y"),
        [f"{each}%" for each in VALUES],
        ["02134", "00501", "10001", "7", "7", "K1A0B1"] * 10,
    ],
)
def test_new_rows_are_read_as_in_training_from_a_file_or_a_frame(saved, column):
    training = load_dataset(saved(table(column)))
    path = saved(table(column)[:1], "new.csv")  # alone, 01/03/2023 could be January and 02134 a number
    for new in (path, pd.read_csv(path)):
        assert load_unlabelled(new, training)[0].c.tolist() == training.X.c[:1].tolist()


@pytest.mark.parametrize(
    ("column", "cell"),
    [(DAYS.strftime("%d/%m/%Y"), "31/02/2024"), (VALUES, "soon"), ([f"${each}" for each in VALUES], "3 €")],
)
def test_a_new_cell_that_does_not_fit_is_named(saved, column, cell):
    training = load_dataset(saved(table(column)))
    with pytest.raises(PipequantError, match=f"'c'.*new.csv, row 3 has '{cell}'"):
        load_unlabelled(saved(table([*column[:2], cell, *column[3:]]), "new.csv"), training)


def test_a_new_file_keeps_the_decimal_mark_of_training(saved, tmp_path):
    frame = table([f"{each / 100:.3f}".replace(".", ",") for each in VALUES])
    frame.to_csv(tmp_path / "a.csv", sep=";", decimal=",", index=False)
    training = load_dataset(tmp_path / "a.csv")
    assert load_unlabelled(saved(frame[1:2], "new.csv"), training)[0].c.tolist() == [training.X.c[1]]


def test_new_rows_may_be_records_and_what_does_not_fit_is_refused():
    frame = table([f"{each}%" for each in VALUES])
    training = load_dataset(frame)
    assert load_unlabelled(frame[:3].to_dict("records"), training)[0].equals(training.X[:3])
    for new, cause in [
        (frame.assign(c=0.45), "may be a fraction"),
        (frame.drop(columns="x"), "no column 'x'"),
        (frame[["c", "x", "x"]], "Two columns"),
        (3, "type int"),
    ]:
        with pytest.raises(PipequantError, match=cause):
            load_unlabelled(new, training)


def test_a_blank_row_among_new_rows_keeps_its_place(saved, tmp_path):
    (tmp_path / "new.csv").write_text("c,x\n1,2\n,\n3,4\n")
    X, names, _ = load_unlabelled(tmp_path / "new.csv", load_dataset(table(VALUES)))
    assert X.c.fillna(0).tolist() == [1, 0, 3] and names == ["row 1", "row 2", "row 3"]


def test_the_best_model_takes_rows_as_pandas_reads_them(saved):
    frame = table(DAYS.strftime("%d/%m/%Y"), np.arange(ROWS) >= 25)
    steps = {"tidy": {"tidy": Tidy()}, "learner": {"tree": DecisionTreeClassifier()}}
    model = pq.best(pq.grid(steps, saved(frame), cv=2, jobs=1), saved(frame))
    assert model.predict(frame).tolist() == frame.y.tolist()


@pytest.mark.parametrize("drifts", [True, False])
def test_iso_dates_never_stop_a_run_and_a_drifting_target_is_mentioned(saved, capsys, drifts):
    dataset = load_dataset(saved(table(DAYS.strftime("%F"), np.sort(VALUES) if drifts else VALUES)))
    assert dataset.X.c.dtype.kind == "M" and ("--time-order" in capsys.readouterr().err) == drifts
