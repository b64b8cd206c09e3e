"""The HTML file, as a browser shows it."""

import shlex
from itertools import product
from xml.etree import ElementTree

import headless
import polars as pl
import pytest
from pictures import class_folders
from reporting_kit import NAIVE, planted
from sklearn.dummy import DummyClassifier
from sklearn.naive_bayes import GaussianNB

import pipequant as pq
from pipequant.features import Pixels

QUICK = {"searchers": ["random"], "runs": 2, "jobs": 1}
MARKUP = {
    "features": "<b>step</b>",
    "texture": "</script><i>$a$",
    "colour": "constructor",
    "distance": "{{7*7}}'\"",
    "loss": "<u>$loss$\\",
}


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    opened = headless.Browser(tmp_path_factory.mktemp("downloads"))
    yield opened
    opened.driver.quit()


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def either(request, tmp_path_factory):
    if request.param == "chromium":
        yield request.getfixturevalue("browser")
        return
    opened = headless.Firefox(tmp_path_factory.mktemp("downloads"))
    yield opened
    opened.driver.quit()


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    """The dataset `other` lacks the path colour/forest."""
    folder = tmp_path_factory.mktemp("report")
    rows = planted(["one", "other"]).with_columns(score=3 - pl.col("loss"))
    rows.remove(dataset="other", features="colour", model="forest").write_parquet(folder / "t.parquet")
    options = {"metric": "score", "maximize": True, "where": "fold <> 3", "naive": NAIVE}
    options["fold_kind"] = "repeats"
    return pq.report(folder / "t.parquet", out=folder / "report.html", **options, **QUICK)


def drawn(browser, figure):
    return browser.texts(f".blocks:not([hidden]) [data-name={figure}] svg text")


def assert_clean(browser, page):
    assert browser.complaints() == []
    assert [url for url in browser.requests() if not url.startswith("data:")] == [page.resolve().as_uri()]


@pytest.mark.parametrize("width", [1280, 390])
def test_every_figure_draws_offline_fits_and_has_a_name(browser, page, width):
    browser.open(page, width)
    assert_clean(browser, page)
    shown = ".blocks:not([hidden]) > figure:not([hidden])"
    assert len(browser.texts(shown)) >= 10
    for part in ("svg", "figcaption", "pre.python", ".chart[role=img][aria-label*='2 datasets']"):
        assert len(browser.texts(f"{shown} {part}")) == len(browser.texts(shown))
    assert browser.overflowing(f"html, {shown} .scroll") == 0
    assert "largest effect is that of features" in browser.seen("#answer")


def test_one_pick_drives_all_text_and_figures_and_survives_a_reload(either, page):
    either.open(page)
    assert "means over 2 datasets" in either.seen("main")
    either.pick("dataset", "other")
    either.pick("path", "texture/forest")
    for _ in range(2):
        assert "2 datasets" not in either.seen("header") + either.seen("main")
        assert either.seen("#scope") == "other · only rows where fold <> 3 · score, higher is better"
        assert "The best is texture(distance=2) / linear" in either.seen("#answer")
        assert "forest.depth = 4" in drawn(either, "values")
        assert "linear" in either.seen("#diagnosis .blocks:not([hidden]) h3")
        labels = drawn(either, "choices")
        assert labels.index("model: linear") < labels.index("model: forest")
        assert "texture/linear (best)" in either.texts("#path option")
        assert {"texture", "forest"} <= set(drawn(either, "ec_algorithms"))
        either.reload()


def test_a_saved_figure_says_what_it_shows_and_an_empty_one_is_not_saved(either, page):
    either.open(page)
    either.pick("dataset", "one")
    either.pick("path", "colour/forest")
    saved = "".join(ElementTree.fromstring(either.download("ec_hyperparameters", "svg")).itertext())
    for part in (
        "EC of the hyperparameters",
        "on colour/forest",
        "one · only rows where fold <> 3",
        "noise floor",
    ):
        assert part in saved
    assert either.download("pipeline", "png").startswith(b"\x89PNG")
    either.pick("dataset", "other")
    assert "no figure for this pick" in either.seen("[data-name=ec_hyperparameters]")
    assert either.texts("[data-name=ec_hyperparameters] :is(svg, button:enabled)") == []


