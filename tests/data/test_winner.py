import copy
import io
import pickle
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pictures import class_folders, picture, save
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_classification
from sklearn.decomposition import PCA
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OrdinalEncoder

import pipequant as pq
from pipequant import PipequantError
from pipequant.analysis.predictions.selection import choose
from pipequant.features import Pixels, Tidy
from pipequant.space import describe
from pipequant.table.reading import open_frame

X, y = make_classification(80, 6, random_state=0)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    steps = {
        "reduce": {"pca": (PCA(), {"n_components": [1, 4]}), "none": "passthrough"},
        "learner": {
            "logistic": (LogisticRegression(), {"C": [0.01, 1.0]}),
            "forest": (RandomForestClassifier(5), {"max_depth": [2, None]}),
            "prior": DummyClassifier(),
        },
    }
    path = tmp_path_factory.mktemp("winner") / "t.parquet"
    pq.grid(steps, X, y, naive={"reduce": "none", "learner": "prior"}, cv=3, seed=5, jobs=1, out=path)
    return path


def test_the_winner_is_what_grid_search_refits(tmp_path):
    model = Pipeline([("reduce", PCA()), ("learner", LogisticRegression())])
    values = {"reduce__n_components": [1, 2, 5], "learner__C": [0.01, 1.0, 100.0]}
    pq.grid(model, X, y, param_grid=values, cv=KFold(3), test_size=0, jobs=1, out=tmp_path / "t.parquet")
    peer = GridSearchCV(model, values, cv=KFold(3), scoring="neg_log_loss").fit(X, y)
    winner = pickle.loads(pickle.dumps(pq.best(tmp_path / "t.parquet", X, y)))
    assert type(winner) is Pipeline
    assert winner.predict_proba(X) == pytest.approx(peer.predict_proba(X))


def test_a_named_configuration_is_fitted_with_the_runs_seed(saved):
    found = pq.best(saved, X, y, configuration={"reduce": "none", "max_depth": None})
    assert np.array_equal(
        found.predict_proba(X), RandomForestClassifier(5, random_state=5).fit(X, y).predict_proba(X)
    )


def test_every_configuration_is_found_by_its_printed_name(saved):
    table = pq.open_table(saved)
    for row in table.errors().iter_rows(named=True):
        assert choose(table, describe(table.steps, row)) == row


@pytest.mark.parametrize(
    "named", ["logistic", "learner=logistic", {"learner": "LOGISTIC"}, {"logistic.C": "1"}]
)
def test_what_a_name_leaves_open_is_the_best_choice(saved, named):
    table = pq.open_table(saved)
    assert choose(table, named)["error"] == table.errors().filter(learner="logistic")["error"].min()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"configuration": "pca/logstic"}, "Did you mean 'logistic'"),
        ({"configuration": {"C": 7}}, r"0\.01, 1\.0"),
        ({"configuration": {"depth": 2}}, "Unknown step or hyperparameter"),
        ({"configuration": {"learner": "forest", "C": 1}}, "can't have both"),
        ({"metric": "test_loss"}, "validation scores alone"),
        ({"pipeline": {"other": LogisticRegression()}}, "has the steps other"),
    ],
)
def test_a_wrong_choice_is_refused_with_its_cause(saved, options, cause):
    with pytest.raises(PipequantError, match=cause):
        pq.best(saved, X, y, **options)


def instance(name, **parameters):
    return {"use": {"ref": name}, "parameters": parameters}


@pytest.mark.parametrize(
    "estimator",
    [
        instance("planted.Transformer"),
        instance("sklearn.preprocessing.FunctionTransformer", func={"ref": "planted.run"}),
        instance(
            "sklearn.preprocessing.FunctionTransformer", func={"partial": [{"ref": "builtins.print"}, [], {}]}
        ),
        instance("sklearn.preprocessing.FunctionTransformer", func={"ref": "numpy.load"}),
        instance("sklearn.preprocessing.FunctionTransformer", func={"ref": "sklearn.base.warnings.warn"}),
        instance("sklearn.preprocessing.FunctionTransformer", func={"ref": "sklearn.datasets.load_files"}),
        instance("sklearn.pipeline.Pipeline", steps=[], memory="somewhere"),
        instance("pipequant.features.Pixels", trust_remote_code=True),
    ],
)
def test_a_table_cannot_name_code_to_run(saved, tmp_path, monkeypatch, estimator):
    (tmp_path / "planted.py").write_text("def run(X): return X")
    monkeypatch.syspath_prepend(tmp_path)
    table = pq.open_table(saved)
    stored = copy.deepcopy(table.metadata.pipeline) | {"modules": str(tmp_path)}
    stored["steps"][0]["algorithms"][0]["estimator"] = estimator
    altered = open_frame(table.frame(), replace(table.metadata, pipeline=stored))
    with pytest.raises(PipequantError, match=r"no table can run code.*--pipeline"):
        pq.best(altered, X, y)
    assert "planted" not in sys.modules
    assert pq.best(altered, X, y, configuration="none/logistic").score(X, y) > 0.8


