"""Decides when a call for one example is tried, when it is tried again, and when the whole run stops."""

import random
import threading
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from itertools import count
from typing import Any

from pipequant.errors import PipequantError
from pipequant.evaluators.functions.calls import Attempt, Call
from pipequant.evaluators.functions.spending import Account
from pipequant.run.evaluator import BudgetSpent, failure_text
from pipequant.table.step_store import Kept

FIRST_WAIT_SECONDS, _LONGEST_WAIT_SECONDS = 0.5, 60.0
_ROOM_PER_SUCCESS = 0.25
"""A failure takes room for one call away. So a service that limits its rate ends up refusing a fifth at most."""
_STREAM_CALLS, _STREAM_EXAMPLES = 10, 3
"""The run stops once so many calls in a row have failed for good, on at least so many examples."""


class NotCalled(PipequantError):
    """The run is stopping."""


class Retrier:
    """All threads of a run share it."""

    def __init__(self, concurrency: int, retries: int, timeout: float | None, max_cost: float) -> None:
        self._concurrency, self._retries = concurrency, retries
        self._timeout, self._max_cost = timeout, max_cost
        self.account, self.given_up = Account(), threading.Event()
        self.stop: PipequantError | None = None
        """Why no further example is to be begun."""
        self._room, self._trying, self._queued = float(concurrency), 0, 0
        self._lock, self._jitter = threading.Condition(), random.Random()
        self._paid: dict[str, float] = {}
        self._successes = Counter[Hashable]()
        self._streaks: defaultdict[Hashable, list[Call]] = defaultdict(list)
        """By scope, the calls that have failed since one last succeeded."""

    def retried(self, call: Call, attempt: Attempt) -> tuple[Kept, Any]:
        """With exponential backoff and jitter. Our own errors say that the code is wrong, and are not tried again."""
        scopes: tuple[Hashable, ...] = call.step, (call.algorithm, *call.cells.values())
        successes = {scope: self._successes[scope] for scope in scopes}
        for failures in count():
            try:
                with self._in_turn(failures):
                    self._check_budget(call)
                    kept, output = attempt(call, self.account, self._timeout)
                break
            except (Exception, SystemExit) as problem:
                if isinstance(problem, PipequantError) or failures == self._retries:
                    self._note_failure(call, successes, problem)
                    raise
            wait = min(FIRST_WAIT_SECONDS * 2**failures, _LONGEST_WAIT_SECONDS)
            self.given_up.wait(wait * self._jitter.uniform(1, 1.5))
        with self._lock:
            self._paid[call.algorithm] = self._paid.get(call.algorithm, 0) + kept.cost
            self._successes.update(scopes)
            self._streaks.update({scope: [] for scope in scopes})
        return kept, output

    def _check_budget(self, call: Call) -> None:
        """An algorithm that has never cost anything, such as a judge, may finish what has been paid for."""
        if self.account.total >= self._max_cost and self._paid.get(call.algorithm) != 0:
            self.stop = self.stop or BudgetSpent(
                f"Stopped at max_cost = {self._max_cost:g}. All work is kept; the same command spends as much again."
            )
            raise NotCalled
        if self.given_up.is_set():
            raise NotCalled

    def _note_failure(self, call: Call, successes: dict[Hashable, int], problem: BaseException) -> None:
        """It counts against its step and its setting, unless another call of theirs has succeeded since it began.

        A call that has stopped an earlier run does not count again, so that bad examples can't block a table for ever.
        """
        store = call.plan.store
        assert store
        with self._lock:
            if self.stop or self.given_up.is_set() or store.fetch(f"stopped by {call.key}"):
                return
            for scope in (scope for scope, before in successes.items() if before == self._successes[scope]):
                (streak := self._streaks[scope]).append(call)
                if (
                    len(streak) >= _STREAM_CALLS
                    and len({failed.example for failed in streak}) >= _STREAM_EXAMPLES
                ):
                    for failed in streak:
                        store.keep(f"stopped by {failed.key}", Kept("", "", 0.0, 0.0, {}, b""))
                    self.stop = PipequantError(
                        f"Stopped, as {len(streak)} calls in a row have failed, the last of {call.algorithm} with: "
                        f"{failure_text(call.step, problem)}\n"
                        "All finished calls are kept. Mend the cause, and run the same command again."
                    )
                    self.given_up.set()

    @contextmanager
    def _in_turn(self, failures: int) -> Iterator[None]:
        """A call that keeps failing waits until ever fewer others are being tried, and meanwhile no new one begins."""
        with self._lock:
            self._queued += bool(failures)
            self._lock.wait_for(
                lambda: (
                    self._trying < self._room / 2 ** max(0, failures - 1) and (failures or not self._queued)
                )
            )
            self._queued -= bool(failures)
            self._trying += 1
        change = -1.0
        try:
            yield
            change = _ROOM_PER_SUCCESS
        finally:
            with self._lock:
                self._trying -= 1
                self._room = min(self._concurrency, max(1, self._concurrency / 10, self._room + change))
                self._lock.notify_all()
