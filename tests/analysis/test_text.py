"""The text format of `ec`, `choices` and `propagation`."""

import json

import numpy as np
import polars as pl
import pytest

import pipequant as pq

ROWS = pl.DataFrame(
    {
        "model": ["svm", "svm", "linear"] * 2,
        "model__svm__C": [1, 2, None] * 2,
        "fold": [0, 0, 0, 1, 1, 1],
        "loss": [0.3, 0.5, 0.1] * 2,
    }
)


@pytest.fixture
def table(tmp_path):
    ROWS.write_parquet(tmp_path / "t.parquet")
    return tmp_path / "t.parquet"


def test_a_path_leads_with_its_own_best(cli, table):
    assert cli("ec", table, "--path", "svm").out.startswith("How good:     The best of the path is svm(C=1)")


def test_a_path_without_hyperparameters_says_so(cli, table):
    out = cli("ec", table, "--path", "linear").out
    assert "no hyperparameters" in out and "component" not in out


def test_algorithms_without_hyperparameters_are_not_listed(cli):
    listing = cli("ec", "white-cells-tecom", "--path", "vgg16/pca/svm").out.split("\n\n")[1]
    assert {line.split()[0] for line in listing.splitlines()[2:]} == {
        "svm",
        "svm.C",
        "svm.gamma",
        "pca.whiten",
    }


def test_choices_lists_each_choice_and_gives_the_same_rows_in_every_format(cli, table):
    out = cli("choices", table).out
    assert "For model, take linear: svm loses 0.2." in out
    assert ["svm", "0.3", "0.2", "0.2"] in [line.split() for line in out.splitlines()]
    assert json.loads(cli("choices", table, "--format", "json").out) == pq.choices(table).to_dicts()
    assert "For svm.C, take 1: 2 loses 0.2." in cli("choices", table, "--path", "svm").out


@pytest.mark.parametrize(
    ("crossing", "said"),
    [
        (1, "The best second depends on first: with a, x beats y by 1"),
        (0, "No winner changes with first by more than chance."),
    ],
)
def test_choices_given_a_step_names_a_change_of_winner_only_beyond_chance(cli, tmp_path, crossing, said):
    cells = [(first, second, fold) for first in "ab" for second in "xy" for fold in range(30)]
    rows = pl.DataFrame(cells, ["first", "second", "fold"], orient="row")
    crossed = (pl.col("first") == "a") != (pl.col("second") == "x")
    noise = pl.Series(np.random.default_rng(0).normal(0, 0.001, len(rows)))
    rows.with_columns(loss=1 + crossing * crossed.cast(float) + noise).write_parquet(tmp_path / "t.parquet")
    assert cli("choices", tmp_path / "t.parquet", "--given", "first").out.startswith(said)


def test_the_steps_are_left_out_where_there_is_one_path(cli, table):
    assert "Steps\n" in cli("ec", table).out
    assert "Steps" not in cli("ec", table, "--where", "model = 'svm'").out


def test_the_legend_gives_the_direction(cli, table):
    assert "'loss' rises" in cli("ec", table).out
    assert "'loss' falls" in cli("ec", table, "--maximize").out


def test_the_best_of_binned_trials_is_given_by_its_values(cli, tmp_path):
    rates = [1 / (3 + each) for each in range(30)]
    log = pl.DataFrame(
        {"number": range(30), "value": [abs(each - rates[7]) for each in rates], "params_rate": rates}
    )
    table = pq.import_results(log.with_columns(state=pl.lit("COMPLETE")), maximize=False)
    table.save(tmp_path / "t.parquet")
    assert any(name.startswith("raw_") for name in table.columns)
    assert "(rate=0.1)" in cli("ec", tmp_path / "t.parquet").out


def test_propagation_looks_past_a_last_step_that_leads(cli, tmp_path):
    losses = {"ax": 1, "ay": 5, "bx": 2, "by": 6, "an": 10, "bn": 14, "nx": 3, "ny": 7, "nn": 20}
    rows = [(*path, float(loss)) for path, loss in losses.items()]
    pl.DataFrame(rows, ["first", "last", "loss"], orient="row").write_parquet(tmp_path / "t.parquet")
    out = cli("propagation", tmp_path / "t.parquet", "--naive=first=n", "--naive=last=n").out
    assert "last (2) is all direct" in out
    assert "propagated from first. Its EC (0.5) is 0.459 direct and 0.0405 propagated" in out
