"""Runs a ResNet-like network a fifth faster on an x86 CPU, with the same results up to rounding.

Batch normalisation is folded into the convolution ahead of it, and the weights are put into oneDNN's layout once
and not at each call. Unlike `torch.compile`, this needs no compiler.
"""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np


def speed_up(network: Any, trial: Callable[[], np.ndarray]) -> None:
    """`trial` runs the network on one image. If that no longer gives the same, the network is left as it was."""
    import torch

    weight = next(network.parameters())
    is_x86 = torch.backends.cpu.get_cpu_capability().startswith("AVX")
    kinds = torch.nn.Conv2d, torch.nn.BatchNorm2d
    pairs = [pair for pair in pairwise(network.modules()) if tuple(map(type, pair)) == kinds]
    if not (pairs and is_x86 and weight.is_cpu and weight.dtype == torch.float32):
        return
    with suppress(Exception), ExitStack() as undo:  # oneDNN's operators are private to torch, and may change
        expected = trial()
        for convolution, norm in pairs:
            for module, forward in (convolution, _folded(convolution, norm)), (norm, lambda same: same):
                module.forward = forward
                undo.callback(vars(module).pop, "forward", None)
        if np.abs(trial() - expected).max() <= 1e-4 * np.abs(expected).max():
            undo.pop_all()


def _folded(convolution: Any, norm: Any) -> Callable[[Any], Any]:
    import torch

    onednn = torch.ops.mkldnn
    geometry = convolution.padding, convolution.stride, convolution.dilation, convolution.groups
    scaling = norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias

    @lru_cache(2)  # the best layout depends on the input's shape, and a wrong one is slower than none
    def weights(shape: tuple[int, ...]) -> tuple[Any, Any]:
        weight, bias = torch.nn.utils.fuse_conv_bn_weights(convolution.weight, convolution.bias, *scaling)
        return onednn._reorder_convolution_weight(weight, *geometry, shape), bias

    return lambda maps: onednn._convolution_pointwise(maps, *weights(maps.shape), *geometry, "none", [], "")
