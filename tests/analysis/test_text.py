"""The text format of `ec` and `propagation`."""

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


def test_an_algorithm_without_hyperparameters_is_not_said_to_have_no_effect(cli):
    lines = cli("ec", "white-cells-tecom", "--path", "vgg16/pca/svm").out.splitlines()
    assert [line.split()[0] for line in lines if line.endswith("nothing to tune")] == ["vgg16"]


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
    assert "last (2); nothing follows it" in out
    assert "propagated from first: 0.0405 of its 0.5" in out
