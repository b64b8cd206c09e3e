"""Backbones beside a plain `transformers` loop, the `pretrained` pipeline, near-copies and memory.

On two cores, `backbones` takes three minutes, `copies` five, `pipeline` two and `memory` half an hour.
`PIPEQUANT_PRECISION=float32` gives the figures of a CPU without bfloat16; the peer always runs in float32.
`benchmarks.image_accuracy` measures what is no timing.
"""

from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.datasets import load_sample_images

from benchmarks.harness import cli, measure, python, run_cases, show
from pipequant.cache import cache_file

_MODELS = ("facebook/dinov2-small", "microsoft/resnet-50")
_PATHS = "import glob, sys; paths = sorted(glob.glob(sys.argv[1] + '/*/*.png'))\n"
_OURS = "from pipequant.features import Pretrained; Pretrained(sys.argv[2]).transform(paths)"
_LOOP = """
import torch
from PIL import Image
from transformers import AutoImageProcessor, AutoModel
processor, model = AutoImageProcessor.from_pretrained(sys.argv[2]), AutoModel.from_pretrained(sys.argv[2])
with torch.no_grad():
    for path in paths:
        model(**processor(Image.open(path).convert("RGB"), return_tensors="pt")).pooler_output.numpy()
"""
_COPIES = """
import sys
from pipequant.data.datasets import load_dataset
from pipequant.data.image_copies import near_copies
near_copies(load_dataset(sys.argv[1]).X)
"""


def crops(folder: Path, count: int, side: int = 120) -> Path:
    """Pieces of scikit-learn's two photographs, each turned by its own angle and with its own noise."""
    photographs = [Image.fromarray(each) for each in load_sample_images().images]
    for number in range(count):
        random = np.random.default_rng(number)
        left, top = random.integers((640 - 2 * side, 427 - 2 * side)).tolist()
        piece = photographs[number % 2].crop((left, top, left + 2 * side, top + 2 * side))
        middle = piece.rotate(random.uniform(0, 360)).crop(
            (side // 2, side // 2, side * 3 // 2, side * 3 // 2)
        )
        pixels = (np.asarray(middle) + random.normal(0, 8, (side, side, 1))).clip(0, 255).astype(np.uint8)
        (folder / str(number % 2)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(folder / f"{number % 2}/{number}.png", compress_level=1)
    return folder


def _download() -> None:
    from pipequant.features import Pretrained

    for name in _MODELS:
        Pretrained(name).transform([np.zeros((8, 8), np.uint8)])


def _backbone(scratch: Path, name: str) -> None:
    for count in (100, 300):
        cache_file().unlink(missing_ok=True)
        folder = crops(scratch / str(count), count)
        loop, ours = (measure(python(_PATHS + code, folder, name)) for code in (_LOOP, _OURS))
        show(f"{name}, {count} images", ours, loop, "a transformers loop")
    show(f"{name}, {count} images, cached", measure(python(_PATHS + _OURS, folder, name)))


def backbones(scratch: Path) -> None:
    _download()
    for name in _MODELS:
        _backbone(scratch, name)


def copies(scratch: Path) -> None:
    for count in (5_000, 50_000):
        cache_file().unlink(missing_ok=True)
        folder = crops(scratch / str(count), count, side=64)
        show(f"reading and near-copies, {count:,} images", measure(python(_COPIES, folder)))


def _grid(scratch: Path, count: int) -> None:
    _download()
    command = cli("grid", "pretrained", crops(scratch / "images", count), "-o", scratch / "t.parquet")
    show(f"grid pretrained, {count:,} images", measure(command))


def pipeline(scratch: Path) -> None:
    _grid(scratch, 300)


def memory(scratch: Path) -> None:
    _grid(scratch, 5_000)


if __name__ == "__main__":
    run_cases({each.__name__: each for each in (backbones, copies, pipeline, memory)})
