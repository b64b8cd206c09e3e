"""Plays batches of runs: in this process, and in worker processes once that would be quicker."""

from __future__ import annotations

import os
import sys
import time
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stdout

from pipequant.errors import PipequantError
from pipequant.notes import progress
from pipequant.searching.batches import Batch, Trials

_SAMPLE_SECONDS, _WORTH_WORKERS = 0.5, 5.0
"""How long this process works before it judges the rest, and the seconds of work that repay starting workers."""


def play_all(batches: Sequence[Batch], jobs: int) -> list[Trials]:
    """Each batch's trials, in order. A batch gives the same trials in any process."""
    if isinstance(jobs, bool) or not isinstance(jobs, int) or jobs == 0:
        raise PipequantError(f"--jobs must be a number of processes, or -1 for one per core, not {jobs!r}.")
    planned = [index for index, batch in enumerate(batches) if batch.planned]
    threads = jobs if jobs > 0 else min(os.cpu_count() or 1, 4)  # NumPy frees the GIL
    with ThreadPoolExecutor(threads) as pool:
        done = dict(zip(planned, pool.map(lambda index: batches[index].play(), planned), strict=True))
    if waiting := {index: batch for index, batch in enumerate(batches) if index not in done}:
        with progress(sum(len(batch.runs) for batch in waiting.values()), "Replaying", "run") as bar:
            for index, trials in _played(waiting, jobs):
                done[index] = trials
                bar.update(len(batches[index].runs))
    return [done[index] for index in range(len(batches))]


def _played(batches: dict[int, Batch], jobs: int) -> Iterator[tuple[int, Trials]]:
    from joblib import effective_n_jobs
    from threadpoolctl import threadpool_limits

    waiting, size = deque(batches), effective_n_jobs(jobs)
    with threadpool_limits(1):
        yield _play(batches, waiting.popleft())  # its time would be that of the searcher's imports
        start, timed = time.monotonic(), len(waiting)
        while waiting:
            yield _play(batches, waiting.popleft())
            seconds = time.monotonic() - start
            ahead = seconds * len(waiting) / (timed - len(waiting))
            if min(size, len(waiting)) > 1 and seconds >= _SAMPLE_SECONDS and ahead >= _WORTH_WORKERS:
                yield from _in_workers(batches, waiting, min(size, len(waiting)))
                size = 1


def _in_workers(batches: dict[int, Batch], waiting: deque[int], size: int) -> Iterator[tuple[int, Trials]]:
    """Empties `waiting`, unless the searcher can't be sent to another process."""
    from pipequant.workers.jobs import WorkerLost
    from pipequant.workers.local import LocalWorkers
    from pipequant.workers.parcels import pack

    try:
        parcel = pack({index: batches[index] for index in waiting}, remote=True)
    except PipequantError:
        return
    try:
        with LocalWorkers(size) as workers:
            yield from workers.map(_play, list(waiting), parcel)
    except WorkerLost as loss:
        raise PipequantError(f"A searcher ended its process: {loss} Debug it with --jobs 1.") from loss
    waiting.clear()


def _play(batches: dict[int, Batch], index: int) -> tuple[int, Trials]:
    with redirect_stdout(sys.stderr):  # what a searcher prints is no result
        return index, batches[index].play()
