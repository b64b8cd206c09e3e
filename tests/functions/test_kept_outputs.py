"""When a step's output is used again, and when a stored row is no longer believed."""

import os
import shutil
import time
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import pipequant as pq
from pipequant import PipequantError

PROMPTS = {}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PIPEQUANT_CACHE", str(tmp_path / ".cache"))
    Path("offset").write_text("1")


@pytest.fixture
def too_costly(monkeypatch):
    for module in ("verifying", "session"):
        monkeypatch.setattr(f"pipequant.run.{module}.QUICK_SECONDS", 0.01)


def embed(value):
    with open("calls", "a") as log:
        log.write(".")
    time.sleep(0.03)
    return value + float(Path("offset").read_text())


def calls():
    """Since it was last asked."""
    count = os.path.getsize("calls") if os.path.exists("calls") else 0
    Path("calls").write_text("")
    return count


def scale(value, factor):
    if Path("interrupt").exists():
        raise KeyboardInterrupt
    return value * factor


def run(factors, encode=embed, **options):
    steps = {"encode": {"embed": encode}, "stretch": (scale, {"factor": factors})}
    return pq.grid(steps, 1, **{"objective": float, "jobs": 1, "out": "t.parquet", **options})


def losses(factors, **options):
    return run(factors, **options).frame()["loss"].to_list()


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_costly_step_serves_its_own_table_unchecked_and_is_named(too_costly, capsys, jobs):
    assert losses([1, 2], jobs=jobs) == [2, 4]
    assert losses([1, 2, 3], jobs=jobs) == [2, 4, 6] and calls() == 1
    assert "encode.embed or stretch.scale is too costly to check" in capsys.readouterr().err


@pytest.mark.parametrize("options", [{"out": "other.parquet"}, {"out": None}, {"force": True}, {}])
def test_a_new_table_computes_everything_afresh(too_costly, options):
    assert losses([1, 2]) == [2, 4]
    Path("offset").write_text("2")
    if not options:
        os.remove("t.parquet")
    assert losses([1, 2], **options) == [3, 6]


def test_a_run_that_is_stopped_before_its_first_row_keeps_its_outputs(too_costly):
    Path("interrupt").touch()
    with pytest.raises(KeyboardInterrupt):
        run([1, 2])
    os.remove("interrupt")
    assert losses([1, 2]) == [2, 4] and calls() == 1


def test_the_check_starts_from_scratch_and_says_so(capsys):
    losses([1, 2])
    Path("offset").write_text("2")
    with pytest.raises(PipequantError, match=r"encode\.embed no longer gives"):
        losses([1, 2, 3])
    assert "Calling your code again to check 1 of 2" in capsys.readouterr().err
    assert losses([1, 2, 3], prune=True) == [3, 6, 9]


def test_a_quick_output_is_not_believed_once_no_row_can_check_it():
    losses([1, 2])
    Path("offset").write_text("2")
    assert losses([1, 2], objective=abs, prune=True) == [3, 6]


def test_a_step_with_a_version_is_never_checked_survives_edits_and_is_shared():
    def edited(value):
        return embed(value) + 100

    edited.__name__, version = "embed", {"encode": 1}
    assert losses([1, 2], version=version) == [2, 4]
    Path("offset").write_text("2")
    assert losses([5], version=version, out=None) == [10]
    assert losses([1, 2, 3], version=version, encode=edited) == [2, 4, 6] and calls() == 1
    assert losses([1], version=version, encode=edited, out=None) == [103]
    with pytest.raises(PipequantError, match=r"the version of encode\.embed was '1'"):
        losses([1, 2, 3], version={"encode": 2})
    assert losses([1, 2, 3], version={"encode": 2}, prune=True) == [3, 6, 9]


def test_a_change_ahead_of_a_step_with_a_version_is_noticed():
    assert losses([1, 2], version={"stretch": 1}) == [2, 4]
    assert losses([1, 2], version={"stretch": 1}) == [2, 4]
    Path("offset").write_text("2")
    with pytest.raises(PipequantError, match=r"encode\.embed no longer gives"):
        losses([1, 2], version={"stretch": 1})
    assert losses([1, 2], version={"stretch": 1}, prune=True) == [3, 6]


def test_an_objective_with_a_version_is_not_called_by_a_check():
    def run_with(factors):
        steps = {"stretch": (scale, {"factor": factors})}
        pq.grid(steps, 1, objective=embed, version={"objective": 1}, jobs=1, out="t.parquet")

    run_with([1, 2])
    run_with([1, 2, 3])
    assert calls() == 3


def test_a_dry_run_calls_no_function():
    assert "calls none of your functions" in str(run([1, 2], dry_run=True))
    assert calls() == 0 and not list(Path().glob("t.parquet*"))
    run([1, 2])
    planned = run([1, 2, 3], dry_run=True)
    assert calls() == 1 and planned.remaining == 1 and planned.seconds > 0.03


def test_a_further_prompt_is_no_edit_but_a_reworded_one_is():
    def ask(prompt):
        return len(PROMPTS[prompt]) + np.random.default_rng().random()

    def asked(**options):
        table = pq.grid({"prompt": list(PROMPTS)}, objective=ask, jobs=1, out="t.parquet", **options)
        return table.frame()["loss"].to_list()

    PROMPTS.clear()
    PROMPTS.update(a="x", b="xx")
    before = asked()
    PROMPTS["c"] = "xxx"
    assert asked()[:2] == before
    PROMPTS["c"] = "xxxxx"
    with pytest.raises(PipequantError, match=r"definition of objective\.ask has changed"):
        asked()
    assert 5 <= asked(prune=True)[2] < 6


def test_a_table_of_format_2_is_extended():
    shutil.copy(Path(__file__).parents[1] / "files" / "format-2-functions.parquet", "t.parquet")
    before = pl.read_parquet("t.parquet")
    steps = {"round": (np.round, {"decimals": [0, 1, 2]}), "bend": {"root": np.sqrt, "none": "passthrough"}}
    for _ in range(2):
        rows = pq.grid(steps, [1.26, 4.44, 9.5], objective=np.negative, jobs=1, out="t.parquet").frame()
        assert len(rows) == 18 and rows.head(12).equals(before)
