"""Recordings, the pass over rows and factorisations on a PyTorch device, a block at a time."""

import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch

from stable_elm._numerics.arrays import Array, Rows, slices
from stable_elm._numerics.moments import Moments
from stable_elm._numerics.recording import Node, Recorder, steps_to
from stable_elm._runtime.locks import ForkSafeLock
from stable_elm._runtime.progress import advancing

_BLOCK_CELLS = 2**25  # held at once by a block's steps: 256 MB in float64
_OPERATIONS: dict[str, Callable[..., Any]] = {
    "greater": lambda a, b: (a > b).to(a.dtype),
    "equal": lambda a, b: (a == b).to(a.dtype),
    "isnan": lambda a: a.isnan().to(a.dtype),
    "where": lambda truth, a, b: torch.where(truth != 0, a, b),
    "logistic": lambda z, height: height * torch.sigmoid(-z),
    "times_upper": torch.matmul,
    "columns": lambda x, positions: x[:, positions],
    "join": lambda *parts: torch.cat(parts, dim=1),
    "row_sums": lambda x, n_groups: x.reshape(len(x), n_groups, -1).sum(dim=2),
    "row_max": lambda x: x.amax(dim=1, keepdim=True),
    "row_smallest": lambda x, rank: x.kthvalue(rank + 1, dim=1, keepdim=True).values,
}  # the rest have PyTorch's names
_opening = ForkSafeLock()


def opened(name: str) -> "TorchDevice":
    with _opening.lock:
        return _opened(name)


@cache
def _opened(name: str) -> "TorchDevice":
    try:
        # CUDA loads its linear algebra at the first call, in which threads would race.
        torch.linalg.eigh(torch.ones(1, 1, dtype=torch.float64, device=name))[0].cpu()
    except (AssertionError, ImportError, RuntimeError, TypeError) as error:
        raise ValueError(
            f"device={name!r} is not a PyTorch device with float64 on this machine: "
            f"{str(error).splitlines()[0]}"
        ) from None
    return TorchDevice(name)


class _DeviceProgram(NamedTuple):
    """A recording whose constants are on the device. Value 0 is the input."""

    steps: list[tuple[Callable[..., Any], Any, list[Any]]]  # function, precision and operands
    outputs: list[int]
    block_rows: int


class _Earlier(NamedTuple):
    position: int  # of the value that an operand stands for


