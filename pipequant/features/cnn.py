"""VGG16 and InceptionV3 as extractors, and where their ImageNet weights come from."""

import os
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from pipequant.errors import PipequantError
from pipequant.features import networks
from pipequant.features.base import Extractor


class _Network(Extractor):
    is_network = is_thread_safe = True
    architecture: ClassVar[str]

    def __init__(self, weights: str | None = None) -> None:
        self.weights = weights

    def check(self) -> None:
        for package in ("tensorflow", "safetensors", "huggingface_hub"):
            if find_spec(package) is None:
                raise PipequantError(
                    f"{type(self).__name__} needs {package}, which is not installed. "
                    "Install pipequant with its [cnn] extra: pip install 'pipequant[cnn]'. "
                    "Or use the built-in pipeline `images`, which does without it."
                )
        self._folder()

    def prepare(self) -> None:
        networks.weight_files(self.architecture, self._folder())

    def function(self) -> Callable[[np.ndarray], Any]:
        return partial(networks.features, architecture=self.architecture, folder=self._folder())

    def identity(self) -> str:
        name = f"{networks.repository(self.architecture)} {networks.VERSION}"
        if (folder := self._folder()) is None:
            return name
        stamps = [Path(folder, each).stat() for each in networks.FILES]
        return f"{name}, {folder}, {[(each.st_size, each.st_mtime_ns) for each in stamps]}"

    def _folder(self) -> str | None:
        """The user's folder with this network's files; None to take them from the Hub."""
        named = self.weights or os.environ.get("PIPEQUANT_WEIGHTS")
        if not named:
            return None
        root, repository = Path(named).expanduser(), networks.repository(self.architecture)
        for inside in (repository, repository.partition("/")[2], self.architecture, ""):
            if all((root / inside / each).is_file() for each in networks.FILES):
                networks.read_config(root / inside / networks.FILES[0], self.architecture)
                return str((root / inside).resolve())
        raise PipequantError(
            f"{root} has no weights for {type(self).__name__}. Put {' and '.join(networks.FILES)} "
            f"of {repository} in {root / repository.partition('/')[2]}."
        )


class VGG16(_Network):
    """VGG16's last max-pool, averaged over space: 512 features.

    `weights` names a folder with the files of timm/vgg16.tv_in1k; by default they come from the Hub.
    """

    architecture = "vgg16"


class InceptionV3(_Network):
    """InceptionV3's last block, averaged over space: 2,048 features.

    `weights` names a folder with the files of timm/inception_v3.tv_in1k; by default they come from the Hub.
    """

    architecture = "inception_v3"
