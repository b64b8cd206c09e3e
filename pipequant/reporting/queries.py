"""The code that opens a report's table again, for the reader to paste."""

from __future__ import annotations

import shlex
from typing import Any

from pipequant.reporting.subject import Subject

PATH = "⟨path⟩"
"""In a figure's query, this stands for the picked path."""
VIEW = "⟨view⟩"
"""And this for what the figure's own picker names."""
MEAN = '.group_by("step", "algorithm", "hyperparameter", maintain_order=True).agg(pl.col(pl.Float64).mean())'


def path_literals(path: str) -> dict[str, str]:
    return {"python": repr(path), "sql": "'" + path.replace("'", "''") + "'"}


def openings(subject: Subject, dataset: str | list[str] | None) -> dict[str, str]:
    """The lines that stand ahead of a query, in Python and in SQL."""
    options: dict[str, Any] = {**subject.table.options}
    options |= {"metric": subject.table.metric} if "metric" in options else {}
    options |= {"dataset": dataset} if subject.several and dataset is not None else {}
    words = ["pipequant", "sql", subject.name]
    for name, value in options.items():
        if name == "maximize":
            words.append("--maximize" if value else "--minimize")
            continue
        values = (
            map("=".join, value.items()) if name == "naive" else value if isinstance(value, list) else [value]
        )
        words += (f"--{name}={each}" for each in values)
    keywords = "".join(f", {name}={value!r}" for name, value in options.items())
    return {
        "python": f"import pipequant as pq, polars as pl\ntable = pq.open_table({subject.name!r}{keywords})",
        "sql": "\n-- ".join(f"-- {shlex.join(words)} QUERY".splitlines()),
    }
