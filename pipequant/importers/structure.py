"""Works out a log's steps, and which of them each other setting belongs to."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import polars as pl

from pipequant.errors import PipequantError
from pipequant.importers.log import Log
from pipequant.importers.reprs import algorithm_names, are_estimators
from pipequant.table.cells import typed

MAX_SETTINGS = 1000
_MOST_ALGORITHMS, _MOST_NUMBERED = 100, 8
_LEARNER = re.compile(r"(?i)classif|regress|clf|estimator|learner|model|SV[CRM]")


@dataclass
class Part:
    """A step as the log shows it: each trial's algorithm, and the step's settings."""

    name: str
    choice: pl.Series
    owned: list[str] = field(default_factory=list)


class StepFinder:
    """Given `steps`, or else the parents of declared conditions, are the only columns that choose an algorithm."""

    def __init__(self, log: Log, steps: Sequence[str], hyperparameters: Sequence[str]) -> None:
        self.log, self.given = log, list(steps)
        self.settings = {column.name: column for column in log.settings if column.count()}
        if len(self.settings) > MAX_SETTINGS:
            raise PipequantError(
                f"The log has {len(self.settings):,} settings, and the limit is {MAX_SETTINGS:,}. "
                "Export only those that were searched."
            )
        self.levels = {
            name: column.drop_nulls().unique(maintain_order=True).head(_MOST_ALGORITHMS + 1).to_list()
            for name, column in self.settings.items()
        }
        self.numeric = {
            name for name in self.levels if typed(pl.Series(self.levels[name])).dtype.is_numeric()
        }
        free = set() if steps else set(log.parents or self.settings) - set(hyperparameters)
        self.eligible = [name for name in self.settings if name in free]
        self.candidates = [name for name in self.eligible if self._could_choose(name)]
        self.groups: dict[str, list[int]] = {}

    def parts(self) -> list[Part]:
        """In order: those that are given or evident, and the columns on which other settings depend."""
        steps = [name for name in self.given if name in self.settings] or self._evident_steps()
        for name in self.settings:
            if name not in steps and (owner := self._owner(name, steps)) and owner not in steps:
                steps.append(owner)
        parts, loose = {name: Part(name, self.settings[name]) for name in steps}, []
        for name in (name for name in self.settings if name not in steps):
            if (owner := self._owner(name, steps)) in steps:
                parts[owner].owned.append(name)
            elif self.settings[name].n_unique() > 1 or self.log.settings.height == 1:
                loose.append(name)
        for part in parts.values():
            part.choice = self._algorithms(part)
        self._place(loose, parts)
        if not parts:
            raise PipequantError(
                "No setting varies between the finished trials, so there is nothing to compare. "
                "If a column was taken for a result or a label, name it with --step or --hyperparameter."
            )
        return sorted(parts.values(), key=self._position)

    def _could_choose(self, name: str) -> bool:
        """Whether a column has a few values and no blank, or one word beside blanks that may be None."""
        count, is_numeric = len(self.levels[name]), name in self.numeric
        if self.settings[name].has_nulls():
            return count == 1 and not (self.log.exact or is_numeric)
        return 1 < count <= (_MOST_NUMBERED if is_numeric else _MOST_ALGORITHMS)

    def _evident_steps(self) -> list[str]:
        """Columns that hold estimators, or have parameters nested under them."""
        nests = {name.partition("__")[0] for name in self.settings if "__" in name} - self.numeric
        found = [name for name in self.eligible if name in nests or are_estimators(self.levels[name])]
        return [name for name in found if not any(name.startswith(f"{outer}__") for outer in found)]

    def _owner(self, name: str, steps: Sequence[str]) -> str | None:
        """The step that a setting is nested under, or for some of whose values it is always blank.

        It may be a column not yet known as a step, which must then explain every blank.
        """
        if nested := [step for step in steps if name.startswith(f"{step}__")]:
            return max(nested, key=len)
        if not self.settings[name].has_nulls():
            return None
        blank, nest, fits = _bits(self.settings[name].is_null()), name.rpartition("__")[0], {}
        for step in (*steps, *self.candidates):
            if step == name or nest not in ("", step.rpartition("__")[0]):
                continue
            column = self.settings[step]
            if step not in self.groups:
                self.groups[step] = [_bits(column.eq_missing(value)) for value in column.unique()]
            groups = self.groups[step]
            unused = [group.bit_count() for group in groups if group & blank == group]
            is_whole = sum(unused) == blank.bit_count()
            # Where a blank may be None, a value of one trial proves nothing.
            is_proof = is_whole and len(groups) < len(column) and (self.log.exact or max(unused) > 1)
            if unused and (step in steps or is_proof):
                looks = (not column.has_nulls(), step not in self.numeric)
                fits[step] = (is_whole, step in steps, looks, sum(unused), -len(groups))
        return max(fits, key=fits.__getitem__, default=None)

    def _algorithms(self, part: Part) -> pl.Series:
        choice = part.choice.fill_null("default" if self.log.exact else "None")
        spelled = choice.unique(maintain_order=True)
        if part.name in self.numeric:
            plain = typed(spelled).cast(pl.String).str.strip_suffix(".0").fill_null(spelled)
            return choice.replace_strict(spelled, plain)
        if not are_estimators(self.levels[part.name]):
            return choice
        users = {name: set(choice.filter(self.settings[name].is_not_null()).unique()) for name in part.owned}
        searched = {
            algorithm: [name.removeprefix(f"{part.name}__") for name in users if algorithm in users[name]]
            for algorithm in spelled
        }
        return choice.replace_strict(algorithm_names(searched))

    def _place(self, loose: Sequence[str], parts: dict[str, Part]) -> None:
        """Give a step to the settings that depend on no choice."""
        nests = sorted({name.rpartition("__")[0] for name in loose if "__" in name}, key=len)
        tuned = {name: bool(part.owned) for name, part in parts.items()}
        spare = next(name for name in ("model", "settings", "other settings") if name not in self.settings)
        for name in loose:
            nest = next((nest for nest in nests if name.startswith(f"{nest}__")), "")
            kin = [step for step in tuned if nest in ("", step.rpartition("__")[0])]
            hosts = kin if len(kin) == 1 else list(filter(tuned.get, kin))
            step = hosts[0] if len(hosts) == 1 else nest or spare
            algorithm = self.log.estimators.get(nest) or step.rpartition("__")[2]
            choice = pl.repeat(algorithm, self.log.settings.height, eager=True)
            parts.setdefault(step, Part(step, choice)).owned.append(name)

    def _position(self, part: Part) -> tuple[int, ...]:
        """The order given, the live pipeline's, or the columns' with the learner last."""
        outer, live, names = part.name.partition("__")[0], list(self.log.estimators), list(self.settings)
        is_learner = bool(
            _LEARNER.search(" ".join([part.name, *part.choice.unique().head(_MOST_ALGORITHMS)]))
        )
        others = len(self.given) if is_learner else -1
        return (
            self.given.index(part.name) if part.name in self.given else others if self.given else 0,
            live.index(outer) if outer in live else 0,
            is_learner and not self.log.is_sheet,
            min(names.index(name) for name in (part.name, *part.owned) if name in self.settings),
        )


def _bits(mask: pl.Series) -> int:
    """A set of trials as bits, which makes comparing all pairs of columns quick."""
    return int.from_bytes(bytes(mask.to_list()))
