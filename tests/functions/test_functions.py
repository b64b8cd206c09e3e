"""Pipelines of functions, and flat spaces."""

import asyncio
import os
import random
import sqlite3
import threading
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pipequant as pq
from pipequant import PipequantError
from pipequant.evaluators.functions.results import read_result


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PIPEQUANT_CACHE", str(tmp_path / ".cache"))


def called(*what):
    with open("calls", "a") as log:
        print(*what, file=log)


def calls():
    """Since it was last asked."""
    log = Path("calls")
    found = Counter(log.read_text().splitlines() if log.exists() else ())
    log.unlink(missing_ok=True)
    return found


def add(values, amount=0):
    called("add", amount)
    values[:] = [each + amount for each in values]  # in place, as a careless step would
    return values


def scale(values, factor):
    called("scale", values[0], factor)
    values[:] = [each * factor for each in values]
    return values


def power(values, exponent):
    return [each**exponent for each in values]


STEPS = {
    "shift": {"add": (add, {"amount": [1, 2]}), "none": {"use": "passthrough", "naive": True}},
    "stretch": {"scale": (scale, {"factor": [2, 3]}), "none": {"use": "passthrough", "naive": True}},
    "bend": {"power": (power, {"exponent": [1, 2]}), "root": (power, {"exponent": 0.5, "naive": True})},
}


@pytest.mark.parametrize("jobs", [1, 3])
def test_each_prefix_runs_once_and_no_step_spoils_its_siblings(jobs):
    table = pq.grid(STEPS, [1, 2], objective=sum, jobs=jobs)
    assert list(calls().values()) == [1] * (2 + 3 * 2)
    for row in table.frame().to_dicts():
        amount, factor = row["shift__add__amount"] or 0, row["stretch__scale__factor"] or 1
        exponent = row["bend__power__exponent"] or 0.5
        assert row["loss"] == pytest.approx(sum(((each + amount) * factor) ** exponent for each in (1, 2)))
    assert len(table) == 27
    assert pq.propagation(table, level="step")["delta_e3"][0] == pytest.approx(1 + 2**0.5 - 6)


def test_a_table_of_failures_says_so_and_gives_way_to_mended_code():
    options = {"jobs": 1, "out": "t.parquet"}
    with pytest.raises(PipequantError, match=r"Every configuration failed.*ZeroDivisionError"):
        pq.grid({"x": [1, 2]}, objective=lambda x: x / 0, **options)
    with pytest.raises(PipequantError, match=r"Every configuration of t.parquet failed.*ZeroDivisionError"):
        pq.ec("t.parquet")
    assert pq.grid({"x": [1, 2]}, objective=lambda x: x / 2, **options).frame()["loss"].to_list() == [0.5, 1]


def test_an_async_objective_gives_records_and_its_own_seconds():
    async def judge(x):
        return [{"accuracy": x}, {"accuracy": 0}] if x else {"accuracy": [1, 1], "seconds": 3}

    rows = pq.grid({"x": [0, 1]}, objective=judge, jobs=1).frame()
    assert (rows["accuracy"].to_list(), rows["seconds"][:2].sum()) == ([1, 1, 1, 0], 3)
    timed = pq.grid({"x": [1, 2]}, objective=lambda x: {"seconds": x, "accuracy": 1}, jobs=1)
    assert timed.frame()[timed.metric].to_list() == [1, 2]


def train(rate, optimizer, width=4):
    return (rate - 0.1) ** 2 + (optimizer == "sgd") / width


def test_a_flat_space(cli):
    space = {"rate": [0.1, 0.3], "optimizer": ["adam", "sgd"]}
    figures = pq.ec(pq.grid(space, objective=train, jobs=1, out="t.parquet"), level="hyperparameter")
    assert dict(figures.select("hyperparameter", "ec").rows()) == pytest.approx(
        {"rate": 0.02, "optimizer": 0.125}
    )
    assert "optimizer" in "".join(cli("ec", "t.parquet").out.splitlines()[:6])
    wider = pq.grid(space | {"width": [4, 8]}, objective=train, jobs=1, out="t.parquet", prune=True)
    assert (len(wider), wider.frame()["loss"].max()) == (8, pytest.approx(0.29))


