"""`pq.figures`: the right numbers, drawn, saved and shown."""

from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from PIL import Image
from reporting_kit import NAIVE, planted
from sklearn.linear_model import Ridge

import pipequant as pq

QUICK = {"searchers": ["random", "uniform"], "runs": 3, "jobs": 1}


@pytest.fixture(scope="module")
def table():
    return pq.open_table(planted(), naive=NAIVE)


@pytest.fixture(scope="module")
def figures(table):
    return pq.figures(table, **QUICK)


def pairs(figure, value, **where):
    return dict(figure.frame.filter(True, **where).select("label", value).rows())


def test_every_kind_of_figure_is_there(figures):
    levels = ("steps", "algorithms", "hyperparameters")
    assert set(figures) == {
        *("choices", "pairs", "values", "pipeline", "validation_curves"),
        *(f"{kind}_{level}" for kind in ("ec", "propagation") for level in levels),
        *(f"{kind}_{scope}" for kind in ("searched_ec", "regret") for scope in ("steps", "path")),
    }
    assert all(len(each.frame) and each.reading for each in figures.values())


def test_figures_draw_what_the_api_returns(table, figures):
    contributions = pq.ec(table, level="step")
    for column in ("ec", "ec_low", "ec_high", "noise_floor"):
        assert pairs(figures["ec_steps"], column) == pytest.approx(dict(contributions["step", column].rows()))
    split = pq.propagation(table, level="step", uncertainty=False)
    for part, column in (("direct", "e_direct"), ("propagated", "e_propagation")):
        drawn = pairs(figures["propagation_steps"], "value", part=part)
        assert drawn == pytest.approx(dict(split["step", column].rows()))
    assert pairs(figures["propagation_steps"], "gamma") == pytest.approx(dict(split["step", "gamma"].rows()))
    runs = pq.ec(pq.replay(table, "random", runs=3)).group_by("step").agg(pl.mean("ec"))
    compared = figures["searched_ec_steps"]
    assert pairs(compared, "value", searcher="random") == pytest.approx(dict(runs.rows()))
    assert pairs(compared, "value", searcher="full grid") == pytest.approx(pairs(figures["ec_steps"], "ec"))


def test_the_graph_marks_the_best_path_and_carries_scores(figures):
    graph = figures["pipeline"]
    assert pairs(graph, "score", best=True) == pytest.approx({"texture": 0.5, "forest": 0.5}, abs=0.01)
    assert pairs(graph, "gap", naive=True) == pytest.approx({"raw": 1, "nearest": 0.5}, abs=0.01)
    assert pairs(graph, "ec", head=True) == pytest.approx({"features": 0.4, "model": 0.1}, abs=0.01)


def test_choices_show_each_gap(figures):
    gaps = pairs(figures["choices"], "value", part="with all else tuned")
    assert [gaps[f"model: {name}"] for name in ("forest", "linear")] == pytest.approx([0, 0.2], abs=0.01)
    cells = figures["pairs"].frame.filter(label="colour")
    expected = {"forest": 1.3, "linear": 1.5, "nearest": 2.2}
    assert dict(cells["column", "score"].rows()) == pytest.approx(expected, abs=0.01)


def test_examples_give_slices_and_the_worst_of_them(tmp_path):
    rows = pl.DataFrame(
        [
            (model, f"q{number}", "long" if number % 2 else "short", float(number % 2 == odd or number > 25))
            for model, odd in (("terse", 0), ("patient", 1))
            for number in range(1, 31)
        ],
        ["model", "question", "length", "score"],
        orient="row",
    ).with_columns(score=pl.when(question="q7").then(0.0).otherwise("score"))
    table = pq.import_results(
        rows, metric="score", maximize=True, steps=["model"], fold="question", fold_kind="examples"
    )
    cells = pq.figures(table, runs=0)["slices"].frame.filter(gap=0)
    assert dict(cells["column", "label"].rows()) == {
        "long (15)": "model: patient",
        "short (15)": "model: terse",
    }
    page = pq.report(table, out=tmp_path / "r.html", runs=0).read_text(encoding="utf-8")
    assert page.split("The worst examples")[1].split("<td>")[1].startswith("q7<")


