"""Rebuild the image tables from their public images, and the agent's table from its published results.

    pip install ".[cnn,pretrained]" elpv-dataset
    git clone https://github.com/zxaoyou/segmentation_WBC && git -C segmentation_WBC checkout fa9c016
    python data/rebuild_tables.py white-cells-tecom --source segmentation_WBC
    python data/rebuild_tables.py white-cells-cellavision --source segmentation_WBC
    python data/rebuild_tables.py solar-cells-mono
    python data/rebuild_tables.py solar-cells-poly
    python data/rebuild_tables.py pretrained-white-cells --source segmentation_WBC
    python data/rebuild_tables.py agent-hotpotqa --source agent-hotpotqa.csv

Each command on images sorts them into one folder per class, then runs a pipeline on them: `pretrained` for
pretrained-white-cells, and `paper` for the others. It resumes if it was interrupted.
The agent's CSV has AgentOpt's results in the columns planner, solver, example, score and cost.
tables/README.md has the credit and the licences.
"""

import argparse
import csv
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

from sklearn.model_selection import train_test_split

import pipequant as pq

SEED = 0
SOLAR_SAMPLE = 600

WHITE_CELL_SETS = {"white-cells-tecom": "Dataset 1", "white-cells-cellavision": "Dataset 2"}
SOLAR_CELL_SETS = {"solar-cells-mono": "mono", "solar-cells-poly": "poly"}
PRETRAINED = {"pretrained-white-cells": "white-cells-tecom"}
AGENT = "agent-hotpotqa"

# Label 5 is left out: one basophil in one set and three in the other can't fill five folds.
WHITE_CELL_CLASSES = {"1": "neutrophil", "2": "lymphocyte", "3": "monocyte", "4": "eosinophil"}
# Cells with a defect probability between 0 and 1 are left out.
SOLAR_CELL_CLASSES = {0.0: "functional", 1.0: "defective"}


def white_cells(source: Path, part: str) -> dict[Path, str]:
    """Each image with its class, from a checkout of the repository or a folder already sorted by class."""
    labels = source / f"Class Labels of {part}.csv"
    if labels.exists():
        with labels.open(newline="", encoding="utf-8-sig") as lines:
            _header, *rows = csv.reader(lines)
        return {
            source / part / f"{int(number):03}.bmp": WHITE_CELL_CLASSES[label]
            for number, label in rows
            if label in WHITE_CELL_CLASSES
        }
    classes = WHITE_CELL_CLASSES.values()
    if not all((source / name).is_dir() for name in classes):
        raise pq.PipequantError(
            f"{source} holds neither {labels.name!r} nor the folders {', '.join(classes)}. "
            "Give --source a checkout of github.com/zxaoyou/segmentation_WBC."
        )
    return {image: name for name in classes for image in sorted((source / name).iterdir())}


def solar_cells(kind: str) -> dict[Path, str]:
    """A seeded sample of one kind of cell, with functional and defective ones in their own proportions."""
    package = find_spec("elpv_dataset")
    if package is None or package.origin is None:
        raise pq.PipequantError("The solar cells come in a package. Run: pip install elpv-dataset")
    folder = Path(package.origin).with_name("data")
    cells = {
        folder / image: SOLAR_CELL_CLASSES[float(probability)]
        for image, probability, cell_kind in map(str.split, (folder / "labels.csv").read_text().splitlines())
        if cell_kind == kind and float(probability) in SOLAR_CELL_CLASSES
    }
    sample, _ = train_test_split(
        list(cells), train_size=SOLAR_SAMPLE, stratify=list(cells.values()), random_state=SEED
    )
    return {image: cells[image] for image in sorted(sample)}


def lay_out(images: dict[Path, str], folder: Path) -> None:
    """Copy the images into one subfolder per class."""
    copies = {folder / label / image.name: image for image, label in images.items()}
    strays = sorted(set(folder.glob("*/*")) - set(copies))
    if strays:
        raise pq.PipequantError(f"{strays[0]} is not part of this set. Name an empty folder with --images.")
    for copy, image in copies.items():
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(image, copy)


def import_agent(source: Path, out: Path) -> None:
    pq.import_results(
        source,
        steps=["planner", "solver"],
        fold="example",
        fold_kind="examples",
        metric="score",
        maximize=True,
        name=AGENT,
        out=out,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("name", choices=[*WHITE_CELL_SETS, *SOLAR_CELL_SETS, *PRETRAINED, AGENT])
    parser.add_argument(
        "--source",
        type=Path,
        help="white cells: the checkout, or a folder sorted by class; the agent: the CSV",
    )
    parser.add_argument("--images", type=Path, default=Path("study"), help="the images go to IMAGES/NAME")
    parser.add_argument("--tables", type=Path, default=Path("study"), help="the table is TABLES/NAME.parquet")
    parser.add_argument("--jobs", type=int, default=-1, help="processes (default: one per core)")
    parser.add_argument("--images-only", action="store_true", help="stop before the grid")
    args = parser.parse_args()
    dataset = PRETRAINED.get(args.name, args.name)
    if dataset in SOLAR_CELL_SETS:
        images = solar_cells(SOLAR_CELL_SETS[dataset])
    elif not args.source:
        parser.error(f"{args.name} needs --source")
    elif dataset == AGENT:
        args.tables.mkdir(parents=True, exist_ok=True)
        import_agent(args.source, args.tables / f"{AGENT}.parquet")
        return
    else:
        images = white_cells(args.source, WHITE_CELL_SETS[dataset])
    folder = args.images / dataset
    lay_out(images, folder)
    if not args.images_only:
        pipeline, out = (
            "pretrained" if args.name in PRETRAINED else "paper",
            args.tables / f"{args.name}.parquet",
        )
        pq.grid(pipeline, folder, seed=SEED, jobs=args.jobs, out=out, predictions=0)


if __name__ == "__main__":
    try:
        main()
    except (pq.PipequantError, OSError) as problem:
        sys.exit(str(problem))
