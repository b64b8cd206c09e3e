"""One worker process. It keeps what earlier jobs have unpacked and fitted, which no pool's worker promises."""

import multiprocessing
import os
import pickle
import signal
import sys
import time
from collections.abc import Generator
from contextlib import suppress
from multiprocessing.util import Finalize
from typing import Any

import cloudpickle

from pipequant.workers import inside, starting
from pipequant.workers.jobs import Job, WorkerLost
from pipequant.workers.module_state import State, state_of

WAITING = object()
"""Yielded while there is no result, so that the caller can give the job up."""
_WAIT_SECONDS = 0.1
_PARCELS_HELD = 4


class Worker:
    """Starts on first use, and again after each loss. One thread at a time may use it."""

    def __init__(self, threads: int = 1) -> None:
        """A sum's last bits depend on how many threads shared it, so workers that fit have one."""
        self._threads = threads
        self._process: Any = None

    def start(self, method: str) -> None:
        self._is_forked, self._held, self._assigned = method == "fork", list[str](), set[tuple[str, str]]()
        self._pipe, theirs = multiprocessing.Pipe()
        setting = theirs, inside.with_threads(self._threads), starting.import_path(), self._threads
        process = multiprocessing.get_context(method).Process(target=inside.serve, args=setting)  # type: ignore[attr-defined]
        with theirs, starting.launching():
            process.start()
        self._process, self._kill = process, Finalize(self, _kill, (process,), exitpriority=0)

    def run(self, job: Job, timeout: float | None) -> Generator[Any]:
        """The job's results, each within `timeout` seconds, or else a `WorkerLost`. Closing it ends the job."""
        if not (self._process and self._process.is_alive()):
            self.stop()
            self.start(starting.fresh_method() if self._threads == 1 else "spawn")
        call = cloudpickle.dumps((job.function, [parcel.key for parcel in job.parcels], job.arguments))
        kind, since = None, 0.0
        try:
            with suppress(EOFError, OSError):
                self._pipe.send((self._module_state(job), self._to_hold(job), call))
                while kind not in ("ended", "raised"):
                    if self._pipe.poll(_WAIT_SECONDS):
                        kind, value = pickle.loads(self._pipe.recv_bytes())
                        if kind == "result":
                            yield value
                        since = time.monotonic()
                    elif not (self._process.is_alive() or self._pipe.poll()):
                        break
                    elif timeout and kind and time.monotonic() - since > timeout:
                        yield WorkerLost(f"Timeout: not finished after {timeout:g} s")
                        return
                    else:
                        yield WAITING
            if kind == "raised":
                raise value
            if kind != "ended":
                yield self._loss()
        finally:
            if kind != "ended":
                self.stop()

    def stop(self) -> None:
        if self._process:
            self._kill()
            self._pipe.close()
            self._process = None

    def _module_state(self, job: Job) -> State:
        """What the worker has yet to learn of the user's modules. A forked one has them as they are here."""
        code = [thing for parcel in job.parcels if parcel.key not in self._held for thing in parcel.code]
        state = {} if self._is_forked else state_of(code)
        new = {place: value for place, value in state.items() if place not in self._assigned}
        self._assigned.update(new)
        return new

    def _to_hold(self, job: Job) -> dict[str, bytes | None]:
        """The job's parcels and the latest others, with the content of those that the worker lacks."""
        wanted = {parcel.key: None if parcel.key in self._held else parcel.content for parcel in job.parcels}
        others = [key for key in self._held if key not in wanted]
        wanted = dict.fromkeys(others[max(0, len(others) + len(wanted) - _PARCELS_HELD) :]) | wanted
        self._held = list(wanted)
        return wanted

    def _loss(self) -> WorkerLost:
        self._process.join(timeout=2)
        status = self._process.exitcode or 0
        how = f"exit status {status}" if status >= 0 else f"signal {-status}, {signal.strsignal(-status)}"
        return WorkerLost(f"WorkerDied: its process ended ({how})")


def _kill(process: Any) -> None:
    if sys.platform != "win32":
        with suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)  # and whatever it started
    process.kill()
    process.join()
