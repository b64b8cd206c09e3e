"""Loads and runs models through `transformers` and `sentence-transformers`. torch is imported only then."""

import inspect
import math
import os
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np
from PIL import Image

from pipequant.errors import PipequantError
from pipequant.features.convolutions import speed_up
from pipequant.features.tasks import NETWORKS_HELD, Network
from pipequant.garbage import collector_paused

VERSION = 1  # part of the cache's key: raise it when the arithmetic changes
_DEPTHS = {"early": 0.25, "middle": 0.5, "late": 0.75}
POOLINGS = ("default", "cls", "mean", "max", *_DEPTHS)
_MOST_SPECIAL_TOKENS = 9  # a class token and eight registers
_tokenising = threading.Lock()  # a fast tokenizer fails if two threads use it
_on_gpu = threading.Lock()  # one batch at a time bounds its memory, and Apple's GPUs bear no threads


@dataclass(frozen=True)
class Model:
    """A repository of the Hub and its commit, or a folder and a digest of its files.

    The precision is a torch type, or `auto`: bfloat16, but float32 for a network with batch normalisation.
    """

    name: str
    revision: str
    precision: str
    device: str | None
    trust_remote_code: bool

    @property
    def source(self) -> dict[str, Any]:
        return {
            "revision": None if os.path.isdir(self.name) else self.revision,
            "trust_remote_code": self.trust_remote_code,
        }

    @property
    def dtype(self) -> str:
        return "bfloat16" if self.precision == "auto" else self.precision

    def place(self) -> Any:
        """The user's device, else a GPU where there is one."""
        import torch

        found = torch.accelerator.current_accelerator() if torch.accelerator.is_available() else None
        return torch.device(self.device or found or "cpu")


@dataclass(frozen=True)
class Backbone(Network):
    model: Model
    size: int | None

    def loaded(self) -> AbstractContextManager[int]:
        # On a CPU, a larger batch only pushes activations out of its caches.
        return _one_thread_each(4 if next(_backbone(self.model)[0].parameters()).is_cpu else 32)

    def encode(self, content: np.ndarray) -> Any:
        processor, image = _backbone(self.model)[1], Image.fromarray(content).convert("RGB")
        if self.size is None:
            return processor(image, return_tensors="pt")["pixel_values"][0]
        whole = image.resize((self.size, self.size), Image.Resampling.BICUBIC)
        if steps := getattr(processor, "val_transforms", None):
            *_, to_tensor, normalise = steps.transforms  # timm's, which begin by resizing and cropping
            return normalise(to_tensor(whole))
        uncropped = {"do_center_crop": False} if getattr(processor, "do_center_crop", False) else {}
        return processor(whole, do_resize=False, return_tensors="pt", **uncropped)["pixel_values"][0]

    def forward(self, batch: list[Any]) -> dict[str, np.ndarray]:
        import torch

        network, _, has_pooler = _backbone(self.model)
        is_sized = self.size and "interpolate_pos_encoding" in inspect.signature(network.forward).parameters
        resizing = {"interpolate_pos_encoding": True} if is_sized else {}
        return _features(network, torch.stack(batch), has_pooler, resizing)


def _features(network: Any, images: Any, has_pooler: bool, options: dict[str, bool]) -> dict[str, np.ndarray]:
    import torch

    weight = next(network.parameters())
    with torch.inference_mode(), nullcontext() if weight.is_cpu else _on_gpu:
        images = images.to(weight.device, weight.dtype, memory_format=torch.channels_last)
        output = network(pixel_values=images, output_hidden_states=True, **options)
        if getattr(getattr(network, "timm_model", None), "output_fmt", None) == "NHWC":  # such as Swin
            output.last_hidden_state = output.last_hidden_state.movedim(3, 1)
        pooled = _pooled(output, has_pooler)
        return {name: rows.float().cpu().numpy() for name, rows in pooled.items()}


def _pooled(output: Any, has_pooler: bool) -> dict[str, Any]:
    state, layers = output.last_hidden_state, output.hidden_states
    last = _places(state)
    pooled = {"mean": last.mean(1), "max": last.amax(1)}
    pooled["cls"] = state[:, 0] if state.ndim == 3 and state.shape[1] > last.shape[1] else pooled["mean"]
    own = getattr(output, "pooler_output", None) if has_pooler else None
    pooled["default"] = pooled["cls"] if own is None else own.flatten(1)
    return pooled | {
        name: _places(layers[round(at * (len(layers) - 1))]).mean(1) for name, at in _DEPTHS.items()
    }


