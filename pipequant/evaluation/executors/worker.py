"""One worker process, seen from outside: starts it, calls it, and kills it when it takes too long.

A fork starts in milliseconds with every import done, but can hang if another thread held a lock at that
moment. So a worker is forked only from a process that has no such thread, and is otherwise a new
interpreter. Neither kind imports the user's script again, which therefore needs no `__main__` guard.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import cloudpickle

from pipequant.errors import PipequantError
from pipequant.evaluation.executors import child
from pipequant.evaluation.executors.parcels import Parcel

# Threads that merely importing pyarrow or polars starts. They tidy up, and no work ever waits for them.
_HARMLESS_THREADS = ("jemalloc_bg_thd", "polars-ooc-clea")
_PARCELS_HELD = 4


class WorkerLost(Exception):
    """The worker ended in the middle of a call. The message says how."""


class Worker:
    """Starts on first use, and again after each loss. One thread at a time may call it."""

    def __init__(self) -> None:
        self._pid: int | None = None
        self._spawned: subprocess.Popen[bytes] | None = None
        self._requests: IO[bytes]
        self._replies: IO[bytes]
        self._held: list[str] = []
        self._late = False
        self._dismissed = False
        self._changing = threading.RLock()

    def fork(self) -> bool:
        """Start as a copy of this process if that is safe now, and say whether it was."""
        if sys.platform != "linux" or threading.active_count() > 1 or "tensorflow" in sys.modules:
            return False
        sys.stdout.flush()
        sys.stderr.flush()
        parent, (their_input, requests), (replies, their_output) = os.getpid(), os.pipe(), os.pipe()
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            pid = os.fork()
        if pid == 0:
            try:
                os.setsid()
                child.serve(os.fdopen(their_input, "rb"), os.fdopen(their_output, "wb"), parent)
            finally:
                os._exit(1)
        os.close(their_input)
        os.close(their_output)
        self._pid, self._requests, self._replies = pid, os.fdopen(requests, "wb"), os.fdopen(replies, "rb")
        # Only now can the threads be counted: OpenBLAS stops its own ahead of a fork.
        if _has_other_threads():
            self.stop()
        return self._pid is not None

    def call(
        self,
        function: Callable[..., Iterable[Any]],
        parcels: Sequence[Parcel],
        *arguments: object,
        timeout: float | None = None,
    ) -> Iterator[Any]:
        """Yield what `function(*unpacked parcels, *arguments)` yields there, each within `timeout` seconds."""
        call = cloudpickle.dumps((function, [each.key for each in parcels], arguments))
        try:
            self._begin(parcels, call)
        except WorkerLost:  # it may have died while idle, through no fault of this call
            self._begin(parcels, call)
        while True:
            kind, value = self._receive(timeout)
            if kind == child.FINISHED:
                return
            if kind == child.RAISED:
                raise value
            yield value

    def dismiss(self) -> None:
        """Kill the process for good. Any thread may do so; `close` follows once no call is under way."""
        self._dismissed = True
        self._kill()

    def close(self) -> None:
        self.dismiss()
        self.stop()

    def _begin(self, parcels: Sequence[Parcel], call: bytes) -> None:
        with self._changing:
            if self._dismissed:
                raise PipequantError("The run has ended.")
            if self._pid is None:
                self._spawn()
        wanted = {each.key: None if each.key in self._held else each.content for each in parcels}
        others = [key for key in self._held if key not in wanted]
        wanted = dict.fromkeys(others[len(wanted) - _PARCELS_HELD :]) | wanted
        self._held = list(wanted)
        with suppress(OSError):  # the reply tells what became of it
            pickle.dump((wanted, call), self._requests, pickle.HIGHEST_PROTOCOL)
            self._requests.flush()
        kind, problem = self._receive(None)
        if kind == child.RAISED:
            self.stop()
            raise PipequantError(
                f"A worker could not load the pipeline or the data ({type(problem).__name__}: {problem}). "
                "Install the same packages wherever the workers run."
            )

    def _spawn(self) -> None:
        self._spawned = subprocess.Popen(
            [sys.executable, "-P", "-c", f"from {child.__name__} import main; main()", str(os.getpid())],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ
            | child.ONE_THREAD
            | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
            start_new_session=True,  # Ctrl-C is for the parent alone
        )
        assert self._spawned.stdin and self._spawned.stdout
        self._pid, self._requests, self._replies = (
            self._spawned.pid,
            self._spawned.stdin,
            self._spawned.stdout,
        )

    def _receive(self, timeout: float | None) -> tuple[int, Any]:
        alarm = threading.Timer(timeout, self._kill, [True]) if timeout else None
        if alarm:
            alarm.start()
        try:
            return pickle.load(self._replies)
        except (EOFError, pickle.UnpicklingError):
            late, status = self._late, self.stop()
            if late and timeout:
                raise WorkerLost(f"Timeout: not finished after {timeout:g} s") from None
            how = f"exit status {status}" if status >= 0 else f"signal {-status}, {signal.strsignal(-status)}"
            raise WorkerLost(f"WorkerDied: its process ended ({how})") from None
        finally:
            if alarm:
                alarm.cancel()

    def _kill(self, late: bool = False) -> None:
        with self._changing:
            if self._pid is None:
                return
            self._late = late
            with suppress(OSError):
                if sys.platform == "win32":
                    os.kill(self._pid, signal.SIGTERM)
                else:
                    os.kill(self._pid, signal.SIGKILL)
                    os.killpg(self._pid, signal.SIGKILL)  # whatever an estimator started

    def stop(self) -> int:
        """Kill the process, release what it held, and return its exit status."""
        with self._changing:
            if self._pid is None:
                return 0
            self._kill()
            spawned = self._spawned
            status = spawned.wait() if spawned else os.waitstatus_to_exitcode(os.waitpid(self._pid, 0)[1])
            for pipe in (self._requests, self._replies):
                with suppress(OSError):
                    pipe.close()
            self._pid, self._spawned, self._held = None, None, []
            return status


def _has_other_threads() -> bool:
    for thread in Path("/proc/self/task").iterdir():
        with suppress(OSError):  # it has just ended
            name = (thread / "comm").read_text().strip()
            if int(thread.name) != threading.get_native_id() and name not in _HARMLESS_THREADS:
                return True
    return False
