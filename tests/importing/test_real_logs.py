import polars as pl
import pytest
from logs import ec, said

import pipequant as pq

# Folder: options, trials kept, higher is better, steps
LOGS = {
    "sklearn-microplastics": ({"metric": "neg_log_loss"}, 203, True, ["estimator"]),
    "sklearn-multimetric": ({"metric": "mean_test_MCC"}, 27, True, ["model"]),
    "optuna-sqlite-classifier": ({}, 100, True, ["clf"]),
    "optuna-sqlite-pruned": ({}, 25, True, ["n_layers"]),
    "optuna-csv-pruned": ({"maximize": True}, 11, True, ["model"]),
    "optuna-csv-lists": ({"maximize": True}, 64, True, ["model"]),
    "optuna-journal-toy": ({}, 3, False, ["model"]),
    "smac2-multifidelity": ({}, 18, False, ["solver"]),
    "smac1-mlp": ({}, 100, False, ["model"]),
    "smac2-dict-rows": ({}, 244, False, ["solver"]),
    "wandb-burn-images": (
        {"metric": "f1_val", "steps": ["conv_layers", "dense_layers"]},
        46,
        True,
        ["conv_layers", "dense_layers"],
    ),
    "ray-distiller": (
        {},
        30,
        True,
        ["intermediate_loss_type", "intermediate_strategy", "kd_loss_type"],
    ),
}


@pytest.mark.parametrize("name", LOGS)
def test_real_logs_import(shared, tmp_path, name):
    options, kept, maximize, steps = LOGS[name]
    table = pq.import_results(shared / "search-logs" / name, tmp_path / "table.parquet", **options)
    assert f" {kept} kept" in said(table) and table.errors("trials")["trials"].sum() == kept
    assert (table.maximize, table.space.step_names) == (maximize, steps)
    figures = pq.ec(table, uncertainty=False)
    assert figures["ec"].is_between(0, 100).all()
    assert (figures["ec"].is_null() == figures["reason"].is_not_null()).all()


def test_a_download_that_marks_no_settings_is_asked_about(shared):
    with pytest.raises(pq.PipequantError, match=r"(?s)batch_size .*epoch/loss .*steps=\[___\]"):
        pq.import_results(shared / "search-logs/wandb-burn-images", metric="accuracy_val")


def test_direct_arylation(shared):
    file = shared / "tables/direct-arylation.csv"
    reactions, figures = (
        pl.read_csv(file, infer_schema_length=None),
        ec(pq.import_results(file, metric="yield")),
    )
    for factor in reactions.columns[1:-1]:
        best = reactions.group_by(factor).agg(pl.col("yield").max())["yield"]
        assert figures[factor, None, None] == pytest.approx(best.max() - best.mean())


def test_a_table_in_the_layout_keeps_its_figures(shared):
    file, naive = shared / "example/table.csv", {"learner": "nearest_neighbor"}
    assert ec(pq.import_results(file, naive=naive))["learner", None, None] == pytest.approx(
        ec(pq.open_table(file, naive=naive))["learner", None, None]
    )


def test_learning_curves_keep_every_row(shared):
    file = shared / "tables/llm-finetuning-curves.csv"
    factors = ["model", "size", "learning_rate", "batch_size", "lora_rank"]
    table = pq.import_results(file, metric="perplexity", fidelity="checkpoint", steps=factors)
    assert (len(table), len(table.errors()), table.maximize) == (3509, 162, False)


@pytest.mark.parametrize(("name", "rows"), [("smac2-multifidelity", 266), ("optuna-sqlite-pruned", 389)])
def test_logged_curves_keep_every_row(shared, name, rows):
    assert len(pq.import_results(shared / "search-logs" / name, fidelity=True)) == rows
