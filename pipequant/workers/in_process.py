"""Runs jobs in the calling process, where a debugger works and nothing needs to be pickled."""

import pickle
import sys
from collections.abc import Generator, Iterable
from contextlib import redirect_stdout
from typing import Any

from threadpoolctl import threadpool_limits

from pipequant.seeding import unchanged_globals
from pipequant.workers.jobs import Job, WorkerLost, Workers
from pipequant.workers.parcels import Parcel


class InProcess(Workers):
    """One job at a time, each taken only when the one before has ended. As in a worker, libraries use one thread."""

    size = 1
    threads: int | None = 1
    """None leaves the libraries' threads as they are."""

    def pack(self, value: object) -> Parcel:
        return Parcel("", b"", value=value)

    def run(self, jobs: Iterable[Job | None]) -> Generator[tuple[Job, Any]]:
        with threadpool_limits(self.threads), unchanged_globals(), redirect_stdout(sys.stderr):
            for job in jobs:
                if job is None:
                    return
                values = [
                    pickle.loads(parcel.content) if parcel.content else parcel.value for parcel in job.parcels
                ]
                try:
                    for result in job.function(*values, *job.arguments):
                        yield job, result
                except SystemExit as ending:
                    yield job, WorkerLost(f"SystemExit: exit status {ending.code}")
