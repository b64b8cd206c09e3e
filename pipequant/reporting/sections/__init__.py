"""The sections of a table's report. Each builder yields its section, unless the table has nothing for it."""

from pipequant.reporting.sections import (
    answer,
    choices,
    contribution,
    diagnosis,
    epochs,
    examples,
    leaderboard,
    methods,
    origin,
    pipeline,
    searchers,
)

SECTIONS = (
    answer.answer,
    choices.choices,
    pipeline.pipeline,
    contribution.contribution,
    leaderboard.leaderboard,
    examples.examples,
    epochs.epochs,
    diagnosis.diagnosis,
    contribution.propagation,
    searchers.searchers,
    methods.methods,
    origin.origin,
)
