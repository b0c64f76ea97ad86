"""Calibration on each group of rows as the model would predict it without the whole group."""

from dataclasses import replace
from functools import reduce

import numpy as np

from stable_elm._numerics.arrays import Array, Rows, root_mean_square
from stable_elm._numerics.ops import NUMPY
from stable_elm._numerics.sampling import shuffled_positions
from stable_elm._runtime.memory_limits import require_memory
from stable_elm.data.subjects import GroupedRows
from stable_elm.models.calibration.held_out import WINDOW, HeldOut
from stable_elm.models.predictor import Predictor
from stable_elm.models.solvers.posterior import Posterior

_RISE, _MOST_RISES, _LEAST_GAIN = 10, 12, 0.995
_LEAST_SPARE = 1e-10


def calibrated_by_group(predictor: Predictor, grouped: GroupedRows, may_stiffen: bool) -> Predictor:
    """A penalty chosen row by row lets a model learn the groups, so it may rise while that pays."""
    best = _scored(predictor, grouped)
    state = predictor.read_out.state
    is_open = state.prior.fixed_penalty is None and not predictor.keeps_its_penalty
    for _ in range(_MOST_RISES * (is_open and may_stiffen)):
        prior = replace(state.prior, least_penalty=_RISE * best.read_out.posterior.tuning.penalty)
        read_out = replace(predictor.read_out, state=replace(state, prior=prior))
        trial = _scored(replace(predictor, read_out=read_out), grouped)
        if _error(trial.held_out) > _LEAST_GAIN * _error(best.held_out):
            break
        best = trial
    return best


def _error(held_out: HeldOut) -> float:
    errors = (held_out.targets - held_out.means) * np.sqrt(held_out.weights)[:, None]
    return root_mean_square(errors)


def _scored(predictor: Predictor, grouped: GroupedRows) -> Predictor:
    read_out, parts = predictor.read_out, []
    for rows in map(predictor.as_learned, grouped.groups):
        if len(rows):
            scored = shuffled_positions(len(rows))[: WINDOW // len(grouped.groups)]
            held_out = _without(read_out.posterior, rows, scored)
            parts.append(read_out.with_variance_factor(held_out, rows.X[scored]))
    read_out = replace(read_out, by_group=reduce(HeldOut.followed_by, parts))
    return replace(predictor, read_out=read_out)


def _without(posterior: Posterior, rows: Rows, scored: Array) -> HeldOut:
    """With the rows' hat matrix U diag(h) Uᵀ, their residuals grow by U diag(h / (1 - h)) Uᵀ.

    A group counts as one observation, which its ``scored`` rows share.
    """
    remedy = "Use smaller groups, or fewer rows of each."
    require_memory(32 * len(rows) * posterior.width, f"A group of {len(rows):,} rows", remedy)
    mean, variance = posterior.mean_and_variance(NUMPY, rows.X)
    scale = np.sqrt(rows.weights / posterior.tuning.unit)[:, None]
    axes, sizes, _ = np.linalg.svd(scale * posterior.learned_root(rows.X), full_matrices=False)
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
