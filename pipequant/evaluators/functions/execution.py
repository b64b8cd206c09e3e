"""In a worker: runs a prefix of steps once, on the data or one example, for all that share it."""

import json
import math
import pickle
import sys
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import cloudpickle

from pipequant.errors import PipequantError, Question
from pipequant.evaluators.functions.calling import values_of
from pipequant.evaluators.functions.calls import Call, Plan, Prefix
from pipequant.evaluators.functions.pipeline import OBJECTIVE
from pipequant.evaluators.functions.results import read_result, stacked
from pipequant.evaluators.functions.retrying import NotCalled
from pipequant.evaluators.functions.spending import Account, charged_to
from pipequant.notes import logger
from pipequant.run.backlog import chunks
from pipequant.run.evaluator import NEW_INPUT, NOT_CALLED, SPENT, Batch, Outcome, failure_text
from pipequant.seeding import seed_globals
from pipequant.space import Configuration
from pipequant.table.step_store import Kept
from pipequant.workers.parcels import Parcel, pack_plain

BATCH, BATCHES_PER_WORKER = 256, 4
_BATCH_SECONDS = 0.5
_COSTLY_SECONDS = 0.02
_BYTES_PER_SECOND = 200e6  # an output is not kept if computing it is quicker than reading it
_LONGEST_TEXT = 100_000
_SECONDS, _ROWS = "__seconds", "__rows"

Columns = dict[str, Any]
"""Those with which a configuration ends: its scores, its failure, or why a call was not made."""


def branches(
    plan: Plan, prefix: Parcel, depth: int, configurations: Sequence[Configuration], turn: int
) -> list[Batch]:
    """A batch for each setting of the next step that several configurations share, and a few for the rest."""
    groups, alone = defaultdict(list), list(configurations)
    if depth + 1 < len(plan.pipeline.steps):
        for configuration in configurations:
            _, algorithm, _, cells = plan.pipeline.chosen(depth, configuration)
            groups[algorithm, *cells.values()].append(configuration)
        alone = [group[0] for group in groups.values() if len(group) == 1]
    size = min(BATCH, math.ceil(len(alone) / (plan.workers * (1 if depth else BATCHES_PER_WORKER))))
    return [
        *(
            Batch(share, group, turn, (prefix,), divisible=False)
            for group in groups.values()
            if len(group) > 1
        ),
        *(Batch(finish, some, turn, (prefix,)) for some in chunks(alone, size)),
    ]


def share(
    plan: Plan, prefix: Prefix, configurations: Sequence[Configuration], turn: int
) -> Iterator[Outcome | list[Batch]]:
    """Run the next step, which these configurations have in common."""
    longer = _after(call := Call(plan, prefix, configurations[0], turn))
    if not isinstance(longer, Prefix):
        yield from (Outcome(configuration, longer, outputs=prefix.said) for configuration in configurations)
    elif longer.live:
        logger.warning(
            f"The output of {call.algorithm} can't be pickled, so the step runs again for each "
            f"of its {len(configurations):,} configurations."
        )
        yield branches(plan, pack_plain(prefix), len(plan.pipeline.steps), configurations, turn)
    else:
        yield branches(plan, pack_plain(longer), len(longer.seconds), configurations, turn)


def finish(
    plan: Plan, prefix: Prefix, configurations: Sequence[Configuration], turn: int
) -> Iterator[Outcome | list[Batch]]:
    """Run each configuration's remaining steps and the objective. If that proves slow, let other workers help."""
    start = time.perf_counter()
    for done, configuration in enumerate(configurations, 1):
        last = prefix
        while isinstance(after := _after(Call(plan, last, configuration, turn)), Prefix):
            last = after
        yield Outcome(configuration, after, outputs=last.said)
        left = configurations[done:]
        if plan.workers > 1 and len(left) > done and time.perf_counter() - start > _BATCH_SECONDS:
            parcel = pack_plain(prefix)
            yield [Batch(finish, some, turn, (parcel,)) for some in chunks(left, done)]
            return


