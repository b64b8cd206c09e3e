"""Steps from image to image, in a grid and alone, and the cache's check of the user's code."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pictures import class_folders, extracted, picture
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

import pipequant as pq
from pipequant import PipequantError
from pipequant.data.datasets import load_dataset
from pipequant.data.splits import make_splits
from pipequant.features import (
    CLAHE,
    Augment,
    CenterCrop,
    Denoise,
    ImageFunction,
    NormaliseStain,
    PerImage,
    Pixels,
    Resize,
)


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PIPEQUANT_CACHE", str(tmp_path / "cache"))


def edited(step, *images):
    return [each.pixels() for each in step.fit_transform(list(images))]


def tinted(seed, gains=(1.0, 0.6, 0.8)):
    return (np.dstack([picture(seed + each) for each in range(3)]) * gains).astype(np.uint8)


def inverted(pixels, white=255):
    return white - pixels


def test_a_grid_scores_each_step_as_if_it_were_applied_by_hand_to_the_training_rows(tmp_path):
    folder = class_folders(tmp_path / "cells", 8, lambda grey: np.dstack([grey, grey // 2, grey[::-1]]))
    steps = {
        "invert": inverted,
        "stain": NormaliseStain(),
        "augment": Augment(2, zoom=0.8, jitter=0.3),
        "none": None,
    }
    table = pq.grid(
        {
            "prepare": steps | {"broken": np.linalg.cholesky},
            "extract": {"pixels": Pixels(6, True)},
            "learn": {"logistic": LogisticRegression()},
        },
        folder,
        cv=2,
        jobs=1,
    )
    assert table.frame().drop_nulls("failure")["prepare"].to_list() == ["broken"] * 2
    dataset = load_dataset(folder)
    train, validation = make_splits(dataset, "classification", cv=2).folds[1]
    plain, y = np.array([each.pixels() for each in dataset.X]), dataset.y
    stain = NormaliseStain().fit(plain[train])
    stained = np.array([each.pixels() for each in stain.transform(plain)])
    copies, labels = Augment(2, zoom=0.8, jitter=0.3).fit_resample(plain[train], y[train])
    by_hand = {
        "invert": (255 - plain[train], y[train], 255 - plain[validation]),
        "stain": (stained[train], y[train], stained[validation]),
        "augment": ([each.pixels() for each in copies], labels, plain[validation]),
        "none": (plain[train], y[train], plain[validation]),
    }
    rows = {each["prepare"]: each for each in table.frame().filter(fold=1).to_dicts()}
    for name, (X, targets, held) in by_hand.items():
        model = LogisticRegression().fit(Pixels(6, True).transform(X), targets)
        expected = log_loss(y[validation], model.predict_proba(Pixels(6, True).transform(held)))
        assert rows[name]["loss"] == pytest.approx(expected, rel=1e-6), name
    for name in steps:
        assert len(pq.best(table, folder, configuration={"prepare": name}).predict(plain[:3])) == 3


def test_a_function_that_returns_an_image_feeds_the_next_function_one_image_at_a_time(tmp_path):
    def halved(pixels):
        return Image.fromarray(pixels).reduce(2)

    def rows(pixels):
        assert pixels.shape == (12, 12)
        return pixels.std(axis=1)

    pipeline = {
        "prepare": {"halved": halved},
        "extract": {"rows": rows},
        "learn": {"logistic": LogisticRegression()},
    }
    table = pq.grid(pipeline, class_folders(tmp_path / "cells", 5), cv=2, jobs=1)
    assert table.frame()["failure"].to_list() == [None, None]


def test_an_images_copies_differ_and_do_not_depend_on_its_company():
    images = [picture(seed) for seed in range(3)]
    X, y = Augment(7).fit_resample(images, ["a", "b", "c"])
    assert y.tolist() == ["a", "b", "c"] * 8
    own = [each.pixels().tobytes() for each in X[1::3]]
    assert len(set(own)) == 8
    assert [each.pixels().tobytes() for each in Augment(7).fit_resample(images[1:2], ["b"])[0]] == own


@pytest.mark.parametrize("method", ["reinhard", "macenko"])
def test_stain_normalisation_removes_a_difference_in_staining(method):
    amounts = np.random.default_rng(0).uniform(0.2, 1.5, (32, 32, 2))
    pale, deep, other = (
        (240 * np.exp(-strength * amounts @ np.array([[0.56, 0.72, 0.41], [0.22, 0.8, 0.56]]))).astype(
            np.uint8
        )
        for strength in (0.7, 1.1, 0.9)
    )
    first, second, _ = edited(NormaliseStain(method), pale, deep, other)
    assert np.abs(first.astype(int) - second).mean() < 0.1 * np.abs(pale.astype(int) - deep).mean()


@given(st.integers(1, 30), st.integers(1, 30), st.booleans())
def test_the_usual_steps_take_any_shape(height, width, colour):
    image = np.random.default_rng(0).integers(
        0, 256, (height, width, 3) if colour else (height, width), np.uint8
    )
    for mode in ("stretch", "crop", "pad"):
        assert edited(Resize(40, mode), image)[0].shape[:2] == (40, 40)
    [middle] = edited(CenterCrop(0.5), image)
    assert np.abs(np.array(middle.shape[:2]) - (height / 2, width / 2)).max() <= 1
    for step in (Denoise(), Denoise("gaussian"), Denoise("total_variation"), CLAHE()):
        assert edited(step, image)[0].shape[:2] == (height, width)


def test_denoising_and_clahe_do_what_they_say():
    flat = np.random.default_rng(0).normal(100, 10, (40, 40)).astype(np.uint8)
    for method in ("median", "gaussian", "total_variation"):
        [smooth] = edited(Denoise(method), flat)
        assert smooth.std() < 5 and smooth.mean() == pytest.approx(flat.mean(), abs=1)
    assert edited(CLAHE(), flat)[0].std() > 20


def test_floats_count_from_0_to_1_or_to_255_and_others_are_refused():
    for function in (lambda pixels: pixels / 255, lambda pixels: pixels.astype(float)):
        assert np.array_equal(edited(ImageFunction(function), picture(0))[0], picture(0))
    with pytest.raises(ValueError, match="floats from 0 to 1"):
        edited(ImageFunction(lambda pixels: (pixels - pixels.mean()) / pixels.std()), picture(0))


def with_white_from(pixels, file, calls):
    with open(calls, "a") as log:
        log.write(".")
    return np.minimum(pixels, int(file.read_text()))


@pytest.mark.parametrize("ahead", [False, True], ids=["extractor", "image step"])
def test_features_of_own_code_belong_to_their_table_unless_it_has_a_version(tmp_path, ahead):
    images, file, calls = [picture(seed) for seed in range(30)], tmp_path / "white", tmp_path / "calls"

    def brightest(white, table, version=None):
        file.write_text(str(white))
        calls.write_text("")
        function = partial(with_white_from, file=file, calls=calls)
        extractor = Pixels(24) if ahead else PerImage(function, version=version)
        inputs = ImageFunction(function, version=version).transform(images) if ahead else images
        [found] = extracted([extractor], inputs, own_cache=tmp_path / table)
        return found.features.max() * (255 if ahead else 1), len(calls.read_text())

    assert [brightest(200, table) for table in "aab"] == [(200, 30), (200, 8), (200, 30)]
    assert brightest(100, "a") == (100, 31)
    assert [brightest(90, "a", 1), brightest(80, "b", 1), brightest(80, "b", 2)] == [
        (90, 30),
        (90, 0),
        (80, 30),
    ]


def test_bad_parameters_are_named():
    for step in (
        Resize(0),
        Resize(mode="fill"),
        CenterCrop(80),
        Denoise("gauss"),
        CLAHE(2),
        NormaliseStain("x"),
    ):
        with pytest.raises(PipequantError, match=type(step).__name__):
            step.fit([tinted(0)])
