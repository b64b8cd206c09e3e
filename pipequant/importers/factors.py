"""Tables in which nothing marks a column as a setting or a result."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate

import polars as pl

from pipequant.errors import PipequantError
from pipequant.importers import columns, names
from pipequant.importers.log import ImportOptions, Log
from pipequant.importers.reprs import are_estimators, tidy

PLAIN = "a table of factors"

_FEW = 20
_DATASETS = ("dataset", "dataset_name")
_FOLDS = ("fold", "cv_fold", "fold_id", "fold_index")
_REPLICATES = ("seed", "random_seed", "random_state", "rep", "repeat", "repetition", "replicate")


def named_settings(options: ImportOptions) -> list[str]:
    """The columns that the options declare to be something other than results."""
    marks = options.get("fold"), options.get("dataset")
    return [*(options.get("steps") or ()), *(options.get("hyperparameters") or ()), *filter(None, marks)]


def objectives(results: pl.DataFrame) -> list[str]:
    """The results that could be the metric: numbers, and neither spreads nor times."""
    return [
        each.name
        for each in results
        if not (names.is_spread(each.name) or names.is_time(each.name) or each.name.startswith("_"))
        and each.null_count() < len(each)
        and columns.as_numbers(each) is not None
    ]


def from_frame(frame: pl.DataFrame, options: ImportOptions) -> Log:
    state = columns.find(frame, "status", "state")
    if state is not None and (state.name in named_settings(options) or not columns.are_states(state)):
        state = None
    log = from_unmarked(frame if state is None else frame.drop(state.name), PLAIN, options, exported=False)
    log.unfinished = None if state is None else columns.unfinished(state)
    log.ordered, log.repeats = True, None
    take_replicates(log, options)
    budget = columns.find(log.settings, "budget", "n_resources", "fidelity")
    if (
        budget is not None
        and budget.name not in named_settings(options)
        and columns.as_numbers(budget) is not None
    ):
        log.marks["budget"] = log.settings.drop_in_place(budget.name)
    for column in log.settings:
        if column.name not in named_settings(options):
            _check_spellings(column)
    means = [name for name in log.objectives if names.key(name).startswith("mean_test_")]
    if means or any("__" in each.name or _holds_estimators(each) for each in log.settings):
        log.format, log.ordered = "a reshaped search log", not means
        log.objectives = (
            means or [name for name in log.objectives if names.key(name) == "loss"] or log.objectives
        )
    elif options.get("metric") is None:
        numeric = objectives(frame.drop(log.ignored))
        if not numeric:
            raise PipequantError("No column holds numbers, so there is no result to analyse. Is this a log?")
        likely = (log.objectives or numeric[::-1])[0]
        raise PipequantError(
            f"This is a table of factors, and nothing marks its result. Name it with --metric COLUMN, "
            f"as in --metric {likely}. Columns of numbers: {', '.join(numeric[:20])}."
        )
    return log


def _holds_estimators(column: pl.Series) -> bool:
    return are_estimators([tidy(each) for each in column.drop_nulls().head(50)])


def take_replicates(log: Log, options: ImportOptions) -> None:
    """Columns named for a dataset, a fold or a seed say where a configuration ran, and are no part of it."""
    named = named_settings(options)
    free = log.settings.drop([name for name in log.settings.columns if name in named])
    for mark, keys in (("dataset", _DATASETS), ("fold", _FOLDS)):
        if not options.get(mark) and (found := columns.find(free, *keys)) is not None:
            log.marks[mark] = log.settings.drop_in_place(found.name)
    seed = columns.find(free, *_REPLICATES)
    if seed is None or seed.n_unique() == 1 or log.settings.width == 1:
        return
    log.settings.drop_in_place(seed.name)
    log.repeats = "mean"
    others = log.settings.hstack([log.marks["dataset"]]) if "dataset" in log.marks else log.settings
    crossed = others.n_unique() * seed.n_unique() == len(seed) == others.hstack([seed]).n_unique()
    if crossed and "fold" not in log.marks and not options.get("fold"):
        log.marks["fold"] = seed
    else:
        log.ignored.append(seed.name)


def from_unmarked(frame: pl.DataFrame, form: str, options: ImportOptions, *, exported: bool) -> Log:
    """Sort the columns by the options first, then by their names, contents and places.

    An `exported` table lists its settings before its results, as MLflow's and W&B's downloads do.
    """
    named = set(map(names.key, named_settings(options)))
    metric = names.key(options.get("metric") or "")
    dropped = set(map(names.key, options.get("ignore") or ()))
    filled = [each for each in frame if each.null_count() < len(each) or names.key(each.name) == metric]
    ignored = [
        each.name
        for each in filled
        if names.key(each.name) not in {*named, metric}
        and (names.key(each.name) in dropped or _labels_rows(each, filled))
    ]
    candidates = [each for each in filled if each.name not in ignored]
    numeric = {each.name for each in candidates if _is_numeric(each)}
    results = {
        each.name
        for each in candidates
        if names.key(each.name) == metric or (each.name in numeric and names.is_result(each.name))
    }
    groups = {name.rpartition("/")[0] for name in results if "/" in name}
    results |= {name for name in numeric if "/" in name and name.rpartition("/")[0] in groups}
    if exported:
        results |= {each.name for each in candidates[_first_result(candidates, numeric, results) :]}
    else:
        results |= _unnamed_results(candidates, numeric, results)
        chosen = pl.DataFrame([each for each in candidates if each.name not in results])
        # A reaction's time or an SVM's cost is named like a result, but is set to a few values.
        results -= {
            each.name
            for each in candidates
            if each.name in results and names.key(each.name) != metric and _is_overlooked(each, chosen)
        }
    results = {name for name in results if names.key(name) not in named}
    measured = pl.DataFrame([each for each in candidates if each.name in results])
    settings = pl.DataFrame([columns.as_text(each) for each in candidates if each.name not in results])
    return Log(form, settings, measured, objectives(measured), ignored=ignored)


def add_extras(log: Log, extras: Sequence[pl.Series]) -> None:
    """Columns that someone added to a tool's own, as when the results of several searches are stacked."""
    for column in extras:
        key = names.key(column.name)
        if names.is_label(column.name) or column.name in (*log.settings.columns, *log.results.columns):
            log.ignored.append(column.name)
        elif key in _DATASETS:
            log.marks["dataset"] = column
        elif key not in (*_FOLDS, *_REPLICATES) and (
            names.is_step(column.name)
            or (not names.is_result(column.name) and _is_overlooked(column, log.settings))
        ):
            log.settings = log.settings.hstack([columns.as_text(column)])
        else:
            log.results = log.results.hstack([column])


