"""Sheets: read unasked if nothing is open, and otherwise as the user says."""

import shlex
import sys
from itertools import product

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from logs import ec, imported, outline, said

import pipequant as pq

BOARD = """suite,rank,model,score,std
sol,1,ann,0.9,0.011
sol,2,bob,0.7,0.023
tox,1,bob,0.8,0.004
tox,2,ann,0.4,0.009
"""


def grid(**levels):
    rows = pl.DataFrame(list(product(*levels.values())), list(levels), orient="row")
    return rows.with_columns(f1=np.random.default_rng(0).uniform(size=len(rows)))


@settings(max_examples=10)
@given(st.permutations(["entry", "soil", "dose", "heat", "f1"]), st.integers(0, 99))
def test_a_full_factorial_is_read_in_any_order(order, seed):
    rows = grid(soil=["clay", "loam"], dose=[1, 2, 4], heat=[20, 40]).sample(
        fraction=1, shuffle=True, seed=seed
    )
    table = pq.import_results(rows.with_row_index("entry")[order])
    assert (table.metric, set(table.steps)) == ("f1", {"soil", "dose", "heat"})
    best = rows.group_by("dose").agg(pl.col("f1").max())["f1"]
    assert ec(table)["dose", None, None] == pytest.approx(best.max() - best.mean())


@pytest.mark.parametrize(
    "rows",
    [
        grid(model=["a", "b"], size=[1, 2, 4]).head(5),
        grid(model=["a", "b"], repeat=list("ABC")),
        grid(model=["a", "b"], probe=["run 1", "run 2"]),
        grid(model=["a", "b"], size=[1, 2]).with_columns(seconds=pl.Series([3.5, 1.2, 8.1, 4.4])),
        pl.DataFrame({"recall": [0.3, 0.5, 0.4], "f1": [0.4, 0.6, 0.7]}),
    ],
)
def test_any_other_sheet_is_asked_about_whatever_the_command(rows):
    for read in (
        pq.import_results,
        pq.open_table,
        lambda rows, metric: pq.sql(rows, "FROM results", metric=metric),
    ):
        with pytest.raises(pq.PipequantError, match=r"steps=\[___\]"):
            read(rows, metric="f1")
    with pytest.raises(pq.PipequantError, match=r"steps=\[___\]"):
        pq.open_table(rows, metric="f1", where="f1 > 0")


@pytest.mark.parametrize("command", ["import", "ec"])
def test_a_script_gets_the_columns_and_a_command_with_blanks(tmp_path, cli, command):
    (file := tmp_path / "board.csv").write_text(BOARD)
    stopped = cli(command, file)
    assert stopped.status == 1 and stopped.err.startswith(f"pipequant: {file}: ")
    assert "2 values: ann, bob" in stopped.err and "--wide" in stopped.err and "--long" in stopped.err
    [offered] = [line for line in stopped.err.splitlines() if line.startswith("  pipequant import")]
    assert "--metric ___ --maximize|--minimize [--step ___]" in offered


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_terminal_gets_prompts_and_the_command_that_repeats_them(tmp_path, monkeypatch, cli):
    import os
    import pty
    import subprocess

    monkeypatch.chdir(tmp_path)
    (tmp_path / "board.csv").write_text(BOARD)
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"model\n4\nup\nh\n3\n\n\nsuite\n\n")
    command = [sys.executable, "-m", "pipequant", "ec", "board.csv", "--format", "csv", "--level", "step"]
    done = subprocess.run(command, stdin=terminal, stderr=terminal, stdout=subprocess.PIPE, timeout=100)
    os.close(terminal)
    shown = os.read(keyboard, 1 << 16).decode()
    os.close(keyboard)
    assert done.returncode == 0 and b"sol,step" in done.stdout and "'model' is not among" in shown
    picked = pl.read_parquet("board.parquet")
    repeat = shlex.split(shown.partition("To repeat this: pipequant")[2].splitlines()[0])
    assert repeat[4:] == shlex.split("--metric score --maximize --step model --dataset suite")
    assert cli(*repeat).status == 0 and pl.read_parquet("board.parquet").equals(picked)


def test_what_the_user_names_is_all_there_is():
    rows = grid(model=["a", "b"]).with_columns(
        size=pl.Series([1, 2]), scores=pl.format("{{'auc': {}}}", "f1")
    )
    assert outline(pq.import_results(rows, metric="f1", steps="model")) == {"model": {"a": set(), "b": set()}}


