"""The frames that analyses return."""

from __future__ import annotations

import re
from functools import partialmethod
from typing import Any

import polars as pl

COMPONENT = ("level", "path", "step", "algorithm", "hyperparameter")
KEY = ["dataset", *COMPONENT]
"""The key of a row of figures."""

_FEW = 8
"""polars prints this many columns, and of more only the first and last four."""
_DETAIL = re.compile(
    r"level|coverage|noise_floor|ec_all|ec_seen|choices|configurations?|failed|reason|examples|differs|size|before|"
    r"after|siblings|basis|front|cheapest|outside_model|delta_e[23]|e_\w+_(opt|naive)|"
    r"(delta_e\d|e_direct|e_propagation|gamma)_(low|high)|.+__.+__.+"
)


class Figures(pl.DataFrame):
    """A polars frame that prints its main columns, where polars would print only the first and last few."""

    def __str__(self) -> str:
        main = [column.name for column in self if column.count() and not _DETAIL.fullmatch(column.name)]
        if self.width <= _FEW or not main:
            return super().__str__()
        with pl.Config(tbl_cols=-1, tbl_width_chars=160, fmt_str_lengths=100):
            shown = str(pl.DataFrame(self[main]))
        further = [name for name in self.columns if name not in main]
        return f"{shown}\nFurther columns: {', '.join(further)}" if further else shown

    def _kept(self, method: str, /, *arguments: Any, **keywords: Any) -> Figures:
        return Figures(getattr(super(), method)(*arguments, **keywords))


# polars gives a plain frame from these, also for a subclass.
for _name in ("drop", "drop_nulls", "filter", "rename", "select", "sort", "top_k", "unique", "with_columns"):
    setattr(Figures, _name, partialmethod(Figures._kept, _name))
