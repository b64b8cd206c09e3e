"""Evaluates configurations on a fold without doing the same work twice. No I/O and no processes.

Configurations form a tree: those that begin with equal estimators share a branch, which is fitted once.
Sibling estimators that a shortcut can serve from one fit form a family.
"""

from __future__ import annotations

import warnings
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from sklearn import pipeline as sklearn_pipeline
from sklearn.base import clone

from pipequant.errors import PipequantError
from pipequant.evaluators.sklearn.definitions.pipeline import Pipeline, chained
from pipequant.evaluators.sklearn.definitions.syntax import links
from pipequant.evaluators.sklearn.fitting import (
    TEST,
    TRAIN,
    VALIDATION,
    Inputs,
    Predicted,
    Transformed,
    predict_plainly,
    transform_plainly,
)
from pipequant.evaluators.sklearn.scores import Scores
from pipequant.evaluators.sklearn.shortcuts import Family, family_of, identity
from pipequant.seeding import unchanged_globals
from pipequant.space import Configuration

Row = dict[str, Any]

CACHE_BYTES = 256 * 2**20
_WINDOW = 4096
"""How many configurations are sorted into batches at a time, and how many built steps are kept."""
_REASON_LENGTH = 500


@dataclass(frozen=True)
class Fold:
    """Each part is a pair (X, y)."""

    train: tuple[Any, Any]
    validation: tuple[Any, Any]
    test: tuple[Any, Any] | None = None
    key: Hashable = field(default_factory=object)
    """Names the dataset and the fold, so that a planner can reuse what it has fitted there."""
    extracted: bool = False
    """Whether X is already the output of the pipeline's extractor."""

    def parts(self) -> dict[str, tuple[Any, Any]]:
        given = {VALIDATION: self.validation, TRAIN: self.train, TEST: self.test}
        return {name: each for name, each in given.items() if each and len(each[1])}


@dataclass(frozen=True)
class _Link:
    """One estimator of a configuration."""

    step: str
    estimator: Any
    key: bytes
    family: Family | None

    @property
    def group(self) -> Hashable:
        return self.step, self.family or self.key


@dataclass(frozen=True)
class _Branch:
    """The state after some leading estimators."""

    key: tuple[Hashable, ...]
    inputs: Inputs
    seconds: tuple[tuple[str, float], ...] = ()
    models: tuple[tuple[str, Any], ...] = ()


_Job = tuple[Configuration, tuple[_Link, ...]]
"""A configuration, and its estimators that are still to be fitted."""


