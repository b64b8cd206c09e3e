"""scikit-learn's `cv_results_`, from a fitted search or a saved table."""

from __future__ import annotations

import re
from typing import Any

import polars as pl

from pipequant.errors import PipequantError, Question
from pipequant.importers import columns, sheets
from pipequant.importers.log import ImportOptions, Log, text_frame
from pipequant.importers.reprs import entries

_OWN = re.compile(rf"{sheets.SCORES.pattern}|param_|(params|iter|n_resources)$", re.IGNORECASE)
_MEAN = re.compile(r"mean_(test|train)_(.+)", re.IGNORECASE)


def recognises(names: list[str]) -> bool:
    lowered = [name.lower() for name in names]
    return any(name.startswith(("mean_test_", "split0_test_")) for name in lowered) and any(
        name == "params" or name.startswith("param_") for name in lowered
    )


def from_search(search: Any, options: ImportOptions) -> Log:
    if not hasattr(search, "cv_results_"):
        raise PipequantError(f"This {type(search).__name__} has no results yet. Call its `fit` first.")
    log = from_live(getattr(search, "all_cv_results_", search.cv_results_), options)
    log.format = f"a fitted {type(search).__name__}"
    if (refit := getattr(search, "refit", None)) in log.objectives:
        log.objectives = [refit]
    if hasattr(search, "param_grid"):
        log.listed = set(log.settings.columns)
    estimator = getattr(search, "estimator", None)
    steps = getattr(estimator, "steps", [("", estimator)])
    log.estimators = {name: type(step).__name__ for name, step in steps}
    splitter = getattr(search, "cv", None)
    if type(splitter).__name__ == "TimeSeriesSplit":
        log.fold_kind = "time_series"
    log.validation_to_training = _validation_to_training(splitter, getattr(search, "n_splits_", 0))
    return log


def _validation_to_training(splitter: Any, splits: int) -> float | None:
    """As far as the splitter tells without the data."""
    name = type(splitter).__name__
    if isinstance(splitter, list):
        return sum(len(validation) for _, validation in splitter) / sum(
            len(training) for training, _ in splitter
        )
    if name == "TimeSeriesSplit":
        return None if splitter.max_train_size or splitter.test_size else 2 / (splits + 1)
    if name.endswith("ShuffleSplit"):
        share = splitter.test_size
        return share / (1 - share) if isinstance(share, float) and splitter.train_size is None else None
    folds = splits // getattr(splitter, "n_repeats", 1)
    is_partition = (
        splitter is None or isinstance(splitter, int) or name.endswith("KFold") or "LeaveOne" in name
    )
    return 1 / (folds - 1) if is_partition and folds > 1 else None


def from_live(results: Any, options: ImportOptions) -> Log:
    """From the dict or a pandas frame of it. Its `params` tell None from "does not apply", and 1 from 1.0."""
    live = "params" in results and all(isinstance(trial, dict) for trial in results["params"])
    if not live:
        return from_frame(columns.live_frame(results), options)
    rest = {name: values for name, values in results.items() if not re.match("param(s$|_)", str(name))}
    return _log(columns.live_frame(rest), text_frame(list(results["params"])), options, exact=True)


def from_frame(frame: pl.DataFrame, options: ImportOptions) -> Log:
    given = [
        columns.as_text(frame[column]).alias(name) for column, name in columns.under(frame, "param_").items()
    ]
    printed = columns.find(frame, "params")
    if printed is not None and not printed.dtype.is_numeric():
        printed = columns.as_text(printed)
    if printed is None or printed.dtype != pl.String or not printed.str.starts_with("{").all():
        return _log(frame, pl.DataFrame(given), options, exact=False)
    printed = printed.fill_null("{}")
    if not given:
        return _log(frame, text_frame([entries(cell, nested=False) for cell in printed]), options, exact=True)
    return _log(frame, pl.DataFrame([_as_printed(column, printed) for column in given]), options, exact=True)


def _as_printed(column: pl.Series, printed: pl.Series) -> pl.Series:
    """A `param_` column, in which None is a blank and 1 may have become 1.0, corrected from `params`."""
    value = r"(?:np\.\w+\()?(None|True|False|-?\d[\d.e+-]*|'(?:None|nan|NA|null|)')\)?[,}]"
    exact = printed.str.extract(rf"(?:^\{{|, )'(?i:{pl.escape_regex(column.name)})': {value}")
    exact = exact.str.replace("^'(.+)'$", "$1")
    return exact.zip_with(exact.is_not_null(), column).alias(column.name)


def _log(frame: pl.DataFrame, settings: pl.DataFrame, options: ImportOptions, *, exact: bool) -> Log:
    log = Log("scikit-learn's cv_results_", settings, pl.DataFrame(), [], exact=exact)
    log.fold_kind = "cross_validation"
    log.aliases = {f"param_{name}": name for name in settings.columns}
    frame = _with_means(frame)
    results = []
    for column in frame.columns:
        if not (mean := _MEAN.fullmatch(column)):
            continue
        part, metric = mean[1].lower(), mean[2]
        name = metric if part == "test" else f"train_{metric}"
        log.aliases |= {column: name, f"{part}_{metric}": name}
        log.maximize |= {name: True, column: True}  # scorers are negated where need be
        results += [frame[column].alias(name), frame[column]]
        if folds := _folds(frame, f"{part}_{metric}"):
            log.splits[name] = folds
        if part == "test":
            log.objectives.append(name)
    log.results = pl.DataFrame(results)
    if (times := columns.find(frame, "mean_fit_time")) is not None:
        log.marks["seconds"] = times
    if (budget := columns.find(frame, "n_resources")) is not None:
        log.marks["budget"] = budget
        spent = columns.as_numbers(budget)
        same = [column.name for column in settings if spent is not None and spent.equals(_floats(column))]
        log.settings = settings.drop(same)  # halving over a parameter, such as n_estimators
        _check_rounds(frame, options)
    log.add_unmarked(column for column in frame if not _OWN.match(column.name))
    return log


def _check_rounds(frame: pl.DataFrame, options: ImportOptions) -> None:
    """From scikit-learn 1.10 on, a halving search's `cv_results_` has its last round alone."""
    rounds = columns.find(frame, "iter")
    first = None if rounds is None else _floats(rounds).min()
    if first and options.get("budget") is None:
        raise Question(
            "This is only the last round of a halving search, without the configurations that it dropped. "
            "Export the search's all_cv_results_, which has every round.",
            [("To compare the finalists alone", {"budget": "all"})],
        )


def _floats(column: pl.Series) -> pl.Series:
    return column.cast(pl.Float64, strict=False)


def _folds(frame: pl.DataFrame, score: str) -> list[pl.Series]:
    pattern = re.compile(rf"split(\d+)_{re.escape(score)}", re.IGNORECASE)
    found = {int(split[1]): name for name in frame.columns if (split := pattern.fullmatch(name))}
    folds = [columns.as_numbers(frame[found[index]]) for index in sorted(found)]
    return [] if any(fold is None for fold in folds) else [fold for fold in folds if fold is not None]


def _with_means(frame: pl.DataFrame) -> pl.DataFrame:
    present = {name.lower() for name in frame.columns}
    for score in columns.under(frame, "split0_").values():
        if f"mean_{score}".lower() not in present and (folds := _folds(frame, score)):
            mean = pl.DataFrame(folds).mean_horizontal(ignore_nulls=False)
            frame = frame.with_columns(mean.alias(f"mean_{score}"))
    return frame
