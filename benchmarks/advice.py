"""Does the first item of advice beat chance? By look-up, on the suite and on the tables of `advice_tables`.

    python -m benchmarks.advice FOLDER              on the datasets that are held out
    python -m benchmarks.advice FOLDER --tuning     on the others, from which the rule's order and limits come

Each case hides a random part of one dataset's grid: up to four of the five learners, and of each range that has
three values or more its low end, its high end, both, neither, or all but one value. The cases called `no scaler`
also hide every algorithm before the learner. The first item that the table can answer is applied by showing the
hidden configurations nearest to it. Its gain is the fall in the logarithm of the test loss of the best
configuration by validation loss.

Beside it stand as many configurations from hidden algorithms and ends taken at random (`random_extension`), and as
many drawn singly from all of those (`random_search`). `with data` is the advice that first fits each learner after
the best configuration's earlier steps; those fits count as its cost too. `all_items` applies the whole list.
"""

import argparse
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

import pipequant as pq
from benchmarks import advice_tables
from data.suite import rebuild
from pipequant.analysis.advice.extensions import MOST_ADVISED, Tried, advised, new_learners
from pipequant.space import Space, Step, column_name

CASES, CASES_WITHOUT_SCALER, DRAWS = 60, 20, 15
LITTLE = 0.02
"""That nothing will help is right if all that is hidden takes less than this share off the test loss."""


def narrowed(space, random, scaled):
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
    earlier = [Step(s.name, tuple(e for e in s.algorithms if scaled or e.naive)) for s in space.steps[:-1]]
    return Space((*earlier, Step(last.name, tuple(kept))))


class Case:
    """One dataset's grid with a part hidden. Sets of configurations are masks."""

    def __init__(self, table, dataset, columns, features, shown):
        self.columns, self.features, self.facts = columns, features, table.metadata.facts(dataset)
        self.inside = {
            name: np.isin(columns[name], each.values) for name, each in shown.hyperparameters.items()
        }
        self.steps = {step.name: self._shown(step) for step in shown.steps}
        self.visible = np.all(list(self.steps.values()), axis=0)
        self.parts = dict(self._parts(table.space, shown))
        errors = columns["error"]
        self.best = np.flatnonzero(self.visible)[errors[self.visible].argmin()]
        named = [(name, value) for name, each in shown.hyperparameters.items() for value in each.values]
        gaps = {key: self.gap(self.visible & (columns[key[0]] == key[1])) for key in named}
        room = np.log(self.facts.constant["loss"] / errors[self.best])
        self.tried = Tried(shown, table.metadata.pipeline, self.facts, gaps, room)

    def _own(self, step, algorithm, but=None):
        masks = [self.inside[name] for name in step.columns(algorithm) if name != but]
        return np.all([self.columns[step.name] == algorithm.name, *masks], axis=0)

    def _shown(self, step):
        return np.any([self._own(step, each) for each in step.algorithms], axis=0)

    def _others(self, *steps):
        return np.all(
            [np.ones_like(self.visible), *(v for k, v in self.steps.items() if k not in steps)], axis=0
        )

    def _parts(self, full, shown):
        """What each hidden algorithm or end of a range would add."""
        for step, whole in zip(shown.steps, full.steps, strict=True):
            for each in whole.algorithms:
                if not each.naive and each.name not in [kept.name for kept in step.algorithms]:
                    yield (
                        (step.name, each.name),
                        self._others(step.name) & (self.columns[step.name] == each.name),
                    )
            for algorithm in step.algorithms:
                for name, each in step.columns(algorithm).items():
                    own, values = (
                        self._others(step.name) & self._own(step, algorithm, name),
                        self.columns[name],
                    )
                    ends = (values < min(each.values), values > max(each.values)) if each.numbers else ()
                    yield from (
                        ((name, side), own & end) for side, end in enumerate(ends) if (own & end).any()
                    )

    def gap(self, rows):
        return np.log(self.columns["error"][rows].min() / self.columns["error"][self.best])

    def gain(self, rows):
        """On the test rows, from adding these configurations."""
        rows = np.append(self.best, np.flatnonzero(rows) if rows.dtype == bool else rows)
        losses = self.columns["test_loss"]
        return np.log(losses[self.best] / losses[rows[self.columns["error"][rows].argmin()]])

    def by_chance(self, count, random):
        """The mean gains of a random extension and of a random search, each of this many configurations."""
        choices, gains = [np.flatnonzero(each) for each in self.parts.values()], []
        for _ in range(DRAWS):
            order = np.concatenate(
                [random.permutation(choices[at]) for at in random.permutation(len(choices))]
            )
            gains.append([self.gain(order[:count]), self.gain(random.permutation(order)[:count])])
        return np.mean(gains, axis=0)

    def added_by(self, extension):
        """The configurations nearest to an extension; None if the table has nothing past that end."""
        if extension.kind:
            return self._learner(extension)
        [(name, (*old, new))] = extension.values.items()
        column = column_name(extension.step, extension.algorithm, name)
        end = self.parts.get((column, int(new > max(old))))
        return None if end is None else _nearest(end, self.columns[column], new)

    def _learner(self, extension):
        rows = self._others("learner") & (self.columns["learner"] == extension.kind)
        if not (rows & (scaled := self.columns["scale"] == "standard")).any():
            rows = self._others("learner", "scale") & (self.columns["learner"] == extension.kind) & scaled
        prefix = column_name("learner", extension.kind, "")
        own = {name.removeprefix(prefix): v for name, v in self.columns.items() if name.startswith(prefix)}
        wanted = {"gamma": 1 / self.features, "n_estimators": 100, "min_samples_leaf": 1, **extension.values}
        if "learning_rate" in own:  # rounds at another rate than the default are worth their total shrinkage
            own = {"max_iter": own["max_iter"] * own["learning_rate"] / 0.1}
        for name, values in own.items():
            rows = _nearest(rows, values, wanted[name])
        return rows

    def after_the_best(self, rows):
        """Those that share the best configuration's earlier steps."""
        for name in self.tried.space.columns:
            values = self.columns[name].astype(str)
            if not name.startswith("learner") and (same := rows & (values == values[self.best])).any():
                rows = same
        return rows


