"""`--dry-run`: how long a backlog would take, judged by running a sample of it."""

import random
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, zip_longest
from operator import itemgetter
from typing import Any

from pipequant.run.backlog import Backlog
from pipequant.run.batches import run_stage
from pipequant.run.evaluator import Batch, Evaluator, Outcome, Stage
from pipequant.space import Configuration
from pipequant.workers.jobs import Workers

SAMPLE_SECONDS = 10.0
_PIECES_PER_PATH = 3

PathOf = Callable[[Configuration], Any]


@dataclass(frozen=True)
class Forecast:
    """What `grid(..., dry_run=True)` returns."""

    configurations: int
    rows: int
    """Of the finished grid, over all folds and datasets."""
    remaining: int
    """The rows still to compute."""
    seconds: float | None
    """None for a pipeline of functions that has no stored rows to judge by, as a dry run calls none."""
    workers: int
    at_least: bool = False
    """Whether part of the sample was too slow to finish, so that `seconds` is a lower bound."""

    def __str__(self) -> str:
        counts = f"{self.configurations:,} configurations, {self.rows:,} rows, {self.remaining:,} to compute."
        if not self.remaining:
            return counts
        if self.seconds is None:
            return f"{counts} A dry run calls none of your functions, so their time is unknown."
        return (
            f"{counts} Estimated time with {self.workers} worker{'s' * (self.workers > 1)}: "
            f"{'more than' if self.at_least else 'about'} {duration(self.seconds)}."
        )


def duration(seconds: float) -> str:
    for unit, length in (("days", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.0f} {unit}"
    return f"{max(seconds, 1):.0f} s"


def worker_seconds(evaluator: Evaluator, backlog: Backlog, workers: Workers) -> tuple[float, bool]:
    """The backlog's time on one worker, and whether that is only a lower bound."""
    path_of = itemgetter(*evaluator.space.step_names)
    rows = Counter[Any]()
    for configuration, folds in backlog:
        rows[path_of(configuration)] += len(folds)
    stage = next(evaluator.plan(backlog, workers))
    spent, done = _timed(replace(stage, batches=_sample(stage, rows, path_of)), workers, path_of)
    usual = sum(spent.values()) / max(done.total(), 1)
    seconds = sum(
        n * (spent[path] / max(done[path], 1) if path in spent else usual) for path, n in rows.items()
    )
    return seconds + stage.skipped_seconds, any(not done[path] for path in spent)


def _sample(stage: Stage, rows: Counter[Any], path_of: PathOf) -> list[Batch]:
    """Random pieces of the batches, each on one path: one for each path, then another."""
    rng, seen = random.Random(0), Counter[Any]()
    kept: dict[Any, list[Batch]] = defaultdict(list)
    for batch in stage.batches:
        pieces, clocked = defaultdict(list), partial(_with_clock, batch.function)
        for configuration in batch.configurations:
            pieces[path_of(configuration)].append(configuration)
        for path, piece in pieces.items():
            seen[path] += 1
            kept[path].insert(
                rng.randrange(seen[path]), replace(batch, function=clocked, configurations=piece)
            )
            del kept[path][_PIECES_PER_PATH:]
    largest_first = sorted(kept, key=rows.__getitem__, reverse=True)
    return list(filter(None, chain(*zip_longest(*(kept[path] for path in largest_first)))))


def _timed(stage: Stage, workers: Workers, path_of: PathOf) -> tuple[dict[Any, float], Counter[Any]]:
    """By path, the seconds spent and the rows done."""
    spent: dict[Any, float] = defaultdict(float)
    done = Counter[Any]()
    workers.timeout = SAMPLE_SECONDS
    deadline = time.monotonic() + SAMPLE_SECONDS
    with closing(run_stage(stage, workers, retry=False)) as outcomes:
        for _, _, outcome in outcomes:
            path = path_of(outcome.configuration)
            spent[path] += outcome.columns.get("clock", SAMPLE_SECONDS)
            done[path] += "clock" in outcome.columns
            if time.monotonic() > deadline:
                break
    return spent, done


def _with_clock(function: Callable[..., Iterable[Any]], *arguments: Any) -> Iterator[Outcome]:
    """In a worker: outcomes that hold nothing but their equal share of the time."""
    start, done = time.perf_counter(), []
    for outcome in function(*arguments):
        done.append(outcome.configuration)
        if time.perf_counter() - start > SAMPLE_SECONDS / 2:
            break
    share = {"clock": (time.perf_counter() - start) / len(done)}
    return (Outcome(configuration, share) for configuration in done)
