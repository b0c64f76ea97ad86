"""Recordings, the pass over rows and factorisations on a PyTorch device, a block at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import torch

from stable_elm._numerics.arrays import Array, Rows, slices
from stable_elm._numerics.moments import Moments
from stable_elm._numerics.ops import Ops, Value
from stable_elm._numerics.recording import Node, Recorder, steps_to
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


@cache
def opened(name: str) -> "TorchDevice":
    try:
        torch.zeros(1, dtype=torch.float64, device=name).cpu()
    except (AssertionError, ImportError, RuntimeError, TypeError) as error:
        raise ValueError(
            f"device={name!r} is not a PyTorch device with float64 on this machine: "
            f"{str(error).splitlines()[0]}"
        ) from None
    return TorchDevice(name)


@dataclass(frozen=True)
class TorchDevice:
    name: str

    def put(self, array: Array) -> Any:
        return torch.as_tensor(np.require(array, requirements=["C", "W"]), device=self.name)

    def factorised(self, method: str, matrix: Array, **options: Any) -> tuple[Array, ...]:
        parts = getattr(torch.linalg, method)(self.put(matrix), **options)
        return tuple(part.cpu().numpy() for part in parts)

    def _blocks(
        self, function: Callable[[Ops, Value], Any], X: Array, dtype: str = "float64"
    ) -> Iterator[tuple[slice, list[Any]]]:
        """``function`` is recorded once. From its first product on, it runs in ``dtype``."""
        ops = Recorder()
        recorded = function(ops, ops.input(X.shape[1]))
        outputs = recorded if isinstance(recorded, tuple) else (recorded,)
        steps, precisions, constants = steps_to(outputs), dict[Node, str](), {}
        for node in steps:
            is_late = node.name == "matmul" or dtype in (
                precisions[source] for source in node.sources
            )
            precisions[node] = dtype if is_late else "float64"
            for operand in node.operands:
                if isinstance(operand, np.ndarray):
                    kind = precisions[node] if operand.dtype.kind == "f" else operand.dtype
                    constants[node, id(operand)] = self.put(operand.astype(kind, copy=False))
        for rows in slices(len(X), max(_BLOCK_CELLS // sum(node.width for node in steps), 1)):
            values = {steps[0]: self.put(X[rows]).double()}
            for node in steps[1:]:
                kind = getattr(torch, precisions[node])
                operands = (
                    values[operand].to(kind)
                    if isinstance(operand, Node)
                    else constants.get((node, id(operand)), operand)
                    for operand in node.operands
                )
                values[node] = (_OPERATIONS.get(node.name) or getattr(torch, node.name))(*operands)
            yield rows, [values[output] for output in outputs]

    def evaluated(self, function: Callable[[Ops, Value], Any], X: Array) -> tuple[Array, ...]:
        parts = [
            [output.cpu().numpy() for output in outputs] for _, outputs in self._blocks(function, X)
        ]
        return tuple(map(np.concatenate, zip(*parts, strict=True)))

    def moments(self, features: Any, rows: Rows, as_root: bool) -> Moments:
        """Of [features(X) | Y]. Each block is centred on its own mean."""
        total: Moments | None = None
        dtype = "float64" if as_root else getattr(features, "dtype", "float64")
        with advancing("Learning", len(rows)) as advance:
            for span, (hidden,) in self._blocks(features.evaluate, rows.X, dtype):
                block_moments = self._of_block(hidden, rows[span], as_root)
                total = total.merge(block_moments) if total else block_moments
                advance(len(hidden))
        assert total is not None
        return total

    def _of_block(self, hidden: Any, block: Rows, as_root: bool) -> Moments:
        weight, p = float(block.weights.sum()), hidden.shape[1]
        # Targets and weights are brought near unit size, which float32 can square.
        targets = block.Y.astype(float) - block.Y[0]
        size = np.r_[np.ones(p), np.maximum(abs(targets).max(axis=0), 1e-300)]
        shares = self.put(block.weights / weight).to(hidden.dtype)
        values = torch.cat(
            [hidden - hidden[0], self.put(targets / size[p:]).to(hidden.dtype)], dim=1
        )
        mean = shares @ values
        values = (values - mean) * shares.sqrt()[:, None]
        if as_root:
            axes, triangle = torch.linalg.qr(values[:, :p])
            product = torch.cat([triangle, axes.T @ values[:, p:]], dim=1)
        else:
            product = values[:, :p].T @ values
        scale = size * np.sqrt(weight)
        matrix = product.cpu().numpy() * scale * (1 if as_root else scale[:p, None])
        squares = values[:, p:].square().sum(dim=0).cpu().numpy() * scale[p:] ** 2
        origin = np.r_[hidden[0].cpu().numpy(), block.Y[0]].astype(float)
        centre = origin + mean.cpu().numpy() * size
        return Moments(block.count, weight, centre, matrix, as_root, squares)
