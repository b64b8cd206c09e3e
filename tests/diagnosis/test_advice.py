"""Advice, pasted as it is printed, and the same wherever it is shown."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import make_scorer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC, SVR

import pipequant as pq
from pipequant.analysis.advice.extensions import _beyond, _further_values, advised, new_learners
from pipequant.analysis.advice.items import read_tried
from pipequant.analysis.advice.lines import lines
from pipequant.analysis.summary import summary
from pipequant.features import Numbers

RUN = {"cv": 2, "jobs": 1, "predictions": 0}
X = np.random.default_rng(0).uniform(-2, 2, (150, 2))
PARABOLA = 1000 * (X[:, 0] ** 2 + X[:, 1] / 2)


def least(table):
    return table.errors()["error"].min()


def pasted(table, hyperparameter=None, kind=None):
    """The lines of one extension, whatever its rank."""
    tried = read_tried(table)
    found = [*advised(tried, {}), *(extension for _, extension in _further_values(tried))]
    return lines(next(e for e in found if e.kind == kind and (kind or hyperparameter in e.values)), tried)


def test_a_file_takes_each_learner_and_a_further_value_and_its_table_resumes(tmp_path):
    file, out = tmp_path / "p.toml", tmp_path / "t.parquet"
    file.write_text('[learner."my line"]\nuse = "sklearn.linear_model.Ridge"\nalpha = [1000, 1e4]\n')
    table = pq.grid(file, X, PARABOLA, out=out, **RUN)
    before, wider = least(table), pasted(table, "alpha")
    assert wider == '# In p.toml, under [learner."my line"], set:\nalpha = [100.0, 1000, 10000.0]'
    added = [pasted(table, kind=each) for each in ("boosting", "random_forest", "svm")]
    file.write_text("\n".join([file.read_text().replace("alpha = [1000, 1e4]", wider), *added]))
    errors = pq.grid(file, X, PARABOLA, out=out, **RUN).errors()
    assert len(errors) == 6
    assert errors.filter(learner="my line")["error"].min() < before
    assert (errors["error"] < before / 3).sum() == 3


def test_a_built_in_pipeline_is_copied_first(cli):
    table = pq.open_table("suite-classification", dataset="sonar")
    table.metadata.pipeline.update(name="tabular", form="built-in")
    tried = read_tried(table)
    copy = lines(advised(tried, {})[0], tried).splitlines()[0]
    _, *command, _, file = shlex.split(copy.partition(": ")[2])
    assert file == "my-tabular.toml" and "[learner.boosting]" in cli(*command).out


def test_a_dictionary_takes_a_learner_and_a_further_value():
    steps = {"learner": {"svr": {"before": StandardScaler(), "use": SVR(), "C": [0.1, 1.0]}}}
    table = pq.grid(steps, X, PARABOLA / 1000, **RUN)
    steps["learner"]["svr"] |= eval("{" + pasted(table, "C") + "}")
    steps["learner"] |= eval("{" + pasted(table, kind="linear") + "}")
    wider = pq.grid(steps, X, PARABOLA / 1000, **RUN)
    assert wider.errors()["error"].count() == 4 and least(wider) < least(table)


@pytest.mark.parametrize("is_bare", [False, True])
def test_a_param_grid_takes_them_after_sparse_output_too(tmp_path, is_bare):
    frame = pd.DataFrame(X.round(1).astype(str), columns=["a", "b"])
    encoder = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["a", "b"]))
    own = {
        "pipeline": Pipeline([("encode", encoder), ("model", make_pipeline(Ridge()))]),
        "param_grid": {"model__ridge__alpha": [100, 1000], "encode__sparse_threshold": [0.9, 1.0]},
    }
    own = {"pipeline": Ridge(), "param_grid": {"alpha": [100, 1000]}} if is_bare else own

    def grid():
        data, out = X if is_bare else frame, tmp_path / "t.parquet"
        return pq.grid(own["pipeline"], data, PARABOLA, param_grid=own["param_grid"], out=out, **RUN)

    table = grid()
    before, wider = table.errors(), pasted(table, "alpha" if is_bare else "ridge__alpha")
    learners = [pasted(table, kind=each) for each in ("svm", "boosting")]
    own["param_grid"] |= eval("{" + wider + "}")
    exec("\n".join(learners), own)
    after = grid().errors()
    assert after["error"].count() == 2.5 * len(before) and after["error"].min() < 0.7 * before["error"].min()


def test_ec_the_diagnosis_and_its_measure_agree_with_what_the_lines_give():
    y = abs(X[:, 0]) > 1
    steps = {"learner": {"logistic": (LogisticRegression(), {"C": [0.1, 1.0]})}}
    table = pq.grid(steps, X, y, **RUN)
    assert summary(table).next[0] == pq.diagnose(table).advice["advice"][0]
    first = pq.diagnose(table, X, y, jobs=1).advice.row(0, named=True)
    steps["learner"] |= eval("{" + first["how"] + "}")
    assert 1 - least(pq.grid(steps, X, y, **RUN)) / least(table) == pytest.approx(first["gain"])


@pytest.mark.parametrize(
    ("learner", "why"),
    [
        (SVC(C=10), "no scaler"),
        (LogisticRegression(), "nothing of the kind"),
        (make_pipeline(StandardScaler(), SVC(C=10)), None),
    ],
)
def test_a_kind_counts_as_tried_only_with_the_scaler_that_it_needs(learner, why):
    tried = read_tried(pq.grid(learner, X[:40], X[:40, 0] > 0, **RUN))
    reasons = [each.why for each in new_learners(tried) if each.kind == "svm"]
    assert [bool(re.search(why, each)) for each in reasons] == [True] * bool(why)


def test_an_advised_learner_is_not_advised_again_on_a_small_scale():
    steps = {"learner": {"line": Ridge()}}
    table = pq.grid(steps, X, PARABOLA / 1e6, **RUN)
    for kind in ("svm", "boosting"):
        steps["learner"] |= eval("{" + pasted(table, kind=kind) + "}")
    again = new_learners(read_tried(pq.grid(steps, X, PARABOLA / 1e6, **RUN)))
    assert {learner.kind for learner in again}.isdisjoint({"svm", "boosting"})


def test_a_perfect_score_needs_nothing():
    table = pq.grid(LogisticRegression(), np.sign(X) + X / 9, X[:, 0] > 0, scoring="accuracy", **RUN)
    assert summary(table).next[0].startswith("Nothing can improve on this accuracy")


def test_a_score_on_a_scale_of_its_own_is_not_taken_for_perfect():
    scoring = {"percent": make_scorer(lambda y, predicted: 100 * np.mean(y == predicted))}
    table = pq.grid(LogisticRegression(), X, X[:, 0] + X[:, 1] ** 2 > 1, scoring=scoring, **RUN)
    assert summary(table).next[0].startswith("Add ")


@pytest.mark.parametrize("options", [{"metric": "seconds"}, {"metric": "train_loss"}, {"where": "fold < 2"}])
def test_only_the_validation_scores_of_a_whole_grid_are_advised_on(options):
    table = pq.open_table("suite-classification", dataset="sonar")
    assert "diagnose" in summary(table).next[-1]
    assert "diagnose" not in " ".join(summary(pq.open_table(table, **options)).next)


def test_functions_get_their_values_and_are_not_asked_for_data():
    found = pq.diagnose(pq.grid({"a": [1, 2, 4]}, objective=lambda a: 1 / a, jobs=1))
    assert found.advice["how"][0] == "# Give a of lambda these values:\n[1, 2, 4, 8]"
    imported = pq.diagnose(pd.DataFrame({"learner": ["a", "b"], "loss": [0.1, 0.2]}))
    assert "DATA" not in found.needs["learning_curve"] + imported.needs["learning_curve"]


def test_no_learner_for_one_target_is_proposed_for_two():
    assert "add learner" not in pq.diagnose(pq.grid(Ridge(), X, X**2, **RUN)).advice["action"]


def test_numbers_takes_gaps_categories_and_wide_sparse_matrices():
    frame = pd.DataFrame({"size": [1, None, 3, 2], "colour": ["red", "blue", None, "red"]})
    numbers = Numbers().fit(frame)
    assert numbers.transform(frame).std(axis=0) == pytest.approx([1] * 4)
    assert np.isfinite(numbers.transform(frame.assign(colour="green"))).all()
    assert Numbers().fit_transform(sparse.eye(310, 3000, format="csr")).shape == (310, 300)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(
    st.sampled_from(["C", "subsample", "max_depth"]),
    st.lists(st.integers(1, 99), min_size=2, max_size=2, unique=True),
    st.booleans(),
)
def test_a_further_value_lies_past_the_end_and_is_possible(name, values, is_share):
    end, before = (each / 100 if is_share else each for each in values)
    if (value := _beyond(name, end, before)) is not None:
        assert type(value) is type(end) and value > 0 and (value > end) == (end > before) and value != end
        assert value <= 1 or not is_share or name == "C"
