"""Turns what a user names as a table (a file, a glob, a folder, a shipped name) into rows and metadata."""

from __future__ import annotations

import glob
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from pipequant.errors import PipequantError, unknown
from pipequant.notes import note
from pipequant.resources import shipped
from pipequant.space import Space
from pipequant.table.metadata import KEY, DatasetFacts, Metadata, Plain, Runs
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
    parquet = [_is_parquet(file) for file in files]
    each = [_metadata(file) if stored else PLAIN for file, stored in zip(files, parquet, strict=True)]
    name, metadata = ", ".join(names), _merged(each, files)
    if all(parquet):
        paths = tuple(file.resolve() for file in files)
        schemas = {file: _schema(file) for file in paths} if len(paths) > 1 else {}
        return Stored(name, paths, metadata, schemas)
    from pipequant.table.result_sheets import read_results

    frames = [read_results(file) for file in files]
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
    return [name for name, each in kinds.items() if len(each) > 1]


def _schema(file: Path) -> Mapping[str, pl.DataType]:
    with file.open("rb") as opened:
        return pl.read_parquet_schema(opened)


def _files(name: str) -> list[Path]:
    path = Path(name).expanduser()
    if path.is_file():
        return [path]
    if path.is_dir():
        inside = sorted(
            each for each in path.iterdir() if each.is_file() and not each.name.startswith((".", "~$"))
        )
        tables, sheets = (
            [each for each in inside if each.suffix.lower() in suffixes] for suffixes in (_PARQUET, _SHEETS)
        )
        if tables and sheets:
            note(
                f"Reading only the Parquet files of {name}, and not {', '.join(each.name for each in sheets[:3])}."
            )
        if tables or sheets:
            return tables or sheets
        if name not in shipped_tables():
            raise PipequantError(
                f"The folder {name} holds no Parquet or CSV table. `pipequant grid` makes one from data, "
                "and `pipequant import` from a search log."
            )
    matches = map(Path, sorted(glob.glob(str(path), recursive=True)))
    if found := [each for each in matches if each.is_file() and not is_in_store(each)]:
        return found
    if found := [
        file for stem, file in shipped_tables().items() if Path(stem).match(name or "/") or name == file.name
    ]:
        return found
    if path.suffix or len(path.parts) > 1 or not shipped_tables():
        raise PipequantError(f"No file matches {name}. Check the path.")
    raise unknown("file or shipped table", name, shipped_tables())


def _is_parquet(file: Path) -> bool:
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
    described = [(each, file) for each, file in zip(tables, files, strict=True) if each.space]
    if len(tables) == 1 or not described:
        return tables[0]
    first, first_file = described[0]
    assert first.space
    datasets: dict[str, DatasetFacts] = {}
    naive: dict[str, str] = {}
    for each, file in described:
        assert each.space
        differences = {
            "steps": each.space.step_names != first.space.step_names,
            "metrics": (each.metric, each.metric in each.maximized)
            != (first.metric, first.metric in first.maximized),
            "fidelities": each.fidelity != first.fidelity,
            "kinds of row (results and replayed runs)": (each.is_runs) != (first.is_runs),
            "searched paths": _searched_path(each) != _searched_path(first),
            "naive algorithms": any(naive.setdefault(*pair) != pair[1] for pair in each.space.naive.items()),
            "data or splits under one dataset name": any(
                replace(datasets.setdefault(name, facts), steps=()) != replace(facts, steps=())
                for name, facts in each.datasets.items()
            ),
        }
        for what, differs in differences.items():
            if differs:
                raise PipequantError(
                    f"{file} and the files before it ({first_file}, ...) have different {what}, "
                    "so they can't be read as one table. Name files that belong together."
                )
    space = united([each.space for each in tables])
    own = defaultdict(list)
    for each, file in described:
        assert each.space
        for name in each.datasets or (_dataset_names(file) if each.space != space else ()):
            own[name].append(Space(steps) if (steps := each.facts(name).steps) else each.space)
    for name, spaces in own.items():
        part = united(spaces) if space else None
        datasets[name] = replace(
            datasets.get(name, DatasetFacts()), steps=part.steps if part and part != space else ()
        )
    return replace(
        first,
        origin=first.origin if first.is_runs or len({type(each.origin) for each in tables}) == 1 else Plain(),
        space=space,
        maximized=tuple(dict.fromkeys(name for each in tables for name in each.maximized)),
        minimized=tuple(dict.fromkeys(name for each in tables for name in each.minimized)),
        pipeline=first.pipeline if all(each.pipeline == first.pipeline for each in tables) else {},
        datasets=datasets,
        files=tuple(file.name for file in files),
        steps=tuple(first.space.step_names),
        naive=naive,
    )


def _dataset_names(file: Path) -> list[str]:
    return pl.scan_parquet(file, glob=False).select(pl.col("dataset").unique()).collect()["dataset"].to_list()


def _searched_path(metadata: Metadata) -> str | None:
    return metadata.origin.path if isinstance(metadata.origin, Runs) else None