def test_back_and_forward_keep_the_page_with_its_address(either, page):
    either.open(page)
    either.pick("dataset", "one")
    either.run("document.querySelector('nav a[href=\"#diagnosis\"]').click()")
    either.pick("dataset", "other")
    for steps, dataset in [(-1, "one"), (-2, "2 datasets"), (3, "other")]:
        either.go(steps)
        assert either.seen("h1") == dataset
        assert (f"dataset={dataset}" in either.run("return location.search")) == (dataset != "2 datasets")


def test_a_link_to_a_datasets_section_lands_there(either, page):
    either.open(page, ending="?dataset=other#diagnosis")
    assert either.seen("h1") == "other"
    assert 0 <= either.run("return document.getElementById('diagnosis').getBoundingClientRect().top") < 120


def test_a_figure_is_saved_as_wide_as_it_is_shown(browser, page):
    browser.open(page, ending="?dataset=one")
    saved = ElementTree.fromstring(browser.download("choices", "svg"))
    shown = browser.run("return document.querySelector('[data-name=choices] svg').getAttribute('width')")
    assert saved.get("width") == shown
    assert set(filter(None, drawn(browser, "choices"))) <= set(saved.itertext())


def test_the_leaderboard_has_every_configuration_to_search_and_sort(browser, page):
    browser.open(page, ending="?dataset=one")
    board = "#leaderboard .blocks:not([hidden])"
    assert "texture(distance=2) / forest(depth=4)" in browser.texts(f"{board} tbody tr")[0]
    browser.run(f"document.querySelector('{board} .more').click()")
    assert len(browser.texts(f"{board} tbody tr")) == 20
    browser.driver.find_element("css selector", f"{board} input").send_keys("FOREST colour")
    browser.run(f"document.querySelectorAll('{board} th button')[2].click()")
    scores = [float(text) for text in browser.texts(f"{board} td:nth-child(3)")]
    assert scores == pytest.approx([1.4, 1.6, 1.7], abs=0.02)


def test_the_heat_map_shows_any_two_steps(browser, tmp_path):
    rows = pl.DataFrame(list(product("ab", "cd", "ef")), ["x", "y", "z"], orient="row")
    browser.open(pq.report(rows.with_columns(loss=pl.int_range(8) + 1.0), out=tmp_path / "r.html", runs=0))
    assert set(drawn(browser, "pairs")) == {*"abcd", "1", "3", "5", "7"}
    browser.pick_in("[data-name=pairs] select", "y and z")
    assert set(drawn(browser, "pairs")) == {*"cdef", "1", "2", "3", "4"}
    assert "95%" not in browser.seen("main")


def test_no_line_breaks_inside_a_number(browser, page):
    browser.open(page, 320, ending="?dataset=one")
    broken = browser.run(r"""
        const walker = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT), broken = [];
        while (walker.nextNode()) {
            for (const found of walker.currentNode.data.matchAll(/\d[\d.,]*\d/g)) {
                const range = new Range();
                range.setStart(walker.currentNode, found.index);
                range.setEnd(walker.currentNode, found.index + found[0].length);
                if (new Set([...range.getClientRects()].map((box) => box.top)).size > 1) broken.push(found[0]);
            }
        }
        return broken;
    """)
    assert broken == []


def test_tooltips_are_in_words_and_pickers_do_not_scroll(either, page):
    either.open(page, ending="?dataset=one")
    tip = either.hover("[data-name=pipeline] .mark-text text:last-child")
    assert "name" in tip and "null" not in tip and "NaN" not in tip
    interval = "document.querySelector('[data-name=ec_steps] .mark-rule.role-mark line')"
    assert either.run(f"return getComputedStyle({interval}).pointerEvents") == "none"
    tip = either.hover("[data-name=ec_steps] .mark-rect.role-mark path")
    assert "error contribution" in tip and "_" not in tip
    before = either.run("scrollBy(0, 600); return scrollY")
    assert either.run("document.getElementById('dataset').focus(); return scrollY") == before


