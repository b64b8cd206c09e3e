"""Opening tables: files, globs and frames, as they are and as they should not be."""

import json
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import pipequant as pq
from pipequant.space import Algorithm, Hyperparameter, Range, Space, Step
from pipequant.table.metadata import DatasetFacts, Metadata
from pipequant.table.writing import write_table

EXAMPLE = Path(__file__).parents[1] / "files" / "example" / "table.csv"
SPACE = Space(
    (Step("model", (Algorithm("a", (Hyperparameter("k", (1, 2, 3, 4)),)), Algorithm("n", naive=True))),)
)
ROWS = pl.DataFrame({"model": ["a", "a", "n"], "model__a__k": [1, 2, None], "loss": [0.2, 0.4, 0.0]})


def stored(path, dataset="d", **metadata):
    rows = ROWS.select(pl.lit(dataset).alias("dataset"), pl.all(), score=1 - pl.col("loss") * 2)
    write_table(rows, Metadata(**{"space": SPACE, "maximized": ("score",), **metadata}), path)
    return path


def test_the_stored_pipeline_gives_naive_algorithms_coverage_and_direction(tmp_path):
    table = stored(tmp_path / "it's [odd].parquet")
    assert pq.ec(table, level="hyperparameter").select("ec", "coverage").row(0) == pytest.approx((0.1, 0.5))
    assert pq.ec(table, level="step")["choices"].item() == 1
    assert pq.open_table(table, metric="score").errors()["error"].to_list() == pytest.approx([-0.6, -0.2, -1])


def test_globs_folders_and_lists_act_as_one_table(tmp_path):
    files = [stored(tmp_path / f"{name}.parquet", name) for name in "xy"]
    for source in (tmp_path, tmp_path / "*.parquet", files):
        assert pq.ec(source, level="step")["dataset"].to_list() == ["x", "y"]
    assert pq.ec(tmp_path, level="step", dataset="y")["dataset"].to_list() == ["y"]


def test_files_without_a_dataset_column_are_named_after_themselves(tmp_path):
    for name in "xy":
        ROWS.write_parquet(tmp_path / f"{name}.parquet")
    assert pq.open_table(tmp_path).datasets == ["x", "y"]


def test_files_with_different_spaces_keep_their_naive_algorithms(tmp_path):
    stored(tmp_path / "x.parquet", "x")
    stored(
        tmp_path / "y.parquet",
        "y",
        space=Space((Step("model", (*SPACE.steps[0].algorithms, Algorithm("b"))),)),
    )
    assert pq.ec(tmp_path, level="step")["choices", "coverage"].rows() == [(1, 1), (1, 0.5)]
    table = pq.open_table(tmp_path)
    assert table.space_of("x") == SPACE
    assert [algorithm.name for algorithm in table.space_of("y").steps[0].algorithms] == ["a", "n", "b"]


def test_searches_of_different_ranges_are_refused_together(tmp_path):
    for name, high in (("x", 5), ("y", 9)):
        ranged = Algorithm("a", (Hyperparameter("k", range=Range(1, high)),))
        stored(tmp_path / f"{name}.parquet", name, space=Space((Step("model", (ranged, Algorithm("n"))),)))
    with pytest.raises(pq.PipequantError, match="different spaces"):
        pq.open_table(tmp_path)


@pytest.mark.parametrize(
    ("other", "cause"),
    [({"metric": "score"}, "metrics"), ({"datasets": {"d": DatasetFacts("2")}}, "data or splits")],
)
def test_files_that_do_not_belong_together_are_refused(tmp_path, other, cause):
    stored(tmp_path / "x.parquet", datasets={"d": DatasetFacts("1")})
    stored(tmp_path / "y.parquet", **other)
    with pytest.raises(pq.PipequantError, match=cause):
        pq.open_table(tmp_path)


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (ROWS.select(pl.Series("scaler", ["p", "q", "q"]), pl.all()), "y.* has (dataset, )?scaler, model"),
        (ROWS.rename({"loss": "cost"}), "the metric 'loss': .*y.* has .*cost"),
    ],
)
def test_plain_files_that_do_not_belong_together_are_refused(tmp_path, suffix, other, cause):
    for name, rows in (("x", ROWS), ("y", other)):
        getattr(rows, f"write_{suffix}")(tmp_path / f"{name}.{suffix}")
    with pytest.raises(pq.PipequantError, match=cause):
        pq.open_table(tmp_path)


