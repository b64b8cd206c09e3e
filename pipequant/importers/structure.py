"""Works out a log's steps, and which algorithms each other setting belongs to."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate

import polars as pl

from pipequant.errors import PipequantError
from pipequant.importers import hints, values
from pipequant.importers.columns import words
from pipequant.importers.log import Log
from pipequant.importers.reprs import algorithm_names, are_estimators
from pipequant.table.cells import typed

MAX_SETTINGS = 1000
_MOST_ALGORITHMS, _MOST_NUMBERED = 100, 8


@dataclass
class Part:
    """A step as the log shows it."""

    name: str
    choice: pl.Series
    """Each trial's algorithm."""
    owned: dict[str, set[str] | None] = field(default_factory=dict)
    """Its settings, each with the algorithms that a prefix ties it to, or None for wherever it is filled."""


def find_parts(
    log: Log, usable: pl.Series, steps: Sequence[str], hyperparameters: Sequence[str]
) -> list[Part]:
    """The steps in order, judged by the `usable` trials. Given `steps` are the only columns that choose one."""
    return _Finder(log, usable, steps, hyperparameters).parts()


class _Finder:
    def __init__(
        self, log: Log, usable: pl.Series, steps: Sequence[str], hyperparameters: Sequence[str]
    ) -> None:
        self.log, self.given, self.never = log, list(steps), set(hyperparameters)
        self.trials = {each.name: each for each in log.settings.filter(usable) if each.count()}
        self.groups: dict[str, list[int]] = {}
        self.count = int(usable.sum())
        if len(self.trials) > MAX_SETTINGS:
            raise PipequantError(
                f"The log has {len(self.trials):,} settings, and the limit is {MAX_SETTINGS:,}. "
                "Export only those that were searched."
            )
        self.levels = {
            name: each.drop_nulls().unique(maintain_order=True).head(_MOST_ALGORITHMS + 1).to_list()
            for name, each in self.trials.items()
        }
        self.numeric = {name for name, each in self.levels.items() if values.are_numbers(each)}

    def parts(self) -> list[Part]:
        steps = [name for name in self.given if name in self.trials] or self._evident_steps()
        owners: dict[str, str | None] = {}
        for name in self.trials:
            if name not in steps:
                owners[name] = owner = self._owner(name, steps)
                if owner and owner not in steps:
                    steps.append(owner)
        # A step found late may still explain a setting whose few blanks proved nothing by themselves.
        owners = {
            name: owner or self._owner(name, steps) for name, owner in owners.items() if name not in steps
        }
        parts = {name: Part(name, self.log.settings[name]) for name in steps}
        loose = []
        for name in self.trials:
            if name in parts:
                continue
            if (owner := owners[name]) in parts:
                parts[owner].owned[name] = self._tied(name, owner)
            else:
                loose.append(name)
        for part in parts.values():
            part.choice = self._algorithms(part)
        self._place(loose, parts)
        return self._ordered(list(parts.values()))

    def _varies(self, name: str) -> bool:
        return len(self.levels[name]) + self.trials[name].has_nulls() > 1

    def _evident_steps(self) -> list[str]:
        """Columns that hold estimators, have parameters nested under them, or whose values prefix others."""
        nests = {name.partition("__")[0] for name in self.trials if "__" in name}
        found = [
            name
            for name, levels in self.levels.items()
            if name not in self.never
            and name not in self.numeric
            and (
                are_estimators(levels)
                or name in nests
                or name in self.log.steps
                or (
                    "__" not in name
                    and name in self.candidates
                    and (
                        self._prefixes(name) > 1 or (self.log.factorial and not self.trials[name].has_nulls())
                    )
                )
            )
        ]
        return [name for name in found if not any(name.startswith(f"{outer}__") for outer in found)]

    def _prefixes(self, step: str) -> int:
        """How many of a column's values start another setting's name."""
        return sum(
            any(_prefixed(name, each) for name in self.trials if name != step) for each in self.levels[step]
        )

    @cached_property
    def candidates(self) -> list[str]:
        """The columns that could choose an algorithm: with a few values, and no blank but for None."""
        few = [
            name
            for name, levels in self.levels.items()
            if name not in self.never
            and self._varies(name)
            and len(levels) <= (_MOST_NUMBERED if name in self.numeric else _MOST_ALGORITHMS)
        ]
        filled = [name for name in few if not self.trials[name].has_nulls()]
        return [name for name in few if name in filled or self._blank_is_none(name, filled)]

    def _blank_is_none(self, name: str, filled: Sequence[str]) -> bool:
        """Whether a column looks like a step, by a prefix, whose blanks are the algorithm None."""
        if self.log.exact or name in self.numeric or not self._prefixes(name):
            return False
        blank = _bits(self.trials[name].is_null())
        return not any(self._fit(name, blank, other, len(filled)) for other in filled)

    def _owner(self, name: str, steps: Sequence[str]) -> str | None:
        """The step that a setting depends on; it may be a column not yet known as one."""
        if nested := [step for step in steps if name.startswith((f"{step}__", f"{step}:"))]:
            return max(nested, key=len)
        others = (
            [] if self.given else [each for each in self.candidates if each not in steps and each != name]
        )
        others = [each for each in others if each.rpartition("__")[0] == name.rpartition("__")[0]]
        root, seen = name, set()
        while root in self.log.parents and root not in seen:
            seen.add(root)
            root = self.log.parents[root]
        if root in steps or root in others:
            return root
        for step in steps:
            if self._tied(name, step):
                return step
        if not self.trials[name].has_nulls():
            return None
        kin = [
            step for step in steps if "__" not in name or step.rpartition("__")[0] == name.rpartition("__")[0]
        ]
        blank = _bits(self.trials[name].is_null())
        for group, rivals in ((kin, 0), (others, len(others))):
            fits = {step: fit for step in group if (fit := self._fit(name, blank, step, rivals))}
            if fits:
                return max(fits, key=fits.__getitem__)
        return None

    def _tied(self, name: str, step: str) -> set[str] | None:
        """The algorithms that a setting's prefix names, unless its blanks say otherwise."""
        if step in self.numeric:
            return None
        if name.startswith(f"{step}__"):
            return {each for each in self.levels[step] if name.startswith(f"{step}__{each}__")} or None
        named = {each for each in self.levels[step] if _prefixed(name, each)}
        if not named or self.trials[name].has_nulls():
            filled = set(self.trials[step].filter(self.trials[name].is_not_null())) if named else set()
            return named if named and filled <= named else None
        # `lr_decay` or `max_depth` starts with an algorithm's name by accident, unless others do the same.
        return named if self._prefixes(step) > 1 or name.casefold().startswith(tuple(_long(named))) else None

    def _groups(self, step: str) -> list[int]:
        """The trials of each of a column's values, as bits, which makes comparing all pairs of columns quick."""
        if step not in self.groups:
            column = self.trials[step]
            self.groups[step] = [_bits(column.eq_missing(each)) for each in column.unique()]
        return self.groups[step]

    def _fit(self, name: str, blank: int, step: str, rivals: int) -> tuple[int, ...] | None:
        """How well a column's values explain a setting's blanks, or None if no better than chance.

        `rivals` is how many columns are tried as a new step, and 0 if this one is known to be a step.
        """
        groups = self._groups(step)
        empty = [each.bit_count() for each in groups if each & blank == each]
        explained, blanks, levels = sum(empty), blank.bit_count(), len(groups)
        numeric, whole = step in self.numeric, explained == blanks
        if not explained or (numeric and rivals and not whole):
            return None
        chance = (
            _log_ways(levels, len(empty)) + _log_ways(blanks, explained) - _log_ways(self.count, explained)
        )
        tolerated = (0.2 if not rivals or (whole and not numeric) else 0.02) / max(1, rivals / 5)
        sure = whole and (not rivals or ((self.log.exact or not numeric) and levels < self.count))
        if not sure and chance > math.log(tolerated):
            return None
        prefix = any(_prefixed(name, each) for each in self.levels[step])
        return (whole, prefix, not numeric, explained, -levels)

    def _algorithms(self, part: Part) -> pl.Series:
        choice = part.choice.fill_null("default" if self.log.exact else "None")
        if part.name in self.numeric:
            spelled = choice.unique()
            plain = typed(spelled).cast(pl.String).str.strip_suffix(".0").fill_null(spelled)
            return choice.replace_strict(spelled, plain)
        if not are_estimators(self.levels[part.name]):
            return choice
        searched: dict[str, list[str]] = {each: [] for each in choice.unique(maintain_order=True)}
        for name in part.owned:
            for each in choice.filter(self.log.settings[name].is_not_null()).unique():
                searched[each].append(name.removeprefix(f"{part.name}__"))
        return choice.replace_strict(algorithm_names(searched))

    def _place(self, loose: Sequence[str], parts: dict[str, Part]) -> None:
        """Give a step to the settings that depend on no choice."""
        loose = [name for name in loose if self._varies(name) or self.count == 1]
        for name in loose if self._is_factorial(loose, parts) else self._free_choices(loose, parts):
            if name not in self.never:
                parts[name] = Part(name, self.log.settings[name])
                parts[name].choice = self._algorithms(parts[name])
        loose = [name for name in loose if name not in parts]
        nests = sorted({name.rpartition("__")[0] for name in loose if "__" in name}, key=len)
        chosen, tuned = list(parts.values()), {name for name, part in parts.items() if part.owned}
        for name in loose:
            nest = next((each for each in nests if name.startswith(f"{each}__")), "")
            kin = [part for part in chosen if part.name.rpartition("__")[0] == nest or not nest]
            hosts = kin if len(kin) == 1 else [part for part in kin if part.name in tuned]
            if len(hosts) == 1:
                hosts[0].owned[name] = None
                continue
            step = nest or next(
                each for each in ("model", "settings", "other settings") if each not in self.trials
            )
            algorithm = self.log.estimators.get(nest) or step.rpartition("__")[2]
            parts.setdefault(step, Part(step, pl.repeat(algorithm, self.log.settings.height, eager=True)))
            parts[step].owned[name] = None

    def _free_choices(self, loose: Sequence[str], parts: dict[str, Part]) -> list[str]:
        """Beside a choice of algorithm, a choice among words that is made for every algorithm is a step too."""
        if self.given or self.log.parents or self.numeric.issuperset(parts):
            return []
        return [
            name
            for name in loose
            if "__" not in name
            and not self.trials[name].has_nulls()
            and all(
                each[:1].isalpha() and each.lower() not in ("true", "false") for each in self.levels[name]
            )
            and len(self.levels[name]) <= _MOST_NUMBERED
        ]

    def _is_factorial(self, loose: Sequence[str], parts: dict[str, Part]) -> bool:
        """Whether this is an experiment whose factors all have equal standing, so that each is a step."""
        return (
            self.log.factorial
            and not self.given
            and not any(part.owned for part in parts.values())
            and not any(values.is_continuous(self.trials[name]) for name in loose)
            and (bool(parts) or not self.numeric.issuperset(loose))
        )

    def _ordered(self, parts: list[Part]) -> list[Part]:
        """In the order given, the live pipeline's, or the columns' with the learner last."""
        columns, live = list(self.trials), list(self.log.estimators)

        def place(part: Part) -> tuple[int, ...]:
            outer = part.name.partition("__")[0]
            last = hints.is_learner(part.name, " ".join(part.choice.unique().head(_MOST_ALGORITHMS)))
            others = len(self.given) if last else -1
            return (
                self.given.index(part.name) if part.name in self.given else others if self.given else 0,
                live.index(outer) if outer in live else 0,
                0 if self.log.ordered else last,
                min(columns.index(name) for name in (part.name, *part.owned) if name in self.trials),
            )

        return sorted(parts, key=place)


def _prefixed(name: str, algorithm: str) -> bool:
    """Whether a setting's name starts with an algorithm's name or initials: `rf_depth`, `RandomForest`."""
    own, other = words(name), words(algorithm)
    spelled = {"".join(other), *(["".join(word[0] for word in other)] if len(other) > 1 else [])}
    return any(len(start) > 1 and start in spelled for start in accumulate(own[:-1]))


def _long(algorithms: set[str]) -> list[str]:
    return [
        f"{each.casefold()}{mark}"
        for each in algorithms
        for mark in "_./:"
        if len(each) > 2 and each != "max"
    ]


def _bits(mask: pl.Series) -> int:
    return int.from_bytes(bytes(mask.to_list()))


def _log_ways(count: int, chosen: int) -> float:
    return math.lgamma(count + 1) - math.lgamma(chosen + 1) - math.lgamma(count - chosen + 1)
