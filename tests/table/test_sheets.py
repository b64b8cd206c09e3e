import csv
import io
import pickle

import polars as pl
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from pipequant import PipequantError
from pipequant.table.cells import typed
from pipequant.table.sheets import read_cells
from pipequant.table.text import read_text


def read_sheet(file, **options):
    cells, decimal = read_cells(file, **options)
    frame = pl.DataFrame([typed(column, decimal) for column in cells])
    quick = read_cells(file, numbers=True, **options).frame
    assert_frame_equal(pl.DataFrame([typed(column, decimal) for column in quick]), frame)
    return frame


CLEAN = "scaler,depth,whiten,loss\nNone,4,true,0.5\nGröße µ,,false,1.25\nNA,16,true,0.001\n"
EXPECTED = pl.DataFrame(
    {
        "scaler": ["None", "Größe µ", "NA"],
        "depth": [4, None, 16],
        "whiten": [True, False, True],
        "loss": [0.5, 1.25, 0.001],
    }
)
LINES = CLEAN.splitlines()
SAVED = {
    "clean": CLEAN,
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs and decimal commas": CLEAN.replace(",", "\t").replace(".", ","),
    "bars": CLEAN.replace(",", "|"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r"),
    "decomposed accents": CLEAN.replace("ö", "o\u0308"),
    "no-break spaces": CLEAN.replace(" ", "\xa0"),
    "title": "Results, final\n\n" + CLEAN,
    "padded title and details": "Results,,,\nExported,2024,,\n,,,\n" + CLEAN,
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": CLEAN.replace("\n", "\n\n,,,\n   \n"),
    "index": "\n".join(f"{index - 1 if index else ''},{line}" for index, line in enumerate(LINES)),
    "index saved twice": "\n".join(
        f"{index if index else 'Unnamed: 0'},{line}" for index, line in enumerate(LINES)
    ),
    "padding": CLEAN.replace(",", " , "),
    "padding before quotes": "\n".join(", ".join(f'"{cell}"' for cell in line.split(",")) for line in LINES),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator below the header": "\n".join([LINES[0], *(f"{line}," for line in LINES[1:])]),
    "capitals": CLEAN.replace("true", "TRUE").replace("false", "False"),
    "missing spelled out": CLEAN.replace(",,", ",#N/A,"),
    "totals": CLEAN + "Total,20,,1.751\n",
    "units": "\n".join([LINES[0], ",-,,[nats]", *LINES[1:]]),
    "null byte beside two separators": CLEAN.replace(",", "\t").replace(".", ",").replace("NA", "NA\0"),
    "code fence": f"```csv\n{CLEAN}```\n",
}


def saved(folder, content):
    file = folder / "sheet.csv"
    file.write_bytes(content if isinstance(content, bytes) else content.encode())
    return file


@pytest.mark.parametrize("way", SAVED)
def test_every_way_of_saving_reads_alike(tmp_path, way):
    assert_frame_equal(read_sheet(saved(tmp_path, SAVED[way])), EXPECTED)


def test_a_workbook_reads_alike_and_keeps_every_digit(tmp_path):
    expected = EXPECTED.with_columns(pl.col("loss") / 3e7)
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
        book.add_worksheet("empty")
        sheet = book.add_worksheet("results")
        sheet.write(0, 0, "Results")
        for index, row in enumerate([expected.columns, *expected.rows()]):
            sheet.write_row(index + 2, 0, row)
    assert_frame_equal(read_sheet(tmp_path / "book.xlsx"), expected, rel_tol=1e-14, abs_tol=0)
    with pytest.raises(PipequantError, match="Did you mean 'results'"):
        read_sheet(tmp_path / "book.xlsx", sheet="result")


def test_valid_utf8_is_never_taken_for_something_else(tmp_path):
    assert (
        read_sheet(saved(tmp_path, "file,label\n" + "a.png,cat\n" * 9 + "b.png,瓣猜勾禾\n"))[-1, 1]
        == "瓣猜勾禾"
    )


def test_the_kind_is_told_by_content(tmp_path):
    EXPECTED.write_parquet(tmp_path / "table [1].csv")
    assert_frame_equal(read_sheet(tmp_path / "table [1].csv"), EXPECTED)


def test_cells_stay_as_written(tmp_path):
    assert read_cells(saved(tmp_path, "share,id\n1,007\n1.0,8\n")).frame.rows() == [
        ("1", "007"),
        ("1.0", "8"),
    ]


@pytest.mark.parametrize(
    ("content", "names", "rows"),
    [
        ("5.1,3.5,rose\n4.9,3.0,rose\n", ["column_1", "column_2", "column_3"], 2),
        ("7,2,1\n8,3,0\n", ["column_1", "column_2", "column_3"], 2),
        ("ham\tSee you\nspam\tWin\nham\t645\n", ["column_1", "column_2"], 3),
        ("a.png,cat\nb.png,dog\nc.png,cat\n", ["column_1", "column_2"], 3),
        ("smoker,age\nsmoker,30\nnever,40\n", ["smoker", "age"], 2),
        ("label,text\na,one\nlabel,text\nb,two\n", ["label", "text"], 2),
        ('size,part\n5" long,nail\n2,"x, y"\n', ["size", "part"], 2),
        ("0,1,2\n0.5,1.5,3\n", ["0", "1", "2"], 1),
        ("1990,2000,2010,2015\n0.5,1.5,3,0.1\n", ["1990", "2000", "2010", "2015"], 1),
        ("model,2019,2020\na,0.1,0.2\n", ["model", "2019", "2020"], 1),
        ("label,text,,\na,one,,\nb,two,,\nb,typed later", ["label", "text"], 3),
        ("| a | b |\n| --- | --- |\n| x, y | - |\n| - | - |\n", ["a", "b"], 2),
    ],
)
def test_no_row_is_lost(tmp_path, content, names, rows):
    frame = read_sheet(saved(tmp_path, content))
    assert (frame.columns, len(frame)) == (names, rows)


def test_a_late_leading_zero_keeps_a_column_as_text(tmp_path):
    frame = read_cells(saved(tmp_path, "x,zip\n" + "0.5,90210\n" * 500 + "1.5,02134"), numbers=True).frame
    assert frame.row(-1) == (1.5, "02134")


def test_a_type_holds_for_the_whole_column(tmp_path):
    frame = read_sheet(saved(tmp_path, "a,b\n" + "1,1\n" * 500 + "0.5,word\n"))
    assert frame.schema == {"a": pl.Float64, "b": pl.String}


@pytest.mark.parametrize(
    ("content", "numbers"),
    [
        ('a,b\nx,"1,234"\ny,"2,000.5"\n', [1234, 2000.5]),
        ("a;b\nx;1,234\ny;2.000,5\n", [1.234, 2000.5]),
        ("a;b\n0,5;1,234\n1,5;2,500\n", [1.234, 2.5]),
        ("a;b\n0,5;1.234\n1,5;850\n", [1234, 850]),
        ("a;b\n0.5;1.234\n1.5;850\n", [1.234, 850]),
        ("a,b\nx,−１.５\ny,1E3\n", [-1.5, 1000]),
    ],
)
def test_local_spellings_of_numbers(tmp_path, content, numbers):
    assert read_sheet(saved(tmp_path, content))["b"].to_list() == numbers


def test_long_identifiers_keep_their_digits():
    identifiers = pl.Series(["123456789012345678901", "123456789012345678902"])
    assert typed(identifiers).n_unique() == 2


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        (" \n\n", "is empty"),
        ("a,b\n", "no rows"),
        (CLEAN[:-12], "cut off"),
        ('a,b\n1,2\n3,"open', "cut off"),
        ("a,b\n1,2\n3,4\n5,6,7\n8,9\n", "line 4: it has 3 cells"),
        ("a,a\n1,2\n", "two columns named 'a'"),
        ("a\tb\nx\t1,234\ny\t2,500\n", "decimals or thousands"),
        ("a;b\nx;1.234\ny;850\n", r"sheet.csv.*1.234.*decimals or thousands"),
        ("<!DOCTYPE html><html></html>", "HTML"),
        ('{"a": [1, 2]}', "JSON"),
        (pickle.dumps([1.5] * 9), "not text"),
        (b"PAR1 and no more", "Parquet"),
        (b"PK\x03\x04 and no more", "workbook"),
    ],
)
def test_refusals_name_the_cause(tmp_path, content, cause):
    with pytest.raises(PipequantError, match=cause):
        read_sheet(saved(tmp_path, content))


