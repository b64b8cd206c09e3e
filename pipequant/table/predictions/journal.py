"""Predictions are appended to a journal as they come, and become a Parquet file when it is full."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import IO

import msgspec
import numpy as np
import polars as pl

from pipequant.table.predictions.examples import Examples
from pipequant.table.predictions.files import Contents, Entry, write_file
from pipequant.table.predictions.outputs import Label, Output, Outputs


class Header(msgspec.Struct, frozen=True):
    """A journal's first record: all that it takes to turn the others into Parquet."""

    contents: Contents
    validation: list[bytes]
    """Each fold's examples, as 32-bit numbers."""
    test: bytes

    @classmethod
    def of(cls, contents: Contents, examples: Examples) -> Header:
        *validation, test = (
            np.asarray(rows, "<i4").tobytes() for rows in (*examples.validation, examples.test)
        )
        return cls(contents, validation, test)


def append(journal: IO[bytes], record: Header | tuple[Entry, Outputs]) -> None:
    encoded = msgspec.msgpack.encode(record)
    journal.write(len(encoded).to_bytes(8, "little") + encoded)
    journal.flush()


def convert(journal: Path) -> None:
    """Replace a journal by a Parquet file of the same name, so that doing it twice does no harm."""
    records: list[tuple[Entry, Outputs]] = []
    with (
        journal.open("rb") as opened,
        suppress(msgspec.MsgspecError),
    ):  # the end, or a record that a kill cut short
        header = msgspec.msgpack.decode(_next_record(opened), type=Header)
        decoder = msgspec.msgpack.Decoder(tuple[Entry, Outputs])
        while True:
            records.append(decoder.decode(_next_record(opened)))
    if records:
        contents = msgspec.structs.replace(header.contents, entries=[entry for entry, _ in records])
        write_file(prediction_rows(header, records), contents, journal.with_suffix(".parquet"))
    journal.unlink()


def _next_record(journal: IO[bytes]) -> bytes:
    return journal.read(int.from_bytes(journal.read(8), "little"))


def prediction_rows(header: Header, records: Sequence[tuple[Entry, Outputs]]) -> pl.DataFrame:
    """One row per configuration, fold, example and target."""
    blocks = [(entry, output) for entry, outputs in records for output in outputs]
    examples = [
        header.test if output.part == "test" else header.validation[entry.fold] for entry, output in blocks
    ]
    sizes = [len(packed) // 4 for packed in examples]
    keys = pl.DataFrame(
        [
            (header.contents.dataset, entry.configuration, entry.fold, output.part, output.target)
            for entry, output in blocks
        ],
        {
            "dataset": pl.String,
            "configuration": pl.String,
            "fold": pl.Int32,
            "part": pl.String,
            "target": pl.Int32,
        },
        orient="row",
    )
    rows = keys[np.repeat(np.arange(len(blocks)), sizes)]
    rows.insert_column(4, pl.Series("example", np.frombuffer(b"".join(examples), "<i4")))
    if not (classes := list(map(tuple, header.contents.classes))):
        return rows.with_columns(
            prediction=np.frombuffer(b"".join(output.values for _, output in blocks), "<f8")
        )
    names: dict[str, int] = {}

    @cache
    def codes(target: int, labels: tuple[Label, ...]) -> np.ndarray:
        own = {label: label for label in classes[target]}  # 1.0 is the class 1
        return np.array([names.setdefault(str(own.get(label, label)), len(names)) for label in labels])

    labels, probabilities, decisions = zip(
        *(
            _aligned(output, classes[output.target], size)
            for (_, output), size in zip(blocks, sizes, strict=True)
        ),
        strict=True,
    )
    predicted = [
        codes(output.target, output.classes + output.other_labels)[own]
        for (_, output), own in zip(blocks, labels, strict=True)
    ]
    return rows.with_columns(
        prediction=pl.Series(list(names)).gather(np.concatenate(predicted)),
        probabilities=_lists(probabilities),
        decisions=_lists(decisions),
    )


def _lists(arrays: Sequence[np.ndarray]) -> pl.Series:
    """A list for each row of these arrays, and NULL where one has no columns."""
    import pyarrow as pa

    widths = np.repeat([array.shape[1] for array in arrays], [len(array) for array in arrays])
    offsets, values = np.append(0, widths.cumsum()), np.concatenate([array.ravel() for array in arrays])
    return pl.Series(pa.LargeListArray.from_arrays(offsets, values, mask=pa.array(widths == 0)))


def _aligned(output: Output, classes: tuple[Label, ...], size: int) -> tuple[np.ndarray, ...]:
    """The labels, and the probabilities and decision values by the dataset's classes, of which a fold may lack some."""
    probabilities = np.frombuffer(output.probabilities, "<f8").reshape(size, -1)
    decisions = np.frombuffer(output.decisions, "<f8").reshape(size, -1)
    labels = np.frombuffer(output.labels, "<i4") if output.labels else probabilities.argmax(axis=1)
    if output.classes == classes:
        return labels, probabilities, decisions
    positions = np.array([classes.index(label) for label in output.classes])

    def widened(values: np.ndarray, absent: float) -> np.ndarray:
        if not values.size:
            return values
        wide = np.full((size, len(classes)), absent)
        wide[:, positions] = values
        return wide

    if decisions.shape[1] == 1 and len(positions) == 2:
        decisions = np.hstack([-decisions, decisions])
    decisions = widened(decisions, -np.inf)[:, 1 if len(classes) == 2 else 0 :]
    return labels, widened(probabilities, 0.0), decisions
