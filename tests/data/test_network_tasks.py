"""How any network is run, shown on a stand-in that rounds by its batch and has little memory."""

import time

import numpy as np
import pytest
from pictures import StandIn, class_folders, extracted, picture
from sklearn.linear_model import LogisticRegression

import pipequant as pq
from pipequant import PipequantError
from pipequant.features import ImageFunction, tasks

IMAGES = [picture(seed) for seed in range(20)]
MEANS = np.mean(IMAGES, axis=(1, 2))


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PIPEQUANT_CACHE", str(tmp_path / "cache"))


def test_a_batch_that_fails_is_halved_down_to_the_image_at_fault():
    assert StandIn(2).transform(IMAGES).ravel() == pytest.approx(MEANS, abs=0.03)
    others = [255 - each for each in IMAGES]
    with pytest.raises(PipequantError, match="MemoryError: on an image in memory: no room"):
        StandIn().transform([*others, 0 * IMAGES[0]])
    assert StandIn().transform(others).ravel() == pytest.approx(255 - MEANS, abs=0.08)


def test_a_users_step_is_checked_by_its_pixels_and_not_by_the_networks_rounding(tmp_path, capsys):
    def features(white):
        (tmp_path / "white").write_text(str(white))
        step = ImageFunction(lambda pixels: pixels.clip(max=int((tmp_path / "white").read_text())))
        return extracted([StandIn()], step.transform(IMAGES), threads=1, own_cache=tmp_path / "own")[
            0
        ].features

    assert np.array_equal(features(200), features(200))
    assert "computed again" not in capsys.readouterr().err
    assert features(50).max() < 51


def test_no_task_needs_more_networks_than_a_process_holds(monkeypatch):
    sizes, run = [], tasks.run
    monkeypatch.setattr(tasks, "run", lambda task: sizes.append(len(task.functions)) or run(task))
    networks = [StandIn(most) for most in range(1, 7)]
    assert len(extracted(networks, IMAGES, threads=1)) == 6
    assert sizes == [tasks.NETWORKS_HELD, 6 - tasks.NETWORKS_HELD]


def test_the_timeout_ends_a_step_that_hangs_ahead_of_a_network(tmp_path):
    pipeline = {
        "prepare": {"hang": lambda pixels: time.sleep(600), "none": None},
        "extract": {"network": StandIn()},
        "learn": {"logistic": LogisticRegression()},
    }
    table = pq.grid(pipeline, class_folders(tmp_path / "cells", 5), cv=2, jobs=1, timeout=1)
    failures = dict(table.frame().select("prepare", "failure").rows())
    assert failures["none"] is None and failures["hang"] == "extract: Timeout"
