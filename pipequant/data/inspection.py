"""Looks at data once, and returns the recipe to read it by, or raises the question that only its owner can answer."""

from dataclasses import replace

import numpy as np

from pipequant.data import file_groups, leaks, listings
from pipequant.data.applying import inner_paths, labelled_rows, without_features
from pipequant.data.columns import Sheet, declared_type, is_prose, is_text, plain
from pipequant.data.dataset import TRAIN
from pipequant.data.identifiers import MOST_CLASSES
from pipequant.data.images import is_image_path
from pipequant.data.recipe import NO_GROUPS, DataRecipe, Options
from pipequant.data.sources import Source
from pipequant.errors import PipequantError, Question
from pipequant.notes import note
from pipequant.table.column_types import ColumnType

_USUAL_TARGETS = ("target", "label", "labels", "class", "y")
_MOST_UNGROUPED = 0.1  # the share of rows that may be left out for want of a group


def inspect(source: Source, options: Options) -> DataRecipe:
    recipe, sheet = _named_roles(source, options), source.sheet
    is_whole = source.X is None  # a sheet that holds its own labels
    if sheet and is_whole:
        recipe = _with_labels(recipe, sheet, options)
    rows = labelled_rows(recipe, source)
    if sheet and source.kind == "table":
        recipe = replace(recipe, split=_split_column(sheet, recipe, rows))
        if is_whole or options.parse_cells:
            recipe = _with_types(recipe, sheet, rows, is_whole)
    dataset = without_features(recipe, source, rows)
    inner = inner_paths(dataset, source)
    if isinstance(rule := options.groups, str) and not recipe.groups and plain(rule) != NO_GROUPS:
        if not inner:
            raise PipequantError(
                f"The data has no column {rule!r} to group by. {sheet.listing if sheet else 'Pass one group per row.'}"
            )
        recipe = replace(
            recipe, file_groups=rule, folder_depth=file_groups.checked_depth(rule, dataset.row_names, inner)
        )
    recipe = replace(recipe, left_out=leaks.columns_to_leave_out(dataset, source, options, inner))
    if sheet and is_whole and len(features := recipe.feature_types) == 1 and recipe.kind == "table":
        [(name, found)] = features.items()
        if is_prose(sheet.values(name, found, rows)):
            return replace(recipe, kind="text", content=name)
    return recipe


def _named_roles(source: Source, options: Options) -> DataRecipe:
    recipe = DataRecipe(source.kind, near_copies=options.near_copies is not False, missing=options.missing)
    sheet, weights = source.sheet, options.sample_weight if isinstance(options.sample_weight, str) else None
    if sheet is None:
        if named := next(filter(None, [*options.drop, *options.keep, weights]), None):
            raise PipequantError(
                f"The data has no column {named!r}. Only a sheet or a frame has named columns."
            )
        return recipe
    return replace(
        recipe,
        groups=sheet.find(options.groups) if sheet.has(options.groups) else None,
        weights=weights and sheet.find(weights, "column of weights"),
        drop=tuple(sheet.find(name, "column to drop") for name in options.drop),
        keep=tuple(sheet.find(name, "column to keep") for name in options.keep),
    )


def _with_labels(recipe: DataRecipe, sheet: Sheet, options: Options) -> DataRecipe:
    """With the targets, their types and that of the groups, and the count of the rows that lack one."""
    if (
        sheet.file
        and (paths := list(filter(is_image_path, sheet.names)))
        and listings.path_column(sheet.cells[paths])
    ):
        raise PipequantError(
            f"{sheet} starts with the image {paths[0]}. Add a header row, such as: file,label"
        )
    targets = find_targets(sheet, options.target) if options.labelled or options.target else ()
    types, lacking, rows = {}, {}, np.ones(len(sheet.cells), bool)
    for name in filter(None, [*targets, recipe.groups]):
        types[name] = label_type(sheet, name, options.missing, is_target=name in targets)
        is_blank = rows & sheet.labels(name, types[name]).isna().to_numpy()
        if name == recipe.groups and is_blank.sum() > _MOST_UNGROUPED * rows.sum():
            raise PipequantError(
                f"The group is missing in {is_blank.sum():,} of {rows.sum():,} rows. Fill in the column {name!r}."
            )
        rows &= ~is_blank
        if not rows.any():
            raise PipequantError(
                f"The column {name!r} of {sheet} is empty. Name the one with the labels with --target."
            )
        if is_blank.any():
            lacking[name] = int(is_blank.sum())
    return replace(recipe, targets=targets, types=types, rows_without=lacking)