def _after(call: Call) -> Prefix | Columns:
    """Make the call, unless its output has been kept."""
    plan, prefix = call.plan, call.prefix
    if call.function.function is None:
        return replace(prefix, seconds=(*prefix.seconds, 0.0))
    if call.is_keepable and (kept := call.recall()):
        return _followed(call, kept, [])
    if plan.afresh and call.version is not None:
        before = plan.store.fetch(call.key) if plan.store and call.is_keepable else None
        return {NEW_INPUT: call.given} if before and before.input != call.given else {NOT_CALLED: True}
    prefix.check_files()
    started_ns = time.time_ns()
    try:
        kept, output = plan.retried(call, _attempt) if plan.retried else _attempt(call)
    except NotCalled:
        return {NOT_CALLED: True}
    except Question:
        raise
    except (Exception, SystemExit) as problem:
        return {"failure": failure_text(call.step, problem)}
    if call.calls_left:
        kept = kept._replace(files=call.files_in(output, started_ns))
    else:
        prefix.check_files()
    kept = _kept(call, kept, output)
    return _followed(call, kept, [] if kept.content else [output])


def _attempt(call: Call, run: Account | None = None, timeout: float | None = None) -> tuple[Kept, Any]:
    """The call, as yet without input, files or content, and its output. That of the objective is its columns."""
    plan, function, account = call.plan, call.bound(), Account(run=run)

    def measured(value: Any) -> Columns:
        seconds, columns = time.perf_counter() - start, read_result(value, plan.metric)
        return columns | {
            _SECONDS: seconds,
            SPENT: account.total,
            _ROWS: len(columns.get("fold_name", [None])),
        }

    if not plan.per_example:
        seed_globals(call.seed)
        if torch := sys.modules.get("torch"):
            torch.manual_seed(call.seed)
    start = time.perf_counter()
    with charged_to(account):
        convert = (lambda value: value) if call.calls_left else measured
        values, has_yielded = values_of(function, convert, timeout)
    kept = Kept(call.algorithm, "", time.perf_counter() - start, account.total, {}, b"")
    if call.calls_left:
        return kept, values if has_yielded else values[0]
    if plan.per_example and (has_yielded or "fold_name" in values[0]):
        raise PipequantError("It gave several scores for one example. Return a number, or a dict of them.")
    return kept, stacked(values) if has_yielded else values[0]


def _kept(call: Call, kept: Kept, output: object) -> Kept:
    """Adds the content, if it is needed and can be pickled, and stores the call if that is worth it.

    A step that returns nothing works by what it leaves behind, which no store can bring back.
    """
    is_owed = call.version is not None or call.plan.per_example or (kept.cost > 0 and output is not None)
    is_wanted = call.is_keepable and (is_owed or (kept.seconds > _COSTLY_SECONDS and output is not None))
    if is_wanted or call.calls_left > 1 or (call.calls_left and OBJECTIVE in call.plan.versions):
        try:
            kept = kept._replace(content=cloudpickle.dumps(output))
        except Exception as problem:
            if call.plan.per_example:
                raise PipequantError(
                    f"The output of {call.algorithm} can't be pickled ({problem}), and so not kept. Return plain data."
                ) from problem
            return kept
        if is_wanted and (is_owed or kept.seconds > len(kept.content) / _BYTES_PER_SECOND):
            call.keep(kept)
    return kept


def _followed(call: Call, kept: Kept, live: list[Any]) -> Prefix | Columns:
    before = call.prefix
    if not call.calls_left:
        return _with_costs(call, live[0] if live else pickle.loads(kept.content))
    said = {call.step: _text_of(pickle.loads(kept.content))} if call.plan.per_example else {}
    return Prefix(
        call.key,
        kept.content,
        before.example,
        (*before.seconds, kept.seconds),
        before.cost + kept.cost,
        before.files | {path: (stamped, kept.algorithm) for path, stamped in kept.files.items()},
        before.said | said,
        live,
    )


def _with_costs(call: Call, columns: Columns) -> Columns:
    """Adds what the steps took to what the objective took. The examples share the time and the money equally."""
    own, rows, before = columns.pop(_SECONDS), columns.pop(_ROWS), call.prefix
    by_step = zip(call.plan.pipeline.steps, before.seconds or [own], strict=True)
    seconds = {f"seconds_{step}": spent / rows for step, spent in by_step}
    seconds["seconds"] = (sum(before.seconds) + own) / rows
    return seconds | columns | {SPENT: (before.cost + columns[SPENT]) / rows}


def _text_of(output: object) -> str:
    """Dicts and lists as JSON if they can be, and all else as it prints."""
    try:
        text = (
            json.dumps(output, ensure_ascii=False, default=repr)
            if isinstance(output, dict | list | tuple)
            else str(output)
        )
    except (TypeError, ValueError):
        text = repr(output)
    return text[:_LONGEST_TEXT].encode(errors="backslashreplace").decode()