def _is_overlooked(column: pl.Series, settings: pl.DataFrame) -> bool:
    """Whether a column has a few recurring values, and parts rows that the settings do not."""
    if not 1 < column.n_unique() <= _FEW or (column.unique_counts() < 2).any() or settings.is_empty():
        return False
    return settings.hstack([column]).n_unique() >= 1.5 * settings.n_unique()


def _check_spellings(column: pl.Series) -> None:
    """A value typed once, which but for its case or a final period is a common one, is likely a slip."""
    counts = column.rename("value").drop_nulls().value_counts()
    folded = pl.col("value").str.normalize("NFKC").str.to_lowercase().str.strip_chars_end(".")
    usual = pl.col("value").sort_by("count").last().over(folded)
    slips = counts.with_columns(usual=usual).filter(
        pl.col("count") == 1, pl.col("count").max().over(folded) > 2
    )
    if slips.height and not _is_numeric(column):
        raise PipequantError(
            f"Column {column.name!r} holds {slips['value'][0]!r} once, and {slips['usual'][0]!r} elsewhere. "
            "Spell them alike or, if they do differ, name the column with --step or --hyperparameter."
        )


def _is_numeric(column: pl.Series) -> bool:
    """Whether the cells are numbers, but for a slip or two."""
    if columns.as_numbers(column) is not None:
        return True
    parsed = columns.as_text(column).drop_nulls().cast(pl.Float64, strict=False)
    return names.is_result(column.name) and 2 * parsed.null_count() < len(parsed)


def _labels_rows(column: pl.Series, others: Sequence[pl.Series]) -> bool:
    """Whether this is a row's number, name or note. A lone factor may differ in every row too."""
    if names.is_label(column.name) or names.key(column.name) == "failure":
        return True
    if (
        len(column) < 4
        or column.head(100).n_unique() < min(100, len(column))
        or column.n_unique() < len(column)
    ):
        return False
    if names.is_step(column.name) or names.is_setting(column.name) or names.is_result(column.name):
        return False
    counted = columns.as_text(column).cast(pl.Int64, strict=False)
    if counted.null_count():
        if columns.as_numbers(column) is not None:
            return False
    elif not (counted.sort().diff().drop_nulls() == 1).all():
        return False
    return any(1 < each.n_unique() < len(each) and not names.is_result(each.name) for each in others)


def _first_result(candidates: Sequence[pl.Series], numeric: set[str], results: set[str]) -> int:
    """Where the results begin: the cut that leaves fewest columns on the wrong side."""
    header = [each.name for each in candidates]
    # Words weigh less than a setting's name, since MLflow's tags follow its results.
    votes = [
        -5 if name in results else 5 if names.is_setting(name) else 2 * (name not in numeric)
        for name in header
    ]
    agreement = list(accumulate(votes, initial=0))
    cut = max(range(len(agreement)), key=lambda index: (agreement[index], index))
    if cut == 0 or cut == len(header):
        return len(header)
    # Each block is in alphabetical order, so a nameless number belongs after the place where that restarts.
    start = cut
    while start > 1 and votes[start - 1] == 0 and header[start - 1] <= header[start]:
        start -= 1
        if header[start - 1] > header[start]:
            return start
    return cut


def _unnamed_results(candidates: Sequence[pl.Series], numeric: set[str], results: set[str]) -> set[str]:
    """Further measurements, known by being fractions that seldom repeat beside factors that identify a row."""
    free = [each for each in candidates if each.name not in results]
    doubtful = [
        each.name
        for each in free
        if each.name in numeric
        and not names.is_setting(each.name)
        and "__" not in each.name
        and 2 * each.n_unique() > max(len(each), 8)
    ]
    rest = pl.DataFrame([each for each in free if each.name not in doubtful])
    return set(doubtful) if doubtful and rest.width and rest.n_unique() == rest.height else set()
