"""Turns what a user names as a table (a file, a glob, a folder, a shipped name) into rows and metadata."""

from __future__ import annotations

import glob
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

import polars as pl

from pipequant.errors import PipequantError, unknown
from pipequant.notes import note
from pipequant.resources import shipped
from pipequant.space import Space
from pipequant.table.metadata import KEY, DatasetFacts, Metadata, Plain
from pipequant.table.predictions.store import is_in_store
from pipequant.table.spaces import united
from pipequant.table.table import Schemas, Stored

PLAIN = Metadata(Plain())
_PARQUET = (".parquet", ".pq", ".parq")
_SHEETS = (".csv", ".tsv", ".xlsx", ".xls", ".ods")


def shipped_tables() -> dict[str, Path]:
    return {path.stem: path for path in sorted(shipped("tables").glob("*.parquet"))}


def locate(names: Sequence[str]) -> Stored:
    """The table in these places. Many files act as one."""
    files = list({file.resolve(): file for name in names for file in _files(name)}.values())
    parquet = [is_parquet(file) for file in files]
    each = [_metadata(file) if stored else PLAIN for file, stored in zip(files, parquet, strict=True)]
    name, metadata = ", ".join(names), _merged(each, files)
    if all(parquet):
        paths = tuple(file.resolve() for file in files)
        schemas = {file: _schema(file) for file in paths} if len(paths) > 1 else {}
        return Stored(name, paths, metadata, schemas)
    from pipequant.table.result_sheets import in_layout
    from pipequant.table.sheets import read_cells

    frames = [in_layout(read_cells(file), file) for file in files]
    schemas = {file: frame.schema for file, frame in zip(files, frames, strict=True)}
    mixed = mixed_columns(schemas, metadata)
    texts = [
        frame.cast({column: pl.String for column in mixed if column in frame.columns}) for frame in frames
    ]
    return Stored(name, pl.concat(texts, how="diagonal_relaxed"), metadata, schemas)


def mixed_columns(schemas: Schemas, metadata: Metadata) -> list[str]:
    """The hyperparameters whose type differs between files. They are read as text, so 1 and true stay apart.

    So do 1 and 1.0 in our own files. In others, floats are often integers that pandas made room for NULL in.
    """
    whole = pl.Float64() if metadata == PLAIN else pl.Int64()
    kinds = defaultdict(set)
    for schema in schemas.values():
        for name, kind in schema.items():
            if name.count("__") > 1 and kind != pl.Null:
                kinds[name].add(whole if kind.is_integer() else kind)
    return [name for name, seen in kinds.items() if len(seen) > 1]


def _tables_in(folder: Path) -> list[Path]:
    files = sorted(
        file for file in folder.iterdir() if file.is_file() and not file.name.startswith((".", "~$"))
    )
    tables = [file for file in files if file.suffix.lower() in _PARQUET]
    sheets = [file for file in files if file.suffix.lower() in _SHEETS]
    if tables and sheets:
        note(
            f"Reading only the Parquet files of {folder}, and not {', '.join(file.name for file in sheets[:3])}."
        )
    return tables or sheets


def _schema(file: Path) -> Mapping[str, pl.DataType]:
    with file.open("rb") as opened:
        return pl.read_parquet_schema(opened)


def _files(name: str) -> list[Path]:
    path = Path(name).expanduser()
    if path.is_file():
        return [path]
    if path.is_dir():
        if found := _tables_in(path):
            return found
        if name not in shipped_tables():
            raise PipequantError(
                f"The folder {name} holds no Parquet or CSV table. `pipequant grid` makes one from data, "
                "and `pipequant import` from a search log."
            )
    matches = map(Path, sorted(glob.glob(str(path), recursive=True)))
    if found := [file for file in matches if file.is_file() and not is_in_store(file)]:
        return found
    if found := [
        file for stem, file in shipped_tables().items() if Path(stem).match(name or "/") or name == file.name
    ]:
        return found
    if path.suffix or len(path.parts) > 1 or not shipped_tables():
        raise PipequantError(f"No file matches {name}. Check the path.")
    raise unknown("file or shipped table", name, shipped_tables())