def find_targets(sheet: Sheet, target: str | None) -> tuple[str, ...]:
    if target is not None:
        return tuple(
            sheet.find(name, "target column")
            for name in ([target] if sheet.has(target) else target.split(","))
        )
    usual = [name for name in sheet.names if plain(name) in _USUAL_TARGETS]
    if not usual and len(sheet.names) == 2 and (paths := listings.path_column(sheet.cells)):
        usual = [name for name in sheet.names if name != paths]
    if len(usual) != 1:
        raise PipequantError(
            f"Name the column of {sheet} to predict with --target COLUMN (in Python, target=, or y= for "
            f"labels that lie apart). {sheet.listing}"
        )
    note(f"Predicting the column {usual[0]!r}; --target names another.")
    return (usual[0],)


def label_type(sheet: Sheet, name: str, missing: tuple[str, ...], is_target: bool) -> ColumnType:
    """Classes are text unless a file has plain numbers, and those lose no spelling, as `1.10` beside `1.1` would."""
    column, text = sheet.column(name), ColumnType("text", missing=missing)
    is_quantity = is_target and column.nunique() > MOST_CLASSES
    if is_text(column) and not is_quantity:
        return text
    found = sheet.type_of(name, missing)
    if found.kind == "number" and name in sheet.written and column.nunique() <= MOST_CLASSES:
        spellings = sheet.spelled(name).filter(column.notna().to_numpy()).str.replace(r"[.,]0+$", "")
        return found if spellings.n_unique() == column.nunique() else text
    return text if is_text(column) and found.kind != "number" else found


def _split_column(sheet: Sheet, recipe: DataRecipe, rows: np.ndarray) -> str | None:
    """A column is the user's split if it says `train` in some rows, and `valid` or `test` in the others."""
    found, settled = {}, {*recipe.other_roles, *recipe.keep}
    head = sheet.cells.head(100)
    glance = Sheet(head.loc[:, [dtype.kind in "OU" for dtype in head.dtypes]].astype(str))
    for name in glance.names:
        if name not in settled and glance.parts(name).count():
            parts = sheet.parts(name)[rows]
            if parts.nunique() > 1 and (parts == TRAIN).any() and parts.count() >= 0.9 * len(parts):
                found[name] = parts
    if len(found) > 1:
        ways = [(f"To split by {name!r}", {"drop": sorted(found.keys() - {name})}) for name in found]
        raise Question(f"The columns {', '.join(map(repr, found))} each divide the rows into parts.", ways)
    for name, parts in found.items():
        if parts.hasnans:
            row = parts.isna().idxmax()
            raise Question(
                f"The column {name!r} splits the rows, but row {row + 1} has {sheet.column(name).iloc[row]!r}. "
                "Write train, valid or test there.",
                [("To let pipequant split the rows", {"drop": [name]})],
            )
    return next(iter(found), None)


def _with_types(recipe: DataRecipe, sheet: Sheet, rows: np.ndarray, is_whole: bool) -> DataRecipe:
    """Only a feature that the user has not vouched for is worth a question."""
    taken = [sheet.names[name] for name in recipe.other_roles]
    if is_whole and (paths := listings.path_column(sheet.cells.drop(columns=taken))):
        recipe = replace(recipe, kind="images", content=paths)
    types, unasked = {}, {*recipe.other_roles, *recipe.keep}
    for name in sheet.names:
        try:
            found = recipe.types.get(name) or sheet.type_of(name, recipe.missing, rows)
        except Question:
            if recipe.kind == "table" and name not in unasked:
                raise
            found = declared_type(sheet.column(name))
        types[name] = ColumnType("text") if found.unit and name in recipe.keep else found
    return replace(recipe, types=types)
