"""Kernel values as libsvm has them, from dot products that are computed once."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise, starmap
from time import perf_counter
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from pipequant.evaluators.sklearn import private
from pipequant.evaluators.sklearn.fitting import Inputs, for_parts
from pipequant.evaluators.sklearn.shortcuts import Declined

KERNELS = ("rbf", "linear", "poly", "sigmoid")
MAX_ROWS = 5000
"""For more training rows no square matrix is held, and libsvm computes the values that it needs."""
_LARGEST_TERM = 1e6
"""Kernel values made of larger terms lose so many digits that the order of a sum would show."""
_ROUNDING = 64 * np.finfo(np.float64).eps
_BLOCK = 2**19
"""How many numbers are worked on at a time."""


class Machine:
    """An SVM, and libsvm's latest solution for it."""

    support: np.ndarray
    """Training rows, class by class, in the numbers that `counts` gives."""
    counts: np.ndarray
    coefficients: np.ndarray
    intercepts: np.ndarray
    rounding: float
    """How far a sum of kernel values may lie from libsvm's, for each unit of its coefficients."""

    def __init__(self, svm: Any) -> None:
        self.svm, self.seconds = svm, 0.0


Decide = Callable[[Machine, np.ndarray], np.ndarray]
"""From kernel values with one row per support vector, to results with as many columns."""


class Products:
    """What kernels of every `gamma` are made of: dot products, or for the RBF kernel squared distances."""

    def __init__(self, inputs: Inputs, svm: Any) -> None:
        self.svm = svm
        self.X = _matrix(inputs.X)
        self.count, self.is_sparse = self.X.shape[0], sparse.issparse(self.X)
        self.norms = _norms(self.X)
        self.parts = for_parts(self._distinct, inputs.parts)
        self.square = self._square() if self.count <= MAX_ROWS else None

    def _distinct(self, rows: Any) -> tuple[np.ndarray, Any]:
        """Copies of a row are decided once, so that they tie exactly. With these rows, the way back to all."""
        rows = _matrix(rows)
        if rows.shape[1] != self.X.shape[1] or sparse.issparse(rows) != self.is_sparse:
            raise Declined("the parts differ in width or kind")
        if self.is_sparse:
            spans = starmap(slice, pairwise(rows.indptr))
            whole = np.array(
                [rows.indices[span].tobytes() + rows.data[span].tobytes() for span in spans], object
            )
        else:
            whole = rows.view(np.dtype((np.void, rows.strides[0])))[:, 0]
        _, firsts, inverse = np.unique(whole, return_index=True, return_inverse=True)
        return rows[firsts], inverse

    def _square(self) -> np.ndarray:
        """One dot product per pair, as in libsvm. A matrix product rounds otherwise, which can turn the
        solver onto another path and move a loss in its fourth digit."""
        square = np.empty((self.count, self.count))
        for block in blocks(self.count, self.count * (1 if self.is_sparse else 8)):
            if self.is_sparse:  # this product adds a pair's terms in libsvm's order
                dots = (self.X[block] @ self.X[: block.stop].T).toarray()
            else:
                dots = np.vecdot(self.X[block, None], self.X[: block.stop])
            square[block, : block.stop] = self._made_of(dots, self.norms[block], self.norms[: block.stop])
            square[: block.stop, block] = dots.T
        return square

    def between(self, training: np.ndarray | slice, rows: np.ndarray) -> np.ndarray:
        dots = self.X[training] @ rows.T
        return self._made_of(dots.toarray() if self.is_sparse else dots, self.norms[training], _norms(rows))

    def _made_of(self, dots: np.ndarray, down: np.ndarray, across: np.ndarray) -> np.ndarray:
        if self.svm.kernel == "rbf":
            dots *= -2
            dots += down[:, None] + across
        return dots


