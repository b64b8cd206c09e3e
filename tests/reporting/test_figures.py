"""`pq.figures`: the right numbers, drawn, saved and shown."""

from xml.etree import ElementTree

import polars as pl
import pytest
from PIL import Image
from reporting_kit import NAIVE, planted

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
    compared = ("searched_ec", "searched_e_propagation", "searched_gamma", "cost", "regret", "ec_error")
    assert set(figures) == {
        *("pipeline", "best_paths", "validation_curves"),
        *(f"{kind}_{level}" for kind in ("ec", "propagation", "gamma") for level in levels),
        *(f"{kind}_{scope}" for kind in compared for scope in ("steps", "path")),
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
    assert pairs(figures["gamma_steps"], "gamma") == pytest.approx(dict(split["step", "gamma"].rows()))
    runs = pq.ec(pq.replay(table, "random", runs=3)).group_by("step").agg(pl.mean("ec"))
    compared = figures["searched_ec_steps"]
    assert pairs(compared, "value", searcher="random") == pytest.approx(dict(runs.rows()))
    assert pairs(compared, "value", searcher="full grid") == pytest.approx(pairs(figures["ec_steps"], "ec"))


def test_the_graph_marks_the_best_path_and_carries_ec(figures):
    graph = figures["pipeline"]
    assert list(pairs(graph, "ec", best=True)) == ["texture", "forest"]
    assert set(pairs(graph, "ec", naive=True)) == set(NAIVE.values())
    assert pairs(graph, "ec", head=True) == pytest.approx({"features": 0.4, "model": 0.1}, abs=0.01)
    assert pairs(graph, "ec", best=True) == pytest.approx({"texture": 0.05, "forest": 0.4 / 3}, abs=0.01)


def test_each_query_runs(table, figures):
    for query in {each.query for each in figures.values()}:
        assert len(eval(query, {"pq": pq, "table": table})), query
    for sql in {each.sql for each in figures.values() if each.sql}:
        assert len(pq.sql(table, sql)), sql


def test_path_and_dataset_narrow_the_figures():
    table = pq.open_table(planted(["one", "other"]), naive=NAIVE)
    mean = pq.ec(table, level="step", uncertainty=False).group_by("step").agg(pl.mean("ec"))
    assert pairs(pq.figures(table)["ec_steps"], "ec") == pytest.approx(dict(mean.rows()))
    assert list(pairs(pq.figures(table, dataset="other")["pipeline"], "ec", best=True)) == [
        "texture",
        "linear",
    ]
    narrowed = pq.figures(table, path="colour/forest")["ec_hyperparameters"]
    assert narrowed.title.endswith("on colour/forest")
    assert list(pairs(narrowed, "ec")) == ["forest.depth"]


def test_a_maximised_metric_keeps_its_sign():
    scores = planted().with_columns(loss=3 - pl.col("loss")).rename({"loss": "score"})
    best = pq.figures(scores, metric="score", maximize=True, naive=NAIVE)["best_paths"].frame.row(
        0, named=True
    )
    assert (best["label"], best["score"]) == ("texture/forest", pytest.approx(2.5, abs=0.01))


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
    for name in ("best_paths", "propagation_steps", "gamma_steps", "cost_steps", "regret_path"):
        assert figures[name].chart.to_dict(validate=True)["datasets"]["rows"]


def test_a_missing_figure_says_what_it_needs():
    figures = pq.figures(planted(), runs=0)
    with pytest.raises(KeyError, match="--naive"):
        figures["gamma_steps"]
    with pytest.raises(KeyError, match="Did you mean 'ec_steps'"):
        figures["ec_step"]
