"""Predictions are appended to a journal as they come, and become a Parquet file when it is full."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import IO, TYPE_CHECKING

import msgspec
import numpy as np

from pipequant.table.predictions.examples import Examples
from pipequant.table.predictions.files import Contents, Entry, write_predictions
from pipequant.table.predictions.outputs import Label, Output, Outputs

if TYPE_CHECKING:
    import pyarrow as pa

_PARTS = ("validation", "test")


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
    journal.write(len(encoded).to_bytes(8, "little"))
    journal.write(encoded)
    journal.flush()


def convert(journal: Path) -> None:
    """Replace a journal by a Parquet file of the same name, so that doing it twice does no harm."""
    header, records = None, []
    with suppress(msgspec.MsgspecError, StopIteration):  # a kill may have cut the last record short
        encoded = _records(memoryview(journal.read_bytes()))
        header = msgspec.msgpack.decode(next(encoded), type=Header)
        for record in map(msgspec.msgpack.Decoder(tuple[Entry, Outputs]).decode, encoded):
            records.append(record)
    if header and records:
        contents = msgspec.structs.replace(header.contents, entries=[entry for entry, _ in records])
        write_predictions(prediction_rows(header, records), contents, journal.with_suffix(".parquet"))
    journal.unlink()


def _records(stored: memoryview) -> Iterator[memoryview]:
    while stored:
        end = 8 + int.from_bytes(stored[:8], "little")
        yield stored[8:end]
        stored = stored[end:]


def prediction_rows(header: Header, records: Sequence[tuple[Entry, Outputs]]) -> pa.Table:
    """One row per configuration, fold, example and target."""
    import pyarrow as pa

    blocks = [(entry, output) for entry, outputs in records for output in outputs]
    examples = [
        header.test if output.part == "test" else header.validation[entry.fold] for entry, output in blocks
    ]
    sizes = np.array([len(packed) // 4 for packed in examples])

    def repeated(values: Sequence[int]) -> np.ndarray:
        return np.repeat(np.array(values, np.int32), sizes)

    def coded(positions: np.ndarray, names: Sequence[str]) -> pa.Array:
        return pa.DictionaryArray.from_arrays(positions, pa.array(names, pa.string()), safe=False)

    numbers: dict[str, int] = {}
    configurations = repeated([numbers.setdefault(entry.configuration, len(numbers)) for entry, _ in blocks])
    columns = {
        "dataset": coded(np.zeros(sizes.sum(), np.int32), [header.contents.dataset]),
        "configuration": coded(configurations, list(numbers)),
        "fold": repeated([entry.fold for entry, _ in blocks]),
        "part": coded(repeated([_PARTS.index(output.part) for _, output in blocks]), _PARTS),
        "example": np.frombuffer(b"".join(examples), "<i4"),
        "target": repeated([output.target for _, output in blocks]),
    }
    fields = [pa.field(name, pa.array(column[:0]).type, nullable=False) for name, column in columns.items()]
    rows = pa.table(columns, pa.schema(fields))
    if not (classes := header.contents.classes):
        return rows.append_column(
            "prediction", [np.frombuffer(b"".join(output.values for _, output in blocks), "<f8")]
        )
    names: dict[str, int] = {}

    @cache
    def codes(target: int, labels: tuple[Label, ...]) -> np.ndarray:
        own = classes[target]
        texts = (
            str(own[own.index(label)] if label in own else label) for label in labels
        )  # 1.0 is the class 1
        return np.array([names.setdefault(text, len(names)) for text in texts], np.int32)

    known = list(map(tuple, classes))
    labels, probabilities, decisions = zip(
        *(
            _aligned(output, known[output.target], size)
            for (_, output), size in zip(blocks, sizes, strict=True)
        ),
        strict=True,
    )
    predicted = [
        codes(output.target, output.classes + output.other_labels)[own]
        for (_, output), own in zip(blocks, labels, strict=True)
    ]
    rows = rows.append_column("prediction", coded(np.concatenate(predicted), list(names)))
    for name, arrays in (("probabilities", probabilities), ("decisions", decisions)):
        widths = repeated([array.shape[1] for array in arrays])
        offsets = np.concatenate([[0], widths.cumsum()], dtype=np.int32)
        values = np.concatenate([array.ravel() for array in arrays])
        rows = rows.append_column(name, pa.ListArray.from_arrays(offsets, values, mask=pa.array(widths == 0)))
    return rows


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
