"""The paper's two networks as extractors, with their ImageNet weights. TensorFlow is imported only to run them."""

import json
import os
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from PIL import Image

from pipequant.errors import PipequantError
from pipequant.features.base import require
from pipequant.features.checkpoints import files_digest
from pipequant.features.feature_cache import Extractor
from pipequant.features.tasks import Network

_VERSION = 2  # part of the cache's key: raise it when the arithmetic changes
_FILES = ("config.json", "model.safetensors")


@dataclass(frozen=True)
class _Graph(Network):
    """One image at a time on one thread, so that no batch and no thread count can change a bit.

    Without a `folder`, the `revision` is a commit of the Hub; with one, a digest of its files.
    """

    architecture: str
    side: int
    revision: str
    folder: Path | None = None

    def files(self) -> list[Path]:
        from huggingface_hub import hf_hub_download

        name = f"{self.architecture}.tv_in1k"
        if self.folder:
            return [self.folder / file for file in _FILES]
        try:
            return [Path(hf_hub_download(f"timm/{name}", file, revision=self.revision)) for file in _FILES]
        except Exception as problem:  # the Hub's client raises many types
            raise PipequantError(
                f"timm/{name} could not be downloaded from the Hugging Face Hub ({type(problem).__name__}). Check "
                f"the connection, or put its {' and '.join(_FILES)} in FOLDER/{name} and set PIPEQUANT_WEIGHTS=FOLDER."
            ) from problem

    def loaded(self) -> AbstractContextManager[int]:
        _load(self)
        return nullcontext(1)

    def encode(self, content: np.ndarray) -> np.ndarray:
        image = Image.fromarray(content).convert("RGB")
        return np.asarray(image.resize((self.side, self.side), Image.Resampling.BILINEAR))

    def forward(self, batch: list[np.ndarray]) -> dict[str, np.ndarray]:
        return {"": np.stack([_load(self)(pixels) for pixels in batch])}


@dataclass(eq=False, repr=False)
class _Convolutional(Extractor):
    is_network = is_thread_safe = True
    _published: ClassVar[_Graph]

    weights: str | None = None

    def check(self) -> None:
        require(self, "cnn", "tensorflow", "safetensors", "huggingface_hub")
        self.function()

    @property
    def is_pinned(self) -> bool:
        return self.function().folder is None

    def identity(self) -> str:
        return f"timm/{self._published.architecture}.tv_in1k {_VERSION}, revision {self.function().revision}"

    def function(self) -> _Graph:
        if not (named := self.weights or os.environ.get("PIPEQUANT_WEIGHTS")):
            return self._published
        name = f"{self._published.architecture}.tv_in1k"
        folder = Path(named, name).expanduser().resolve()
        if not all((folder / file).is_file() for file in _FILES):
            raise PipequantError(f"Put {' and '.join(_FILES)} of timm/{name} in {folder}.")
        return replace(
            self._published, revision=files_digest(folder / file for file in _FILES), folder=folder
        )


class VGG16(_Convolutional):
    """VGG16's last max-pool, averaged over space: 512 features.

    `weights` names a folder that holds timm's `vgg16.tv_in1k/`; by default that comes from the Hub.
    """

    _published = _Graph("vgg16", 224, "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f")


class InceptionV3(_Convolutional):
    """InceptionV3's last block, averaged over space: 2,048 features.

    `weights` names a folder that holds timm's `inception_v3.tv_in1k/`; by default that comes from the Hub.
    """

    _published = _Graph("inception_v3", 299, "393d84cc85c467d8fbc0dc81a65c04e87a32572c")


@cache
def _load(network: _Graph) -> Callable[[np.ndarray], Any]:
    is_first_import = "tensorflow" not in sys.modules
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    import tensorflow as tf
    from safetensors import safe_open

    from pipequant.features import architectures

    if is_first_import:
        tf.config.set_visible_devices([], "GPU")
        tf.config.threading.set_intra_op_parallelism_threads(1)
    config, weights = network.files()
    scaling = json.loads(config.read_bytes())["pretrained_cfg"]
    mean, std = (np.array(scaling[name], np.float32) for name in ("mean", "std"))
    body, shape = getattr(architectures, network.architecture), (network.side, network.side, 3)
    with safe_open(weights, "np") as stored, tf.device("CPU"):

        def forward(pixels: Any) -> Any:
            image = (tf.cast(pixels, tf.float32)[None] / 255 - mean) / std
            return tf.reduce_mean(body(image, stored.get_tensor), (0, 1, 2))

        graph = tf.function(forward, autograph=False).get_concrete_function(tf.TensorSpec(shape, tf.uint8))

    def call(pixels: np.ndarray) -> np.ndarray:
        with tf.experimental.function_executor_type("SINGLE_THREADED_EXECUTOR"):
            return graph(pixels).numpy()

    call(np.zeros(shape, np.uint8))  # the first call optimises the graph
    return call
