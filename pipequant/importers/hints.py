"""What a column's name suggests. A hint can stop an import and order its advice; it never settles a role."""

from __future__ import annotations

import re
from collections.abc import Iterable

from pipequant.importers.columns import words
from pipequant.table.direction import higher_is_better

_ROLES = {
    "fold": "example fold instance item iteration participant patient qid query question rep repeat repetition "
    "replica replicate replication restart rng run seed split subject topic trial",
    "dataset": "bench benchmark class collection corpus data dataset domain env environment hospital lang language "
    "problem scenario site subset task",
    "fidelity": "checkpoint ckpt epoch fidelity iter round step",
    "long": "measure metric statistic variable",
    "label": "comment comments date description id name note notes remark remarks time timestamp url",
    "summary": "average avg max mean median min overall rank sd std total",
}
_FILLERS = {
    "cv",
    "global",
    "id",
    "idx",
    "index",
    "name",
    "no",
    "nr",
    "num",
    "number",
    "random",
    "set",
    "test",
}
_SETTING = re.compile(
    r"alpha|batch|beta|criterion|decay|degree|depth|dim|drop|gamma|head|lambda|layer|loss|size|width"
)
_COUNTS = (("n",), ("num",), ("k",), ("c",), ("lr",), ("max",), ("min",), ("top",))
_DATASETS = re.compile(r"(?i)adult|cifar|coco|cola|imagenet|imdb|iris|mnist|mnli|mrpc|squad|sst|svhn|wine")
_LEARNER = re.compile(r"(?i)classif|regress|clf|estimator|learner|model|SV[CRM]")


def role(name: str) -> str | None:
    """The key of `_ROLES` that the name suggests. For folds and datasets its last word is enough."""
    found = [each for each in words(name) if each not in _FILLERS] or list(words(name)[-1:])
    if not found or (len(found) > 1 and (found[0],) in _COUNTS):
        return None
    if found[0] == "best":
        return "summary"
    roles = _ROLES if len(found) == 1 else ("fold", "dataset")
    return next((each for each in roles if found[-1] in _ROLES[each].split()), None)


def are_datasets(values: Iterable[str]) -> bool:
    return sum(bool(_DATASETS.match(each)) for each in values) > 1


def is_setting(name: str) -> bool:
    return bool(_SETTING.search(name.casefold())) or words(name)[:1] in _COUNTS


def is_label(name: str) -> bool:
    return role(name) in ("label", "fold") or words(name)[-1:] == ("id",)


def is_method(name: str) -> bool:
    return bool(_LEARNER.search(name) or re.search("(?i)algo|arch|backbone|encoder|llm|method|system", name))


def is_learner(step: str, algorithms: str) -> bool:
    return bool(_LEARNER.search(f"{step} {algorithms}"))


def likely_higher(metric: str) -> bool:
    """Which direction to offer first."""
    known = [each for each in map(higher_is_better, words(metric)) if each is not None]
    return known[-1] if known else not re.search("(?i)cost|time|err|dist|regret", metric)
