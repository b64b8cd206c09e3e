"""Components by their columns' names, and by the shorter names that people use."""

from __future__ import annotations

from pipequant.errors import PipequantError, unknown
from pipequant.space import columns_named, short_name
from pipequant.table.table import Table

SEPARATOR = " + "


def full_name(table: Table, name: str, path: str | None) -> str:
    """The column that `learner`, `learner__svm__C`, `svm.C` or plain `C` stands for."""
    columns = table.configuration_columns if path is None else table.space.searched(path).columns
    found = columns_named(columns, name)
    if len(found) > 1:
        raise PipequantError(f"{name!r} could be {' or '.join(found)}. Name one in full.")
    if not found:
        raise unknown("component", name, map(short_name, columns))
    return found[0]