def test_repeats_are_folds_with_seeds_of_their_own_and_can_be_added():
    def noisy(rate, seed):
        return {"accuracy": rate + random.random(), "given": seed}

    options = {"objective": noisy, "seed": 7, "jobs": 1, "out": "t.parquet"}
    before = pq.grid({"rate": [0, 1]}, repeats=2, **options).frame()
    table = pq.grid({"rate": [0, 1]}, repeats=3, **options)
    rows = table.frame()
    assert table.maximize
    assert rows.select("fold", "given").unique().sort("fold").rows() == [(n, 7 + n) for n in range(3)]
    assert table.metadata.facts("data").fold_kind == "repeats"
    assert rows["accuracy"].n_unique() == 6 and rows.filter(pl.col("fold") < 2).equals(before)


@pytest.mark.parametrize("jobs", [1, 2])
def test_with_repeats_the_examples_stay_the_folds(jobs):
    def answer(model, seed):
        if (model, seed) == (0, 1):
            raise TimeoutError
        hard = {"hard": 10.0} if (model, seed) != (2, 0) else {}
        return {"loss": {"easy": model + seed} | hard, "said": {"easy": f"seed {seed}"}}

    options = {"objective": answer, "repeats": 3, "jobs": jobs, "out": "t.parquet"}
    pq.grid({"model": [0, 1]}, **options)
    table = pq.grid({"model": [0, 1, 2]}, **options)
    rows = table.frame().fill_nan(None).sort("objective__answer__model", "fold_name")
    assert rows.select("fold_name", "loss", "said", "failure").rows() == [
        (None, None, None, "objective: TimeoutError"),
        ("easy", 2, "seed 0", None),
        ("hard", 10, None, None),
        ("easy", 3, "seed 0", None),
        ("hard", None, None, None),
    ]
    assert table.metadata.facts("data").fold_kind == "examples"
    with pytest.raises(PipequantError, match="means over 3 seeds"):
        pq.grid({"model": [0, 1, 2]}, **options | {"repeats": 4})


def test_a_search_on_some_seeds_still_averages_examples_over_all():
    options = {"repeats": 4, "jobs": 1, "searcher": "halving", "budget": 3}
    table = pq.search({"x": range(8)}, objective=lambda x, seed: [x + seed, 0], **options)
    rows = table.frame().filter(fold=0)
    assert len(rows) and (rows["loss"] - rows["objective__lambda__x"] == 1.5).all()


def test_unnamed_lists_of_unequal_length_are_not_paired_even_on_resuming():
    options = {"objective": lambda n: [1.0] * n, "jobs": 1, "out": "t.parquet"}
    for _ in range(2):
        with pytest.raises(PipequantError, match="3 examples and then for 2"):
            pq.grid({"n": [3, 2]}, **options)


def test_async_functions_work_inside_a_running_loop_and_may_yield():
    async def curve(rate):
        for epoch in (1, 2):
            yield rate / epoch

    async def notebook_cell():
        return pq.grid({"rate": [1, 4]}, objective=curve, jobs=1)

    assert asyncio.run(notebook_cell()).frame()["loss"].to_list() == [1, 0.5, 4, 2]


def build_index(_, size, name="index.txt"):
    time.sleep(0.03)
    Path(name := name.format(size)).write_text(str(size))
    return {"index": name}


def indexed(tops=(1, 10), name="index.txt", **options):
    steps = {
        "index": (build_index, {"size": [1, 2, 3], "name": name}),
        "search": (lambda built, top: int(Path(built["index"]).read_text()) * top, {"top": list(tops)}),
    }
    return sorted(pq.grid(steps, objective=float, out="t.parquet", **options).frame()["loss"])


def test_steps_that_write_one_file_are_scored_on_their_own_output_or_stopped():
    with pytest.raises(PipequantError, match=r"index\.txt.*a file of its own"):
        indexed(jobs=2)
    assert indexed(jobs=1) == [1, 2, 3, 10, 20, 30]
    assert indexed((1, 10, 100), jobs=1)[-3:] == [100, 200, 300]
    assert indexed(name="index-{}.txt", jobs=2, force=True) == [1, 2, 3, 10, 20, 30]


def test_no_output_that_a_shared_file_may_have_spoilt_is_used_again():
    def read(built, top):
        called("read")
        time.sleep(0.03)
        return int(Path(built["index"]).read_text()) * top

    def overwrite(value):
        if Path("careless").exists():
            Path("index.txt").write_text("99")
        return value

    steps = {"index": (build_index, {"size": [1]}), "search": (read, {"top": [1]})}
    Path("careless").touch()
    with pytest.raises(PipequantError, match="was changed before all later steps"):
        pq.grid(steps, objective=overwrite, jobs=1, out="t.parquet")
    with closing(sqlite3.connect("t.parquet.predictions/steps/steps.sqlite")) as store:
        assert calls()["read"] == 1 and not store.execute("SELECT * FROM outputs").fetchall()


