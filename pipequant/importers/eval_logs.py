"""Evaluations of language models: the logs of Inspect, lm-evaluation-harness and promptfoo."""

from __future__ import annotations

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import polars as pl

from pipequant.errors import PipequantError
from pipequant.importers.columns import key
from pipequant.importers.log import Log, flat, numbers, read_json, text_frame

_STARTS = {
    "Inspect": rb'\s*\{\s*"version":\s*\d+,\s*"status"',
    "promptfoo": rb'\s*\{\s*("evalId"|"results":\s*\{\s*"version")',
    "lm-evaluation-harness": rb'(?s)\s*\{\s*"results":\s*\{.*"(alias|\w+,[\w-]+)":',
}
_NO_FACTOR = re.compile(
    r"(\w+_)?(key|token|secret|password|headers?|url|seed|timeout|retries|connections|concurrent|cache|device"
    r"|batch|batch_size)|(\w+_)?headers_\w+"
)
"""Secrets, seeds, and settings that only say how the calls were made."""
_PROMPTFOO_ERROR, _LONGEST_LABEL = 2, 40


@dataclass
class Answer:
    """What one configuration made of one example."""

    settings: Mapping[str, Any]
    task: str | None
    example: str
    scores: dict[str, float]
    """The task's main score comes first. Empty after a provider's error."""
    higher: Mapping[str, bool]
    """The scores' directions, where the log declares them."""
    text: str | None = None
    usage: Mapping[str, float | None] = field(default_factory=dict)


def tool_of(file: Path) -> str | None:
    if file.suffix == ".eval":
        return "Inspect"
    with file.open("rb") as opened:
        start = opened.read(2048).removeprefix(b"\xef\xbb\xbf")
    return next((tool for tool, pattern in _STARTS.items() if re.match(pattern, start)), None)


def files_in(folder: Path) -> list[Path]:
    found = sorted([*folder.rglob("*.eval"), *folder.rglob("*.json")])
    return [file for file in found if file.is_file() and tool_of(file)]


def from_files(files: Sequence[Path]) -> Log:
    """The settings that vary within a task are steps, tasks are datasets, and samples are examples."""
    readers = {"Inspect": _inspect, "promptfoo": _promptfoo, "lm-evaluation-harness": _harness}
    tools = {file: str(tool_of(file)) for file in files}
    notes: list[str] = []
    answers = [answer for file, tool in tools.items() for answer in readers[tool](file, notes)]
    if not any(answer.scores for answer in answers):
        raise PipequantError(" ".join(["No example of this log has a score.", *notes]))
    tasks = pl.Series("task", [answer.task for answer in answers], pl.String)
    settings = _factors(text_frame([answer.settings for answer in answers]), tasks)
    results, higher = _results(answers)
    examples = pl.Series("example", [answer.example for answer in answers])
    texts = pl.DataFrame({"text": [answer.text for answer in answers]}, {"text": pl.String})
    return Log(
        f"logs of {' and '.join(dict.fromkeys(tools.values()))}",
        settings,
        results,
        results.columns[:1],
        higher,
        exact=True,
        marks={"dataset": tasks, "fold": examples},
        steps=settings.columns,
        fold_kind="examples",
        answers=texts.select(pl.col("text").over([*settings, tasks, examples], mapping_strategy="join"))[
            "text"
        ],
        notes=notes,
    )


def _factors(settings: pl.DataFrame, tasks: pl.Series) -> pl.DataFrame:
    settings = settings.drop(name for name in settings.columns if _NO_FACTOR.fullmatch(key(name)))
    varies = settings.select((pl.all().n_unique().over(tasks) > 1).any())
    return settings.select([column.name for column in varies if column.item()] or ["model"])


