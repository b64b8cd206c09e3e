"""Helpers for the tests of `pipequant import`."""

import pipequant as pq


def imported(folder, text, **options):
    file = folder / "log.csv"
    file.write_text(text.lstrip("\n"), encoding="utf-8")
    return pq.import_results(file, **options)


def shape(table):
    """Step -> algorithm -> hyperparameter -> values."""
    return {
        step.name: {
            each.name: {one.name: one.values for one in each.hyperparameters} for each in step.algorithms
        }
        for step in table.space.steps
    }


def outline(table):
    """Step -> algorithm -> the names of its hyperparameters."""
    return {step: {name: set(own) for name, own in found.items()} for step, found in shape(table).items()}


def said(table):
    return "\n".join(table.metadata.origin.summary)


def ec(table):
    """(step, algorithm, hyperparameter) -> EC, for tables in which that names one row."""
    rows = pq.ec(table, uncertainty=False)
    return {row[:3]: row[3] for row in rows["step", "algorithm", "hyperparameter", "ec"].rows()}
