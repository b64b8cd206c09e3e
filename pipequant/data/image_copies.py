"""Finds the images that show the same thing."""

import numpy as np

from pipequant.data.datasets import Dataset


def near_copies(dataset: Dataset) -> np.ndarray:
    """A label per image, equal for copies and near-copies."""
    return dataset.duplicates
