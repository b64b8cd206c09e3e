import pickle
from itertools import product

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from logs import ec, imported, outline, said, shape

import pipequant as pq
from pipequant.table.metrics import higher_is_better

ROWS = list(product(["water", "DMSO"], [0.5, 1.5], [20, 40]))
TABLE = "entry,solvent,dose,heat,purity\n" + "".join(
    f"{index},{solvent},{dose},{heat},{len(solvent) + 10 * dose + heat}\n"
    for index, (solvent, dose, heat) in enumerate(ROWS)
)


def test_a_full_factorial_needs_only_its_direction(tmp_path, cli):
    file, out = tmp_path / "lab.csv", tmp_path / "lab.parquet"
    file.write_text(TABLE)
    asked = cli("import", file, "-o", out)
    assert asked.status == 1 and "--maximize or --minimize" in asked.err and not out.exists()
    done = cli("import", file, "-o", out, "--metric", "Purity", "--maximize")
    assert done.status == 0 and "8 read, 8 kept" in done.out and "Ignored: entry" in done.out
    figures = ec(out)
    assert [figures[step, None, None] for step in ("solvent", "dose", "heat")] == [0.5, 5, 10]


def test_as_a_european_spreadsheet_saves_it(tmp_path):
    lines = TABLE.replace(",", ";").replace(".", ",").splitlines()
    text = "\ufeffScreen 4;;;;;\n;;;;;\n" + "\n".join(
        f"{index or ''};{line}" for index, line in enumerate(lines)
    )
    options = {"metric": "purity", "maximize": True}
    assert imported(tmp_path, text, **options).frame().equals(imported(tmp_path, TABLE, **options).frame())


def test_options_say_which_column_is_what(tmp_path):
    options = {"metric": "purity", "maximize": True}
    table = imported(tmp_path, TABLE, steps=["heat", "solvent"], fold="dose", naive={"heat": "20"}, **options)
    assert (table.space.step_names, table.space.naive, table.has_folds) == (
        ["heat", "solvent"],
        {"heat": "20"},
        True,
    )
    table = imported(tmp_path, TABLE, steps=["solvent"], hyperparameters="dose", dataset="heat", **options)
    assert table.datasets == ["20", "40"] and any("dose" in each for each in table.space.hyperparameters)
    table = imported(tmp_path, TABLE, steps=["solvent", "dose"], budget="heat=20", **options)
    assert table.frame()["purity"].max() == 40
    with pytest.raises(pq.PipequantError, match="Did you mean 'solvent'"):
        imported(tmp_path, TABLE, steps=["solvnet"], **options)


def test_repeats_suggest_an_overlooked_factor(tmp_path):
    options = {"metric": "purity", "maximize": True, "steps": ["solvent", "dose"]}
    with pytest.raises(pq.PipequantError, match=r"(?s)overlooked.*unused: entry, heat.*repeats=___"):
        imported(tmp_path, TABLE, **options)
    assert imported(tmp_path, TABLE, repeats="mean", **options).frame()["purity"].max() == 50


def test_seeds_are_folds_and_blanks_tie_settings(tmp_path):
    rows = [
        f"{method},{k},{c},{seed},{error + seed}"
        for method, k, c, error in [
            ("near", 1, "", 1),
            ("near", 5, "", 2),
            ("margin", "", 1, 3),
            ("margin", "", 9, 7),
        ]
        for seed in (1, 3)
    ]
    text = "\n".join(["family,k,cost_factor,seed,error", *rows])
    table = imported(tmp_path, text, metric="error", hyperparameters=["k", "cost_factor"], steps="family")
    assert shape(table) == {"family": {"margin": {"cost_factor": (1, 9)}, "near": {"k": (1, 5)}}}
    assert table.has_folds and ec(table)["family", "margin", "cost_factor"] == 2


def test_a_grid_of_many_values_is_not_binned(tmp_path):
    text = "k,loss\n" + "".join(f"{k},{abs(k - 9)}\n" for k in range(1, 41))
    assert shape(imported(tmp_path, text, metric="loss")) == {"model": {"model": {"k": tuple(range(1, 41))}}}


def test_round_values_of_a_lone_setting_are_a_grid(tmp_path):
    sizes = [0.001, 0.01, *(2**power for power in range(11))]
    table = imported(tmp_path, "size,loss\n" + "".join(f"{size},1\n" for size in sizes), metric="loss")
    assert shape(table)["model"]["model"]["size"] == tuple(sizes)


def test_bins_can_be_set_or_turned_off(tmp_path):
    text = "x,loss\n" + "".join(f"{k**0.5},{k}\n" for k in range(2, 42))
    assert [len(imported(tmp_path, text, metric="loss", bins=bins)) for bins in (None, 8, 0)] == [5, 8, 40]


