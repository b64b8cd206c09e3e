"""Evaluates a pipeline of plain functions by the user's objective. Nothing is split or fitted."""

import hashlib
import os
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any

from pipequant.cache import cache_file
from pipequant.errors import PipequantError, as_list
from pipequant.evaluators.functions.calls import Plan, Prefix
from pipequant.evaluators.functions.execution import BATCH, BATCHES_PER_WORKER, branches
from pipequant.evaluators.functions.gathering import Gatherer
from pipequant.evaluators.functions.pipeline import DATA, OBJECTIVE, FunctionPipeline
from pipequant.evaluators.functions.results import EPOCH
from pipequant.evaluators.functions.retrying import Retrier
from pipequant.evaluators.grammar import space_of
from pipequant.evaluators.serialization import encode, excuse_changes
from pipequant.hashing import code_digest
from pipequant.run.backlog import Backlog, chunks
from pipequant.run.batches import run_stage
from pipequant.run.evaluator import Batch, Evaluator, Scored, Stage
from pipequant.run.settings import PipelineOptions, tag_of, vouched, whole_number
from pipequant.space import Configuration
from pipequant.table.metadata import DatasetFacts, Evaluated, FoldKind, Metadata
from pipequant.table.metrics import direction, higher_is_better
from pipequant.table.step_store import StepStore
from pipequant.table.writing import disk_errors
from pipequant.workers.in_process import InProcess
from pipequant.workers.jobs import Workers
from pipequant.workers.parcels import Parcel, pack, pack_plain

MAX_REPEATS = 10_000
_OF_ESTIMATORS = (
    "cv test_size groups scoring param_grid target test sample_weight fit_params drop keep missing"
)


class FunctionEvaluator(Evaluator):
    fits = False
    retrier: Retrier | None = None

    def __init__(self, pipeline: FunctionPipeline, data: Any, options: PipelineOptions) -> None:
        for name in filter(options.get, _OF_ESTIMATORS.split()):
            raise PipequantError(
                f"{name} is for scikit-learn pipelines. With an objective nothing is split or fitted: leave it out."
            )
        self.pipeline, self.options, self._data = pipeline, options, _named(data, options.get("name"))
        self.space = space_of(pipeline.steps)
        self.size, self.configurations = self.space.size, self.space.configurations
        self._seeds = whole_number("repeats", options.get("repeats", 1), 1, MAX_REPEATS)
        functions = pipeline.functions.values()
        values = [
            value for own in functions for searched in own.searched.values() for value in searched.values
        ]
        objects = [value for value in values if not isinstance(value, DATA)]
        self._encoded = encode([*(own.function for own in functions), *objects])
        tags = vouched(options, self.space)
        self._versions = {f"{step}.{name}": tag for step in tags for name, tag in tags[step].items()}
        if (version := tag_of(options, OBJECTIVE)) is not None:
            self._versions[OBJECTIVE] = version
        self._maximize = options.get("maximize")
        self._unnamed = "score" if self._maximize else "loss"
        self._facts: dict[str, DatasetFacts] = {}
        self._roots: dict[str, Parcel] = {}
        self._plans: dict[bool, tuple[Plan, Parcel]] = {}
        """By whether it serves a check."""
        self._gatherers: dict[str, Gatherer] = {}

    def load(self, stored: Metadata | None) -> dict[str, int | None]:
        self._continue(stored)
        for name, data in self._data.items():
            self._facts[name] = DatasetFacts(_fingerprint(data, self.options.get("out")), kind="object")
        return dict.fromkeys(self._data, self._seeds if self._seeds > 1 else None)

    def describe(self, columns: Sequence[str]) -> Metadata:
        metric = next((name for name in columns if name not in (EPOCH, "fold_name")), "")
        higher = [name for name in columns if name != metric and higher_is_better(name)]
        kind: FoldKind | None = "repeats" if self._seeds > 1 else None
        seeds = None
        if "fold_name" in columns:
            kind, seeds = "examples", self._seeds if self._seeds > 1 else None
        return Metadata(
            origin=Evaluated(None, self._definitions, self._scores),
            space=self.space,
            metric=metric,
            maximized=(metric, *higher) if metric and direction(metric, self._maximize) else tuple(higher),
            fidelity=EPOCH if EPOCH in columns else None,
            pipeline=self.pipeline.to_json(),
            datasets={
                name: replace(facts, fold_kind=kind, seeds=seeds) for name, facts in self._facts.items()
            },
            seed=self.options["seed"],
        )

    def unvouched(self) -> list[tuple[str, str]]:
        return [(step, name) for step, own in self.pipeline.steps.items() for name in own]

    def close(self) -> None:
        for plan, _ in self._plans.values():
            for store in filter(None, (plan.store, plan.shared_store)):
                store.close()
        excuse_changes(self._encoded)
        for function in self.pipeline.functions.values():
            if function.source and function.function:
                function.source.excuse_new_texts(function.function)

    @property
    def _scores(self) -> str:
        scores = self.pipeline.objective.code if self.pipeline.objective else "flat"
        return f"{scores} repeated" if self._seeds > 1 else scores

    def _continue(self, stored: Metadata | None) -> None:
        self.pipeline = self.pipeline.continuing(stored.pipeline if stored else {}, self._versions)
        self._definitions = {
            step: {name: own[name].fingerprint({}) for name in own}
            for step, own in self.pipeline.steps.items()
        }
        if stored and stored.metric and stored.evaluated.scores == self._scores:
            self._unnamed = stored.metric if stored.metric in ("loss", "score") else self._unnamed
            self._maximize = stored.metric in stored.maximized if self._maximize is None else self._maximize

    def _planned(self, backlog: Backlog, workers: Workers) -> tuple[Plan, Parcel]:
        if backlog.afresh not in self._plans:
            plan = Plan(
                pipeline=self.pipeline,
                versions=self._versions,
                metric=self._unnamed,
                seeds=range(self.options["seed"], self.options["seed"] + self._seeds),
                workers=workers.size,
                is_depth_first=type(workers) is InProcess,
                store=None if workers.remote or backlog.folder is None else StepStore(backlog.folder),
                shared_store=StepStore(cache_file().parent),
                per_example=self.retrier is not None,
                afresh=backlog.afresh,
                force=bool(self.options.get("force")),
                retried=self.retrier.retried if self.retrier else None,
            )
            self._plans[backlog.afresh] = plan, workers.pack(plan)
        plan, parcel = self._plans[backlog.afresh]
        if plan.store:
            with disk_errors(plan.store.file):
                plan.store.clear_claims()
        return plan, parcel

    def _root(self, dataset: str, workers: Workers) -> Parcel:
        if dataset not in self._roots:
            try:
                data = pack(self._data[dataset], remote=workers.remote)
            except PipequantError as problem:
                raise PipequantError(
                    f"The data can't be pickled ({problem.__cause__}). Give a path, and open it in the first step."
                ) from problem
            is_absent = self._data[dataset] is None and self.pipeline.objective is None
            root = Prefix(self._facts[dataset].fingerprint or "", None if is_absent else data.content)
            self._roots = {dataset: replace(pack_plain(root), code=data.code)}
        return self._roots[dataset]

    def outcomes(self, backlog: Backlog, workers: Workers) -> Generator[Scored]:
        (plan, shared), root = self._planned(backlog, workers), self._root(backlog.dataset, workers)
        gatherer = self._gatherers.get(backlog.dataset) or Gatherer(backlog.rows, self._seeds)
        if not backlog.afresh:
            self._gatherers[backlog.dataset] = gatherer

        def gathered(batches: Iterable[Batch]) -> Iterator[Scored]:
            with closing(run_stage(Stage(shared, batches), workers)) as outcomes:
                for scored in outcomes:
                    yield from gatherer.take(*scored)

        # With one step there is no prefix to share, so the configurations need not be in memory together.
        window = BATCH * BATCHES_PER_WORKER * plan.workers if len(self.space.steps) == 1 else len(backlog)
        windows = chunks((configuration for configuration, _ in backlog), window)
        yield from gathered(
            chain.from_iterable(_batches(plan, root, backlog.by_fold(some)) for some in windows)
        )
        yield from gathered(_batches(plan, root, gatherer.lacking().items()))
        yield from gatherer.rest()