@pytest.mark.parametrize(
    ("values", "read"),
    [([1.0, 0.5, None], {1.0, 2.0, 0.5, None}), (["auto", "0.5", None], {"1", "2", "auto", "0.5", None})],
)
def test_a_column_holds_the_values_of_files_that_differ_in_its_type(tmp_path, values, read):
    other = ROWS.with_columns(model__a__k=pl.Series(values), filename=pl.lit("a column like any other"))
    for name, rows in (("x", ROWS), ("it's [y]", other)):
        rows.write_parquet(tmp_path / f"{name}.parquet")
    table = pq.open_table(tmp_path)
    assert set(table.frame()["model__a__k"]) == read
    assert table.datasets == ["it's [y]", "x"]


@pytest.mark.parametrize("slip", ["EXAMPLE", "example.", "ｅxample"])
def test_a_slip_in_a_datasets_name_is_mended_with_a_note(cli, tmp_path, slip):
    (tmp_path / "t.csv").write_text(EXAMPLE.read_text().replace("example", slip, 1), encoding="utf-8")
    done = cli("ec", tmp_path / "t.csv", "--no-uncertainty")
    assert f"Reading {slip!r} as 'example'" in done.err
    assert done.out == cli("ec", EXAMPLE, "--no-uncertainty").out


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: (
            "\ufeffMy results\r\n\r\n" + text.replace(",", ";").replace(".", ",").replace("\n", "\r\n")
        ),
        lambda text: text.replace(
            text.splitlines()[0], text.splitlines()[0].replace("fold,loss", "Fold,LOSS")
        ),
        lambda text: text.replace(",haralick,", ",Haralick,", 1),
        lambda text: text.replace(",,", ",None,").replace(",,", ",None,"),
    ],
)
def test_a_csv_as_people_save_it(tmp_path, saved):
    (tmp_path / "t.csv").write_text(saved(EXAMPLE.read_text()), encoding="utf-8", newline="")
    assert_frame_equal(pq.ec(tmp_path / "t.csv", uncertainty=False), pq.ec(EXAMPLE, uncertainty=False))


def test_one_and_one_point_zero_are_two_values_in_a_csv(tmp_path):
    (tmp_path / "t.csv").write_text("model,model__a__k,fold,loss\na,1,one,0.1\na,1.0,one,0.3\n")
    assert pq.ec(tmp_path / "t.csv", level="hyperparameter")["ec"].item() == pytest.approx(0.1)


def test_a_csv_keeps_its_folds_names_and_reads_spreads(tmp_path):
    (tmp_path / "t.csv").write_text("model,fold,loss\na,two,0.1 ± 0.2\na,one,0.3 ± 0.1\n", encoding="utf-8")
    rows = pq.open_table(tmp_path / "t.csv").frame().sort("fold")
    assert rows["fold", "fold_name", "loss"].rows() == [(0, "one", 0.3), (1, "two", 0.1)]


def test_runs_of_two_files_are_never_taken_for_one(tmp_path):
    for name, dataset in ("xx", "yy", "zx"):
        pq.replay(
            ROWS.with_columns(dataset=pl.lit(dataset)), "random", runs=1, out=tmp_path / f"{name}.parquet"
        )
    assert pq.ec(tmp_path / "[xy].parquet")["dataset"].to_list() == ["x", "y"]
    with pytest.raises(pq.PipequantError, match="hold run 0 of random on x"):
        pq.ec(tmp_path)


def test_dicts_and_pandas_frames_with_values_of_several_types():
    columns = ROWS.to_dict(as_series=False) | {"model__a__k": [1, "auto", None]}
    for source in (columns, ROWS.to_pandas().assign(model__a__k=columns["model__a__k"])):
        assert pq.open_table(source).frame()["model__a__k"].to_list() == ["1", "auto", None]
        assert_frame_equal(pq.ec(source), pq.ec(ROWS))


def test_a_slip_in_an_algorithms_name_is_named(cli, tmp_path):
    assert cli("ec", EXAMPLE, "--no-uncertainty").err == ""
    (tmp_path / "t.csv").write_text(EXAMPLE.read_text().replace(",haralick,", ",haralik,", 1))
    assert '"haralik"' in cli("ec", tmp_path / "t.csv", "--no-uncertainty").err


def test_pandas_frames_with_categories():
    frame = ROWS.to_pandas().astype({"model": "category"})
    assert_frame_equal(pq.ec(frame), pq.ec(ROWS))


