"""Error contribution and propagation, at the three levels."""

from __future__ import annotations

from collections.abc import Callable

import polars as pl

from pipequant.analysis import contribution as analysis
from pipequant.analysis import wording
from pipequant.analysis.verdicts import MATTERS
from pipequant.reporting import drawings
from pipequant.reporting.blocks import PATH, Block, Figure, Section, Text, needs
from pipequant.reporting.subject import Subject

_CHOICES = {
    "algorithm": "leaving all of that algorithm's hyperparameters to chance",
    "hyperparameter": "picking that hyperparameter's value at random",
}
_MEAN = '.group_by("step", "algorithm", "hyperparameter", maintain_order=True).agg(pl.col(pl.Float64).mean())'
_ONE_STEP = "This needs two steps or more: with one, all error is direct."
_NO_NAIVE = (
    "This needs a naive algorithm in each step to compare with. "
    "Name them with --naive STEP=ALGORITHM, or set `naive = true` in the pipeline file."
)
_EC = "A part's error contribution (EC) is what choosing it at random would cost, with everything else tuned."
_DOUBT = (
    " For one dataset, a black line is its 95% interval, and noise passes the orange mark one time in twenty."
)
_NO_PATH = (
    "There is no figure for this pick. EC leaves out paths with a naive algorithm, and is not averaged over "
    "datasets whose scores differ in scale."
)


def contribution(subject: Subject) -> Section:
    table, figures = subject.table, subject.judged_ec
    judged = bool(figures["noise_floor"].count())
    blocks: list[Block] = []
    for level, rows in subject.by_level(figures).items():
        rows = rows.select(
            pl.col("^(dataset|path)$"),
            *("label", "ec", "coverage", "reason"),
            *(("ec_low", "ec_high", "noise_floor") if judged else ()),
            standing=pl.when(verdict=MATTERS)
            .then(pl.lit("matters"))
            .otherwise(pl.lit("not shown to matter")),
        )
        query, sql = _queries(subject, "ec", level, "'ec'")
        step, algorithm = wording.terms(table)
        choice = f"picking that {step}'s {algorithm} at random" if level == "step" else _CHOICES[level]
        blocks.append(
            Figure(
                f"ec_{level}s",
                f"EC of the {step if level == 'step' else level}s",
                f"A bar is the cost, in {table.metric}, of {choice}, with all else tuned.{_DOUBT if judged else ''}",
                query,
                rows.sort("ec", descending=True, nulls_last=True, maintain_order=True),
                drawings.contributions(table.metric, judged=judged),
                sql=sql,
                mean=_MEAN,
                wide=level == "step",
                empty=_NO_PATH,
            )
        )
    if not judged:
        blocks.append(needs("Intervals and the noise floor need scores on two folds or more."))
    if len(subject.paths) < len(subject.all_paths):
        listed = f"The list of paths has the best {len(subject.paths):,} of {len(subject.all_paths):,}."
        blocks.append(Text([f"{listed} For another, make the report with --path."]))
    notes = _notes(subject, figures, lambda rows: [_EC, *wording.scope_sentences(rows)])
    return Section("contribution", "Error contribution", blocks, notes)


def _notes(
    subject: Subject, figures: pl.DataFrame, say: Callable[[pl.DataFrame], list[str]]
) -> dict[str | None, list[Block]]:
    """For each pick, what `say` says of its steps' rows."""
    steps = figures.filter(level="step")
    notes: dict[str | None, list[Block]] = {
        str(name): [Text(say(rows))] for (name,), rows in steps.group_by("dataset")
    }
    if subject.with_mean(steps)["dataset"].has_nulls():
        notes[None] = [Text([*say(steps), f"Figures are means over {len(notes):,} datasets."])]
    return notes


def _queries(subject: Subject, name: str, level: str, columns: str) -> tuple[str, str]:
    """In Python and in SQL, for the picked path."""
    keyword, condition = ("", "") if level == "step" else (f", path={PATH}", f" AND path = {PATH}")
    return (
        f"pq.{name}(table, level={level!r}{keyword}, seed={subject.options['seed']})",
        f"SELECT step, algorithm, hyperparameter, avg(COLUMNS([{columns}]))\nFROM {name}('results')\n"
        f"WHERE level = '{level}'{condition}\nGROUP BY ALL",
    )


def propagation(subject: Subject) -> Section:
    table, title = subject.table, "Propagation"
    if len(table.steps) == 1 or not table.naive:
        return Section("propagation", title, [needs(_ONE_STEP if len(table.steps) == 1 else _NO_NAIVE)])
    figures = subject.shown(
        analysis.propagation(table, level=None if subject.paths else "step", uncertainty=False)
    )
    blocks: list[Block] = [_split(subject, level, rows) for level, rows in subject.by_level(figures).items()]
    return Section("propagation", title, blocks, _notes(subject, figures, wording.propagation_sentences))


def _split(subject: Subject, level: str, rows: pl.DataFrame) -> Figure:
    query, sql = _queries(subject, "propagation", level, "'e_direct', 'e_propagation', 'gamma'")
    label = pl.when("outside_model").then(pl.col("label") + " *").otherwise("label")
    parts = [
        rows.select(
            pl.col("^(dataset|path)$"),
            *("reason", "gamma", "delta_e1", "delta_e2", "delta_e3"),
            label=label,
            part=pl.lit(part),
            value=column,
            low=f"{column}_low",
            high=f"{column}_high",
        )
        for part, column in (("direct", "e_direct"), ("propagated", "e_propagation"))
    ]
    reading = f"The two bars add up to the EC. Direct error arises in the {level} itself, and later steps add the rest."
    if rows["e_direct_low"].count():
        reading += " For one dataset, lines are 95% intervals."
    if rows["outside_model"].any():
        reading += (
            " At a star, gamma or ΔE3 is negative and the model does not hold, so don't rely on that split."
        )
    return Figure(
        f"propagation_{level}s",
        f"Direct and propagated error of the {level}s",
        reading,
        query,
        pl.concat(parts),
        drawings.split(subject.table.metric),
        sql=sql,
        mean=_MEAN,
        wide=level == "step",
    )
