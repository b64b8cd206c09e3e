"""The store alone, fed by hand."""

import duckdb
import numpy as np
import polars as pl
import pytest

from pipequant.table.metadata import DatasetFacts, Metadata
from pipequant.table.predictions.examples import Examples
from pipequant.table.predictions.outputs import classification_output, regression_outputs
from pipequant.table.predictions.store import Store, create_views, held_for
from pipequant.table.predictions.writer import PredictionWriter

METADATA = Metadata(datasets={"d": DatasetFacts(fingerprint="f")})
SCHEMA = {"dataset": str, "configuration": str, "fold": int, "seconds": float, "loss": float, "failure": str}
FOLDS, TEST = [np.array([0, 1]), np.array([2, 1])], np.array([3])
PETS = Examples(list("wxyz"), np.array(["cat", "dog", "eel", "cat"]), True, FOLDS, TEST)


def frame(rows):
    return pl.DataFrame(rows, SCHEMA)


def row(configuration, fold, loss=1.0, seconds=0.5):
    return {"dataset": "d", "configuration": configuration, "fold": fold, "seconds": seconds, "loss": loss}


def started(store, examples=PETS, rows=(), **options):
    writer = PredictionWriter(store, **options)
    writer.start(METADATA, frame(list(rows)).lazy(), {"d": examples})
    return writer


def query(store, rows, sql):
    connection = duckdb.connect()
    create_views(connection, held_for([store], METADATA, frame(rows)))
    return connection.sql(sql).fetchall()


def guess():
    return (classification_output("validation", ["cat", "dog", "eel"], probabilities=np.eye(3)[:2]),)


@pytest.fixture
def store(tmp_path):
    return Store.beside(tmp_path / "t[1].parquet")


def test_a_fold_that_lacks_a_class_is_aligned_with_the_datasets_classes(store):
    writer = started(store)
    outputs = (
        classification_output("validation", ["cat", "eel"], probabilities=[[0.25, 0.75], [0.5, 0.5]]),
        classification_output("test", np.array(["cat", "eel"]), decisions=[2.0], labels=["eel"]),
    )
    writer.add(row("a", 1), outputs)
    writer.flush()
    assert query(
        store, [row("a", 1)], "SELECT * EXCLUDE (dataset, configuration, target) FROM predictions"
    ) == [
        (1, "validation", 2, "eel", [0.25, 0, 0.75], None),
        (1, "validation", 1, "cat", [0.5, 0, 0.5], None),
        (1, "test", 3, "eel", None, [-2, -np.inf, 2]),
    ]


def test_several_targets_and_the_users_columns(store):
    own = pl.DataFrame({"Name": list("abcd"), "site": [1, 1, 2, 2]})
    writer = started(
        store, Examples(list("wxyz"), np.arange(8).reshape(4, 2), False, FOLDS, TEST, columns=own)
    )
    writer.add(row("a", 0), regression_outputs("validation", [[1, 2], [3, 4]]))
    writer.flush()
    sql = "SELECT name, Name_, labels[target + 1], prediction FROM predictions JOIN examples USING (example)"
    assert sorted(query(store, [row("a", 0)], sql)) == [
        ("w", "a", 0, 1),
        ("w", "a", 1, 2),
        ("x", "b", 2, 3),
        ("x", "b", 3, 4),
    ]


def test_a_kill_loses_only_the_record_that_it_cut(store):
    writer, rows = started(store), [row("a", 0), row("a", 1), row("b", 0), row("b", 1)]
    for each in rows:
        writer.add(each, guess())
    (journal,) = store.folder.glob("*.journal")
    journal.write_bytes(journal.read_bytes()[:-5])
    started(store, rows=rows[1:])
    assert store.lacking(METADATA, frame(rows).lazy()).collect().rows() == frame([rows[0], rows[3]]).rows()
    assert (
        query(store, rows, "SELECT configuration, fold FROM predictions") == [("a", 1)] * 2 + [("b", 0)] * 2
    )


def test_predictions_of_another_run_or_other_data_are_not_used(store):
    writer = started(store)
    writer.add(row("a", 0), guess())
    writer.flush()
    assert held_for([store], METADATA, frame([row("a", 0)])).predictions
    assert not held_for([store], METADATA, frame([row("a", 0, seconds=0.6)])).predictions
    other = Metadata(datasets={"d": DatasetFacts(fingerprint="g")})
    assert not held_for([store], other, frame([row("a", 0)])).predictions


def test_past_the_budget_the_best_are_kept_and_the_others_not_asked_for_again(store, capsys):
    size = 2000
    examples = Examples(["n"] * size, np.zeros(size), False, [np.arange(size)] * 2, np.arange(0))
    writer = started(store, examples, budget_mb=0.4)
    losses = np.random.default_rng(0).permutation(60)
    rows = [row(f"c{loss}", fold, float(loss)) for fold in (0, 1) for loss in losses]
    for each in rows:
        writer.add(each, regression_outputs("validation", np.random.default_rng(0).random(size)))
    writer.flush()
    assert sum(each.stat().st_size for each in store.folder.glob("predictions-*")) <= 400_000
    whole = query(store, rows, "SELECT configuration FROM predictions GROUP BY ALL HAVING count(*) = 4000")
    assert {(f"c{loss}",) for loss in range(5)} <= set(whole)
    assert store.lacking(METADATA, frame(rows).lazy()).collect().is_empty()
    assert len(store.lacking(METADATA, frame(rows).lazy(), budget_mb=5).collect()) > 60
    assert capsys.readouterr().err.count("budget of 0.4 MB") == 1


def test_predictions_follow_a_row_that_is_computed_again(store):
    writer = started(store)
    for each in (row("c", 0), row("b", 0)):
        writer.add(each, guess())
    writer.flush()
    rows = [row("c", 0), row("b", 0, seconds=0.7)]
    writer.add(rows[1], guess())
    writer.keep(frame(rows).lazy())
    assert sorted(query(store, rows, "SELECT configuration FROM predictions")) == [
        ("b",),
        ("b",),
        ("c",),
        ("c",),
    ]
