"""The frames that analyses return."""

from __future__ import annotations

import polars as pl

COMPONENT = ("level", "path", "step", "algorithm", "hyperparameter")
"""With `dataset`, the key of a row of figures."""

_MAIN = (
    *("dataset", "searcher", "run", "slice", "fidelity", "path", "step", "algorithm", "hyperparameter"),
    *("measure", "component", "value", "share"),
    *("ec", "ec_low", "ec_high", "delta_e1", "e_direct", "e_propagation", "gamma", "verdict"),
)


class Figures(pl.DataFrame):
    """A polars frame that prints its main columns, where polars would print only the first and last few."""

    def __str__(self) -> str:
        main = [each.name for each in self if each.name in _MAIN and each.count()]
        if not main:
            return super().__str__()
        with pl.Config(tbl_cols=-1, tbl_width_chars=160):
            shown = str(pl.DataFrame(self.select(main)))
        return f"{shown}\nFurther columns: {', '.join(name for name in self.columns if name not in main)}"
