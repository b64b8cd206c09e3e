"""Calls a function of any kind: plain or `async`, one that returns or one that yields."""

import asyncio
import contextvars
import inspect
import os
import threading
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import cache
from typing import Any

MAX_CONCURRENCY = 2000
_starting = threading.Lock()


def values_of(
    function: Callable[[], Any], convert: Callable[[Any], Any], timeout: float | None = None
) -> tuple[list[Any], bool]:
    """What it returns or yields, each converted before the function goes on, and whether it yields."""

    async def collected(values: AsyncIterator[Any]) -> list[Any]:
        return [convert(value) async for value in values]

    def call() -> tuple[list[Any], bool]:
        output = function()
        if inspect.isasyncgen(output):
            return _awaited(collected(output), timeout), True
        if inspect.isawaitable(output):
            output = _awaited(output, timeout)
        return (
            (list(map(convert, output)), True) if inspect.isgenerator(output) else ([convert(output)], False)
        )

    return _in_time(call, timeout) if timeout else call()


def _in_time(function: Callable[[], Any], timeout: float) -> Any:
    """A thread can't be stopped, so a late call is left to itself."""
    future: Future[Any] = Future()

    def call() -> None:
        try:
            future.set_result(function())
        except BaseException as problem:
            future.set_exception(problem)

    threading.Thread(target=contextvars.copy_context().run, args=(call,), daemon=True).start()
    return future.result(timeout)


def _awaited(awaitable: Awaitable[Any], timeout: float | None) -> Any:
    with _starting:
        loop = _event_loop(os.getpid())
    future = asyncio.run_coroutine_threadsafe(asyncio.wait_for(awaitable, timeout), loop)
    try:
        while wait([future], 0.5).not_done:  # Ctrl-C would not end a wait that has no timeout
            pass
        return future.result()
    finally:
        future.cancel()


@cache
def _event_loop(process: int) -> asyncio.AbstractEventLoop:
    """One for as long as the process lives, since a client's connections belong to the loop that made them."""
    loop = asyncio.new_event_loop()
    loop.set_default_executor(ThreadPoolExecutor(MAX_CONCURRENCY))  # for `asyncio.to_thread`

    def serve() -> None:
        while True:
            with suppress(SystemExit, KeyboardInterrupt):  # the call that raised it has it too
                loop.run_forever()

    threading.Thread(target=serve, name=f"pipequant-{process}", daemon=True).start()
    return loop
