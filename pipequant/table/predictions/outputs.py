"""The form in which predictions travel from a worker to the store."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

import msgspec
import numpy as np

Label: TypeAlias = bool | int | float | str
Classes: TypeAlias = Sequence[Sequence[Label]]
"""A dataset's classes, for each target. Empty for regression."""
Part: TypeAlias = Literal["validation", "test"]


class Output(msgspec.Struct, array_like=True, frozen=True):
    """What one fitted configuration gave for one target, on a fold's validation rows or on the test rows.

    The arrays are kept as bytes, which cost next to nothing to pickle and to journal. Empty means absent.
    """

    part: Part
    target: int = 0
    values: bytes = b""
    classes: tuple[Label, ...] = ()
    labels: bytes = b""
    """Positions in `classes`, followed by `other_labels`."""
    probabilities: bytes = b""
    decisions: bytes = b""
    other_labels: tuple[Label, ...] = ()
    """What was predicted and is no class, such as a label for outliers."""


Outputs: TypeAlias = tuple[Output, ...]
"""All that one configuration predicted on one fold."""


def regression_outputs(part: Part, values: Any) -> Outputs:
    """`values` has a row per example, in the order of the split, and a column per target if there are several."""
    columns = np.asarray(values).reshape(len(values), -1).T
    return tuple(Output(part, target, _floats(column)) for target, column in enumerate(columns))


def classification_output(
    part: Part,
    classes: Any,
    *,
    probabilities: Any = None,
    decisions: Any = None,
    labels: Any = None,
    target: int = 0,
) -> Output:
    """`probabilities` has a column for each of the model's `classes`; so has `decisions`, or one for two.

    `labels` are the predicted classes. They are needed without probabilities, or if they may not be the likeliest.
    """
    known = plain_labels(classes)
    positions, others = b"", np.array([])
    if labels is not None:
        classes, labels = np.asarray(classes), np.ravel(labels)
        found = (labels[:, None] == classes).argmax(axis=1)
        if (strange := classes[found] != labels).any():
            others, places = np.unique(labels[strange], return_inverse=True)
            found[strange] = len(classes) + places
        positions = found.astype("<i4").tobytes()
    if decisions is not None and np.size(decisions) != len(decisions) * (
        1 if len(known) == 2 else len(known)
    ):
        decisions = None  # one value for each pair of classes, which no metric reads
    return Output(
        part, target, b"", known, positions, _floats(probabilities), _floats(decisions), plain_labels(others)
    )


def plain_labels(classes: Any) -> tuple[Label, ...]:
    """Classes as Python's own values. Dates and the like become text."""
    listed = (
        label.item() if isinstance(label, np.generic) else label for label in np.asarray(classes).tolist()
    )
    return tuple(label if isinstance(label, Label) else str(label) for label in listed)


def _floats(array: Any) -> bytes:
    return b"" if array is None else np.asarray(array, dtype="<f8").tobytes()
