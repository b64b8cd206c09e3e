"""Chooses the cheapest safe way to start a worker, among those of `multiprocessing`.

`fork` takes milliseconds and has every import done, but can hang if another thread held a lock at that moment,
as those of OpenMP, polars or TensorFlow may. So it serves only while this process has no such thread.
`forkserver` forks from an interpreter that has imported the libraries once and never computes.
`spawn` starts a new interpreter each time, and is the only way outside Linux.
"""

import multiprocessing
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib.machinery import ModuleSpec
from pathlib import Path

from pipequant.workers.inside import with_threads

CAN_FORK = sys.platform == "linux"
# Threads that merely importing pyarrow or polars starts. They tidy up, and no work ever waits for them.
_HARMLESS_THREADS = ("jemalloc_bg_thd", "polars-ooc-clea")
_one_at_a_time = threading.RLock()


def may_fork() -> bool:
    """As far as can be told beforehand. Ask `has_native_threads` after the first fork."""
    return CAN_FORK and threading.active_count() == 1 and not {"tensorflow", "jax"} & sys.modules.keys()


def has_native_threads() -> bool:
    """Ask just after a fork, because OpenBLAS stops its own threads ahead of one."""
    ours = {thread.native_id for thread in threading.enumerate()}
    for thread in Path("/proc/self/task").iterdir():
        with suppress(OSError):  # it has just ended
            if (
                int(thread.name) not in ours
                and (thread / "comm").read_text().strip() not in _HARMLESS_THREADS
            ):
                return True
    return False


def fresh_method() -> str:
    """The way to start a worker that shares no state with this process. Its imports begin in the background."""
    if not CAN_FORK:
        return "spawn"
    from multiprocessing import forkserver

    heavy = (
        "pipequant.evaluators.sklearn.evaluator" if "sklearn" in sys.modules else "pipequant.run.evaluator"
    )
    with launching(with_threads(1) | {"PYTHONPATH": os.pathsep.join(import_path()), "PYTHONSAFEPATH": "1"}):
        try:
            forkserver.set_forkserver_preload(["pipequant.workers.inside", heavy])
            forkserver.ensure_running()
        except OSError:  # such as a temporary folder whose name is too long for a socket
            return "spawn"
    return "forkserver"


def import_path() -> list[str]:
    return [os.path.abspath(folder) for folder in sys.path]


@contextmanager
def launching(environment: dict[str, str] | None = None) -> Iterator[None]:
    """Inside, a new process does not run the user's script again, which therefore needs no `__main__` guard.

    A daemon, such as a Dask worker, may start one too.
    """
    main, process = sys.modules["__main__"], multiprocessing.current_process()
    with _one_at_a_time, ExitStack() as undo:
        undo.callback(multiprocessing.set_start_method, multiprocessing.get_start_method(True), force=True)
        undo.callback(setattr, main, "__spec__", getattr(main, "__spec__", None))
        undo.callback(setattr, process, "daemon", process.daemon)
        main.__spec__, process.daemon = ModuleSpec("__main__", None), False
        for name, value in (environment or {}).items() - os.environ.items():
            if name in os.environ:
                undo.callback(os.environ.__setitem__, name, os.environ[name])
            else:
                undo.callback(os.environ.pop, name)
            os.environ[name] = value
        yield
