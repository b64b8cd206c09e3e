"""Any image backbone or sentence encoder, by its name on the Hugging Face Hub or by its folder."""

import os
import re
from dataclasses import KW_ONLY, dataclass
from functools import cache
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any, ClassVar, Self

from pipequant.errors import PipequantError
from pipequant.features.base import check_limit, require
from pipequant.features.checkpoints import commit_of, folder_digest
from pipequant.features.feature_cache import Extractor
from pipequant.features.torch_networks import POOLINGS, VERSION, Backbone, Model, SentenceEncoder


@dataclass(eq=False, repr=False)
class _FromCheckpoint(Extractor):
    model: str
    _: KW_ONLY
    revision: str | None = None
    precision: str = "auto"
    device: str | None = None
    trust_remote_code: bool = False

    is_network = is_thread_safe = True
    _limits: ClassVar = {"precision": ("auto", "float32", "bfloat16", "float16")}

    def check(self) -> None:
        super().check()
        require(self, "pretrained", "torch", "transformers")
        if not isinstance(self.trust_remote_code, bool):
            raise PipequantError(
                f"trust_remote_code is {self.trust_remote_code!r}. Write true or false, unquoted."
            )

    @property
    def is_pinned(self) -> bool:
        return bool(re.fullmatch("[0-9a-f]{40}", str(self.revision))) and self._folder() is None

    @property
    def chooses_bfloat16(self) -> bool:
        """Whether `auto` stands for bfloat16 on this machine. Its parameters don't say, so a table has to."""
        chosen = os.environ.get("PIPEQUANT_PRECISION") or ("bfloat16" if _cpu_has_bfloat16() else "float32")
        check_limit("PIPEQUANT_PRECISION", chosen, ("float32", "bfloat16"))
        return self.precision == "auto" and chosen == "bfloat16"

    def _folder(self) -> Path | None:
        folder = Path(str(self.model)).expanduser()
        return folder.resolve() if folder.is_dir() else None

    def _model(self) -> Model:
        precision = "float32" if self.precision == "auto" and not self.chooses_bfloat16 else self.precision
        folder = self._folder()
        revision = folder_digest(folder) if folder else commit_of(str(self.model), self.revision)
        return Model(str(folder or self.model), revision, precision, self.device, self.trust_remote_code)

    def identity(self) -> str:
        model = self._model()
        weights = f"files {model.revision}" if self._folder() else f"{model.name} at {model.revision}"
        return f"{weights}, {model.precision}, own code {model.trust_remote_code}, {VERSION}, {_versions()}"


@dataclass(eq=False, repr=False)
class Pretrained(_FromCheckpoint):
    """A vision model's features, through `transformers` and with the model's own preprocessing.

    `pooling` is `default` (the model's own), `cls`, `mean` or `max` of the last layer, the mean of an `early`,
    `middle` or `late` layer, or several of these joined by `+`. One forward pass serves them all.
    With a `size`, the whole image is resized to that square, in place of the model's own resizing and cropping.
    """

    model: str = "facebook/dinov2-small"
    pooling: str = "default"
    size: int | None = None

    def check(self) -> None:
        super().check()
        check_limit("size of Pretrained", 1 if self.size is None else self.size, int)
        for pooling in self.outputs():
            check_limit("pooling", pooling, POOLINGS)

    def outputs(self) -> list[str]:
        return [name.strip().lower() for name in str(self.pooling).split("+")]

    def identity(self) -> str:
        return f"backbone {super().identity()}, size {self.size}"

    def function(self) -> Backbone:
        return Backbone(self._model(), self.size and int(self.size))


@dataclass(eq=False, repr=False)
class SentenceEmbedding(_FromCheckpoint):
    """Each text's embedding, of length 1, through `sentence-transformers`.

    With `non_negative`, its positive and negative parts stand side by side, for χ² and naive Bayes.
    """

    takes_images = False

    model: str = "sentence-transformers/all-MiniLM-L6-v2"
    non_negative: bool = False

    def check(self) -> None:
        super().check()
        require(self, "pretrained", "sentence_transformers")

    def inputs(self, X: Any) -> list[str]:
        if isinstance(X, str) or getattr(X, "ndim", 1) != 1 or not all(isinstance(row, str) for row in X):
            raise PipequantError(
                "SentenceEmbedding takes a list of texts. For a table, put features.Text before it."
            )
        return list(X)

    def fit(self, X: Any, y: Any = None) -> Self:
        self.check()
        return self

    def outputs(self) -> list[str]:
        return ["parts" if self.non_negative else ""]

    def identity(self) -> str:
        return f"sentences {super().identity()}, sentence-transformers {version('sentence-transformers')}"

    def function(self) -> SentenceEncoder:
        return SentenceEncoder(self._model())


@cache
def _versions() -> str:
    """With torchvision installed, `transformers` resizes through it, and not through Pillow."""
    packages = ("transformers", "torchvision", "timm")
    return ", ".join(f"{name} {version(name)}" for name in packages if find_spec(name))


@cache
def _cpu_has_bfloat16() -> bool:
    """Asked of Linux and not of torch, whose import a run with cached features is spared."""
    cpu = Path("/proc/cpuinfo")
    return os.access(cpu, os.R_OK) and bool(re.search(r"\b(avx512|amx)_bf16\b", cpu.read_text()))
