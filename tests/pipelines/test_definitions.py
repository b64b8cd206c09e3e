"""Pipelines from files, Python objects and param_grids."""

import json
import subprocess
import sys
from functools import partial

import cloudpickle
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from planning import classes, evaluated, fold_of, unfitted
from scipy.special import expit
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest, chi2, f_classif
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import make_scorer
from sklearn.model_selection import GridSearchCV, KFold, ParameterGrid
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline as Chain
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from pipequant import PipequantError, grid
from pipequant.evaluators import serialization as stored
from pipequant.evaluators.sklearn.definitions.pipeline import Pipeline
from pipequant.evaluators.sklearn.definitions.reading import load_pipeline
from pipequant.features import Haralick, PerImage
from pipequant.space import Range

SVM = '[learner.svm]\nuse = "sklearn.svm.SVC"\n'
BAYES = '[learner.bayes]\nuse = "sklearn.naive_bayes.GaussianNB"\n'


@pytest.fixture
def load(tmp_path):
    def from_text(text):
        path = tmp_path / "pipeline.toml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_pipeline(path)

    return from_text


def values(pipeline):
    return {column: each.range or each.values for column, each in pipeline.space.hyperparameters.items()}


def built(pipeline):
    return [unfitted(pipeline, each) for each in pipeline.configurations()]


def restored(pipeline):
    return Pipeline.from_json(json.loads(json.dumps(pipeline.to_json(), allow_nan=False)))


def test_the_papers_pipeline():
    pipeline = load_pipeline("paper")
    assert (pipeline.size, pipeline.space.regular().size, pipeline.task) == (3348, 2550, "classification")
    assert pipeline.space.naive == {
        "extraction": "inception_v3",
        "transform": "none",
        "learner": "nearest_neighbor",
    }
    extractor = pipeline.first_estimators()[0]
    assert (type(extractor), extractor.distance) == (Haralick, 1)
    assert restored(pipeline).fingerprints == pipeline.fingerprints
    assert '"pipequant.features.Haralick"' in json.dumps(pipeline.to_json())


def test_none_lists_references_and_dictionaries(load):
    pipeline = load("""
        [words.counts]
        use = "sklearn.feature_extraction.text.CountVectorizer"
        ngram_range = [[1, 1], [1, 2]]
        stop_words = { value = ["a", "the"] }
        max_features = [10, "None"]
        [words.counts.then]
        use = "sklearn.feature_selection.SelectKBest"
        k = [1, "all"]
        score_func = { ref = "sklearn.feature_selection.chi2" }
        [learner.logistic]
        use = "sklearn.linear_model.LogisticRegression"
        class_weight = { 0 = 1, 1 = 5 }
    """)
    assert values(pipeline) == {
        "words__counts__ngram_range": ("(1, 1)", "(1, 2)"),
        "words__counts__max_features": (10, None),
        "words__counts__selectkbest__k": ("1", "all"),
    }
    for each in (pipeline, restored(pipeline)):
        (counts, best), learner = built(each)[-1]
        assert (counts.ngram_range, counts.stop_words, counts.max_features) == ((1, 2), ["a", "the"], None)
        assert (best.score_func, best.k, learner.class_weight) == (chi2, "all", {0: 1, 1: 5})
        assert built(each)[0][0][1].k == 1


def test_ranges(load):
    pipeline = load(
        SVM + "C = { low = 0.01, high = 100.0, log = true }\ndegree = { low = 1, high = 5, count = 3 }"
    )
    assert values(pipeline) == {"learner__svm__C": Range(0.01, 100, True), "learner__svm__degree": (1, 3, 5)}
    svm = unfitted(pipeline, {"learner": "svm", "learner__svm__C": 0.37, "learner__svm__degree": 3}, seed=4)[
        0
    ].estimator
    assert (svm.C, svm.degree, svm.random_state) == (0.37, 3, 4)
    with pytest.raises(PipequantError, match="is a range"):
        grid(pipeline, *classes())
    counted = load(SVM + "C = { low = 0.01, high = 100.0, log = true, count = 5 }")
    assert values(counted) == {"learner__svm__C": (0.01, 0.1, 1.0, 10.0, 100.0)}


