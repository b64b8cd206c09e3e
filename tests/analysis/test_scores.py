"""Which rows give a configuration its error: gaps among many folds, fidelities, and each dataset's own space."""

from statistics import mean

import duckdb
import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pipequant as pq
from pipequant.space import Algorithm, Space, Step
from pipequant.table.metadata import DatasetFacts, Imported, Metadata
from pipequant.table.writing import write_table


def per_example(scores):
    models, folds = np.indices(scores.shape).reshape(2, -1)
    return pl.DataFrame({"model": models.astype(str), "fold": folds, "loss": scores.ravel()})


@settings(max_examples=10)
@given(st.integers(0, 999), st.sampled_from([19, 20, 30, 100]), st.booleans())
def test_config_errors_allows_a_tenth_of_twenty_folds_or_more_to_be_missing(seed, folds, absent):
    rng = np.random.default_rng(seed)
    scores = rng.random((6, folds)) + 5 * rng.random(folds)
    for row, count in zip(
        scores[1:], (1, folds // 10, folds // 10, folds // 10 + 1, folds // 2), strict=True
    ):
        row[rng.choice(folds, count, replace=False)] = rng.choice([np.nan, np.inf])
    held = np.isfinite(scores)
    means = [mean(column[kept]) for column, kept in zip(scores.T, held.T, strict=True)]
    expected = [
        mean((row - means)[kept]) + mean(means) if (~kept).sum() <= (folds >= 20) * folds / 10 else None
        for row, kept in zip(scores, held, strict=True)
    ]
    rows = per_example(scores).filter(pl.col("loss").is_finite() | (not absent))
    assert pq.open_table(rows).errors()["error"].to_list() == pytest.approx(expected)


def test_a_repeat_does_not_hide_among_gaps():
    rows = per_example(np.ones((2, 100)))
    with pytest.raises(pq.PipequantError, match="Two rows share"):
        pq.ec(pl.concat([rows[3:], rows[50]]))


@pytest.fixture
def curves(tmp_path):
    """`slow` overtakes `fast`, which stops after two epochs."""
    losses = {"fast": [0.5, 0.4], "slow": [0.9, 0.6, 0.3, 0.1]}
    rows = [(name, 0, at + 1, loss) for name, each in losses.items() for at, loss in enumerate(each)]
    frame = pl.DataFrame(rows, ["model", "fold", "epoch", "loss"], orient="row")
    space = Space((Step("model", tuple(map(Algorithm, losses))),))
    write_table(frame, Metadata(Imported(), space, fidelity="epoch"), tmp_path / "curves.parquet")
    return tmp_path / "curves.parquet"


@pytest.mark.parametrize(("at", "errors"), [(None, [0.4, 0.1]), (1, [0.5, 0.9]), (3.5, [0.4, 0.3])])
def test_at_fidelity_takes_each_curve_at_its_last_point_so_far(curves, at, errors):
    table = pq.open_table(curves, at=at)
    assert table.errors()["error"].to_list() == errors
    assert table.query(f"SELECT loss FROM {table.scores} ORDER BY model")["loss"].to_list() == errors
    assert len(table) == 6
    plain = duckdb.connect()
    plain.execute(pq.macros())
    plain.read_parquet(str(curves)).create_view("results")
    plain.execute("SET VARIABLE layout = (FROM stored_layout(?))", [str(curves)])
    ((ec,),) = plain.execute("SELECT ec FROM ec('results', up_to := ?) WHERE level = 'step'", [at]).fetchall()
    assert ec == pytest.approx(mean(errors) - min(errors))


def test_a_run_that_failed_before_its_first_epoch_counts_as_failed_at_each(curves):
    table = pq.open_table(curves)
    rows = pl.concat(
        [table.frame().drop("dataset"), pl.DataFrame({"model": ["broken"], "fold": 0})],
        how="diagonal_relaxed",
    )
    write_table(rows, table.metadata, curves)
    assert [pq.ec(curves, at=at, level="step")["failed"].item() for at in (None, 2)] == [1, 1]
    assert pq.ec(curves, curve=True, level="step")["failed"].to_list() == [1] * 4


def test_a_fidelity_that_is_not_there_is_refused(cli, curves):
    assert "the first epoch" in cli("ec", curves, "--at", 0).err
    assert "no epochs" in cli("ec", "white-cells-tecom", "--at", 3).err


def test_a_dataset_is_covered_by_its_own_space(tmp_path):
    whole, own = (Space((Step("model", tuple(map(Algorithm, names))),)) for names in ("abcd", "ab"))
    rows = pl.DataFrame({"dataset": list("xxyy"), "model": list("abab"), "loss": [1.0, 2.0, 3.0, 5.0]})
    write_table(
        rows, Metadata(space=whole, datasets={"x": DatasetFacts(steps=own.steps)}), tmp_path / "t.parquet"
    )
    table = pq.open_table(tmp_path / "t.parquet")
    assert (table.space_of("x"), table.space_of("y")) == (own, whole)
    assert pq.ec(table, level="step")["coverage"].to_list() == [1, 0.5]
    assert pq.info(table).datasets["completeness"].to_list() == [1, 0.5]
