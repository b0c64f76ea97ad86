"""Gross errors that only a fit can show: targets in the usual range, but far from their own."""

import numpy as np

from stable_elm._numerics.arrays import Array, Rows, root_mean_square
from stable_elm._numerics.ops import NUMPY
from stable_elm._numerics.sampling import shuffled_positions, subsample
from stable_elm._runtime.threads import map_threads
from stable_elm.data.outliers.causes import have_a_cause
from stable_elm.data.outliers.univariate import MOST_OUTLIERS, beyond_gap
from stable_elm.models.auto.tuning import Tuned, Tuner, piles_up
from stable_elm.models.calibration.held_out import HeldOut
from stable_elm.models.solvers.dense import DensePosterior

_SUSPECT_SCORE = 5 / 0.6745  # five standard deviations, in units of the median absolute error
_MOST_SUSPECT_SHARE = 0.1
_GAIN = 0.85
_LEAST_RATIO = 2.0  # of an error to all those of the rows that stay
_FEWEST_TO_BALANCE = 4


def tuned_without_outliers(
    tuner: Tuner, rows: Rows, n_tuning: int, is_dense: bool
) -> tuple[Tuned, DensePosterior | None, Rows]:
    """Among many rows such errors average away, so they are left out of the tuning alone."""
    rows = subsample(rows, n_tuning)
    tuned = tuner.tune(rows)
    if not (is_dense or _has_suspects(rows, tuned)):
        return tuned, None, rows[:0]
    if len((solved := tuned.solve(rows)).groups.means) > 1:
        clean, is_gross = _tuned_without_harm(tuner, rows, tuned, solved)
        if is_gross.any():
            return clean, None, rows[is_gross & is_dense]
    return tuned, solved, rows[:0]


def _has_suspects(rows: Rows, tuned: Tuned) -> bool:
    """A first look, at each half of the rows by itself, for a quarter of the cost."""
    halves = [rows[np.sort(half)] for half in np.array_split(shuffled_positions(len(rows)), 2)]
    return any(map_threads(lambda half: _suspects(half, tuned, tuned.solve(half)).any(), halves))


def _tuned_without_harm(
    tuner: Tuner, rows: Rows, tuned: Tuned, solved: DensePosterior
) -> tuple[Tuned, Array]:
    """A tuning without the gross errors, and which rows those are."""
    is_suspect = _suspects(rows, tuned, solved)
    if not is_suspect.any():
        return tuned, is_suspect
    # The suspects are judged by a model that they have not bent.
    clean = tuner.tune(rows[~is_suspect])
    is_gross = _confirmed(rows, is_suspect, clean)
    if not is_gross.any():
        return tuned, is_gross
    return clean if (is_gross == is_suspect).all() else tuner.tune(rows[~is_gross]), is_gross


def _suspects(rows: Rows, tuned: Tuned, solved: DensePosterior) -> Array:
    """Rows with large errors, if they stand apart or the others are better off without them."""
    held_out, none = solved.held_out(), np.zeros(len(rows), dtype=bool)
    errors = np.abs(tuned.errors(held_out))[:, 0]
    scores = errors / np.sqrt(held_out.variance)
    is_suspect = (scores > _SUSPECT_SCORE * np.median(scores)) & (errors > _usual_size(rows))
    others = rows[~is_suspect]
    if not 0 < is_suspect.mean() <= _MOST_SUSPECT_SHARE or piles_up(others.Y):
        return none

    def error_without(factor: float) -> float:  # errors inflate the noise, so try less of it too
        trial = Tuned(tuned.kernel, tuned.noise_ratio / factor, None)
        return root_mean_square(trial.errors(trial.held_out(others)))

    if min(map_threads(error_without, (1, 30))) < _GAIN * root_mean_square(errors[~is_suspect]):
        return is_suspect
    return is_suspect & beyond_gap(scores, int(is_suspect.sum()), _LEAST_RATIO)


def _confirmed(rows: Rows, is_suspect: Array, clean: Tuned) -> Array:
    """The suspects that are neither a real tail nor the sound neighbours of an error."""
    solved, suspects = clean.solve(rows[~is_suspect]), rows[is_suspect]
    mean, variance = solved.mean_and_variance(NUMPY, suspects.X)
    targets = clean.warped(suspects).Y
    rescored = HeldOut(targets, mean, variance[:, 0], suspects.weights, suspects.weights)
    scores, is_gross = np.empty(len(rows)), is_suspect.copy()
    scores[~is_suspect], scores[is_suspect] = solved.held_out().scores[:, 0], rescored.scores[:, 0]
    is_gross[is_suspect] = np.abs(clean.errors(rescored))[:, 0] > _usual_size(rows)
    values, counts = np.unique(rows.Y[is_gross], return_counts=True)
    is_gross &= ~np.isin(rows.Y[:, 0], values[counts > 1])  # a value that recurs is real
    if not _is_balanced(rows.Y[is_gross, 0] - np.median(rows.Y)):
        # Leaving out a tail on one side would bias the mean, so the rows must stand apart, and
        # hold as few values as a slip or a code does.
        is_gross &= beyond_gap(scores, int(is_gross.sum()), _LEAST_RATIO)
        is_gross &= len(np.unique(rows.Y[is_gross])) <= MOST_OUTLIERS
    return is_gross & (not have_a_cause(rows.X[is_gross], rows.X[~is_gross]))


def _usual_size(rows: Rows) -> float:
    return float(np.quantile(np.abs(rows.Y - np.median(rows.Y)), 0.8))


def _is_balanced(offsets: Array) -> bool:
    return len(offsets) >= _FEWEST_TO_BALANCE and abs(offsets.sum()) < np.abs(offsets).sum() / 2
