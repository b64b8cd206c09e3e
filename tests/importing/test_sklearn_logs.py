import warnings

import numpy as np
import pandas as pd
import pytest
from logs import ec, imported, outline, said, shape
from scipy.stats import loguniform
from sklearn.compose import ColumnTransformer
from sklearn.datasets import make_classification
from sklearn.decomposition import PCA
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.feature_selection import SelectKBest, f_classif, mutual_info_classif
from sklearn.impute import SimpleImputer
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import (
    GridSearchCV,
    HalvingGridSearchCV,
    RandomizedSearchCV,
    RepeatedKFold,
    ShuffleSplit,
    TimeSeriesSplit,
)
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import pipequant as pq

X, Y = make_classification(120, 6, n_informative=4, random_state=0)


@pytest.fixture(scope="module")
def swapped():
    pipeline = Pipeline([("scale", StandardScaler()), ("clf", SVC())])
    scale = [StandardScaler(), "passthrough", None]
    long = DecisionTreeClassifier(
        random_state=0, min_samples_leaf=2, min_samples_split=3, class_weight="balanced"
    )
    grid = [
        {"scale": scale, "clf": [SVC(kernel="linear"), SVC(kernel="poly")], "clf__C": [0.01, 1]},
        {"scale": scale, "clf": [long], "clf__max_depth": [1, None], "clf__max_features": [1, 1.0]},
    ]
    return GridSearchCV(pipeline, grid, cv=2).fit(X, Y)


def forms(search, folder):
    frame = pd.DataFrame(search.cv_results_)
    frame.to_csv(folder / "plain.csv")
    frame.to_csv(folder / "local.csv", sep=";", decimal=",", encoding="utf-8-sig", index=False)
    frame.to_excel(folder / "book.xlsx", engine="xlsxwriter", startrow=2)
    frame.filter(regex="^(?!param_)").to_csv(folder / "params.csv")
    files = [folder / name for name in ("plain.csv", "local.csv", "book.xlsx", "params.csv")]
    return [search, search.cv_results_, frame, pd.read_csv(files[0]), *files]


def test_swapped_steps_in_every_form(swapped, tmp_path):
    scores = pd.DataFrame(
        {
            "score": swapped.cv_results_["mean_test_score"],
            "clf": [id(each["clf"]) for each in swapped.cv_results_["params"]],
        }
    )
    expected = swapped.best_score_ - scores.groupby("clf")["score"].max().mean()
    assert expected > 0
    for source in forms(swapped, tmp_path):
        table = pq.import_results(source)
        assert table.space.step_names == ["scale", "clf"]
        assert shape(table) == {
            "scale": {"None": {}, "StandardScaler": {}, "passthrough": {}},
            "clf": {
                "DecisionTreeClassifier": {"max_depth": (1, None), "max_features": ("1", "1.0")},
                "SVC(kernel='linear')": {"C": (0.01, 1.0)},
                "SVC(kernel='poly')": {"C": (0.01, 1.0)},
            },
        }
        assert (len(table), table.metric, table.maximize) == (48, "score", True)
        assert ec(table)["clf", None, None] == pytest.approx(expected)


def test_ec_takes_a_search_directly(swapped):
    assert ec(swapped) == ec(pq.import_results(swapped))


def test_nested_step_names_and_functions(tmp_path):
    numbers = Pipeline([("fill", SimpleImputer()), ("reduce", PCA())])
    pipeline = Pipeline(
        [("prep", ColumnTransformer([("num", numbers, [0, 1, 2]), ("rest", "drop", [3])])),
         ("pick", SelectKBest(k=1)), ("ridge", RidgeClassifier())]
    )  # fmt: skip
    grid = {
        "prep__num__fill__strategy": ["mean", "median"],
        "prep__rest": ["drop", StandardScaler()],
        "pick__score_func": [f_classif, mutual_info_classif],
    }
    search = GridSearchCV(pipeline, grid, cv=2, refit=False).fit(X, Y)
    assert shape(pq.import_results(forms(search, tmp_path)[4])) == {
        "prep.num.fill": {"fill": {"strategy": ("mean", "median")}},
        "prep.rest": {"StandardScaler": {}, "drop": {}},
        "pick": {"pick": {"score_func": ("f_classif", "mutual_info_classif")}},
    }
    live = pq.import_results(search)
    assert live.space.step_names[-1] == "pick" and "SelectKBest" in shape(live)["pick"]


