"""Feature extraction, the search for copies, `diagnose` and `predict`, each beside the script that it replaces."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from sklearn.datasets import load_sample_images, make_classification

from benchmarks.harness import Timing, cli, measure, python, run_cases, show

_LEARNER = '[learner.bayes]\nuse = "sklearn.naive_bayes.GaussianNB"\n'
_HARALICK = '[extraction.haralick]\nuse = "pipequant.features.Haralick"\ndistance = [1, 2, 3, 4]\n'
_NETWORKS = "".join(
    f'[extraction.{name}]\nuse = "pipequant.features.{name}"\n' for name in ("VGG16", "InceptionV3")
)
_FOREST = '[learner.forest]\nuse = "sklearn.ensemble.RandomForestClassifier"\nmin_samples_leaf = [1, 3, 9]\n'
_PATHS = "import glob, sys; paths = sorted(glob.glob(sys.argv[1] + '/*/*.png'))\n"
_HARALICK_API = """
from pipequant.features import Haralick
for distance in range(1, 5):
    Haralick(distance).transform(paths)
"""
_MAHOTAS = """
import mahotas, numpy as np
from PIL import Image
for path in paths:
    grey = np.array(Image.open(path).convert("L"))
    [mahotas.features.haralick(grey, distance=distance, return_mean=True) for distance in range(1, 5)]
"""
_NETWORKS_API = """
from pipequant.features import VGG16, InceptionV3
VGG16().transform(paths), InceptionV3().transform(paths)
"""
# Random weights cost what trained ones do, and spare the peer its download and loading.
_KERAS = """
import keras, numpy as np
from PIL import Image
for build, side in (keras.applications.VGG16, 224), (keras.applications.InceptionV3, 299):
    model = build(include_top=False, weights=None, pooling="avg", input_shape=(side, side, 3))
    for start in range(0, len(paths), 20):
        batch = [Image.open(each).resize((side, side), Image.BILINEAR) for each in paths[start : start + 20]]
        model.predict_on_batch(np.array(batch, np.float32) / 255)
