"""The sections of a table's report. One without blocks is left out."""

from pipequant.reporting.sections import (
    answer,
    choices,
    contribution,
    diagnosis,
    epochs,
    examples,
    leaderboard,
    methods,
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
    methods.origin,
)
