"""How the errors of several targets go together, and bands that hold them all at once."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from stable_elm._numerics.arrays import Array, Rows, slices
from stable_elm._numerics.ops import NUMPY
from stable_elm._numerics.sampling import subsample
from stable_elm.models.calibration.conformal import conformal_quantile
from stable_elm.models.predictor import Predictor

_ROWS_FOR_CORRELATION = 1000
_N_DRAWS = 20_000


def mixing(errors: Array, weights: Array, shrinkage: float = 0.0) -> Array:
    """M, with MᵀM the correlation of these (n, t) errors about 0, shrunk towards none."""
    scaled = _unit_columns(_unit_columns(errors, np.inf) * np.sqrt(weights)[:, None], 2)
    if len(scaled) > scaled.shape[1]:
        values, vectors = np.linalg.eigh(scaled.T @ scaled)
        scaled = np.sqrt(np.maximum(values, 0))[:, None] * vectors.T
    alone = np.where(scaled.any(axis=0), shrinkage, 1.0)
    independent = np.flatnonzero(alone)[:, None] == np.arange(len(alone))
    return np.vstack([scaled * np.sqrt(1 - alone), independent * np.sqrt(alone)])


def _unit_columns(matrix: Array, norm: float) -> Array:
    lengths = np.linalg.norm(matrix, norm, axis=0) if len(matrix) else 1.0
    return matrix / np.where(lengths, lengths, 1)


def mixing_across(predictors: Sequence[Predictor], rows: Rows) -> Array:
    """For targets with a predictor each, whose held-out rows differ: from the learned rows."""
    rows, scores = subsample(rows, _ROWS_FOR_CORRELATION), []
    for predictor, targets in zip(predictors, rows.Y.T, strict=True):
        errors = targets - predictor(rows.X)[:, 0]
        limit = np.quantile(np.abs(errors), 0.95, method="lower")  # gross errors get no more say
        scores.append(NUMPY.clip(errors, -limit, limit))
    shrinkage = len(predictors) / (len(predictors) + len(rows))
    return mixing(np.column_stack(scores), rows.weights, shrinkage)


def coverage_of_each(mixed: Array, coverage: float) -> float:
    """What each target's interval must hold for all to hold at once, under a Gaussian copula."""
    rng, n_targets = np.random.default_rng(0), mixed.shape[1]
    largest = [
        np.abs(rng.standard_normal((part.stop - part.start, len(mixed))) @ mixed).max(axis=1)
        for part in slices(_N_DRAWS, 1000)
    ]
    coverages = special.erf(np.quantile(np.concatenate(largest), coverage) / np.sqrt(2))
    independent = coverage ** (1 / n_targets)  # no correlation needs more (Šidák)
    is_resolved = (1 - coverage) * _N_DRAWS >= 100
    return float(np.clip(coverages, coverage, independent)) if is_resolved else independent


def half_widths_of_all(predictor: Predictor, coverage: float) -> Array:
    """(t,) scores, from the conformal quantile of each held-out row's largest relative score."""
    scores, counts = predictor.held_out.scores, predictor.calibrator.counts
    gaussian = special.ndtri((1 + coverage ** (1 / scores.shape[1])) / 2)
    if counts.sum() < 2:
        return gaussian * predictor.gaussian_deviation
    size = np.where(scores.any(axis=0), scores.max(axis=0), 1)
    squares, shares = (scores / size) ** 2, np.minimum(counts, 1)[:, None]
    # A row is measured against the others, as a new row will be.
    others = (counts @ squares - shares * squares) / (counts.sum() - shares)
    least = 1e-4 * squares.mean(axis=0) + 1e-300
    largest = np.sqrt(squares / np.maximum(others, least)).max(axis=1)
    order = np.argsort(largest)
    typical = size * np.sqrt(counts @ squares / counts.sum())
    return conformal_quantile(largest[order], counts[order], coverage, gaussian) * typical