def test_a_second_measurement_is_no_factor(tmp_path):
    rows = [f"{a},{b},{index * 1.37 + 0.011},{index}" for index, (a, b) in enumerate(product("xyz", "uvw"))]
    table = imported(tmp_path, "\n".join(["a,b,mass,loss", *rows]), metric="loss", steps=["a", "b"])
    assert list(outline(table)) == ["a", "b"] and "Other results: mass" in said(table)


def test_a_word_among_the_results_is_named(tmp_path):
    with pytest.raises(pq.PipequantError, match="row 2 holds 'about 3'"):
        imported(tmp_path, "a,loss\nx,1\ny,about 3\nz,2\n", metric="loss")


def test_percent_signs_and_states(tmp_path):
    table = imported(tmp_path, "a,status,yield\nx,ok,10%\ny,OK,30%\nz,failed,99%\n", metric="yield")
    assert ec(table)["a", None, None] == 10


@pytest.mark.parametrize(
    ("name", "negative", "higher"),
    [
        ("val/Accuracy", False, True),
        ("testLoss", False, False),
        ("neg_log_loss", True, True),
        ("1 - accuracy", False, None),
        ("accuracy_drop", False, None),
        ("toxicity_score", False, None),
        ("nDCG@10", False, True),
        ("Toxicity ↓", False, False),
        ("rmse", True, None),
        ("loss", True, False),
        ("brier_score", False, False),
        ("value", False, None),
    ],
)
def test_directions_by_name(name, negative, higher):
    assert higher_is_better(name, negative=negative) is higher


def test_nothing_of_value_is_replaced(tmp_path, cli):
    file, out = tmp_path / "lab.csv", tmp_path / "lab.parquet"
    file.write_text(TABLE)
    words = ("import", file, "--metric", "purity", "--maximize", "-o")
    assert "is an input" in cli(*words, file, "--force").err and file.read_text() == TABLE
    out.write_text("mine")
    assert "--force" in cli(*words, out).err and out.read_text() == "mine"
    assert cli(*words, out, "--force").status == cli(*words, out).status == 0


class Trap:
    def __reduce__(self):
        return pytest.fail, ("unpickled",)


def test_a_pickle_is_never_loaded(tmp_path, cli):
    (tmp_path / "study.bin").write_bytes(pickle.dumps(Trap()))
    assert "is a pickle" in cli("import", tmp_path / "study.bin").err


NAMES = st.sampled_from(
    ["a__b", "A__B", "a_", "_", "^a.*$", "*", "it's", '"x"', "名", "a/b", "None", "error", "=1+1"]
)


@settings(max_examples=10)
@given(
    st.lists(NAMES, min_size=2, max_size=2, unique=True), st.lists(NAMES, min_size=2, max_size=3, unique=True)
)
def test_any_names_stay_data(header, algorithms):
    rows = [
        (each, value, float(index * 2 + value)) for index, each in enumerate(algorithms) for value in (0, 4)
    ]
    frame = pl.DataFrame(rows, [*header, "loss"], orient="row")
    table = pq.import_results(frame, metric="loss", steps=header[:1], hyperparameters=header[1:])
    figures = pq.ec(table, uncertainty=False)
    assert figures.filter(level="step")["ec"].max() == len(algorithms) - 1
    assert set(figures.filter(level="hyperparameter")["ec"]) == {2}


def test_a_factor_may_be_named_like_a_result(tmp_path):
    table = imported(tmp_path, TABLE.replace("heat", "Time (h)"), metric="purity", maximize=True)
    assert table.space.step_names == ["solvent", "dose", "Time (h)"]


def test_another_letter_case_is_the_same_choice_unless_both_were_run(tmp_path):
    text, options = TABLE.replace("water", "Water", 1), {"metric": "purity", "maximize": True}
    assert list(shape(imported(tmp_path, text, **options))["solvent"]) == ["DMSO", "water"]
    text = TABLE.replace("water", "Aa").replace("DMSO", "AA")
    assert list(shape(imported(tmp_path, text, **options))["solvent"]) == ["AA", "Aa"]


def test_a_number_is_one_choice_however_it_is_spelled(tmp_path):
    table = imported(tmp_path, TABLE.replace(",0.5,", ",0.50,", 1), metric="purity", maximize=True)
    assert list(shape(table)["dose"]) == ["0.5", "1.5"]


def test_a_log_on_its_side_is_told_the_layout(tmp_path):
    with pytest.raises(pq.PipequantError, match="a row per trial"):
        imported(tmp_path, "what,first,second\nmodel,svm,tree\naccuracy,0.5,0.7\n", metric="accuracy")