@dataclass(frozen=True)
class TorchDevice:
    name: str
    _programs: dict[tuple[Any, ...], _DeviceProgram] = field(default_factory=dict)

    @contextmanager
    def _running(self) -> Iterator[None]:
        """Free of the caller's autocast, which would round float32 products to 16 bits."""
        kind = torch.device(self.name).type
        has_autocast = torch.amp.is_autocast_available(kind)
        try:
            with torch.autocast(kind, enabled=False) if has_autocast else nullcontext():
                yield
        except torch.cuda.OutOfMemoryError as error:
            raise MemoryError(
                f"device={self.name!r} ran out of memory. Lower n_hidden or max_rank, or set "
                "device=None."
            ) from error

    def put(self, array: Array) -> Any:
        """By a copy, since PyTorch takes neither foreign byte order nor negative strides."""
        native = np.array(array, array.dtype.newbyteorder("="), order="C")
        return torch.as_tensor(native, device=self.name)

    def fetch(self, tensor: Any) -> Array:
        return tensor.cpu().numpy()

    def factorised(self, method: str, matrix: Array, **options: Any) -> tuple[Array, ...]:
        # CUDA's default, Jacobi's method, does not suit an ill-conditioned matrix.
        driver = {"driver": "gesvd"} if method == "svd" and self.name.startswith("cuda") else {}
        try:
            with self._running():
                parts = getattr(torch.linalg, method)(self.put(matrix), **options, **driver)
                return tuple(map(self.fetch, parts))
        except torch.linalg.LinAlgError:  # CUDA's solvers fail to converge where LAPACK's do not
            return tuple(getattr(np.linalg, method)(matrix, **options))

    def _program(self, method: Any, width: int, dtype: str) -> _DeviceProgram:
        """Of a part's method. Parts never change, so it is kept for as long as the part lives."""
        key = id(method.__self__), method.__name__, width, dtype
        if key not in self._programs:
            self._programs[key] = self._recorded(method, width, dtype)
            weakref.finalize(method.__self__, self._programs.pop, key, None)
        return self._programs[key]

    def _recorded(self, method: Any, width: int, dtype: str) -> _DeviceProgram:
        """From its first product on, it runs in ``dtype``."""
        ops = Recorder()
        recorded = method(ops, ops.input(width))
        outputs = recorded if isinstance(recorded, tuple) else (recorded,)
        nodes, precisions, steps = steps_to(outputs), dict[Node, str](), []
        places = {node: _Earlier(position) for position, node in enumerate(nodes)}

        def uploaded(operand: Any, kind: str) -> Any:
            if not isinstance(operand, np.ndarray):
                return places.get(operand, operand)
            return self.put(operand.astype(kind, copy=False) if operand.dtype == float else operand)

        for node in nodes[1:]:
            is_late = node.name == "matmul" or dtype in map(precisions.get, node.sources)
            kind = precisions[node] = dtype if is_late else "float64"
            function = _OPERATIONS.get(node.name) or getattr(torch, node.name)
            operands = [uploaded(operand, kind) for operand in node.operands]
            steps.append((function, getattr(torch, kind), operands))
        block_rows = max(_BLOCK_CELLS // sum(node.width for node in nodes), 1)
        return _DeviceProgram(steps, [places[output].position for output in outputs], block_rows)

    def _blocks(self, method: Any, X: Array, dtype: str) -> Iterator[tuple[slice, list[Any]]]:
        program = self._program(method, X.shape[1], dtype)
        for rows in slices(len(X), program.block_rows):
            values = [self.put(X[rows]).double()]
            for function, kind, operands in program.steps:
                given = (
                    values[a.position].to(kind) if type(a) is _Earlier else a for a in operands
                )
                values.append(function(*given))
            yield rows, [values[position] for position in program.outputs]

    def evaluated(self, method: Any, X: Array) -> tuple[Array, ...]:
        with self._running():
            parts = [outputs for _, outputs in self._blocks(method, X, "float64")]
            return tuple(self.fetch(torch.cat(pieces)) for pieces in zip(*parts, strict=True))

    def _rounds_products(self) -> bool:
        """Whether the caller has let float32 products run in TensorFloat-32 or bfloat16."""
        matrix = torch.eye(64, dtype=torch.float32, device=self.name) * (1 + 2**-20)
        return bool((matrix @ matrix)[0, 0] == 1)

    def moments(self, features: Any, rows: Rows, as_root: bool) -> Moments:
        """Of [features(X) | Y]. Blocks merge on the device by Chan's formula, in float64."""
        p, weight, total = features.width, float(rows.weights.sum()), 0.0
        # Targets and weights are brought near unit size, which float32 can square.
        origin = np.r_[np.zeros(p), rows.Y[0]]
        size = np.r_[np.ones(p), np.maximum(np.ptp(rows.Y, axis=0).astype(float), 1e-300)]
        with self._running(), advancing("Learning", len(rows)) as advance:
            dtype = "float64" if as_root else getattr(features, "dtype", "float64")
            dtype = "float64" if dtype == "float64" or self._rounds_products() else dtype
            matrix = mean = squares = None
            for span, (hidden,) in self._blocks(features.evaluate, rows.X, dtype):
                targets, shares = (
                    (rows.Y[span] - origin[p:]) / size[p:],
                    rows.weights[span] / weight,
                )
                share, (own_mean, values) = shares.sum(), self._centred(hidden, targets, shares)
                gap = own_mean - (mean := own_mean if mean is None else mean)
                between = gap * (total * share / (total + share)) ** 0.5
                values = torch.cat([values, between[None].to(values.dtype)])
                own_squares = values[:, p:].double().square().sum(dim=0)
                squares = own_squares if squares is None else squares + own_squares
                matrix = _with_rows(matrix, values, p, as_root)
                mean, total = mean + gap * (share / (total + share)), total + share
                advance(len(hidden))
            matrix, mean, squares = map(self.fetch, (matrix, mean, squares))
        scale = size * np.sqrt(weight)
        matrix = matrix * scale * (1 if as_root else scale[:p, None])
        squares = squares * scale[p:] ** 2
        return Moments(rows.count, weight, origin + mean * size, matrix, as_root, squares)

    def _centred(self, hidden: Any, targets: Array, shares: Array) -> tuple[Any, Any]:
        """A block's mean, and its rows less that mean, times the roots of their shares."""
        given = self.put(np.c_[targets, shares / shares.sum()])
        values, weights = torch.cat([hidden, given[:, :-1].to(hidden.dtype)], dim=1), given[:, -1]
        values = values - (first := values[0])  # so that a constant column has exactly no scatter
        mean = weights.to(values.dtype) @ values
        roots = (weights * shares.sum()).sqrt().to(values.dtype)
        return first.double() + mean, (values - mean) * roots[:, None]


def _with_rows(matrix: Any, values: Any, p: int, as_root: bool) -> Any:
    """The scatter, or its root, with these rows added."""
    if not as_root:
        product = (values[:, :p].T @ values).double()
        return product if matrix is None else matrix.add_(product)
    values = values if matrix is None else torch.cat([matrix, values])
    axes, triangle = torch.linalg.qr(values[:, :p])
    return torch.cat([triangle, axes.T @ values[:, p:]], dim=1)
