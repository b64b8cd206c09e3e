"""The HTML file, as a browser shows it."""

from itertools import product

import headless
import polars as pl
import pytest
from material import lacking
from pictures import class_folders
from reporting_kit import NAIVE, planted

import pipequant as pq

QUICK = {"searchers": ["random"], "runs": 2, "jobs": 1}
MARKUP = {
    "features": "<b>step</b>",
    "texture": "</script><i>$a$",
    "colour": "constructor",
    "distance": "{{7*7}}'\"",
    "loss": "<u>$loss$\\",
}


@pytest.fixture(scope="module")
def browser():
    if not (headless.CHROMIUM and headless.DRIVER):
        lacking("needs chromium and chromedriver on PATH")
    opened = headless.Browser()
    yield opened
    opened.driver.quit()


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    out = tmp_path_factory.mktemp("report") / "report.html"
    return pq.report(planted(["one", "other"]), out=out, naive=NAIVE, **QUICK)


def drawn(browser, figure):
    return browser.texts(f".blocks:not([hidden]) [data-name={figure}] svg text")


def assert_clean(browser, page):
    assert browser.complaints() == []
    assert [url for url in browser.requests() if not url.startswith("data:")] == [page.resolve().as_uri()]


@pytest.mark.parametrize("width", [1280, 375])
def test_every_figure_draws_offline_and_fits(browser, page, width):
    browser.open(page, width)
    assert_clean(browser, page)
    shown = ".blocks:not([hidden]) > figure"
    assert len(browser.texts(shown)) > 20
    for part in ("svg", "figcaption", "pre.python"):
        assert len(browser.texts(f"{shown} {part}")) == len(browser.texts(shown))
    assert browser.driver.execute_script("return document.documentElement.scrollWidth") <= width
    assert "Steps by error contribution: features (0.4" in browser.texts("#findings")[0]


def test_pickers_redraw_the_figures(browser, page):
    browser.open(page)
    browser.pick("dataset", "other")
    assert drawn(browser, "best_paths").index("texture/linear") < drawn(browser, "best_paths").index(
        "texture/forest"
    )
    assert "linear" in browser.texts("#diagnosis .blocks:not([hidden]) h3")[0]
    assert {"texture", "linear"} <= set(drawn(browser, "ec_algorithms"))
    browser.pick("path", "colour/forest")
    assert "forest.depth" in drawn(browser, "ec_hyperparameters")
    assert "texture.distance" not in drawn(browser, "ec_hyperparameters")
    browser.pick("dataset", "one")
    assert "forest" in browser.texts("#diagnosis .blocks:not([hidden]) h3")[0]
    assert browser.texts("[data-name=ec_algorithms] .on-path") == ["on colour/forest"]
    assert_clean(browser, page)


@pytest.mark.parametrize("ending", ["svg", "png"])
def test_a_reader_can_save_a_figure(browser, page, tmp_path, ending):
    browser.open(page)
    saved = browser.download(f"[data-name=pipeline] button[value={ending}]", tmp_path / f"pipeline.{ending}")
    assert {"svg": b"<svg", "png": b"\x89PNG"}[ending] in saved[:100]
    assert browser.complaints() == []


def test_markup_in_names_stays_text(browser, tmp_path):
    name = "<img src=x onerror=alert(1)>"
    rows = planted([name, "other"], rename=MARKUP).with_columns(failure=pl.lit("<s>failed</s>"))
    options = {"metric": MARKUP["loss"], "naive": {MARKUP["features"]: "raw", "model": "nearest"}}
    page = pq.report(rows, out=tmp_path / "report.html", title="<em>mine</em>", **options, **QUICK)
    browser.open(page)
    browser.pick("dataset", name)
    browser.hover("[data-name=ec_steps] .mark-rect path")
    assert MARKUP["features"] in browser.texts("#vg-tooltip-element")[0]
    assert_clean(browser, page)
    assert browser.texts("b, i, u, s, em, img") == []
    assert browser.texts("h1") == ["<em>mine</em>"]
    assert {MARKUP["features"], MARKUP["texture"], "constructor"} <= set(drawn(browser, "pipeline"))
    assert f"{MARKUP['texture']}.{MARKUP['distance']}" in drawn(browser, "ec_hyperparameters")
    assert f"error contribution ({MARKUP['loss']})" in drawn(browser, "ec_steps")
    assert "<s>failed</s>" in browser.texts("#origin td")


