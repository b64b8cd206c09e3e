"""A user's folder with a pipeline file, its module and a data file, for tests that run grids."""

import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import polars as pl
from PIL import Image

import pipequant as pq

FOLDS = 2


class Project:
    def __init__(self, folder):
        self.folder, self.control = folder, folder / "control"
        self.control.mkdir(parents=True)
        self.pipeline, self.data, self.out = (
            folder / each for each in ("p.toml", "flowers.csv", "t.parquet")
        )
        shutil.copy(Path(__file__).with_name("running") / "probes.py", folder)
        write_rows(self.data)
        self.define()

    def define(self, levels=(1, 2, 3), offset=0.0, more=""):
        self.pipeline.write_text(
            '[scale.standard]\nuse = "sklearn.preprocessing.StandardScaler"\n'
            f'[learner.probe]\nuse = "probes.Probe"\ncontrol = "{self.control.as_posix()}"\n'
            f"offset = {offset}\nlevel = {json.dumps(levels)}\n{more}"
        )

    def grid(self, data=None, **options):
        """With a `version`, so that no fit serves only to check stored rows."""
        options = {"out": self.out, "cv": FOLDS, "jobs": 1, "target": "kind", "version": "1", **options}
        return pq.grid(self.pipeline, data or self.data, **options)

    def words(self, *more):
        options = ["-o", self.out, "--target", "kind", "--cv", FOLDS, "--version", "1"]
        return ["grid", self.pipeline, self.data, *options, *more]

    def start(self, *more, **options):
        words = [sys.executable, "-m", "pipequant", *map(str, self.words(*more))]
        return subprocess.Popen(words, stderr=subprocess.PIPE, text=True, **options)

    def fits(self):
        """The levels fitted since this was last asked."""
        log = self.control / "fits"
        levels = sorted(log.read_text().split()) if log.exists() else []
        log.unlink(missing_ok=True)
        return levels

    def fault(self, name):
        (self.control / name).touch()

    def mend(self):
        for each in self.control.glob("*-*"):
            each.unlink()

    def waiting(self):
        """The process ids of the workers that hang."""
        return [int(each.name.split("-")[1]) for each in self.control.glob("waiting-*")]

    def unbroken(self, data=None, **options):
        """The scores of a run from scratch."""
        return scores(self.grid(data, out=None, **options))


def write_rows(path, seed=0, rows=40):
    rng = np.random.default_rng(seed)
    kind = np.arange(rows) % 2
    columns = {name: rng.normal(kind) for name in "abc"}
    pl.DataFrame({**columns, "kind": np.array(["rose", "tulip"])[kind]}).write_csv(path)
    return path


def write_images(folder, count=12):
    rng = np.random.default_rng(0)
    for label, brightest in (("dark", 200), ("light", 256)):
        (folder / label).mkdir(parents=True)
        for number in range(count):
            pixels = rng.integers(0, brightest, (8, 8), dtype=np.uint8)
            Image.fromarray(pixels).save(folder / label / f"{number:02}.png")
    return folder


def scores(table):
    """All of a table that a repeated run must reproduce."""
    frame = pl.read_parquet(table) if isinstance(table, Path) else table.frame()
    return frame.select(pl.exclude("^seconds.*$")).sort(pl.all()).rows(named=True)


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return result


def agrees_with_predictions(table):
    """Whether the scored rows, and no others, have predictions, and these give their losses."""
    return table.query("""
        SELECT bool_and(coalesce(abs(loss - recomputed) < 1e-5, false))
        FROM (FROM results WHERE failure IS NULL)
        FULL JOIN (
            SELECT dataset, configuration, fold,
                avg(-ln(greatest(probabilities[position]::double, 2.0 ** -52))) AS recomputed
            FROM predictions
            JOIN (SELECT *, dense_rank() OVER (ORDER BY label) AS position FROM examples) USING (dataset, example)
            WHERE part = 'validation'
            GROUP BY ALL
        ) USING (dataset, configuration, fold)
    """).item()
