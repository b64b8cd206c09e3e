"""Logs of Inspect, lm-evaluation-harness and promptfoo."""

import json
from itertools import product

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from logs import ec, said
from material import needs

import pipequant as pq


def promptfoo(file, scores):
    """Two providers of one name. A score of None is a provider's error."""
    results = [
        {
            "provider": {"id": "echo"},
            "prompt": {"label": "plain"},
            "promptIdx": column,
            "vars": {"question": f"Who is Ada {index % 3}?"},
            "response": {"output": "Ada's secret", "tokenUsage": {"prompt": 5, "completion": 2}},
            "cost": 0.25,
            "score": score or 0,
            "success": bool(score),
            "failureReason": 2 if score is None else 1 - score,
        }
        for column, own in enumerate(scores)
        for index, score in enumerate(own)
    ]
    configs = [{"temperature": heat, "top_p": 1 - heat, "apiKey": f"sk-{heat}"} for heat in (0, 1)]
    providers = [{"id": "echo", "config": config} for config in configs]
    file.write_text(
        json.dumps({"evalId": "e", "results": {"results": results}, "config": {"providers": providers}})
    )
    return file


def test_promptfoo_keeps_costs_in_the_table_and_answers_beside_it(tmp_path):
    out = tmp_path / "t.parquet"
    table = pq.import_results(promptfoo(tmp_path / "r.json", [[1, 1, 0, 1, 0, 0], [0, 0, 0, 0, 0, 1]]), out)
    rows = table.frame()
    assert (table.steps, len(rows), table.metadata.facts("r").fold_kind) == (["temperature"], 6, "examples")
    assert ec(table)["temperature", None, None] == pytest.approx((3 / 6 - 1 / 6) / 2)
    assert "temperature also stands for top_p." in said(table)
    assert not pq.open_table(table, metric="cost").maximize
    assert set(rows["cost", "input_tokens", "output_tokens"].rows()) == {(0.25, 5, 2)}
    assert "Ada" not in rows.write_csv() + table.metadata.to_json() and "sk-" not in table.metadata.to_json()
    assert pq.sql(out, "SELECT output FROM outputs")["output"].to_list() == ["Ada's secret"] * 12


@pytest.mark.parametrize(
    ("second", "sentence"),
    [
        ([None, 0, 0], "0 places, and 0 comes first"),
        ([None, 1, 1], "1 place, and any of these could come first: 0, 1"),
    ],
)
def test_a_provider_s_error_is_a_gap(tmp_path, second, sentence):
    table = pq.import_results(promptfoo(tmp_path / "r.json", [[1, 1, 0], second]))
    assert table.frame()["score"].null_count() == 1 and sentence in said(table)


@settings(max_examples=10)
@given(st.lists(st.lists(st.sampled_from([0.0, 1.0, None]), min_size=2, max_size=2), min_size=2, max_size=3))
def test_whoever_could_win_is_named(scores):
    scores = [[1.0, 0.0], *scores[:2], [None, 0.0]]
    rows = [(f"m{model}", fold, own[fold]) for model, own in enumerate(scores) for fold in (0, 1)]
    frame = pl.DataFrame(rows, {"model": str, "fold": int, "f1": float}, orient="row")
    line = (
        said(pq.import_results(frame, metric="f1", fold_kind="examples"))
        .partition("Missing")[2]
        .splitlines()[0]
    )
    winners = set()
    for filled in product(*([0, 1] if score is None else [score] for own in scores for score in own)):
        totals = [sum(filled[start : start + 2]) for start in range(0, len(filled), 2)]
        winners |= {f"m{model}" for model, total in enumerate(totals) if total == max(totals)}
    assert [name for name in ("m0", "m1", "m2", "m3") if name in line] == sorted(winners)[:3]