def test_nested_estimators_on_a_mixed_table(load):
    pipeline = load("""
        [encode.mixed]
        use = "sklearn.compose.ColumnTransformer"
        [encode.mixed.transformers.numbers]
        columns = { dtype_include = "number" }
        use = "sklearn.impute.SimpleImputer"
        strategy = ["mean", "median"]
        then = "sklearn.preprocessing.StandardScaler"
        [encode.mixed.transformers.words]
        columns = ["colour"]
        use = "sklearn.preprocessing.OneHotEncoder"
        [learner.boost]
        use = "sklearn.ensemble.AdaBoostClassifier"
        n_estimators = 3
        estimator = { use = "sklearn.tree.DecisionTreeClassifier", max_depth = [1, 2], random_state = 9 }
    """)
    assert list(values(pipeline)) == [
        "encode__mixed__numbers__strategy",
        "learner__boost__estimator__max_depth",
    ]
    encoder, learner = built(restored(pipeline))[-1]
    assert encoder.transformers[0][1][0].strategy == "median"
    assert (learner.estimator.max_depth, learner.estimator.random_state, learner.random_state) == (2, 9, 0)
    X = pd.DataFrame({"size": [1.0, None, 3.0, 4.0] * 10, "colour": ["red", "blue"] * 20})
    _, rows = evaluated(pipeline, fold_of(X, np.arange(40) % 2))
    assert [row["misclassification"] for row in rows] == [0] * 4


MINE = """
LIMIT = 5
def helper(X, power):
    return X.clip(-LIMIT, LIMIT) ** power
def raised(X, power=1, shift=0):
    return helper(X, power) + shift
"""
USES_MINE = '[first.raised]\nuse = "mine.raised"\npower = [1, 2]\nshift = 1\n' + BAYES


def test_a_module_beside_the_file_travels_to_other_processes(load, tmp_path):
    (tmp_path / "mine.py").write_text(MINE)
    pipeline = load(USES_MINE)
    assert built(pipeline)[1][0].transform(np.array([[3.0]])) == 10
    sent = cloudpickle.dumps(built(pipeline)[1][0].func)
    (tmp_path / "mine.py").unlink()
    code = "import pickle, sys, numpy; print(pickle.load(sys.stdin.buffer)(numpy.array(7), 2))"
    assert (
        subprocess.run([sys.executable, "-c", code], input=sent, capture_output=True).stdout.strip() == b"25"
    )


@pytest.mark.parametrize(
    ("module", "text", "is_same"),
    [
        (MINE, USES_MINE.replace("[1, 2]", "[3, 1, 2]"), True),
        ("# a comment\n" + MINE + "def other(X): return X\n", USES_MINE, True),
        (MINE, USES_MINE.replace("shift = 1", "shift = 2"), False),
        (MINE.replace("LIMIT = 5", "LIMIT = 6"), USES_MINE, False),
        (MINE.replace("** power", "* power"), USES_MINE, False),
    ],
)
def test_fingerprints_follow_the_definition_and_not_the_values(load, tmp_path, module, text, is_same):
    (tmp_path / "mine.py").write_text(MINE)
    before = load(USES_MINE).fingerprints
    (tmp_path / "mine.py").write_text(module)
    after = load(text).fingerprints
    assert (before["first"] == after["first"], before["learner"] == after["learner"]) == (is_same, True)


def test_a_class_of_ones_own_has_the_same_fingerprint_in_another_process(load, tmp_path):
    (tmp_path / "mine.py").write_text(
        "from sklearn.naive_bayes import GaussianNB\n"
        "class Mine(GaussianNB):\n"
        "    words = {'a', 'b', 'c'}\n"
        "    def fit(self, X, y, sample_weight=None):\n"
        "        return super().fit(X, y) if 'a' in {'a', 'z', 'q'} else self\n"
    )
    pipeline = load('[learner.mine]\nuse = "mine.Mine"\n')
    code = f"import sys, {load_pipeline.__module__} as p; print(p.load_pipeline(sys.argv[1]).fingerprints)"
    other = subprocess.run(
        [sys.executable, "-c", code, tmp_path / "pipeline.toml"], capture_output=True, text=True
    )
    assert other.stdout.strip() == str(pipeline.fingerprints)


def test_functions_inside_objects_count_towards_a_digest():
    def scorer(factor):
        return make_scorer(partial(lambda y, predicted, by: by * factor, by=2))

    assert stored.digest(scorer(1)) == stored.digest(scorer(1)) != stored.digest(scorer(2))
    assert stored.decode({"ref": stored.encode(expit)["ref"]}) is expit