def test_a_parameter_that_others_depend_on_is_a_step():
    grid = [{"kernel": ["linear"], "C": [1, 2]}, {"kernel": ["rbf"], "C": [1, 2], "gamma": [0.1, "scale"]}]
    table = pq.import_results(GridSearchCV(SVC(), grid, cv=2).fit(X, Y))
    assert shape(table) == {
        "kernel": {"linear": {"C": (1, 2)}, "rbf": {"C": (1, 2), "gamma": ("0.1", "scale")}}
    }


def test_several_metrics(tmp_path):
    search = GridSearchCV(
        DecisionTreeClassifier(random_state=0), {"max_depth": [1, 2]}, cv=2, refit="MSE",
        scoring={"F1": "f1", "MSE": "neg_mean_squared_error"}, return_train_score=True,
    ).fit(X, Y)  # fmt: skip
    live = pq.import_results(search)
    assert live.metric == "MSE" and live.errors()["error"].min() == pytest.approx(-search.best_score_)
    assert live.frame()["loss"].min() > 0
    file = forms(search, tmp_path)[4]
    with pytest.raises(pq.PipequantError, match=r"(?s)F1 .*MSE .*metric=___"):
        pq.import_results(file)
    by_f1 = pq.import_results(file, metric="mean_test_F1")
    assert by_f1.errors()["error"].min() == pytest.approx(-search.cv_results_["mean_test_F1"].max())
    assert pq.open_table(live, metric="F1").errors()["error"].equals(by_f1.errors()["error"])


def test_a_random_search_is_binned(tmp_path):
    search = RandomizedSearchCV(
        RidgeClassifier(), {"alpha": loguniform(1e-2, 1e5)}, n_iter=18, cv=2, random_state=0
    )
    for source in forms(search.fit(X, Y), tmp_path)[::4]:
        table = pq.import_results(source)
        assert len(table.errors()) == 3 and "in the bins" in said(table)
        assert table.errors()["error"].min() == pytest.approx(-search.best_score_)


def test_halving_compares_at_one_budget(tmp_path):
    grid = [
        {"clf": [SVC()], "clf__C": [1, 2, 4, 8, 16]},
        {"clf": [DecisionTreeClassifier(random_state=0)], "clf__min_samples_leaf": [20, 60, 70]},
    ]
    search = HalvingGridSearchCV(
        Pipeline([("clf", SVC())]), grid, cv=2, factor=2, min_resources=15, random_state=0
    )
    search.fit(X, Y)
    results = pd.DataFrame(getattr(search, "all_cv_results_", search.cv_results_))  # apart since 1.10
    results.to_csv(tmp_path / "rounds.csv", index=False)
    largest = results.dropna(subset="param_clf__min_samples_leaf")["n_resources"].max()
    assert largest < results["n_resources"].max()
    for source in (search, tmp_path / "rounds.csv"):
        table = pq.import_results(source)
        assert set(table.frame()["budget"]) == {largest} and f"Budget: {largest} " in said(table)
    last = pq.import_results(search, budget=results["n_resources"].max())
    assert set(shape(last)["clf"]) == {"SVC"}


def test_failed_fits_are_counted_and_never_win():
    with warnings.catch_warnings(action="ignore"):
        search = GridSearchCV(RidgeClassifier(), {"alpha": [-1.0, 1.0, 1e4]}, cv=2).fit(X, Y)
    table = pq.import_results(search)
    scores = search.cv_results_["mean_test_score"]
    row = pq.ec(table, level="hyperparameter", uncertainty=False).row(0, named=True)
    assert (row["failed"], row["ec"]) == (1, pytest.approx(np.nanmax(scores) - np.nanmean(scores)))


def test_an_unfitted_search_is_refused():
    with pytest.raises(pq.PipequantError, match="Call its `fit`"):
        pq.import_results(GridSearchCV(SVC(), {"C": [1]}))


