"""Takes examples through a pipeline's steps. Each call is made once, and kept when it returns."""

from __future__ import annotations

import json
import pickle
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from statistics import fmean
from typing import Any, NamedTuple

import cloudpickle

from pipequant.errors import PipequantError, Question
from pipequant.evaluators.functions.calling import Caller
from pipequant.evaluators.functions.calls import Plan, Prefix, Setting, key_of
from pipequant.evaluators.functions.examples import Example
from pipequant.evaluators.functions.pipeline import OBJECTIVE
from pipequant.evaluators.functions.results import read_result
from pipequant.evaluators.functions.spending import Account, charged_to
from pipequant.run.backlog import Backlog
from pipequant.run.evaluator import SPENT, BudgetSpent, Outcome, Scored, failure_text
from pipequant.space import Configuration, configuration_id
from pipequant.table.step_store import Kept
from pipequant.table.writing import disk_errors

_STREAM_CALLS, _STREAM_EXAMPLES = 10, 3
"""The run stops once so many calls in a row have failed for good, on at least so many examples."""
_LONGEST_TEXT = 100_000


class _Route(NamedTuple):
    """A configuration, and what is called for it: each step, and last the objective."""

    key: str
    configuration: Configuration
    settings: tuple[Setting, ...]


@dataclass(frozen=True)
class _Node:
    """The next call of those configurations that have come the same way with one example."""

    routes: list[_Route]
    fold: int
    example: Example
    seed: int
    prefix: Prefix
    texts: tuple[str, ...] = ()
    """What each step so far has said."""

    @cached_property
    def setting(self) -> Setting:
        return self.routes[0].settings[len(self.texts)]

    @cached_property
    def key(self) -> str:
        return self.setting.key_after(self.prefix, self.seed)

    @property
    def is_last(self) -> bool:
        return len(self.texts) + 1 == len(self.routes[0].settings)

    def given(self) -> str:
        return key_of(self.prefix.content)


class Ledger:
    """What a run has spent and what keeps failing, over all its backlogs."""

    def __init__(self, max_cost: float) -> None:
        self.account, self._max_cost = Account(), max_cost
        self._is_paid: dict[str, bool] = {}
        self._streaks: defaultdict[object, list[_Node]] = defaultdict(list)
        """By step, and by algorithm with its values, the calls that have failed since one last succeeded."""

    def check_budget(self, node: _Node) -> BudgetSpent | None:
        """An algorithm that has never cost anything, such as a judge, may finish what has been paid for."""
        if self.account.total < self._max_cost or self._is_paid.get(node.setting.algorithm) is False:
            return None
        return BudgetSpent(
            f"Stopped at max_cost = {self._max_cost:g}. All work is kept, and the same command spends as much again."
        )

    def succeeded(self, node: _Node, cost: float) -> None:
        self._is_paid[node.setting.algorithm] = bool(cost or self._is_paid.get(node.setting.algorithm))
        for scope in _scopes(node):
            self._streaks.pop(scope, None)

    def failed(self, node: _Node) -> list[_Node]:
        """The stream of failures that this one completes, if it does."""
        for scope in _scopes(node):
            (streak := self._streaks[scope]).append(node)
            if len(streak) >= _STREAM_CALLS and len({failed.fold for failed in streak}) >= _STREAM_EXAMPLES:
                return streak
        return []


def _scopes(node: _Node) -> tuple[object, ...]:
    return len(node.texts), (node.setting.algorithm, *node.setting.cells.values())


