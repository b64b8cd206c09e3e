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
    contribution.propagation,
    leaderboard.leaderboard,
    examples.examples,
    epochs.epochs,
    diagnosis.diagnosis,
    searchers.searchers,
    methods.methods,
    methods.origin,
)
_WITHOUT_FIGURES = (answer.answer, leaderboard.leaderboard, methods.methods, methods.origin)
WITH_FIGURES = [build for build in SECTIONS if build not in _WITHOUT_FIGURES]
