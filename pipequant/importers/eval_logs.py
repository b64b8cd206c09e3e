"""Evaluations of language models: the logs of Inspect, lm-evaluation-harness and promptfoo.

Each reader yields a trial per answer. Its first result is its task's main score, and a provider's error has none.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import polars as pl

from pipequant.errors import PipequantError
from pipequant.hashing import key_of
from pipequant.importers.columns import flat, key, without_none
from pipequant.importers.log import Log, Trial, from_trials
from pipequant.importers.stores import read_json

_STARTS = {
    "Inspect": rb'\s*\{\s*"version":\s*\d+,\s*"status"',
    "promptfoo": rb'\s*\{\s*("evalId"|"results":\s*\{\s*"version")',
    "lm-evaluation-harness": rb'(?s)\s*\{\s*"results":\s*\{.*"(alias|\w+,[\w-]+)":',
}
_NO_FACTOR = re.compile(  # secrets, seeds, and settings that only say how the calls were made
    r"(\w+_)?(key|token|secret|password|headers?|url|seed|timeout|retries|connections|concurrent|cache|device"
    r"|batch|batch_size)|(\w+_)?headers_\w+"
)
_USAGE = ("input_tokens", "output_tokens", "cost")
_GRADES = {"c": 1, "p": 0.5, "i": 0, "n": 0, "yes": 1, "no": 0, "true": 1, "false": 0}  # as Inspect counts
_PROMPTFOO_ERROR, _LONGEST_LABEL = 2, 40


def tool_of(file: Path) -> str | None:
    with file.open("rb") as opened:
        start = opened.read(2048).removeprefix(b"\xef\xbb\xbf")
    tools = (tool for tool, pattern in _STARTS.items() if re.match(pattern, start))
    return "Inspect" if file.suffix == ".eval" else next(tools, None)


def files_in(folder: Path) -> list[Path]:
    found = sorted([*folder.rglob("*.eval"), *folder.rglob("*.json")])
    return [file for file in found if file.is_file() and tool_of(file)]


def from_files(files: Sequence[Path]) -> Log:
    """The settings that vary within a task are steps, tasks are datasets, and samples are examples."""
    readers = {"Inspect": _inspect, "promptfoo": _promptfoo, "lm-evaluation-harness": _harness}
    tools = {file: str(tool_of(file)) for file in files}
    higher = dict.fromkeys(_USAGE, False)
    notes: list[str] = []
    trials = [trial for file, tool in tools.items() for trial in readers[tool](file, higher, notes)]
    firsts = ((trial.dataset, next(iter(trial.results), "cost")) for trial in reversed(trials))
    main = {task: name for task, name in firsts if name not in _USAGE}
    if not main:
        raise PipequantError(" ".join(["No example of this log has a score.", *notes]))
    metric, *others = set(main.values())
    if others:  # each task's main score goes by another name
        metric, ways = "score", {higher.get(name) for name in main.values()}
        if ways >= {True, False}:
            raise PipequantError("Some tasks' scores are better high and others low. Import them separately.")
        higher = without_none(higher | {metric: None if None in ways else True in ways})
        trials = [
            trial._replace(results={**trial.results, metric: trial.results.get(main.get(trial.dataset, ""))})
            for trial in trials
        ]
    log = from_trials(f"logs of {' and '.join(dict.fromkeys(tools.values()))}", trials, higher)
    log.objectives, log.notes, log.steps = [metric], notes, _factors(log, notes)
    log.settings = log.settings[log.steps]
    log.fold_kind, log.unfinished = "examples", None  # an example without a score stays, as a gap
    return log


def _factors(log: Log, notes: list[str]) -> list[str]:
    """The settings that vary within a task. Those that always change together are one, named by the first."""
    settings = log.settings.drop(name for name in log.settings.columns if _NO_FACTOR.fullmatch(key(name)))
    varies = settings.select((pl.all().n_unique().over(log.marks.get("dataset", 0)) > 1).any())
    alike = defaultdict(list)
    for name in (column.name for column in varies if column.item()):
        places = {value: place for place, value in enumerate(settings[name].unique(maintain_order=True))}
        alike[tuple(map(places.get, settings[name]))].append(name)
    notes += [
        f"The step {first} also stands for {', '.join(rest)}." for first, *rest in alike.values() if rest
    ]
    return [names[0] for names in alike.values()] or ["model"]


def _inspect(file: Path, higher: dict[str, bool], notes: list[str]) -> Iterator[Trial]:
    """An epoch is one more answer to its example."""
    try:
        from inspect_ai.log import read_eval_log

        log = read_eval_log(file, exclude_fields={"events", "messages", "store", "attachments"})
    except ImportError as problem:
        raise PipequantError("Inspect reads its own logs. Run: pip install 'pipequant[inspect]'") from problem
    except (BadZipFile, LookupError, ValueError) as problem:
        raise PipequantError(f"Inspect can't read {file} ({problem!r:.200}). Copy it again.") from problem
    spec, steps = log.eval, log.plan.steps
    settings = {
        **flat(spec.task_args),
        "solver": " + ".join(step.solver for step in steps),
        **flat({step.solver: step.params for step in steps if step.params}),
        **{
            f"{role} model": getattr(used, "model", "several")
            for role, used in (spec.model_roles or {}).items()
        },
        "model": spec.model,
        **flat(spec.model_args),
        **flat(spec.model_generate_config.merge(log.plan.config).model_dump(exclude_none=True)),
    }
    if log.status != "success" or not log.samples:
        notes.append(f"{file.name} has the status {log.status!r}, and {len(log.samples or ()):,} samples.")
    for sample in log.samples or ():
        answer, results = sample.output.completion or None, _inspect_results(sample, higher)
        yield Trial(None, settings, results, None, sample.total_time, None, spec.task, str(sample.id), answer)


def _inspect_results(sample: Any, higher: dict[str, bool]) -> dict[str, float | None]:
    given = {} if sample.error else flat({name: score.value for name, score in (sample.scores or {}).items()})
    grades = {name: _GRADES[word] for name in given if (word := str(given[name]).lower()) in _GRADES}
    higher |= dict.fromkeys(grades, True)
    scores = {name: given[name] for name in given if name in grades or isinstance(given[name], int | float)}
    used = sample.model_usage.values()
    costs = [usage.total_cost for usage in used if usage.total_cost is not None]
    tokens = sum(usage.input_tokens for usage in used), sum(usage.output_tokens for usage in used)
    return scores | grades | dict(zip(_USAGE, (*tokens, sum(costs) if costs else None), strict=True))


def _harness(file: Path, higher: dict[str, bool], notes: list[str]) -> Iterator[Trial]:
    """`results_DATE.json`, with a `samples_TASK_DATE.jsonl` per task if the run had `--log_samples`."""
    run, date = read_json(file), file.stem.removeprefix("results_")
    arguments = run["config"].get("model_args") or {}
    if isinstance(arguments, str):
        arguments = dict(pair.partition("=")[::2] for pair in arguments.split(",") if pair)
    names = [arguments.pop(name) for name in ("pretrained", "model") if name in arguments]
    samples = {task: file.with_name(f"samples_{task}_{date}.jsonl") for task in run["configs"]}
    for task, config in run["configs"].items():
        settings = {
            "model": next(iter(names), run.get("model_name") or run["config"]["model"]),
            **flat(arguments),
            **{name: run.get(name) for name in ("system_instruction", "fewshot_as_multiturn")},
            "chat_template": bool(run.get("chat_template")),
            "num_fewshot": config.get("num_fewshot"),
            **flat(config.get("generation_kwargs") or {}),
        }
        ways, totals = run.get("higher_is_better", {}).get(task, {}), run["results"][task]
        scored = {name.removesuffix(",none"): name for name in totals if name.partition(",")[0] in ways}
        higher |= without_none({name: ways[name.partition(",")[0]] for name in scored})
        if any(map(Path.is_file, samples.values())):
            records = read_json(samples[task], lines=True) if samples[task].is_file() else []
            trials = _harness_trials(records, Trial(None, settings, {}, dataset=task), config, list(ways))
            if len(trials) < (count := run.get("n-samples", {}).get(task, {}).get("effective", 1)):
                notes.append(f"Samples: {len(trials):,} of the {count:,} of {task} lie beside {file.name}.")
            yield from trials
        else:
            yield Trial(
                None, settings, {name: totals[scored[name]] for name in scored}, dataset=task, example="all"
            )


def _harness_trials(
    records: Sequence[Any], run: Trial, config: Mapping[str, Any], metrics: list[str]
) -> list[Trial]:
    """A document has a record per filter. Only a metric that is a mean has a score per example."""
    others = {
        entry["metric"]
        for entry in config.get("metric_list", ())
        if entry.get("aggregation", "mean") != "mean"
    }
    trials: dict[int, Trial] = {}
    for record in records:
        text = next((reply for reply in record.get("filtered_resps", ()) if isinstance(reply, str)), None)
        earlier = trials.get(record["doc_id"], run._replace(example=str(record["doc_id"]), answer=text))
        scores = {
            f"{metric},{record.get('filter', 'none')}".removesuffix(",none"): float(record[metric])
            for metric in metrics
            if metric not in others and isinstance(record.get(metric), int | float)
        }
        trials[record["doc_id"]] = earlier._replace(results={**earlier.results, **scores})
    return list(trials.values())


def _promptfoo(file: Path, higher: dict[str, bool], notes: list[str]) -> Iterator[Trial]:
    """A test is known by its variables and assertions, since a repeat or another run numbers it anew."""
    run = read_json(file)
    configs: dict[str | None, list[Any]] = defaultdict(list)
    for written in run.get("config", {}).get("providers", ()):
        provider = written if isinstance(written, dict) else {"id": written}
        configs[provider.get("label") or provider.get("id")].append(provider.get("config") or {})
    # Providers that share a name are told apart by the order of their columns.
    places: dict[tuple[str, str], dict[int, int]] = defaultdict(dict)
    for result in sorted(run["results"]["results"], key=lambda result: result.get("promptIdx", 0)):
        model, prompt = result["provider"].get("label") or result["provider"]["id"], result["prompt"]["label"]
        place = places[model, prompt].setdefault(result.get("promptIdx", 0), len(places[model, prompt]))
        if len(prompt) > _LONGEST_LABEL:
            prompt = f"{' '.join(prompt.split())[:_LONGEST_LABEL]}... {_digest(prompt)}"
        settings = {"prompt": prompt, "model": model, **flat(dict(enumerate(configs[model])).get(place, {}))}
        response = result.get("response") or {}
        scores = {
            "score": result["score"],
            "success": float(result["success"]),
            **(result.get("namedScores") or {}),
        }
        higher |= dict.fromkeys(scores, True)
        if result.get("failureReason") == _PROMPTFOO_ERROR or response.get("error"):
            scores = {}
        tokens, output = response.get("tokenUsage") or {}, response.get("output")
        usage = zip(_USAGE, (tokens.get("prompt"), tokens.get("completion"), result.get("cost")), strict=True)
        yield Trial(
            None,
            settings,
            scores | dict(usage),
            seconds=result.get("latencyMs") and result["latencyMs"] / 1000,
            example=_digest([result.get("vars"), result.get("testCase", {}).get("assert")]),
            answer=output if isinstance(output, str | None) else json.dumps(output),
        )


def _digest(value: object) -> str:
    return key_of(json.dumps(value, sort_keys=True))[:12]
