"""Components by their columns' names, and by the shorter names that people use."""

from __future__ import annotations

from pipequant.errors import PipequantError, unknown
from pipequant.table.table import Table

SEPARATOR = " + "


def short_name(column: str) -> str:
    """`svm.C` for `learner__svm__C`; a step's name stays as it is."""
    return ".".join(column.split("__", 2)[1:]) or column


def full_name(table: Table, name: str, path: str | None) -> str:
    """The column that `learner`, `learner__svm__C`, `svm.C` or plain `C` stands for."""
    columns = table.configuration_columns if path is None else table.space.searched(path).columns
    for spelled in (str, short_name, lambda column: column.split("__", 2)[-1]):
        found = [column for column in columns if spelled(column) == name]
        if len(found) > 1:
            raise PipequantError(f"{name!r} could be {' or '.join(found)}. Name one in full.")
        if found:
            return found[0]
    raise unknown("component", name, map(short_name, columns))
