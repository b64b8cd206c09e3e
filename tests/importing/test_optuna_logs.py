import optuna
import pytest
from logs import ec, imported, outline, said, shape
from optuna.storages.journal import JournalFileBackend, JournalStorage

import pipequant as pq

optuna.logging.set_verbosity(optuna.logging.ERROR)


def objective(trial):
    score = trial.suggest_categorical("layers", [None, "(8, 4)"]) is None
    if trial.suggest_categorical("kind", ["tree", "kernel"]) == "tree":
        score += trial.suggest_int("depth", 1, 3)
    else:
        score += trial.suggest_float("C", 1e-3, 1, log=True)
    trial.set_user_attr("size", trial.number)
    if trial.number == 3:
        trial.report(1000, 0)
        raise optuna.TrialPruned
    return float("nan") if trial.number == 4 else score


def run(storage, trials=24, name="main"):
    sampler = optuna.samplers.RandomSampler(0)
    study = optuna.create_study(storage=storage, direction="maximize", sampler=sampler, study_name=name)
    study.optimize(objective, trials)
    study.ask().suggest_categorical("kind", ["tree", "kernel"])
    return study


@pytest.mark.parametrize("form", ["study", "sqlite", "journal", "csv", "frame"])
def test_every_form_gives_the_planted_answer(tmp_path, form):
    file = tmp_path / "log"
    storage = {"sqlite": f"sqlite:///{file}", "journal": JournalStorage(JournalFileBackend(str(file)))}.get(
        form
    )
    study = run(storage)
    if form == "csv":
        study.trials_dataframe().to_csv(file)
    before = {each: each.read_bytes() for each in tmp_path.iterdir()}
    source = {"study": study, "frame": study.trials_dataframe()}.get(form, file)
    table = pq.import_results(source, maximize=True if form in ("csv", "frame") else None)
    assert {each: each.read_bytes() for each in tmp_path.iterdir()} == before
    assert outline(table) == {"kind": {"kernel": {"C", "layers"}, "tree": {"depth", "layers"}}}
    assert shape(table)["kind"]["tree"] == {"depth": (1, 2, 3), "layers": ("(8, 4)", None)}
    assert "25 read, 22 kept, 3 left out" in said(table) and table.frame()["trials"].sum() == 22
    complete = study.get_trials(states=[optuna.trial.TrialState.COMPLETE])
    best = [
        max(each.value for each in complete if each.params["kind"] == kind) for kind in ("tree", "kernel")
    ]
    assert ec(table)["kind", None, None] == pytest.approx(max(best) - sum(best) / 2)


def test_ec_takes_a_study_directly():
    assert ec(run(None))["kind", "tree", "depth"] == pytest.approx(1)


@pytest.mark.parametrize("form", ["sqlite", "journal"])
def test_several_studies_and_objectives_ask(tmp_path, form):
    file = tmp_path / "log"
    storage = f"sqlite:///{file}" if form == "sqlite" else JournalStorage(JournalFileBackend(str(file)))
    run(storage, 1, "gone")
    optuna.delete_study(study_name="gone", storage=storage)
    run(storage, 1, "other")
    study = optuna.create_study(storage=storage, study_name="pair", directions=["minimize", "maximize"])
    with pytest.warns(optuna.exceptions.ExperimentalWarning):
        study.set_metric_names(["p", "q"])
    choices = {"x": optuna.distributions.CategoricalDistribution(["a", "b"])}
    for index, x in enumerate("ab"):
        study.add_trial(
            optuna.create_trial(params={"x": x}, distributions=choices, values=[index, 4 * index])
        )
    with pytest.raises(pq.PipequantError, match=r"(?s)more than one study.*other .*study=___"):
        pq.import_results(file)
    with pytest.raises(pq.PipequantError, match=r"(?s) p .* q .*metric=___"):
        pq.import_results(file, study="pair")
    table = pq.import_results(file, study="pair", metric="q")
    assert table.maximize and ec(table)["model", "model", "x"] == 2


@pytest.mark.parametrize("form", ["study", "csv"])
def test_infeasible_trials_are_left_out(tmp_path, form):
    study = optuna.create_study()
    choices = {"x": optuna.distributions.CategoricalDistribution([1, 2, 3])}
    for x in (1, 2, 3):
        attributes = {"constraints": [-1.0, 2.0 - x]}
        study.add_trial(
            optuna.create_trial(params={"x": x}, distributions=choices, value=x, system_attrs=attributes)
        )
    study.trials_dataframe().to_csv(tmp_path / "trials.csv")
    table = pq.import_results(study if form == "study" else tmp_path / "trials.csv", maximize=False)
    assert table.frame()["value"].to_list() == [2, 3] and "1 infeasible" in said(table)


