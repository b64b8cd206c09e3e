"""Turns what a user names as a table (a file, a glob, a folder, a shipped name) into rows and metadata."""

from __future__ import annotations

import glob
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

import polars as pl

from pipequant.errors import PipequantError, unknown
from pipequant.notes import note
from pipequant.resources import shipped
from pipequant.space import Space
from pipequant.table.metadata import KEY, DatasetFacts, Evaluated, Metadata, Plain
from pipequant.table.predictions.store import is_in_store
from pipequant.table.table import Stored
from pipequant.table.writing import configuration_schema

PLAIN = Metadata(Plain())
_PARQUET = (".parquet", ".pq", ".parq")
_SHEETS = (".csv", ".tsv", ".xlsx", ".xls", ".ods")


def shipped_tables() -> dict[str, Path]:
    return {path.stem: path for path in sorted(shipped("tables").glob("*.parquet"))}


def locate(names: Sequence[str]) -> Stored:
    """The table in these places. Many files act as one."""
    files = list({file.resolve(): file for name in names for file in _files(name)}.values())
    name, metadata = ", ".join(names), _merged({file: _metadata(file) for file in files})
    if all(map(is_parquet, files)):
        paths = tuple(file.resolve() for file in files)
        schemas = (
            {file: pl.scan_parquet(file, glob=False).collect_schema() for file in paths}
            if len(paths) > 1
            else {}
        )
        return Stored(name, paths, metadata, schemas)
    from pipequant.table.result_sheets import in_layout
    from pipequant.table.sheets import read_cells

    frames = [in_layout(read_cells(file), file) for file in files]
    schemas = {file: frame.schema for file, frame in zip(files, frames, strict=True)}
    return Stored(name, pl.concat(frames, how="diagonal_relaxed"), metadata, schemas)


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
    if not is_parquet(file):
        return PLAIN
    try:
        with file.open("rb") as opened:
            stored = pl.read_parquet_metadata(opened).get(KEY)
    except (OSError, pl.exceptions.PolarsError) as problem:
        raise PipequantError(
            f"{file} is not a whole Parquet file ({problem}). It may have been cut short: copy or make it again."
        ) from problem
    return PLAIN if stored is None else Metadata.from_json(stored, str(file))


def _merged(files: Mapping[Path, Metadata]) -> Metadata:
    """One description for many files, or a refusal if their rows can't stand in one table.

    If their spaces differ, the whole has none, and each dataset keeps that of its own files.
    """
    tables = list(files.values())
    spaces = {file: table.space for file, table in files.items() if table.space}
    if len(files) == 1 or not spaces:
        return tables[0]
    _check_alike(files, spaces)
    first, space = files[next(iter(spaces))], next(iter(spaces.values()))
    is_one_space = all(table.space == space for table in tables)
    is_one_kind = first.is_runs or len({type(table.origin) for table in tables}) == 1
    return replace(
        first,
        origin=first.origin if is_one_kind else Plain(),
        space=space if is_one_space else None,
        maximized=tuple(dict.fromkeys(chain.from_iterable(table.maximized for table in tables))),
        minimized=tuple(dict.fromkeys(chain.from_iterable(table.minimized for table in tables))),
        pipeline=first.pipeline if all(table.pipeline == first.pipeline for table in tables) else {},
        datasets=_merged_datasets(files, spaces, is_one_space),
        files=tuple(file.name for file in files),
        steps=tuple(space.step_names),
        naive=dict(chain.from_iterable(own.naive.items() for own in spaces.values())),
    )


def _check_alike(tables: Mapping[Path, Metadata], spaces: Mapping[Path, Space]) -> None:
    """Whatever two files both say, they must say alike."""
    said: dict[tuple[str, str], object] = {}
    has_ranges = any(
        space.continuous and isinstance(tables[file].origin, Evaluated) for file, space in spaces.items()
    )
    for file, space in spaces.items():
        table = tables[file]
        facts: dict[tuple[str, str], object] = {
            ("steps", ""): space.step_names,
            ("spaces, with ranges among them", ""): space if has_ranges else None,
            ("metrics", ""): (table.metric, table.metric in table.maximized),
            ("fidelities", ""): table.fidelity,
            ("kinds of row (results and replayed runs)", ""): table.is_runs,
            ("searched paths", ""): table.runs.path if table.is_runs else None,
        }
        for step, algorithm in space.naive.items():
            facts["naive algorithms", step] = algorithm
        for name, dataset in table.datasets.items():
            facts["data or splits under one dataset name", name] = replace(dataset, steps=())
        for key, value in facts.items():
            if said.setdefault(key, value) != value:
                raise PipequantError(
                    f"{file} and the files before it ({next(iter(spaces))}, ...) have different {key[0]}, "
                    "so they can't be read as one table. Name files that belong together."
                )


def _merged_datasets(
    tables: Mapping[Path, Metadata], spaces: Mapping[Path, Space], is_one_space: bool
) -> dict[str, DatasetFacts]:
    """Each dataset's facts, with its own space if all its files have the same, and its values keep their types."""
    types = {column for space in spaces.values() for column in configuration_schema(space).items()}
    keeps_types = len(types) == len(dict(types))
    datasets: dict[str, DatasetFacts] = {}
    for file, space in spaces.items():
        for name in tables[file].datasets or (() if is_one_space else _dataset_names(file)):
            facts = tables[file].facts(name)
            steps = facts.steps or (() if is_one_space else space.steps)
            agrees = name not in datasets or datasets[name].steps == steps
            datasets[name] = replace(facts, steps=steps if agrees and keeps_types else ())
    return datasets


def _dataset_names(file: Path) -> list[str]:
    return pl.read_parquet(file, columns=["dataset"], glob=False)["dataset"].unique().to_list()
