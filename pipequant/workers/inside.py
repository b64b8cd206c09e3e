"""The inside of a worker process: how it is set up, and how it runs a job."""

import gc
import importlib
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterable
from multiprocessing.connection import Connection
from typing import Any

import cloudpickle
from threadpoolctl import threadpool_limits

from pipequant.errors import PipequantError
from pipequant.workers.module_state import State, assign

_THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "BLIS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "LOKY_MAX_CPU_COUNT",
    "TF_NUM_INTRAOP_THREADS",
    "TF_NUM_INTEROP_THREADS",
)

_unpacked: dict[str, Any] = {}


def with_threads(count: int) -> dict[str, str]:
    """This process's environment, with every library told to use so many threads."""
    return os.environ | dict.fromkeys(_THREAD_VARIABLES, str(count))


def serve(pipe: Connection, environment: dict[str, str], path: list[str], threads: int) -> None:
    """Answers each job with `started`, a `result` for each that it yields, and `ended` or `raised`."""
    _set_up(environment, path, threads)
    while True:
        try:
            function, arguments = _load(*pipe.recv())
            pipe.send(("started", None))
            for result in function(*arguments):
                pipe.send_bytes(cloudpickle.dumps(("result", result)))
            pipe.send(("ended", None))
        except SystemExit as ending:
            os._exit(ending.code if isinstance(ending.code, int) else 1)
        except Exception as problem:
            pipe.send(("raised", _portable(problem)))


def _set_up(environment: dict[str, str], path: list[str], threads: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    if sys.platform != "win32":
        os.setsid()  # so that whatever a job starts can be killed with it
    _end_with_parent()
    os.dup2(2, 1)  # what the user's code prints is no result
    sys.stdout = sys.stderr
    os.environ.clear()
    os.environ.update(environment)
    sys.path[:] = path
    importlib.invalidate_caches()
    threadpool_limits(threads)
    gc.freeze()


def _portable(problem: Exception) -> Exception:
    try:
        copy = pickle.loads(pickle.dumps(problem))
    except Exception:
        copy = RuntimeError(f"{type(problem).__name__}: {problem}")
    copy.add_note("".join(traceback.format_exception(problem)))
    return copy


def _load(
    state: State, parcels: dict[str, bytes | None], call: bytes
) -> tuple[Callable[..., Iterable[Any]], list[Any]]:
    """`parcels` lists all that are to be held from now on, with the content of those that are new."""
    for key in _unpacked.keys() - parcels.keys():
        del _unpacked[key]
    try:
        assign(state)
        for key in list(parcels):
            if content := parcels.pop(key):
                _unpacked[key] = pickle.loads(content)
        function, keys, arguments = pickle.loads(call)
    except PipequantError:
        raise
    except Exception as problem:
        raise PipequantError(
            f"A worker could not load the pipeline or the data ({type(problem).__name__}: {problem}). "
            "Install the same packages wherever the workers run, or pass jobs=1."
        ) from problem
    return function, [*(_unpacked[key] for key in keys), *arguments]


def _end_with_parent() -> None:
    """However the parent ends, by `kill -9` too."""
    parent = multiprocessing.parent_process()
    assert parent
    if sys.platform == "linux":
        import fcntl

        # The pipe's closing sends SIGIO, which is fatal even while native code holds the interpreter's lock.
        fcntl.fcntl(parent.sentinel, fcntl.F_SETOWN, -os.getpid())
        fcntl.fcntl(parent.sentinel, fcntl.F_SETFL, os.O_ASYNC)
        return

    def watch() -> None:
        parent.join()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