def test_intermediate_values_are_curves():
    def train(trial):
        rate = trial.suggest_categorical("rate", [1, 2, 4])
        for step in range(3):
            trial.report(rate / (step + 1), step)
            if rate == 4:
                raise optuna.TrialPruned
        return rate / 3

    study = optuna.create_study(sampler=optuna.samplers.GridSampler({"rate": [1, 2, 4]}))
    study.optimize(train, 3)
    table = pq.import_results(study, fidelity=True)
    assert (table.metadata.fidelity, len(table), len(pq.import_results(study))) == ("step", 7, 2)
    assert table.errors()["error"].to_list() == pytest.approx([1 / 3, 2 / 3, 4])


def test_a_journal_that_is_being_written(tmp_path):
    file = tmp_path / "journal.log"
    run(JournalStorage(JournalFileBackend(str(file))), 8)
    whole = pq.import_results(file).frame()
    file.write_text(file.read_text() + '{"op_code": 4, "worker')
    assert pq.import_results(file).frame().equals(whole)


def test_a_csv_asks_for_its_direction(tmp_path):
    with pytest.raises(pq.PipequantError, match="--maximize or --minimize"):
        imported(tmp_path, "number,value,params_x\n0,1,a\n1,2,b\n")


def test_a_prefix_ties_a_setting_to_no_algorithm(tmp_path):
    rows = [f"{depth},{kind},{depth}" for kind in ("lr", "tree") for depth in (1, 2)]
    table = imported(
        tmp_path, "\n".join(["value,params_model,params_lr_decay", *rows]), maximize=False, steps="model"
    )
    assert outline(table) == {"model": {"lr": {"lr_decay"}, "tree": {"lr_decay"}}}


@pytest.mark.parametrize(("how", "value"), [(None, 3), ("best", 1), ("last", 2)])
def test_repeats(tmp_path, how, value):
    table = imported(tmp_path, "value,params_x\n1,a\n6,a\n2,a\n9,b\n", maximize=False, repeats=how)
    assert table.frame()["value", "trials"].sort("value").rows() == [(value, 3), (9, 1)]


def test_too_few_trials_give_no_figure_and_the_reason(tmp_path):
    table = imported(tmp_path, "value,params_x\n1,0.31725\n2,0.77191\n4,0.12843\n", maximize=False)
    row = pq.ec(table, level="hyperparameter", uncertainty=False).row(0, named=True)
    assert row["ec"] is None and "too few trials" in row["reason"]


@pytest.mark.parametrize("step", ["dim_red", "squeeze"])
def test_a_step_that_may_be_none_is_a_step_in_the_data_frame_too(step):
    def objective(trial):
        if trial.suggest_categorical(step, ["PCA", None]):
            trial.suggest_int("pca_size", 1, 2)
        if trial.suggest_categorical("family", ["svm", "tree"]) == "tree":
            return trial.suggest_int("depth", 1, 2)
        if trial.suggest_categorical("kernel", ["poly", "rbf"]) == "poly":
            return trial.suggest_int("poly_degree", 2, 3)
        return 0

    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    study.optimize(objective, 40)
    for source in (study, study.trials_dataframe()):
        assert set(pq.import_results(source, maximize=False).steps) == {step, "family"}


def test_a_word_and_a_number_that_are_spelled_alike_are_two_choices():
    study = optuna.create_study(sampler=optuna.samplers.BruteForceSampler())
    losses = {1: 0.1, "1": 0.5, "auto": 0.9}
    study.optimize(lambda trial: losses[trial.suggest_categorical("x", list(losses))])
    assert ec(study)["model", "model", "x"] == pytest.approx(0.4)


def test_a_setting_belongs_to_the_step_that_explains_all_its_blanks(tmp_path):
    rows = ["tree,pca,1,2", "tree,pca,2,4", "tree,no,1,", "tree,no,2,", "svm,no,,", "svm,no,,"]
    text = "params_family,params_reduce,params_depth,params_size,value\n" + ",0.5\n".join([*rows, ""])
    assert outline(imported(tmp_path, text, maximize=False)) == {
        "family": {"svm": set(), "tree": {"depth"}},
        "reduce": {"no": set(), "pca": {"size"}},
    }


def test_a_storage_that_was_imported_on_the_way_is_never_replaced(tmp_path):
    file = tmp_path / "study.db"
    sampler = optuna.samplers.GridSampler({"dose": [1, 2]}, seed=0)
    study = optuna.create_study(storage=f"sqlite:///{file}", sampler=sampler)
    study.optimize(lambda trial: trial.suggest_categorical("dose", [1, 2]))
    before = file.read_bytes()
    with pytest.raises(pq.PipequantError, match="is an input"):
        pq.macros(table=file, out=file, force=True)
    assert file.read_bytes() == before
