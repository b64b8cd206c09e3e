"""The one process that holds TensorFlow, however many jobs there are.

It keeps TensorFlow's memory, threads and settings out of the caller's process, and ends when its standard
input closes, so it does not outlive a killed parent.
"""

import atexit
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress

from pipequant.errors import PipequantError
from pipequant.features import networks, tasks


class NetworkProcess:
    def __init__(self) -> None:
        self._forget()
        atexit.register(self.stop)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._forget)

    def _forget(self) -> None:
        self._child: subprocess.Popen[bytes] | None = None
        self._lock = threading.RLock()

    def run(self, task: tasks.Task) -> list[tasks.Outcome]:
        with self._lock:
            try:
                answer = self._ask(task)
            except (EOFError, OSError, pickle.UnpicklingError) as problem:
                self._log.seek(0)
                last = self._log.read().decode(errors="replace").strip().rpartition("\n")[2]
                self.stop()
                raise PipequantError(
                    f"The process that runs TensorFlow ended ({last or 'killed'}). Check the weights, the "
                    "[cnn] extra and free memory, then run again: finished images are cached."
                ) from problem
            except BaseException:
                self.stop()  # its late answer would be taken for the next task's
                raise
        if isinstance(answer, PipequantError):
            raise answer
        return answer

    def stop(self) -> None:
        with self._lock:
            child, self._child = self._child, None
            if child:
                child.kill()
                with suppress(OSError):
                    child.communicate()
                self._log.close()

    def start(self) -> subprocess.Popen[bytes]:
        """Called ahead of `run`, it lets TensorFlow load while other work goes on."""
        with self._lock:
            if self._child is None:
                self._log = tempfile.TemporaryFile()  # noqa: SIM115 (closed by `stop`)
                self._child = subprocess.Popen(
                    [sys.executable, "-P", "-m", __name__],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=self._log,
                    env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
                )
            return self._child

    def _ask(self, task: tasks.Task) -> list[tasks.Outcome] | PipequantError:
        child = self.start()
        requests, answers = child.stdin, child.stdout
        assert requests and answers
        pickle.dump(task, requests)
        requests.flush()
        return pickle.load(answers)


def _serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with os.fdopen(os.dup(1), "wb") as answers, suppress(EOFError):
        os.dup2(2, 1)  # whatever a library prints must not land among the answers
        networks.import_tensorflow()
        while True:
            task = pickle.load(sys.stdin.buffer)
            try:
                pickle.dump(tasks.run(task), answers)
            except PipequantError as problem:
                pickle.dump(problem, answers)
            answers.flush()


if __name__ == "__main__":
    _serve()
