"""`grid` from end to end: what its rows mean, and what it refuses."""

import numpy as np
import pytest
from PIL import Image
from running_kit import Project, scores, write_images
from sklearn.datasets import make_classification, make_regression
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, ShuffleSplit
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import pipequant as pq
from pipequant.data.datasets import load_dataset
from pipequant.data.splits import stored_splits
from pipequant.features import Haralick, Pixels
from pipequant.run import forecast

FITTED = {
    "transform": {"pca": [StandardScaler(), PCA(3)]},
    "learner": {"svm": (SVC(), {"C": [0.5, 5.0]}), "linear": LogisticRegression()},
}


def test_losses_equal_those_of_grid_search_on_the_same_splitter():
    X, y = make_regression(60, 5, noise=5, random_state=0)
    model, values = Pipeline([("scale", StandardScaler()), ("ridge", Ridge())]), {"ridge__alpha": [0.1, 10.0]}
    cv = ShuffleSplit(3, random_state=0)
    peer = GridSearchCV(model, values, cv=cv, scoring="neg_mean_squared_error").fit(X, y)
    table = pq.grid(model, X, y, param_grid=values, cv=cv, test_size=0, jobs=1)
    assert table.errors()["error"].to_list() == pytest.approx(-peer.cv_results_["mean_test_score"])
    assert table.frame()["test_loss"].count() == 0
    assert table.live_pipeline.space == table.space


def test_a_search_objects_folds_and_scoring_apply_unless_others_are_given():
    X, y = make_regression(60, 5, noise=5, random_state=0)
    search = GridSearchCV(Ridge(), {"alpha": [1.0]}, cv=3, scoring="explained_variance")
    table = pq.grid(search, X, y, jobs=1)
    assert (len(table), table.metric) == (3, "explained_variance")
    assert len(pq.grid(search, X, y, cv=5, jobs=1)) == 5


def assert_only_test_scores_differ(before, after):
    for old, new in zip(scores(before), scores(after), strict=True):
        assert old["test_loss"] != new["test_loss"]
        assert old["loss"] is not None
        assert all(old[name] == new[name] for name in old if not name.startswith("test_"))


def test_no_test_row_influences_a_validation_loss():
    X, y = make_classification(60, 6, random_state=0)
    before = pq.grid(FITTED, X, y, cv=2, jobs=1)
    X[stored_splits(before.metadata, load_dataset(X, y)).test] *= -100
    assert_only_test_scores_differ(before, pq.grid(FITTED, X, y, cv=2, jobs=1))
    with pytest.raises(pq.PipequantError, match="not what the table was made from"):
        stored_splits(before.metadata, load_dataset(X, y))


def test_no_test_image_influences_a_validation_loss(tmp_path):
    pipeline = {"extraction": {"haralick": Haralick(), "pixels": Pixels(4)}, **FITTED}
    images = write_images(tmp_path, 15)
    before = pq.grid(pipeline, images, cv=2, jobs=1)
    data = load_dataset(images)
    for row in stored_splits(before.metadata, data).test:
        other = np.random.default_rng(row).integers(0, 40, (8, 8), dtype=np.uint8)
        Image.fromarray(other).save(images / data.row_names[row])
    assert_only_test_scores_differ(before, pq.grid(pipeline, images, cv=2, jobs=1))


def test_many_extractors_behind_an_empty_step_each_get_their_own_features(tmp_path):
    from sklearn.metrics import log_loss

    pipeline = {
        "first": {"nothing": "passthrough"},
        "extraction": {"pixels": (Pixels(), {"size": list(range(1, 11))})},
        "learner": {"linear": LogisticRegression()},
    }
    table = pq.grid(pipeline, write_images(tmp_path), cv=2, jobs=2)
    data = load_dataset(tmp_path)
    folds = stored_splits(table.metadata, data).folds
    assert len(table) == 20
    for row in table.frame().rows(named=True):
        train, held = folds[row["fold"]]
        model = table.live_pipeline.fit(row, data.X[train], data.y[train])
        assert row["loss"] == pytest.approx(log_loss(data.y[held], model.predict_proba(data.X[held])))
        assert row["seconds_first"] == 0 < row["seconds_extraction"] < row["seconds"]


def test_a_regressor_takes_folder_names_as_numbers_and_refuses_words(tmp_path):
    pipeline = {"extraction": {"pixels": Pixels(2)}, "learner": {"ridge": Ridge()}}
    with pytest.raises(pq.PipequantError, match=r"regressors, and the target of .* holds 'dark'"):
        pq.grid(pipeline, write_images(tmp_path))
    (tmp_path / "dark").rename(tmp_path / "0.5")
    (tmp_path / "light").rename(tmp_path / "2")
    assert pq.grid(pipeline, tmp_path, cv=2, jobs=1).frame()["loss"].count() == 2


def test_datasets_in_a_dict_go_into_one_table():
    data = {name: make_classification(60, 6, random_state=len(name)) for name in ("one", "three")}
    together = scores(pq.grid(FITTED, data, cv=2, jobs=1))
    assert together[6:] == scores(pq.grid(FITTED, *data["three"], name="three", cv=2, jobs=1))


def test_a_dry_run_counts_what_is_left_and_writes_nothing(tmp_path, cli):
    project = Project(tmp_path)
    result = cli(*project.words("--dry-run"))
    assert "3 configurations, 6 rows, 6 to compute. Estimated time" in result.out
    assert not list(tmp_path.glob("*t.parquet*"))
    project.grid()
    project.define([1, 2, 3, 4])
    before = project.out.read_bytes()
    planned = project.grid(dry_run=True)
    assert (planned.configurations, planned.rows, planned.remaining) == (4, 8, 2)
    assert planned.seconds > 0 and not planned.at_least
    assert project.out.read_bytes() == before


def test_a_dry_run_gives_up_on_a_slow_estimator_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(forecast, "SAMPLE_SECONDS", 0.2)
    project = Project(tmp_path)
    project.define([1])
    project.fault("hang-1")
    assert "more than" in str(project.grid(dry_run=True))


def test_a_dry_run_on_images_extracts_only_a_sample(tmp_path):
    log = tmp_path / "log"

    def mean(image):
        with open(str(log), "a") as file:
            file.write(".")
        return image.mean(axis=0)

    planned = pq.grid(
        {"extraction": {"mean": mean}, **FITTED}, write_images(tmp_path / "x", 20), dry_run=True
    )
    assert planned.remaining == 15 and planned.seconds > 0
    assert 0 < len(log.read_text()) <= 16


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--jobs", "0"], "jobs is 0"),
        (["--timeout", "0"], "timeout is 0"),
        (["--seed", "-1"], "seed is -1"),
        (["--cv", "1"], "2 or more folds"),
        (["--cv", "18"], "rose (20)\n  tulip (20)"),
        (["--name", "a", "--name", "b"], "2 names were given"),
        (["-o", "t.csv"], "Parquet"),
        (["-o", "."], "is a folder"),
    ],
)
def test_bad_options_get_one_message_before_any_work(tmp_path, cli, words, message):
    project = Project(tmp_path)
    result = cli(*project.words(*words))
    assert result.status == 1 and message in result.err
    assert project.fits() == [] and not list(tmp_path.glob("*t.parquet*"))


def test_a_misspelt_keyword_and_two_datasets_of_one_name_are_named(tmp_path):
    project = Project(tmp_path)
    with pytest.raises(pq.PipequantError, match="Did you mean 'timeout'"):
        project.grid(time_out=1)
    with pytest.raises(pq.PipequantError, match="Two datasets are called 'flowers'"):
        project.grid([project.data, project.data])