def test_limits(tmp_path, monkeypatch):
    with pytest.raises(PipequantError, match="the limit"):
        read_text(saved(tmp_path, CLEAN), limit=10)
    monkeypatch.setattr("pipequant.table.delimited.MAX_COLUMNS", 3)
    with pytest.raises(PipequantError, match="the limit is 3"):
        read_sheet(saved(tmp_path, CLEAN))


@given(
    st.lists(
        st.tuples(
            st.text('ab é,;"\n\t|', max_size=8).map(lambda each: f"w{each}w"),
            st.integers(-(10**9), 10**9),
            st.floats(allow_nan=False, allow_infinity=False),
        ),
        min_size=1,
        max_size=8,
    ),
    st.sampled_from(",;\t"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
)
def test_what_the_csv_module_writes_comes_back(tmp_path_factory, rows, separator, encoding):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([("word", "whole", "real"), *rows])
    file = saved(tmp_path_factory.mktemp("sheet"), text.getvalue().encode(encoding))
    assert read_sheet(file).rows() == rows


def test_quotation_marks_in_tab_separated_text_never_join_rows(tmp_path):
    messages = ['"Hello" she wrote', '"Bring the ladder', "plain", 'and the bucket"']
    content = "label\tmessage\n" + "".join(f"a\t{message}\n" for message in messages)
    assert read_sheet(saved(tmp_path, content))["message"].to_list() == messages


REPORT = (
    "# Scores\n\n| model | f1 |\n|---|--:|\n| a \\| b | **0.9** |\n\n# Sizes\n\nm | mb\n--- | ---\n`a` | 3\n"
)


@pytest.mark.parametrize(("sheet", "row"), [("Scores", ("a | b", 0.9)), ("Sizes", ("a", 3)), ("2", ("a", 3))])
def test_a_markdown_table_is_picked_by_its_heading_or_number(tmp_path, sheet, row):
    assert read_sheet(saved(tmp_path, REPORT), sheet=sheet).rows() == [row]


def test_several_markdown_tables_raise_a_question(tmp_path):
    with pytest.raises(PipequantError, match=r"(?s)sheet.csv holds 2 tables.*Scores.*Sizes"):
        read_sheet(saved(tmp_path, REPORT))


def test_new_rows_lose_their_units_and_keep_their_gaps(tmp_path):
    file = saved(tmp_path, "a,b\n(kg),(cm)\n1,2\n,\n3,4\n")
    assert read_sheet(file, every_row=True).rows() == [(1, 2), (None, None), (3, 4)]