def test_a_leading_function_is_applied_to_each_image(load, tmp_path):
    (tmp_path / "mine.py").write_text(MINE)
    wrapped = load(USES_MINE).for_images()
    named = load(
        USES_MINE.replace('"mine.raised"', '"pipequant.features.PerImage"\nfunc = { ref = "mine.raised" }')
    )
    for pipeline in (wrapped, named):
        extractor = built(pipeline)[1][0]
        assert (type(extractor), extractor.kw_args) == (PerImage, {"power": 2, "shift": 1})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_files_as_editors_save_them(load, encoding, ending):
    text = '# Größe in µm\n[learner."größe"]\nuse = "sklearn.svm.SVC"\nC = [1, 2]\n'
    assert values(load(text.replace("\n", ending).encode(encoding))) == {"learner__größe__C": (1, 2)}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SVM.replace("SVC", "SVCC"), r"\[learner.svm\].*Did you mean 'SVC'"),
        (SVM.replace("sklearn.svm", "sklearn.smv"), "Did you mean 'svm'"),
        (SVM.replace("sklearn.svm", "sklaern.svm"), "No module named 'sklaern'"),
        (SVM.replace("sklearn.svm", "sklearn.tree"), "Unknown name in sklearn.tree: 'SVC'"),
        (SVM.replace("sklearn.svm.", ""), "Give a full name"),
        (SVM + "gama = [1]", "Did you mean 'gamma'"),
        (SVM + "before = { use = 'sklearn.preprocessing.MinMaxScaler', feature_range = [0, 2] }", "pairs"),
        (SVM + "C =\N{NO-BREAK SPACE}1", "no-break spaces"),
        (SVM + "niave = true", "Did you mean 'naive'"),
        (SVM + "naive = 'yes'", "true or false"),
        (SVM + "naive = true", "no regular algorithm"),
        (SVM + "C = []", "0 values"),
        (SVM + "C = { low = 2, high = 1 }", "`low` below `high`"),
        (SVM + "C = { low = 1, high = 2, cuont = 3 }", "Did you mean 'count'"),
        (SVM + "C = { low = 1, high = 2, count = 10000000000 }", "whole number from 2"),
        (SVM + "shrinking = [True]", "not valid TOML.*line 3"),
        (SVM + "before = { use = 'sklearn.decomposition.PCA', whitten = true }", "Did you mean 'whiten'"),
        (SVM + "[scale.standard]\nuse = 'sklearn.preprocessing.StandardScaler'", "put the learners last"),
        (SVM + "[learner.ridge]\nuse = 'sklearn.linear_model.Ridge'", "mixes classification"),
        ("[first.f]\nuse = 'numpy.nan_to_num'\nposinff = 1\n" + SVM, "Did you mean 'posinf'"),
        (
            "[first.f]\nuse = 'sklearn.preprocessing.power_transform'\nmethod = 'x'\n[last.f]\nuse = 'passthrough'",
            "Put the learners last",
        ),
        ("[first.none]\nuse = 'passthrough'\nk = 1\n" + SVM, "no parameters"),
        ("[learner.bag]\nuse = 'sklearn.multiclass.OneVsRestClassifier'", "missing 1 required"),
        ("[learner.odd]\nuse = 'pathlib.Path'", "not an estimator"),
        ("[learner]\nuse = 'sklearn.svm.SVC'", r"\[learner.NAME\]"),
        ("[learner.svm]\nC = 1", "`use` is missing"),
        ("title = 'mine'\n" + SVM, "title"),
        ("", "no steps"),
        (b"\x89PNG\r\n\x1a\n\x00\x81\x8d", "not valid TOML"),
    ],
)
def test_mistakes_are_named_before_any_work(load, text, message):
    with pytest.raises(PipequantError, match=message):
        load(text)


def test_an_estimator_that_cannot_be_cloned_is_named():
    class Forgetful(GaussianNB):
        def __init__(self, depth=1):
            self.depth = depth + 1

    with pytest.raises(PipequantError, match=r"\[learner.mine\]: RuntimeError: Cannot clone"):
        load_pipeline({"learner": {"mine": Forgetful()}})


def test_an_unknown_pipeline_is_named():
    with pytest.raises(PipequantError, match="Did you mean 'paper'"):
        load_pipeline("papr")


def test_a_grid_past_the_limit_is_refused():
    pipeline = load_pipeline(
        {"learner": {"svm": (SVC(), {name: range(1, 200) for name in ("C", "gamma", "tol")})}}
    )
    with pytest.raises(PipequantError, match="7,880,599 configurations, and the limit is 1,000,000"):
        grid(pipeline, *classes())


