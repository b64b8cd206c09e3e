"""Names, values and ids, as a table's columns hold them and as people type them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from running_kit import Project, write_images
from sklearn.datasets import load_iris
from sklearn.naive_bayes import GaussianNB

import pipequant as pq
from pipequant.space import cell_for, cells, columns_named, configuration_id

VALUES = st.none() | st.booleans() | st.integers(0, 2) | st.sampled_from([0.0, 1.0, 0.5, "None", "a", "A"])


@given(st.lists(VALUES, min_size=1, unique_by=repr))
def test_an_id_tells_values_apart_and_survives_a_change_of_their_columns_type(values):
    ids = [configuration_id({"s": "a", "s__a__h": each}) for each in cells(values)]
    assert ids == [configuration_id({"s__a__h": each, "s": "a"}) for each in values]
    assert len(set(ids)) == len(values)


def test_a_typed_value_finds_its_own_text_before_an_equal_one():
    assert [cell_for(["1.0", "1", "(1, 2)", True], each, "h") for each in (1, "1e0", "(1,2)", "true")] == [
        "1",
        "1.0",
        "(1, 2)",
        True,
    ]
    with pytest.raises(pq.PipequantError, match="Unknown value of h: 3"):
        cell_for([1, 2], 3, "h")


def test_a_name_is_read_in_full_before_it_is_read_as_short():
    columns = ["C", "l__svm__C", "l__linear__C", "l__bag__estimator__depth"]
    assert columns_named(columns, "C") == ["C"]
    assert columns_named(columns[1:], "C") == columns[1:3]
    assert columns_named(columns, "svm.C") == ["l__svm__C"]
    assert columns_named(columns, "depth") == columns[3:]


@pytest.mark.parametrize(
    ("step", "algorithms"),
    [("s_", ["a"]), ("s", ["a_"]), ("*", ["a"]), ("s", ["NB", "nb"]), ("brier", ["a"])],
)
def test_names_that_columns_cannot_hold_are_refused(step, algorithms):
    steps = {step: dict.fromkeys(algorithms, (GaussianNB(), {"var_smoothing": [0.1, 0.2]}))}
    with pytest.raises(pq.PipequantError, match="Rename"):
        pq.grid(steps, *load_iris(return_X_y=True), jobs=1)


def test_no_input_is_replaced_by_the_table(tmp_path):
    project, images = Project(tmp_path), write_images(tmp_path / "images")
    for data, out in (
        (images, images / "dark" / "00.png"),
        (project.data, project.pipeline),
        (project.data, tmp_path / "probes.py"),
    ):
        before = out.read_bytes()
        with pytest.raises(pq.PipequantError, match=r"is an input|would not hold"):
            project.grid(data, out=out, force=True)
        assert out.read_bytes() == before
