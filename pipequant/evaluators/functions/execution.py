"""In a worker: runs a prefix of steps once on the whole data, and hands its output to those that share it."""

from __future__ import annotations

import asyncio
import inspect
import math
import sqlite3
import sys
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Any

import cloudpickle

from pipequant.errors import Question
from pipequant.evaluators.functions.calls import BUDGET_BYTES, Plan, Prefix, Setting
from pipequant.evaluators.functions.pipeline import OBJECTIVE
from pipequant.evaluators.functions.results import as_rows, read_result, stacked
from pipequant.evaluators.functions.spending import Account, charged_to
from pipequant.hashing import code_digest
from pipequant.notes import logger
from pipequant.run.backlog import chunks
from pipequant.run.evaluator import NEW_INPUT, SPENT, UNCHECKED, Batch, Outcome, failure_text
from pipequant.seeding import seed_globals
from pipequant.space import Configuration
from pipequant.table.step_store import Kept
from pipequant.workers.parcels import Parcel, pack

BATCH = 256
BATCHES_PER_WORKER = 4
_BATCH_SECONDS = 0.5
_COSTLY_SECONDS = 0.02
_BYTES_PER_SECOND = 200e6  # an output is not kept if computing it is quicker than reading it


class _Ended(Exception):
    """The configuration goes no further, and has these columns."""

    def __init__(self, columns: dict[str, Any]) -> None:
        self.columns = columns


def branches(
    plan: Plan, prefix: Parcel, depth: int, configurations: Sequence[Configuration], fold: int
) -> list[Batch]:
    """A batch for each setting of the next step that several configurations share, and a few for the rest."""
    steps = list(plan.pipeline.steps)
    if depth + 1 >= len(steps):
        alone, shared = list(configurations), []
    else:
        groups = defaultdict(list)
        for configuration in configurations:
            cells = plan.pipeline.chosen(steps[depth], configuration)[1]
            groups[configuration[steps[depth]], *cells.values()].append(configuration)
        alone = [group[0] for group in groups.values() if len(group) == 1]
        shared = [group for group in groups.values() if len(group) > 1]
    size = min(BATCH, math.ceil(len(alone) / (plan.workers * (1 if depth else BATCHES_PER_WORKER))))
    return [
        *(Batch(share, group, fold, (prefix,), divisible=False) for group in shared),
        *(Batch(finish, some, fold, (prefix,)) for some in chunks(alone, size)),
    ]


def share(
    plan: Plan, prefix: Prefix, configurations: Sequence[Configuration], fold: int
) -> Iterator[Outcome | list[Batch]]:
    """Run the next step, which these configurations have in common."""
    try:
        longer = _extended(plan, prefix, configurations[0], plan.seed + fold)
    except _Ended as ended:
        yield from (Outcome(configuration, ended.columns) for configuration in configurations)
        return
    if longer.live:
        step = list(plan.pipeline.steps)[len(prefix.seconds)]
        logger.warning(
            f"The output of {step}.{configurations[0][step]} can't be pickled, so the step runs again for each "
            f"of its {len(configurations):,} configurations."
        )
        yield branches(plan, pack(prefix), len(plan.pipeline.steps), configurations, fold)
    else:
        yield branches(plan, pack(longer), len(longer.seconds), configurations, fold)


def finish(
    plan: Plan, prefix: Prefix, configurations: Sequence[Configuration], fold: int
) -> Iterator[Outcome | list[Batch]]:
    """Run each configuration's remaining steps and the objective. If that proves slow, let other workers help."""
    start = time.perf_counter()
    for done, configuration in enumerate(configurations, 1):
        try:
            columns = _judged(plan, prefix, configuration, plan.seed + fold)
        except _Ended as ended:
            columns = ended.columns
        yield Outcome(configuration, columns)
        left = configurations[done:]
        if plan.workers > 1 and len(left) > done and time.perf_counter() - start > _BATCH_SECONDS:
            parcel = pack(prefix)
            yield [Batch(finish, some, fold, (parcel,)) for some in chunks(left, done)]
            return