def test_a_failures_text_stays_out_of_the_table(capsys):
    def ask(model):
        return {1: 0.5}[model] if model < 3 else int("secret")

    options = {"objective": ask, "jobs": 1, "out": "t.parquet"}
    for _ in range(2):
        table = pq.grid({"model": [1, 3]}, **options)
        assert "'secret'" in capsys.readouterr().err
    assert table.frame()["failure"].to_list() == [None, "objective: ValueError"]
    assert "secret" in table.query("FROM failures")["message"].item()
    pq.grid({"model": [1]}, prune=True, **options)
    assert not Path("t.parquet.predictions").exists()


def test_info_quotes_no_message_of_an_older_table():
    table = pq.grid({"x": [0, 1]}, objective=lambda x: 1 / x, jobs=1)
    rows = table.frame().with_columns(pl.col("failure") + ": secret")
    rows.write_parquet("old.parquet", metadata={"pipequant": table.metadata.to_json()})
    assert pq.info("old.parquet").failures["failure"].to_list() == ["objective: ZeroDivisionError"]


def test_examples_are_folds_with_names_facts_and_intervals():
    def answer(quality):
        hits = pd.Series(np.random.default_rng(int(quality * 10)).random(400) < quality).rename("q{}".format)
        return {"recall": hits, "kind": ["short", "long"] * 200, "cost": quality}

    table = pq.grid({"quality": [0.2, 0.8]}, objective=answer, jobs=1)
    assert table.frame().select("fold", "fold_name", "kind").row(1) == (1, "q1", "long")
    row = pq.ec(table, level="hyperparameter").row(0, named=True)
    assert 0.2 < row["ec_low"] < 0.3 < row["ec_high"] < 0.4
    assert set(pq.ec(table, level="hyperparameter", by="kind")["slice"]) == {"short", "long"}


def test_an_objective_that_yields_gives_epochs():
    def curve(rate):
        for epoch in range(1, 3 + rate):
            yield rate / epoch

    table = pq.grid({"rate": [1, 2]}, objective=curve, jobs=1)
    assert table.frame()["epoch"].to_list() == [1, 2, 3, 1, 2, 3, 4]
    assert pq.ec(table, level="hyperparameter")["ec"][0] == pytest.approx((1 / 2 - 1 / 3) / 2)
    assert pq.ec(table, level="hyperparameter", at=1)["ec"][0] == pytest.approx(0.5)


def test_failures_crashes_and_timeouts_fail_only_their_own_rows():
    def prepare(_, way):
        time.sleep(60 * (way == "hang"))
        return 1 / (way != "raise")

    def end(value, way):
        return os._exit(1) if way == "crash" else None if way == "none" else value

    steps = {
        "a": (prepare, {"way": ["fine", "raise", "hang"]}),
        "b": (end, {"way": ["fine", "crash", "none"]}),
    }
    rows = pq.grid(steps, objective=lambda value: value, timeout=2, jobs=2).frame()
    assert rows.filter(pl.col("failure").is_null()).select("a__prepare__way", "b__end__way").rows() == [
        ("fine",) * 2
    ]
    assert set(rows.filter(a__prepare__way="raise")["failure"]) == {"a: ZeroDivisionError"}


def test_outputs_that_cannot_be_pickled_still_reach_every_configuration():
    def locked(values):
        return threading.Lock(), (each for each in values)

    steps = {"a": locked, "b": (lambda pair, factor: sum(pair[1]) * factor, {"factor": [1, 2]})}
    assert pq.grid(steps, [1, 2], objective=float, jobs=1).frame()["loss"].to_list() == [3, 6]


