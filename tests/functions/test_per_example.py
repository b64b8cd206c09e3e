"""One example at a time, against a service that counts what is paid."""

import asyncio
import json
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from paid_service import SERVICE, grid, judge, paid, steps
from running_kit import wait_for

import pipequant as pq
from pipequant import PipequantError
from pipequant.evaluators.functions.examples import read_examples
from pipequant.table.metadata import DatasetFacts


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PIPEQUANT_CACHE", str(tmp_path / ".cache"))
    monkeypatch.setattr("pipequant.evaluators.functions.retrying.FIRST_WAIT_SECONDS", 0.005)
    SERVICE.reset()


def assert_complete(table, rows):
    frame = table.frame()
    assert (len(frame), frame["failure"].count(), set(frame["cost"])) == (rows, 0, {1.25})
    divisor = pl.col("planner__plan__model") + pl.col("solver__solve__model")
    question = pl.col("fold_name").str.strip_prefix("q").cast(int)
    assert frame.select((question % divisor > 0) == (pl.col("accuracy") == 1)).to_series().all()


def paid_once():
    calls = paid()
    assert set(calls.values()) <= {1}
    return len(calls)


@pytest.mark.parametrize("concurrency", [1, 20])
def test_each_call_is_paid_once_although_some_fail(concurrency, capsys):
    SERVICE.failing_share = 0.05
    table = grid(concurrency=concurrency)
    assert_complete(table, 180)
    assert paid_once() == 240 < SERVICE.tries
    assert table.metadata.facts("data").fold_kind == "examples" and table.maximize
    assert "This run spent 195." in capsys.readouterr().err
    grid()
    assert paid_once() == 0


def test_more_examples_another_model_and_another_judge_cost_only_what_is_new():
    grid({f"q{n}": n for n in range(0, 20, 2)})
    paid()
    questions = {f"q{n}": n for n in reversed(range(20))}
    assert_complete(grid(questions), 180)
    assert paid_once() == 120
    assert_complete(grid(questions, steps(solvers=(1, 2, 3, 4))), 240)
    assert paid_once() == 60
    with pytest.raises(PipequantError, match=r"objective has changed.*--prune"):
        grid(questions, objective=lambda solution: solution["answer"])
    table = grid(questions, objective=lambda solution: solution["answer"], prune=True)
    assert table.frame()["loss"].max() == 5 and paid_once() == 0
    assert len(grid([7, 3, 99], prune=True)) == 27 and paid_once() == 12
    assert len(grid([7], force=True)) == 9 and paid_once() == 12


def test_plain_and_async_calls_overlap_up_to_the_concurrency():
    SERVICE.seconds = 0.3
    grid(range(50), steps([1], [1, 2]), concurrency=50)
    assert SERVICE.peak == 50


def test_a_limit_on_the_rate_slows_the_run_and_fails_no_example(monkeypatch):
    monkeypatch.setattr("pipequant.evaluators.functions.retrying.FIRST_WAIT_SECONDS", 0.05)
    SERVICE.seconds, SERVICE.most_at_once = 0.01, 10
    assert_complete(grid(concurrency=50, retries=6), 180)
    assert paid_once() == 240


def test_a_bad_example_fails_alone_and_a_retry_pays_only_for_it(capsys):
    SERVICE.refuses = lambda role, model, question, *_: (role, question) == ("solver", 7)
    table = grid(pipeline=steps((1, 2, 3, 4)), retries=2)
    failed = table.frame().filter(pl.col("failure").is_not_null())
    assert failed.select("fold_name", "failure").rows() == [("7", "solver: PermissionError")] * 12
    assert SERVICE.tries == paid_once() + 3 * 12 and "refused" in capsys.readouterr().err
    SERVICE.reset()
    assert_complete(grid(pipeline=steps((1, 2, 3, 4)), retry=True), 240)
    assert paid_once() == 12


@pytest.mark.parametrize("concurrency", [1, 8])
def test_a_stream_of_failures_stops_the_run_and_the_same_call_resumes(concurrency):
    SERVICE.credit = 100
    for _ in range(2):
        with pytest.raises(PipequantError, match=r"calls in a row have failed.*PermissionError"):
            grid(range(100), concurrency=concurrency, retries=1)
    assert SERVICE.tries < 300
    SERVICE.reset()
    assert_complete(grid(range(100), concurrency=concurrency), 900)
    assert paid_once() == 1200


def test_a_run_of_bad_examples_cannot_block_the_table_for_ever():
    SERVICE.refuses = lambda role, model, question, *_: question < 12
    with pytest.raises(PipequantError, match="in a row"):
        grid(pipeline=steps([1], [1]), retries=0)
    assert grid(pipeline=steps([1], [1]), retries=0).frame()["failure"].count() == 12


