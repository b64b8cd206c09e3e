"""The inside of a worker process: runs one call after another and streams back what each yields."""

import ctypes
import gc
import importlib
import os
import pickle
import signal
import socket
import sys
import threading
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from multiprocessing.connection import Connection
from typing import IO, Any, Self

import cloudpickle
from threadpoolctl import threadpool_limits

# A sum's last bits depend on how many threads shared it, so every worker has one, however many there are.
ONE_THREAD = dict.fromkeys(
    (
        "OMP_NUM_THREADS",
        "OPENBLAS_NUM_THREADS",
        "MKL_NUM_THREADS",
        "BLIS_NUM_THREADS",
        "VECLIB_MAXIMUM_THREADS",
        "LOKY_MAX_CPU_COUNT",
        "TF_NUM_INTRAOP_THREADS",
        "TF_NUM_INTEROP_THREADS",
    ),
    "1",
)
STARTED, ITEM, FINISHED, RAISED = range(4)
KILL = getattr(signal, "SIGKILL", signal.SIGTERM)
_PR_SET_PDEATHSIG = 1


def serve(requests: IO[bytes], replies: IO[bytes], parent: int) -> None:
    """Answer requests until the parent closes the pipe."""
    _die_with(parent)
    os.dup2(2, 1)  # what an estimator prints is no result
    os.environ.update(ONE_THREAD)
    threadpool_limits(1)
    gc.freeze()
    held: dict[str, Any] = {}

    def reply(kind: int, value: object = None) -> None:
        replies.write(cloudpickle.dumps((kind, value)))
        replies.flush()

    while True:
        try:
            parcels, call = pickle.load(requests)
        except EOFError:
            return
        try:
            held = {key: held[key] for key in parcels if key in held}
            held |= {key: pickle.loads(parcels.pop(key)) for key in list(parcels) if key not in held}
            function, keys, arguments = pickle.loads(call)
            reply(STARTED)
            for item in function(*(held[key] for key in keys), *arguments):
                reply(ITEM, item)
            reply(FINISHED)
        except Exception as problem:
            reply(RAISED, _portable(problem))


def _portable(problem: Exception) -> Exception:
    try:
        return pickle.loads(cloudpickle.dumps(problem))
    except Exception:
        return RuntimeError(f"{type(problem).__name__}: {problem}")


def _die_with(parent: int) -> None:
    """End this process when its parent ends, by `kill -9` too."""

    def watch() -> None:
        import psutil

        psutil.wait_procs([psutil.Process(parent)])
        os._exit(1)

    if sys.platform != "linux":
        threading.Thread(target=watch, daemon=True).start()
        return
    # Unlike a thread, this works while an estimator's native code holds the interpreter's lock.
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, KILL)
    if os.getppid() != parent:
        os._exit(1)


def main(parent: int) -> None:
    """Serve over standard input and output, which the work itself is kept away from."""
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    serve(requests, replies, parent)


def fork(requests: int, replies: int, prepare: Callable[[], None] = lambda: None) -> int:
    """Fork a worker that serves over these pipes, and return its process id."""
    parent = os.getpid()
    if pid := os.fork():
        return pid
    try:
        os.setsid()  # Ctrl-C is for the parent alone
        prepare()
        serve(os.fdopen(requests, "rb"), os.fdopen(replies, "wb"), parent)
    finally:
        os._exit(1)


def reap(pid: int) -> int:
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


@dataclass(frozen=True)
class Surroundings:
    """What a new process would inherit, as it is when a worker is asked for."""

    folder: str
    environment: dict[str, str]
    path: list[str]

    @classmethod
    def here(cls) -> Self:
        return cls(os.getcwd(), dict(os.environ), [os.path.abspath(each) for each in sys.path])

    def adopt(self, standard_error: int) -> None:
        os.chdir(self.folder)
        os.environ.clear()
        os.environ.update(self.environment)
        sys.path[:] = self.path
        importlib.invalidate_caches()
        os.dup2(standard_error, 2)


def nurse(descriptor: int) -> None:
    """Fork a worker for each `Surroundings` received and reap one for each process id, until the parent ends."""
    importlib.import_module("pipequant.evaluators.sklearn.evaluator")
    warnings.filterwarnings("ignore", ".*use of fork", DeprecationWarning)
    connection, channel = Connection(os.dup(descriptor)), socket.socket(fileno=descriptor)
    with suppress(EOFError, ConnectionError):
        while True:
            request = connection.recv()
            if isinstance(request, int):
                connection.send(reap(request))
                continue
            requests, replies, standard_error = files = socket.recv_fds(channel, 1, 3)[1]
            pid = fork(requests, replies, partial(request.adopt, standard_error))
            for each in files:
                os.close(each)
            connection.send(pid)
    os._exit(0)
