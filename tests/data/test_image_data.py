import io
import shutil
import unicodedata
from itertools import product

import imagecodecs
import numpy as np
import pandas as pd
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from pictures import answered, class_folders, picture, save
from PIL import Image

import pipequant as pq
from pipequant import PipequantError
from pipequant.data import scanning
from pipequant.data.copies.finding import find_copies
from pipequant.data.datasets import load_dataset
from pipequant.data.images import decode
from pipequant.data.scanning import references


@pytest.fixture
def folder(tmp_path):
    return class_folders(tmp_path / "cells", 3)


def test_a_folder_gives_its_classes_whatever_else_lies_there(folder):
    clean = load_dataset(folder)
    for stray in (".DS_Store", "fine/Thumbs.db", "fine/._00.png", "wide/notes.txt", "__MACOSX/fine/00.png"):
        (folder / stray).parent.mkdir(parents=True, exist_ok=True)
        (folder / stray).write_bytes(b"\0junk")
    save(picture(7), folder / ".ipynb_checkpoints/00.png")
    save(picture(8), folder / "overview.png")
    (folder / "fine/loop").symlink_to(folder)
    (folder / "fine/01.png").rename(folder / "fine/01.PNG")
    found = load_dataset(folder)
    assert (found.name, found.kind, found.y.tolist()) == ("cells", "images", ["fine"] * 3 + ["wide"] * 3)
    assert found.fingerprint == clean.fingerprint


def test_the_fingerprint_follows_pixels_and_not_places(folder, tmp_path):
    before = load_dataset(folder).fingerprint
    assert load_dataset(shutil.copytree(folder, tmp_path / "copy")).fingerprint == before
    pixels = np.array(Image.open(folder / "wide/02.png"))
    pixels[0, 0] ^= 1
    save(pixels, folder / "wide/02.png")
    assert load_dataset(folder).fingerprint != before


@pytest.mark.parametrize(
    ("name", "mode"),
    [
        ("a.bmp", "L"),
        ("a.TIF", "RGB"),
        ("a.png", "P"),
        ("a.png", "RGBA"),
        ("a.png", "LA"),
        ("a.tiff", "CMYK"),
    ],
)
def test_every_lossless_form_gives_the_same_pixels(tmp_path, name, mode):
    [image] = references([save(Image.fromarray(picture(0)).convert(mode), tmp_path / name)])
    assert np.array_equal(image.pixels(), picture(0))


def test_a_palette_gives_its_colours_and_not_its_indices(tmp_path):
    image = Image.fromarray(np.dstack([picture(seed) for seed in range(3)])).quantize(16)
    [found] = references([save(image, tmp_path / "a.png", transparency=bytes(range(16)))])
    assert np.array_equal(found.pixels(), np.asarray(image.convert("RGB")))


