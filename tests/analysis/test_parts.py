"""`by=` and `curve=`: figures per slice of the examples and per epoch."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import pipequant as pq
from pipequant.analysis.predictions.examples import slice_labels
from pipequant.space import Algorithm, Space, Step
from pipequant.table.metadata import Imported, Metadata
from pipequant.table.writing import write_table

FIGURES = ["step", "ec", "ec_low", "ec_high"]


def queries(kinds, effect=0.0, seed=0, each=60):
    """Scores per query. `rerank` matters only for the first kind of query, and there by `effect`."""
    rng = np.random.default_rng(seed)
    retrieve, rerank, query = np.indices((3, 3, kinds * each)).reshape(3, -1)
    loss = 0.2 * retrieve + effect * rerank * (query % kinds == 0) + rng.normal(2, 0.5, len(query))
    return pl.DataFrame(
        {
            "retrieve": retrieve.astype(str),
            "rerank": rerank.astype(str),
            "fold": query,
            "kind": [f"k{at}" for at in query % kinds],
            "loss": loss + rng.normal(0, 2, kinds * each)[query],
        }
    )


def test_a_slice_has_the_figures_of_its_rows_alone_and_only_the_odd_one_differs(cli, tmp_path):
    rows = queries(4, effect=0.8)
    figures = pq.ec(rows, by="kind", level="step")
    alone = pq.ec(rows.filter(kind="k2"), level="step")
    assert_frame_equal(figures.filter(slice="k2").select(FIGURES), alone.select(FIGURES))
    assert figures.filter("differs").select("slice", "step", "examples").rows() == [("k0", "rerank", 60)]
    rows.write_parquet(tmp_path / "t.parquet")
    assert cli("ec", tmp_path / "t.parquet", "--by", "kind").out.startswith(
        "Where kind is k0, rerank differs"
    )


def test_many_equal_slices_are_not_said_to_differ():
    rows = pl.concat(
        queries(12, seed=seed, each=25).with_columns(dataset=pl.lit(str(seed))) for seed in range(5)
    )
    figures = pq.ec(rows, by="kind", level="step")
    assert figures["differs"].count() == 5 * 12 * 2
    assert not figures["differs"].any()


def test_propagation_by_slice(cli, tmp_path):
    rows, naive = queries(2, effect=0.8), {"retrieve": "2", "rerank": "2"}
    figures = pq.propagation(rows, by="kind", level="step", naive=naive)
    alone = pq.propagation(rows.filter(kind="k1"), level="step", naive=naive)
    assert_frame_equal(figures.filter(slice="k1").select(alone.columns), pl.DataFrame(alone))
    rows.write_parquet(tmp_path / "t.parquet")
    out = cli(
        "propagation", tmp_path / "t.parquet", "--by=kind", "--naive=retrieve=2", "--naive=rerank=2"
    ).out
    assert "e_propagation" in out and "k1" in out


@pytest.mark.parametrize(
    ("by", "message"),
    [("knd", "Did you mean 'kind'"), ("loss", "differs between"), ("rerank", "differs between")],
)
def test_only_a_fact_about_the_examples_slices_them(by, message):
    with pytest.raises(pq.PipequantError, match=message):
        pq.ec(queries(2, each=3), by=by)


def test_many_numbers_go_into_quartiles_and_many_words_are_refused():
    labels = slice_labels(pl.Series("age", [*range(40), None]))
    assert labels.unique(maintain_order=True).to_list() == [
        "0 to 9",
        "10 to 19",
        "20 to 29",
        "30 to 39",
        "(missing)",
    ]
    with pytest.raises(pq.PipequantError, match="101 slices"):
        slice_labels(pl.Series("id", map(str, range(101))))


@pytest.fixture
def curves(tmp_path):
    """`rate` leads at first, `size` overtakes it at epoch 3, falls back at 4, and leads from 5 on."""
    size_effects = [0.1, 0.1, 0.5, 0.2, 0.6, 0.7, 0.8]
    rows = [
        (str(rate), str(size), epoch + 1, 1 + 0.3 * rate + effect * size)
        for rate in range(2)
        for size in range(2)
        for epoch, effect in enumerate(size_effects[: 2 if rate and size else None])
    ]
    space = Space(tuple(Step(name, (Algorithm("0"), Algorithm("1"))) for name in ("rate", "size")))
    frame = pl.DataFrame(rows, ["rate", "size", "epoch", "loss"], orient="row")
    write_table(frame, Metadata(Imported(), space, fidelity="epoch"), tmp_path / "t.parquet")
    return tmp_path / "t.parquet"


def test_along_fidelity_equals_one_fidelity_at_a_time(curves):
    figures = pq.ec(curves, curve=True, level="step", at=5)
    assert figures["fidelity"].unique().to_list() == [1, 2, 3, 4, 5]
    for at in (1, 3, 5):
        assert figures.filter(fidelity=at)["ec"].equals(pq.ec(curves, at=at, level="step")["ec"])


def test_the_ranking_settles_where_it_last_changes(cli, curves):
    assert pq.ec(curves, curve=True, level="step").filter("settled")["fidelity"].min() == 5
    assert cli("ec", curves, "--curve").out.startswith("The ranking has settled by epoch 5 of 7")
    assert "no epochs" in cli("ec", "white-cells-tecom", "--curve").err
