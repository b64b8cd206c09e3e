"""Loads and runs the paper's two networks. TensorFlow is imported only then."""

import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from pipequant.errors import PipequantError
from pipequant.features.tasks import Network

VERSION = 2
"""Part of the cache's key: raise it when the arithmetic changes."""
FILES = ("config.json", "model.safetensors")
_SIDES = {"vgg16": 224, "inception_v3": 299}
REVISIONS = {
    "vgg16": "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f",
    "inception_v3": "393d84cc85c467d8fbc0dc81a65c04e87a32572c",
}


def repository(architecture: str) -> str:
    return f"timm/{architecture}.tv_in1k"


@dataclass(frozen=True)
class TensorFlowNetwork(Network):
    """One image at a time on one thread, so that no batch and no thread count can change a bit."""

    architecture: str
    folder: str | None
    revision: str
    """The Hub's commit, or a digest of the folder's files."""

    @contextmanager
    def loaded(self) -> Iterator[int]:
        _load(self)
        yield 1

    def encode(self, content: np.ndarray) -> np.ndarray:
        side = _SIDES[self.architecture]
        return np.asarray(
            Image.fromarray(content).convert("RGB").resize((side, side), Image.Resampling.BILINEAR)
        )

    def forward(self, batch: list[np.ndarray]) -> dict[str, np.ndarray]:
        return {"": np.stack([_load(self)(each) for each in batch])}


def weight_files(architecture: str, folder: str | None) -> list[Path]:
    """The paths of `FILES`, downloaded on first use unless the user has a folder of them."""
    if folder:
        return [Path(folder, each) for each in FILES]
    from huggingface_hub import hf_hub_download

    name = repository(architecture)
    try:
        return [Path(hf_hub_download(name, each, revision=REVISIONS[architecture])) for each in FILES]
    except Exception as problem:  # the Hub's client raises its own types, its HTTP library's and the system's
        raise PipequantError(
            f"{name} could not be downloaded from the Hugging Face Hub ({type(problem).__name__}). "
            f"Check the connection, or put its {' and '.join(FILES)} in FOLDER/{name.partition('/')[2]} "
            "and set PIPEQUANT_WEIGHTS=FOLDER."
        ) from problem


def read_config(path: Path, architecture: str) -> tuple[np.ndarray, np.ndarray]:
    """The mean and standard deviation by which the network's inputs are normalised."""
    try:
        config = json.loads(path.read_bytes())
        if config["architecture"] != architecture:
            raise ValueError(f"it is for {config['architecture']}")
        mean, std = (np.array(config["pretrained_cfg"][each], np.float32) for each in ("mean", "std"))
    except (ValueError, KeyError, TypeError) as problem:
        raise PipequantError(
            f"{path} is not the configuration of {repository(architecture)} ({problem}). "
            f"Keep each network's files in a subfolder named like {architecture}.tv_in1k."
        ) from problem
    return mean, std


@cache
def _load(network: TensorFlowNetwork) -> Callable[[np.ndarray], Any]:
    from safetensors import safe_open

    architecture = network.architecture
    config, weights = weight_files(architecture, network.folder)
    mean, std = read_config(config, architecture)
    tf = _import_tensorflow()
    from pipequant.features import architectures

    side = _SIDES[architecture]
    with safe_open(weights, "np") as stored, tf.device("CPU"):

        def forward(pixels: Any) -> Any:
            image = (tf.cast(pixels, tf.float32)[None] / 255 - mean) / std
            return tf.reduce_mean(getattr(architectures, architecture)(image, stored.get_tensor), (0, 1, 2))

        graph = tf.function(forward, autograph=False).get_concrete_function(
            tf.TensorSpec((side, side, 3), tf.uint8)
        )

    def call(pixels: np.ndarray) -> np.ndarray:
        with tf.experimental.function_executor_type("SINGLE_THREADED_EXECUTOR"):
            return graph(pixels).numpy()

    call(np.zeros((side, side, 3), np.uint8))  # the first call optimises the graph
    return call


def _import_tensorflow() -> Any:
    fresh = "tensorflow" not in sys.modules
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    import tensorflow as tf

    if fresh:
        tf.config.set_visible_devices([], "GPU")
        tf.config.threading.set_intra_op_parallelism_threads(1)
    return tf
