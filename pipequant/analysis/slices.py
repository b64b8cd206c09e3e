"""`--by`: the samples of each slice of the examples, figures from those, and whether a slice differs."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from statistics import NormalDist

import polars as pl

from pipequant.analysis import wording
from pipequant.analysis.frames import COMPONENT, KEY, Figures
from pipequant.analysis.parts import PART, rejoined, split
from pipequant.analysis.predictions.examples import fold_errors, predicted, slice_labels, validation_examples
from pipequant.analysis.predictions.selection import key_of, matching
from pipequant.analysis.resampling.samples import NOISY, Sample, fold_kind, of_examples, samples
from pipequant.analysis.verdicts import MATTERS, main_figure
from pipequant.errors import PipequantError, unknown
from pipequant.table.bins import binned
from pipequant.table.database import quoted
from pipequant.table.predictions.scoring import note_lacking, own_metric
from pipequant.table.table import Table

FEWEST_EXAMPLES = 10  # in a slice with an interval: fewer may all agree by chance, and show no variance
_FINDINGS = 6
_ROWS = """
SELECT {columns}, {part} FROM {scores} AS _scores
JOIN _slices ON _dataset IS NOT DISTINCT FROM _scores.dataset AND _fold IS NOT DISTINCT FROM _scores.fold
"""


def slice_samples(table: Table, by: str) -> list[Sample]:
    """One for each dataset and value of `by`, a fact about the examples."""
    table.refuse_runs()
    if by in table.columns:
        found = _of_results(table, by)
    elif table.predictions is None and ("fold_name" in table.columns or not table.metadata.pipeline):
        raise unknown("column", by, list(table.columns)[len(table.configuration_columns) + 1 :])
    else:
        found = _of_predictions(table, by)
    return [
        sample if (sample.examples or 0) >= FEWEST_EXAMPLES else replace(sample, basis=None)
        for sample in found
        if len(sample.rows)
    ]


def _of_results(table: Table, by: str) -> Iterator[Sample]:
    """For a table whose folds are examples."""
    if by == "dataset":
        raise PipequantError("Figures are per dataset already. Use --dataset NAME, or --format csv for all.")
    facts = table.query(
        f"SELECT dataset, {'fold' if table.has_folds else '0'}, min({quoted(by)}) AS fact, "
        f"fact <> max({quoted(by)}) AS varies FROM {table.scores} GROUP BY 1, 2"
    )
    if facts["varies"].any() or by in table.configuration_columns or not table.has_folds:
        raise PipequantError(
            f"--by takes a fact about the examples, and {by!r} differs between the configurations of "
            f"{table.stored.name}. To look within each choice, use: pipequant choices TABLE --given STEP"
        )
    facts = facts.select(slice_labels(facts["fact"].alias(by)).alias(PART), _dataset="dataset", _fold="fold")
    table.register("_slices", facts)
    kept = {"dataset", *table.configuration_columns, "configuration", "fold", table.metric}
    columns = ", ".join(quoted(name) for name in table.columns if name in kept)
    parts, key = split(table, table.query(_ROWS.format(columns=columns, part=PART, scores=table.scores)))
    for sample in samples(parts, matching(parts)):
        rows = rejoined(sample.rows, key, PART)
        count = len(facts.filter(pl.col(PART) == rows[PART][0], _dataset=rows["dataset"][0]))
        yield replace(sample, rows=rows.drop(PART), slice=rows[PART][0], examples=count)


def _of_predictions(table: Table, by: str) -> Iterator[Sample]:
    """A slice's error is the mean over its examples or, if the metric is no mean, over the folds."""
    for rows in predicted(table, matching(table), f"--by {by}").partition_by("dataset"):
        dataset = rows["dataset"][0]
        if (metric := own_metric(table, dataset)) is None:
            raise PipequantError(
                f"{table.metric} can't be computed from the validation predictions of {dataset}, and so not for "
                "a part of the examples. Choose another with --metric, or pass your scorer as metric= in Python."
            )
        examples = validation_examples(table, dataset, by)
        unit = pl.col("fold" if fold_kind(table, dataset) == "time_series" else "unit")
        # Within one group, its examples are all that there is to resample.
        unit = pl.when(unit.n_unique().over("slice") > 1).then(unit).otherwise("example")
        by_folds = None if metric.is_mean else fold_errors(table, rows, metric, examples)
        for sample in of_examples(table, rows, metric, examples.with_columns(unit=unit)):
            if by_folds is None:
                yield sample.with_errors()
            else:
                own = by_folds.filter(slice=sample.slice)
                errors = rows["configuration"].replace_strict(
                    own["configuration"], own["error"], default=None
                )
                yield sample.with_errors(errors.cast(pl.Float64).to_numpy())
    note_lacking(table)


