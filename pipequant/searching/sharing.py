"""Shares batches of runs between this process and helper processes, which join only if the work lasts."""

from __future__ import annotations

import os
import threading
from collections import deque
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from pipequant.errors import PipequantError
from pipequant.notes import progress
from pipequant.searching.playing import Batch, Trials

_ALONE = 0.7
"""Seconds before helpers start."""

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


def play_all(batches: Sequence[Batch], jobs: int) -> list[Trials]:
    """Each batch's trials, in order.

    A batch gives the same trials anywhere. So this process never waits: at the end it also plays what a helper
    still holds or has failed at, and any error is raised here, with its own traceback.
    """
    if isinstance(jobs, bool) or not isinstance(jobs, int) or jobs == 0:
        raise PipequantError(f"--jobs must be a number of processes, or -1 for one per core, not {jobs!r}.")
    planned = [index for index, batch in enumerate(batches) if batch.planned]
    with ThreadPoolExecutor(
        jobs if jobs > 0 else min(os.cpu_count() or 1, 4)
    ) as threads:  # NumPy frees the GIL
        done = dict(zip(planned, threads.map(lambda index: batches[index].play(), planned), strict=True))
    waiting = deque(index for index in range(len(batches)) if index not in done)
    if waiting:
        _share(batches, waiting, done, jobs)
    return [done[index] for index in range(len(batches))]


def _share(batches: Sequence[Batch], waiting: deque[int], done: dict[int, Trials], jobs: int) -> None:
    from joblib import effective_n_jobs
    from joblib.externals.loky import ProcessPoolExecutor
    from threadpoolctl import threadpool_limits

    helpers = min(effective_n_jobs(jobs), len(waiting)) - 1
    quiet = {"initializer": os.dup2, "initargs": (2, 1)}  # what a searcher prints there is no result
    pool = ProcessPoolExecutor(helpers, env=_ONE_THREAD, **quiet) if helpers else None
    finished, lock = threading.Event(), threading.Lock()
    bar = progress(sum(len(batches[index].runs) for index in waiting), "Replaying", "run")

    def work(play: Any) -> None:
        while not finished.is_set():
            with lock:
                if not waiting:
                    return
                index = waiting.popleft()
            done[index] = play(batches[index])
            bar.update(len(batches[index].runs))

    def help_out() -> None:
        with suppress(Exception):
            if pool and not finished.wait(_ALONE):
                work(lambda batch: pool.submit(batch.play).result())

    threads = [threading.Thread(target=help_out, daemon=True) for _ in range(helpers)]
    try:
        for thread in threads:
            thread.start()
        with bar, threadpool_limits(1):
            work(Batch.play)
            for index, batch in enumerate(batches):
                if index not in done:
                    done[index] = batch.play()
            finished.set()
            bar.update(bar.total - bar.n)
    finally:
        finished.set()
        if pool:
            pool.shutdown(kill_workers=True)
