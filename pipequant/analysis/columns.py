"""What the stored importance of a table's columns says."""

from __future__ import annotations

from pipequant.table.metadata import DatasetFacts

_NEARLY_ALL = 0.9
_LEAST_R2, _SUSPECT_R2 = 0.2, 0.9


def carriers(facts: DatasetFacts) -> list[str]:
    """The one or two columns, of more, that hold nearly all of the importance, less those that the user vouched for."""
    if facts.importance is None or facts.importance.r2 < _LEAST_R2:
        return []
    names, falls = (
        list(facts.importance.columns),
        [max(fall, 0) for fall in facts.importance.columns.values()],
    )
    for count in (1, 2):
        if count < len(names) and sum(falls[:count]) > _NEARLY_ALL * sum(falls):
            return [name for name in names[:count] if name not in facts.keep]
    return []


def carrier_sentences(facts: DatasetFacts) -> list[str]:
    if not (names := carriers(facts)):
        return []
    listed, options = " and ".join(map(repr, names)), " ".join(f"--drop {name!r}" for name in names)
    return [
        f"Nearly all of the score rests on {listed}. If that won't be known when you predict, the score is an "
        f"illusion: run the grid again with {options}."
    ]


def may_leak(facts: DatasetFacts) -> bool:
    """Whether those columns all but give the target."""
    return facts.importance is not None and facts.importance.r2 >= _SUSPECT_R2 and bool(carriers(facts))