def _nearest(rows, values, wanted):
    distances = abs(np.log(values / wanted))
    return rows & (distances == distances[rows].min())


def cases(folder, half):
    """Each with the name of its group of tables, and of its dataset."""
    random = np.random.default_rng(0)
    for task in rebuild.SOURCES:
        for group, source in (("suite", f"suite-{task}"), ("everyday", folder / f"{task}.parquet")):
            table, files = (
                pq.open_table(source),
                (rebuild if group == "suite" else advice_tables).SOURCES[task],
            )
            errors = table.errors("test_loss").with_columns(pl.col("error").fill_null(np.inf))
            for dataset in sorted(files)[half::2]:
                own = errors.filter(dataset=dataset)
                columns = {name: own[name].to_numpy() for name in own.columns}
                columns |= {name: columns[name].astype(str) for name in table.steps}
                features = rebuild.prepare(files[dataset], task)[0].shape[1]
                for number in range(CASES + CASES_WITHOUT_SCALER * (group == "suite")):
                    shown = narrowed(table.space, random, scaled=number < CASES)
                    case = Case(table, dataset, columns, features, shown)
                    if case.parts:
                        yield group if number < CASES else "suite, no scaler", dataset, case


def outcomes(case, random):
    """What the advice gains without the data and with it, and what the best whole part would, seen in hindsight."""

    def outcome(route, action, rows, cost=0, **more):
        extension, search = case.by_chance(rows.sum() + cost, random)
        gains = {"gain": case.gain(rows), "random_extension": extension, "random_search": search}
        return {"route": route, "first item": action, **gains, **more}

    fits = {
        learner.kind: -np.expm1(case.gap(case.after_the_best(case.added_by(learner))))
        for learner in new_learners(case.tried)
    }
    for route, measured in (("table alone", {}), ("with data", fits)):
        ranked = [
            (each, rows)
            for each in advised(case.tried, measured)
            if (rows := case.added_by(each)) is not None
        ]
        if ranked:
            listed = [rows for _, rows in ranked[:MOST_ADVISED]]
            action = "add learner" if ranked[0][0].kind else "extend range"
            yield outcome(
                route, action, listed[0], len(measured), all_items=case.gain(np.any(listed, axis=0))
            )
        else:
            gain = case.gain(np.any(list(case.parts.values()), axis=0))
            yield {
                "route": route,
                "first item": "nothing",
                "all_hidden": gain,
                "right": float(-np.expm1(-gain) < LITTLE),
            }
    for route, worth in (
        ("oracle by validation", lambda rows: -case.gap(rows)),
        ("oracle by test", case.gain),
    ):
        yield outcome(route, "whole part", max(case.parts.values(), key=worth))


def show(results):
    """A ratio's interval is the middle 95% over resampled datasets."""
    advice = results.filter(pl.col("first item").is_in(["add learner", "extend range"]))
    found = pl.concat([advice.with_columns(pl.lit("any").alias("first item")), results])
    pooled = found.filter(pl.col("tables") != "suite, no scaler").with_columns(tables=pl.lit("both"))
    keys = ("tables", "route", "first item")
    for key, rows in pl.concat([found, pooled]).sort(keys).group_by(keys, maintain_order=True):
        figures = rows.select(pl.col(pl.Float64).mean()).row(0, named=True)
        if key[-1] != "nothing":
            sums = rows.group_by("dataset", maintain_order=True).agg(pl.sum("gain", "random_extension"))
            sums = sums.drop("dataset").to_numpy()
            drawn = sums[np.random.default_rng(0).integers(len(sums), size=(2000, len(sums)))].sum(axis=1)
            if drawn[:, 1].all():
                figures["ratio"] = figures["gain"] / figures["random_extension"]
                figures["low"], figures["high"] = np.quantile(drawn[:, 0] / drawn[:, 1], [0.025, 0.975])
        named = dict(zip(keys, key, strict=True)) | {"cases": len(rows)}
        print(json.dumps(named | {name: round(v, 3) for name, v in figures.items() if v is not None}))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tuning", action="store_true")
    args = parser.parse_args()
    random = np.random.default_rng(0)
    results = [
        {"tables": group, "dataset": dataset, **outcome}
        for group, dataset, case in cases(args.folder, half=0 if args.tuning else 1)
        for outcome in outcomes(case, random)
    ]
    show(pl.DataFrame(results, infer_schema_length=None))


if __name__ == "__main__":
    main()
