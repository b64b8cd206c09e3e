"""Evaluates configurations on a fold without doing the same work twice. No I/O and no processes.

Configurations form a tree: those that begin with equal estimators share a branch, which is fitted once, and
branches whose outputs turn out equal join again. Siblings that a shortcut can serve from one fit form a family.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import cache, lru_cache
from itertools import chain, product
from typing import Any, NamedTuple

from cachetools import LRUCache
from sklearn import pipeline as sklearn_pipeline
from sklearn.base import clone

from pipequant.evaluators.sklearn.arguments import FitArguments, count
from pipequant.evaluators.sklearn.definitions.definition import chained
from pipequant.evaluators.sklearn.definitions.pipeline import Pipeline
from pipequant.evaluators.sklearn.fitting import (
    Inputs,
    bytes_held,
    identity,
    is_sampler,
    predict_plainly,
    transform_plainly,
)
from pipequant.evaluators.sklearn.folds import TEST, TRAIN, Fold
from pipequant.evaluators.sklearn.learners import lacks_probabilities
from pipequant.evaluators.sklearn.scores import Row, Scores
from pipequant.evaluators.sklearn.shortcuts import Declined, Family, family_of, positions_by
from pipequant.notes import logger
from pipequant.run.backlog import chunks
from pipequant.run.evaluator import Outcome, failure_text
from pipequant.seeding import unchanged_globals
from pipequant.space import Configuration, Value
from pipequant.table.predictions.outputs import Outputs

CACHE_BYTES = 320 * 2**20
BATCH = 128
_WINDOW = 4096
"""How many configurations are sorted into batches at a time, and how many built steps are kept."""


class _Link(NamedTuple):
    """One estimator of a configuration."""

    step: str
    estimator: Any
    addresses: tuple[str, ...]
    key: bytes
    family: Family | None

    @property
    def group(self) -> Hashable:
        return self.step, self.family or self.key


class _Job(NamedTuple):
    configuration: Configuration
    links: tuple[_Link, ...]
    """Those that are still to be fitted."""


class _Branch(NamedTuple):
    """The state after some leading estimators."""

    fold: Fold
    rows: Hashable
    """Names the training rows: the fold, and any samplers since."""
    key: Hashable
    """Names the inputs, by their content or by the way to them."""
    inputs: Inputs
    arguments: FitArguments
    done: tuple[tuple[str, float, Any], ...] = ()
    """Each estimator so far: its step, its seconds and, if it was fitted just now, itself."""


class Planner:
    """With `predictions`, each outcome that has not failed holds its validation and test outputs."""

    def __init__(
        self,
        pipeline: Pipeline,
        scores: Scores,
        seed: int = 0,
        shortcuts: bool = True,
        predictions: bool = False,
    ) -> None:
        self.pipeline, self.scores, self.seed = pipeline, scores, seed
        self._shortcuts = shortcuts and not scores.needs_models
        self._predictions = predictions and scores.task != "unsupervised"
        self._steps = pipeline.space.step_names
        self._built = lru_cache(_WINDOW)(self._build)
        self._memo: dict[str, Any] = {}
        # A fitted model's size is unknown, so where scorers need it only the present branch is held.
        self._kept: LRUCache[Any, Any] = LRUCache(0 if scores.needs_models else CACHE_BYTES, bytes_held)

    def __reduce__(self) -> tuple[Any, ...]:
        return Planner, (self.pipeline, self.scores, self.seed, self._shortcuts, self._predictions)

    def batches(
        self, configurations: Iterable[Configuration], size: int = BATCH, most: int = BATCH
    ) -> Iterator[list[Configuration]]:
        """Lists of configurations that share their transformers, or a family of them.

        They hold about `size` at most, or `most` where a cut makes some work recur. Learners that share
        nearly all their work are never parted, so a list can be longer.
        """
        for window in chunks(map(self._job, configurations), _WINDOW):
            for branch in _grouped(window, lambda job: tuple(link.group for link in job.links[:-1])):
                limit = most if len(_grouped(branch, _transformers)) > 1 else min(size, most)
                batch: list[Configuration] = []
                for family in _grouped(branch, _shared_fit):
                    for piece in _grouped(family, _piece) if len(family) > most else [family]:
                        if batch and len(batch) + len(piece) > limit:
                            yield batch
                            batch = []
                        batch.extend(job.configuration for job in piece)
                yield batch

    def siblings(self, configuration: Configuration) -> Iterator[Configuration]:
        """The other configurations that this one's fit serves at next to no cost."""
        job, step, options = self._job(configuration), self.pipeline.space.steps[-1], {}
        learner = job.links[-1]
        if not learner.family or (self.scores.needs_probabilities and lacks_probabilities(learner.estimator)):
            return
        for column, searched in step.columns(step.algorithm(str(configuration[step.name]))).items():
            only_smaller = learner.family.free.get(searched.name.rpartition("__")[2])
            if only_smaller and searched.numbers:
                own = float(configuration[column])  # type: ignore[arg-type]
                pairs = zip(searched.values, searched.numbers, strict=True)
                options[column] = [value for value, number in pairs if number <= own]
            elif only_smaller is False and searched.values:
                options[column] = list(searched.values)
        for values in product(*options.values()):
            other = configuration | dict(zip(options, values, strict=True))
            if other != configuration and _shared_fit(self._job(other)) == _shared_fit(job):
                yield other

    def evaluate(self, batch: Iterable[Configuration], fold: Fold) -> Iterator[Outcome]:
        """One for each configuration, as it finishes. An estimator that raises gives one that says so."""
        jobs = list(map(self._job, batch))
        jobs = _advanced(jobs) if fold.extracted else jobs
        work = chain.from_iterable(
            self._descend(alike, self._root(fold.seen_by(alike[0].links[0].estimator)))
            for alike in _grouped(jobs, lambda job: fold.is_kernel_for(job.links[0].estimator))
        )
        for _ in jobs:
            with unchanged_globals(), warnings.catch_warnings(action="ignore"):
                outcome = next(work)
            yield outcome

    def _root(self, fold: Fold) -> _Branch:
        parts, scores = {name: part.X for name, part in fold.scored.items()}, self.scores
        inputs = Inputs(
            fold.train.X,
            fold.train.y,
            parts,
            self.seed,
            scores.needs_probabilities,
            scores.may_rank,
            {},
            self._memo,
        )
        return _Branch(fold, fold.key, None, inputs, fold.train.arguments)

    def _job(self, configuration: Configuration) -> _Job:
        settings = ((step, *self.pipeline.cells(step, configuration).items()) for step in self._steps)
        return _Job(configuration, tuple(link for setting in settings for link in self._built(*setting)))

    def _build(self, step: str, *cells: tuple[str, Value]) -> list[_Link]:
        return [
            _Link(step, link, addresses, identity(link), family_of(link) if self._shortcuts else None)
            for link, addresses in self.pipeline.addressed(
                step, self.pipeline.build_step(step, dict(cells), self.seed)
            )
        ]

    def _descend(self, jobs: list[_Job], branch: _Branch) -> Iterator[Outcome]:
        for family in _grouped(jobs, lambda job: (len(job.links) == 1, job.links[0].group)):
            members = {
                alike[0].links[0].key: alike for alike in _grouped(family, lambda job: job.links[0].key)
            }
            is_last = len(family[0].links) == 1
            heads = [alike[0].links[0] for alike in members.values()]
            for head, result in self._results(
                heads, branch, predict_plainly if is_last else transform_plainly
            ):
                if is_last or isinstance(result, Exception):
                    row, outputs = self._row(branch, head.step, result)
                    yield from (Outcome(job.configuration, row, outputs) for job in members[head.key])
                else:
                    yield from self._descend(_advanced(members[head.key]), _after(branch, head, result))

    def _results(
        self, heads: list[_Link], branch: _Branch, plainly: Callable[..., Any]
    ) -> Iterator[tuple[_Link, Any]]:
        """Each one's result or exception: first those that earlier work has left."""
        inputs, missing = branch.inputs, []
        if arguments := branch.arguments.for_fit(heads[0].estimator, heads[0].addresses):
            inputs = replace(inputs, arguments=arguments)
        place = branch.rows, branch.key, heads[0].addresses if arguments else (), plainly
        for head in heads:
            if result := self._kept.get((place, head.key)):
                yield head, result
            else:
                missing.append(head)
        for head, result in _fit(missing, inputs, plainly):
            if not isinstance(result, Exception) and (branch.done or plainly is transform_plainly):
                with suppress(ValueError):  # it is larger than the cache
                    self._kept[place, head.key] = result._replace(model=None)
            yield head, result

    def _row(self, branch: _Branch, last: str, result: Any) -> tuple[Row, Outputs | None]:
        """A row's columns, but for those of its configuration, and its predictions."""
        done = [*branch.done, (last, getattr(result, "seconds", 0.0), getattr(result, "model", None))]
        seconds = {
            f"seconds_{step}": sum((spent for own, spent, _ in done if own == step), 0.0)
            for step in self._steps
        }
        row: Row = {**dict.fromkeys(self.scores.columns), "seconds": sum(seconds.values()), **seconds}
        if isinstance(result, Exception):
            return row | {"failure": failure_text(last, result)}, None
        scores: Row = {}
        outputs: Outputs = ()
        try:
            model = self._model(done) if self.scores.needs_models else None
            for part, answers in result.parts.items():
                # Test rows that can't be scored spoil nothing else.
                with suppress(Exception) if part == TEST else nullcontext():
                    scores |= self.scores.of(answers, model, part, branch.fold.scored[part])
                    if self._predictions and part != TRAIN:
                        outputs += answers.outputs(part)
        except Exception as problem:
            return row | {"failure": failure_text(last, problem)}, None
        return row | scores | {"failure": None}, outputs or None

    def _model(self, done: Sequence[tuple[str, float, Any]]) -> Any:
        """The fitted Pipeline under the user's own step names, which a scorer may look up."""
        if self.pipeline.form == "estimator":
            return done[-1][2]
        steps = [
            (name, chained([model for step, _, model in done if step == name and model is not None]))
            for name in self._steps
        ]
        return sklearn_pipeline.Pipeline(steps)


