"""How well near-copies are found, and how the winner of `pretrained` does on images that it has not seen.

    python -m benchmarks.image_accuracy copies DATA...
    python -m benchmarks.image_accuracy winner DATA...

DATA is a folder of classes, a list of images, or `digits`. If a list has a column `specimen`, the pairs
that are found are checked against it.
"""

import argparse
import io
import json
import logging
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, pair_confusion_matrix
from sklearn.model_selection import StratifiedGroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import pipequant as pq
from pipequant.data.datasets import Dataset, load_dataset
from pipequant.data.image_copies import copy_labels, near_copies
from pipequant.data.scanning import thumbnail_of, thumbnails
from pipequant.features import Pretrained

_PLANTED = 20


def _compressed(image: Image.Image) -> Image.Image:
    image.save(file := io.BytesIO(), "JPEG", quality=40)
    return Image.open(file)


_CHANGES = {
    "darker": lambda image: image.point(lambda value: round(200 * (value / 255) ** 1.4)),
    "rescaled": lambda image: image.resize((round(0.6 * image.width), round(0.6 * image.height))),
    "recompressed": _compressed,
    "flipped": lambda image: image.transpose(Image.Transpose.FLIP_LEFT_RIGHT),
}


def _load(name: str) -> Dataset:
    if name != "digits":
        return load_dataset(name, groups="none")
    digits = load_digits()
    return load_dataset(
        [Image.fromarray(each) for each in (15 * digits.images).astype(np.uint8)], digits.target
    )


def copies(name: str) -> dict[str, object]:
    """The share of images that are joined to another, and then of planted copies that are found."""
    dataset = _load(name)
    labels = near_copies(dataset.X)
    sizes = np.bincount(labels)
    figures = {"images": len(labels), "joined": (sizes[labels] > 1).mean(), "largest": int(sizes.max())}
    if Path(name).suffix == ".csv" and "specimen" in (sheet := pd.read_csv(name)):
        (_, false), (missed, found) = pair_confusion_matrix(sheet.specimen, labels)
        figures |= {"recall": found / (found + missed), "precision": found / (found + false)}
    rows = np.random.default_rng(0).permutation(len(labels))[: _PLANTED * len(_CHANGES)].reshape(-1, _PLANTED)
    planted = [
        thumbnail_of(np.asarray(change(Image.fromarray(image.pixels()))))
        for change, some in zip(_CHANGES.values(), rows, strict=True)
        for image in dataset.X[some]
    ]
    own, new = np.split(copy_labels(np.concatenate([thumbnails(dataset.X), planted])), [len(labels)])
    return figures | dict(zip(_CHANGES, (own[rows] == new.reshape(rows.shape)).mean(axis=1), strict=True))


def winner(name: str) -> dict[str, object]:
    """Nested cross-validation: each image is predicted once, by a grid and by scripts that never saw it.

    The scripts are DINOv2-small's own output and a default logistic regression, with and without standardising.
    """
    dataset = _load(name)
    X, y, specimens = dataset.X, dataset.y, near_copies(dataset.X)
    classes = np.unique(y)
    predicted = {each: np.empty((len(y), len(classes))) for each in ("winner", "script", "scaled_script")}
    for train, held in StratifiedGroupKFold(3, shuffle=True, random_state=1).split(X, y, specimens):
        table = pq.grid("pretrained", X[train], y[train], test_size=0, predictions=0)
        predicted["winner"][held] = pq.best(table, X[train], y[train]).predict_proba(X[held])
        for script, scaler in {"script": None, "scaled_script": StandardScaler()}.items():
            model = make_pipeline(Pretrained(), scaler, LogisticRegression(max_iter=1000))
            predicted[script][held] = model.fit(X[train], y[train]).predict_proba(X[held])
    wrong = {each: classes[values.argmax(axis=1)] != y for each, values in predicted.items()}
    return {
        "images": len(y),
        **{f"{each}_error": values.mean() for each, values in wrong.items()},
        **{f"{each}_loss": log_loss(y, values) for each, values in predicted.items()},
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("case", choices=["copies", "winner"])
    parser.add_argument("data", nargs="+")
    args = parser.parse_args()
    logging.getLogger("pipequant").setLevel(logging.WARNING)
    for each in args.data:
        found = {"copies": copies, "winner": winner}[args.case](each)
        print(json.dumps({"data": Path(each).name} | {k: round(v, 3) for k, v in found.items()}), flush=True)
