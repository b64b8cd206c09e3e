"""VGG16 and InceptionV3 as extractors, and where their ImageNet weights come from."""

import os
from pathlib import Path
from typing import ClassVar

from pipequant.errors import PipequantError
from pipequant.features import networks
from pipequant.features.base import Extractor, require
from pipequant.features.checkpoints import files_digest


class _Network(Extractor):
    is_network = is_thread_safe = True
    architecture: ClassVar[str]

    def __init__(self, weights: str | None = None) -> None:
        self.weights = weights

    def check(self) -> None:
        require(self, "cnn", "tensorflow", "safetensors", "huggingface_hub")
        self._folder()

    @property
    def is_pinned(self) -> bool:
        return self._folder() is None

    def prepare(self) -> None:
        networks.weight_files(self.architecture, self._folder())

    def function(self) -> networks.TensorFlowNetwork:
        folder = self._folder()
        revision = files_digest(networks.weight_files(self.architecture, folder)) if folder else None
        return networks.TensorFlowNetwork(
            self.architecture, folder, revision or networks.REVISIONS[self.architecture]
        )

    def identity(self) -> str:
        return f"{networks.repository(self.architecture)} {networks.VERSION}, revision {self.function().revision}"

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