def test_a_photograph_is_turned_upright(tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    [image] = references([save(picture(0)[:10], tmp_path / "a.JPG", exif=exif)])
    assert image.pixels().shape == (24, 10)


@pytest.mark.parametrize("factor", [1, 4, 16, 257])
@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_deep_images_share_one_scale(tmp_path, factor, suffix):
    originals = [picture(0), picture(1) // 8]
    paths = [
        save(each.astype(np.uint16) * factor, tmp_path / f"{i}{suffix}") for i, each in enumerate(originals)
    ]
    for image, original in zip(references(paths), originals, strict=True):
        assert np.array_equal(image.pixels(), original)


@pytest.mark.parametrize("form", ["png", "tiff", "planar tiff"])
def test_twelve_bit_colour_keeps_256_levels(tmp_path, form):
    original = np.dstack([picture(seed) for seed in range(3)])
    deep = original.astype(np.uint16) * 16
    file = tmp_path / "a.tif"
    if form == "png":
        file.write_bytes(imagecodecs.png_encode(deep))
    elif form == "tiff":
        tifffile.imwrite(file, deep, photometric="rgb")
    else:
        tifffile.imwrite(file, np.moveaxis(deep, 2, 0), photometric="rgb", planarconfig="separate")
    assert np.array_equal(references([file])[0].pixels(), original)


@given(
    st.sampled_from([np.uint16, np.int16, np.int32, np.float32]).flatmap(
        lambda dtype: arrays(
            dtype,
            (3, 2, 2),
            elements={"allow_nan": False, "allow_infinity": False} if dtype is np.float32 else None,
        )
    )
)
def test_scaling_keeps_order_across_images_and_clips_nothing(stack):
    images = references(stack)
    low, high = images[0].scale
    assert low <= stack.min().item() and stack.max().item() <= high
    levels = np.ravel([each.pixels() for each in images])[np.argsort(stack, axis=None)]
    assert (np.diff(levels.astype(int)) >= 0).all()


def test_a_narrow_band_far_from_zero_keeps_its_contrast():
    [image] = references([picture(0).astype(np.uint16) + 33000])
    assert len(np.unique(image.pixels())) > 100


def test_all_unreadable_images_are_named_at_once(folder):
    whole = (folder / "fine/00.png").read_bytes()
    (folder / "fine/cut.png").write_bytes(whole[: len(whole) // 2])
    (folder / "wide/empty.jpg").touch()
    with pytest.raises(PipequantError, match=r"(?s)2 of 8 images.*cut\.png.*empty\.jpg"):
        load_dataset(folder)


def test_one_image_under_two_labels_is_named_even_in_another_format(folder):
    save(Image.open(folder / "fine/01.png").convert("RGB"), folder / "wide/again.bmp")
    with pytest.raises(PipequantError, match=r"fine/01\.png \(fine\) and wide/again\.bmp \(wide\)"):
        load_dataset(folder)


def test_identical_images_are_marked(folder):
    save(Image.open(folder / "fine/01.png"), folder / "fine/again.tif")
    assert find_copies(load_dataset(folder, near_copies=False), True).tolist() == [0, 1, 2, 1, 3, 4, 5]


def test_a_stack_is_noted(tmp_path, capsys):
    path = save(picture(0), tmp_path / "a.tif", save_all=True, append_images=[Image.fromarray(picture(1))])
    assert np.array_equal(references([path])[0].pixels(), picture(0))
    assert "several pages" in capsys.readouterr().err


def test_folders_that_are_no_classes_are_refused(tmp_path):
    for split in ("train", "test", "other"):
        class_folders(tmp_path / "split" / split, 1)
    class_folders(tmp_path / "wrapped/inner", 1)
    (tmp_path / "empty").mkdir()
    causes = {
        "split": "also has other",
        "wrapped": "inner",
        "empty": "no images",
        "absent": "no file or folder",
    }
    for name, cause in causes.items():
        with pytest.raises(PipequantError, match=cause):
            load_dataset(tmp_path / name)


def test_too_many_images_are_refused_unread(folder, monkeypatch):
    monkeypatch.setattr(scanning, "MAX_IMAGES", 5)
    (folder / "fine/00.png").write_bytes(b"")
    with pytest.raises(PipequantError, match="limit of 5"):
        load_dataset(folder)


def listing(folder, header, separator="/"):
    rows = [f"{label}{separator}0{n}.png,{label},P{n}" for label in ("fine", "wide") for n in range(3)]
    (folder / "list.csv").write_text("\n".join([header, *rows]))
    return folder / "list.csv"


@pytest.mark.parametrize("column", ["patient", "Patient ID"])
def test_a_list_of_images_asks_about_its_patients(folder, column):
    found = answered(listing(folder, f"file,Label,{column}", separator="\\"))
    assert (found.kind, found.group_column, found.groups.tolist()) == (
        "images",
        column,
        ["P0", "P1", "P2"] * 2,
    )
    assert [each.digest for each in found.X] == [each.digest for each in load_dataset(folder).X]


def test_a_listed_image_that_is_missing_is_named(folder):
    (folder / "wide/01.png").unlink()
    with pytest.raises(PipequantError, match=r"wide/01\.png: No such file"):
        load_dataset(listing(folder, "file,label,patient"), groups="patient")


def test_one_missing_image_is_named_although_the_others_lie_in_a_subfolder(folder, tmp_path):
    path = sheet(folder).rename(tmp_path / "list.csv")
    (folder / "wide/01.png").unlink()
    with pytest.raises(PipequantError, match=r"(?s)1 of 6 images.*wide/01\.png"):
        load_dataset(path)


def test_accents_in_file_names_match_however_they_are_composed(tmp_path):
    names = [unicodedata.normalize("NFD", each) for each in ("é.png", "ü.png")]
    for seed, name in enumerate(names):
        save(picture(seed), tmp_path / name)
    (tmp_path / "list.csv").write_text(f"file,kind\n{names[0]},a\n{names[1]},b\n", encoding="utf-8")
    assert load_dataset(tmp_path / "list.csv").y.tolist() == ["a", "b"]


def sheet(folder, **columns):
    """A list of the folder's images; a column may be given as a function of the paths."""
    paths = sorted(each.relative_to(folder).as_posix() for each in folder.glob("*/*.png"))
    cells = {"file": paths, "label": [each[:4] for each in paths]}
    given = {name: list(map(each, paths)) if callable(each) else each for name, each in columns.items()}
    pd.DataFrame(given | {name: each for name, each in cells.items() if name not in given}).to_csv(
        folder / "list.csv", index=False
    )
    return folder / "list.csv"


@pytest.mark.parametrize(
    "columns",
    [
        {"file": str.upper},
        {"file": lambda path: "D:\\Data\\run 1\\" + path.replace("/", "\\")},
        {"file": lambda path: f"/mnt/elsewhere/{path}"},
        {"scanned": [f"0{day}/01/2024" for day in range(1, 10)] + ["10/01/2024"]},
        {"group": lambda path: path[0]},
    ],
)
def test_a_list_as_people_write_it_gives_the_same_data(tmp_path, columns):
    folder = class_folders(tmp_path / "cells", 5)
    assert load_dataset(sheet(folder, **columns)).fingerprint == load_dataset(folder).fingerprint


def test_a_list_beside_its_folder_finds_the_images_unless_two_folders_fit(folder, tmp_path):
    path = sheet(folder).rename(tmp_path / "list.csv")
    assert {each.path.split("/")[-3] for each in load_dataset(path).X} == {"cells"}
    shutil.copytree(folder, tmp_path / "stained")
    with pytest.raises(PipequantError, match=r"could be .*cells.* or .*stained"):
        load_dataset(path)


def test_two_columns_of_images_raise_a_question_and_no_header_is_refused(folder):
    with pytest.raises(PipequantError, match=r"(?s)'mask', 'file' all list images.*drop=\['mask'\]"):
        load_dataset(path := sheet(folder, mask=lambda path: "wide/00.png"))
    assert load_dataset(path, drop="mask").fingerprint == load_dataset(folder).fingerprint
    path.write_text("x.png,cat\nfine/00.png,fine\nb.png,wide\n")
    with pytest.raises(PipequantError, match="header row"):
        load_dataset(path)


def test_a_patient_holds_its_slides_and_is_one_in_any_case(folder):
    path = sheet(folder, slide_id=list("aabcde"), patient=["P1", "p1", "P1", "P2", "P3", "P3"])
    assert answered(path).groups.tolist() == ["P1", "P1", "P1", "P2", "P3", "P3"]


def nested(root, name, subfolders):
    for number in range(4 * subfolders):
        unit = number // 2
        save(picture(number), root / "ab"[unit % 2] / "40x" / f"{name}{unit}" / f"{number % 2}.png")
    return root


def test_a_subfolder_per_specimen_raises_the_question(tmp_path):
    found = answered(nested(tmp_path, "S-", 4))
    assert found.groups.tolist() == [each.split("/")[2].lower() for each in found.row_names]
    assert load_dataset(tmp_path, groups=found.group_column).fingerprint == found.fingerprint
    assert load_dataset(tmp_path, groups="none").groups is None


def test_a_few_subfolders_need_a_decision(tmp_path):
    with pytest.raises(PipequantError, match=r"(?s)groups='folder'.*groups='none'"):
        load_dataset(nested(tmp_path, "day", 2))
    assert len(set(load_dataset(tmp_path, groups="folder").groups)) == 4


def test_masks_are_no_examples(folder):
    clean = load_dataset(folder).fingerprint
    (folder / "wide/images").mkdir()
    for each in list(folder.glob("wide/*.png")):
        each.rename(folder / "wide/images" / each.name)
    for name in ("fine/00_mask.png", "fine/01_mask_2.png", "wide/masks/00.png"):
        save(np.zeros((4, 4), np.uint8), folder / name)
    assert load_dataset(folder).fingerprint == clean


@pytest.mark.parametrize("form", ["{}.bmp", "{}_Maske.png", "gt_{}.png", "labels/{}.jpg"])
def test_a_mask_is_known_by_its_pixels_and_a_photograph_is_kept_whatever_its_name(folder, form):
    save(picture(50), folder / "fine/00_mask.tif")
    clean = load_dataset(folder)
    assert "fine/00_mask.tif" in clean.row_names
    for each in list(folder.glob("*/*.png")):
        mask = np.zeros((24, 24), np.uint8)
        mask[8:16, : 8 * int(each.stem)] = 255
        save(mask, each.parent / form.format(each.stem))
    assert load_dataset(folder).fingerprint == clean.fingerprint


def test_flat_drawings_are_no_masks_of_another_class(tmp_path):
    for part in ("train", "test"):
        for number in range(3):
            save(picture(number + 9 * len(part)), tmp_path / part / "photograph" / f"{number}.png")
            save(
                np.full((9, 9), number + 9 * len(part), np.uint8),
                tmp_path / part / "drawing" / f"{number}.png",
            )
    assert len(load_dataset(tmp_path)) == 12


@pytest.mark.parametrize("layout", ["{part}/{label}", "{label}/{part}", "seg_{part}/seg_{part}/{label}"])
def test_folders_of_a_split_give_each_image_its_part_and_class(tmp_path, layout):
    expected = {}
    for part, meant in {"Training": "train", "val": "valid", "test": "test"}.items():
        for label, copy in product("ab", range(2)):
            name = f"{layout.format(part=part, label=label)}/{copy}.png"
            save(picture(len(expected)), tmp_path / name)
            expected[name] = (meant, label)
    found = load_dataset(tmp_path)
    assert dict(zip(found.row_names, zip(found.split, found.y, strict=True), strict=True)) == expected


def tiff(values, **options):
    tifffile.imwrite(out := io.BytesIO(), values, **options)
    return out.getvalue()


DEEP = np.random.default_rng(0).integers(0, 4096, (4, 6, 3), dtype=np.uint16)


@pytest.mark.parametrize("dtype", ["i1", "i2", "u2", "i4", "u4", "f2", "f4", "f8"])
@pytest.mark.parametrize("byteorder", "<>")
def test_a_compressed_tiff_keeps_its_values_in_any_type_and_byte_order(dtype, byteorder):
    values = (DEEP[..., 0].astype(int) * 2**20 if dtype == "u4" else DEEP[..., 0]).astype(dtype)
    assert np.array_equal(decode(tiff(values, byteorder=byteorder, compression="lzw"))[0], values)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_deep_images_are_turned_as_pillow_turns_shallow_ones(orientation):
    deep, shallow = (
        decode(tiff(each, photometric="rgb", extratags=[(274, "H", 1, orientation, True)]))[0]
        for each in (DEEP, (DEEP >> 4).astype(np.uint8))
    )
    assert np.array_equal(deep >> 4, shallow)


def test_inverted_tiffs_and_deep_portable_maps_keep_their_levels():
    assert np.array_equal(decode(tiff(DEEP[..., 0], photometric="miniswhite"))[0], 65535 - DEEP[..., 0])
    for kind, values in (b"P5", DEEP[..., 0]), (b"P6", DEEP):
        [image] = references([decode(kind + b" 6 4 4095\n" + values.astype(">u2").tobytes())[0]])
        assert np.abs(image.pixels() - values / 16).max() < 2


def test_a_pipeline_for_another_kind_of_data_is_refused(folder):
    with pytest.raises(PipequantError, match="takes images, and list lists none"):
        pq.grid("images", sheet(folder, file=lambda path: path[:-4]), dry_run=True)
    with pytest.raises(PipequantError, match="holds images"):
        pq.grid("tabular", folder, dry_run=True)


def test_the_pipeline_without_networks_labels_new_images(tmp_path):
    folder = class_folders(tmp_path / "cells", 12)
    table = pq.grid("images", sheet(folder), cv=2, test_size=0, jobs=1)
    assert table.frame()["failure"].drop_nulls().to_list() == []
    new = [picture(77, 1), picture(78, 4)]
    assert pq.predict(table, folder, new)["prediction"].to_list() == ["fine", "wide"]
    for one in (new[1], np.dstack([new[1]] * 3)):
        assert pq.predict(table, folder, one)["prediction"].to_list() == ["wide"]
