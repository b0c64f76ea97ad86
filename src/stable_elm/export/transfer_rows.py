"""Made-up rows and targets, on which a small model learns a large one."""

import numpy as np
from scipy.special import ndtri

from stable_elm._data.targets import Labels
from stable_elm._model.fitted import Fitted
from stable_elm._numerics.arrays import Array
from stable_elm._numerics.ops import NUMPY
from stable_elm._solvers.predictor import Predictor

_MOST_DISCRETE_VALUES = 10


def made_up_cells(cells: Array, kinds: list[str], n_rows: int, rng: np.random.Generator) -> Array:
    """Given rows, each moved by a share of the gap between two others, which keeps correlations.

    A discrete or missing cell is instead sometimes taken from another row.
    """
    step = 0.5 * len(cells) ** (-1 / (cells.shape[1] + 4))  # half of Scott's bandwidth
    start, towards, away = (cells[rng.integers(len(cells), size=n_rows)] for _ in range(3))
    is_discrete = np.array(
        [
            kind == "category" or len(np.unique(column)) <= _MOST_DISCRETE_VALUES
            for kind, column in zip(kinds, cells.T, strict=True)
        ]
    )
    moved = start + np.nan_to_num(towards - away) * step / np.sqrt(2)
    moved = np.clip(moved, np.fmin.reduce(cells), np.fmax.reduce(cells))
    swapped = np.where(rng.random(start.shape) < step**2, towards, start)
    return np.where(is_discrete | np.isnan(start), swapped, moved)


def possible_targets(teacher: Fitted, X: Array, rng: np.random.Generator) -> Array:
    """A draw from the teacher's calibrated distribution at each row; for classes, its mean."""
    if isinstance(teacher.targets, Labels):
        chances = np.empty((len(X), teacher.targets.width))
        chances[:, teacher.targets.order] = np.hstack(teacher.probabilities()(NUMPY, X))
        return chances
    return teacher.finished(
        NUMPY, np.hstack([_drawn(predictor, X, rng) for predictor in teacher.predictors])
    )


def _drawn(predictor: Predictor, X: Array, rng: np.random.Generator) -> Array:
    """The rows may be learned ones, so their variance is raised to that of a held-out row."""
    mean, variance = predictor.mean_and_variance(NUMPY, X)
    if len(usual := predictor.held_out.variance):
        variance = np.maximum(variance, rng.choice(usual, variance.shape))
    # Evenly through the ranks, so that the draws have the scores' own quantiles.
    ranks = rng.permuted(np.indices(mean.shape)[0], axis=0)
    scores = predictor.scores_like(ndtri((ranks[:, :, None] + 0.5) / len(X)), mean, True)[:, :, 0]
    return predictor.in_user_units(NUMPY, mean + predictor.scale(NUMPY, X, mean, variance) * scores)
