"""Keeps the examples as a table's folds: pairs them across configurations, and averages them over seeds."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace

import polars as pl
import polars.selectors as cs

from pipequant.errors import PipequantError
from pipequant.evaluators.functions.results import EPOCH, UNNAMED
from pipequant.run.evaluator import Outcome, Scored
from pipequant.space import Configuration


class Gatherer:
    """Passes on one dataset's outcomes. With several seeds, those with examples wait until all seeds are in."""

    def __init__(self, stored: pl.LazyFrame, seeds: int) -> None:
        self._seeds = seeds
        self._has_examples: bool | None = None
        """Unknown until a configuration has given scores."""
        self._names: list[str] | None = None
        self._is_unnamed = self._has_means = False
        self._waiting: defaultdict[str, dict[int, Outcome]] = defaultdict(dict)
        columns = stored.collect_schema().names()
        if columns and len(stored.filter(pl.col("failure").is_null()).head(1).collect()):
            self._has_examples = self._has_means = "fold_name" in columns
        if self._has_examples:
            self._names = stored.select("fold_name").drop_nulls().unique().collect().to_series().to_list()

    def take(self, key: str, seed: int, outcome: Outcome) -> Iterator[Scored]:
        columns = dict(outcome.columns)
        is_unnamed = columns.pop(UNNAMED, False)
        if "fold_name" in columns:
            self._check_pairing(columns["fold_name"], is_unnamed)
        if self._seeds > 1 and "seconds" in columns:
            if self._has_examples == ("fold_name" not in columns):
                raise PipequantError(
                    "Some rows have one score for each seed, and others one for each example, so they can't be "
                    "compared. Return the same kind for all. If the stored rows are the odd ones, use --force."
                )
            self._has_examples = "fold_name" in columns
        if self._seeds == 1 or self._has_examples is False:
            yield key, seed, Outcome(outcome.configuration, columns)
            return
        self._waiting[key][seed] = Outcome(outcome.configuration, columns)
        if sum("fold_name" in waiting.columns for waiting in self._waiting[key].values()) == self._seeds:
            self._has_means = True
            yield key, 0, mean_over_seeds(self._waiting.pop(key))

    def lacking(self) -> dict[int, list[Configuration]]:
        """By seed, the configurations whose examples' scores are not complete, as only some seeds were asked for."""
        waiting = list(self._waiting.values()) if self._has_examples else []
        return {
            seed: [next(iter(by_seed.values())).configuration for by_seed in waiting if seed not in by_seed]
            for seed in range(self._seeds)
        }

    def rest(self) -> Iterator[Scored]:
        """The failures, whose rows depend on what the folds have turned out to be."""
        while self._waiting:
            key, by_seed = self._waiting.popitem()
            unscored = {
                seed: outcome for seed, outcome in by_seed.items() if "fold_name" not in outcome.columns
            }
            for seed in [0] if self._has_means else by_seed:
                yield key, seed, unscored.get(seed) or next(iter(unscored.values()))

    def _check_pairing(self, names: list[str], is_unnamed: bool) -> None:
        if not self._names:
            self._names, self._is_unnamed = names, is_unnamed
        elif (is_unnamed or self._is_unnamed) and names != self._names and set(names) != set(self._names):
            raise PipequantError(
                f"The objective gave scores for {len(set(self._names)):,} examples and then for {len(set(names)):,}, "
                "without names by which to pair them. Key them by the examples' names, as in {'score': {'q1': 0.5}}, "
                "or give NaN for an example that has no score."
            )


def mean_over_seeds(by_seed: Mapping[int, Outcome]) -> Outcome:
    """Each example's mean, which is missing unless every seed gave a value. A text is the first seed's."""
    first = by_seed[min(by_seed)]
    if len(by_seed) == 1:
        return first
    frames = [pl.DataFrame(dict(by_seed[seed].columns), strict=False) for seed in sorted(by_seed)]
    rows = pl.concat(frames, how="diagonal_relaxed")
    keys = [name for name in (EPOCH, "fold_name") if name in rows]
    numbers = cs.numeric().exclude(keys)
    means = rows.group_by(keys, maintain_order=True).agg(
        pl.when(numbers.count() == len(by_seed)).then(numbers.mean()), (~cs.numeric()).exclude(keys).first()
    )
    means = means.select(rows.columns)
    is_one = isinstance(first.columns["fold_name"], str)
    return replace(first, columns=means.row(0, named=True) if is_one else means.to_dict(as_series=False))
