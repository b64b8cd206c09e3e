"""Near-copies, and subjects in file names."""

import io

import numpy as np
import pandas as pd
import pytest
from pictures import answered, picture, save
from PIL import Image
from scipy.ndimage import gaussian_filter
from sklearn.datasets import load_digits
from sklearn.metrics import pair_confusion_matrix

from pipequant import PipequantError
from pipequant.data import image_copies
from pipequant.data.datasets import load_dataset
from pipequant.data.image_copies import copy_labels, near_copies
from pipequant.data.scanning import thumbnail_of
from pipequant.data.splits import make_splits
from pipequant.errors import Question


def texture(seed):
    noise = gaussian_filter(np.random.default_rng(seed).normal(size=(96, 96)), 1.5)
    return (128 + 200 * noise).clip(0, 255).astype(np.uint8)


def compressed(image):
    image.save(file := io.BytesIO(), "JPEG", quality=30)
    return Image.open(file)


CHANGES = [
    lambda image: image.point(lambda value: round(150 * (value / 255) ** 1.5)),
    lambda image: image.resize((60, 70)),
    lambda image: image.transpose(Image.Transpose.FLIP_LEFT_RIGHT),
    lambda image: image.transpose(Image.Transpose.ROTATE_90),
    lambda image: image.crop((0, 2, 92, 96)),
    compressed,
]


@pytest.mark.parametrize("cell", [1000, 12], ids=["all pairs", "nearest cells"])
def test_each_changed_copy_joins_its_original_and_nothing_else(monkeypatch, cell):
    monkeypatch.setattr(image_copies, "_CELL", cell)
    originals = [texture(seed) for seed in range(70)]
    copies = [
        np.asarray(change(Image.fromarray(each))) for change, each in zip(CHANGES, originals, strict=False)
    ]
    labels = copy_labels(np.array([thumbnail_of(each) for each in originals + copies]))
    assert len(set(labels[:70])) == 70
    assert labels[70:].tolist() == labels[: len(copies)].tolist()


def test_look_alikes_are_no_copies_and_a_slow_change_makes_no_lump():
    digits = copy_labels(np.array([thumbnail_of(each) for each in load_digits().images[:150]]))
    assert len(set(digits)) >= 147
    frames = gaussian_filter(np.random.default_rng(0).normal(size=(120, 64, 64)), 1)
    others = [thumbnail_of(texture(seed)) for seed in range(30)]
    sizes = np.bincount(copy_labels(np.array([*map(thumbnail_of, frames), *others])))
    assert 2 < sizes.max() < 20


def test_near_copies_stay_on_one_side_of_every_split():
    shots = [
        np.asarray(change(Image.fromarray(texture(seed)))) for seed in range(16) for change in CHANGES[:3]
    ]
    specimens = np.repeat(np.arange(16), 3)
    splits = make_splits(
        load_dataset([Image.fromarray(each) for each in shots], specimens % 2), "classification"
    )
    for train, validation in splits.folds:
        assert sum(len(set(specimens[each])) for each in (train, validation, splits.test)) == 16


def test_the_tiles_are_found_again_at_every_exposure_and_their_masks_left_out(shared):
    tiles = load_dataset(shared / "images/magnetic_tiles")
    known = pd.read_csv(shared / "images/magnetic_tiles_specimens.csv").set_index("file").specimen
    assert sorted(f"magnetic_tiles/{each}" for each in tiles.row_names) == sorted(known.index)
    (_, false), (missed, found) = pair_confusion_matrix(
        known[[f"magnetic_tiles/{each}" for each in tiles.row_names]], near_copies(tiles.X)
    )
    assert found > 19 * missed and found > 19 * false


def subjects(root, name, count=12, mixed=False):
    """Four images of each subject, who has one label unless `mixed`."""
    for number in range(4 * count):
        subject, shot = divmod(number, 4)
        pixels = picture(number)
        label = "ab"[(shot if mixed else subject) % 2]
        save(pixels, root / label / f"{name.format(subject=subject, shot=shot, number=number)}.png")
    return root


def together(dataset):
    return sorted(pd.Series(dataset.groups).value_counts())


@pytest.mark.parametrize(
    "name",
    [
        "P{subject:02}_{shot}",
        "Proband {subject} ({shot})",
        "s{subject}v{shot}",
        "{number}-k{subject}",
        "x_7_{subject}_{shot}",
    ],
)
def test_an_id_that_keeps_to_a_class_raises_the_question(tmp_path, name):
    found = answered(subjects(tmp_path, name))
    assert together(found) == [4] * 12
    assert load_dataset(tmp_path, groups=found.group_column).fingerprint == found.fingerprint


def test_an_id_in_several_classes_is_a_subject_or_not_as_the_user_says(tmp_path):
    with pytest.raises(Question) as stop:
        load_dataset(subjects(tmp_path / "2", "P{subject}_{shot}", mixed=True))
    grouped, *_, apart = (load_dataset(tmp_path / "2", **keywords) for _, keywords in stop.value.ways)
    assert together(grouped) == [4] * 12 and apart.groups is None


@pytest.mark.parametrize("name", ["{number}", "IMG_{number:04}", "exp{shot}_num_{number}", "{number}_{shot}"])
def test_counters_and_settings_are_no_subjects(tmp_path, name):
    assert load_dataset(subjects(tmp_path, name)).groups is None


def test_a_pattern_names_the_id_and_must_fit_every_file(tmp_path):
    subjects(tmp_path, "exp{shot}_num_{number}", count=4)
    assert together(load_dataset(tmp_path, groups=r"EXP(\d)")) == [4] * 4
    for pattern, cause in {"exp(": "gives no groups", "(exp1)": "no id in a/exp0"}.items():
        with pytest.raises(PipequantError, match=cause):
            load_dataset(tmp_path, groups=pattern)


def test_a_list_of_images_has_its_subjects_found_too(tmp_path):
    files = sorted(subjects(tmp_path, "P{subject}_{shot}").glob("*/*.png"))
    pd.DataFrame({"file": files, "label": [each.parent.name for each in files]}).to_csv(
        tmp_path / "l.csv", index=False
    )
    assert together(answered(tmp_path / "l.csv")) == [4] * 12
    assert together(load_dataset(tmp_path / "l.csv", groups=r"_(\d)")) == [12] * 4
