"""Makes many slow calls at once in this process, and tries those that fail again."""

from __future__ import annotations

import asyncio
import contextvars
import inspect
import random
import threading
from collections.abc import Callable, Iterator
from concurrent import futures
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from pipequant.errors import PipequantError
from pipequant.notes import note

T = TypeVar("T")

FIRST_WAIT_SECONDS, _LONGEST_WAIT_SECONDS = 0.5, 60.0
_POLL_SECONDS = 0.1  # Ctrl-C would not end a wait that has no timeout
_ROOM_PER_SUCCESS = 0.25
"""A failure takes room for one call away. So a service that limits its rate ends up refusing a fifth at most."""


class Caller:
    """Each call has a thread until its last try. Coroutines run on one event loop, which all of them share."""

    def __init__(self, concurrency: int, retries: int, timeout: float | None) -> None:
        self._concurrency, self._retries, self._timeout = concurrency, retries, timeout
        self.under_way: set[Future[Any]] = set()
        self._room, self._trying, self._queued = float(concurrency), 0, 0
        self._threads = ThreadPoolExecutor(concurrency, "pipequant")
        self._ended: SimpleQueue[Future[Any]] = SimpleQueue()
        self._stopping, self._lock = threading.Event(), threading.Condition()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._is_closed = False
        self._jitter = random.Random()

    @property
    def has_room(self) -> bool:
        return len(self.under_way) < int(self._room) and not self._queued

    def start(self, task: Callable[[], Any]) -> None:
        """With a concurrency of 1 it runs here and now, where a debugger works."""
        if self._concurrency == 1:
            future: Future[Any] = Future()
            future.set_result(task())
        else:
            future = self._threads.submit(contextvars.copy_context().run, task)
        self.under_way.add(future)
        future.add_done_callback(self._ended.put)

    def next_ended(self) -> Future[Any]:
        while True:
            with suppress(Empty):
                future = self._ended.get(timeout=_POLL_SECONDS)
                self.under_way.discard(future)
                return future

    def retried(self, attempt: Callable[[], T]) -> T:
        """With exponential backoff and jitter. Our own errors say that the code is wrong, and are not tried again."""
        failures = 0
        while True:
            try:
                with self._in_turn(failures):
                    return attempt()
            except PipequantError:
                raise
            except Exception:
                wait = min(FIRST_WAIT_SECONDS * 2**failures, _LONGEST_WAIT_SECONDS) * self._jitter.uniform(
                    1, 1.5
                )
                if failures == self._retries or self._stopping.wait(wait):
                    raise
                failures += 1

    def output_of(self, function: Callable[[], Any]) -> Any:
        """Of a plain or an async function, within the timeout."""
        output = self._in_time(function) if self._timeout else function()
        if inspect.isawaitable(output):
            limited = asyncio.wait_for(output, self._timeout)
            output = asyncio.run_coroutine_threadsafe(limited, self._running_loop()).result()
        return list(output) if inspect.isgenerator(output) else output

    def stop_retrying(self) -> None:
        self._stopping.set()

    def drain(self) -> None:
        """Let the calls under way end, as they are paid for."""
        self.stop_retrying()
        if running := [future for future in self.under_way if not future.done()]:
            note(f"Waiting for the {len(running)} calls under way, so that their outputs are kept.")
        while futures.wait(running, _POLL_SECONDS).not_done:
            pass
        self.under_way, self._ended = set(), SimpleQueue()
        self._stopping.clear()

    def close(self) -> None:
        self._threads.shutdown(wait=not self.under_way)
        self._is_closed = True
        if self._loop:
            self._loop.call_soon_threadsafe(self._loop.stop)

    @contextmanager
    def _in_turn(self, failures: int) -> Iterator[None]:
        """A call that keeps failing waits until ever fewer others are being tried, and meanwhile none is started."""
        with self._lock:
            self._queued += 1
            self._lock.wait_for(lambda: self._trying < self._room / 2 ** max(0, failures - 1))
            self._queued -= 1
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

    def _in_time(self, function: Callable[[], Any]) -> Any:
        """A thread can't be stopped, so a late call is left to itself."""
        future: Future[Any] = Future()

        def call() -> None:
            try:
                future.set_result(function())
            except BaseException as problem:
                future.set_exception(problem)

        threading.Thread(target=contextvars.copy_context().run, args=(call,), daemon=True).start()
        return future.result(self._timeout)

    def _running_loop(self) -> asyncio.AbstractEventLoop:
        def serve(loop: asyncio.AbstractEventLoop) -> None:
            # `asyncio.to_thread` would otherwise get only a few threads.
            loop.set_default_executor(ThreadPoolExecutor(self._concurrency))
            while not self._is_closed:
                with suppress(SystemExit):  # its call has the exception too
                    loop.run_forever()
            loop.close()

        with self._lock:
            if self._loop is None:
                self._loop = asyncio.new_event_loop()
                threading.Thread(target=serve, args=(self._loop,), daemon=True).start()
            return self._loop
