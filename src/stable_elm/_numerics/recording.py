"""A prediction noted down as a list of operations. It is never saved."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from stable_elm._numerics.arrays import Array
from stable_elm._numerics.ops import ELEMENTWISE, NUMPY, Ops, Value


class TooLargeError(ValueError):
    """A recording has passed its limit on numbers."""


def _operator(name: str, is_reflected: bool = False) -> Callable[["Node", Any], "Node"]:
    def apply(node: "Node", other: Any) -> "Node":
        return getattr(node.recorder, name)(*((other, node) if is_reflected else (node, other)))

    return apply


@dataclass(frozen=True, eq=False, repr=False)
class Node:
    """One operation. Its operands are earlier nodes, constant arrays and whole numbers."""

    recorder: "Recorder"
    number: int
    name: str  # of a method of `Ops`, or "input"
    operands: tuple[Any, ...]
    width: int

    dtype = np.dtype(float)
    __array_ufunc__ = None  # an array on the left leaves the operator to the node

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", True)
    __matmul__ = _operator("matmul")

    def __neg__(self) -> "Node":
        return self * -1.0

    def __getitem__(self, index: tuple[slice, slice]) -> "Node":
        """``x[:, start:stop]``."""
        return self.recorder.columns(self, np.arange(self.width)[index[1]])

    def __bool__(self) -> bool:
        raise TypeError("A recorded value has no truth. Choose between values with ops.where.")

    @property
    def shape(self) -> tuple[None, int]:
        return None, self.width

    @property
    def T(self) -> "Node":
        """Of a value that was computed from a table, and so has its rows."""
        table = next(step for step in steps_to([self]) if step.name == "table")
        return self.recorder._node("transpose", (self,), len(table.operands[0]))

    @property
    def sources(self) -> list["Node"]:
        return [operand for operand in self.operands if isinstance(operand, Node)]


class Recorder(Ops):
    """Equal operations on equal operands give one node, so shared work is recorded once."""

    def __init__(self, most_numbers: float = np.inf, has_tables: bool = False) -> None:
        self.has_tables = has_tables
        self.n_numbers, self._most_numbers = 0, most_numbers
        self._nodes: dict[tuple[Any, ...], Node] = {}
        self._constants: dict[tuple[Any, ...], Array] = {}
        for name in ELEMENTWISE:
            setattr(self, name, partial(self._elementwise, name))

    def input(self, width: int, name: str = "x") -> Node:
        """Only C takes several, by their names."""
        return self._node("input", (name,), width)

    def _node(self, name: str, operands: tuple[Any, ...], width: int) -> Node:
        key = (
            name,
            *(operand if isinstance(operand, int | str) else id(operand) for operand in operands),
        )
        if key not in self._nodes:
            self._nodes[key] = Node(self, len(self._nodes), name, operands, width)
        return self._nodes[key]

    def _constant(self, value: Any, dtype: type = float, is_triangle: bool = False) -> Array:
        array: Array = np.asarray(value, dtype, order="C")
        key = (array.shape, dtype, hashlib.sha1(array.data, usedforsecurity=False).digest())
        if key not in self._constants:
            self.n_numbers += (array.size + len(array)) // 2 if is_triangle else array.size
            if self.n_numbers > self._most_numbers:
                raise TooLargeError
            self._constants[key] = array
        return self._constants[key]

    def _elementwise(self, name: str, *operands: Any, out: Value = None) -> Value:
        if not any(isinstance(operand, Node) for operand in operands):
            return getattr(NUMPY, name)(*operands)
        (width,) = np.broadcast_shapes(*(_columns_shape(operand) for operand in operands))
        kept = tuple(
            operand if isinstance(operand, Node) else self._constant(operand)
            for operand in operands
        )
        return self._node(name, kept, width)

    def table(self, rows: Array) -> Node:
        return self._node("table", (self._constant(rows),), rows.shape[1])

    def matmul(self, x: Node, matrix: Array | Node) -> Value:
        if isinstance(matrix, Node):
            return self._node("matmul", (x, matrix), matrix.width)
        if matrix.ndim != 2 or len(matrix) != x.width:
            raise ValueError(f"Cannot multiply {x.width} columns by shape {matrix.shape}.")
        return self._node("matmul", (x, self._constant(matrix)), matrix.shape[1])

    def times_upper(self, x: Node, upper: Array) -> Value:
        return self._node("times_upper", (x, self._constant(upper, is_triangle=True)), x.width)

    def columns(self, x: Node, positions: Array) -> Value:
        positions = np.arange(x.width)[np.asarray(positions, dtype=int)]
        if x.name == "columns":
            x, positions = x.operands[0], x.operands[1][positions]
        if np.array_equal(positions, np.arange(x.width)):
            return x
        return self._node("columns", (x, self._constant(positions, int)), len(positions))

    def join(self, parts: Sequence[Node]) -> Value:
        parts = [part for part in parts if part.width] or parts[:1]
        if len(parts) == 1:
            return parts[0]
        return self._node("join", tuple(parts), sum(part.width for part in parts))

    def row_sums(self, x: Node, n_groups: int = 1) -> Value:
        return x if x.width == n_groups else self._node("row_sums", (x, n_groups), n_groups)

    def times_transposed(self, a: Value, b: Value, n_inner: int) -> Value:
        a, b = (m if isinstance(m, Node) else self._constant(m) for m in (a, b))
        return self._node(
            "times_transposed", (a, b, n_inner), a.shape[-1] * b.shape[-1] // n_inner**2
        )

    def row_max(self, x: Node) -> Value:
        return x if x.width == 1 else self._node("row_max", (x,), 1)

    def row_smallest(self, x: Node, rank: int) -> Value:
        return self._node("row_smallest", (x, rank), 1)


def _columns_shape(operand: Any) -> tuple[int, ...]:
    return (operand.width,) if isinstance(operand, Node) else np.shape(operand)


def steps_to(outputs: Iterable[Node]) -> list[Node]:
    """The nodes that these need, themselves included, in an order that can be run."""
    needed, waiting = set[Node](), list(outputs)
    while waiting:
        if (node := waiting.pop()) not in needed:
            needed.add(node)
            waiting += node.sources
    return sorted(needed, key=lambda node: node.number)


def replay(steps: list[Node], X: Array) -> dict[Node, Array]:
    """Every step's value for these rows, computed in their precision."""

    def value_of(operand: Any) -> Any:
        if isinstance(operand, Node):
            return values[operand]
        is_real = isinstance(operand, np.ndarray) and operand.dtype.kind == "f"
        return operand.astype(X.dtype, copy=False) if is_real else operand

    values: dict[Node, Array] = {}
    for node in steps:
        operands = list(map(value_of, node.operands))
        if node.name == "input":
            result = X
        elif node.name == "join":
            result = NUMPY.join(operands)
        else:
            result = getattr(NUMPY, node.name)(*operands)
        values[node] = result.astype(X.dtype, copy=False)
    return values


def rows_at_once(steps: list[Node]) -> int:
    """For a replay that holds a few million numbers."""
    return max(2**21 // sum(node.width for node in steps), 16)