def _after(branch: _Branch, head: _Link, result: Any) -> _Branch:
    way = branch.key, head.key, head.addresses if branch.fold.train.arguments.named else ()
    return _Branch(
        branch.fold,
        (branch.rows, way) if is_sampler(head.estimator) else branch.rows,
        result.inputs.content or way,
        result.inputs,
        branch.arguments.at(result.sources, count(branch.inputs.X)),
        (*branch.done, (head.step, result.seconds, result.model)),
    )


def _fit(heads: Sequence[_Link], inputs: Inputs, plainly: Callable[..., Any]) -> Iterator[tuple[_Link, Any]]:
    """Each one's result or exception. Whatever a shortcut gives up on is tried alone, then plainly."""
    pending, fault = dict(enumerate(heads)), None
    if heads and (family := heads[0].family) and (family.takes_arguments or not inputs.arguments):
        try:
            for index, result in family.shortcut([head.estimator for head in heads], inputs):
                yield pending.pop(index), result
        except Exception as problem:
            fault = None if isinstance(problem, Declined) else problem
    for head in pending.values():
        result = next(_fit([head], inputs, plainly))[1] if len(heads) > 1 else _alone(head, inputs, plainly)
        if fault and not isinstance(result, Exception):  # or else the fault was not the shortcut's
            _report(type(head.estimator).__name__, repr(fault))
        yield head, result


def _alone(head: _Link, inputs: Inputs, plainly: Callable[..., Any]) -> Any:
    try:
        return plainly(clone(head.estimator), inputs)
    except Exception as problem:
        return problem


@cache
def _report(estimator: str, fault: str) -> None:
    """Once in a process."""
    logger.warning(
        f"The shortcut for {estimator} raised {fault}. It is fitted the ordinary way, which is slower."
    )


def _grouped(jobs: Sequence[_Job], key: Callable[[_Job], Hashable]) -> list[list[_Job]]:
    return [[jobs[at] for at in places] for places in positions_by(map(key, jobs)).values()]


def _advanced(jobs: list[_Job]) -> list[_Job]:
    return [_Job(configuration, links[1:]) for configuration, links in jobs]


def _transformers(job: _Job) -> Hashable:
    return tuple(link.key for link in job.links[:-1])


def _shared_fit(job: _Job) -> Hashable:
    return _transformers(job), job.links[-1].group


def _piece(job: _Job) -> Hashable:
    return job.links[-1].family and job.links[-1].family.piece