"""
_ROWS = """
import sys, pandas as pd
from sklearn.ensemble import RandomForestClassifier
X = pd.read_csv(sys.argv[1]); y = X.pop("label"); forest = RandomForestClassifier(random_state=0)
"""
# The table's training and validation scores are taken as given, so no validation_curve is charged to the peer.
_SKLEARN_DIAGNOSIS = """
from sklearn.model_selection import cross_val_predict, learning_curve, train_test_split
X, _, y, _ = train_test_split(X, y, test_size=0.2, stratify=y, random_state=0)
learning_curve(forest, X, y, train_sizes=[0.125, 0.25, 0.4, 0.65, 1], scoring="neg_log_loss", n_jobs=2)
cross_val_predict(forest, X, y, method="predict_proba", n_jobs=2)
"""
_SKLEARN_PREDICTION = (
    "pd.DataFrame(forest.fit(X, y).predict_proba(X)).assign(p=forest.predict(X)).to_csv(sys.stdout)"
)
_COPIED = """
import sys, numpy as np
count = int(sys.argv[1]); X = np.random.default_rng(0).normal(size=(count, 20))
X[-count // 10 :] = X[: count // 10].round(2)
"""
_AS_TEXTS = "X = [' '.join(map(str, row)) for row in (X.round(2) * 100).round().astype(int).tolist()]\n"
_SPLIT = """
from pipequant.data.datasets import load_dataset
from pipequant.data.splits import make_splits
make_splits(load_dataset(X, np.arange(count) % 2), "classification")
"""
_NEIGHBORS = (
    "from sklearn.neighbors import NearestNeighbors; NearestNeighbors(n_neighbors=2).fit(X).kneighbors()"
)


def _add_images(folder: Path, numbers: range) -> None:
    """Crops of scikit-learn's two photographs, 120 pixels square."""
    photographs = load_sample_images().images
    for number in numbers:
        top, left = np.random.default_rng(number).integers((300, 520))
        (folder / str(number % 2)).mkdir(parents=True, exist_ok=True)
        crop = photographs[number % 2][top : top + 120, left : left + 120]
        Image.fromarray(crop).save(folder / f"{number % 2}/{number}.png", compress_level=1)


def _empty_cache() -> None:
    shutil.rmtree(os.environ["PIPEQUANT_CACHE"], ignore_errors=True)


def _extraction(
    scratch: Path, name: str, sizes: tuple[int, int], steps: str, api: str, peer: tuple[str, str]
) -> None:
    """The command line runs a whole grid with a trivial learner; the peer only extracts."""
    (scratch / "p.toml").write_text(steps + _LEARNER)
    for count in sizes:
        folder = scratch / f"images-{count}"
        _add_images(folder, range(count))
        theirs = measure(python(_PATHS + peer[1], folder))
        grid = cli("grid", scratch / "p.toml", folder, "-o", scratch / "t.parquet", "--force")

        def report(state: str, ours: Timing, count: int = count, theirs: Timing = theirs) -> None:
            show(f"{name}, {count:,} images, {state}", ours, theirs, peer[0])

        if count == sizes[0] or name == "Haralick":
            report("cold, API", measure(python(_PATHS + api, folder), before=_empty_cache))
        report("cold, CLI", measure(grid, before=_empty_cache))
        report("warm, CLI", measure(grid))
        report("warm, API", measure(python(_PATHS + api, folder)))
        if count == sizes[1]:
            _add_images(folder, range(count, count + 10))
            report("ten more, CLI", measure(grid))


def haralick(scratch: Path) -> None:
    _extraction(scratch, "Haralick", (60, 600), _HARALICK, _HARALICK_API, ("a mahotas loop", _MAHOTAS))


def networks(scratch: Path) -> None:
    from pipequant.features import VGG16, InceptionV3

    for each in (VGG16(), InceptionV3()):
        each.prepare()
    _extraction(scratch, "VGG16 and InceptionV3", (20, 200), _NETWORKS, _NETWORKS_API, ("Keras", _KERAS))


def winner(scratch: Path) -> None:
    (scratch / "p.toml").write_text(_FOREST)
    for count in (300, 3000):
        X, y = make_classification(count, 10, n_informative=5, random_state=0)
        data, table = scratch / f"{count}.csv", scratch / f"{count}.parquet"
        pd.DataFrame(X).add_prefix("x").assign(label=y).to_csv(data, index=False)
        measure(cli("grid", scratch / "p.toml", data, "-o", table))
        calls = {
            "diagnose": ((table, data), _SKLEARN_DIAGNOSIS, "learning_curve and cross_val_predict"),
            "predict": ((table, data, data), _SKLEARN_PREDICTION, "a scikit-learn script"),
        }
        for name, (words, code, peer_name) in calls.items():
            peer, named = measure(python(_ROWS + code, data)), ("--set", "min_samples_leaf=1")
            api = f"import sys, pipequant as pq; pq.{name}(*sys.argv[1:], configuration={{'min_samples_leaf': 1}})"
            show(f"{name}, {count:,} rows, CLI", measure(cli(name, *words, *named)), peer, peer_name)
            show(f"{name}, {count:,} rows, API", measure(python(api, *words)), peer, peer_name)
    show("diagnose, the paper's table alone, CLI", measure(cli("diagnose", "white-cells-tecom"), runs=3))


def copies(scratch: Path) -> None:
    """Loading and splitting, which finds the rounded tenth of the rows. The peer finds their nearest neighbours."""
    for count in (100_000, 1_000_000):
        peer = measure(python(_COPIED + _NEIGHBORS, count)) if count == 100_000 else None
        show(
            f"copies among {count:,} rows", measure(python(_COPIED + _SPLIT, count)), peer, "NearestNeighbors"
        )
    for count in (20_000, 200_000):
        show(f"copies among {count:,} texts", measure(python(_COPIED + _AS_TEXTS + _SPLIT, count)))


CASES: dict[str, Callable[[Path], None]] = {
    "haralick": haralick,
    "networks": networks,
    "winner": winner,
    "copies": copies,
}

if __name__ == "__main__":
    run_cases(CASES)
