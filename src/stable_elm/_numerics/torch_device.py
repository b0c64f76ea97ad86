"""Recordings, the pass over rows and factorisations on a PyTorch device, a block at a time."""

import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import cache, reduce
from typing import Any, NamedTuple

import numpy as np
import torch

from stable_elm._numerics.arrays import Array, Rows, pad_columns, slices
from stable_elm._numerics.moments import Moments
from stable_elm._numerics.products import Products
from stable_elm._numerics.recording import Node, Recorder, steps_to
from stable_elm._runtime.locks import ForkSafeLock

_BLOCK_CELLS = 2**25  # held at once by a block's steps: 256 MB in float64
_CACHED_CELLS = 2**21  # on a processor
_LANES, _N_PANELS, _NARROWEST_PANEL = 16, 8, 128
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

    def products(self, features: Any, n_last: int) -> Products:
        """For the pass over rows: one sweep of a block, and the upper triangle of its product."""
        p, n = features.width, features.width + n_last
        dtype = getattr(features, "dtype", "float64")
        with self._running():
            dtype = "float64" if dtype == "float64" or self._rounds_products() else dtype
        width = -(-n // _LANES) * _LANES
        panels = slices(width, max(-(-width // _N_PANELS // _LANES) * _LANES, _NARROWEST_PANEL))

        def of_block(
            X: Array, shift: Array, last: Array, roots: Array
        ) -> tuple[Array, Array, Array]:
            with self._running():
                total = torch.zeros(width, width, dtype=torch.float64, device=self.name)
                for rows, values in self._shifted(features, X, shift, width, dtype):
                    values[:, p:n] = self.put(last[rows])
                    if len(roots):
                        values *= self.put(roots[rows, None])
                    for panel in panels:
                        total[panel, panel.start :] += values[:, panel].T @ values[:, panel.start :]
                product = self.fetch(total)
            return product[:p, : n - 1], product.diagonal(), product[:, n - 1]

        return of_block

    def _shifted(
        self, features: Any, X: Array, shift: Array, width: int, dtype: str
    ) -> Iterator[tuple[slice, Any]]:
        """φ - shift, a few rows at a time, in the first of so many columns."""
        p, kind, units = features.width, getattr(torch, dtype), features.logistic_units
        if units is None:
            for rows, (hidden,) in self._blocks(features.evaluate, X, dtype):
                yield (
                    rows,
                    torch.nn.functional.pad(hidden - self.put(shift).to(kind), (0, width - p)),
                )
            return
        weights, shifts = (
            self.put(pad_columns(each, width)).to(kind)
            for each in (-units.weights, shift - units.least)
        )
        offset, scale = self.put(units.offset), self.put(units.scale)
        n_cells = min(_CACHED_CELLS, _BLOCK_CELLS) if self.name == "cpu" else _BLOCK_CELLS
        buffer = torch.empty(
            min(max(n_cells // width, 1), len(X)), width, dtype=kind, device=self.name
        )
        for rows in slices(len(X), len(buffer)):
            z = ((self.put(X[rows]) - offset) / scale).to(kind)
            values = torch.addmm(weights[-1], z, weights[:-1], out=buffer[: len(z)]).sigmoid_()
            yield rows, torch.add(-shifts, values, alpha=units.most - units.least, out=values)

    def root(self, features: Any, rows: Rows) -> Moments:
        """Of [features(X) | Y], by a QR factorisation of each block."""

        def of_block(block: Rows, hidden: Any) -> Moments:
            values, weights = (
                torch.cat([hidden, self.put(block.Y).double()], 1),
                self.put(block.weights),
            )
            values = values - (
                first := values[0]
            )  # so that a constant column has exactly no scatter
            mean = weights @ values / weights.sum()
            values = (values - mean) * weights.sqrt()[:, None]
            axes, triangle = torch.linalg.qr(values[:, :p])
            parts = (
                first + mean,
                torch.cat([triangle, axes.T @ values[:, p:]], 1),
                values[:, p:].square().sum(0),
            )
            centre, matrix, squares = map(self.fetch, parts)
            return Moments(block.count, float(block.weights.sum()), centre, matrix, True, squares)

        p, blocks = features.width, self._blocks(features.evaluate, rows.X, "float64")
        with self._running():
            return reduce(
                Moments.merge, (of_block(rows[span], hidden) for span, (hidden,) in blocks)
            )
