"""Works out a log's steps, and which algorithms each other setting belongs to."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate

import polars as pl

from pipequant.errors import PipequantError
from pipequant.importers.columns import words
from pipequant.importers.log import Log
from pipequant.importers.reprs import algorithm_names, are_estimators
from pipequant.table.cells import typed

MAX_SETTINGS = 1000
_MOST_ALGORITHMS, _MOST_NUMBERED = 100, 8
_LEARNER = re.compile(r"(?i)classif|regress|clf|estimator|learner|model|SV[CRM]")


@dataclass
class Part:
    """A step as the log shows it."""

    name: str
    choice: pl.Series
    """Each trial's algorithm."""
    owned: dict[str, set[str] | None] = field(default_factory=dict)
    """Its settings, each with the algorithms that a prefix ties it to, or None for wherever it is filled."""


class StepFinder:
    """Judges by the `usable` trials. Given `steps` are the only columns that choose an algorithm."""

    def __init__(
        self, log: Log, usable: pl.Series, steps: Sequence[str], hyperparameters: Sequence[str]
    ) -> None:
        self.log, self.given = log, list(steps)
        self.trials = {column.name: column for column in log.settings.filter(usable) if column.count()}
        if len(self.trials) > MAX_SETTINGS:
            raise PipequantError(
                f"The log has {len(self.trials):,} settings, and the limit is {MAX_SETTINGS:,}. "
                "Export only those that were searched."
            )
        self.levels = {
            name: column.drop_nulls().unique(maintain_order=True).head(_MOST_ALGORITHMS + 1).to_list()
            for name, column in self.trials.items()
        }
        self.numeric = {
            name for name, levels in self.levels.items() if typed(pl.Series(levels)).dtype.is_numeric()
        }
        self.eligible = [] if steps else [name for name in self.trials if name not in hyperparameters]
        self.candidates = list(filter(self._could_choose, self.eligible))
        self.groups: dict[str, list[int]] = {}

    def parts(self) -> list[Part]:
        """The steps, in order."""
        steps = self._steps()
        parts, loose = {name: Part(name, self.log.settings[name]) for name in steps}, []
        for name in (name for name in self.trials if name not in steps):
            if (owner := self._owner(name, steps)) in parts:
                parts[owner].owned[name] = self._tied(name, owner)
            elif self.trials[name].n_unique() > 1 or len(self.trials[name]) == 1:
                loose.append(name)
        if not self.log.parents and not self.numeric.issuperset(parts):
            parts |= {
                name: Part(name, self.log.settings[name]) for name in filter(self._is_free_choice, loose)
            }
        for part in parts.values():
            part.choice = self._algorithms(part)
        self._place([name for name in loose if name not in parts], parts)
        return sorted(parts.values(), key=self._position)

    def _steps(self) -> list[str]:
        """Those that are given or evident, and the columns on which other settings depend."""
        steps = [name for name in self.given if name in self.trials] or self._evident_steps()
        for name in self.trials:
            if name not in steps and (owner := self._owner(name, steps)) and owner not in steps:
                steps.append(owner)
        return steps

    def _could_choose(self, name: str) -> bool:
        """Whether a column has a few values, and no blank but for an algorithm None that prefixes show."""
        column = self.trials[name]
        most = _MOST_NUMBERED if name in self.numeric else _MOST_ALGORITHMS
        if column.n_unique() == 1 or len(self.levels[name]) > most:
            return False
        return not column.has_nulls() or not (
            self.log.exact or name in self.numeric or not self._prefixes(name)
        )

    def _evident_steps(self) -> list[str]:
        """Columns that hold estimators, have parameters nested under them, or whose values prefix others."""
        nests = {name.partition("__")[0] for name in self.trials if "__" in name}
        found = [
            name
            for name in self.eligible
            if name not in self.numeric
            and (name in nests or are_estimators(self.levels[name]) or self._prefixes(name) > 1)
        ]
        return [name for name in found if not any(name.startswith(f"{outer}__") for outer in found)]

    def _prefixes(self, step: str) -> int:
        """How many of a column's values start another setting's name."""
        others = [name for name in self.trials if name != step and "__" not in step]
        return sum(any(_prefixed(name, algorithm) for name in others) for algorithm in self.levels[step])

    def _owner(self, name: str, steps: Sequence[str]) -> str | None:
        """The step that a setting depends on; it may be a column not yet known as one."""
        if nested := [step for step in steps if name.startswith((f"{step}__", f"{step}:"))]:
            return max(nested, key=len)
        root, seen = name, {name}
        while (parent := self.log.parents.get(root)) and parent not in seen:
            root = parent
            seen.add(root)
        if root != name and root in (*steps, *self.candidates):
            return root
        tied = next((step for step in steps if self._tied(name, step)), None)
        return tied or self._explaining(name, steps)

    def _explaining(self, name: str, steps: Sequence[str]) -> str | None:
        """The column for some of whose values a setting is always blank. A new step must explain every blank."""
        if not self.trials[name].has_nulls():
            return None
        blank, nest, fits = _bits(self.trials[name].is_null()), name.rpartition("__")[0], {}
        for step in (*steps, *self.candidates):
            if step == name or (nest and step.rpartition("__")[0] != nest):
                continue
            groups = self._groups(step)
            unused = [group.bit_count() for group in groups if group & blank == group]
            is_whole = sum(unused) == blank.bit_count()
            # Where a blank may be None, a value of one trial proves nothing.
            is_proof = (
                is_whole and len(groups) < len(self.trials[name]) and (self.log.exact or max(unused) > 1)
            )
            if unused and (step in steps or is_proof):
                fits[step] = (step in steps, is_whole, step not in self.numeric, sum(unused), -len(groups))
        return max(fits, key=fits.__getitem__, default=None)

    def _groups(self, step: str) -> list[int]:
        """The trials of each of a column's values, as bits, which makes comparing all pairs of columns quick."""
        if step not in self.groups:
            column = self.trials[step]
            self.groups[step] = [_bits(column.eq_missing(value)) for value in column.unique()]
        return self.groups[step]

    def _tied(self, name: str, step: str) -> set[str] | None:
        """The algorithms that a setting's prefix names, unless its blanks say otherwise."""
        if name.startswith(f"{step}__"):
            return {level for level in self.levels[step] if name.startswith(f"{step}__{level}__")} or None
        named = {level for level in self.levels[step] if _prefixed(name, level)}
        if not named or step in self.numeric:
            return None
        if self.trials[name].has_nulls():
            return named if set(self.trials[step].filter(self.trials[name].is_not_null())) <= named else None
        # `lr_decay` starts with an algorithm's name by accident, unless others do the same.
        return named if self._prefixes(step) > 1 else None

    def _is_free_choice(self, name: str) -> bool:
        """Beside a choice of algorithm, a choice among words that is made for every algorithm is a step too."""
        levels = self.levels[name]
        is_words = all(level[:1].isalpha() and level.lower() not in ("true", "false") for level in levels)
        is_filled = name in self.candidates and not self.trials[name].has_nulls()
        return is_words and is_filled and "__" not in name and len(levels) <= _MOST_NUMBERED

    def _algorithms(self, part: Part) -> pl.Series:
        choice = part.choice.fill_null("default" if self.log.exact else "None")
        spelled = choice.unique(maintain_order=True)
        if part.name in self.numeric:
            plain = typed(spelled).cast(pl.String).str.strip_suffix(".0").fill_null(spelled)
            return choice.replace_strict(spelled, plain)
        if not are_estimators(self.levels[part.name]):
            return choice
        searched: dict[str, list[str]] = {algorithm: [] for algorithm in spelled}
        for name in part.owned:
            for algorithm in choice.filter(self.log.settings[name].is_not_null()).unique():
                searched[algorithm].append(name.removeprefix(f"{part.name}__"))
        return choice.replace_strict(algorithm_names(searched))

    def _place(self, loose: Sequence[str], parts: dict[str, Part]) -> None:
        """Give a step to the settings that depend on no choice."""
        nests = sorted({name.rpartition("__")[0] for name in loose if "__" in name}, key=len)
        tuned = {name: bool(part.owned) for name, part in parts.items()}
        spare = next(name for name in ("model", "settings", "other settings") if name not in self.trials)
        for name in loose:
            nest = next((nest for nest in nests if name.startswith(f"{nest}__")), "")
            kin = [step for step in tuned if nest in ("", step.rpartition("__")[0])]
            hosts = kin if len(kin) == 1 else list(filter(tuned.get, kin))
            step = hosts[0] if len(hosts) == 1 else nest or spare
            algorithm = self.log.estimators.get(nest) or step.rpartition("__")[2]
            parts.setdefault(step, Part(step, pl.repeat(algorithm, self.log.settings.height, eager=True)))
            parts[step].owned[name] = None

    def _position(self, part: Part) -> tuple[int, ...]:
        """The order given, the live pipeline's, or the columns' with the learner last."""
        outer, live, names = part.name.partition("__")[0], list(self.log.estimators), list(self.trials)
        is_learner = bool(
            _LEARNER.search(" ".join([part.name, *part.choice.unique().head(_MOST_ALGORITHMS)]))
        )
        others = len(self.given) if is_learner else -1
        return (
            self.given.index(part.name) if part.name in self.given else others if self.given else 0,
            live.index(outer) if outer in live else 0,
            is_learner and not self.log.is_sheet,
            min(names.index(name) for name in (part.name, *part.owned) if name in self.trials),
        )


def _prefixed(name: str, algorithm: str) -> bool:
    """Whether a setting's name starts with an algorithm's name or initials: `rf_depth`, `RandomForest`."""
    spelled = ("".join(words(algorithm)), "".join(word[0] for word in words(algorithm)))
    return any(len(start) > 1 and start in spelled for start in accumulate(words(name)[:-1]))


def _bits(mask: pl.Series) -> int:
    return int.from_bytes(bytes(mask.to_list()))
