"""Evaluates configurations on a fold without doing the same work twice. No I/O and no processes.

Configurations form a tree: those that begin with equal estimators share a branch, which is fitted once, and
branches whose outputs turn out equal join again. Siblings that a shortcut can serve from one fit form a family.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice, product
from typing import Any

from sklearn import pipeline as sklearn_pipeline
from sklearn.base import clone

from pipequant.errors import PipequantError
from pipequant.evaluators.sklearn.arguments import FitArguments, count
from pipequant.evaluators.sklearn.definitions.definition import chained
from pipequant.evaluators.sklearn.definitions.pipeline import Pipeline
from pipequant.evaluators.sklearn.fitting import (
    Inputs,
    Predicted,
    Transformed,
    is_sampler,
    predict_plainly,
    transform_plainly,
)
from pipequant.evaluators.sklearn.folds import TEST, TRAIN, Fold
from pipequant.evaluators.sklearn.learners import lacks_probabilities
from pipequant.evaluators.sklearn.outputs import outputs_of
from pipequant.evaluators.sklearn.results import Recent
from pipequant.evaluators.sklearn.scores import Row, Scores
from pipequant.evaluators.sklearn.shortcuts import Declined, Family, family_of, identity
from pipequant.notes import logger
from pipequant.run.evaluator import failure_text
from pipequant.seeding import unchanged_globals
from pipequant.space import Configuration

CACHE_BYTES = 256 * 2**20
"""For the outputs of transformers. A quarter as much again holds predictions."""
BATCH = 128
_WINDOW = 4096
"""How many configurations are sorted into batches at a time, and how many built steps are kept."""
_ARGUMENT = "argument "
"""Marks, among the parts, an argument of `fit` that passes through the transformers with them."""


@dataclass(frozen=True)
class _Link:
    """One estimator of a configuration."""

    step: str
    estimator: Any
    addresses: tuple[str, ...]
    key: bytes
    family: Family | None

    @property
    def group(self) -> Hashable:
        return self.step, self.family or self.key

    @property
    def piece(self) -> Hashable:
        return self.family and self.family.piece


@dataclass(frozen=True)
class _Branch:
    """The state after some leading estimators."""

    fold: Fold
    rows: Hashable
    """Names the training rows: the fold, and any samplers since."""
    key: Hashable
    """Names the inputs, by their content or by the way to them."""
    inputs: Inputs
    arguments: FitArguments
    seconds: tuple[tuple[str, float], ...] = ()
    models: tuple[tuple[str, Any], ...] = ()


_Job = tuple[Configuration, tuple[_Link, ...]]
"""A configuration, and its estimators that are still to be fitted."""


class Planner:
    """With `predictions`, each row that has not failed holds its validation and test outputs under that key."""

    def __init__(
        self,
        pipeline: Pipeline,
        scores: Scores,
        seed: int = 0,
        shortcuts: bool = True,
        predictions: bool = False,
    ) -> None:
        self.pipeline = pipeline
        self.scores = scores
        self.seed = seed
        self._shortcuts = shortcuts and not scores.needs_models
        self._predictions = predictions and scores.task != "unsupervised"
        self._steps = pipeline.space.step_names
        self._built: dict[Hashable, tuple[_Link, ...]] = {}
        self._memo: dict[str, Any] = {}
        # A fitted model's size is unknown, so where scorers need it only the present branch is held.
        limit = 0 if scores.needs_models else CACHE_BYTES
        self._transformed, self._predicted = Recent(limit), Recent(limit // 4 if len(self._steps) > 1 else 0)
        taken = {each.casefold() for each in (*scores.columns, *(f"seconds_{step}" for step in self._steps))}
        for step in self._steps:
            if step.casefold() in {*taken, "predictions"}:
                raise PipequantError(f"A step can't be named {step!r}: a result has that name. Rename it.")

    def __reduce__(self) -> tuple[Any, ...]:
        return Planner, (self.pipeline, self.scores, self.seed, self._shortcuts, self._predictions)

    def batches(
        self, configurations: Iterable[Configuration], size: int = BATCH, most: int = BATCH
    ) -> Iterator[list[Configuration]]:
        """Lists of configurations that share their transformers, or a family of them.

        They hold about `size` at most, or `most` where a cut makes some work recur. Learners that share
        nearly all their work are never parted, so a list can be longer.
        """
        remaining = iter(configurations)
        while window := list(islice(remaining, _WINDOW)):
            jobs = [(each, self._links(each)) for each in window]
            for branch in _grouped(jobs, lambda job: _branch_key(job[1])):
                limit = most if len({_keys(chain[:-1]) for _, chain in branch}) > 1 else min(size, most)
                batch: list[Configuration] = []
                for family in _grouped(branch, lambda job: (_keys(job[1][:-1]), job[1][-1].group)):
                    for piece in (
                        _grouped(family, lambda job: job[1][-1].piece) if len(family) > most else [family]
                    ):
                        if batch and len(batch) + len(piece) > limit:
                            yield batch
                            batch = []
                        batch.extend(each for each, _ in piece)
                yield batch

    def siblings(self, configuration: Configuration) -> Iterator[Configuration]:
        """The other configurations that this one's fit serves at next to no cost."""
        chain = self._links(configuration)
        learner, options = chain[-1], {}
        free = learner.family.free if learner.family else {}
        if self.scores.needs_probabilities and lacks_probabilities(learner.estimator):
            return  # each is calibrated by fits of its own
        step = self.pipeline.space.steps[-1]
        for column, searched in step.columns(step.algorithm(str(configuration[step.name]))).items():
            only_smaller = free.get(searched.name.rpartition("__")[2])
            if only_smaller and searched.numbers:
                own = float(configuration[column])  # type: ignore[arg-type]
                options[column] = [
                    v for v, n in zip(searched.values, searched.numbers, strict=True) if n <= own
                ]
            elif only_smaller is False and searched.values:
                options[column] = list(searched.values)
        for values in product(*options.values()):
            other = configuration | dict(zip(options, values, strict=True))
            if other != configuration and [e.group for e in self._links(other)] == [e.group for e in chain]:
                yield other

    def evaluate(self, batch: Iterable[Configuration], fold: Fold) -> Iterator[Row]:
        """One row for each configuration, as it finishes. An estimator that raises gives a row that says so."""
        jobs = [(each, self._links(each)) for each in batch]
        for group in _grouped(jobs, lambda job: job[1][0].key if fold.extracted else None):
            key: Hashable = None
            if fold.extracted and getattr(group[0][1][0].estimator, "stateless", False):
                key, group = group[0][1][0].key, _advanced(group)
            for alike in _grouped(group, lambda job: fold.is_kernel_for(job[1][0].estimator)):
                own = fold.as_kernel() if fold.is_kernel_for(alike[0][1][0].estimator) else fold
                work = self._descend(alike, self._root(own, key))
                while True:
                    with unchanged_globals(), warnings.catch_warnings(action="ignore"):
                        rows = next(work, None)
                    if rows is None:
                        break
                    yield from rows

    def _root(self, fold: Fold, key: Hashable) -> _Branch:
        parts = {name: X for name, (X, _) in fold.scored.items()}
        arguments, scores = fold.fit_arguments, self.scores
        parts |= {_ARGUMENT + name: X for name, X in arguments.among(self.pipeline.transform_input).items()}
        inputs = Inputs(
            *fold.train, parts, self.seed, scores.needs_probabilities, scores.may_rank, memo=self._memo
        )
        return _Branch(fold, fold.key, key, inputs, arguments)

    def _links(self, configuration: Configuration) -> tuple[_Link, ...]:
        found: tuple[_Link, ...] = ()
        for step in self._steps:
            key = (step, configuration[step], *self.pipeline.setting(step, configuration).values())
            if key not in self._built:
                if len(self._built) >= _WINDOW:
                    self._built.clear()
                self._built[key] = tuple(
                    _Link(step, each, addresses, identity(each), family_of(each) if self._shortcuts else None)
                    for each, addresses in self.pipeline.addressed(step, configuration, self.seed)
                )
            found += self._built[key]
        return found

    def _descend(self, jobs: list[_Job], branch: _Branch) -> Iterator[list[Row]]:
        for family in _grouped(jobs, lambda job: (len(job[1]) == 1, job[1][0].group)):
            members = _grouped(family, lambda job: job[1][0].key)
            heads = [each[0][1][0] for each in members]
            if len(family[0][1]) == 1:
                for results in self._results(heads, branch, predict_plainly, self._predicted):
                    outcomes = self._scored(list(results.values()), branch)
                    yield [
                        self._row(configuration, branch, heads[index], outcome, results[index])
                        for index, outcome in zip(results, outcomes, strict=True)
                        for configuration, _ in members[index]
                    ]
                continue
            for results in self._results(heads, branch, transform_plainly, self._transformed):
                for index, result in results.items():
                    head = heads[index]
                    if isinstance(result, Exception):
                        yield [self._row(each, branch, head, result, result) for each, _ in members[index]]
                    else:
                        yield from self._descend(_advanced(members[index]), _after(branch, head, result))

    def _results(
        self, heads: list[_Link], branch: _Branch, plainly: Callable[..., Any], kept: Recent
    ) -> Iterator[dict[int, Any]]:
        """Results or exceptions by position: those that earlier work has left, then new ones."""
        inputs = branch.inputs
        carried = {k.removeprefix(_ARGUMENT): v for k, v in inputs.parts.items() if k.startswith(_ARGUMENT)}
        if carried and plainly is predict_plainly:
            inputs = replace(
                inputs, parts={k: v for k, v in inputs.parts.items() if not k.startswith(_ARGUMENT)}
            )
        if arguments := branch.arguments.replacing(carried).for_fit(heads[0].estimator, heads[0].addresses):
            inputs = replace(inputs, arguments=arguments)
        keys = [(branch.rows, branch.key, each.key, each.addresses if arguments else ()) for each in heads]
        found = {index: result for index, key in enumerate(keys) if (result := kept.get(key))}
        if found:
            yield found
        missing = [index for index in range(len(heads)) if index not in found]
        for results in _fit([heads[index] for index in missing], inputs, plainly):
            for position, result in results.items():
                if not isinstance(result, Exception):
                    kept.put(keys[missing[position]], replace(result, model=None))
            yield {missing[position]: result for position, result in results.items()}

    def _scored(self, results: list[Any], branch: _Branch) -> list[Row | Exception]:
        if isinstance(results[0], Exception):
            return results
        rows: list[Row] = [{} for _ in results]
        models = [self._model(branch, each) if self.scores.needs_models else None for each in results]
        scored: list[Any] = []
        for part, (X, _) in branch.fold.scored.items():
            if part not in branch.inputs.parts or not (results[0].covers(part) or models[0]):
                continue
            try:
                truth = branch.fold.truths[part]
                own = self.scores.of(results, part, truth)
                for row, result, model, scores in zip(rows, results, models, own, strict=True):
                    row |= self.scores.by_scorers(result, model, X, part, truth) | scores
                if part != TRAIN:
                    scored.append(part)
            except Exception as problem:
                if len(results) > 1:
                    return [self._scored([each], branch)[0] for each in results]
                if part != TEST:
                    return [problem]
        if self._predictions:
            return [
                row | {"predictions": outputs_of(each, scored)}
                for row, each in zip(rows, results, strict=True)
            ]
        return list(rows)

    def _model(self, branch: _Branch, result: Predicted) -> Any:
        """The fitted Pipeline under the user's own step names, which a scorer may look up."""
        if self.pipeline.form == "estimator":
            return result.model
        chains: dict[str, list[Any]] = {step: [] for step in self._steps}
        for step, model in (*branch.models, (self._steps[-1], result.model)):
            chains[step] += [] if model is None else [model]
        return sklearn_pipeline.Pipeline([(step, chained(each)) for step, each in chains.items()])

    def _row(
        self,
        configuration: Configuration,
        branch: _Branch,
        last: _Link,
        outcome: Row | Exception,
        result: Any,
    ) -> Row:
        seconds = dict.fromkeys(self._steps, 0.0)
        for step, spent in (*branch.seconds, (last.step, getattr(result, "seconds", 0.0))):
            seconds[step] += spent
        row: Row = {**configuration, **dict.fromkeys(self.scores.columns), "seconds": sum(seconds.values())}
        row |= {f"seconds_{step}": spent for step, spent in seconds.items()}
        if isinstance(outcome, Exception):
            return row | {"failure": failure_text(last.step, outcome)}
        return row | outcome | {"failure": None}