class Kernel:
    """For one `gamma`, and a machine that is fitted on the training rows `fitted`."""

    def __init__(self, products: Products, gamma: Any, fitted: np.ndarray | slice = slice(None)) -> None:
        self.products, self._svm, self.is_scaled = products, products.svm, gamma == "scale"
        if isinstance(gamma, str):
            spread = _variance(products.X[fitted]) if self.is_scaled else 1.0
            gamma = 1.0 / (products.X.shape[1] * spread) if spread else 1.0
        self.gamma = float(gamma)
        largest = products.norms.max() * (1 if self._svm.kernel == "linear" else self.gamma)
        largest **= self._svm.degree if self._svm.kernel == "poly" else 1
        if largest > _LARGEST_TERM:
            raise Declined("features too far from 0")
        self._rounding = _ROUNDING * max(1, largest)
        self.square = products.square
        if self.square is not None and self._svm.kernel != "linear":
            self.square, source = np.empty_like(self.square), self.square
            for block in blocks(len(source), 8 * len(source)):
                self._values(source[block], self.square[block])

    def _values(self, products: np.ndarray, out: np.ndarray) -> np.ndarray:
        kind = self._svm.kernel
        if kind == "linear":
            return products
        np.multiply(products, -self.gamma if kind == "rbf" else self.gamma, out=out)
        if kind == "rbf":
            return np.exp(out, out=out)
        out += self._svm.coef0
        if kind == "sigmoid":
            return np.tanh(out, out=out)
        power, out[:] = out.copy(), 1.0
        for bit in reversed(f"{self._svm.degree:b}"):  # libsvm's way to a power, and so its rounding
            if bit == "1":
                out *= power
            power *= power
        return out

    def fit(
        self,
        machines: Sequence[Machine],
        y: np.ndarray,
        class_weight: Any = None,
        rows: np.ndarray | None = None,
    ) -> None:
        """On all training rows, or some."""
        data, gamma = (self.products.X, self.gamma) if self.square is None else (self.square, None)
        if rows is not None:
            data, y = data[rows] if self.square is None else data[rows].take(rows, axis=1), y[rows]
        for machine in machines:
            start = perf_counter()
            support, *solution = private.solve_svm(machine.svm, data, y, class_weight, gamma)
            machine.support, machine.rounding = support if rows is None else rows[support], self._rounding
            machine.counts, machine.coefficients, machine.intercepts = solution
            machine.seconds += perf_counter() - start

    def _between(self, training: np.ndarray | slice, rows: np.ndarray) -> np.ndarray:
        products = self.products.between(training, rows)
        return self._values(products, products)

    def on_training_rows(self, machine: Machine, decide: Decide, width: int, rows: np.ndarray) -> np.ndarray:
        """`width` is how many numbers `decide` makes of one row on the way."""

        def values(some: np.ndarray) -> np.ndarray:
            if self.square is None:
                return self._between(machine.support, self.products.X[some])
            return self.square.take(some, axis=0).take(machine.support, axis=1).T

        pieces = blocks(len(rows), max(width, self.products.count))
        return np.hstack([decide(machine, values(rows[block])) for block in pieces])

    def on_parts(
        self, machines: Sequence[Machine], decide: Decide, width: int
    ) -> list[dict[str, np.ndarray]]:
        def decided(rows: Any) -> list[np.ndarray]:
            if self.square is None:
                return [decide(machine, self._between(machine.support, rows)) for machine in machines]
            values = self._between(slice(None), rows)
            return [decide(machine, values[machine.support]) for machine in machines]

        found = {}
        for name, (rows, inverse) in self.products.parts.items():
            pieces = [
                decided(rows[block]) for block in blocks(rows.shape[0], max(width, self.products.count))
            ]
            found[name] = np.concatenate(pieces, axis=2)[:, :, inverse]
        return [{name: part[index] for name, part in found.items()} for index in range(len(machines))]


def blocks(rows: int, width: int) -> Iterator[slice]:
    size = max(16, _BLOCK // width)
    return (slice(start, min(start + size, rows)) for start in range(0, rows, size))


def _matrix(X: Any) -> Any:
    X = check_array(X, "csr", accept_large_sparse=False, dtype=np.float64, order="C")
    return sparse.csr_array(X).sorted_indices() if sparse.issparse(X) else X


def _norms(X: Any) -> np.ndarray:
    return X.multiply(X) @ np.ones(X.shape[1]) if sparse.issparse(X) else np.vecdot(X, X)


def _variance(X: Any) -> float:
    return X.multiply(X).mean() - X.mean() ** 2 if sparse.issparse(X) else X.var()
