"""Starts worker processes, as cheaply as is safe.

A fork takes milliseconds and has every import done, but can hang if another thread held a lock at that moment,
as those of OpenMP, polars or TensorFlow may. So this process forks itself only while it has no such thread.
Otherwise workers are forked from a nursery: a new interpreter that imports the libraries once and never
computes. Outside Linux each worker is a new interpreter. None of these runs the user's script again, which
therefore needs no `__main__` guard.
"""

import atexit
import os
import socket
import subprocess
import sys
import threading
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import IO, Any

from pipequant.workers import child

CAN_FORK = sys.platform == "linux"
# Threads that merely importing pyarrow or polars starts. They tidy up, and no work ever waits for them.
_HARMLESS_THREADS = ("jemalloc_bg_thd", "polars-ooc-clea")


@dataclass(frozen=True)
class Process:
    pid: int
    requests: IO[bytes]
    replies: IO[bytes]
    wait: Callable[[], int]
    """Gives the exit status. Until then no other process can get this `pid`."""

    def kill(self) -> None:
        with suppress(OSError):
            os.kill(self.pid, child.KILL)
            if sys.platform != "win32":
                os.killpg(self.pid, child.KILL)  # whatever an estimator started

    def end(self) -> int:
        self.kill()
        for pipe in (self.requests, self.replies):
            with suppress(OSError):
                pipe.close()
        return self.wait()


def fork_self() -> Process | None:
    """A copy of this process, if that is safe now."""
    if not CAN_FORK or threading.active_count() > 1 or "tensorflow" in sys.modules:
        return None
    sys.stdout.flush()
    sys.stderr.flush()
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        process = _piped(child.fork, child.reap)
    # Only now can the threads be counted: OpenBLAS stops its own ahead of a fork.
    if _has_other_threads():
        process.end()
        return None
    return process


def start() -> Process:
    """A worker that shares nothing with this process but its folder, environment and import path."""
    if CAN_FORK:
        return _nursery.start()
    started = _interpreter("main", os.getpid(), stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert started.stdin and started.stdout
    return Process(started.pid, started.stdin, started.stdout, started.wait)


def warm_up() -> None:
    """Let the imports that `start` needs go on in the background."""
    if CAN_FORK:
        _nursery.open()


class _Nursery:
    """Lives as long as this process, so that a notebook pays for the imports once."""

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self._lock = threading.RLock()
        self._process: subprocess.Popen[bytes] | None = None

    def open(self) -> None:
        with self._lock:
            if self._process is None or self._process.poll() is not None:
                self._socket, theirs = socket.socketpair()
                with theirs:
                    self._process = _interpreter(
                        "nurse",
                        theirs.fileno(),
                        pass_fds=[theirs.fileno()],
                        stdin=subprocess.DEVNULL,
                        stdout=2,
                    )
                self._socket.setblocking(True)
                self._connection = Connection(os.dup(self._socket.fileno()))

    def start(self) -> Process:
        def fork(*pipes: int) -> int:
            return self._ask(child.Surroundings.here(), [*pipes, 2])

        with self._lock:
            self.open()
            return _piped(fork, partial(self._reap, self._process))

    def close(self) -> None:
        with self._lock:
            if self._process:
                self._process.kill()
                self._process.wait()
                self._process = None
                self._connection.close()
                self._socket.close()

    def _reap(self, nursery: object, pid: int) -> int:
        with self._lock, suppress(OSError):
            if nursery is self._process:
                return self._ask(pid, [])
        return -child.KILL  # it died with its nursery

    def _ask(self, request: object, files: list[int]) -> int:
        try:
            self._connection.send(request)
            if files:
                socket.send_fds(self._socket, [b"."], files)
            return self._connection.recv()
        except BaseException as problem:  # half an exchange can't be continued
            self.close()
            if isinstance(problem, EOFError):
                raise OSError("The process that starts the workers has ended. Run again.") from None
            raise


_nursery = _Nursery()
atexit.register(_nursery.close)
if CAN_FORK:
    os.register_at_fork(after_in_child=_nursery.forget)


def _piped(fork: Callable[[int, int], int], reap: Callable[[int], int]) -> Process:
    (their_input, requests), (replies, their_output) = os.pipe(), os.pipe()
    ours = os.fdopen(requests, "wb"), os.fdopen(replies, "rb")
    try:
        pid = fork(their_input, their_output)
    finally:
        os.close(their_input)
        os.close(their_output)
    return Process(pid, *ours, partial(reap, pid))


def _interpreter(function: str, argument: int, **streams: Any) -> subprocess.Popen[bytes]:
    path = os.pathsep.join(child.Surroundings.here().path)
    return subprocess.Popen(
        [sys.executable, "-P", "-c", f"import {child.__name__} as child; child.{function}({argument})"],
        env=os.environ | child.ONE_THREAD | {"PYTHONPATH": path},
        start_new_session=True,  # Ctrl-C is for the parent alone
        **streams,
    )


def _has_other_threads() -> bool:
    for thread in Path("/proc/self/task").iterdir():
        with suppress(OSError):  # it has just ended
            name = (thread / "comm").read_text().strip()
            if int(thread.name) != threading.get_native_id() and name not in _HARMLESS_THREADS:
                return True
    return False