def _judged(plan: Plan, prefix: Prefix, configuration: Configuration, seed: int) -> dict[str, Any]:
    steps = list(plan.pipeline.steps)
    if plan.pipeline.objective is None:
        objective = plan.setting(OBJECTIVE, configuration)
    else:
        objective = Setting(OBJECTIVE, plan.pipeline.objective, {}, None)
        while len(prefix.seconds) < len(steps):
            prefix = _extended(plan, prefix, configuration, seed)

    account = Account(prefix.cost)

    def rows(value: Any, spent: float) -> dict[str, Any]:
        seconds = {f"seconds_{step}": own for step, own in zip(steps, prefix.seconds or [spent], strict=True)}
        shared = {"seconds": sum(prefix.seconds) + spent, **seconds, SPENT: account.total}
        return as_rows(read_result(value, plan.metric), shared)

    try:
        with charged_to(account):
            values, has_yielded = _called(objective.bound(prefix, seed), seed, rows)
        columns = stacked(values) if has_yielded else values[0]
    except Question:
        raise
    except (Exception, SystemExit) as problem:
        raise _Ended({"failure": failure_text(OBJECTIVE, problem)}) from problem
    prefix.check_files()
    return columns


def _extended(plan: Plan, prefix: Prefix, configuration: Configuration, seed: int) -> Prefix:
    """The prefix with the configuration's next step, whose output may have been kept."""
    step = list(plan.pipeline.steps)[len(prefix.seconds)]
    setting = plan.setting(step, configuration)
    if setting.function.function is None:
        return replace(prefix, seconds=(*prefix.seconds, 0.0))
    key, is_versioned = setting.key_after(prefix, seed), setting.version is not None

    @cache
    def given() -> str:
        """A digest of the input. That of the data is in the key."""
        return code_digest(prefix.arguments(), with_state=True) if any(prefix.seconds) else ""

    may_recall = not prefix.live and (is_versioned or not plan.afresh)
    if may_recall and (kept := plan.recall(setting, key, given)):
        return prefix.followed_by(key, kept)
    if plan.afresh and is_versioned:
        before = plan.store.fetch(key) if plan.store and may_recall else None
        raise _Ended({NEW_INPUT: given()} if before and before.input != given() else {UNCHECKED: True})

    call, output = _step_called(plan, setting, key, prefix, seed)
    is_last = len(prefix.seconds) + 1 == len(plan.pipeline.steps)
    if not is_last or is_versioned or _is_worth_keeping(call, output):
        with suppress(Exception):
            call = call._replace(content=cloudpickle.dumps(output))
    if not call.content:
        return prefix.followed_by(key, call, live=[output])
    if (is_versioned or _is_worth_keeping(call, output)) and not (prefix.live or plan.afresh):
        with suppress(OSError, OverflowError, sqlite3.Error):  # it costs time, and never the run
            plan.keep(setting, key, call._replace(input=given()), BUDGET_BYTES)
    return prefix.followed_by(key, call)


def _step_called(plan: Plan, setting: Setting, key: str, prefix: Prefix, seed: int) -> tuple[Kept, Any]:
    """The call, as yet without input or content, and its output."""
    prefix.check_files()
    started_ns = time.time_ns()
    try:
        function = setting.bound(prefix, seed)
        start = time.perf_counter()
        with charged_to(account := Account()):
            values, has_yielded = _called(function, seed, lambda value, _: value)
    except (Exception, SystemExit) as problem:
        step = list(plan.pipeline.steps)[len(prefix.seconds)]
        raise _Ended({"failure": failure_text(step, problem)}) from problem
    output, seconds = values if has_yielded else values[0], time.perf_counter() - start
    files = plan.files_of(setting, key, prefix, output, started_ns)
    return Kept(setting.algorithm, "", seconds, account.total, files, b""), output


def _is_worth_keeping(call: Kept, output: object) -> bool:
    """A step that returns nothing works by what it leaves behind, which no store can bring back."""
    is_slow = call.seconds > max(_COSTLY_SECONDS, len(call.content) / _BYTES_PER_SECOND)
    return output is not None and (is_slow or call.cost > 0)


def _called(
    function: Callable[[], Any], seed: int, convert: Callable[[Any, float], Any]
) -> tuple[list[Any], bool]:
    """What it returns or yields, each converted at once with the seconds so far, and whether it yields."""
    seed_globals(seed)
    if torch := sys.modules.get("torch"):
        torch.manual_seed(seed)
    start = time.perf_counter()

    async def collected(values: AsyncIterator[Any]) -> list[Any]:
        return [convert(value, time.perf_counter() - start) async for value in values]

    output = function()
    if inspect.isasyncgen(output):
        return _awaited(collected(output)), True
    if inspect.iscoroutine(output):
        output = _awaited(output)
    has_yielded = inspect.isgenerator(output)
    values = output if has_yielded else [output]
    return [convert(value, time.perf_counter() - start) for value in values], has_yielded


def _awaited(coroutine: Any) -> Any:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return asyncio.run(coroutine)
    with ThreadPoolExecutor(1) as thread:  # a notebook's own loop is running in this one
        return thread.submit(asyncio.run, coroutine).result()
