"""Times whole processes, start-up included, and prints each beside its peer."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

Command = Sequence[str | Path | int]


@dataclass(frozen=True)
class Timing:
    wall: float
    cpu: float
    peak_mb: float
    """Resident memory, summed over the process and its children."""


def cli(*words: str | Path | int) -> Command:
    return [Path(sys.executable).with_name("pipequant"), *words]


def python(code: str, *words: str | Path | int) -> Command:
    return [sys.executable, "-c", code, *words]


def measure(command: Command, runs: int = 1, before: Callable[[], object] | None = None) -> Timing:
    """The median of `runs` runs; `before` resets files ahead of each."""
    timings = []
    for _ in range(runs):
        if before:
            before()
        timings.append(_once([str(word) for word in command]))
    return Timing(*(statistics.median(getattr(each, name) for each in timings) for name in vars(timings[0])))


def show(case: str, ours: Timing, peer: Timing | None = None, peer_name: str = "", **more: object) -> None:
    """Print one result as a line of JSON. `speedup` is the peer's wall time over ours."""
    row: dict[str, object] = {"case": case, **{name: round(value, 2) for name, value in vars(ours).items()}}
    if peer:
        row |= {"peer": peer_name, "peer_wall": round(peer.wall, 2), "peer_cpu": round(peer.cpu, 2)}
        row |= {"peer_peak_mb": round(peer.peak_mb), "speedup": round(peer.wall / ours.wall, 2)}
    print(json.dumps(row | more), flush=True)


def _once(command: list[str]) -> Timing:
    with tempfile.TemporaryFile() as errors:
        peak, done = [0], threading.Event()
        start = time.perf_counter()
        child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=errors)
        threading.Thread(target=_watch, args=(child.pid, peak, done), daemon=True).start()
        _, status, usage = os.wait4(child.pid, 0)
        wall = time.perf_counter() - start
        done.set()
        child.returncode = os.waitstatus_to_exitcode(status)
        if child.returncode:
            errors.seek(0)
            raise RuntimeError(f"{command} failed:\n{errors.read().decode(errors='replace')[-2000:]}")
    return Timing(wall, usage.ru_utime + usage.ru_stime, peak[0] / 2**20)


def _watch(pid: int, peak: list[int], done: threading.Event) -> None:
    while not done.wait(0.05):
        try:
            root = psutil.Process(pid)
            peak[0] = max(
                peak[0], sum(each.memory_info().rss for each in (root, *root.children(recursive=True)))
            )
        except psutil.Error:
            continue


def run_cases(cases: dict[str, Callable[[Path], None]]) -> None:
    """Run the cases named on the command line, or all, each in a scratch folder with an empty cache."""
    for name in sys.argv[1:] or cases:
        if name not in cases:
            sys.exit(f"Unknown case {name!r}. Choose from: {', '.join(cases)}.")
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["PIPEQUANT_CACHE"] = str(Path(scratch, "cache"))
            cases[name](Path(scratch))