def test_a_logged_setting_that_may_be_a_repeat_is_asked_about():
    rows = grid(**{"params.depth": [1, 2], "params.repeat": [0, 1]}).rename({"f1": "metrics.f1"})
    with pytest.raises(pq.PipequantError, match="stand for: repeat"):
        pq.import_results(rows)
    assert pq.import_results(rows, fold="repeat").has_folds


LAYOUTS = {
    "wide": ("dataset,a,b\nnorth,0.9,0.7\n", {"wide": "model", "maximize": True}),
    "wide by seed": ("model,1,2\na,0.8,1\nb,0.8,0.6\n", {"wide": "fold", "metric": "f1"}),
    "wide with a row per metric": (",a,b\nmae,3,1\nf1,0.9,0.7\n", {"wide": "model", "metric": "f1"}),
    "long": ("model,what,is\na,f1,0.9\na,mae,3.1\nb,f1,0.7\nb,mae,1.7\n", {"metric": "f1"}),
    "long with spreads": (
        "model,what,is,sd\na,f1,0.9,0.02\na,mae,3,0.3\nb,f1,0.7,0.1\n",
        {"metric": "f1", "long": "what=is", "steps": "model"},
    ),
    "spreads": ("model;f1\na;0,90 ± 0,01\nb;0,7 (0,02)\n", {"metric": "f1"}),
    "differences and intervals": ('model,f1\na,"0.9 [0.8, 0.95]"\nb,0.7 (−0.2)\n', {"metric": "f1"}),
    "merged cells": ("model,smote,f1\na,on,0.9\n,off,0.1\nb,on,0.2\n,off,0.7\n", {"metric": "f1"}),
    "joined files": ("model,f1\na,0.9\nmodel,f1\nb,0.7\n", {"metric": "f1"}),
    "a row of means": ("model,f1\na,0.9\nb,0.8\nc,0.7\nd,0.8\nAverage,0.8\n", {"metric": "f1"}),
    "a choice called Mean": ("model,f1\nMax,0.9\nMin,0.85\nMean,0.65\n", {"metric": "f1"}),
    "percentages": ("model,f1\na,0.9% +/- 0.1%\nb,0.7 %\n", {"metric": "f1"}),
    "markdown": (
        "# Results\n\n| model | f1 |\n|:--|--:|\n| **a** | **0.9** |\n| b | 0.7* |\n| c | __0.8__ |\n\nIt is a.\n",
        {"metric": "f1"},
    ),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_layouts(tmp_path, name):
    text, options = LAYOUTS[name]
    found = imported(tmp_path, text, **options)
    assert ec(found)["model", None, None] == pytest.approx(0.1) and "Average" not in found.frame()["model"]


@pytest.mark.parametrize(
    ("text", "doubt"),
    [
        ("dataset,a,b,Average\nx,0.9,0.7,0.8\ny,0.5,0.7,0.6\n", "Average may not hold"),
        ("dataset,rows,a,b\nx,5120,0.9,0.7\ny,377,0.5,0.7\n", "rows may not hold"),
        ("place,a,b\nx,0.9,0.7\ny,0.5,0.7\n", "place +2 values: x, y"),
    ],
)
def test_a_wide_sheet_may_leave_something_open(tmp_path, text, doubt):
    with pytest.raises(pq.PipequantError, match=doubt):
        imported(tmp_path, text, wide="model", maximize=True)


def test_spellings_are_never_merged_in_silence(tmp_path, cli):
    (file := tmp_path / "runs.csv").write_text(
        "model,fold,loss\nsvm,0,1\nsvm,1,2\nSVM,2,3\nb,0,2\nb,1,3\nb,2,4\n"
    )
    assert "'SVM' as 'svm'" in cli("ec", file).err and "'SVM' as 'svm'" in cli("import", file).out


def test_examples_stay_the_unit_when_they_are_repeated():
    rows = grid(model=["a", "b"], question=range(24), epoch=[1, 2, 3])
    table = pq.import_results(rows, metric="f1", steps="model", fold=["epoch", "question"])
    means = rows.group_by("model", "question").agg(pl.col("f1").mean()).sort("model", "question")
    assert table.frame().sort("model", "fold")["f1"].to_list() == pytest.approx(means["f1"].to_list())


def test_repeated_folds_keep_their_ratio_and_other_pairs_are_asked_about():
    rows, options = grid(model=["a", "b"], fold=range(5), again=range(3)), {"metric": "f1", "steps": "model"}
    table = pq.import_results(rows, fold=["again", "fold"], **options)
    facts = table.metadata.facts("data")
    assert (len(table), facts.fold_kind, facts.validation_to_training) == (30, "cross_validation", 0.25)
    rows, options = rows.rename({"fold": "part"}), options | {"fold": ["again", "part"]}
    with pytest.raises(pq.PipequantError, match="fold_kind=___"):
        pq.import_results(rows, **options)
    assert len(pq.import_results(rows, fold_kind="examples", **options)) == 10
    assert (
        pq.import_results(rows, fold_kind="repeats", **options).metadata.facts("data").fold_kind == "repeats"
    )


def test_unlabelled_repeats_can_be_folds():
    rows = grid(model=["a", "b"], again=range(3)).drop("again")
    folds, means = (pq.import_results(rows, metric="f1", repeats=how) for how in ("folds", "mean"))
    assert folds.has_folds and ec(folds) == pytest.approx(ec(means))
    with pytest.raises(pq.PipequantError, match="equally many"):
        pq.import_results(rows.head(5), metric="f1", repeats="folds")


def test_the_summary_counts_gaps_and_bounds_their_effect():
    gaps = pl.col("model").replace_strict({"a": 0, "b": 2, "c": 3})
    rows = grid(model=["a", "b", "c"], fold=range(20)).with_columns(
        f1=pl.when(pl.col("fold") >= gaps).then("f1")
    )
    table = pq.import_results(rows, metric="f1")
    assert "scores: 2 configurations" in said(table) and "5 of 60 scores" in said(table)
    assert table.errors()["error"].is_null().to_list() == [False, False, True]


def test_a_row_without_its_fold_is_left_out():
    rows = grid(model=["a", "b"], part=[0, 1, None])
    table = pq.import_results(rows, metric="f1", steps="model", fold="part")
    assert table.has_folds and "2 without a part" in said(table)


def test_the_text_of_exceptions_stays_out():
    rows = grid(model=["a", "b"], fold=[0, 1]).with_columns(
        failure=pl.lit("KeyError: Ada"), error=pl.lit("Ada")
    )
    assert "Ada" not in pq.import_results(rows, metric="f1").frame().write_csv()


def test_each_dataset_has_its_own_space():
    rows = pl.concat(
        [grid(dataset=["small"], width=[1, 2, 4]), grid(dataset=["large"], width=[10, 33, 50, 71])]
    )
    table = pq.import_results(rows, metric="f1", hyperparameters="width")
    spaces = [table.space_of(name).hyperparameters["model__model__width"].values for name in table.datasets]
    assert spaces == [(10, 33, 50, 71), (1, 2, 4)]


def test_curves_of_unlike_lengths_keep_every_row():
    rows = pl.DataFrame({"model": list("aaabb"), "pass": [1, 2, 3, 1, 2], "loss": [9, 5, 1, 4, 3]})
    curves = pq.import_results(rows, metric="loss", fidelity="pass")
    assert (curves.metadata.fidelity, len(curves), ec(curves)["model", None, None]) == ("pass", 5, 1)


def test_a_sheet_that_was_imported_on_the_way_is_never_replaced(tmp_path, cli):
    grid(soil=["clay", "loam"], dose=[15, 40, 90]).write_csv(file := tmp_path / "trial.csv")
    done = cli("replay", file, "--searcher", "random", "-o", file, "--force")
    assert done.status == 1 and "input" in done.err and file.read_text().startswith("soil,")


def test_a_damaged_sheet_in_parquet_is_named(tmp_path, cli):
    grid(soil=["clay", "loam"], dose=range(30)).write_parquet(file := tmp_path / "trial.parquet")
    file.write_bytes(b"PAR1" + b"\xff" * 200 + file.read_bytes()[204:])
    assert "trial.parquet" in cli("ec", file, "--metric", "f1").err


def test_digits_that_are_stored_as_text_name_algorithms():
    rows = pl.DataFrame({"first": list("001"), "second": list("010"), "loss": [1.0, 2.0, 3.0]})
    assert pq.open_table(rows).steps == ["first", "second"]
