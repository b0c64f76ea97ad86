"""Hashes of rows, by which exact copies are known in any batch, file or partition."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stable_elm._runtime import compiled
from stable_elm._runtime.threads import map_threads

Keys = NDArray[Any]
_CELLS_AT_ONCE = 2**16
_TARGET_POSITIONS = 2**42


def position_keys(start: int, n_rows: int) -> Keys:
    """A fixed pseudo-random key for each row position (the SplitMix64 generator)."""
    keys = np.arange(start + 1, start + n_rows + 1, dtype=np.uint64)
    keys *= np.uint64(0x9E3779B97F4A7C15)
    return _mixed(keys)


def _mixed(keys: Keys) -> Keys:
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        keys ^= keys >> np.uint64(shift)
        keys *= np.uint64(multiplier)
    return keys


@cache
def _multipliers(start: int, n_columns: int) -> Keys:
    return position_keys(start, n_columns) | np.uint64(1)


def fingerprints(X: Keys, Y: Keys) -> Keys:
    """(n, 2): a hash of each row's inputs, and one of its targets.

    Each is Σ cⱼ · bitsⱼ modulo 2⁶⁴, so the zero column of a class that comes later changes none.
    Model files hold these, which makes the formula part of their format.
    """
    hashes = np.empty((len(X), 2), np.uint64)
    step = max(_CELLS_AT_ONCE // (X.shape[1] + Y.shape[1]), 1)

    def fill(at: int) -> None:
        hashes[at : at + step, 0] = _hashes(X[at : at + step], 0)
        hashes[at : at + step, 1] = _hashes(Y[at : at + step], _TARGET_POSITIONS)

    if len(X) <= step:
        fill(0)
    else:
        map_threads(fill, range(0, len(X), step))
    return hashes


def _hashes(matrix: Keys, first_position: int) -> Keys:
    multipliers = _multipliers(first_position, matrix.shape[1])
    if loops := compiled.loops():
        return loops.hashes(np.ascontiguousarray(matrix, float).view(np.uint64), multipliers)
    # Adding 0 removes the sign of -0. Reversed bytes put the sign and the exponent in the low
    # bits, which alone reach all the bits of a product.
    bits = np.add(matrix, 0.0, dtype=float).byteswap(True).view(np.uint64)
    return bits @ multipliers


def input_keys(X: Keys) -> Keys:
    """Equal for rows with equal inputs."""
    return row_keys(fingerprints(X, X[:, :0]))


def row_keys(hashes: Keys) -> Keys:
    """One evenly spread key per row, equal for exact copies."""
    return _mixed(hashes[:, 0] + hashes[:, 1] + np.uint64(0x9E3779B97F4A7C15))
