"""Edits that no digest sees are found by computing a few stored rows again."""

from copy import deepcopy
from functools import partial
from pathlib import Path
from types import ModuleType

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from material import needs
from running_kit import Project, scores
from sklearn.datasets import load_iris
from sklearn.naive_bayes import GaussianNB

import pipequant as pq
from pipequant.hashing import code_digest

X, Y = load_iris(return_X_y=True)


@pytest.fixture
def run(tmp_path):
    file = tmp_path / "columns.txt"
    file.write_text("3")
    steps = {
        "change": {"read": lambda X: X[:, : int(file.read_text())], "double": lambda X: 2 * X},
        "learner": {"bayes": GaussianNB()},
    }
    run = partial(pq.grid, steps, X, Y, cv=2, jobs=1, out=tmp_path / "t.parquet")
    run.file = file
    return run


def test_only_the_algorithm_whose_file_changed_is_computed_afresh(run):
    before = run().frame()
    assert run().frame().equals(before)
    run.file.write_text("1")
    with pytest.raises(pq.PipequantError, match=r"2 rows .* change\.read no longer gives the stored scores"):
        run()
    after = run(prune=True)
    assert scores(after) == scores(run(out=None))
    assert after.frame().filter(change="double").equals(before.filter(change="double"))


def test_code_that_fails_now_costs_no_rows(run):
    run()
    run.file.unlink()
    with pytest.raises(pq.PipequantError, match=r"fails now .*FileNotFoundError"):
        run(prune=True)


def test_a_version_replaces_the_check_until_it_changes(run):
    before = run().frame()
    run.file.write_text("1")
    assert run(version={"change.read": 1}).frame().equals(before)
    with pytest.raises(pq.PipequantError, match=r"the version of change\.read was '1'"):
        run(version=2)
    with pytest.raises(pq.PipequantError, match=r"Did you mean 'change\.read'"):
        run(version={"change.red": 1})


def test_random_code_resumes_and_says_that_it_cannot_be_checked(tmp_path, capsys):
    noisy = {"noise": lambda X: X + np.random.default_rng().normal(size=X.shape)}
    run = partial(pq.grid, {"change": noisy, "learner": {"bayes": GaussianNB()}}, X, Y, cv=2, jobs=1)
    before = run(out=tmp_path / "t.parquet").frame()
    assert run(out=tmp_path / "t.parquet").frame().equals(before)
    assert "change.noise gave other scores each time" in capsys.readouterr().err


def test_a_column_that_becomes_categorical_is_other_data(tmp_path):
    frame = pd.DataFrame({"size": X[:, 0], "kind": X[:, 1].astype(int)})
    run = partial(
        pq.grid, {"learner": {"bayes": GaussianNB()}}, y=Y, cv=2, jobs=1, out=tmp_path / "t.parquet"
    )
    run(frame)
    with pytest.raises(pq.PipequantError, match="the types of the columns of 'data' have changed"):
        run(frame.astype({"kind": "category"}))


def test_a_count_that_an_estimator_keeps_in_the_calling_process_is_no_edit(tmp_path):
    class Counting(GaussianNB):
        fits = 0

        def fit(self, X, y):
            Counting.fits += 1
            return super().fit(X, y)

    for _ in range(3):
        pq.grid({"learner": {"counting": Counting()}}, X, Y, cv=2, jobs=1, out=tmp_path / "t.parquet")
    assert Counting.fits == 2 + 1 + 1


def test_the_check_costs_a_few_fits(tmp_path):
    project = Project(tmp_path)
    project.define(list(range(1, 21)))
    project.grid()
    project.fits()
    project.grid(version=None)
    assert len(project.fits()) == 3


def test_a_damaged_table_is_named_and_force_replaces_it(run):
    path = Path(run.keywords["out"])
    run()
    content = path.read_bytes()
    path.write_bytes(content[:50] + bytes(500) + content[550:])
    with pytest.raises(pq.PipequantError, match=r"is damaged .* --force"):
        run()
    run(force=True)
    assert len(pl.read_parquet(path)) == 4


def compiled(source):
    scope = {"__name__": "mine"}
    exec(source, scope)
    return scope["f"]


def test_a_digest_follows_helpers_and_constants_but_not_comments_or_caches():
    source = "K = 2\nSEEN = {}\ndef g(x): return x * K\ndef f(x):\n    SEEN[x] = 1\n    return g(x)\n"
    digest, called = code_digest(compiled(source)), compiled(f"# a remark\n\n{source}")
    called(1)
    assert code_digest(called) == digest
    assert code_digest(called, with_state=True) != code_digest(compiled(source), with_state=True)
    for old, new in (("K = 2", "K = 3"), ("x * K", "x + K"), ("= 1", "= 0")):
        assert code_digest(compiled(source.replace(old, new))) != digest


def test_state_covers_what_is_reached_through_a_module_of_ones_own():
    function = compiled("def f(): return prompts.SHORT")
    function.__globals__["prompts"] = prompts = ModuleType("prompts")
    digests = set()
    for prompts.SHORT in "ab":
        digests.add(code_digest(function, with_state=True))
    assert len(digests) == 2


def test_rankings_of_the_same_objects_have_different_digests():
    one, other = {"id": 1}, {"id": 2}
    assert code_digest([[one, other], [one, other]]) != code_digest([[one, other], [other, one]])


def test_tensors_and_networks_are_digested_by_their_numbers():
    needs("torch")
    import torch

    layer = torch.nn.Linear(2, 2)
    things = [torch.ones(3), torch.ones(3), torch.zeros(3), layer, deepcopy(layer), torch.nn.Linear(2, 2)]
    digests = list(map(code_digest, things))
    assert list(map(digests.index, digests)) == [0, 0, 2, 3, 3, 5]


VALUES = st.recursive(st.integers(0, 2) | st.text("a\n", max_size=2), st.lists, max_leaves=4)


@given(VALUES, VALUES)
def test_closures_have_equal_digests_only_over_equal_values(one, other):
    def closure(value):
        return lambda: value

    assert (code_digest(closure(one)) == code_digest(closure(other))) == (one == other)
