"""Forward selection of nonlinear units under a bound on the condition number.

Zhao et al. solve the linear case and leave this one open. No choice of weights makes sigmoid units
orthogonal, so a pool of random ones is drawn, and units are taken from it by orthogonal least
squares. If q is a unit's column of H, less its projection on those already taken, and e is the
residual, then taking it lowers the squared error by

    (qᵀ e)² / qᵀ q

The best unit is taken at each step, among those that keep κ(H) (Zhao et al., Eq. 7) within bounds.
"""

import numpy as np

from stable_elm._numerics.arrays import Array, Rows, row_squares
from stable_elm._numerics.observations import Observations

_PATIENCE = 25  # units without a lower leave-one-out error, after which the search stops
_NEGLIGIBLE = 1e-14  # of a column's squared length: what is left is round-off


def select_units(
    pool: Rows, max_condition: float, n_units: int | None, fit_intercept: bool, left_out: Array
) -> list[int]:
    """Columns of ``pool.X``, by orthogonal least squares, with κ at most ``max_condition``.

    Each step takes the unit that most reduces the squared error. κ never falls as columns are
    added, so a unit that breaks the bound once is dropped for good. With ``n_units`` None, the
    count with the least leave-one-out error is kept; ``left_out`` is the weight that each row
    gives up for that.
    """
    scale = np.sqrt(pool.weights)[:, None]
    hidden, residual = pool.X.astype(float), pool.Y.astype(float)
    uncentred, leverage = scale * pool.X, np.zeros(len(pool))
    if fit_intercept:
        hidden -= np.average(hidden, axis=0, weights=pool.weights)
        residual -= np.average(residual, axis=0, weights=pool.weights)
        leverage += pool.weights / pool.weights.sum()
    hidden *= scale
    residual *= scale
    residual /= np.maximum(np.linalg.norm(residual, axis=0), 1e-300)

    sizes = row_squares(hidden.T)
    remaining, overlaps = sizes.copy(), hidden.T @ residual
    most = min(n_units or hidden.shape[1], *hidden.shape)
    basis, coordinates = np.zeros((most, len(pool))), np.zeros((most, hidden.shape[1]))
    cross, uncentred_sizes = np.zeros_like(coordinates), row_squares(uncentred.T)
    usable = sizes > _NEGLIGIBLE * sizes.max()
    # Leave-one-out does not see that each unit was the best of many, so charge for the search.
    observations, search_cost = Observations(pool.weights / left_out, left_out), 0.0
    chosen: list[int] = []
    scores: list[float] = []
    while len(chosen) < most and usable.any():
        k = len(chosen)
        if k:
            usable &= _within_bound(cross[:k, chosen], cross[:k], uncentred_sizes, max_condition)
        gains = (overlaps**2).sum(axis=1) / np.maximum(remaining, 1e-300)
        usable &= remaining > _NEGLIGIBLE * sizes
        if not usable.any():
            break
        unit = int(np.argmax(np.where(usable, gains, -1.0)))
        usable[unit] = False
        # Gram-Schmidt, twice, since one sweep leaves nearly collinear units far from orthogonal.
        direction = hidden[:, unit] - coordinates[:k, unit] @ basis[:k]
        direction -= (basis[:k] @ direction) @ basis[:k]
        basis[k] = direction / np.linalg.norm(direction)
        coordinates[k] = basis[k] @ hidden
        cross[k] = uncentred[:, unit] @ uncentred
        explained = basis[k] @ residual
        residual -= np.outer(basis[k], explained)
        overlaps -= np.outer(coordinates[k], explained)
        remaining -= coordinates[k] ** 2
        leverage += basis[k] ** 2
        chosen.append(unit)
        spare = np.maximum(1 - leverage * left_out / pool.weights, 1e-8)
        scores.append(float(np.log(row_squares(residual) @ spare**-2 + 1e-24)) + search_cost)
        search_cost += np.log(hidden.shape[1]) / observations.effective(k + _PATIENCE)[0]
        if n_units is None and k - int(np.argmin(scores)) >= _PATIENCE:
            break
    if not chosen:
        return [0]
    return chosen if n_units else chosen[: int(np.argmin(scores)) + 1]


def _within_bound(gram: Array, cross: Array, sizes: Array, bound: float) -> Array:
    """For every candidate at once, whether adding it is sure to keep κ within ``bound``.

    The new Gram matrix is diag(e) bordered by (c, size). Its top eigenvalue is at most that
    of [[e_max, ‖c‖], [‖c‖, size]], and its least exceeds f when f < e_min and the Schur
    complement size - f - Σ c² / (e - f) is positive.
    """
    eigenvalues, vectors = np.linalg.eigh(gram)
    values, couplings = eigenvalues[:, None], (vectors.T @ cross) ** 2
    top = (values[-1] + sizes) / 2 + np.sqrt((values[-1] - sizes) ** 2 / 4 + couplings.sum(axis=0))
    floor = top / bound**2
    schur = sizes - floor - (couplings / np.maximum(values - floor, 1e-100)).sum(axis=0)
    within: Array = (floor < values[0]) & (schur > 0)
    return within
