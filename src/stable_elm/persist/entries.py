"""The kinds of entry from which the schema is built. Each writes a value, and reads it checked."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from operator import attrgetter
from types import SimpleNamespace
from typing import Any

import numpy as np

from stable_elm._numerics.arrays import Array


class Store:
    """Where arrays and estimators go. This one leaves them in the tree, for pickle."""

    def put(self, value: Any) -> Any:
        return value

    def get(self, node: Any) -> Any:
        return node


class Entry(ABC):
    @abstractmethod
    def write(self, value: Any, store: Store) -> Any: ...

    @abstractmethod
    def read(self, node: Any, store: Store) -> Any: ...


def _require(holds: bool, wanted: str, node: Any) -> None:
    if not holds:
        raise ValueError(f"expected {wanted}, found {str(node)[:60]}")


@dataclass(frozen=True)
class Scalar(Entry):
    kind: type

    def write(self, value: Any, store: Store) -> Any:
        return self.kind(value)

    def read(self, node: Any, store: Store) -> Any:
        _require(type(node) is self.kind, self.kind.__name__, node)
        return node


@dataclass(frozen=True)
class ArrayOf(Entry):
    kinds: str  # NumPy's letters
    ndim: int

    def write(self, value: Any, store: Store) -> Any:
        return store.put(value)

    def read(self, node: Any, store: Store) -> Any:
        array = store.get(node)
        is_right = isinstance(array, np.ndarray) and array.dtype.kind in self.kinds
        _require(is_right and array.ndim == self.ndim, f"an array of {self.ndim} axes", node)
        return array


class Free(Entry):
    """An estimator, or the value of a parameter."""

    def write(self, value: Any, store: Store) -> Any:
        return store.put(value)

    def read(self, node: Any, store: Store) -> Any:
        return store.get(node)


class NameOrFunction(Entry):
    """A pickle can hold the function. A model file refuses it."""

    def write(self, value: Any, store: Store) -> Any:
        return store.put(value)

    def read(self, node: Any, store: Store) -> Any:
        _require(isinstance(node, str) or callable(node), "str", node)
        return node


@dataclass(frozen=True)
class Maybe(Entry):
    entry: Entry

    def write(self, value: Any, store: Store) -> Any:
        return None if value is None else self.entry.write(value, store)

    def read(self, node: Any, store: Store) -> Any:
        return None if node is None else self.entry.read(node, store)


class ListOf(Entry):
    """A tuple: any number of one entry, or one each of several."""

    def __init__(self, *entries: Entry) -> None:
        self.entries = entries

    def _paired(self, items: Any) -> "zip[tuple[Entry, Any]]":
        return zip(self.entries * (len(items) if len(self.entries) == 1 else 1), items, strict=True)

    def write(self, value: Any, store: Store) -> Any:
        return [entry.write(item, store) for entry, item in self._paired(value)]

    def read(self, node: Any, store: Store) -> Any:
        _require(isinstance(node, list), "a list", node)
        return tuple(entry.read(item, store) for entry, item in self._paired(node))


class Struct(Entry):
    """Named entries, taken from the attributes of a value and passed to ``build``.

    An entry given as (attribute, entry) has another name in the file than in the code. So an
    attribute can be renamed, or moved into a part, with no change to the format.
    """

    def __init__(self, build: Callable[..., Any], /, **fields: Entry | tuple[str, Entry]) -> None:
        self.build = build
        self.fields = {
            name: field if isinstance(field, tuple) else (name, field)
            for name, field in fields.items()
        }

    def write(self, value: Any, store: Store) -> Any:
        return {
            name: entry.write(attrgetter(path)(value), store)
            for name, (path, entry) in self.fields.items()
        }

    def read(self, node: Any, store: Store) -> Any:
        is_whole = isinstance(node, dict) and node.keys() == self.fields.keys()
        _require(is_whole, ", ".join(self.fields), node)
        values = {}
        for name, (path, entry) in self.fields.items():
            try:
                values[path.rpartition(".")[2]] = entry.read(node[name], store)
            except ValueError as error:
                raise ValueError(f"{name}: {error}") from None
        return self.build(**values)


Kinds = Mapping[str, tuple[type, Struct]]


class OneOf(Entry):
    """A struct for each class, told apart by the entry ``kind``."""

    def __init__(self, kinds: Kinds) -> None:
        self.kinds = kinds

    def write(self, value: Any, store: Store) -> Any:
        for name, (kind, record) in self.kinds.items():
            if type(value) is kind:
                return {"kind": name} | record.write(value, store)
        raise TypeError(
            f"Cannot save a {type(value).__name__}: the model file has no entry for it."
        )

    def read(self, node: Any, store: Store) -> Any:
        kinds = self.kinds
        _require(isinstance(node, dict) and node.get("kind") in kinds, " or ".join(kinds), node)
        fields = dict(node)
        return kinds[fields.pop("kind")][1].read(fields, store)


NUMBER, WHOLE, TEXT, FLAG = map(Scalar, (float, int, str, bool))
VECTOR, MATRIX, POSITIONS = ArrayOf("biuf", 1), ArrayOf("biuf", 2), ArrayOf("iu", 1)
NAMES = Maybe(ListOf(TEXT))
SETTINGS = ListOf(ListOf(TEXT, Free()))


class Packed(ArrayOf):
    """A matrix, without its zeros if it has many, and without its upper half if that mirrors."""

    def write(self, value: Array, store: Store) -> Any:
        if value.size < _SMALLEST_PACKED or value.dtype != np.float64:
            return store.put(value)
        is_stored = np.ascontiguousarray(value).view(np.int64) != 0  # -0.0 has a hash of its own
        square = value[:, : len(value)]
        # The halves of a scatter may differ by round-off, and its solvers read the lower one.
        is_symmetric = (
            len(value) <= value.shape[1]
            and abs(square - square.T).max() <= 1e-14 * abs(square).max()
        )
        if is_symmetric:
            is_stored[:, : len(value)] &= np.tri(len(value), dtype=bool)
        if is_stored.mean() > 0.75:
            return store.put(value)
        arrays = {"bits": np.packbits(is_stored, axis=1), "values": value[is_stored]}
        return _PACKED.write(
            SimpleNamespace(width=value.shape[1], is_symmetric=is_symmetric, **arrays), store
        )

    def read(self, node: Any, store: Store) -> Any:
        is_packed = isinstance(node, dict) and "bits" in node
        return _PACKED.read(node, store) if is_packed else super().read(node, store)


def _unpacked(width: int, is_symmetric: bool, bits: Array, values: Array) -> Array:
    _require(bits.dtype == np.uint8 and 0 <= 8 * bits.shape[1] - width < 8, "a bit a cell", width)
    matrix = np.zeros((len(bits), width))
    matrix[np.unpackbits(bits, axis=1, count=width).view(bool)] = values
    if is_symmetric:
        square = matrix[:, : len(matrix)]
        np.copyto(square, square.T.copy(), where=~np.tri(len(matrix), dtype=bool))
    return matrix


_SMALLEST_PACKED = 10_000
_PACKED = Struct(_unpacked, width=WHOLE, is_symmetric=FLAG, bits=ArrayOf("u", 2), values=VECTOR)
PACKED = Packed("biuf", 2)
