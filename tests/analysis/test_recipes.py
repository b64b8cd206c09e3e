"""The SQL in docs/sql.md, run in plain DuckDB, and what `pipequant sql` and `macros` give analysts."""

import csv
import io
import json
import re
from pathlib import Path

import duckdb
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import pipequant as pq

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs" / "sql.md").read_text(encoding="utf-8")
RECIPES = dict(re.findall(r"### (.+?)\n.*?```sql\n(.*?)```", PAGE, re.DOTALL))
STORED, BY_HAND = re.findall(r"```sql\n(.*?)```", PAGE, re.DOTALL)[:2]
TABLE = "white-cells-tecom"


@pytest.fixture
def plain(monkeypatch):
    monkeypatch.chdir(ROOT)
    connection = duckdb.connect()
    for file in sorted((ROOT / "sql").glob("*.sql")):
        connection.execute(file.read_text(encoding="utf-8"))
    connection.execute(STORED)
    return connection


@pytest.mark.parametrize("title", RECIPES)
def test_each_recipe_answers(plain, title):
    rows = plain.sql(RECIPES[title]).pl()
    assert len(rows) > 1
    assert not rows.to_series(-1).has_nulls()


def test_there_are_recipes_and_the_documented_macros_exist():
    named = set(re.findall(r"`(\w+)\(", PAGE[PAGE.index("## Macros") : PAGE.index("## Recipes")]))
    assert RECIPES and len(named) >= 12
    assert named - set(re.findall(r"MACRO (\w+)", pq.macros())) == set()


def test_every_file_of_macros_has_a_header():
    files = (ROOT / "sql").glob("*.sql")
    assert [each.name for each in files if not each.read_text(encoding="utf-8").startswith("-- ")] == []


def test_the_loss_without_an_algorithm_equals_leaving_it_out(plain):
    step, algorithm, lost = plain.sql(RECIPES["What do I lose without this algorithm?"]).fetchall()[0]
    best = "WITH e AS (FROM config_errors('results')) SELECT error FROM best_configs('e')"
    without = pq.sql(TABLE, best, where=f"{step} <> '{algorithm}'").item()
    assert lost == pytest.approx(without - pq.sql(TABLE, best).item())


def test_the_pareto_front_trades_time_for_error_down_to_the_least(plain):
    front = plain.sql(RECIPES["The Pareto front of error against time"]).pl()
    assert front["seconds"].is_sorted() and front["error"].is_sorted(descending=True)
    assert front["error"][-1] == pytest.approx(pq.open_table(TABLE).errors()["error"].min())


@pytest.mark.parametrize("layout", [STORED, BY_HAND], ids=["stored", "by hand"])
def test_plain_duckdb_gives_the_figures_of_the_api(plain, layout):
    plain.execute(layout)
    rows = plain.sql("FROM propagation('results', metric := 'balanced_accuracy')").pl()
    expected = pq.propagation(TABLE, metric="balanced_accuracy", uncertainty=False)
    assert_frame_equal(rows, expected.select(rows.columns))


def test_an_exported_database_needs_no_set_up(cli, tmp_path):
    frame = pl.DataFrame({"it's": ["a", "b", "o'naive"], "gain": [1.0, 2.0, 9.0]})
    frame.write_parquet(tmp_path / "t.parquet")
    words = [
        "macros",
        tmp_path / "t.parquet",
        "-o",
        tmp_path / "t.duckdb",
        "--metric=gain",
        "--minimize",
        "--naive=it's=o'naive",
    ]
    assert cli(*words).status == 0
    with duckdb.connect(tmp_path / "t.duckdb", read_only=True) as database:
        assert database.sql("SELECT ec FROM ec('results') WHERE level = 'step'").fetchall() == [(0.5,)]
    version = int.from_bytes((tmp_path / "t.duckdb").read_bytes()[12:20], "little")
    assert version <= 68, "DuckDB 1.5 reads no later storage format"
    assert "already exists" in cli(*words).err


def test_csv_output_holds_no_formulas_and_json_keeps_the_text(cli):
    query = """SELECT '=1+1' AS "@a", '-0.5' AS b, -0.5::DOUBLE AS c, ['+x'] AS d, ' =x' AS e"""
    header, row = csv.reader(io.StringIO(cli("sql", TABLE, query, "--format=csv").out))
    assert (header[0], row) == ("'@a", ["'=1+1", "-0.5", "-0.5", "['+x']", "' =x"])
    assert json.loads(cli("sql", TABLE, query, "--format=json").out)[0]["@a"] == "=1+1"


def test_any_answer_can_be_printed(cli):
    query = "SELECT 1 AS a, 2 AS a, sum(3) AS s, 1.5 AS d, INTERVAL 1 DAY AS i, 'x'::BLOB AS b"
    assert json.loads(cli("sql", TABLE, query, "--format=json").out) == [
        {"a": 1, "a_1": 2, "s": 3, "d": 1.5, "i": "1 day", "b": "x"}
    ]
    assert "physical_plan" in cli("sql", TABLE, "EXPLAIN SELECT 1").out


def test_a_metric_keeps_its_direction_in_any_letter_case(plain):
    ec = "SELECT ec FROM ec('results', metric := ?) WHERE level = 'step'"
    assert plain.execute(ec, ["F1_Macro"]).fetchall() == plain.execute(ec, ["f1_macro"]).fetchall()


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ("RESET VARIABLE layout; FROM ec('results')", "No layout is set"),
        ("SELECT layout(['learner'], naive := MAP {'lerner': 'svm'})", "one of the steps"),
    ],
)
def test_a_missing_or_wrong_layout_is_named(plain, mistake, message):
    with pytest.raises(duckdb.Error, match=message):
        plain.execute(mistake).fetchall()


def test_a_wrong_query_gets_duckdbs_message(cli):
    done = cli("sql", TABLE, "SELECT los FROM results")
    assert done.status == 1
    assert "loss" in done.err


def test_info_shows_space_completeness_and_origin(cli):
    out = cli("info", TABLE).out
    assert all(part in out for part in ("3, 4, 5, 6, 7", "16740", "3348", "seed"))
    assert pq.info(TABLE, where="learner = 'svm'").datasets["completeness"].item() == pytest.approx(
        15 / 31, abs=0.01
    )