def _results(answers: Sequence[Answer]) -> tuple[pl.DataFrame, dict[str, bool]]:
    """The first column is the metric: each task's main score, as `score` if they go by several names."""
    main = {answer.task: next(iter(answer.scores)) for answer in reversed(answers) if answer.scores}
    higher = {name: way for answer in answers for name, way in answer.higher.items()}
    rows = [{**answer.scores, **answer.usage} for answer in answers]
    names = dict.fromkeys([*main.values(), *(name for row in rows for name in row)])
    results = {name: numbers(name, (row.get(name) for row in rows)) for name in names}
    if len(set(main.values())) > 1:
        scores = numbers("score", (answer.scores.get(main.get(answer.task, "")) for answer in answers))
        results = {"score": scores} | results | {"score": scores}
        ways = {higher.get(name) for name in main.values()}
        if ways >= {True, False}:
            raise PipequantError("Some tasks' scores are better high and others low. Import them separately.")
        if None not in ways:
            higher["score"] = True in ways
    return pl.DataFrame(results), higher


def _inspect(file: Path, notes: list[str]) -> Iterator[Answer]:
    """An epoch is one more answer to its example."""
    if find_spec("inspect_ai") is None:
        raise PipequantError(
            f"{file} is a log of Inspect, which reads it. Run: pip install 'pipequant[inspect]'"
        )
    from inspect_ai.log import read_eval_log

    try:
        log = read_eval_log(file, exclude_fields={"events", "messages", "store", "attachments"})
    except (BadZipFile, LookupError, ValueError) as problem:
        raise PipequantError(f"Inspect can't read {file} ({problem!r:.200}). Copy it again.") from problem
    spec, steps = log.eval, log.plan.steps
    generation = spec.model_generate_config.merge(log.plan.config).model_dump(exclude_none=True)
    settings = {"solver": ", ".join(step.solver for step in steps), **flat(spec.task_args)}
    settings |= flat({step.solver: step.params for step in steps if step.params})
    settings |= {
        f"{role} model": getattr(used, "model", "several") for role, used in (spec.model_roles or {}).items()
    }
    settings |= {"model": spec.model, **flat(spec.model_args), **flat(generation)}
    if log.status != "success" or not log.samples:
        notes.append(f"{file.name} has the status {log.status!r}, and {len(log.samples or ()):,} samples.")
    for sample in log.samples or ():
        yield _inspect_answer(sample, settings, spec.task)


def _inspect_answer(sample: Any, settings: Mapping[str, Any], task: str) -> Answer:
    given = {} if sample.error else flat({name: score.value for name, score in (sample.scores or {}).items()})
    scores = {name: score for name, value in given.items() if (score := _inspect_score(value)) is not None}
    higher = {name: True for name in scores if isinstance(given[name], str | bool)}
    used = sample.model_usage.values()
    costs = [usage.total_cost for usage in used if getattr(usage, "total_cost", None) is not None]
    usage = {
        "input_tokens": sum(usage.input_tokens for usage in used),
        "output_tokens": sum(usage.output_tokens for usage in used),
        "cost": sum(costs) if costs else None,
        "seconds": sample.total_time,
    }
    return Answer(settings, task, str(sample.id), scores, higher, sample.output.completion or None, usage)


def _inspect_score(value: object) -> float | None:
    """Correct, partly correct, incorrect and no answer count as they do in Inspect's accuracy."""
    if isinstance(value, str):
        return {"c": 1, "p": 0.5, "i": 0, "n": 0, "yes": 1, "no": 0, "true": 1, "false": 0}.get(value.lower())
    return float(value) if isinstance(value, int | float) else None


def _harness(file: Path, notes: list[str]) -> Iterator[Answer]:
    """`results_DATE.json`, with a `samples_TASK_DATE.jsonl` per task if the run had `--log_samples`."""
    run = read_json(file)
    arguments = run["config"].get("model_args") or {}
    if isinstance(arguments, str):
        arguments = dict(pair.partition("=")[::2] for pair in arguments.split(",") if pair)
    names = [arguments.pop(name) for name in ("pretrained", "model") if name in arguments]
    settings = {
        "model": next(iter(names), run.get("model_name") or run["config"]["model"]),
        **flat(arguments),
    }
    settings |= {name: run.get(name) for name in ("system_instruction", "fewshot_as_multiturn")}
    settings["chat_template"] = bool(run.get("chat_template"))
    date = file.stem.removeprefix("results_")
    samples = {task: file.with_name(f"samples_{task}_{date}.jsonl") for task in run["configs"]}
    has_samples = any(map(Path.is_file, samples.values()))
    for task, config in run["configs"].items():
        own = settings | {
            "num_fewshot": config.get("num_fewshot"),
            **flat(config.get("generation_kwargs") or {}),
        }
        higher = run.get("higher_is_better", {}).get(task, {})
        if not has_samples:
            totals = {name.removesuffix(",none"): value for name, value in run["results"][task].items()}
            scores = {name: value for name, value in totals.items() if name.partition(",")[0] in higher}
            yield Answer(own, task, "all", scores, {name: higher[name.partition(",")[0]] for name in scores})
            continue
        records = read_json(samples[task], lines=True) if samples[task].is_file() else []
        answers = _harness_answers(records, own, task, config, higher)
        if len(answers) < (count := run.get("n-samples", {}).get(task, {}).get("effective", 1)):
            notes.append(f"Samples: {len(answers):,} of the {count:,} of {task} lie beside {file.name}.")
        yield from answers


