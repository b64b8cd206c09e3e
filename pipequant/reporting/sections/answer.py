"""What a report opens with, for each dataset: how good the best is, what matters, and what to do next."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from pipequant.analysis import wording
from pipequant.analysis.summary import Summary, summary
from pipequant.reporting.blocks import Block, Section, Text
from pipequant.reporting.subject import Subject


def answer(subject: Subject) -> Section:
    answers = {name: list(_blocks(_summary(subject, name))) for name in subject.scopes}
    return Section("answer", "The answer", by_dataset=answers)


def _summary(subject: Subject, dataset: str | None) -> Summary:
    figures = subject.judged_ec.filter(True if dataset is None else pl.col("dataset") == dataset)
    if dataset is not None and dataset not in subject.detailed:
        best = [f"The best path is {path}." for path in subject.winners.filter(dataset=dataset)["path"]]
        more = "For the best score and for advice, make the report with --dataset."
        return Summary([], best, [], wording.ranking_sentences(figures), [more])
    found = summary(subject.table if dataset is None else subject.detailed[dataset], figures)
    if subject.data is not None and dataset in subject.diagnoses:
        return replace(found, next=[subject.diagnoses[dataset].advice["advice"][0]])
    return found


def _blocks(found: Summary) -> Iterator[Block]:
    if found.first:
        yield Text(found.first, style="first")
    for label, sentences in found.paragraphs.items():
        yield Text(sentences, label, "points" if sentences is found.take and len(sentences) > 1 else "answer")