def test_stale_values_addresses_and_broken_lines(tmp_path):
    table = imported(
        tmp_path,
        """
param_clf,param_clf__C,param_clf__base__depth,mean_test_score
"SVC(C=10,
    random_state=1)",1,,0.1
"SVC(C=1, random_state=1)",10,,0.2
"Boost(base=Tree(depth=2), seed=RandomState(MT19937) at 0x7F01)",,1.0,0.3
"Boost(base=Tree(depth=1), seed=RandomState(MT19937) at 0x7F02)",,2.0,0.4
<mine.Net object at 0x7f10>,1,,0.5
<mine.Net object at 0x7f20>,10,,0.6
""",
    )
    assert shape(table) == {
        "clf": {"Boost": {"base__depth": (1, 2)}, "Net": {"C": (1, 10)}, "SVC": {"C": (1, 10)}}
    }


def test_objects_that_differ_only_by_address_stay_apart(tmp_path):
    rows = [f"<mine.Net object at 0x{address}>,{c},0.{address}{c}" for address in (1, 2) for c in (1, 2)]
    table = imported(tmp_path, "\n".join(["param_clf,param_clf__C,mean_test_score", *rows]))
    assert outline(table) == {"clf": {"Net#1": {"C"}, "Net#2": {"C"}}}


def test_without_params_a_blank_is_none_only_where_the_parameter_is_in_use(tmp_path):
    table = imported(
        tmp_path,
        """
param_clf,param_clf__max_depth,param_pca,mean_test_score
Forest(),,PCA(),0.9
Forest(),3.0,PCA(),0.7
SVC(),,PCA(),0.6
Forest(),,,0.8
Forest(),3.0,,0.5
SVC(),,,0.4
""",
    )
    assert shape(table) == {
        "pca": {"None": {}, "PCA": {}},
        "clf": {"Forest": {"max_depth": (3, None)}, "SVC": {}},
    }


def test_a_repr_is_never_evaluated(tmp_path):
    marker = tmp_path / "ran"
    code = f"Model(x=open('{marker}', 'w'))"
    table = imported(
        tmp_path, f"params,mean_test_score\n\"{{'clf': {code}}}\",0.5\n\"{{'clf': SVC()}}\",0.6\n"
    )
    assert set(shape(table)["clf"]) == {"Model", "SVC"} and not marker.exists()


def test_stacked_searches_keep_the_column_that_tells_them_apart(tmp_path):
    rows = [
        f"{c},{cleaning},{data},0.{c}{len(cleaning)}"
        for c in (1, 2)
        for cleaning in ("raw", "full")
        for data in "ab"
    ]
    text = "\n".join(["param_C,cleaning,dataset,mean_test_score", *rows])
    with pytest.raises(pq.PipequantError, match="stand for: cleaning"):
        imported(tmp_path, text)
    table = imported(tmp_path, text, hyperparameters="cleaning")
    assert table.datasets == ["a", "b"] and outline(table) == {"model": {"model": {"C", "cleaning"}}}


def test_steps_without_a_column_can_be_put_in_order(tmp_path):
    text = "param_a__x,param_b__c__y,mean_test_score\n1,1,0.1\n1,2,0.2\n2,1,0.3\n2,2,0.4\n"
    assert "order of the steps" in said(imported(tmp_path, text))
    assert imported(tmp_path, text, steps=["b.c", "a"]).space.step_names == ["b.c", "a"]


@pytest.mark.parametrize(
    ("splitter", "kind"),
    [
        (RepeatedKFold(n_splits=3, n_repeats=2, random_state=0), "cross_validation"),
        (ShuffleSplit(2, test_size=0.25, random_state=0), "cross_validation"),
        (TimeSeriesSplit(3), "time_series"),
    ],
)
def test_a_search_says_what_its_folds_are(splitter, kind):
    search = GridSearchCV(RidgeClassifier(), {"alpha": [1, 2]}, cv=splitter).fit(X, Y)
    training, validation = np.sum([list(map(len, split)) for split in splitter.split(X)], axis=0)
    facts = pq.import_results(search).metadata.facts("data")
    assert (facts.fold_kind, facts.validation_to_training) == (kind, pytest.approx(validation / training))
    saved = pq.import_results(search.cv_results_).metadata.facts("data")
    assert (saved.fold_kind, saved.validation_to_training) == ("cross_validation", None)