def _harness_answers(
    records: Sequence[Any],
    settings: Mapping[str, Any],
    task: str,
    config: Mapping[str, Any],
    higher: Mapping[str, bool],
) -> list[Answer]:
    """A document has a record per filter. Only a metric that is a mean has a score per example."""
    others = {
        entry["metric"]
        for entry in config.get("metric_list", ())
        if entry.get("aggregation", "mean") != "mean"
    }
    answers: dict[int, Answer] = {}
    directions: dict[str, bool] = {}
    for record in records:
        text = next((reply for reply in record.get("filtered_resps", ()) if isinstance(reply, str)), None)
        answer = answers.setdefault(
            record["doc_id"], Answer(settings, task, str(record["doc_id"]), {}, directions, text)
        )
        for metric, way in higher.items():
            if metric not in others and isinstance(record.get(metric), int | float):
                name = f"{metric},{record.get('filter', 'none')}".removesuffix(",none")
                answer.scores[name], directions[name] = float(record[metric]), way
    return list(answers.values())


def _promptfoo(file: Path, notes: list[str]) -> Iterator[Answer]:
    """A test is known by its variables and assertions, since a repeat or another run numbers it anew."""
    run = read_json(file)
    providers: dict[str | None, list[Any]] = defaultdict(list)
    for provider in run.get("config", {}).get("providers", ()):
        if isinstance(provider, str):
            providers[provider].append({})
        elif isinstance(provider, dict):
            providers[provider.get("label") or provider.get("id")].append(provider.get("config") or {})
    # Providers that share a name are told apart by the order of their columns.
    columns: dict[tuple[str, str], list[int]] = defaultdict(list)
    for result in sorted(run["results"]["results"], key=lambda result: result.get("promptIdx", 0)):
        model, prompt = result["provider"].get("label") or result["provider"]["id"], result["prompt"]["label"]
        if (column := result.get("promptIdx", 0)) not in columns[model, prompt]:
            columns[model, prompt].append(column)
        config = dict(enumerate(providers[model])).get(columns[model, prompt].index(column), {})
        if len(prompt) > _LONGEST_LABEL:
            prompt = f"{' '.join(prompt.split())[:_LONGEST_LABEL]}... {_digest(prompt)}"
        example = _digest([result.get("vars"), result.get("testCase", {}).get("assert")])
        yield _promptfoo_answer(result, {"prompt": prompt, "model": model, **flat(config)}, example)


def _promptfoo_answer(result: Mapping[str, Any], settings: Mapping[str, Any], example: str) -> Answer:
    response = result.get("response") or {}
    is_error = result.get("failureReason") == _PROMPTFOO_ERROR or response.get("error")
    scores = {
        "score": result["score"],
        "success": float(result["success"]),
        **(result.get("namedScores") or {}),
    }
    tokens, output, latency = (
        response.get("tokenUsage") or {},
        response.get("output"),
        result.get("latencyMs"),
    )
    usage = {
        "input_tokens": tokens.get("prompt"),
        "output_tokens": tokens.get("completion"),
        "cost": result.get("cost"),
        "seconds": latency and latency / 1000,
    }
    text = output if output is None or isinstance(output, str) else json.dumps(output)
    return Answer(
        settings, None, example, {} if is_error else scores, dict.fromkeys(scores, True), text, usage
    )


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]
