"""Calibration on each group of rows as the model would predict it without the whole group.

With U diag(h) Uᵀ the hat matrix of a group's rows, leaving them all out makes their residuals grow
by U diag(h / (1 - h)) Uᵀ times themselves. So no further fit is needed.
"""

from dataclasses import replace
from functools import reduce
from itertools import groupby

import numpy as np

from stable_elm._numerics.arrays import Array, Rows
from stable_elm._numerics.ops import NUMPY
from stable_elm._numerics.paired_test import beats
from stable_elm._numerics.sampling import shuffled_positions
from stable_elm._runtime.memory_limits import require_memory
from stable_elm.data.folds import GroupedRows
from stable_elm.models.calibration.held_out import WINDOW, HeldOut, squared_errors
from stable_elm.models.predictor import Predictor
from stable_elm.models.solvers.posterior import Posterior

_RISE, _MOST_RISES = 10, 12
_LEAST_SPARE = 1e-10
_ROWS_AT_ONCE = 256


def calibrated_by_group(predictor: Predictor, grouped: GroupedRows) -> Predictor:
    """A penalty chosen row by row lets a model learn the groups, so it may rise while that pays."""
    if predictor.read_out.by_group:  # AutoELM has chosen its terms on these scores
        return predictor
    best, state = _scored(predictor, grouped), predictor.read_out.state
    for _ in range(
        _MOST_RISES * (state.prior.fixed_penalty is None and grouped.source == "stated")
    ):
        prior = replace(state.prior, least_penalty=_RISE * best.read_out.posterior.tuning.penalty)
        read_out = replace(predictor.read_out, state=replace(state, prior=prior))
        trial = _scored(replace(predictor, read_out=read_out), grouped)
        losses = squared_errors(best.held_out, trial.held_out)
        # A stiffer model is no richer, so it need not gain beyond chance.
        if not beats(losses[1], losses[0], best.held_out.weights, margin=0.99, standard_errors=0):
            break
        best = trial
    return best


def _scored(predictor: Predictor, grouped: GroupedRows) -> Predictor:
    """By the base alone, since terms that were fitted row by row may know the subjects."""
    read_out, outliers = predictor.read_out, predictor.calibration.outliers
    rows = Rows.joined(*grouped.groups)
    rows = rows.with_targets(predictor.output.learned(rows.Y))
    numbers = np.repeat(np.arange(len(grouped.groups)), list(map(len, grouped.groups)))
    if outliers:
        numbers[np.isin(rows.Y[:, 0], outliers.targets)] = -1
    offsets = sum((t.offset(rows.X) for t in read_out.terms if t.offset), np.zeros(rows.Y.shape))
    held_out, at = without_groups(read_out.base, rows.with_targets(rows.Y - offsets), numbers)
    held_out = replace(held_out, targets=rows.Y[at], means=held_out.means + offsets[at])
    by_group = read_out.with_variance_factor(held_out, rows.X[at])
    return replace(predictor, read_out=replace(read_out, by_group=by_group))


def without_groups(base: Posterior, rows: Rows, numbers: Array) -> tuple[HeldOut, Array]:
    """Some of each group's rows, and their positions. A row numbered -1 is in no group."""
    order = np.argsort(numbers, kind="stable")[np.count_nonzero(numbers < 0) :]
    groups = np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1)
    starts, parts, positions = np.cumsum([0, *map(len, groups)]), [], []
    for _, members in groupby(range(len(groups)), lambda at: starts[at] // _ROWS_AT_ONCE):
        some = [groups[at] for at in members]
        X, stop = rows.X[np.concatenate(some)], 0
        remedy = "Use smaller groups, or fewer rows of each."
        require_memory(32 * len(X) * base.width, f"A group of {len(X):,} rows", remedy)
        answers = *base.mean_and_variance(NUMPY, X), base.learned_root(X)
        for group in some:
            own = slice(stop, stop := stop + len(group))
            scored = shuffled_positions(len(group))[: WINDOW // len(groups)]
            mean, variance, root = (answer[own] for answer in answers)
            parts.append(_without(rows[group], mean, variance, root, scored, base.tuning.unit))
            positions.append(group[scored])
    return reduce(HeldOut.followed_by, parts), np.concatenate(positions)


def _without(
    rows: Rows, mean: Array, variance: Array, root: Array, scored: Array, unit: float
) -> HeldOut:
    """A group counts as one observation, which its ``scored`` rows share."""
    scale = np.sqrt(rows.weights / unit)[:, None]
    axes, sizes, _ = np.linalg.svd(scale * root, full_matrices=False)
    gains = sizes**2 / np.maximum(1 - sizes**2, _LEAST_SPARE)
    cross, directions = axes.T @ (scale * (rows.Y - mean)), (axes / scale)[scored]
    shares = np.full(len(scored), 1 / len(scored))
    return HeldOut(
        rows.Y[scored],
        mean[scored] - (directions * gains) @ cross,
        variance[scored, 0] + directions**2 @ (gains * sizes**2),
        shares * rows.weights[scored],
        shares,
    )
