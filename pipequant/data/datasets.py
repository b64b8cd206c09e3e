"""Loads a dataset from a folder, a file or objects in memory: by a stored recipe, or by one that inspection finds."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from pipequant.data.applying import apply
from pipequant.data.dataset import TEST, Dataset
from pipequant.data.fingerprints import fingerprint
from pipequant.data.inspection import inspect
from pipequant.data.new_rows import read_like, with_test_set
from pipequant.data.recipe import DataRecipe, Options
from pipequant.data.scanning import listed
from pipequant.data.sources import Source
from pipequant.errors import PipequantError
from pipequant.notes import logger, note
from pipequant.table.metadata import DatasetFacts

__all__ = ["Dataset", "load_dataset"]


def load_dataset(
    data: Any,
    y: Any = None,
    *,
    target: str | Sequence[str] | None = None,
    groups: Any = None,
    name: str | None = None,
    labelled: bool = True,
    sample_weight: Any = None,
    drop: Sequence[str] | None = (),
    keep: Sequence[str] | None = (),
    missing: Sequence[str] | None = (),
    test: Any = None,
    time_order: bool = False,
    near_copies: bool | None = None,
    parse_cells: bool = False,
    stored: Mapping[str, DatasetFacts] | None = None,
    remembered: bool = False,
) -> Dataset:
    """Read and check data.

    data           A folder with one subfolder per class, a CSV, Parquet or Excel file, a frame, or with `y`
                   an array, a sparse matrix or a list of texts, images or image paths.
    target         The column to predict, or several. Unless `labelled`, there need be none.
    groups         A column or a value per row, as `sample_weight` is too.
    drop, keep     Columns to leave out, and columns to use whatever they look like.
    missing        Further words that stand for no value.
    test           A test set, in the form of `data` or as `(X, y)`.
    time_order     The rows are meant to run from old to new.
    near_copies    With False, only exact copies are looked for.
    parse_cells    Read numbers and dates out of text even in a frame that comes with its own `y`.
    stored         A table's datasets. If the one of this name was made from this data, it is read as it was then.
    remembered     Try those of other names too, and keep to their options even if the data has changed since.
    """
    if isinstance(data, Dataset):
        return data
    if isinstance(y, str) and target is None:
        target, y = y, None
    source = Source(data, y, as_features=not labelled and target is None)
    if source.y is not None and target is not None and not source.files:
        raise PipequantError("Both y and target= were given. Pass the labels or their column, not both.")
    source.name = name or source.name
    options = Options(
        ",".join(_words(target)) or None,
        groups,
        sample_weight,
        _words(drop),
        _words(keep),
        _words(missing),
        labelled,
        time_order,
        near_copies,
        parse_cells,
    )
    earlier = dict(stored or {})
    own = [earlier.pop(source.name)] if source.name in earlier else []
    dataset = _read(source, options, [*own, *earlier.values()] if remembered else own, remembered)
    if test is None:
        return dataset
    if dataset.split is not None and TEST in dataset.split:
        raise PipequantError(f"{dataset.name} has test rows of its own. Remove them, or leave --test out.")
    test_source = Source(test, as_features=not dataset.has_target)
    return with_test_set(dataset, read_like(test_source, dataset, labelled=True))


def _read(source: Source, options: Options, earlier: list[DatasetFacts], remembered: bool) -> Dataset:
    for facts in earlier:
        if dataset := _as_stored(source, options.filled_from(facts), facts):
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


def _words(given: Any) -> tuple[str, ...]:
    if given is None:
        return ()
    return (str(given),) if isinstance(given, str | int) else tuple(map(str, given))


def _as_stored(source: Source, options: Options, facts: DatasetFacts) -> Dataset | None:
    """The data as it was read for a stored dataset, if it is that dataset. New options need a new inspection."""
    with suppress(PipequantError):
        recipe = DataRecipe.from_json(facts.recipe) if facts.recipe else None
        if recipe and _still_holds(recipe, source, options, facts):
            dataset = _loaded(recipe, source, options)
            if dataset.source_digest and dataset.source_digest == facts.source_digest:
                return replace(dataset, fingerprint=str(facts.fingerprint).partition("+")[0])
        else:
            dataset = _loaded(inspect(source, options), source, options)
        if dataset.matches(facts.fingerprint):
            return dataset
    return None


def _still_holds(recipe: DataRecipe, source: Source, options: Options, facts: DatasetFacts) -> bool:
    """Whether a sheet has the columns that the recipe was made for, and the user says nothing new about them."""
    if source.X is not None or source.sheet is None or source.sheet.names.keys() != recipe.types.keys():
        return False
    is_named = isinstance(options.groups, str) and isinstance(options.weights, str | None)
    return is_named and options == Options(labelled=options.labelled).filled_from(facts)


def _loaded(recipe: DataRecipe, source: Source, options: Options) -> Dataset:
    dataset = apply(recipe, source, options.groups, options.weights)
    X, y, groups, weights = dataset.X, dataset.y, dataset.groups, dataset.weights
    if X.shape[1:2] == (0,):
        raise PipequantError(
            f"{dataset.name} has no column left to predict from. Add features beside the target."
        )
    if y.size and (y == y[0]).all():
        raise PipequantError(
            f"Every row of {dataset.name} has the target {y[0]}. Use data with at least two values."
        )
    if dataset.kind == "images" and y.ndim == 1:
        _check_one_label_each(dataset)
    digest = None
    if source.sheet and source.sheet.file and dataset.kind != "images":
        with source.sheet.file.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()[:32]
    parts = [X, y, groups] if weights is None else [X, y, groups, weights]
    return replace(dataset, fingerprint=fingerprint(*parts), source_digest=digest)


def _check_one_label_each(dataset: Dataset) -> None:
    y, names = dataset.y, dataset.row_names
    firsts = np.unique(dataset.duplicates, return_index=True)[1][dataset.duplicates]
    clashes = [
        f"{names[firsts[row]]} ({y[firsts[row]]}) and {names[row]} ({y[row]})"
        for row in np.flatnonzero(y != y[firsts]).tolist()
    ]
    if clashes:
        raise PipequantError(f"The same image has two labels. Remove the wrong one of each:{listed(clashes)}")
