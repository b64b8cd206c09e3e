"""Whatever happens to a run, each scored row has predictions, and they give that row's scores."""

import shutil

import numpy as np
import pytest
from running_kit import Project, agrees_with_predictions, scores
from sklearn.datasets import load_iris
from sklearn.naive_bayes import GaussianNB

import pipequant as pq


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def test_predictions_follow_retry_prune_and_force(project):
    project.fault("raise-2")
    assert agrees_with_predictions(project.grid())
    project.mend()
    assert agrees_with_predictions(project.grid(retry=True))
    project.define([1, 3])
    assert agrees_with_predictions(project.grid(prune=True))
    project.define([1, 3], offset=0.5)
    assert agrees_with_predictions(project.grid(force=True))
    project.grid(force=True, predictions=False)
    assert [each.name for each in project.folder.glob("t.parquet*")] == ["t.parquet"]


def test_a_table_without_predictions_gains_them_and_keeps_its_scores(project):
    before = scores(project.grid(predictions=0))
    assert agrees_with_predictions(project.grid())
    assert scores(project.out) == before
    project.fits()
    project.grid()
    assert project.fits() == []


def test_rows_of_random_code_are_replaced_when_they_gain_predictions(tmp_path):
    noisy = {"noise": lambda X: X + np.random.default_rng().normal(size=X.shape)}
    arguments = {"change": noisy, "learner": {"bayes": GaussianNB()}}, *load_iris(return_X_y=True)
    pq.grid(*arguments, cv=2, jobs=1, out=tmp_path / "t.parquet")
    shutil.rmtree(tmp_path / "t.parquet.predictions")
    table = pq.grid(*arguments, cv=2, jobs=1, out=tmp_path / "t.parquet")
    assert len(table) == 2 and agrees_with_predictions(table)


def test_a_row_that_fails_when_it_is_computed_again_stays(project):
    before = scores(project.grid(predictions=0))
    project.fault("raise-2")
    assert scores(project.grid()) == before
