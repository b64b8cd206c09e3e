"""A user's module, copied beside a pipeline file: a classifier that logs its fits and misbehaves on demand.

A file named `<fault>-<level>` in the folder `control` makes that level show that fault.
"""

import os
import signal
import time
import traceback
from pathlib import Path

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin


class Probe(ClassifierMixin, BaseEstimator):
    def __init__(self, control=".", level=1, offset=0.0):
        self.control = control
        self.level = level
        self.offset = offset

    def fit(self, X, y):
        control, X = Path(self.control), np.asarray(X)
        # A finished grid fits its winner again to measure the columns' importance. Those fits give no rows.
        if not any(frame.name == "column_importance" for frame in traceback.extract_stack()):
            with (control / "fits").open("a") as log:
                log.write(f"{self.level}\n")
        if (control / f"raise-{self.level}").exists():
            raise RuntimeError("no luck")
        if (control / f"crash-{self.level}").exists():
            os.kill(os.getpid(), signal.SIGKILL)
        if (control / f"exit-{self.level}").exists():
            raise SystemExit(3)
        if (control / f"slow-{self.level}").exists():
            time.sleep(2.2)
        while (control / f"hang-{self.level}").exists():
            (control / f"waiting-{os.getpid()}").touch()
            time.sleep(0.02)
        self.classes_ = np.unique(y)
        self.centres_ = np.array([X[y == each].mean(axis=0) for each in self.classes_])
        self.centres_ += np.random.normal(self.offset, 0.1, self.centres_.shape)
        return self

    def predict_proba(self, X):
        distances = np.linalg.norm(np.asarray(X)[:, None] - self.centres_, axis=2)
        weights = np.exp(-distances / (float(self.level or 0) + 1))
        return weights / weights.sum(axis=1, keepdims=True)

    def predict(self, X):
        return self.classes_[self.predict_proba(X).argmax(axis=1)]