def test_epochs_give_the_course_of_scores_and_of_ec():
    rows = pl.DataFrame(
        [(name, epoch, slope / epoch) for name, slope in (("a", 1), ("b", 3)) for epoch in (1, 2, 4)],
        ["model", "epoch", "loss"],
        orient="row",
    )
    figures = pq.figures(pq.import_results(rows, metric="loss", steps=["model"], fidelity="epoch"), runs=0)
    assert figures["scores_by_fidelity"].frame.filter(curve="best")["value"].to_list() == [1, 0.5, 0.25]
    assert figures["ec_by_fidelity"].frame["value"].to_list() == [1, 0.5, 0.25]


def test_each_query_runs(table, figures):
    for query in {each.query for each in figures.values()}:
        assert len(eval(query, {"pq": pq, "table": table})), query
    for sql in {each.sql for each in figures.values() if each.sql}:
        assert len(pq.sql(table, sql)), sql


def test_path_and_dataset_narrow_the_figures():
    table = pq.open_table(planted(["one", "other"]), naive=NAIVE)
    mean = pq.ec(table, level="step", uncertainty=False).group_by("step").agg(pl.mean("ec"))
    assert pairs(pq.figures(table)["ec_steps"], "ec") == pytest.approx(dict(mean.rows()))
    assert pq.figures(table)["ec_steps"].frame["ec_low"].count() == 0  # a mean of intervals is none
    assert list(pairs(pq.figures(table, dataset="other")["pipeline"], "ec", best=True)) == [
        "texture",
        "linear",
    ]
    narrowed = pq.figures(table, path="colour/forest")["ec_hyperparameters"]
    assert narrowed.title.endswith("on colour/forest")
    assert list(pairs(narrowed, "ec")) == ["forest.depth"]


def test_a_maximised_metric_keeps_its_sign():
    scores = planted().with_columns(loss=3 - pl.col("loss")).rename({"loss": "score"})
    best = pairs(pq.figures(scores, metric="score", maximize=True, naive=NAIVE)["choices"], "best")
    assert best["features: texture"] == pytest.approx(2.5, abs=0.01)


def test_figures_save_and_show_without_a_browser(figures, tmp_path):
    figures["pipeline"].save(tmp_path / "graph.svg")
    assert "texture" in set(ElementTree.parse(tmp_path / "graph.svg").getroot().itertext())
    figures["ec_steps"].save(tmp_path / "steps.PNG")
    with Image.open(tmp_path / "steps.PNG") as image:
        assert image.format == "PNG"
        assert len(image.getcolors(1 << 20)) > 20
    assert "forest.depth" in set(ElementTree.fromstring(figures["validation_curves"]._repr_svg_()).itertext())
    with pytest.raises(pq.PipequantError, match=r"\.svg, \.png"):
        figures["ec_steps"].save(tmp_path / "steps.doc")


def test_all_charts_are_valid_vega_lite(figures):
    for name in ("choices", "pairs", "propagation_steps", "regret_path"):
        assert figures[name].chart.to_dict(validate=True)["datasets"]["rows"]


def test_a_missing_figure_is_refused_with_the_nearest_name():
    figures = pq.figures(planted(), runs=0)
    with pytest.raises(KeyError, match="Did you mean 'ec_steps'"):
        figures["ec_step"]


def test_the_benchmarks_page_has_each_dataset_and_explains_its_columns(tmp_path):
    result = pq.benchmark(planted(["one", "other"]), ["random", "grid"], runs=2, patience=0, jobs=1)
    page = pq.report(result, out=tmp_path / "page.html").read_text(encoding="utf-8")
    per_dataset = page[page.index("On each dataset") : page.index('id="terms"')]
    assert per_dataset.count(">one<") == per_dataset.count(">other<") == 2
    assert "trials to best" in per_dataset and "half of the runs had found" in page
    lines = pq.figures(result)["cash_regret_by_trials"].svg()
    assert 'stroke-dasharray="8,4"' in lines


def test_the_columns_that_matter_need_no_data(tmp_path):
    signal, noise = np.random.default_rng(0).normal(size=(2, 80))
    pl.DataFrame({"noise": noise, "signal": signal, "y": 3 * signal}).write_csv(tmp_path / "rows.csv")
    table = pq.grid({"learner": Ridge()}, tmp_path / "rows.csv", target="y", jobs=1)
    figure = pq.figures(table, runs=0)["column_importance"]
    assert figure.frame["label"].to_list() == ["signal", "noise"]
    assert ">signal<" in figure.svg()
