"""The convolutional bodies of VGG16 and InceptionV3 as TensorFlow operations on timm's weights."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

Weights = Callable[[str], np.ndarray]  # a stored tensor by name

_VGG_BLOCKS = ((0, 2), (5, 7), (10, 12, 14), (17, 19, 21), (24, 26, 28))
_BATCH_NORM_EPSILON = 1e-3
_BORDER = ((0, 0), (1, 1), (1, 1), (0, 0))

# Winograd's F(4, 3) at the points 0, ±1, ±2 and infinity (Lavin and Gray, 2016), for input, kernel and output.
_INPUT = np.array(
    [
        [4, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ]
)
_KERNEL = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
_OUTPUT = np.array([[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]])


def vgg16(x: Any, weights: Weights) -> Any:
    for block in _VGG_BLOCKS:
        for layer in block:
            # With fewer channels or tiles, the transforms cost more than they save.
            convolve = _winograd if x.shape[3] >= 128 and x.shape[1] >= 28 else _convolve
            x = convolve(x, weights(f"features.{layer}.weight"), weights(f"features.{layer}.bias"))
        x = tf.nn.max_pool2d(x, 2, 2, "VALID")
    return x


def inception_v3(x: Any, weights: Weights) -> Any:
    x = _unit(x, weights, "Conv2d_1a_3x3", stride=2)
    x = _unit(x, weights, "Conv2d_2a_3x3", padding="VALID")
    x = _shrink(_unit(x, weights, "Conv2d_2b_3x3"))
    x = _unit(x, weights, "Conv2d_3b_1x1")
    x = _shrink(_unit(x, weights, "Conv2d_4a_3x3", padding="VALID"))
    for block in ("5b", "5c", "5d"):
        x = _mixed(x, weights, block, {"5x5": 2, "3x3dbl": 3})
    x = _reduction(x, weights, "6a", [["3x3"], _numbered("3x3dbl", 3)])
    for block in ("6b", "6c", "6d", "6e"):
        x = _mixed(x, weights, block, {"7x7": 3, "7x7dbl": 5})
    x = _reduction(x, weights, "7a", [_numbered("3x3", 2), _numbered("7x7x3", 4)])
    for block in ("7b", "7c"):
        x = _mixed(x, weights, block, {"3x3": 2, "3x3dbl": 3}, forked=True)
    return x


def _mixed(x: Any, weights: Weights, block: str, depths: dict[str, int], forked: bool = False) -> Any:
    """Branches side by side. If `forked`, each deep branch ends in two units, `a` and `b`."""
    prefix = f"Mixed_{block}.branch"
    outputs = [_unit(x, weights, f"{prefix}1x1")]
    for branch, depth in depths.items():
        *stem, last = _numbered(prefix + branch, depth)
        y = _chain(x, weights, stem)
        outputs += [_unit(y, weights, last + end) for end in (("a", "b") if forked else ("",))]
    # Averaging and a 1×1 convolution commute, and the convolution leaves fewer channels to average.
    # Padding by hand makes the zeros count in the average, as they did in training.
    kernel, bias = _folded(weights, f"{prefix}_pool")
    y = tf.pad(tf.nn.conv2d(x, _outside_graph(kernel.transpose(2, 3, 1, 0)), 1, "SAME"), _BORDER)
    return tf.concat([*outputs, tf.nn.relu(tf.nn.avg_pool2d(y, 3, 1, "VALID") + bias)], -1)


def _reduction(x: Any, weights: Weights, block: str, branches: list[list[str]]) -> Any:
    """Branches that each halve the grid with their last unit."""
    named = [[f"Mixed_{block}.branch{name}" for name in names] for names in branches]
    outputs = [_unit(_chain(x, weights, stem), weights, last, stride=2) for *stem, last in named]
    return tf.concat([*outputs, _shrink(x)], -1)


def _chain(x: Any, weights: Weights, names: list[str]) -> Any:
    for name in names:
        x = _unit(x, weights, name)
    return x


def _numbered(name: str, count: int) -> list[str]:
    return [f"{name}_{number}" for number in range(1, count + 1)]


def _shrink(x: Any) -> Any:
    return tf.nn.max_pool2d(x, 3, 2, "VALID")


def _unit(x: Any, weights: Weights, name: str, stride: int = 1, padding: str = "SAME") -> Any:
    return _convolve(x, *_folded(weights, name), stride, "VALID" if stride > 1 else padding)


def _folded(weights: Weights, name: str) -> tuple[np.ndarray, np.ndarray]:
    """A convolution and the batch norm after it, as one kernel and bias."""
    gain, shift, mean, variance = (
        weights(f"{name}.bn.{part}") for part in ("weight", "bias", "running_mean", "running_var")
    )
    factor = gain / np.sqrt(variance + _BATCH_NORM_EPSILON)
    return weights(f"{name}.conv.weight") * factor[:, None, None, None], shift - mean * factor


def _convolve(x: Any, kernel: np.ndarray, bias: np.ndarray, stride: int = 1, padding: str = "SAME") -> Any:
    return tf.nn.relu(
        tf.nn.bias_add(tf.nn.conv2d(x, _outside_graph(kernel.transpose(2, 3, 1, 0)), stride, padding), bias)
    )


def _winograd(x: Any, kernel: np.ndarray, bias: np.ndarray) -> Any:
    """`_convolve` for a 3×3 kernel on a square whose side divides by 4, in a quarter of the multiplications.

    Each 4×4 tile of the output comes from a 6×6 tile of the input, through 36 matrix products over channels.
    """
    side, (outputs, inputs) = x.shape[1], kernel.shape[:2]
    tiles = side // 4
    into, across, back = (np.kron(matrix, matrix).astype(np.float32) for matrix in (_INPUT, _KERNEL, _OUTPUT))
    filters = _outside_graph(
        (across @ kernel.transpose(2, 3, 1, 0).reshape(9, -1)).reshape(36, inputs, outputs)
    )
    lines = np.arange(6)[:, None] + 4 * np.arange(tiles)
    tiled = lines[:, None, :, None] * (side + 2) + lines[None, :, None, :]
    untiled = np.arange(side * side).reshape(4, 4, tiles, tiles).transpose(2, 0, 3, 1).reshape(1, side, side)

    x = tf.gather(tf.reshape(tf.pad(x, _BORDER), (-1, inputs)), tiled.ravel())
    x = tf.reshape(tf.matmul(into, tf.reshape(x, (36, -1))), (36, -1, inputs))
    x = tf.matmul(back, tf.reshape(tf.matmul(x, filters), (36, -1)))
    return tf.nn.relu(tf.nn.bias_add(tf.gather(tf.reshape(x, (-1, outputs)), untiled), bias))


def _outside_graph(array: np.ndarray) -> Any:
    """As constants inside the graph, the weights are copied by each optimiser pass, to about 2 GB."""
    with tf.init_scope():
        return tf.constant(array)