def _after(branch: _Branch, head: _Link, result: Transformed) -> _Branch:
    way = branch.key, head.key, head.addresses if branch.fold.arguments else ()
    return _Branch(
        branch.fold,
        (branch.rows, way) if is_sampler(head.estimator) else branch.rows,
        result.inputs.content or way,
        result.inputs,
        branch.arguments.at(result.sources, count(branch.inputs.X)),
        (*branch.seconds, (head.step, result.seconds)),
        (*branch.models, (head.step, result.model)),
    )


def _fit(heads: Sequence[_Link], inputs: Inputs, plainly: Callable[..., Any]) -> Iterator[dict[int, Any]]:
    """Results or exceptions by position. Whatever a shortcut gives up on is tried alone, then plainly."""
    pending, fault = dict(enumerate(heads)), None
    if heads and (family := heads[0].family) and (family.takes_arguments or not inputs.arguments):
        try:
            for results in family.shortcut([head.estimator for head in heads], inputs):
                for index in results:
                    del pending[index]
                yield results
        except Exception as problem:
            fault = None if isinstance(problem, Declined) else problem
            logger.debug("The shortcut for %s gave up: %r", type(heads[0].estimator).__name__, problem)
    for index, head in pending.items():
        result = next(_fit([head], inputs, plainly))[0] if len(heads) > 1 else _alone(head, inputs, plainly)
        if isinstance(result, Exception):
            fault = None  # it was not the shortcut's, and the row reports it
        yield {index: result}
    if fault:
        _report(type(heads[0].estimator).__name__, repr(fault))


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


def _grouped(jobs: Iterable[_Job], key: Callable[[_Job], Hashable]) -> list[list[_Job]]:
    groups: dict[Hashable, list[_Job]] = {}
    for job in jobs:
        groups.setdefault(key(job), []).append(job)
    return list(groups.values())


def _advanced(jobs: list[_Job]) -> list[_Job]:
    return [(configuration, remaining[1:]) for configuration, remaining in jobs]


def _keys(chain: Sequence[_Link]) -> tuple[bytes, ...]:
    return tuple(each.key for each in chain)


def _branch_key(chain: Sequence[_Link]) -> Hashable:
    return tuple(each.group for each in chain[:-1])
