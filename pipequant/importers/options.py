"""The options that settle what a log leaves open."""

import re
from collections.abc import Mapping, Sequence
from typing import Literal, TypedDict

from pipequant.table.metadata import FoldKind


class ImportOptions(TypedDict, total=False):
    """The keywords of `import_results`, which documents them."""

    metric: str | None
    maximize: bool | None
    steps: Sequence[str] | None
    hyperparameters: Sequence[str] | None
    ignore: Sequence[str] | None
    naive: Mapping[str, str] | None
    fold: str | Sequence[str] | None
    fold_kind: FoldKind | None
    dataset: str | Sequence[str] | None
    wide: str | None
    long: str | None
    fidelity: str | bool | None
    budget: str | float | None
    repeats: Literal["mean", "best", "last", "folds"] | None
    bins: int | None
    study: str | None
    sheet: str | None
    name: str | None
    unpickle: bool | None


def listed(names: str | Sequence[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())


def budget_option(options: ImportOptions) -> tuple[str, str]:
    """The column and the value in `[COLUMN=]VALUE` or `COLUMN`, each empty if not given."""
    given = options.get("budget")
    column, _, value = ("" if given is None else str(given)).rpartition("=")
    return (column, value) if column or re.fullmatch(r"all|[\d.e+-]*", value) else (value, "")


def given_roles(options: ImportOptions) -> list[tuple[str, str]]:
    """Each column that the options declare to be no result, with its role."""
    fidelity = options.get("fidelity")
    named = {
        "step": options.get("steps"),
        "hyperparameter": options.get("hyperparameters"),
        "fold": options.get("fold"),
        "dataset": options.get("dataset"),
        "budget": fidelity if isinstance(fidelity, str) else budget_option(options)[0] or None,
        "ignored": options.get("ignore"),
    }
    return [(name, role) for role, names in named.items() for name in listed(names)]
