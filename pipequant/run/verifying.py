"""Checks stored rows against the user's code as it is now, by computing a few of them again."""

from __future__ import annotations

import math
import uuid
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from pipequant.errors import PipequantError
from pipequant.notes import logger
from pipequant.run.backlog import Backlog
from pipequant.run.batches import run_stage
from pipequant.run.evaluator import Evaluator
from pipequant.run.journal import Entry, as_frame
from pipequant.run.layout import FoldNumbers, as_entry, new_columns, result_columns
from pipequant.run.resume import Misfit
from pipequant.space import Configuration, configuration_id
from pipequant.table.metadata import Metadata
from pipequant.workers.jobs import Workers

Named = tuple[str, str]
"""A step and one of its algorithms."""

_CHECKS = 3
"""The most configurations that are computed again for one algorithm, unless there is cause for doubt."""
_RELATIVE, _ABSOLUTE = 1e-5, 1e-9
_SHAPE = "the rows and columns"


@dataclass(frozen=True)
class Verifier:
    evaluator: Evaluator
    workers: Workers
    metadata: Metadata
    dataset: str
    rows: pl.LazyFrame
    """The dataset's stored rows."""
    has_folds: bool
    """Whether a configuration's folds are computed apart."""

    def misfits(self, suspects: Collection[Named], edited: set[Named], thorough: bool) -> list[Misfit]:
        """The rows of those algorithms that no longer give what is stored.

        Every listed value is checked of those whose globals or files were `edited`, and with `thorough` of all.
        """
        checks = self._sample(suspects, suspects if thorough else edited)
        stored = {key: self._stored(key, fold) for key, (_, fold) in checks.items()}
        first = self._computed(checks)
        differing = {key: found for key in checks if (found := self._differing(stored[key], first[key]))}
        changed, random, sound = set[Named](), set[Named](), set[tuple[Any, ...]]()
        second = self._computed({key: checks[key] for key in differing})
        for key in sorted(checks, key=differing.__contains__):
            configuration = checks[key][0]
            settings = {
                each: (*each, *map(configuration.get, self._columns(each)))
                for each in suspects
                if configuration[each[0]] == each[1]
            }
            if key not in differing:
                sound.update(settings.values())
                continue
            blamed = {each for each in settings if each in edited or settings[each] not in sound}
            blamed = blamed or set(settings)
            noisy = self._differing(as_frame(first[key], stored[key].schema), second[key])
            if noisy & {self.metadata.metric, _SHAPE}:
                random |= blamed
            elif differing[key] - noisy:
                changed |= blamed
        if unchecked := random - edited - changed:
            logger.warning(
                f"{_listed(unchecked)} gave other scores each time on {self.dataset}, so the stored rows can't be "
                "checked against the present code. They are kept: if the code has changed, use --force. "
                "Seed the code, or vouch for it with --version TAG (version= in Python)."
            )
        causes = dict.fromkeys(
            random & edited, "is random, and a global or a file that it refers to has changed"
        ) | dict.fromkeys(
            changed,
            f"no longer gives the stored scores on {self.dataset!r}, so its code, or something that it reads, "
            "has changed",
        )
        return [
            (
                f"{step}.{algorithm} {cause} (--version TAG vouches for the rows)",
                (pl.col("dataset") == self.dataset) & (pl.col(step) == algorithm),
            )
            for (step, algorithm), cause in sorted(causes.items())
        ]

    def _columns(self, named: Named) -> list[str]:
        step = self.evaluator.space.step(named[0])
        return list(step.columns(step.algorithm(named[1])))

    def _sample(
        self, suspects: Collection[Named], doubted: Collection[Named]
    ) -> dict[str, tuple[Configuration, int]]:
        """By id, a configuration and a fold: each algorithm's best, then those with most values not yet checked.

        The best is the likeliest to show a change, and the one that matters most.
        """
        space, metric = self.evaluator.space, self.metadata.metric
        if not suspects or metric not in self.rows.collect_schema():
            return {}
        ranked = (
            self.rows.filter(pl.col("failure").is_null())
            .group_by("configuration")
            .agg(pl.col(space.columns).first(), pl.col("fold").min(), pl.col(metric).fill_nan(None).mean())
            .sort(metric, "configuration", descending=metric in self.metadata.maximized, nulls_last=True)
            .collect(engine="streaming")
        )
        checks: dict[str, tuple[Configuration, int]] = {}
        ranges = {column for column, each in space.hyperparameters.items() if each.range}
        for step, algorithm in sorted(suspects):
            own = ranked.filter(pl.col(step) == algorithm)
            columns = self._columns((step, algorithm))
            for number in range(len(own) if (step, algorithm) in doubted else _check_count(len(own))):
                if number == _CHECKS:  # the values of a range are never all covered
                    columns = [each for each in columns if each not in ranges]
                done = own.filter(pl.col("configuration").is_in(list(checks)))
                unseen = (~pl.col(each).is_in(done[each].implode(), nulls_equal=True) for each in columns)
                gain = own.with_columns(_gain=pl.sum_horizontal(pl.lit(0), *unseen))["_gain"]
                if not (done.is_empty() or gain.max()):
                    break
                if len(done) <= number:
                    row = own.row(gain.arg_max() or 0, named=True)
                    checks[row["configuration"]] = space.configuration(row), row["fold"] * self.has_folds
        return checks

    def _stored(self, key: str, fold: int) -> pl.DataFrame:
        rows = self.rows.filter(pl.col("configuration") == key)
        return (rows.filter(pl.col("fold") == fold) if self.has_folds else rows).collect()

    def _computed(self, checks: dict[str, tuple[Configuration, int]]) -> dict[str, Entry]:
        entries, numbers = {}, FoldNumbers(self.rows)
        for fold in {fold for _, fold in checks.values()}:
            chosen = [each for each, own in checks.values() if own == fold]
            for stage in self.evaluator.plan(Backlog(self.dataset, chosen.copy, [fold]), self.workers):
                # Under a new key, workers unpack it afresh, without what they have kept in it.
                unused = replace(stage, shared=replace(stage.shared, key=uuid.uuid4().hex))
                for key, _, outcome in run_stage(unused, self.workers):
                    entries[key] = as_entry(self.dataset, key, fold, outcome, numbers)
        for configuration, _ in checks.values():
            if failure := entries[configuration_id(configuration)].get("failure"):
                raise PipequantError(
                    f"{self.evaluator.space.describe(configuration)} has stored scores, but fails now ({failure}), "
                    "so the stored rows can't be checked. Mend the cause, vouch for the rows with --version TAG "
                    "(version= in Python), or replace the table with --force."
                )
        return entries

    def _differing(self, rows: pl.DataFrame, entry: Entry) -> set[str]:
        fresh = as_frame(entry, rows.schema)
        if len(fresh) != len(rows) or new_columns(entry, rows.schema):
            return {_SHAPE}
        order = ["fold", *filter(None, [self.metadata.fidelity])]
        rows, fresh = rows.sort(order), fresh.sort(order)
        numeric = [name for name, kind in result_columns(rows.schema).items() if kind.is_numeric()]
        return {name for name in numeric if not agree(rows[name].to_numpy(), fresh[name].to_numpy())}


def agree(stored: Sequence[float | None] | np.ndarray, fresh: Sequence[float | None] | np.ndarray) -> bool:
    """Whether scores are equal but for rounding, wherever both are known."""
    before, now = np.asarray(stored, float), np.asarray(fresh, float)
    return bool(np.all(np.isclose(now, before, _RELATIVE, _ABSOLUTE) | np.isnan(before) | np.isnan(now)))


def _check_count(stored: int) -> int:
    return min(_CHECKS, math.ceil(stored / 4))


def _listed(algorithms: set[Named]) -> str:
    return " or ".join(".".join(each) for each in sorted(algorithms))