@pytest.mark.parametrize("dataset", ["all 2 datasets", "one"])
def test_each_query_reproduces_its_figure(browser, page, dataset, cli, monkeypatch):
    monkeypatch.chdir(page.parent)
    browser.open(page)
    browser.pick("dataset", dataset)
    browser.pick("path", "texture/forest")
    for name, column in {
        "ec_steps": "ec",
        "ec_hyperparameters": "ec",
        "propagation_steps": "gamma",
    }.items():
        marks = f"document.querySelectorAll('[data-name={name}] .role-mark path')"
        values = f"[...{marks}].map((each) => each.__data__.datum)"
        shown = sorted(
            {row[column] for row in browser.run(f"return {values}") if row.get(column) is not None}
        )
        python, sql = browser.texts(f"[data-name={name}] pre")
        *opening, query = python.split("\n", 2)
        exec("\n".join(opening), names := {})
        command, sql = sql.split("\n", 1)
        printed = cli(*shlex.split(command)[2:-1], sql, "--format", "json").out
        for rows in (eval(query, names), pl.read_json(printed.encode())):
            assert shown and sorted(set(rows[column].drop_nulls().round_sig_figs(5))) == pytest.approx(
                shown
            ), name


def test_long_labels_stay_whole_on_a_phone_and_tables_on_paper(browser, tmp_path):
    names = [f"{'CC(C)C1=CC' * 4}{middle}{'(C)=C1P' * 4}" for middle in "ABC"]
    rows = pl.DataFrame(list(product(names, names[:2])), ["ligand", "base"], orient="row").with_row_index(
        "yield"
    )
    browser.open(pq.report(pq.import_results(rows, metric="yield"), out=tmp_path / "r.html", runs=0), 390)
    assert {f"ligand:{name}" for name in names} <= {
        label.replace(" ", "") for label in drawn(browser, "choices")
    }
    assert browser.overflowing("html, figure .scroll") == 0
    assert "EC of the factors" in browser.seen("#contribution")
    browser.open(tmp_path / "r.html", 700)
    browser.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": "print"})
    assert browser.overflowing("html, .scroll") == 0
    browser.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": ""})


def test_predictions_and_data_add_their_parts(browser, tmp_path):
    images = class_folders(tmp_path / "cells", 20)
    steps = {
        "extraction": Pixels(1),
        "learner": {"bayes": GaussianNB(), "guess": DummyClassifier(strategy="uniform")},
    }
    table = pq.grid(steps, images, cv=2, jobs=1)
    browser.open(pq.report(table, images, out=tmp_path / "r.html", runs=0, jobs=1), 390)
    assert pq.compare(table)["description"][0] in browser.seen("#leaderboard tbody tr")
    assert "The final score" in browser.seen("#methods")
    assert browser.texts("#methods tbody tr:first-child td")[:3] == ["fine", "16", "4"]
    assert "fine (16)" in drawn(browser, "slices") and "true positive rate" in drawn(browser, "roc")
    mistakes = pq.diagnose(table, images, jobs=1).mistakes
    assert len(browser.texts(".gallery img[alt*=labelled]")) == len(mistakes) > 0
    assert browser.overflowing("html, .gallery") == 0 and browser.complaints() == []


def test_markup_in_names_stays_text(browser, tmp_path):
    name = "<img src=x onerror=alert(1)>"
    rows = planted([name, "other"], rename=MARKUP).with_columns(failure=pl.lit("<s>failed</s>"))
    options = {
        "metric": MARKUP["loss"],
        "maximize": False,
        "naive": {MARKUP["features"]: "raw", "model": "nearest"},
    }
    page = pq.report(rows, out=tmp_path / "report.html", title="<em>mine</em>", **options, **QUICK)
    browser.open(page)
    browser.pick("dataset", name)
    assert MARKUP["features"] in browser.hover("[data-name=ec_steps] .mark-rect path")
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
    assert "For another, make the report" in browser.seen("#diagnosis")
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
            ["two steps", "two regular"],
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
    refused = cli("report", table, "-o", table, "--force")
    assert (refused.status, table.read_bytes()) == (1, before)
    assert "Name another file" in refused.err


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


def test_a_table_without_any_error_is_refused(tmp_path):
    rows = planted().with_columns(loss=pl.when(pl.col("fold") > 0).then("loss"))
    with pytest.raises(pq.PipequantError, match="No configuration"):
        pq.report(rows, out=tmp_path / "report.html")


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
    pq.grid(pipeline, images, out=table, jobs=1)
    assert "--pipeline" in cli("report", table, images, "-o", out, "--runs", 0).err
    assert cli("report", table, images, "-o", out, "--runs", 0, "--pipeline", pipeline).status == 0
    page = out.read_text(encoding="utf-8")
    assert "Confusion matrix" in page and "The final score" in page