class Sweep:
    """Works through a backlog example by example, so that a run which is stopped leaves whole examples."""

    def __init__(self, plan: Plan, caller: Caller, ledger: Ledger, seeds: int) -> None:
        self._plan, self._caller, self._ledger, self._seeds = plan, caller, ledger, seeds
        assert plan.store
        self._store = plan.store
        self._steps = list(plan.pipeline.steps)
        self._settings: dict[object, Setting] = {}
        self._storing = threading.Lock()
        self._ready: list[_Node] = []
        self._by_seed: defaultdict[tuple[str, int], dict[int, Outcome]] = defaultdict(dict)
        self._failed: dict[tuple[str, int], Outcome] = {}
        """They are stored only if the run is not stopped, so that resuming after an outage needs no --retry."""
        self._stop: PipequantError | None = None

    def outcomes(self, backlog: Backlog, examples: list[Example]) -> Iterator[Scored]:
        roots = self._roots(backlog, examples)
        while True:
            if self._ready and self._caller.has_room:
                self._start(self._ready.pop())
            elif not (self._ready or self._stop) and self._caller.has_room and (root := next(roots, None)):
                yield from self._branch(root)
            elif self._caller.under_way:
                yield from self._take(*self._caller.next_ended().result())
            else:
                break
        if self._stop:
            raise self._stop
        yield from ((key, fold, outcome) for (key, fold), outcome in self._failed.items())

    def _roots(self, backlog: Backlog, examples: list[Example]) -> Iterator[_Node]:
        by_fold = defaultdict(list)
        for configuration, folds in backlog:
            route = _Route(configuration_id(configuration), configuration, self._settings_of(configuration))
            for fold in folds:
                by_fold[fold].append(route)
        for fold in sorted(by_fold):
            example = examples[fold]
            for seed in range(self._plan.seed, self._plan.seed + self._seeds):
                yield _Node(by_fold[fold], fold, example, seed, Prefix(example.key, example.content))

    def _settings_of(self, configuration: Configuration) -> tuple[Setting, ...]:
        """Equal settings are one object."""
        settings = [self._plan.setting(step, configuration) for step in self._steps]
        if objective := self._plan.pipeline.objective:
            settings.append(Setting(OBJECTIVE, objective, {}, self._plan.versions.get(OBJECTIVE)))
        return tuple(self._settings.setdefault((new.algorithm, *new.cells.values()), new) for new in settings)

    def _branch(self, parent: _Node) -> Iterator[Scored]:
        """Follow each next setting through the calls that are kept. The others become ready."""
        groups = defaultdict(list)
        for route in parent.routes:
            groups[id(route.settings[len(parent.texts)])].append(route)
        for routes in reversed(groups.values()):
            node = replace(parent, routes=routes)
            if node.setting.function.function is None:
                yield from self._follow(node, Kept("", "", 0.0, 0.0, {}, node.prefix.content or b""))
                continue
            with self._storing:
                kept = self._plan.recall(node.setting, node.key, node.given)
            if kept:
                yield from self._follow(node, kept)
            else:
                self._ready.append(node)

    def _start(self, node: _Node) -> None:
        if spent := self._ledger.check_budget(node):
            self._halt(spent)
        elif isinstance(self._stop, BudgetSpent | None):
            node.prefix.check_files()
            self._caller.start(partial(self._call, node))

    def _halt(self, reason: PipequantError) -> None:
        self._stop = self._stop or reason
        self._caller.stop_retrying()

    def _call(self, node: _Node) -> tuple[_Node, Kept | BaseException]:
        """In a thread of its own."""
        started_ns = time.time_ns()
        try:
            output, call = self._caller.retried(partial(self._attempt, node))
        except Question:
            raise
        except (Exception, SystemExit) as problem:
            return node, problem
        with self._storing, disk_errors(self._store.file):
            files = (
                {}
                if node.is_last
                else self._plan.files_of(node.setting, node.key, node.prefix, output, started_ns)
            )
            self._plan.keep(node.setting, node.key, call := call._replace(files=files))
        return node, call

    def _attempt(self, node: _Node) -> tuple[Any, Kept]:
        function = node.setting.bound(node.prefix, node.seed)
        if node.setting.function.takes_example:
            function = partial(function, example=pickle.loads(node.example.content))
        with charged_to(account := Account(run=self._ledger.account)):
            start = time.perf_counter()
            output = self._caller.output_of(function)
            seconds = time.perf_counter() - start
        if node.is_last and read_result(output, self._plan.metric).examples:
            raise PipequantError(
                "It gave several scores for one example. Return a number, or a dict of them."
            )
        try:
            content = cloudpickle.dumps(output)
        except Exception as problem:
            raise PipequantError(f"Its output can't be pickled ({problem}). Return plain data.") from problem
        return output, Kept(node.setting.algorithm, node.given(), seconds, account.total, {}, content)

    def _take(self, node: _Node, result: Kept | BaseException) -> Iterator[Scored]:
        if isinstance(result, Kept):
            self._ledger.succeeded(node, result.cost)
            yield from self._follow(node, result)
            return
        text = failure_text([*self._steps, OBJECTIVE][len(node.texts)], result)
        said = dict(zip(self._steps, node.texts, strict=False))
        for route in node.routes:
            columns = {"fold_name": node.example.name, "failure": text}
            self._failed[route.key, node.fold] = Outcome(route.configuration, columns, outputs=said)
        # A call that has stopped an earlier run does not count again, so that bad examples can't block a run for ever.
        with self._storing, disk_errors(self._store.file):
            if not (self._stop or self._store.fetch(f"stopped by {node.key}")) and (
                stream := self._ledger.failed(node)
            ):
                for failed in stream:
                    self._store.keep(f"stopped by {failed.key}", Kept("", "", 0.0, 0.0, {}, b""))
                self._halt(
                    PipequantError(
                        f"Stopped, as {len(stream)} calls in a row have failed, the last of {node.setting.algorithm} "
                        f"with: {text}\nAll finished calls are kept. Mend the cause, and run the same command again."
                    )
                )

    def _follow(self, node: _Node, call: Kept) -> Iterator[Scored]:
        prefix, output = node.prefix.followed_by(node.key, call), pickle.loads(call.content)
        if not node.is_last:
            yield from self._branch(replace(node, prefix=prefix, texts=(*node.texts, _text_of(output))))
            return
        [route] = node.routes
        prefix.check_files()
        seconds = {f"seconds_{step}": spent for step, spent in zip(self._steps, prefix.seconds, strict=False)}
        columns = {
            "fold_name": node.example.name,
            "seconds": sum(prefix.seconds),
            **seconds,
            SPENT: prefix.cost,
        }
        columns |= read_result(output, self._plan.metric).columns
        said = dict(zip(self._steps, node.texts, strict=False))
        by_seed = self._by_seed[route.key, node.fold]
        by_seed[node.seed] = Outcome(route.configuration, columns, outputs=said)
        if len(by_seed) == self._seeds:
            del self._by_seed[route.key, node.fold]
            yield route.key, node.fold, _mean([by_seed[seed] for seed in sorted(by_seed)])


def _mean(by_seed: list[Outcome]) -> Outcome:
    """The texts are those of the first seed."""
    first = by_seed[0]
    if len(by_seed) == 1:
        return first
    columns = dict(first.columns)
    for name in columns:
        if isinstance(columns[name], float):
            values: list[Any] = [outcome.columns.get(name) for outcome in by_seed]
            columns[name] = fmean(values) if all(isinstance(value, float) for value in values) else None
    return replace(first, columns=columns)


def _text_of(output: object) -> str:
    """Text as it is, and other data as JSON if it can be."""
    try:
        text = output if isinstance(output, str) else json.dumps(output, ensure_ascii=False, default=repr)
    except (TypeError, ValueError):
        text = repr(output)
    return text[:_LONGEST_TEXT].encode(errors="backslashreplace").decode()