def _batches(plan: Plan, root: Parcel, by_seed: Iterable[tuple[int, list[Configuration]]]) -> Iterator[Batch]:
    """The seeds take turns, so that a run which is stopped leaves whole configurations."""
    by_turn = [branches(plan, root, 0, configurations, seed) for seed, configurations in by_seed]
    return filter(None, chain.from_iterable(zip_longest(*by_turn)))


def _named(data: Any, name: str | Sequence[str] | None) -> dict[str, Any]:
    """`data` is one object, unless there is a name for each of several."""
    names = as_list(name)
    if len(names) < 2:
        path = _path(data)
        return {names[0] if names else path.resolve().stem if path else "data": data}
    if not isinstance(data, list | tuple) or len({*names}) != len(data):
        raise PipequantError(
            f"{len(names)} names were given. Pass a list with one dataset for each, all named apart."
        )
    return dict(zip(names, data, strict=True))


def _path(data: Any) -> Path | None:
    return Path(data) if isinstance(data, str | os.PathLike) and os.path.exists(data) else None


def _fingerprint(data: Any, out: str | os.PathLike[str] | None) -> str:
    """A path stands for what its files hold, less hidden ones and the table itself."""
    if isinstance(data, list | tuple) and data and all(map(_path, data)):
        return code_digest([_fingerprint(path, out) for path in data])
    if not (path := _path(data)):
        return code_digest(data, with_state=True)
    digest, table = hashlib.sha256(), out and str(Path(out).expanduser().resolve())
    for file in sorted(path.rglob("*")) if path.is_dir() else [path]:
        inner = file.relative_to(path)
        if any(part.startswith((".", "__pycache__")) for part in inner.parts) or not file.is_file():
            continue
        if not (table and str(file.resolve()).startswith(table)):
            with file.open("rb") as opened:
                digest.update(os.fsencode(inner.as_posix()) + hashlib.file_digest(opened, "sha256").digest())
    return digest.hexdigest()[:32]