def _places(state: Any) -> Any:
    """Images × places × channels, from feature maps or tokens. A few tokens ahead of a square grid are no patches."""
    if state.ndim == 4:
        return state.flatten(2).transpose(1, 2).float()
    ahead = state.shape[1] - math.isqrt(state.shape[1]) ** 2
    return state[:, ahead if ahead <= _MOST_SPECIAL_TOKENS else 0 :].float()


@lru_cache(NETWORKS_HELD)
@collector_paused()
def _backbone(model: Model) -> tuple[Any, Any, bool]:
    """The network, its preprocessing, and whether its own pooling has trained weights or needs none."""
    with _loading(model):
        import torch
        from transformers import AutoImageProcessor, AutoModel

        processor = AutoImageProcessor.from_pretrained(model.name, **model.source)
        load = partial(AutoModel.from_pretrained, model.name, output_loading_info=True, **model.source)
        network, loaded = load(dtype=model.dtype)
        # bfloat16 changes ResNet-50's features by a tenth, and DINOv2's by a fiftieth.
        if model.precision == "auto" and any(isinstance(m, torch.nn.BatchNorm2d) for m in network.modules()):
            network, loaded = load(dtype="float32")
        # What a checkpoint lacks is drawn at random. A classifier's often lacks the pooler, which it never used.
        missing = sorted(loaded["missing_keys"])
        if untrained := [key for key in missing if "pooler" not in key and "mask_token" not in key]:
            raise ValueError(f"It has no weights for {untrained[0]}. Name a complete checkpoint.")
        has_pooler = not any("pooler" in key for key in missing)
        network = getattr(network, "vision_model", network)  # of a model for images and text, such as CLIP
        network.to(model.place(), memory_format=torch.channels_last).eval()
        if hasattr(network.config, "mask_ratio"):
            network.config.mask_ratio = 0.0  # a masked autoencoder would hide patches at random

    def trial() -> np.ndarray:
        noise = Image.fromarray(np.random.default_rng(0).integers(256, size=(64, 64, 3), dtype=np.uint8))
        images = processor(noise, return_tensors="pt")["pixel_values"]
        return np.hstack(list(_features(network, images, has_pooler, {}).values()))

    with _one_thread_each(1):
        speed_up(network, trial)
    return network, processor, has_pooler


@dataclass(frozen=True)
class SentenceEncoder(Network):
    model: Model

    def loaded(self) -> AbstractContextManager[int]:
        _sentence_model(self.model)
        return _one_thread_each(16)

    def forward(self, batch: list[str]) -> dict[str, np.ndarray]:
        import torch
        from sentence_transformers.util import batch_to_device

        network = _sentence_model(self.model)
        with _tokenising:
            tokens = network.preprocess(batch, prompt=network.prompts.get(network.default_prompt_name))
        with torch.inference_mode(), nullcontext() if network.device.type == "cpu" else _on_gpu:
            embedded = network(batch_to_device(tokens, network.device))["sentence_embedding"]
            rows = torch.nn.functional.normalize(embedded.float()).cpu().numpy()
        return {"": rows, "parts": np.hstack([rows.clip(min=0), (-rows).clip(min=0)])}


@lru_cache(NETWORKS_HELD)
@collector_paused()
def _sentence_model(model: Model) -> Any:
    with _loading(model):
        import torch
        from sentence_transformers import SentenceTransformer

        network = SentenceTransformer(model.name, device=str(model.place()), **model.source)
        return network.to(getattr(torch, model.dtype)).eval()


@contextmanager
def _loading(model: Model) -> Iterator[None]:
    """Quiet, as the libraries report each unused weight of a classifier's head, and with one clear error."""
    from transformers.utils import logging

    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    try:
        yield
    except Exception as problem:  # the libraries raise many types
        raise PipequantError(f"{model.name} can't be loaded. {' '.join(str(problem).split())}") from problem
    finally:
        logging.set_verbosity(verbosity)


@contextmanager
def _one_thread_each(batch_size: int) -> Iterator[int]:
    """A batch per thread keeps all cores busy, also between a network's matrix products."""
    import torch

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield batch_size
    finally:
        torch.set_num_threads(threads)
