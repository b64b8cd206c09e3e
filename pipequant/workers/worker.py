"""One worker process, as a Pebble pool of one, so that it keeps what earlier jobs have unpacked and fitted."""

import multiprocessing
import os
import pickle
import signal
import sys
import threading
import time
from collections.abc import Generator
from concurrent.futures import Future, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from multiprocessing.util import Finalize
from typing import Any

import cloudpickle
from pebble import ProcessExpired, ProcessPool

from pipequant.workers import inside, starting
from pipequant.workers.jobs import Job, WorkerLost

WAITING = object()
"""Yielded while there is no result, so that the caller can give the job up."""
_WAIT_SECONDS = 0.1
_PARCELS_HELD = 4


class Worker:
    """Starts on first use, and again after each loss. One thread at a time may use it."""

    def __init__(self, threads: int = 1) -> None:
        """A sum's last bits depend on how many threads shared it, so workers that fit have one."""
        self._threads = threads
        self._pool: ProcessPool | None = None

    def start(self, method: str) -> None:
        self._context, self._held = _OneProcess(method), list[str]()
        self._results, theirs = multiprocessing.Pipe(duplex=False)
        setting = theirs, inside.with_threads(self._threads), starting.import_path(), self._threads
        pool = ProcessPool(1, initializer=inside.set_up, initargs=setting, context=self._context)  # type: ignore[arg-type]
        with theirs, starting.launching():
            _ = pool.active  # asking starts it
        self._pool, self._kill = pool, Finalize(self, _kill, (self._context.process,), exitpriority=0)

    def run(self, job: Job, timeout: float | None) -> Generator[Any]:
        """The job's results, each within `timeout` seconds, or else a `WorkerLost`. Closing it ends the job."""
        if not (self._pool and self._pool.active):
            self.stop()
            self.start(starting.fresh_method() if self._threads == 1 else "spawn")
        assert self._pool
        call = cloudpickle.dumps((job.function, [each.key for each in job.parcels], job.arguments))
        task = self._pool.schedule(inside.run, (self._to_hold(job), call))
        marks, since = 0, time.monotonic()
        try:
            while marks < 2:
                if self._results.poll(_WAIT_SECONDS):
                    if (message := self._results.recv_bytes()) == inside.MARK:
                        marks += 1
                    else:
                        yield pickle.loads(message)
                    since = time.monotonic()
                elif task.done() and not self._results.poll():
                    task.result()
                elif timeout and marks and time.monotonic() - since > timeout:
                    yield WorkerLost(f"Timeout: not finished after {timeout:g} s")
                    return
                else:
                    yield WAITING
        except (EOFError, OSError, ProcessExpired, BrokenProcessPool) as problem:
            if task.done() and problem is task.exception() and self._context.process.exitcode is None:
                raise  # the job's own
            yield self._loss(task)
        finally:
            if marks < 2:
                self.stop()

    def stop(self) -> None:
        pool, self._pool = self._pool, None
        if pool:
            pool.stop()
            self._kill()
            self._results.close()
            threading.Thread(target=pool.join, daemon=True).start()  # it takes a tenth of a second

    def _to_hold(self, job: Job) -> dict[str, bytes | None]:
        """The job's parcels and the latest others, with the content of those that the worker lacks."""
        wanted = {each.key: None if each.key in self._held else each.content for each in job.parcels}
        others = [key for key in self._held if key not in wanted]
        wanted = dict.fromkeys(others[max(0, len(others) + len(wanted) - _PARCELS_HELD) :]) | wanted
        self._held = list(wanted)
        return wanted

    def _loss(self, task: Future[None]) -> WorkerLost:
        wait([task], timeout=2)  # until the pool has learnt how it ended
        status = self._context.process.exitcode or 0
        how = f"exit status {status}" if status >= 0 else f"signal {-status}, {signal.strsignal(-status)}"
        return WorkerLost(f"WorkerDied: its process ended ({how})")


class _OneProcess:
    """The pool's context. It starts no successor to a lost process, as a fork may no longer be safe by then."""

    Pipe = staticmethod(multiprocessing.Pipe)

    def __init__(self, method: str) -> None:
        self._method = method
        self.process: Any = None

    def Process(self, **arguments: Any) -> Any:
        if self.process:
            raise OSError("The worker has ended.")
        self.process = multiprocessing.get_context(self._method).Process(**arguments)  # type: ignore[attr-defined]
        return self.process

    class RLock:
        """One worker contends with nobody, and a real lock would be left behind by `kill -9`."""

        def acquire(self, **_: object) -> bool:
            return True

        def release(self, *_: object) -> None:
            pass

        __enter__, __exit__ = acquire, release


def _kill(process: Any) -> None:
    if sys.platform != "win32":
        with suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)  # and whatever it started
    process.kill()
    process.join()