def is_parquet(file: Path) -> bool:
    with file.open("rb") as opened:
        return opened.read(4) == b"PAR1" or file.suffix.lower() in _PARQUET


def _metadata(file: Path) -> Metadata:
    try:
        with file.open("rb") as opened:
            stored = pl.read_parquet_metadata(opened).get(KEY)
    except (OSError, pl.exceptions.PolarsError) as problem:
        raise PipequantError(
            f"{file} is not a whole Parquet file ({problem}). It may have been cut short: copy or make it again."
        ) from problem
    return PLAIN if stored is None else Metadata.from_json(stored, str(file))


def _merged(tables: Sequence[Metadata], files: Sequence[Path]) -> Metadata:
    """One description for many files, or a refusal if their rows can't stand in one table."""
    described = {file: table for table, file in zip(tables, files, strict=True) if table.space}
    if len(tables) == 1 or not described:
        return tables[0]
    _check_alike(described)
    first, space = next(iter(described.values())), united([table.space for table in tables])
    assert first.space
    is_one_kind = first.is_runs or len({type(table.origin) for table in tables}) == 1
    return replace(
        first,
        origin=first.origin if is_one_kind else Plain(),
        space=space,
        maximized=tuple(dict.fromkeys(chain.from_iterable(table.maximized for table in tables))),
        minimized=tuple(dict.fromkeys(chain.from_iterable(table.minimized for table in tables))),
        pipeline=first.pipeline if all(table.pipeline == first.pipeline for table in tables) else {},
        datasets=_merged_datasets(described, space),
        files=tuple(file.name for file in files),
        steps=tuple(first.space.step_names),
        naive=dict(chain.from_iterable(table.space.naive.items() for table in tables if table.space)),
    )


def _check_alike(tables: Mapping[Path, Metadata]) -> None:
    """Whatever two files both say, they must say alike."""
    said: dict[tuple[str, str], object] = {}
    for file, table in tables.items():
        assert table.space
        facts: dict[tuple[str, str], object] = {
            ("steps", ""): table.space.step_names,
            ("metrics", ""): (table.metric, table.metric in table.maximized),
            ("fidelities", ""): table.fidelity,
            ("kinds of row (results and replayed runs)", ""): table.is_runs,
            ("searched paths", ""): table.runs.path if table.is_runs else None,
        }
        for step, algorithm in table.space.naive.items():
            facts["naive algorithms", step] = algorithm
        for name, dataset in table.datasets.items():
            facts["data or splits under one dataset name", name] = replace(dataset, steps=())
        for key, value in facts.items():
            if said.setdefault(key, value) != value:
                raise PipequantError(
                    f"{file} and the files before it ({next(iter(tables))}, ...) have different {key[0]}, "
                    "so they can't be read as one table. Name files that belong together."
                )


def _merged_datasets(tables: Mapping[Path, Metadata], space: Space | None) -> dict[str, DatasetFacts]:
    """Each dataset's facts, with its own space where that is only a part of the whole `space`."""
    datasets: dict[str, DatasetFacts] = {}
    spaces = defaultdict(list)
    for file, table in tables.items():
        for name in table.datasets or (_dataset_names(file) if table.space != space else ()):
            facts = table.facts(name)
            spaces[name].append(Space(facts.steps) if facts.steps else table.space)
            if name in table.datasets or name not in datasets:
                datasets[name] = facts
    for name, own in spaces.items():
        part = united(own) if space else None
        datasets[name] = replace(datasets[name], steps=part.steps if part and part != space else ())
    return datasets


def _dataset_names(file: Path) -> list[str]:
    return pl.scan_parquet(file, glob=False).select(pl.col("dataset").unique()).collect()["dataset"].to_list()
