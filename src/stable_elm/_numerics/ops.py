"""The operations in which every frozen part of a model states its arithmetic, once.

``NUMPY`` computes them. A `Recorder` notes them down instead, for ONNX and C to print and for
gradients to walk backwards.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from stable_elm._numerics.arrays import Array, row_squares, slices
from stable_elm._numerics.products import STRIP_CELLS
from stable_elm._numerics.row_pass import map_rows
from stable_elm._runtime import compiled

Value = Any  # (rows, columns): an array, or a node of a recording
Values = TypeVar("Values")  # one value, or a tuple of them
_PANEL_COLUMNS = 256

# With NumPy's meanings. A truth is 1 or 0, and logistic(z, height) is height / (1 + exp(z)).
ELEMENTWISE = (
    *("add", "subtract", "multiply", "divide", "remainder", "maximum", "minimum"),
    *("greater", "equal", "isnan", "where"),
    *("abs", "sqrt", "exp", "log", "sin", "cos", "arcsinh", "logistic"),
)


class Ops(ABC):
    """Values also take + - * /, ``[:, start:stop]`` and, with a constant on the right, @.

    A constant is a number, or a vector with one for each column. A value with one column
    stretches to any width. ``out`` offers a value that is no longer needed; use the result.
    """

    add: Callable[..., Value]
    subtract: Callable[..., Value]
    multiply: Callable[..., Value]
    divide: Callable[..., Value]
    remainder: Callable[..., Value]
    maximum: Callable[..., Value]
    minimum: Callable[..., Value]
    greater: Callable[..., Value]
    equal: Callable[..., Value]
    isnan: Callable[..., Value]
    where: Callable[..., Value]
    abs: Callable[..., Value]
    sqrt: Callable[..., Value]
    exp: Callable[..., Value]
    log: Callable[..., Value]
    sin: Callable[..., Value]
    cos: Callable[..., Value]
    arcsinh: Callable[..., Value]
    logistic: Callable[..., Value]

    has_tables = False  # whether a constant matrix can be a value, whose ``.T`` may follow @

    def table(self, rows: Array) -> Value:
        return rows

    @abstractmethod
    def matmul(self, x: Value, matrix: Array) -> Value: ...

    @abstractmethod
    def times_upper(self, x: Value, upper: Array) -> Value:
        """``x @ upper``, for an upper triangular matrix."""

    @abstractmethod
    def columns(self, x: Value, positions: Array) -> Value: ...

    @abstractmethod
    def join(self, parts: Sequence[Value]) -> Value:
        """Side by side."""

    @abstractmethod
    def row_sums(self, x: Value, n_groups: int = 1) -> Value:
        """The sum of each of so many equal runs of columns."""

    @abstractmethod
    def row_max(self, x: Value) -> Value: ...

    @abstractmethod
    def row_smallest(self, x: Value, rank: int) -> Value:
        """What would stand at this position, counted from 0, if each row were sorted."""

    # The rest is defined by the above. NumPy's overrides are faster, and give the same.

    def tanh(self, z: Value, out: Value = None) -> Value:
        z = self.multiply(z, -2.0, out=out)
        z = self.logistic(z, 2.0, out=z)  # a third of the cost of np.tanh in float64
        z -= 1
        return z

    def sinh(self, z: Value) -> Value:
        return (self.exp(z) - 1 / self.exp(z)) / 2

    def cosh(self, z: Value) -> Value:
        return (self.exp(z) + 1 / self.exp(z)) / 2

    def clip(self, x: Value, low: Value, high: Value) -> Value:
        return self.minimum(self.maximum(x, low), high)

    def softmax(self, logits: Value) -> Value:
        odds = self.exp(logits - self.row_max(logits))
        return odds / self.row_sums(odds)

    def row_squares(self, x: Value) -> Value:
        return self.row_sums(x * x)

    def affine(self, x: Value, weights: Array) -> Value:
        """[x | 1] @ weights, in the precision of the weights."""
        return x @ weights[:-1] + weights[-1]

    def pair_products(self, v: Value) -> Value:
        """Every vᵢ², and then √2 vᵢ vⱼ for i < j."""
        first, second = np.triu_indices(v.shape[1], 1)
        if len(first) == 0:
            return v * v
        return self.join([v * v, self.columns(np.sqrt(2) * v, first) * self.columns(v, second)])

    def columns_across(self, first: Value, second: Value, positions: Array) -> Value:
        """Columns of [first | second], without joining the two."""
        n = first.shape[1]
        runs = np.split(positions, np.flatnonzero(np.diff(positions >= n)) + 1)
        return self.join(
            [self.columns(second, at - n) if at[0] >= n else self.columns(first, at) for at in runs]
        )

    def times_transposed(self, a: Value, b: Value, n_inner: int) -> Value:
        """A Bᵀ. A value's row, or a constant vector, holds a matrix of ``n_inner`` columns."""
        A, B = (np.reshape(m, (len(np.atleast_2d(m)), -1, n_inner)) for m in (a, b))
        return (product := A @ B.swapaxes(1, 2)).reshape(len(product), -1)

    def rounded(self, x: Value, decimals: int) -> Value:
        """Only to remove round-off, so a recording may skip it."""
        return x

    def as_type(self, x: Value, dtype: Any) -> Value:
        """A recording has one precision throughout."""
        return x

    def by_rows(self, function: Callable[[Value], Values], x: Value, n_rows: int) -> Values:
        """``function(x)``, which may be taken so many rows at a time, on all threads."""
        return function(x)

    def in_panels(self, function: Callable[[Value], Value], x: Value, n_rows: int) -> Value:
        """As `by_rows`, on this thread alone."""
        return function(x)