class Planner:
    def __init__(self, pipeline: Pipeline, scores: Scores, seed: int = 0, shortcuts: bool = True) -> None:
        self.pipeline = pipeline
        self.scores = scores
        self.seed = seed
        self._shortcuts = shortcuts and not scores.needs_models
        self._steps = pipeline.space.step_names
        self._built: dict[Hashable, tuple[_Link, ...]] = {}
        self._fitted: OrderedDict[Hashable, tuple[Transformed, int]] = OrderedDict()
        self._fitted_bytes = 0
        taken = {each.casefold() for each in (*scores.columns, *(f"seconds_{step}" for step in self._steps))}
        for step in self._steps:
            if step.casefold() in taken:
                raise PipequantError(f"A step can't be named {step!r}: a score has that name. Rename it.")

    def __reduce__(self) -> tuple[Any, ...]:
        return Planner, (self.pipeline, self.scores, self.seed, self._shortcuts)

    def batches(
        self, configurations: Iterable[Configuration], size: int = 128
    ) -> Iterator[list[Configuration]]:
        """Lists of about `size` configurations at most that share their transformers, or a family of them.

        A family of learners is never cut, so a list can be longer.
        """
        remaining = iter(configurations)
        while window := list(islice(remaining, _WINDOW)):
            jobs = [(each, self._links(each)) for each in window]
            for branch in _grouped(jobs, lambda job: _branch_key(job[1])):
                batch: list[Configuration] = []
                for family in _grouped(branch, lambda job: (_keys(job[1][:-1]), job[1][-1].group)):
                    if batch and len(batch) + len(family) > size:
                        yield batch
                        batch = []
                    batch.extend(each for each, _ in family)
                yield batch

    def evaluate(self, batch: Iterable[Configuration], fold: Fold) -> Iterator[Row]:
        """One row for each configuration, as it finishes. An estimator that raises gives a row that says so."""
        jobs = [(each, self._links(each)) for each in batch]
        parts = fold.parts()
        root = Inputs(*parts[TRAIN], {name: X for name, (X, _) in parts.items()}, self.seed)
        for group in _grouped(jobs, lambda job: job[1][0].key if fold.extracted else None):
            key: tuple[Hashable, ...] = (fold.key,)
            if fold.extracted and getattr(group[0][1][0].estimator, "stateless", False):
                key, group = (fold.key, group[0][1][0].key), _advanced(group)
            work = self._descend(group, _Branch(key, root), parts)
            while True:
                with unchanged_globals(), warnings.catch_warnings(action="ignore"):
                    rows = next(work, None)
                if rows is None:
                    break
                yield from rows

    def _links(self, configuration: Configuration) -> tuple[_Link, ...]:
        found: tuple[_Link, ...] = ()
        for step in self._steps:
            key = (step, configuration[step], *self.pipeline.setting(step, configuration).values())
            if key not in self._built:
                if len(self._built) >= _WINDOW:
                    self._built.clear()
                self._built[key] = tuple(
                    _Link(step, each, identity(each), family_of(each) if self._shortcuts else None)
                    for each in links(self.pipeline.build_step(step, configuration, self.seed))
                )
            found += self._built[key]
        return found

    def _descend(self, jobs: list[_Job], branch: _Branch, parts: dict[str, Any]) -> Iterator[list[Row]]:
        for family in _grouped(jobs, lambda job: (len(job[1]) == 1, job[1][0].group)):
            members = _grouped(family, lambda job: job[1][0].key)
            heads = [each[0][1][0] for each in members]
            if len(family[0][1]) == 1:
                for results in _fit(heads, branch.inputs, predict_plainly):
                    outcomes = self._scored(list(results.values()), branch, parts)
                    yield [
                        self._row(configuration, branch, heads[index], outcome, results[index])
                        for index, outcome in zip(results, outcomes, strict=True)
                        for configuration, _ in members[index]
                    ]
                continue
            for index, result in self._transformed(heads, branch):
                head = heads[index]
                if isinstance(result, Exception):
                    yield [self._row(each, branch, head, result, result) for each, _ in members[index]]
                    continue
                seconds = (*branch.seconds, (head.step, result.seconds))
                models = (*branch.models, (head.step, result.model))
                deeper = _Branch((*branch.key, head.key), result.inputs, seconds, models)
                yield from self._descend(_advanced(members[index]), deeper, parts)

    def _transformed(
        self, heads: list[_Link], branch: _Branch
    ) -> Iterator[tuple[int, Transformed | Exception]]:
        """Each transformer's output, from the cache where an earlier batch has left it."""
        missing = []
        for index, head in enumerate(heads):
            if (key := (*branch.key, head.key)) in self._fitted:
                self._fitted.move_to_end(key)
                yield index, self._fitted[key][0]
            else:
                missing.append(index)
        for results in _fit([heads[index] for index in missing], branch.inputs, transform_plainly):
            for position, result in results.items():
                if not isinstance(result, Exception):
                    result = self._keep((*branch.key, heads[missing[position]].key), result)
                yield missing[position], result

    def _keep(self, key: Hashable, result: Transformed) -> Transformed:
        if self.scores.needs_models:  # a fitted model's size is unknown, so only the present branch is held
            return result
        result = Transformed(result.inputs, result.seconds)
        size = result.inputs.nbytes + 4096
        if size <= CACHE_BYTES:
            self._fitted[key] = result, size
            self._fitted_bytes += size
        while self._fitted_bytes > CACHE_BYTES:
            self._fitted_bytes -= self._fitted.popitem(last=False)[1][1]
        return result

    def _scored(self, results: list[Any], branch: _Branch, parts: dict[str, Any]) -> list[Row | Exception]:
        if isinstance(results[0], Exception):
            return results
        rows: list[Row] = [{} for _ in results]
        for part, (X, y) in parts.items():
            if part not in results[0].values:
                continue
            try:
                for row, result, scores in zip(rows, results, self.scores.of(results, part, y), strict=True):
                    row |= scores
                    row |= self._by_scorers(result, branch, X, part, y)
            except Exception as problem:
                if len(results) > 1:
                    return [self._scored([each], branch, parts)[0] for each in results]
                if part != TEST:
                    return [problem]
        return list(rows)

    def _by_scorers(self, result: Predicted, branch: _Branch, X: Any, part: str, y: Any) -> Row:
        if self.scores.needs_models:
            return self.scores.by_scorers(result, self._model(branch, result), X, part, y)
        return self.scores.by_scorers(result, result.model, branch.inputs.parts[part], part, y)

    def _model(self, branch: _Branch, result: Predicted) -> Any:
        """The fitted Pipeline under the user's own step names, which a scorer may look up."""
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
            reason = " ".join(f"{last.step}: {type(outcome).__name__}: {outcome}".split())
            return row | {"failure": reason[:_REASON_LENGTH]}
        return row | outcome | {"failure": None}


def _fit(heads: Sequence[_Link], inputs: Inputs, plainly: Callable[..., Any]) -> Iterator[dict[int, Any]]:
    """Results or exceptions by position. Whatever a shortcut gives up on is tried alone, then plainly."""
    pending = dict(enumerate(heads))
    if heads and (family := heads[0].family):
        try:
            for results in family.shortcut([each.estimator for each in heads], inputs):
                for index in results:
                    del pending[index]
                yield results
        except Exception:
            if len(heads) > 1:
                for index, head in pending.items():
                    yield {index: next(_fit([head], inputs, plainly))[0]}
                return
    for index, head in pending.items():
        try:
            result = plainly(clone(head.estimator), inputs)
        except Exception as problem:
            result = problem
        yield {index: result}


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