def test_a_saved_table_remembers_how_it_was_read(tmp_path):
    table = pq.open_table(ROWS.rename({"loss": "gain"}), metric="gain", maximize=True, naive={"model": "n"})
    table.save(tmp_path / "t.parquet")
    again = pq.open_table(tmp_path / "t.parquet")
    assert (again.metric, again.maximize, again.naive) == ("gain", True, {"model": "n"})
    with pytest.raises(pq.PipequantError, match="already exists"):
        table.save(tmp_path / "t.parquet")
    with pytest.raises(pq.PipequantError, match="Tables are Parquet"):
        table.save(tmp_path / "t.csv")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--metric", "los"], "Did you mean 'loss'"),
        (["--metric", "model"], "holds the text 'a', and a metric must be numbers"),
        (["--naive", "modl=n"], "Did you mean 'model'"),
        (["--naive", "model=zzz"], "Choose from: a, n"),
        (["--dataset", "zzz"], "Choose from: d"),
        (["--path", "n"], "naive algorithm"),
        (["--path", "a/a"], "one algorithm for each"),
        (["--path", "a", "--level", "step"], "no step level"),
        (["--where", "loss > 9"], "No row"),
        (["--where", "nothing > 9"], "Can't filter"),
    ],
)
def test_bad_options_name_the_cause(cli, tmp_path, words, message):
    done = cli("ec", stored(tmp_path / "t.parquet"), *words)
    assert (done.status, done.out) == (1, "")
    assert message in done.err


def test_two_naive_algorithms_for_one_step_are_refused(cli, capsys):
    with pytest.raises(SystemExit):
        cli("ec", EXAMPLE, "--naive", "transform=none", "--naive", "transform=pca")
    assert "both 'none' and 'pca'" in capsys.readouterr().err


def test_a_direction_is_beyond_doubt_or_asked_for():
    rows = ROWS.with_columns(accuracy="loss", toxicity_score="loss", mse=-pl.col("loss"))
    assert pq.open_table(rows, metric="accuracy").maximize
    assert not pq.open_table(rows, metric="accuracy", maximize=False).maximize
    for metric in ("toxicity_score", "mse"):
        with pytest.raises(pq.PipequantError, match="--maximize or --minimize"):
            pq.open_table(rows, metric=metric)


def test_a_metric_that_no_row_has_is_refused():
    with pytest.raises(pq.PipequantError, match="No row of data has a brier"):
        pq.ec(ROWS.with_columns(brier=pl.lit(None, pl.Float64)), metric="brier")


def scrambled(path):
    whole = stored(path).read_bytes()
    path.write_bytes(whole[:4] + b"\xff" * 200 + whole[204:])


def newer(path):
    ROWS.write_parquet(path, metadata={"pipequant": json.dumps({"format_version": 99, "unheard_of": 1})})


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda path: None, "No file matches"),
        (lambda path: path.write_bytes(b""), "not a whole Parquet file"),
        (lambda path: path.write_bytes(stored(path).read_bytes()[:-50]), "not a whole Parquet file"),
        (lambda path: ROWS.clear().write_parquet(path), "has no rows"),
        (lambda path: ROWS.drop("model").write_parquet(path), "has no steps"),
        (lambda path: ROWS.rename({"model": "error"}).write_parquet(path), "can't be named"),
        (lambda path: ROWS.fill_null(7).write_parquet(path), '"model__a__k" has a value'),
        (
            lambda path: ROWS.with_columns(model=pl.Series(["a", "a", None])).write_parquet(path),
            "no algorithm",
        ),
        (lambda path: ROWS.write_parquet(path, metadata={"pipequant": "{"}), "damaged"),
        (newer, "Upgrade pipequant"),
        (lambda path: stored(path, metric=None), "damaged"),
        (lambda path: stored(path, maximized=3), "damaged"),
        (lambda path: stored(path, datasets={"d": 3}), "damaged"),
        (lambda path: ROWS.with_columns(loss=[1, 2]).write_parquet(path), "must be numbers"),
        (scrambled, "damaged inside"),
    ],
)
def test_bad_files_name_the_cause(cli, tmp_path, make, message):
    make(tmp_path / "t.parquet")
    done = cli("ec", tmp_path / "t.parquet")
    assert done.status == 1
    assert message in done.err


def test_an_analysis_leaves_the_users_memory_limit_as_it_was():
    table = pq.open_table(ROWS)
    for limit in ("4.0 GiB", "512.0 MiB"):
        table.query("SET memory_limit = $limit", limit=limit)
        pq.ec(table)
        assert table.query("SELECT current_setting('memory_limit')").item() == limit


def test_saving_a_partial_table_changes_no_figure(tmp_path):
    frame = pl.DataFrame({"first": ["a", "b"], "second": ["c", "d"], "loss": [0.1, 0.3]})
    pq.open_table(frame).save(tmp_path / "t.parquet")
    assert_frame_equal(pq.ec(tmp_path / "t.parquet"), pq.ec(frame))
    assert pq.ec(frame, level="step")["ec"].to_list() == pytest.approx([0.1, 0.1])
