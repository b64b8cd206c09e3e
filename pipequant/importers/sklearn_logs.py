"""scikit-learn's `cv_results_`, from a fitted search or a saved table."""

import re
from typing import Any

import polars as pl

from pipequant.errors import PipequantError, Question
from pipequant.importers import columns
from pipequant.importers.log import ImportOptions, Log
from pipequant.importers.reprs import entries

_OWN = re.compile(r"(?i)(split\d+|mean|std|rank)_(test|train|fit|score)_|param_|(params|iter|n_resources)$")
_MEAN = re.compile(r"mean_(test|train)_(.+)", re.IGNORECASE)


def recognises(names: list[str]) -> bool:
    lowered = [name.lower() for name in names]
    has_scores = any(name.startswith("mean_test_") for name in lowered)
    return has_scores and any(name == "params" or name.startswith("param_") for name in lowered)


def from_search(search: Any, options: ImportOptions) -> Log:
    if not hasattr(search, "cv_results_"):
        raise PipequantError(f"This {type(search).__name__} has no results yet. Call its `fit` first.")
    log = from_live(getattr(search, "all_cv_results_", search.cv_results_), options)
    log.format = f"a fitted {type(search).__name__}"
    if (refit := getattr(search, "refit", None)) in log.objectives:
        log.objectives = [refit]
    if hasattr(search, "param_grid"):
        log.scales = dict.fromkeys(log.settings.columns, "list")
    estimator, splitter = getattr(search, "estimator", None), getattr(search, "cv", None)
    log.estimators = {
        name: type(step).__name__ for name, step in getattr(estimator, "steps", [("", estimator)])
    }
    if type(splitter).__name__ == "TimeSeriesSplit":
        log.fold_kind = "time_series"
    log.validation_to_training = _validation_to_training(splitter, getattr(search, "n_splits_", 0))
    return log


def _validation_to_training(splitter: Any, splits: int) -> float | None:
    """As far as the splitter tells without the data."""
    name = type(splitter).__name__
    if isinstance(splitter, list):
        return sum(len(split[1]) for split in splitter) / sum(len(split[0]) for split in splitter)
    if name == "TimeSeriesSplit":
        return None if splitter.max_train_size or splitter.test_size else 2 / (splits + 1)
    if name.endswith("ShuffleSplit"):
        share = splitter.test_size
        return share / (1 - share) if isinstance(share, float) and splitter.train_size is None else None
    folds = splits // getattr(splitter, "n_repeats", 1)
    is_partition = isinstance(splitter, int | None) or name.endswith("KFold") or "LeaveOne" in name
    return 1 / (folds - 1) if is_partition and folds > 1 else None


def from_live(results: Any, options: ImportOptions) -> Log:
    """From the dict or a pandas frame of it. Its `params` tell None from "does not apply", and 1 from 1.0."""
    if not ("params" in results and all(isinstance(trial, dict) for trial in results["params"])):
        return from_frame(columns.live_frame(results), options)
    rest = {name: values for name, values in results.items() if not re.match("param(s$|_)", str(name))}
    return _log(columns.live_frame(rest), columns.text_frame(list(results["params"])), options, exact=True)


def from_frame(frame: pl.DataFrame, options: ImportOptions) -> Log:
    given = [columns.as_text(frame[old]).alias(new) for old, new in columns.under(frame, "param_").items()]
    found = columns.find(frame, "params")
    if found is None or not (printed := columns.as_text(found).fill_null("{}")).str.starts_with("{").all():
        return _log(frame, pl.DataFrame(given), options, exact=False)
    if not given:
        return _log(frame, columns.text_frame(list(map(entries, printed))), options, exact=True)
    return _log(frame, pl.DataFrame([_as_printed(column, printed) for column in given]), options, exact=True)


def _as_printed(column: pl.Series, printed: pl.Series) -> pl.Series:
    """A `param_` column, in which None is a blank and 1 may have become 1.0, corrected from `params`."""
    value = r"(?:np\.\w+\()?(None|True|False|-?\d[\d.e+-]*|'(?:None|nan|NA|null|)')\)?[,}]"
    exact = printed.str.extract(rf"(?:^\{{|, )'(?i:{pl.escape_regex(column.name)})': {value}")
    exact = exact.str.replace("^'(.+)'$", "$1")
    return exact.zip_with(exact.is_not_null(), column).alias(column.name)


def _log(frame: pl.DataFrame, settings: pl.DataFrame, options: ImportOptions, *, exact: bool) -> Log:
    log = Log(
        "scikit-learn's cv_results_",
        settings,
        pl.DataFrame(),
        objectives=list(columns.under(frame, "mean_test_").values()),
        exact=exact,
        aliases={f"param_{name}": name for name in settings.columns},
        fold_kind="cross_validation",
    )
    spelled = {name.lower(): name for name in frame.columns}
    count = len({name.partition("_")[0] for name in spelled if re.match(r"split\d+_", name)})
    for mean in filter(None, map(_MEAN.fullmatch, frame.columns)):
        column, part, metric = mean[0], mean[1].lower(), mean[2]
        name = metric if part == "test" else f"train_{metric}"
        log.aliases |= {column: name, f"{part}_{metric}": name}
        log.maximize |= {name: True, column: True}  # scorers are negated where need be
        log.results = pl.DataFrame([*log.results, frame[column].alias(name), frame[column]])
        splits = [f"split{index}_{part}_{metric}".lower() for index in range(count)]
        if splits and spelled.keys() >= set(splits):
            folds = [columns.required_numbers(frame[spelled[split]]) for split in splits]
            log.splits[name] = pl.select(pl.concat_list(folds)).to_series()
    if (times := columns.find(frame, "mean_fit_time")) is not None:
        log.marks["seconds"] = times
    if "n_resources" in frame:
        _add_halving(log, frame, options)
    log.add_unmarked(column for column in frame if not _OWN.match(column.name))
    return log


def _add_halving(log: Log, frame: pl.DataFrame, options: ImportOptions) -> None:
    """From scikit-learn 1.10 on, a halving search's `cv_results_` has its last round alone."""
    if "iter" in frame and columns.required_numbers(frame["iter"]).min() and options.get("budget") is None:
        raise Question(
            "This is only the last round of a halving search, without the configurations that it dropped. Export "
            "its all_cv_results_, which has every round, or compare the finalists alone with --budget all."
        )
    log.marks["budget"] = spent = columns.required_numbers(frame["n_resources"])
    same = [column.name for column in log.settings if spent.equals(column.cast(pl.Float64, strict=False))]
    log.settings = log.settings.drop(same)  # halving over a parameter, such as n_estimators
