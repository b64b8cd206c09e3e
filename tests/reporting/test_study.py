"""The study's verdicts, and the recipe for its tables."""

import runpy

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pipequant as pq
from pipequant.resources import shipped
from pipequant.studies.claims import CLAIMS, Claim, Measure, verdict

ORDER = Claim("a is above b.", [("a", "b")])


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        ((5, 4, 6), (2, 1, 3), "clearly holds"),
        ((5, 2, 6), (2, 1, 3), "holds"),
        ((5, None, None), (2, 1, 3), "holds"),
        ((2, 1, 3), (2, 1, 3), "fails"),
        ((2, 1, 3), (5, 4, 6), "clearly fails"),
        ((None, None, None), (5, 4, 6), "no figure"),
    ],
)
def test_verdicts(a, b, expected):
    assert verdict(ORDER, {"a": Measure(*a), "b": Measure(*b)}) == expected


measures = (
    st.lists(st.floats(-9, 9), min_size=3, max_size=3).map(sorted).map(lambda m: Measure(m[1], m[0], m[2]))
)


@given(measures, measures)
def test_a_claim_and_its_opposite_never_both_hold(a, b):
    forward, backward = verdict(ORDER, {"a": a, "b": b}), verdict(ORDER, {"a": b, "b": a})
    assert "fails" in forward + backward
    assert (forward == "clearly holds") == (backward == "clearly fails")


def test_the_study_finds_what_was_planted():
    """On a slice of a shipped table, the choice of learner and Haralick's distance are made to matter most."""
    kept = (
        "coalesce(transform__isomap__n_neighbors, 3) < 5 AND coalesce(transform__isomap__n_components, 2) = 2 "
        "AND coalesce(learner__random_forest__n_estimators, 300) > 200 AND coalesce(learner__svm__C, 100) = 100 "
        "AND coalesce(learner__random_forest__max_features, learner__svm__gamma, 0.3) = 0.3 "
        "AND coalesce(extraction__haralick__distance, 1) < 3"
    )
    source = pq.open_table("white-cells-tecom", where=kept)
    planted = 10 * (pl.col("learner") == "svm") + 10 * pl.col("extraction__haralick__distance").eq_missing(2)
    found = pq.study(
        source.frame().with_columns(pl.col("loss") + planted), naive=source.naive, repeats=1, jobs=1
    )
    verdicts = dict(found.verdicts["claim", "verdict"].rows())
    assert list(verdicts) == list(CLAIMS)
    assert [verdicts[claim] for claim in ("1", "2a", "2b")] == ["clearly fails"] * 3
    assert verdicts["4"] == "clearly fails"  # so small a grid is no dearer than a search
    values = dict(found.measures["measure", "value"].rows())
    assert None not in values.values()
    assert values["EC of learner"] == pytest.approx(5, abs=0.3)


@pytest.fixture(scope="module")
def recipe():
    return runpy.run_path(str(shipped("data") / "rebuild_tables.py"))


def test_the_recipe_sorts_a_checkout_by_class(recipe, tmp_path):
    checkout, folder = tmp_path / "checkout", tmp_path / "sorted"
    (checkout / "Dataset 2").mkdir(parents=True)
    (checkout / "Class Labels of Dataset 2.csv").write_text("id,label\n1,2\n2,5\n10,4\n")
    for name in ("001.bmp", "001.png", "002.bmp", "010.bmp"):
        (checkout / "Dataset 2" / name).write_text(name)
    images = recipe["white_cells"](checkout, "Dataset 2")
    recipe["lay_out"](images, folder)
    copies = {file.relative_to(folder).as_posix(): file.read_text() for file in folder.glob("*/*")}
    assert copies == {"lymphocyte/001.bmp": "001.bmp", "eosinophil/010.bmp": "010.bmp"}
    (folder / "eosinophil" / "mine.bmp").touch()
    with pytest.raises(pq.PipequantError, match="not part of this set"):
        recipe["lay_out"](images, folder)
    with pytest.raises(pq.PipequantError, match="--source"):
        recipe["white_cells"](tmp_path, "Dataset 1")