@pytest.fixture
def chain():
    return Chain(
        [("scale", StandardScaler()), ("reduce", "passthrough"), ("learn", LogisticRegression(C=1.0))]
    )


GRIDS = [
    {"reduce": [PCA()], "reduce__n_components": [2, 3], "learn__C": np.array([0.1, 1.0])},
    {"reduce": [SelectKBest()], "reduce__score_func": [f_classif], "reduce__k": [2], "learn": [GaussianNB()]},
    {"reduce": [PCA(), PCA(whiten=True)], "reduce__n_components": [3], "learn__fit_intercept": [True, False]},
]


def test_a_list_of_param_grids_scores_as_in_grid_search(chain):
    X, y = classes()
    fold = fold_of(X, y)
    pipeline, rows = evaluated((chain, GRIDS), fold)
    search = GridSearchCV(chain, GRIDS, scoring="neg_log_loss", cv=[(np.arange(72), np.arange(72, 96))]).fit(
        X, y
    )
    assert pipeline.size == len(ParameterGrid(GRIDS)) - 1  # one is named twice
    assert [each.name for each in pipeline.space.step("reduce").algorithms] == ["pca", "selectkbest", "pca_2"]
    assert {round(row["loss"], 10) for row in rows} == set((-search.cv_results_["mean_test_score"]).round(10))
    assert load_pipeline(search).fingerprints == pipeline.fingerprints
    assert not hasattr(chain[0], "mean_")


def test_naive_algorithms_by_name_or_as_estimators_join_every_param_grid(chain):
    naive = {"reduce": "passthrough", "learn": KNeighborsClassifier(1)}
    pipeline = load_pipeline(chain, param_grid=GRIDS[:2], naive=naive)
    assert pipeline.space.naive == {"reduce": "passthrough", "learn": "kneighborsclassifier"}
    assert pipeline.size == 3 * 3 + 2 * 2 - 1
    for wanted in ("gaussiannb", GaussianNB(), GaussianNB):
        assert load_pipeline(chain, param_grid=GRIDS, naive={"learn": wanted}).space.naive == {
            "learn": "gaussiannb"
        }


@pytest.mark.parametrize(
    ("param_grid", "naive", "message"),
    [
        ({"lern__C": [1]}, None, "Did you mean 'learn'"),
        ({"learn__CC": [1]}, None, "Invalid parameter 'CC'.*Valid parameters are: .'C'"),
        ({"learn__C": 1}, None, "Give a list"),
        ({"reduce__k": [1]}, None, "'passthrough' has no parameter"),
        ({"learn": [SVC(), Ridge()]}, None, "mixes"),
        ({}, {"redcue": "passthrough"}, "Did you mean 'reduce'"),
        ({"reduce": [PCA(), None]}, {"reduce": "pcaa"}, "Did you mean 'pca'"),
    ],
)
def test_mistakes_in_a_param_grid(chain, param_grid, naive, message):
    with pytest.raises(PipequantError, match=message):
        load_pipeline(chain, param_grid=param_grid, naive=naive)


def test_python_objects_and_their_stored_form():
    columns = make_column_transformer((StandardScaler(), make_column_selector(dtype_include=np.number)))
    steps = {
        "first": {
            "twice": lambda X: 2 * X,
            "thrice": lambda X: 3 * X,
            "columns": columns.set_output(transform="pandas"),
        },
        "learner": {"tuned": GridSearchCV(GaussianNB(), {"var_smoothing": np.array([1.0])}, cv=KFold(2))},
    }
    pipeline = load_pipeline(steps)
    assert len(set(pipeline.fingerprints["first"].values())) == 3
    frame = pd.DataFrame({"a": [1.0, 3.0]})
    assert [model[0].fit_transform(frame).iloc[1, 0] for model in built(pipeline)] == [6, 9, 1]
    [model] = built(restored(load_pipeline(steps | {"first": columns})))
    assert model[0].fit_transform(frame).iloc[1, 0] == 1


@given(
    st.recursive(
        st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
        lambda inner: st.lists(inner) | st.tuples(inner) | st.dictionaries(st.integers() | st.text(), inner),
        max_leaves=6,
    )
)
def test_values_survive_json(value):
    assert repr(stored.decode(json.loads(json.dumps(stored.encode(value), allow_nan=False)))) == repr(value)