def test_a_pipeline_file_on_the_command_line(cli):
    Path("own.py").write_text(
        "def read(path, count): return open(path).read().split()[:count]\n"
        "def judge(words): return {'length': {word: len(word) for word in words}}\n"
        "def flat(x): return x\n"
    )
    Path("p.toml").write_text(
        'objective = "own.judge"\nmaximize = true\n[read.first]\nuse = "own.read"\ncount = [2]\n'
    )
    Path("words.txt").write_text("a bb ccc")
    assert cli("grid", "p.toml", "words.txt", "-o", "t.parquet", "--jobs", 1).status == 0
    table = pq.open_table("t.parquet")
    assert (table.datasets, table.maximize, table.frame()["length"].to_list()) == (["words"], True, [1, 2])
    Path("words.txt").write_text("a b")
    assert "has changed" in cli("grid", "p.toml", "words.txt", "-o", "t.parquet").err
    Path("f.toml").write_text('objective = "own.flat"\nx = { low = 1, high = 3, count = 3 }\n')
    assert cli("grid", "f.toml", "-o", "f.parquet", "--jobs", 1).status == 0
    assert pq.open_table("f.parquet").frame()["loss"].to_list() == [1, 2, 3]


def test_search_and_estimate_take_functions():
    space = {"rate": {"low": 0.0, "high": 1.0}, "optimizer": ["adam", "sgd"]}
    found = pq.search(space, objective=train, searcher="random", budget=30, jobs=1)
    assert len(found) == 30 and found.frame()["loss"].min() < 0.02
    figures = pq.estimate(STEPS, [1, 2], objective=sum, budget=8, jobs=1)
    assert figures["step"].to_list() == list(STEPS)


def test_on_dask():
    from distributed import LocalCluster

    with LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        processes=False,
        host="127.0.0.1",
        protocol="tcp",
        dashboard_address=None,
    ) as cluster:
        remote = pq.grid(STEPS, [1, 2], objective=sum, scheduler=cluster)
    assert set(calls().values()) == {1}
    assert remote.frame()["loss"].equals(pq.grid(STEPS, [1, 2], objective=sum, jobs=1).frame()["loss"])


@pytest.mark.parametrize(
    ("pipeline", "options", "message"),
    [
        ({"rte": [1], "optimizer": ["sgd"]}, {}, "takes .rate, optimizer.*called with .rte="),
        ({"rate": [1]}, {}, "missing a required argument: 'optimizer'"),
        ({"rate": [1], "optimizer": "sgd"}, {"cv": 3}, "nothing is split"),
        ({"rate": [1], "optimizer": "sgd"}, {"repeats": 0}, "whole number"),
        ({"x": [1]}, {"objective": lambda x: {"toxicity": x}}, "maximize"),
        ({"x": [1]}, {"objective": lambda x: {"loss": x, "objective": x}}, "another name"),
        ({"x": [1]}, {"objective": lambda x: (x, 0.2)}, "tuple of 2 values"),
        ({"a": {"b": {"use": "sklearn.svm.SVC"}}}, {"objective": sum}, "plain function"),
    ],
)
def test_bad_input_names_its_cause(pipeline, options, message):
    with pytest.raises(PipequantError, match=message):
        pq.grid(pipeline, jobs=1, **{"objective": train, **options})


SCORES = st.dictionaries(st.sampled_from("abcde"), st.floats(0, 1), min_size=1)


@given(SCORES, SCORES)
def test_scores_are_matched_by_the_examples_names(first, second):
    result = read_result({"first": first, "second": pd.Series(second)}, "loss")
    for name, scores in {"first": first, "second": second}.items():
        pairs = zip(result["fold_name"], result[name], strict=True)
        assert {example: value for example, value in pairs if value == value} == scores


def test_a_further_score_has_the_direction_of_its_name_or_is_asked_about():
    table = pq.grid({"x": [0, 1]}, objective=lambda x: {"mrr": x, "hit@5": x, "faithful": x}, jobs=1)
    assert pq.open_table(table, metric="hit@5").maximize
    assert pq.sql(table, "SELECT min(error) FROM config_errors('results', metric := 'hit@5')").item() == -1
    assert not pq.open_table(table, metric="seconds_objective").maximize
    with pytest.raises(PipequantError, match="--maximize or --minimize"):
        pq.ec(table, metric="faithful")


@pytest.mark.parametrize(
    "form", [dict, pd.DataFrame, pl.DataFrame, lambda each: pl.DataFrame(each).to_dicts()]
)
@pytest.mark.parametrize("names", [{"text": ["b", "a"]}, {"query_id": [7, 3]}])
def test_a_leading_column_of_names_is_not_the_metric(form, names):
    value = form({"kind": ["long", "long"], **names, "mrr": [0.5, 1.0], "recall": [0, 1]})
    result = read_result(value, "loss")
    assert list(result)[:3] == ["mrr", "recall", "kind"] and list(result["mrr"]) == [0.5, 1]
    assert result["fold_name"] == list(map(str, *names.values()))
