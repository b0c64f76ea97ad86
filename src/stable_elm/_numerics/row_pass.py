"""The pass over rows, which turns them into `Moments`. Nearly all of a large fit's time is here.

Forming HᵀH takes about N L² operations, and H itself would take 8 N L bytes. So the rows are cut
into blocks, each thread takes a share of the blocks, and a block's features exist only while their
product is taken.

There are two forms. The scatter is the fast one. The root is a running QR factorisation, for least
squares without a penalty: the scatter's condition number is the square of H's (Zhao et al., Eq.
11), and that is often beyond float64.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from stable_elm._numerics import devices
from stable_elm._numerics.arrays import Array, Rows, row_squares, slices
from stable_elm._numerics.moments import Moments
from stable_elm._numerics.products import Features, block_products
from stable_elm._runtime import compiled
from stable_elm._runtime.memory_limits import require_memory
from stable_elm._runtime.progress import Advance, advancing
from stable_elm._runtime.threads import map_shares, thread_count

BLOCK_SIZE = 8192
_BLOCK_CELLS = 2**23
_CELLS_WORTH_THREADS = 2**20
_SHORTEST_SHARE = 1024
_DEVICE_ROWS = 2**20  # for each copy of a product back from a device
_ROUND_OFF = 2e-14  # of a mean


def accumulate(features: Features, rows: Rows, block_size: int, as_root: bool) -> Moments:
    """The moments of [features(X) | Y]."""
    if len(rows) == 1:
        weight = float(rows.weights[0])
        values = np.concatenate([features(rows.X)[0], rows.Y[0]], dtype=float)
        no_rows, no_squares = np.empty((0, len(values))), np.zeros(rows.Y.shape[1])
        return Moments(max(weight, 1.0), weight, values, no_rows, True, no_squares)
    if (device := devices.current()) and as_root:
        return device.root(features, rows)
    if device:
        with advancing("Learning", len(rows)) as advance:
            return _fold_scatter(features, rows, slices(len(rows), _DEVICE_ROWS), advance)
    is_small = len(rows) * features.width <= _CELLS_WORTH_THREADS // 2 and len(rows) <= block_size
    if is_small and not as_root and getattr(features, "dtype", "float64") == "float64":
        return _small_scatter(features, rows)
    block_size = min(block_size, max(_BLOCK_CELLS // features.width, 1024))
    if len(rows) * features.width > _CELLS_WORTH_THREADS:  # equal shares, so that no thread waits
        n_threads = min(thread_count(), -(-len(rows) // _SHORTEST_SHARE))
        n_blocks = n_threads * -(-len(rows) // (n_threads * block_size))
        block_size = -(-len(rows) // n_blocks)
    fold = _fold_roots if as_root else _fold_scatter
    with advancing("Learning", len(rows)) as advance, compiled.for_work(len(rows) * features.width):
        shares = map_shares(
            lambda span: fold(features, rows, span, advance), slices(len(rows), block_size)
        )
    return reduce(Moments.merge, shares)


def _centred(features: Features, block: Rows) -> tuple[float, Array, list[Array]]:
    """The weight, the mean, and √w (φ - φ̄) beside √w (y - ȳ)."""
    weights, means = np.ascontiguousarray(block.weights), []
    hidden, weight = features(block.X), weights.sum()
    parts = [hidden.astype(float, copy=np.may_share_memory(hidden, block.X)), block.Y.astype(float)]
    for values in parts:
        mean = weights @ values / weight
        # So that a constant column has exactly no scatter.
        mean = np.where(np.abs(mean - values[0]) <= _ROUND_OFF * np.abs(mean), values[0], mean)
        values -= mean
        means.append(mean)
    if len(uneven := np.flatnonzero(weights != 1)):
        for values in parts:
            values[uneven] *= np.sqrt(weights[uneven, None])
    return float(weight), np.concatenate(means), parts


def _small_scatter(features: Features, rows: Rows) -> Moments:
    weight, mean, (H, Y) = _centred(features, rows)
    scatter = np.concatenate([H.T @ H, H.T @ Y], axis=1)
    return Moments(rows.count, weight, mean, scatter, False, row_squares(Y.T))


def _fold_roots(
    features: Features, rows: Rows, blocks: Sequence[slice], advance: Advance
) -> Moments:
    def of_block(block: Rows) -> Moments:
        weight, mean, parts = _centred(features, block)
        advance(len(block))
        return Moments.of_centred(block.count, weight, mean, np.hstack(parts), features.width)

    return reduce(Moments.merge, (of_block(rows[block]) for block in blocks))


def _fold_scatter(
    features: Features, rows: Rows, blocks: Sequence[slice], advance: Advance
) -> Moments:
    """The hot loop. One symmetric product per block of √w [φ - φ̄ | y - ȳ | 1].

    Each block is shifted by its own rough mean, so that nothing cancels in either precision;
    the column of ones then gives the exact mean.
    """
    p, t = features.width, rows.Y.shape[1]
    if device := devices.current():
        products = device.products(features, t + 1)
    else:
        n_rows = blocks[0].stop - blocks[0].start
        products = block_products(features, features(rows.X[:1]).dtype, n_rows, t + 1)
    total, squares = np.zeros((p, p + t)), np.zeros(t)
    share = rows[blocks[0].start : blocks[-1].stop]
    # Targets are brought near unit size, where float32 neither overflows nor underflows.
    target_size = np.maximum(share.Y.max(axis=0).astype(float) - share.Y.min(axis=0), 1e-300)
    top_weight = float(share.weights.max())
    means, weights = np.empty((len(blocks), p + t)), np.empty(len(blocks))
    corrections = np.empty_like(means)

    for i, span in enumerate(blocks):
        block = rows[span]
        first = features(block.X[:32])
        shift = first[0] + (first - first[0]).mean(axis=0)
        first_target = block.Y[0].astype(float)
        last = np.ones((len(block), t + 1), first.dtype)
        last[:, :t] = (block.Y - first_target) / target_size
        roots = block.weights[:0] if block.weights.min() == top_weight else block.weights
        by_features, diagonal, sums = products(
            block.X, shift, last, np.sqrt(roots / top_weight).astype(first.dtype)
        )
        total += by_features
        squares += diagonal[p : p + t]
        weights[i] = block.weights.sum()
        corrections[i] = sums[: p + t] / np.float64(sums[p + t])
        means[i, :p], means[i, p:] = shift, first_target
        advance(len(block))

    size = np.r_[np.ones(p), target_size]
    corrections *= size
    means += corrections
    mean = means[0] + weights @ (means - means[0]) / weights.sum()
    scatter = total * top_weight
    np.copyto(scatter[:, :p], scatter[:, :p].T, where=np.tri(p, dtype=bool))
    scatter[:, p:] *= target_size
    # Chan's formula for all the blocks at once: remove each shift, add the gaps between means.
    terms, signed = np.vstack([means - mean, corrections]), np.r_[weights, -weights]
    scatter += (terms[:, :p].T * signed) @ terms
    squares = squares * top_weight * target_size * target_size + signed @ terms[:, p:] ** 2
    return Moments(share.count, float(weights.sum()), mean, scatter, False, squares)


def map_rows(function: Callable[[Array], Any], X: Array, n_rows: int) -> Any:
    """``function(X)``, an array or a tuple of them, ``n_rows`` at a time on all threads."""
    if len(X) <= n_rows:
        return function(X)
    first = function(X[:1])
    is_tuple = isinstance(first, tuple)
    examples = first if is_tuple else (first,)
    n_bytes = len(X) * sum(example.nbytes for example in examples)
    require_memory(n_bytes, "The result", "Pass the rows in batches.")
    results = tuple(np.empty((len(X), *example.shape[1:]), example.dtype) for example in examples)

    def fill(parts: Sequence[slice]) -> None:
        for part in parts:
            returned = function(X[part])
            for result, piece in zip(results, returned if is_tuple else (returned,), strict=True):
                result[part] = piece

    map_shares(fill, slices(len(X), n_rows))
    return results if is_tuple else results[0]
