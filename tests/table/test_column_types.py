from datetime import datetime, timedelta

import msgspec
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipequant import PipequantError
from pipequant.errors import Question
from pipequant.table.column_types import ColumnType, infer_type

MANY = [str(number) for number in range(20, 40)]


def read(cells, **options):
    column = pl.Series("x", cells)
    stored = msgspec.json.encode(infer_type(column, "data.csv", **options))
    return msgspec.json.decode(stored, type=ColumnType).read(column, "data.csv").to_list()


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1", "2", None], [1, 2, None]),
        (["1.5", "NA", "?", "nan"], [1.5, None, None, None]),
        (["inf", "-inf", "1.5"], [float("inf"), float("-inf"), 1.5]),
        (["0,5", "1.234,5"], [0.5, 1234.5]),
        (["$1,200", "-$30.50", "($30)"], [1200, -30.5, -30]),
        (["70 kg", "80.5kg", "0"], [70, 80.5, 0]),
        (["12.5%", "3 %"], [12.5, 3]),
        (["TRUE", "false", "n/a"], [True, False, None]),
        (["14:30", "2:15 PM", "00:00:36"], [14.5, 14.25, 0.01]),
        (["None", "NA", "red"], ["None", "NA", "red"]),
        (["Ward 7", "Ward 9"], ["Ward 7", "Ward 9"]),
        (["1.2.10", "1.3.11"], ["1.2.10", "1.3.11"]),
        (["2", "3", "4", "5more"], ["2", "3", "4", "5more"]),
        (
            ["123456789012345678901", "123456789012345678902"],
            ["123456789012345678901", "123456789012345678902"],
        ),
        (["2024-01-02", "2024-01-03 04:00"], [datetime(2024, 1, 2), datetime(2024, 1, 3, 4)]),
    ],
)
def test_cells_are_read_by_their_stored_type(cells, values):
    assert read(cells) == pytest.approx(values) if isinstance(values[0], float) else read(cells) == values


@pytest.mark.parametrize(
    "code",
    [
        *("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%Y/%m/%d", "%d/%m/%y", "%m/%d/%y", "%d-%b-%y", "%d %B %Y"),
        *(
            "%b %d, %Y",
            "%B %d, %Y",
            "%m/%d/%Y %I:%M %p",
            "%d.%m.%Y %H:%M:%S",
            "%Y年%m月%d日",
            "%A, %B %d, %Y",
        ),
    ],
)
def test_dates_in_any_usual_spelling(code):
    step = timedelta(days=3, hours=5 if ":" in code else 0)
    days = [datetime(2023, 5, 1) + step * number for number in range(40)]
    assert read([day.strftime(code) for day in days]) == days


@pytest.mark.parametrize(
    ("cells", "doubt"),
    [
        ([*MANY, "70 kg"], "row 21 has '70 kg'"),
        ([*MANY, "<8"], "row 21 has '<8'"),
        ([*MANY, "refused"], "row 21 has 'refused'"),
        (["1.5", "2.5", "3.5", "oops"], "row 4 has 'oops'"),
        ([f"{cell} kg" for cell in MANY] + ["3 lb"], "'3 lb'"),
        ([f"{cell}%" for cell in MANY] + ["0.5"], "row 1 has '20%'"),
        (["01/02/2024", "03/04/2024"], "with the day or with the month"),
        (["23/12/01", "23/12/15", "23/12/28"], "leave the year open"),
        (["31/12/55", "30/01/80"], "leave the year open"),
    ],
)
def test_a_doubt_is_a_question_that_names_the_cell(cells, doubt):
    with pytest.raises(Question, match=rf"'x' of data.csv.*{doubt}"):
        read(cells)


def test_the_users_words_for_no_value():
    assert read([*MANY, "refused"], missing=["refused"])[-2:] == [39, None]
    assert ColumnType("number", missing=("-999",)).read(pl.Series([1.5, -999.0]), "").to_list() == [1.5, None]


def test_new_rows_follow_the_training_rows():
    day_first = infer_type(pl.Series(["31/01/2024", "01/02/2024"]), "old.csv")
    assert day_first.read(pl.Series(["03/04/2024", "2024-04-03"]), "new.csv").unique().item() == datetime(
        2024, 4, 3
    )
    commas = infer_type(pl.Series(["0,5", "1,25"]), "old.csv")
    assert commas.read(pl.Series(["1,234", "2.000"]), "new.csv").to_list() == [1.234, 2000]
    with pytest.raises(PipequantError, match=r"new\.csv, row 2 has '3 lb'"):
        infer_type(pl.Series(["70 kg"]), "old.csv").read(pl.Series(["1 kg", "3 lb"]), "new.csv")


@given(st.lists(st.integers(-(10**11), 10**11), min_size=1, max_size=8), st.sampled_from([".,", ",.", ", "]))
def test_amounts_come_back_in_any_locale(cents, marks):
    cells = [f"{cent / 100:,.2f}".translate(str.maketrans(".,", marks)) for cent in cents]
    assert read(cells, decimal=".") == [cent / 100 for cent in cents]
