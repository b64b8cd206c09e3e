import json
import os
import pickle
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import mahotas
import numpy as np
import pytest
from material import needs
from pictures import class_folders, extracted, picture, save
from PIL import Image
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

from pipequant import PipequantError
from pipequant import cache as store
from pipequant.data import images
from pipequant.data.datasets import load_dataset
from pipequant.data.scanning import references
from pipequant.features import VGG16, Haralick, InceptionV3, PerImage, Pixels, base, cnn

REFERENCE = Path(__file__).parents[1] / "files/cnn-reference"


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PIPEQUANT_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("PIPEQUANT_WEIGHTS", raising=False)


@pytest.fixture
def decoded(monkeypatch):
    calls, decode = [], images.decode
    monkeypatch.setattr(images, "decode", lambda encoded: calls.append(1) or decode(encoded))
    return calls


def test_haralick_is_mahotas_on_the_grey_image():
    path = REFERENCE / "colour.png"
    expected = mahotas.features.haralick(np.array(Image.open(path).convert("L")), distance=3).mean(axis=0)
    for source in (path, str(path), Image.open(path), np.asarray(Image.open(path))):
        assert Haralick(3).transform([source])[0] == pytest.approx(expected, rel=1e-12)


def test_both_networks_match_timm_with_the_same_bits_in_any_company(tmp_path, monkeypatch):
    needs("tensorflow")
    expected = json.loads((REFERENCE / "features.json").read_text())
    paths = [REFERENCE / name for name in expected]
    together = [found.features for found in extracted([VGG16(), InceptionV3()], paths, threads=2)]
    for found, network in zip(together, ("vgg16", "inception_v3"), strict=True):
        for row, reference in zip(found, expected.values(), strict=True):
            assert np.abs(row - reference[network]).max() < 1e-3 * max(reference[network])

    folder = tmp_path / "weights/inception_v3.tv_in1k"
    folder.mkdir(parents=True)
    for file in InceptionV3().function().files():
        (folder / file.name).symlink_to(file)
    monkeypatch.setenv("PIPEQUANT_CACHE", str(tmp_path / "another"))
    alone = extracted([VGG16(), InceptionV3(str(folder.parent))], paths[1:], threads=1)
    assert all(np.array_equal(a[1], b.features[0]) for a, b in zip(together, alone, strict=True))


def test_a_missing_extra_is_named_before_any_work(monkeypatch, decoded):
    monkeypatch.setattr(base, "find_spec", lambda name: None)
    with pytest.raises(PipequantError, match=r"pipequant\[cnn\]"):
        VGG16().transform([REFERENCE / "grey.png"])
    assert not decoded


def test_missing_weights_are_named_before_any_work(tmp_path, monkeypatch):
    needs("tensorflow")
    with pytest.raises(PipequantError, match=r"Put config.json.*vgg16\.tv_in1k"):
        VGG16(str(tmp_path)).check()

    def offline(*_, **__):
        raise ConnectionError

    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    cnn._load.cache_clear()
    monkeypatch.setattr(Haralick, "function", lambda _: pytest.fail("work has begun"))
    with pytest.raises(PipequantError, match="PIPEQUANT_WEIGHTS"):
        extracted([Haralick(), VGG16()], [picture(0)])


def test_more_images_cost_only_themselves_and_each_is_decoded_once(tmp_path, decoded):
    folder, extractors = class_folders(tmp_path / "cells", 5), [Haralick(1), Haralick(2), Pixels(4)]
    first = extracted(extractors, load_dataset(folder).X)
    assert len(decoded) == 2 * 10  # to check it, and to extract
    moved = shutil.move(folder, tmp_path / "moved")
    save(picture(77), moved / "wide/new.png")
    second = extracted(extractors, load_dataset(moved).X)
    assert len(decoded) == 2 * 11
    for before, after in zip(first, second, strict=True):
        assert np.array_equal(before.features, after.features[:10])
        assert np.array_equal(before.seconds, after.seconds[:10]) and after.seconds.min() > 0
    assert not np.array_equal(first[0].features, first[1].features)


def test_tasks_for_other_machines_carry_their_images_and_may_finish_in_any_order(tmp_path):
    X = load_dataset(class_folders(tmp_path / "cells")).X
    with threadpool_limits(1):
        expected = [Haralick().function()(each.pixels()) for each in X]

    def elsewhere(function, tasks):
        sent = pickle.dumps(list(tasks))
        shutil.rmtree(tmp_path / "cells")
        return [function(each) for each in reversed(pickle.loads(sent))]

    assert np.array_equal(
        extracted([Haralick()], X, SimpleNamespace(map=elsewhere, remote=True))[0].features, expected
    )


def test_a_changed_function_is_not_served_old_features():
    def times(factor):
        return PerImage(lambda pixels, offset: [int(pixels.max()) * factor + offset], {"offset": 1})

    image = [np.full((2, 2), 3, np.uint8)]
    assert [times(factor).transform(image).item() for factor in (1, 2)] == [4, 7]
    assert times(2).set_params(kw_args={"offset": 5}).transform(image).item() == 11


def test_a_failure_names_its_image_and_spares_other_extractors(tmp_path):
    paths = [save(picture(0), tmp_path / "good.png"), save(picture(0, size=3), tmp_path / "tiny.png")]
    near, far, ragged = extracted([Haralick(1), Haralick(3), PerImage(np.ravel)], paths)
    assert near.features.shape == (2, 13)
    assert "tiny.png: 3 × 3 pixels are too few" in far.failure
    assert "tiny.png gives 9 and" in ragged.failure


def test_a_file_that_changes_during_a_run_does_not_poison_the_cache(tmp_path):
    X = references([save(picture(0), tmp_path / "a.png")])
    save(picture(1), tmp_path / "a.png")
    with pytest.raises(PipequantError, match="changed during the run"):
        Pixels().transform(X)


def test_a_damaged_cache_costs_only_time(capsys):
    expected = Haralick().transform([picture(0)])
    store.cache_file().write_bytes(b"rubbish" * 1000)
    assert np.array_equal(Haralick().transform([picture(0)]), expected)
    assert "Going on without the image cache" in capsys.readouterr().err


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
def test_writers_side_by_side_leave_whole_entries_when_killed():
    code = """if True:
        import itertools, sys, time
        from pipequant import cache as store
        for n in itertools.count():
            store.keep({(sys.argv[1], f"{n}{part}"): bytes([n % 256]) * 50_000 for part in "ab"})
            print(n, flush=True)
            time.sleep(0.01)
    """
    writers = {
        name: subprocess.Popen([sys.executable, "-c", code, name], stdout=subprocess.PIPE) for name in "xy"
    }
    for name, writer in writers.items():
        with writer:
            finished = [int(writer.stdout.readline()) for _ in range(5)]
            writer.send_signal(signal.SIGKILL)
        found = store.fetch(name, [f"{n}{part}" for n in range(5000) for part in "ab"])
        assert len(found) % 2 == 0 and len(found) >= 2 * len(finished)
        assert all(value == bytes([int(key[:-1]) % 256]) * 50_000 for key, value in found.items())


def test_a_plain_pipeline_keeps_the_training_scale_for_new_deep_images():
    bright, dim = picture(0).astype(np.uint16) * 16, picture(0).astype(np.uint16) * 2
    model = make_pipeline(Pixels(4), KNeighborsClassifier(1)).fit([bright, dim], ["bright", "dim"])
    assert pickle.loads(pickle.dumps(model)).predict([dim]).tolist() == ["dim"]
