"""Finding that the rows are repeated measurements of subjects, where nobody said so."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from stable_elm._numerics.arrays import Array, row_squares
from stable_elm._numerics.fingerprints import input_keys
from stable_elm._numerics.sampling import shuffled_positions
from stable_elm._numerics.scaling import standardised
from stable_elm._runtime.checks import listing
from stable_elm.data.encoding.identifiers import is_named_as_id

MOST_COLUMNS = 40
_FEWEST_SUBJECTS, _FEWEST_NAMED_SUBJECTS = 15, 4
_FEWEST_SHARED, _MOST_CHANCE_AGREEMENT = 3, 0.7
_LEAST_LIKENESS, _LEAST_NAMED_LIKENESS = 0.5, 0.1
_N_PAIRED_ANCHORS = 3
_N_PROBES, _FAR_RANK, _CLOSE = 32, 25, 0.04


class Subjects(NamedTuple):
    numbers: Array  # of each row's subject, from 0
    sign: str  # how they were recognised, in words
    column: str = ""  # that names them, in quotes


def named_subjects(X: Array, names: Sequence[str], Y: Array) -> Subjects | None:
    """From a column such as ``patient_id``, whose values recur in rows with like targets."""
    for column, name in zip(X.T, names, strict=True):
        if is_named_as_id(name) and (column == column.round()).all():
            numbers = np.unique(column, return_inverse=True)[1]
            are_repeated = _FEWEST_NAMED_SUBJECTS <= numbers.max() + 1 <= len(X) / 1.2
            if are_repeated and _likeness(numbers, Y) > _LEAST_NAMED_LIKENESS:
                return Subjects(numbers, f"rows share their {name!r}", repr(name))
    return None


def unnamed_subjects(X: Array, names: Sequence[str], Y: Array) -> Subjects | None:
    """From numeric columns by which a model could recognise a subject."""
    if len(X) < 2 * _FEWEST_SUBJECTS or X.shape[1] < _FEWEST_SHARED:
        return None
    return _by_shared_columns(X, names, Y) or _by_twins(X)


def _likeness(numbers: Array, Y: Array) -> float:
    """The share of the targets' variance that lies between subjects."""
    scaled, sizes = standardised(Y.astype(float)), np.bincount(numbers)
    if len(sizes) == len(Y) or not scaled.any():
        return 0.0
    between = sum(np.bincount(numbers, y) ** 2 @ (1 / sizes) for y in scaled.T) / np.sum(scaled**2)
    return float(1 - (1 - between) * (len(Y) - 1) / (len(Y) - len(sizes)))


def _by_shared_columns(X: Array, names: Sequence[str], Y: Array) -> Subjects | None:
    """Rows that agree in one or two anchor columns also agree in others, and in their targets."""
    counts = 1 + np.count_nonzero(np.diff(np.sort(X, axis=0), axis=0), axis=0)
    repeated = np.flatnonzero((counts >= _FEWEST_SUBJECTS) & (2 * counts <= len(X)))
    repeated = repeated[np.argsort(-counts[repeated], kind="stable")].tolist()
    for anchors in (*zip(repeated), *combinations(repeated[:_N_PAIRED_ANCHORS], 2)):
        keys = input_keys(X[:, anchors])
        order = np.argsort(keys)
        pairs = np.flatnonzero(np.diff(keys[order]) == 0)
        if 2 * len(pairs) < len(X):
            continue
        pairs = pairs[:: -(-len(pairs) // 200)]
        first, second = X[order[pairs]], X[order[pairs + 1]]
        agrees = (first == second).mean(axis=0) > 0.95
        by_chance = (first == np.roll(second, len(pairs) // 2, axis=0)).mean(axis=0)
        is_shared = agrees & (by_chance < _MOST_CHANCE_AGREEMENT)
        # With all of them shared, the rows are replicates, which the fit allows for.
        if is_shared.sum() >= _FEWEST_SHARED and not agrees.all():
            numbers = np.unique(input_keys(X[:, is_shared]), return_inverse=True)[1]
            if _likeness(numbers, Y) > _LEAST_LIKENESS:
                shared = listing(np.array(names)[is_shared].tolist(), 4)
                return Subjects(numbers, f"sets of rows share their {shared}")
    return None


def _by_twins(X: Array) -> Subjects | None:
    """The nearest other row is far closer than any spread over two dimensions would have it."""
    Z = standardised(X)
    probes = Z[shuffled_positions(len(Z))[:_N_PROBES]]
    squares = row_squares(probes)[:, None] - 2 * probes @ Z.T + row_squares(Z)
    squares[squares < 1e-12] = np.inf
    near, far = squares.min(axis=1), np.partition(squares, _FAR_RANK, axis=1)[:, _FAR_RANK]
    if np.mean((near < _CLOSE**2 * far) & (far < np.inf)) <= 0.75:
        return None
    from scipy.sparse.csgraph import connected_components
    from sklearn.neighbors import radius_neighbors_graph

    radius = 2 * _CLOSE * np.sqrt(np.median(far))
    n_subjects, numbers = connected_components(radius_neighbors_graph(Z, radius), directed=False)
    return (
        Subjects(numbers, "most rows have a near twin") if n_subjects >= _FEWEST_SUBJECTS else None
    )