def test_own_code_works_from_the_returned_table_or_with_the_pipeline(tmp_path):
    steps = {"bend": {"halve": lambda X: X / 2}, "learner": {"logistic": LogisticRegression()}}
    table = pq.grid(steps, X, y, cv=2, jobs=1, out=tmp_path / "t.parquet")
    expected = LogisticRegression().fit(X / 2, y).predict_proba(X / 2)
    assert pq.best(table, X, y, metric="brier").predict_proba(X) == pytest.approx(expected)
    assert pq.best(tmp_path / "t.parquet", X, y, pipeline=steps).predict_proba(X) == pytest.approx(expected)
    with pytest.raises(PipequantError, match="pipeline="):
        pq.best(tmp_path / "t.parquet", X, y)


def test_the_data_picks_its_dataset_out_of_several():
    rows = np.arange(40.0)[:, None]
    data = {"line": (rows, rows[:, 0] * 2), "noise": (rows, np.arange(40) % 2 * 1.0)}
    table = pq.grid(
        {"learner": {"ridge": (Ridge(), {"alpha": [0.1, 1e9]})}}, data, cv=KFold(4), test_size=0, jobs=1
    )
    assert [pq.best(table, *each)[-1].alpha for each in data.values()] == [0.1, 1e9]
    assert pq.predict(table, data["line"], [[50.0]]).to_dicts() == [
        {"name": "row 0", "prediction": pytest.approx(100, 0.01)}
    ]
    with pytest.raises(PipequantError, match="--dataset"):
        pq.best(table, rows, rows[:, 0])
    with pytest.raises(PipequantError, match="same features"):
        pq.predict(table, data["line"], [[1.0, 2.0]])


def test_new_deep_images_get_the_training_scale(tmp_path, cli):
    for label, factor in (("bright", 16), ("dim", 2)):
        for seed in range(8):
            save(picture(seed).astype(np.uint16) * factor, tmp_path / f"cells/{label}/{seed}.png")
    steps = {"extraction": Pixels(2), "learner": LogisticRegression(C=100)}
    pq.grid(steps, tmp_path / "cells", cv=2, jobs=1, out=tmp_path / "t.parquet")
    new = [save(picture(seed).astype(np.uint16) * 2, tmp_path / f"new/{seed}.tif") for seed in (50, 51)]
    for given in ([tmp_path / "new"], new):
        done = cli("predict", tmp_path / "t.parquet", tmp_path / "cells", *given, "--format", "csv")
        assert pl.read_csv(io.StringIO(done.out)).select("name", "prediction").rows() == [
            (str(each), "dim") for each in new
        ]
    assert pq.best(tmp_path / "t.parquet", tmp_path / "cells").predict(new).tolist() == ["dim", "dim"]


def test_a_deep_image_is_refused_by_a_model_of_8_bit_ones(tmp_path):
    folder = class_folders(tmp_path / "cells", 5)
    table = pq.grid({"extraction": Pixels(24), "learner": LogisticRegression()}, folder, cv=2, jobs=1)
    assert pq.predict(table, folder, [picture(9, width=4)])["prediction"].to_list() == ["wide"]
    with pytest.raises(PipequantError, match="deeper than 8 bits"):
        pq.predict(table, folder, [picture(9).astype(np.uint16) * 16])


def test_new_rows_are_matched_to_the_training_columns(tmp_path, cli):
    grade = ["1", "2", "x", "2"] * 10
    data = pd.DataFrame({"grade": grade, "size": np.arange(40.0) % 7, "ward": np.arange(40) // 4})
    data.assign(outcome=np.where(data.grade == "2", "pass", "fail")).to_csv(tmp_path / "old.csv", index=False)
    steps = {
        "encode": {"codes": [Tidy(), make_column_transformer((OrdinalEncoder(), ["grade"]))]},
        "learner": RandomForestClassifier(5),
    }
    pq.grid(
        steps, tmp_path / "old.csv", target="outcome", groups="ward", cv=2, jobs=1, out=tmp_path / "t.parquet"
    )

    def predicted(text):
        (tmp_path / "new.csv").write_text(text)
        return cli(
            "predict", tmp_path / "t.parquet", tmp_path / "old.csv", tmp_path / "new.csv", "--format", "json"
        )

    done = predicted("Size;comment;GRADE\n;a;2\n1,5;b;1\n")
    assert pl.read_json(io.StringIO(done.out))["prediction"].to_list() == ["pass", "fail"]
    assert "'grade'" in predicted("size,grad\n1,2\n").err.splitlines()[-1]
    assert "should be numbers" in predicted("size,grade\nbig,2\n").err


def test_new_texts_come_as_strings_files_or_a_table(tmp_path):
    data = pd.DataFrame(
        {
            "body": [f"the {word} number {n}" for n in range(10) for word in ("cat", "dog")],
            "label": ["meow", "woof"] * 10,
        }
    )
    table = pq.grid({"count": CountVectorizer(), "learner": LogisticRegression()}, data, cv=2, jobs=1)
    (tmp_path / "a.txt").write_text("a dog")
    for new in (
        "a dog",
        ["a dog"],
        tmp_path,
        tmp_path / "a.txt",
        pd.DataFrame({"cat": ["cat"], "body": ["a dog"]}),
    ):
        assert pq.predict(table, data, new)["prediction"].to_list() == ["woof"]
