"""The one choice among kinds of plant model, on the same held-out samples.

A free run's error holds the model's own error and the disturbance. A slow upset would swamp the
first, and reward a model that had learned the upset. So where the least errors, which are the
nearest to the disturbance alone, show such an upset, their filter whitens those of every candidate.
The plainest candidate that no richer one beats is chosen. One that runs worse than a constant takes
no part.
"""

import numpy as np

from stable_elm._numerics.arrays import Array, root_mean_square
from stable_elm._numerics.paired_test import choose
from stable_elm.dynamics.records.splits import Splits
from stable_elm.dynamics.transfer.fit.noises import SLOW_UPSET, likeliest_noise
from stable_elm.dynamics.trial import Trial

_FROM_THE_PLAINEST = (
    *("linear transfer functions", "nonlinear transfer functions"),
    *("linear NARX", "linear state space", "nonlinear NARX", "nonlinear state space"),
)
# Of the squared error. Neighbouring errors are too alike for a test of more than this margin: one
# standard error kept many a clearly better model out.
_MARGIN = 0.9


def chosen(trials: list[Trial], horizon: int | None) -> tuple[Trial, tuple[tuple[str, float], ...]]:
    """The best, and each one's name and held-out RMSE."""
    trials = sorted(trials, key=lambda trial: _FROM_THE_PLAINEST.index(trial.name))
    tested = [trial.splits for trial in trials if trial.splits and trial.splits.stretches]
    if len(tested) < len(trials):
        return trials[0], ()
    splits = max(tested, key=lambda each: each.n_measured)
    errors = [trial.on(splits).errors(horizon) for trial in trials]
    scores, limit = np.array(list(map(root_mean_square, errors))), _of_a_constant(splits)
    kept = np.flatnonzero(scores <= max(limit, scores.min()))
    losses = _whitened_losses([errors[at] for at in kept], splits)
    best = choose(kept.tolist(), losses, np.ones(len(losses[0])), margin=_MARGIN, standard_errors=0)
    return trials[best], tuple(zip([trial.name for trial in trials], scores.tolist(), strict=True))


def _of_a_constant(splits: Splits) -> float:
    """The RMSE of the better of two: the mean of the other folds, and each run's first level."""
    runs = [(y[n:], y[n - 1], s.fold) for s in splits.stretches for _, y, n in [splits.samples(s)]]
    means = {
        fold: np.vstack([y for y, _, k in runs if k != fold] or [splits.y]).mean(axis=0)
        for *_, fold in runs
    }
    by_mean = np.vstack([y - means[fold] for y, _, fold in runs])
    by_first = np.vstack([y - first for y, first, _ in runs])
    return min(root_mean_square(errors / splits.scale) for errors in (by_mean, by_first))


def _whitened_losses(errors: list[Array], splits: Splits) -> list[Array]:
    cuts = np.cumsum([stretch.stop - stretch.start for stretch in splits.stretches])[:-1]
    losses = np.zeros((len(errors), len(errors[0])))
    for of_output in np.transpose(errors, (2, 0, 1)):
        runs = np.split(of_output.T, cuts)
        least = np.argmin(np.sum(of_output**2, axis=1))
        noise = likeliest_noise([run[:, least] for run in runs])
        whitened = map(noise.whitened, runs) if noise.pole > SLOW_UPSET else runs
        squares = np.vstack(list(whitened)).T ** 2
        losses += squares / max(squares.mean(axis=1).min(), 1e-12)
    return list(losses)
