"""Does the first item of advice beat chance? `python -m benchmarks.advice [tuning]`, by look-up on the suite.

Each case hides a random part of one dataset's grid: up to four of the five learners, and of each range that has
three values or more its low end, its high end, both, neither, or all but one value. The first item that the grid can
answer is applied by showing what was hidden there. Its gain is the fall in the logarithm of the test loss of the
best configuration by validation loss.

Beside it stand as many configurations from hidden learners and ends taken at random (`random_extension`), and as
many drawn singly from all that is hidden (`random_search`). Where the advice is that nothing will help, these are
the gains from one hidden part and from all of them.
"""

import json
import sys
from dataclasses import replace

import numpy as np
import polars as pl

import pipequant as pq
from pipequant.analysis.learners import stored_classes
from pipequant.space import Space, Step, column_name
from pipequant.studies.diagnosing.advice import WORTHWHILE
from pipequant.studies.diagnosing.extensions import extensions

CASES, DRAWS = 60, 15


def narrowed(space, random):
    last = space.steps[-1]
    regular = [each for each in last.algorithms if not each.naive]
    kept = [regular[at] for at in random.permutation(len(regular))[: random.integers(1, len(regular) + 1)]]

    def cut(hyperparameter):
        values = hyperparameter.values
        if len(values) < 3 or not hyperparameter.numbers:
            return hyperparameter
        half, single = (len(values) + 1) // 2, random.integers(len(values))
        ways = [values, values[:half], values[-half:], values[1:-1], values[single : single + 1]]
        return replace(hyperparameter, values=ways[random.integers(len(ways))])

    kept = [replace(each, hyperparameters=tuple(map(cut, each.hyperparameters))) for each in kept]
    return Space((*space.steps[:-1], Step(last.name, tuple(kept))))


def parts(columns, full, shown):
    """Which configurations are visible, and those that each hidden learner or end of a range would add."""
    step, visible, hidden = shown.steps[-1].name, False, {}
    for algorithm in full.steps[-1].algorithms:
        own = columns[step] == algorithm.name
        if algorithm.name not in [each.name for each in shown.steps[-1].algorithms]:
            hidden |= {} if algorithm.naive else {(algorithm.name, None, 0): own}
            continue
        ranges = shown.steps[-1].algorithm(algorithm.name).hyperparameters
        values = {each.name: columns[column_name(step, algorithm.name, each.name)] for each in ranges}
        inside = {each.name: np.isin(values[each.name], each.values) for each in ranges}
        visible |= own & np.all(list(inside.values()), axis=0)
        for each in (each for each in ranges if each.numbers):
            others = own & np.all([own, *(v for name, v in inside.items() if name != each.name)], axis=0)
            hidden[algorithm.name, each.name, -1] = others & (values[each.name] < min(each.values))
            hidden[algorithm.name, each.name, 1] = others & (values[each.name] > max(each.values))
    return visible, {name: rows for name, rows in hidden.items() if rows.any()}


def added_by(item, shown, hidden):
    side = 0
    if item.action == "extend range":
        tried = shown.hyperparameters[column_name(item.step, item.algorithm, item.hyperparameter)].values
        side = 1 if item.values[0] > max(tried) else -1
    return hidden.get((item.algorithm, item.hyperparameter, side))


def cases(table, dataset, errors, random):
    columns = {name: errors[name].to_numpy() for name in errors.columns}
    classes, task = stored_classes(table.metadata.pipeline), table.metadata.facts(dataset).task

    def test_loss(rows):
        return np.log(columns["test_loss"][rows][columns["error"][rows].argmin()])

    for _ in range(CASES):
        shown = narrowed(table.space, random)
        visible, hidden = parts(columns, table.space, shown)
        if not hidden:
            continue
        items = extensions(errors.filter(visible), shown, classes, columns["error"][visible].min(), task)
        answers = ((each, added_by(each, shown, hidden)) for each in items if each.gain >= WORTHWHILE)
        first, rows = next((each for each in answers if each[1] is not None), (None, None))
        kept, choices = np.flatnonzero(visible), [np.flatnonzero(each) for each in hidden.values()]
        row, count = {"dataset": dataset, "action": first.action if first else "nothing"}, None
        if first:
            row["advice"], count = test_loss(kept) - test_loss(visible | rows), rows.sum()
        gains = []
        for _ in range(DRAWS):
            order = [random.permutation(choices[at]) for at in random.permutation(len(choices))]
            drawn = (
                np.concatenate(order)[: count or len(order[0])],
                random.permutation(np.concatenate(order))[:count],
            )
            gains.append([test_loss(kept) - test_loss(np.append(kept, each)) for each in drawn])
        yield row | dict(zip(("random_extension", "random_search"), np.mean(gains, axis=0), strict=True))


def results(half):
    random, rows = np.random.default_rng(0), []
    for name in ("suite-classification", "suite-regression"):
        table = pq.open_table(name)
        errors = table.errors("test_loss")
        for dataset in table.datasets[half::2]:
            rows += cases(table, dataset, errors.filter(dataset=dataset), random)
    return pl.DataFrame(rows, infer_schema_length=None)


def show(found):
    groups = {("any",): found.drop_nulls("advice")} | found.sort("action").partition_by(
        "action", as_dict=True
    )
    for (action,), rows in groups.items():
        means = rows.select(pl.mean("advice", "random_extension", "random_search")).row(0, named=True)
        leads = rows.group_by("dataset").agg((pl.col("advice") - pl.col("random_extension")).mean())["advice"]
        means["standard_error_of_lead"] = leads.std() and leads.std() / len(leads) ** 0.5
        print(
            json.dumps(
                {"first item": action, "cases": len(rows)} | {k: v and round(v, 4) for k, v in means.items()}
            )
        )


if __name__ == "__main__":
    show(results(half=int("tuning" not in sys.argv)))
