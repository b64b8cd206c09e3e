"""One worker process, seen from outside: calls it, and kills it when it takes too long."""

import pickle
import signal
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import cloudpickle

from pipequant.errors import PipequantError
from pipequant.workers import child, starting
from pipequant.workers.jobs import WorkerLost
from pipequant.workers.parcels import Parcel

_PARCELS_HELD = 4


class Worker:
    """Starts on first use, and again after each loss. One thread at a time may call it."""

    def __init__(self, process: starting.Process | None = None) -> None:
        self._process = process
        self._held: list[str] = []
        self._late = False
        self._dismissed = False
        self._changing = threading.RLock()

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

    def stop(self) -> int:
        """End the process and return its exit status. The next call starts another."""
        with self._changing:
            process, self._process, self._held, self._late = self._process, None, [], False
            return process.end() if process else 0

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
            self._process = process = self._process or starting.start()
        wanted = {each.key: None if each.key in self._held else each.content for each in parcels}
        others = [key for key in self._held if key not in wanted]
        wanted = dict.fromkeys(others[len(wanted) - _PARCELS_HELD :]) | wanted
        self._held = list(wanted)
        with suppress(OSError):  # the reply tells what became of it
            pickle.dump((wanted, call), process.requests, pickle.HIGHEST_PROTOCOL)
            process.requests.flush()
        kind, problem = self._receive(None)
        if kind == child.RAISED:
            self.stop()
            raise PipequantError(
                f"A worker could not load the pipeline or the data ({type(problem).__name__}: {problem}). "
                "Install the same packages wherever the workers run."
            )

    def _receive(self, timeout: float | None) -> tuple[int, Any]:
        alarm = threading.Timer(timeout, self._kill, [True]) if timeout else None
        if alarm:
            alarm.start()
        try:
            assert self._process
            return pickle.load(self._process.replies)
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
            if self._process:
                self._late = late
                self._process.kill()