def test_many_datasets_and_paths_make_a_small_page(browser, tmp_path):
    algorithms = [f"a{number:02}" for number in range(20)]
    rows = pl.DataFrame(
        list(product(map(str, range(30)), algorithms, algorithms, (1, 2))),
        ["dataset", "first", "second", "value"],
        orient="row",
    ).select(
        "dataset",
        "first",
        "second",
        *(pl.when(second=name).then("value").alias(f"second__{name}__k") for name in algorithms),
        loss=pl.int_range(pl.len()).shuffle(0) / 1000,
    )
    page = pq.report(rows, out=tmp_path / "report.html", runs=0)
    assert page.stat().st_size < 2_500_000
    browser.open(page)
    assert len(browser.texts("#dataset option")) == 31
    assert len(browser.texts("#path option")) == 200
    assert "best 200 of 400" in browser.texts("#contribution")[0]
    assert "leaves out the 8 weakest" in browser.texts("#pipeline")[0]
    browser.pick("dataset", "9")
    assert "For another dataset" in browser.texts("#diagnosis .showing")[0]
    assert_clean(browser, page)


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (
            lambda rows: rows.filter(fold=0).drop("fold"),
            ["two folds or more", "naive algorithm in each step"],
        ),
        (
            lambda rows: rows.filter(pl.int_range(pl.len()) // 4 % 6 == 0),
            ["mostly filled"],
        ),
        (
            lambda rows: rows.filter(features="colour", model="linear")["model", "fold", "loss"],
            ["two steps", "with hyperparameters", "two regular"],
        ),
        (
            lambda rows: rows.with_columns(loss=pl.when(pl.col("fold") > 0).then("loss")),
            ["none has", "20 of 20"],
        ),
    ],
)
def test_a_section_says_what_it_needs(tmp_path, change, said):
    text = pq.report(change(planted()), out=tmp_path / "report.html", **QUICK).read_text(encoding="utf-8")
    assert [each for each in said if each not in text] == []


def test_the_command_replaces_a_report_and_nothing_else(cli, tmp_path):
    table, out = tmp_path / "private-folder" / "table.parquet", tmp_path / "report.html"
    table.parent.mkdir()
    planted().drop("fold").unique(planted().columns[:5]).write_parquet(table)
    for _ in range(2):
        assert cli("report", table, "-o", out, "--runs", 0).out.strip() == str(out)
    assert "private-folder" not in out.read_text(encoding="utf-8")
    before = table.read_bytes()
    refused = cli("report", table, "-o", table)
    assert (refused.status, table.read_bytes()) == (1, before)
    assert "--force" in refused.err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"path": "texture/forrest"}, "Did you mean 'forest'"),
        ({"path": "raw/forest"}, "naive"),
        ({"runs": -1}, "runs"),
        ({"searchers": ["randon"]}, "Did you mean 'random'"),
        ({"colour": "red"}, "Unknown keyword"),
    ],
)
def test_bad_options_are_named_and_leave_no_file(tmp_path, options, message):
    with pytest.raises(pq.PipequantError, match=message):
        pq.report(planted(folds=1), out=tmp_path / "report.html", naive=NAIVE, **options)
    assert list(tmp_path.iterdir()) == []


def test_runs_are_sent_to_their_table(tmp_path):
    with pytest.raises(pq.PipequantError, match="table that was replayed"):
        pq.report(pq.replay(planted(), runs=1), out=tmp_path / "report.html")


def test_a_pipeline_with_own_code_is_refitted_from_its_file(cli, tmp_path):
    (tmp_path / "own_edges.py").write_text("def edges(pixels):\n    return [pixels[:, :2].mean()]\n")
    pipeline = tmp_path / "own.toml"
    pipeline.write_text(
        '[a.edges]\nuse = "own_edges.edges"\n[b.bayes]\nuse = "sklearn.naive_bayes.GaussianNB"'
    )
    images, table, out = class_folders(tmp_path / "cells"), tmp_path / "t.parquet", tmp_path / "r.html"
    wrong = pq.grid(pipeline, images, out=table, jobs=1).frame()["test_misclassification"].mean()
    assert "--pipeline" in cli("report", table, images, "-o", out, "--runs", 0).err
    assert cli("report", table, images, "-o", out, "--runs", 0, "--pipeline", pipeline).status == 0
    page = out.read_text(encoding="utf-8")
    assert "Confusion matrix" in page and f"{wrong:.1%} of the test set" in page