def by_slice(table: Table, by: str | None, analyse: Callable[[Table], pl.DataFrame]) -> Figures:
    """`analyse` for each value of `by`, with the `slice`, its number of `examples` and, given intervals, `differs`."""
    table = binned(table)
    if by is None:
        return Figures(analyse(table))
    found = {(sample.dataset, sample.slice): sample for sample in slice_samples(table, by)}
    score = (pl.col("error") * table.sign).alias(table.metric)
    scores = pl.concat(
        sample.rows.select("dataset", "__key", score, pl.lit(sample.slice).alias(PART))
        for sample in found.values()
    )
    tried = table.query(f"SELECT * EXCLUDE (error), {key_of(table)} AS __key FROM {table.scored}")
    rows = tried.join(scores.select("dataset", PART).unique(), on="dataset")
    parts, key = split(table, rows.join(scores, on=["dataset", "__key", PART], how="left").drop("__key"))
    numbered = {number: found[dataset, name] for dataset, name, number in key.rows()}
    NOISY[parts] = {
        number: replace(sample, rows=sample.rows.with_columns(dataset=pl.lit(number)))
        for number, sample in numbered.items()
        if sample.basis
    }
    sizes = {number: sample.examples for number, sample in numbered.items()}
    figures = analyse(parts).with_columns(examples=pl.col("dataset").replace_strict(sizes))
    figures = rejoined(figures, key, "slice")
    return Figures(_with_differs(figures) if "verdict" in figures.columns else figures)


def widening(tests: pl.Series) -> pl.Series:
    """The factor by which Bonferroni's rule widens a 95% interval that is one of so many."""
    normal = NormalDist().inv_cdf
    factors = {count: normal(0.025 / count) / normal(0.025) for count in tests.unique()}
    return tests.replace_strict(factors, return_dtype=pl.Float64)


def _with_differs(figures: pl.DataFrame) -> pl.DataFrame:
    """A slice differs if its EC, or the propagated part of it, can be told from that of most other slices.

    Two slices are told apart by the MOVER interval of their difference (Zou and Donner, 2008), widened by
    Bonferroni's rule for the number of slices.
    """
    names = ["ec"] if "ec" in figures.columns else ["delta_e1", "e_propagation"]
    ends = [name + end for name in names for end in ("", "_low", "_high")]
    judged = figures.drop_nulls("verdict").select(*KEY, "slice", "verdict", *ends)
    pairs = judged.join(judged, on=KEY, nulls_equal=True, suffix="2")
    pairs = pairs.filter(pl.col("slice") != pl.col("slice2"))
    pairs = pairs.with_columns(tests=pl.col("slice").n_unique().over(KEY) * len(names))
    pairs = pairs.with_columns(wider=widening(pairs["tests"]))

    def exceeds(name: str, one: str, other: str) -> pl.Expr:
        down = pl.col(name + one) - pl.col(f"{name}_low{one}")
        up = pl.col(f"{name}_high{other}") - pl.col(name + other)
        return pl.col(name + one) - pl.col(name + other) > pl.col("wider") * (down**2 + up**2).sqrt()

    apart = pl.any_horizontal(exceeds(name, *order) for name in names for order in (("", "2"), ("2", "")))
    apart = apart.fill_null(False) & pl.any_horizontal(pl.col("verdict", "verdict2") == MATTERS)
    differs = pairs.group_by(*KEY, "slice").agg(differs=apart.mean() > 0.5)
    return figures.join(differs, on=[*KEY, "slice"], how="left", nulls_equal=True, maintain_order="left")


def slice_sentences(figures: pl.DataFrame, by: str) -> list[str]:
    """From rows of `ec` or `propagation` with `by`."""
    figure, means = main_figure(figures), wording.averaged(figures)
    if "differs" not in means.columns or not means["differs"].count():
        return [f"Fewer than two slices by {by} have intervals, so no difference between slices is tested."]
    others = (pl.sum(figure) - pl.col(figure)) / (pl.count(figure) - 1)
    found = means.with_columns(others=others.over(COMPONENT)).filter("differs")
    return [
        f"Where {by} is {row['slice']}, {wording.component_name(row)} differs: its EC is {row[figure]:.3g}, "
        f"against a mean of {row['others']:.3g} in the other slices."
        for row in found.sort(pl.col("others") - pl.col(figure)).head(_FINDINGS).to_dicts()
    ] or [f"No EC changes with {by} by more than chance, allowing for the number of slices."]
