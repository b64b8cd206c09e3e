"""Loads a dataset from a folder, a file or objects in memory: by a stored recipe, or by one that inspection finds."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np
import pandas as pd

from pipequant.data.applying import apply
from pipequant.data.dataset import TEST, Dataset
from pipequant.data.fingerprints import fingerprint
from pipequant.data.inspection import inspect
from pipequant.data.new_rows import read_like, with_test_set
from pipequant.data.recipe import DataRecipe, Options
from pipequant.data.scanning import file_key, listed
from pipequant.data.sources import Source
from pipequant.errors import PipequantError
from pipequant.notes import logger, note
from pipequant.table.metadata import DatasetFacts


def load_dataset(
    data: Any,
    y: Any = None,
    *,
    name: str | None = None,
    test: Any = None,
    stored: Mapping[str, DatasetFacts] | None = None,
    remembered: bool = False,
    **keywords: Any,
) -> Dataset:
    """Read and check data. The other keywords are the fields of `Options`.

    data        A folder with one subfolder per class, a CSV, Parquet or Excel file, a frame, or with `y`
                an array, a sparse matrix or a list of texts, images or image paths.
    test        A test set, in the form of `data` or as `(X, y)`.
    stored      A table's datasets. If the one of this name was made from this data, it is read as it was then.
    remembered  Try those of other names too, and keep to their options even if the data has changed since.
    """
    if isinstance(data, Dataset):
        return data
    target = keywords.pop("target", None)
    keywords |= {key: _words(keywords.get(key)) for key in ("drop", "keep", "missing")}
    options = Options(",".join(_words(target)) or None, **keywords)
    source = Source(data, y, as_features=not options.labelled and target is None)
    if source.y is not None and target is not None and not source.files:
        raise PipequantError("Both y and target= were given. Pass the labels or their column, not both.")
    source.name = name or source.name
    dataset = _read(source, options, stored or {}, remembered)
    if test is None:
        return dataset
    if dataset.split is not None and TEST in dataset.split:
        raise PipequantError(f"{dataset.name} has test rows of its own. Remove them, or leave --test out.")
    return with_test_set(
        dataset, read_like(Source(test, as_features=not dataset.has_target), dataset, labelled=True)
    )


def _words(given: Any) -> tuple[str, ...]:
    return () if given is None else tuple(map(str, [given] if isinstance(given, str | int) else given))


def _read(source: Source, options: Options, stored: Mapping[str, DatasetFacts], remembered: bool) -> Dataset:
    names = sorted(stored, key=lambda name: name != source.name)
    earlier = [stored[name] for name in names if remembered or name == source.name]
    for facts in earlier:
        with suppress(PipequantError, msgspec.ValidationError):
            dataset = _as_stored(source, options.filled_from(facts), facts)
            if dataset.matches(facts.fingerprint):
                return dataset
    if earlier and earlier[0].fingerprint and not earlier[0].recipe:
        logger.warning(
            "An earlier release filled this table, and the data has changed or is read differently now. The "
            "table still opens as it is. To compute more, fill a new table with -o, or replace it with --force."
        )
    if earlier and remembered:
        options = replace(options.filled_from(earlier[0]), time_order=False)
    dataset = _loaded(inspect(source, options), source, options)
    for sentence in dataset.recipe.notes:
        note(sentence)
    return dataset


def _as_stored(source: Source, options: Options, facts: DatasetFacts) -> Dataset:
    """A stored recipe holds if a sheet has the columns that it was made for, and the user says nothing new."""
    recipe = msgspec.convert(facts.recipe, DataRecipe) if facts.recipe else None
    has_its_columns = (
        recipe and source.X is None and source.sheet and source.sheet.names.keys() == recipe.types.keys()
    )
    is_named = isinstance(options.groups, str) and isinstance(options.sample_weight, str | None)
    if not (recipe and has_its_columns and is_named) or options != Options(
        labelled=options.labelled
    ).filled_from(facts):
        return _loaded(inspect(source, options), source, options)
    dataset = _loaded(recipe, source, options)
    is_same_file = dataset.source_digest and dataset.source_digest == facts.source_digest
    return replace(dataset, fingerprint=str(facts.fingerprint).partition("+")[0]) if is_same_file else dataset


def _loaded(recipe: DataRecipe, source: Source, options: Options) -> Dataset:
    dataset = apply(recipe, source, options.groups, options.sample_weight)
    X, y, names = dataset.X, dataset.y, dataset.row_names
    if X.shape[1:2] == (0,):
        raise PipequantError(
            f"{dataset.name} has no column left to predict from. Add features beside the target."
        )
    if y.size and (y == y[0]).all():
        raise PipequantError(
            f"Every row of {dataset.name} has the target {y[0]}. Use data with at least two values."
        )
    if dataset.kind == "images" and y.ndim == 1:
        firsts = pd.Series(range(len(y))).groupby([image.digest for image in X]).transform("first").to_numpy()
        rows = np.flatnonzero(y != y[firsts]).tolist()
        if clashes := [
            f"{names[firsts[row]]} ({y[firsts[row]]}) and {names[row]} ({y[row]})" for row in rows
        ]:
            raise PipequantError(
                f"The same image has two labels. Remove the wrong one of each:{listed(clashes)}"
            )
    digest = file_key(source.sheet.file) if source.sheet and dataset.kind != "images" else None
    parts = [X, y, dataset.groups] if dataset.weights is None else [X, y, dataset.groups, dataset.weights]
    return replace(dataset, fingerprint=fingerprint(*parts), source_digest=digest or None)
