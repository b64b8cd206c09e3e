"""Loads a network and runs it on one image. TensorFlow is imported on the first image, not before."""

import json
import os
import sys
import threading
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from pipequant.errors import PipequantError

VERSION = 2
"""Part of the cache's key: raise it when the arithmetic changes."""
FILES = ("config.json", "model.safetensors")
_SIDES = {"vgg16": 224, "inception_v3": 299}
_loading = threading.Lock()


def repository(architecture: str) -> str:
    return f"timm/{architecture}.tv_in1k"


def features(pixels: np.ndarray, architecture: str, folder: str | None) -> np.ndarray:
    """One image at a time on one thread, so that no batch and no thread count can change a bit."""
    side = _SIDES[architecture]
    resized = Image.fromarray(pixels).convert("RGB").resize((side, side), Image.Resampling.BILINEAR)
    return load(architecture, folder)(np.asarray(resized))


def load(architecture: str, folder: str | None) -> Callable[[np.ndarray], Any]:
    with _loading:
        return _load(architecture, folder)


def weight_files(architecture: str, folder: str | None) -> list[Path]:
    """The paths of `FILES`, downloaded on first use unless the user has a folder of them."""
    if folder:
        return [Path(folder, each) for each in FILES]
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    name = repository(architecture)
    try:
        cached = {each: try_to_load_from_cache(name, each) for each in FILES}
        return [
            Path(at if isinstance(at, str) else hf_hub_download(name, each)) for each, at in cached.items()
        ]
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
def _load(architecture: str, folder: str | None) -> Callable[[np.ndarray], Any]:
    from safetensors import safe_open

    config, weights = weight_files(architecture, folder)
    mean, std = read_config(config, architecture)
    tf = import_tensorflow()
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


def import_tensorflow() -> Any:
    fresh = "tensorflow" not in sys.modules
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    import tensorflow as tf

    if fresh:
        tf.config.set_visible_devices([], "GPU")
        tf.config.threading.set_intra_op_parallelism_threads(1)
    return tf