def _logistic(z: Array, height: float, out: Array | None = None) -> Array:
    if (loops := compiled.loops()) and out is z and z.flags.c_contiguous:
        loops.logistic_in_place(z.reshape(-1), z.dtype.type(height))
        return z
    with np.errstate(over="ignore"):  # an overflow gives the right limit, 0
        z = np.exp(z, out=out)
    z += 1
    return np.divide(height, z, out=z)


class _NumPy(Ops):
    def __init__(self) -> None:
        for name in ELEMENTWISE:
            setattr(self, name, _logistic if name == "logistic" else getattr(np, name))

    def matmul(self, x: Array, matrix: Array) -> Array:
        return x @ matrix

    def times_upper(self, x: Array, upper: Array) -> Array:
        """Panels skip the zeros. SciPy's ``dtrmm`` would hold the GIL."""
        product = np.empty_like(x)
        for panel in slices(len(upper), _PANEL_COLUMNS):
            np.matmul(x[:, : panel.stop], upper[: panel.stop, panel], out=product[:, panel])
        return product

    def columns(self, x: Array, positions: Array) -> Array:
        return x.take(positions, axis=1)

    def join(self, parts: Sequence[Array]) -> Array:
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)

    def row_sums(self, x: Array, n_groups: int = 1) -> Array:
        return np.add.reduce(x.reshape(len(x), n_groups, x.shape[1] // n_groups), axis=2)

    def row_max(self, x: Array) -> Array:
        return x.max(axis=1, keepdims=True)

    def row_smallest(self, x: Array, rank: int) -> Array:
        return np.partition(x, rank, axis=1)[:, rank : rank + 1]

    def sinh(self, z: Array) -> Array:
        return np.sinh(z)

    def cosh(self, z: Array) -> Array:
        return np.cosh(z)

    def row_squares(self, x: Array) -> Array:
        return row_squares(x)[:, None]

    def affine(self, x: Array, weights: Array) -> Array:
        augmented = np.empty((len(x), len(weights)), weights.dtype)  # saves a sweep of the result
        augmented[:, -1] = 1
        augmented[:, :-1] = x
        return augmented @ weights

    def pair_products(self, v: Array) -> Array:
        v = np.ascontiguousarray(v.T)
        n = start = len(v)
        products = np.empty((n * (n + 1) // 2, v.shape[1]))
        np.square(v, out=products[:n])
        for i, scaled in enumerate(np.sqrt(2) * v[:-1]):
            np.multiply(scaled, v[i + 1 :], out=products[start : start + n - 1 - i])
            start += n - 1 - i
        return products.T

    def rounded(self, x: Array, decimals: int) -> Array:
        return x.round(decimals)

    def as_type(self, x: Array, dtype: Any) -> Array:
        return x.astype(dtype, copy=False)

    def by_rows(self, function: Callable[[Array], Any], x: Array, n_rows: int) -> Any:
        if len(x) <= n_rows:
            return function(x)
        with compiled.for_work(len(x) / n_rows * STRIP_CELLS):
            return map_rows(function, x, n_rows)

    def in_panels(self, function: Callable[[Array], Array], x: Array, n_rows: int) -> Array:
        first = function(x[:n_rows])
        if len(x) <= n_rows:
            return first
        result = np.empty((len(x), first.shape[1]), first.dtype)
        result[:n_rows] = first
        for panel in slices(len(x), n_rows)[1:]:
            result[panel] = function(x[panel])
        return result


NUMPY: Ops = _NumPy()


class Part(ABC):
    """A frozen function of each row."""

    @abstractmethod
    def evaluate(self, ops: Ops, x: Value) -> Value: ...

    def __call__(self, X: Array) -> Array:
        return self.evaluate(NUMPY, X)