@pytest.mark.parametrize("concurrency", [1, 5])
def test_max_cost_stops_the_run_and_keeps_all_work(concurrency, capsys):
    table = grid(max_cost=50, concurrency=concurrency, force=True)
    calls = paid()
    spent = sum(0.25 if call.startswith("planner") else 1 for call in calls)
    assert 50 <= spent < 50 + concurrency and "Stopped at max_cost" in capsys.readouterr().err
    assert len(table) == sum(call.startswith("solver") for call in calls)
    assert_complete(grid(force=True), 180)
    assert paid_once() == 240 - len(calls)


@pytest.mark.parametrize(("ending", "repaid"), [(signal.SIGKILL, 8), (signal.SIGINT, 0)])
def test_a_kill_loses_only_the_calls_under_way(ending, repaid):
    script = "import paid_service as service; service.SERVICE.seconds = 0.05; service.grid(range(40), concurrency=8)"
    path = os.pathsep.join(sys.path)
    run = subprocess.Popen(
        [sys.executable, "-c", script],
        env=os.environ | {"PYTHONPATH": path},
        stderr=subprocess.DEVNULL,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    wait_for(lambda: os.path.exists("ledger") and Path("ledger").read_text().count("\n") > 100)
    run.send_signal(ending)
    assert run.wait(60) != 0
    table = grid(range(40))
    assert_complete(table, 360)
    assert 480 <= paid().total() <= 480 + repaid
    assert table.query("SELECT count(*) FROM outputs").item() == 720


def test_outputs_are_in_sql_and_not_in_the_table():
    table = grid([4], steps([1], [2]))
    said = pq.sql("t.parquet", "SELECT step, output FROM outputs ORDER BY step").rows()
    assert said == [("planner", "plan 1 for 4"), ("solver", '{"answer": 1}')]
    assert "plan 1" not in table.frame().write_csv() + table.metadata.to_json()
    assert grid([4], steps([1], [2]), out=None, predictions=0).query("FROM outputs").is_empty()


def test_compare_shows_what_each_step_said_where_two_configurations_disagree(cli):
    grid([3, 5], steps([1], [1, 2]))
    rows = pq.compare("t.parquet", "solve.model=1", "solve.model=2", examples=True)
    assert rows.select("name", "winner", "solver_output_a", "solver_output_b").row(0) == (
        "0", "a", '{"answer": 1}', '{"answer": 0}'
    )  # fmt: skip
    shown = cli("compare", "t.parquet", "solve.model=1", "solve.model=2", "--examples").out
    assert "A planner: plan 1 for 3" in shown and "plan 1 for 5" not in shown


@pytest.mark.parametrize("searcher", ["halving", "asha", "race"])
def test_a_search_pays_only_for_what_it_asks(searcher):
    options = {"objective": judge, "per_example": True, "concurrency": 4, "out": "t.parquet"}
    pipeline = steps([1, 2, 30], [1, 2, 40])
    rows = len(pq.search(pipeline, range(90), searcher=searcher, budget=4, **options))
    calls = paid()
    assert rows == sum(call.startswith("solver") for call in calls) < 810
    assert_complete(pq.grid(pipeline, range(90), **options), 810)
    assert paid_once() == 1080 - len(calls)


def test_repeats_average_each_example_and_a_free_row_costs_nothing():
    def answer(question, model, seed):
        pq.spend(model)
        return question + seed

    options = {"objective": answer, "per_example": True, "repeats": 3}
    rows = pq.grid({"model": [0, 2]}, {"a": 10, "b": 20}, **options).frame()
    assert rows.select("fold_name", "loss", "cost").rows() == [
        ("a", 11, 0),
        ("b", 21, 0),
        ("a", 11, 2),
        ("b", 21, 2),
    ]


def test_spending_on_the_whole_data_is_shared_by_the_examples_and_never_repeated_for_a_check():
    def ask(questions, price):
        with open("ledger", "a") as ledger:
            ledger.write(f"{price}\n")
        pq.spend(price)
        return questions

    for prices in ([4], [4, 8]):
        table = pq.grid({"ask": (ask, {"price": prices})}, [1, 2], objective=list, jobs=1, out="t.parquet")
    assert table.frame()["cost"].to_list() == [2, 2, 4, 4] and paid_once() == 2


def test_a_client_is_shared_and_a_list_is_copied():
    class Client:
        def __init__(self):
            self.lock, self.calls = threading.Lock(), 0

    def ask(question, client, messages, model):
        client.calls += 1
        messages.append(question)
        return len(messages)

    client = Client()
    for models in ([1], [1, 2]):
        values = {"client": client, "messages": {"value": ["system"]}, "model": models}
        table = grid([1, 2], {"ask": (ask, values)}, objective=float)
    assert table.frame()["loss"].to_list() == [2] * 4 and client.calls == 4


def test_clients_can_be_the_values_that_are_searched():
    class Client:
        def __init__(self, skill):
            self.skill, self.lock, self.calls = skill, threading.Lock(), 0

    def ask(question, client):
        client.calls += 1
        return client.skill * question

    clients = [Client(1), Client(2)]
    for questions in ([1], [1, 2]):
        table = grid(questions, {"ask": (ask, {"client": clients})}, objective=float, concurrency=2)
    assert sorted(table.frame()["loss"]) == [1, 2, 2, 4] and [client.calls for client in clients] == [2, 2]


def test_bad_examples_that_fail_last_are_no_stream(monkeypatch):
    monkeypatch.setattr("pipequant.evaluators.functions.retrying.FIRST_WAIT_SECONDS", 0.5)
    SERVICE.refuses = lambda role, model, question, *_: role == "solver" and question < 4
    assert grid(range(8), concurrency=50, retries=1).frame()["failure"].count() == 36


def test_async_calls_of_all_runs_share_one_event_loop():
    async def loop_id(question):
        return id(asyncio.get_running_loop())

    tables = [grid([1, 2], {"loop": loop_id}, objective=float, out=None) for _ in range(2)]
    assert len({loop for table in tables for loop in table.frame()["loss"]}) == 1


def test_an_async_step_that_exits_fails_its_example():
    async def check(number):
        return number or sys.exit("no")

    assert grid([0, 1], {"check": check}, objective=float).frame()["failure"].to_list() == [
        "check: SystemExit",
        None,
    ]


def test_a_late_call_fails_its_example():
    pipeline = {"wait": lambda seconds: time.sleep(seconds) or 1}
    table = grid([0, 5], pipeline, objective=float, timeout=1, retries=0)
    assert table.frame()["failure"].to_list() == [None, "wait: TimeoutError"]


@pytest.mark.parametrize("file", ["q.jsonl", "q.json", "q.csv"])
def test_a_pipeline_file_on_the_command_line(cli, file):
    rows = [{"text": "a", "gold": "A"}, {"text": "b", "gold": "c"}]
    Path("q.jsonl").write_text("\ufeff" + "\r\n\r\n".join(map(json.dumps, rows)), "utf-8")
    Path("q.json").write_text(json.dumps(rows), "utf-16")
    pl.DataFrame(rows).write_csv("q.csv", separator=";")
    Path("own.py").write_text(
        "def shout(example): return example['text'].upper()\n"
        "def judge(answer, example): return {'accuracy': answer == example['gold']}\n"
    )
    Path("p.toml").write_text(
        'objective = "own.judge"\nper_example = true\nconcurrency = 2\n[say.loud]\nuse = "own.shout"\n'
    )
    assert cli("grid", "p.toml", file, "-o", "t.parquet", "--retries", 0, "--max-cost", 1).status == 0
    assert pq.open_table("t.parquet").frame()["accuracy"].to_list() == [1, 0]


def test_a_frames_rows_are_the_examples_and_its_index_names_them():
    frame = pd.DataFrame({"n": [1, 2]}, index=["x", "y"])
    table = pq.grid({"k": [3]}, frame, objective=lambda row, k: row["n"] * k, per_example=True)
    assert table.frame().select("fold_name", "loss").rows() == [("x", 3), ("y", 6)]


@given(st.dictionaries(st.text(max_size=2), st.integers(0, 2), min_size=1), st.randoms())
def test_stored_examples_keep_their_places_among_more(questions, random):
    names = list(questions)
    first, facts = read_examples({name: (name, questions[name]) for name in names[::2]}, DatasetFacts())
    random.shuffle(names)
    second, later = read_examples({name: (name, questions[name]) for name in names}, facts)
    assert [example[:2] for example in second[: len(first)]] == [example[:2] for example in first]
    assert later.fingerprint == facts.fingerprint and later.rows == len(names)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"concurrency": 0}, "concurrency is 0"),
        ({"retries": -1}, "retries is -1"),
        ({"max_cost": "ten"}, "max_cost is 'ten'"),
        ({"max_cost": 0}, "before any row"),
        ({"per_example": False, "max_cost": 1}, "goes with per_example"),
        ({"questions": []}, "no examples"),
        ({"questions": 3}, "a list of examples"),
        ({"objective": lambda solution: [1, 2]}, "several scores for one example"),
        ({"pipeline": {"a": lambda _: threading.Lock()}}, "can't be pickled"),
        ({"objective": lambda solution: pq.spend(-1)}, "spend was given -1"),
    ],
)
def test_bad_input_names_its_cause(options, message):
    with pytest.raises(PipequantError, match=message):
        grid(**options)
