"""The inside of a worker process: runs one call after another and streams back what each yields."""

import ctypes
import gc
import os
import pickle
import signal
import sys
import threading
from typing import IO, Any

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
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent:
        os._exit(1)


def main() -> None:
    """Serve over standard input and output, which the work itself is kept away from."""
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    serve(requests, replies, int(sys.argv[1]))