def test_settings_that_cross_stay_apart(tmp_path):
    run = json.loads(promptfoo(tmp_path / "a.json", [[1, 1, 0], [0, 0, 1]]).read_text())
    for result in run["results"]["results"]:
        result["prompt"]["label"] = "polite"
    (tmp_path / "b.json").write_text(json.dumps(run))
    assert pq.import_results(tmp_path).steps == ["prompt", "temperature"]


@pytest.mark.parametrize("samples", [True, False])
def test_the_harness(tmp_path, samples):
    for model, scores in {"small": [1, 0, 0, 0], "large": [1, 1, 1, 0]}.items():
        (folder := tmp_path / model).mkdir()
        metrics = {"sums": "exact_match", "facts": "acc"}
        run = {
            "results": {
                task: {"alias": task, f"{name},none": sum(scores) / 4} for task, name in metrics.items()
            },
            "configs": {"sums": {"num_fewshot": 5}, "facts": {"num_fewshot": 0}},
            "higher_is_better": {task: {name: True} for task, name in metrics.items()},
            "config": {
                "model": "hf",
                "model_args": f"pretrained={model},batch_size={len(model) + sum(scores)}",
            },
        }
        (folder / "results_1.json").write_text(json.dumps(run))
        for task, name in metrics.items() if samples else ():
            records = [{"doc_id": index, "filter": "none", name: score} for index, score in enumerate(scores)]
            (folder / f"samples_{task}_1.jsonl").write_text("\n".join(map(json.dumps, records)))
    table = pq.import_results(tmp_path)
    assert (table.steps, table.datasets, table.has_folds) == (["model"], ["facts", "sums"], samples)
    assert table.maximize and pq.ec(table, level="step", uncertainty=False)["ec"].to_list() == [0.25, 0.25]


@pytest.mark.parametrize(("name", "rows", "mean"), [("lm-eval", 10, 0), ("promptfoo-results.json", 3, 2 / 3)])
def test_real_logs(shared, name, rows, mean):
    table = pq.import_results(shared / "eval-logs" / name)
    assert (len(table), table.maximize, table.frame()[table.metric].mean()) == (
        rows,
        True,
        pytest.approx(mean),
    )


@pytest.mark.filterwarnings("ignore")
def test_inspect(tmp_path):
    needs("inspect_ai")
    from inspect_ai import Task, eval
    from inspect_ai.dataset import Sample
    from inspect_ai.model import ModelOutput, ModelUsage, get_model
    from inspect_ai.scorer import includes

    def answer(messages, tools, tool_choice, config):
        question = int(messages[-1].text)
        if question == 3 and config.temperature:
            raise RuntimeError("out of credit")
        output = ModelOutput.from_content(
            "mockllm/model", "yes" if question + config.temperature < 3 else "no"
        )
        output.usage = ModelUsage(input_tokens=3, output_tokens=1, total_tokens=4)
        return output

    samples = [Sample(str(index), target="yes") for index in range(4)]
    options = {"log_dir": str(tmp_path / "logs"), "fail_on_error": False, "display": "none"}
    for temperature, form in enumerate(("eval", "json")):
        tasks = [Task(samples[:size], scorer=includes(), name=f"quiz{size}", epochs=2) for size in (2, 4)]
        model = get_model("mockllm/model", custom_outputs=answer)
        eval(tasks, model, temperature=temperature, log_format=form, **options)
    table = pq.import_results(tmp_path / "logs", tmp_path / "t.parquet")
    rows = table.frame().filter(dataset="quiz4").sort("temperature", "fold")
    assert (table.steps, table.datasets, table.maximize) == (["temperature"], ["quiz2", "quiz4"], True)
    assert rows["includes"].to_list() == [1, 1, 1, 0, 1, 1, 0, None] and rows["input_tokens"][0] == 3
    assert len(pq.sql(table, "FROM outputs")) == 22 and "1 of 8 scores" in said(table)
    assert pq.open_table(tmp_path / "logs").frame().equals(table.frame())
