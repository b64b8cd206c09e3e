"""Real processes, really interrupted: the same command resumes and ends with an unbroken run's scores."""

import resource
import signal
from contextlib import suppress

import numpy as np
import polars as pl
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from running_kit import Project, agrees_with_predictions, scores, wait_for

import pipequant as pq
from pipequant.run.journal import JournaledTable
from pipequant.table.metadata import Metadata


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    yield project
    project.mend()


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def stored_rows(project):
    with suppress(pl.exceptions.PolarsError):  # a run may replace the file while it is read
        return len(JournaledTable(project.out).rows().collect())


def start_and_hang(project, *words):
    """A run whose one worker hangs on level 3, and the number of rows that it has stored."""
    project.fault("hang-3")
    run = project.start(
        "--jobs", 1, "--timeout", 60, *words, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    )
    wait_for(project.waiting)
    done = len(project.fits()) - 1
    wait_for(lambda: stored_rows(project) == done > 0)
    return run, done


def test_ctrl_c_leaves_a_readable_table_and_a_forced_run_resumes(project, cli):
    expected = scores(project.grid())
    project.fits()
    run, done = start_and_hang(project, "--force")
    run.send_signal(signal.SIGINT)
    errors = run.communicate(timeout=60)[1]
    assert run.returncode == 130
    assert f"{done} of 6 rows are saved" in errors and "Traceback" not in errors
    assert all(map(is_gone, project.waiting()))
    assert len(pl.read_parquet(project.out)) == done
    project.mend()
    project.fits()
    assert cli(*project.words("--force")).status == 0
    assert len(project.fits()) == 6 - done
    assert scores(project.out) == expected


def test_a_second_run_is_refused_and_kill_9_loses_nothing(project, cli):
    run, done = start_and_hang(project)
    second = cli(*project.words("--force"))
    assert second.status == 1 and "Another run is writing" in second.err
    run.kill()
    run.communicate(timeout=60)
    wait_for(lambda: all(map(is_gone, project.waiting())))
    project.mend()
    project.fits()
    project.define([1, 2, 3, 0.5])  # the journal's rows must survive a change of the column's type too
    assert f"Resuming: {done} of 8 rows" in cli(*project.words()).err
    assert len(project.fits()) == 8 - done
    assert {each.name for each in project.folder.glob("*t.parquet*")} == {
        "t.parquet",
        "t.parquet.predictions",
    }
    assert scores(project.out) == project.unbroken()
    assert agrees_with_predictions(pq.open_table(project.out))


def test_a_kill_while_rows_gain_their_predictions_loses_neither(project):
    before = scores(project.grid(predictions=0))
    project.fits()
    project.fault("hang-3")
    run = project.start("--jobs", 1)
    wait_for(project.waiting)
    run.kill()
    run.communicate(timeout=60)
    done = len(project.fits()) - 1
    assert done > 0 and scores(project.out) == before
    project.mend()
    assert agrees_with_predictions(project.grid())
    assert len(project.fits()) == 6 - done and scores(project.out) == before


@pytest.mark.parametrize(("levels", "limit"), [(60, 24_000), (3, 1_000)])
def test_a_full_disk_stops_the_run_and_loses_nothing(project, cli, levels, limit):
    """The journal fills the disk in one case, and the table's new copy in the other."""
    project.define([1, 2])
    project.grid()
    project.define(list(range(1, levels + 1)))
    run = project.start(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)))
    errors = run.communicate(timeout=120)[1]
    assert run.returncode == 1
    assert "Make room on the disk" in errors and "Traceback" not in errors
    kept = stored_rows(project)
    assert kept > 20 if levels == 60 else kept == 4
    project.fits()
    assert cli(*project.words()).status == 0
    assert len(project.fits()) == 2 * levels - kept > 0
    assert scores(project.out) == project.unbroken()


def journaled(folder, losses):
    table = JournaledTable(folder / "t.parquet")
    table.restate(Metadata(), pl.LazyFrame(schema={"fold": pl.Int64, "loss": pl.Float64}))
    for fold, loss in enumerate(losses):
        table.add({"fold": fold, "loss": loss})
    journal = folder / "t.parquet.journal"
    content = journal.read_bytes()
    empty = table.path.read_bytes()
    table.save()
    return table.path, empty, journal, content


@given(st.lists(st.floats(), min_size=1, max_size=5), st.floats(0, 1))
def test_a_journal_cut_anywhere_gives_back_its_whole_rows_exactly(tmp_path_factory, losses, share):
    path, empty, journal, content = journaled(tmp_path_factory.mktemp("journal"), losses)
    path.write_bytes(empty)
    journal.write_bytes(cut := content[: round(share * len(content))])
    whole = max(0, cut.count(b"}") - 1)
    assert repr(JournaledTable(path).rows().collect()["loss"].to_list()) == repr(losses[:whole])


@given(st.lists(st.lists(st.floats(), min_size=1, max_size=4), min_size=1, max_size=3), st.floats(0, 1))
def test_the_rows_of_one_call_come_back_together_or_not_at_all(tmp_path_factory, calls, share):
    table = JournaledTable(tmp_path_factory.mktemp("journal") / "t.parquet")
    schema = {"call": pl.Int64, "fold": pl.Int64, "name": pl.String, "loss": pl.Float64}
    table.restate(Metadata(), pl.LazyFrame(schema=schema))
    for call, losses in enumerate(calls):
        folds = np.arange(len(losses))
        table.add({"call": call, "fold": folds, "name": list(map(str, folds)), "loss": np.array(losses)})
    journal = table.path.with_name("t.parquet.journal")
    content, empty = journal.read_bytes(), table.path.read_bytes()
    table.save()
    table.path.write_bytes(empty)
    journal.write_bytes(cut := content[: round(share * len(content))])
    whole = [line for line in cut.splitlines()[1:] if line in content.splitlines()]
    expected = [(n, k, str(k), loss) for n in range(len(whole)) for k, loss in enumerate(calls[n])]
    assert repr(JournaledTable(table.path).rows().collect().rows()) == repr(expected)


def test_a_journal_that_was_merged_just_before_a_kill_is_not_merged_twice(tmp_path):
    path, _, journal, content = journaled(tmp_path, [0.5, 0.25])
    journal.write_bytes(content)
    assert JournaledTable(path).rows().collect()["loss"].to_list() == [0.5, 0.25]


def test_a_table_that_is_merged_many_times_on_the_way_has_each_row_once(project, monkeypatch):
    project.define(list(range(1, 12)))
    expected = project.unbroken()
    for name, rows in {"_LOOSE_ROWS": 2, "_MERGE_ROWS": 4, "_SORTED_ROWS": 6}.items():
        monkeypatch.setattr(f"pipequant.run.journal.{name}", rows)
    assert scores(project.grid(jobs=2)) == expected
