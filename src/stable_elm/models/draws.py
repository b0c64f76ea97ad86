"""Joint draws: a Gaussian copula from the posterior, with each target's own error distribution."""

import numpy as np
from scipy.linalg import lapack, solve_triangular

from stable_elm._numerics.arrays import Array, row_squares
from stable_elm._numerics.ops import NUMPY
from stable_elm._numerics.row_pass import map_rows
from stable_elm._numerics.sampling import shuffled_positions
from stable_elm._runtime.memory_limits import require_memory
from stable_elm.models.fitted import Fitted
from stable_elm.models.joint import mixing
from stable_elm.models.predictor import Predictor
from stable_elm.models.solvers.posterior import Posterior

MOST_ANCHORS = 2000
_ROUND_OFF = 1e-9  # of a correlation


def draws(
    fitted: Fitted,
    X: Array,
    cells: Array,
    n_draws: int,
    noise: bool,
    calibrate: bool,
    rng: np.random.Generator,
) -> Array:
    """(rows, targets, draws). Equal rows share the function's value, but not the noise."""
    n_bytes = 8 * 6 * len(X) * n_draws * max(fitted.error_mixing.shape)
    require_memory(n_bytes, f"{n_draws:,} draws at {len(X):,} rows", "Lower n_samples.")
    distinct, position = np.unique(X, axis=0, return_inverse=True)
    width = fitted.targets.width // len(fitted.predictors)
    # The function is drawn first, so that one seed gives the same ones with and without noise.
    functions = [_function(predictor, distinct, n_draws, rng) for predictor in fitted.predictors]
    errors = _mixed(rng, (len(X), n_draws), fitted.error_mixing) if noise else None
    by_target = []
    for i, (predictor, function) in enumerate(zip(fitted.predictors, functions, strict=True)):
        mean, variance = predictor.mean_and_variance(NUMPY, X)
        share = np.maximum(1 - 1 / variance, 0)[:, :, None]  # of the variance, that is not noise
        normal = np.sqrt(share) * function[position.ravel()]
        scale = predictor.scale(NUMPY, X, mean, variance)[:, :, None]
        if fitted.drift and noise:
            scale = (
                scale * fitted.drift_factors(NUMPY, X, slice(i * width, (i + 1) * width))[..., None]
            )
        if errors is None:
            by_target.append(_noise_free(predictor, mean, scale * normal))
        else:
            normal += np.sqrt(1 - share) * errors[:, i * width : (i + 1) * width]
            scores = predictor.scores_like(normal, mean, calibrate)
            by_target.append(predictor.output.value(NUMPY, mean[:, :, None] + scale * scores))
    values = np.hstack(by_target)
    if noise and (further := fitted.further_deviation(NUMPY, X, cells)) is not None:
        values += further[:, :, None] * rng.standard_normal(values.shape[1:])  # shared by the rows
    return fitted.finished(NUMPY, values.swapaxes(1, 2)).swapaxes(1, 2)


def _noise_free(predictor: Predictor, mean: Array, scaled_normal: Array) -> Array:
    gaps = scaled_normal.swapaxes(1, 2) * predictor.score_deviation
    gaps = predictor.fitted_output.smoothed(NUMPY, gaps) - predictor.fitted_output.smoothed(
        NUMPY, np.zeros_like(mean[:1])
    )
    return predictor.fitted_output.mean(NUMPY, mean[:, :, None] + gaps.swapaxes(1, 2))


def _mixed(rng: np.random.Generator, shape: tuple[int, int], mixed: Array) -> Array:
    """(n, targets, draws) standard normal numbers, correlated across the targets."""
    return (rng.standard_normal((*shape, len(mixed))) @ mixed).swapaxes(1, 2)


def _function(predictor: Predictor, X: Array, n_draws: int, rng: np.random.Generator) -> Array:
    """Standard normal numbers with the posterior's correlation across these distinct rows."""
    across_targets = mixing(predictor.held_out.signed_scores, predictor.calibrator.counts)
    factor = _correlation_factor(predictor.read_out.base, X)
    shared, alone = (_mixed(rng, (n, n_draws), across_targets) for n in factor.shape[::-1])
    left_over = np.sqrt(np.maximum(1 - row_squares(factor), 0))
    return np.tensordot(factor, shared, 1) + left_over[:, None, None] * alone


def _correlation_factor(posterior: Posterior, X: Array) -> Array:
    """F, with F Fᵀ the correlation; beyond `MOST_ANCHORS` rows, as far as so many explain it."""
    require_memory(8 * len(X) * min(len(X), MOST_ANCHORS), "Joint draws", "Pass fewer rows.")
    anchors = X[shuffled_positions(len(X))[:MOST_ANCHORS]]

    def deviations(rows: Array) -> Array:
        return np.sqrt(np.maximum(posterior.mean_and_variance(NUMPY, rows)[1] - 1, 1e-12))

    sizes = deviations(anchors)
    among = posterior.covariance(anchors, anchors) / sizes / sizes.T
    root, pivots, rank, _ = lapack.dpstrf(among, tol=_ROUND_OFF, lower=1)
    kept, root = pivots[:rank] - 1, np.tril(root[:rank, :rank])

    def of_rows(rows: Array) -> Array:
        correlation = posterior.covariance(anchors[kept], rows) / sizes[kept] / deviations(rows).T
        factor = solve_triangular(root, correlation, lower=True, check_finite=False).T
        return factor / np.sqrt(np.maximum(row_squares(factor), 1))[:, None]

    return map_rows(of_rows, X, MOST_ANCHORS) if rank else np.empty((len(X), 0))
