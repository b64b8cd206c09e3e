"""Checks stored rows against the user's code as it is now, by computing a few of them again from scratch."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from itertools import product

import numpy as np
import polars as pl

from pipequant.errors import PipequantError
from pipequant.notes import logger, note
from pipequant.run.backlog import Backlog
from pipequant.run.evaluator import NEW_INPUT, NOT_CALLED, Evaluator
from pipequant.run.journal import Entry, as_frame
from pipequant.run.layout import as_entry, fold_numbers, new_columns, result_columns
from pipequant.space import Configuration
from pipequant.table.metadata import Metadata
from pipequant.workers.jobs import Workers

Named = tuple[str, str]
"""A step and one of its algorithms."""
Checks = dict[str, tuple[Configuration, int]]
"""By id, a configuration and the fold to compute."""

QUICK_SECONDS, _QUICK_SHARE = 10.0, 0.05
"""A dataset's check may take so long, or this share of the time that its rows took."""
_CHECKS_PER_ALGORITHM = 3
_RELATIVE, _ABSOLUTE = 1e-5, 1e-9
_SHAPE = "the rows and columns"


@dataclass(frozen=True)
class Verifier:
    evaluator: Evaluator
    workers: Workers
    metadata: Metadata
    versions: dict[str, dict[str, str]]
    """By step and algorithm, those that this run was given."""
    empty: Backlog
    """Names the dataset and has its stored rows, but no configurations."""
    has_folds: bool
    """Whether a configuration's folds are computed apart."""

    def changed(self, suspects: Collection[Named]) -> set[Named]:
        """Those of these algorithms that no longer give what is stored. Any that can't be checked are named."""
        if not suspects or self.metadata.metric not in self.empty.rows.collect_schema():
            return set()
        ranked = self._ranked()
        if checks := self._sample(ranked, suspects):
            note(f"Calling your code again to check {len(checks)} of {len(ranked):,} stored configurations.")
        first = self._computed(checks)
        stored = {key: self._stored(key, checks[key][1]) for key in first}
        differing = {key: found for key in first if (found := self._differing(stored[key], first[key]))}
        second = self._computed({key: checks[key] for key in differing})
        settings = {key: self._settings(checks[key][0], suspects) for key in first}
        sound = {setting for key in first if key not in differing for setting in settings[key].items()}
        changed, random = set[Named](), set[Named]()
        for key, columns in differing.items():
            blamed = {named for named, _ in settings[key].items() - sound} or set(settings[key])
            schema = pl.Schema({**stored[key].schema, **new_columns(first[key], stored[key].schema)})
            noisy = self._differing(as_frame(first[key], schema), second.get(key, first[key]))
            if noisy & {self.metadata.metric, _SHAPE, NEW_INPUT}:
                random |= blamed
            elif columns - noisy:
                changed |= blamed
        present = {(step, name) for step, name in suspects if name in ranked[step]}
        warn_unchecked(present.difference(*settings.values()), "is too costly to check")
        warn_unchecked(random - changed, "gave other scores each time")
        return changed

    def _columns(self, step: str, algorithm: str) -> list[str]:
        own = self.evaluator.space.step(step)
        return [step, *own.columns(own.algorithm(algorithm))]

    def _settings(
        self, chosen: Configuration, suspects: Collection[Named]
    ) -> dict[Named, tuple[object, ...]]:
        return {
            named: tuple(map(chosen.get, self._columns(*named)))
            for named in suspects
            if chosen[named[0]] == named[1]
        }

    def _ranked(self) -> pl.DataFrame:
        """The stored configurations, best first, with the `seconds` that a check would take."""
        space, metric, rows = self.evaluator.space, self.metadata.metric, self.empty.rows
        seconds = pl.col("seconds") * (self.metadata.facts(self.empty.dataset).seeds or 1)
        for step, versions in self.versions.items():
            # A function's kept output stands in for it. An estimator would have to be fitted.
            saved = -math.inf if self.evaluator.fits else pl.col(f"seconds_{step}")
            seconds -= pl.when(pl.col(step).is_in(list(versions))).then(saved).otherwise(0)
        if "cost" in rows.collect_schema() and not self.evaluator.fits:
            seconds += pl.when(pl.col("cost").cast(pl.Float64, strict=False) > 0).then(math.inf).otherwise(0)
        if self.metadata.fidelity:  # each epoch's time includes that of the earlier ones
            seconds /= pl.len().over("configuration", "fold")
        return (
            rows.filter(pl.col("failure").is_null())
            .with_columns(_error=pl.col(metric).fill_nan(None), _seconds=seconds, _spent="seconds")
            .group_by("configuration")
            .agg(
                pl.col(space.columns).first(),
                pl.min("fold"),
                pl.mean("_error"),
                pl.sum("_spent"),
                seconds=pl.mean("_seconds") if self.has_folds else pl.sum("_seconds"),
            )
            .sort("_error", "configuration", descending=metric in self.metadata.maximized, nulls_last=True)
            .collect(engine="streaming")
        )

    def _sample(self, ranked: pl.DataFrame, suspects: Collection[Named]) -> Checks:
        """Each algorithm's best configuration, which matters most, then those with most values not yet checked."""
        checks: Checks = {}
        seconds_left = max(QUICK_SECONDS, _QUICK_SHARE * float(ranked["_spent"].sum()))
        for turn, (step, algorithm) in product(range(_CHECKS_PER_ALGORITHM), sorted(suspects)):
            own = ranked.filter(pl.col(step) == algorithm)
            done = own.filter(pl.col("configuration").is_in(list(checks)))
            if len(done) > turn or len(own) <= 4 * turn:  # never much over a quarter of them
                continue
            unseen = [
                ~pl.col(column).is_in(done[column].implode(), nulls_equal=True)
                for column in self._columns(step, algorithm)
            ]
            quick = own.with_columns(_new=pl.sum_horizontal(unseen)).filter(
                pl.col("_new") > 0, pl.col("seconds") <= seconds_left
            )
            if len(quick):
                row = quick.row(quick["_new"].arg_max() or 0, named=True)
                fold = row["fold"] if self.has_folds else 0
                checks[row["configuration"]] = self.evaluator.space.configuration(row), fold
                seconds_left -= row["seconds"]
        return checks

    def _stored(self, key: str, fold: int) -> pl.DataFrame:
        rows = self.empty.rows.filter(pl.col("configuration") == key)
        return (rows.filter(pl.col("fold") == fold) if self.has_folds else rows).collect()

    def _computed(self, checks: Checks) -> dict[str, Entry]:
        entries, numbers, dataset = {}, fold_numbers(self.empty.rows), self.empty.dataset
        for fold in {fold for _, fold in checks.values()}:
            chosen = [configuration for configuration, own in checks.values() if own == fold]
            backlog = Backlog(dataset, chosen.copy, [fold], folder=self.empty.folder, afresh=True)
            for key, _, outcome in self.evaluator.outcomes(backlog, self.workers):
                entries[key] = as_entry(dataset, key, fold, outcome, numbers, has_cost=False)
        for key, entry in entries.items():
            if entry.get("failure"):
                raise PipequantError(
                    f"{self.evaluator.space.describe(checks[key][0])} has stored scores, but fails now "
                    f"({entry['failure']}), so the stored rows can't be checked. Mend the cause, vouch for the rows "
                    "with --version TAG (version= in Python), or replace the table with --force."
                )
        return {key: entry for key, entry in entries.items() if NOT_CALLED not in entry}

    def _differing(self, rows: pl.DataFrame, entry: Entry) -> set[str]:
        fresh = as_frame(entry, rows.schema)
        if len(fresh) != len(rows) or new_columns(entry, rows.schema):
            return {_SHAPE}
        if NEW_INPUT in entry:
            return set() if rows[NEW_INPUT].equals(fresh[NEW_INPUT]) else {NEW_INPUT}
        order = ["fold", *filter(None, [self.metadata.fidelity])]
        rows, fresh = rows.sort(order), fresh.sort(order)
        scores = [name for name, kind in result_columns(rows.schema).items() if kind.is_numeric()]
        if self.evaluator.fits:  # training scores come from a sample, which may differ between releases
            scores = [name for name in scores if not name.startswith("train_")]
        return {name for name in scores if not _agree(rows[name], fresh[name])}


def _agree(stored: pl.Series, fresh: pl.Series) -> bool:
    """Whether scores are equal but for rounding, wherever both are known."""
    before, now = stored.cast(pl.Float64).to_numpy(), fresh.cast(pl.Float64).to_numpy()
    return bool(np.all(np.isclose(now, before, _RELATIVE, _ABSOLUTE) | np.isnan(before) | np.isnan(now)))


def warn_unchecked(algorithms: Collection[Named], reason: str) -> None:
    if algorithms:
        logger.warning(
            f"{' or '.join(sorted(map('.'.join, algorithms)))} {reason}, so its stored results are kept unchecked. "
            "If something that it reads has changed, use --force. --version TAG (version= in Python) vouches for it."
        )
