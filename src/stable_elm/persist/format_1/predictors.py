"""Format 1's read-outs and their calibration.

It counted a weight of k as k observations. Its answers stay as they were until the model next
learns; from then on its earlier rows count as distinct ones. A file holds each solution. A pickle
may hold cached results, or the work that was put off.
"""

from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from stable_elm._auto.local import LocalExperts
from stable_elm._auto.predictor import AutoPredictor
from stable_elm._numerics.arrays import Array
from stable_elm._numerics.groups import Groups
from stable_elm._numerics.moments import Moments
from stable_elm._numerics.observations import Observations
from stable_elm._numerics.row_pass import accumulate
from stable_elm._numerics.tally import Tally
from stable_elm._solvers.calibration import HeldOut
from stable_elm._solvers.dense import DensePosterior, solve_dense
from stable_elm._solvers.errors import Shape
from stable_elm._solvers.linear import LinearPosterior, solve_linear
from stable_elm._solvers.posterior import Tuning
from stable_elm._solvers.predictor import Predictor
from stable_elm._solvers.read_out import ReadOut
from stable_elm._solvers.training_state import MomentState, RowState, TrainingState
from stable_elm.persist.format_1.parts import part
from stable_elm.persist.format_2 import without_target_products

_WINDOW = 4000
_CONSTANTS: dict[str, Any] = {"fewest_to_lead": 5, "link_offset": 0.05}


def predictor(head: Any, n_rows: int) -> Predictor:
    old, state = head.learner, _state(head.learner.memory, n_rows)
    posterior, unit = _posterior(old, state)
    outliers = _held_out(getattr(head, "outliers", None), unit)
    read_out = ReadOut(state, solution=posterior, local=_local(old.local, unit))
    if not isinstance(state, RowState):
        scored, outliers = _counted(_linear_scores(old, read_out), outliers)
        read_out = replace(read_out, scored=scored)
    elif outliers or (posterior.groups.members.weights != 1).any():  # else both formats agree
        scored, outliers = _counted(_dense_scores(posterior, old.memory), outliers)
        read_out = replace(read_out, calibration=scored)
    shapes = (Shape(),) * posterior.coef.shape[1]
    if type(head).__name__ == "Head":
        return Predictor(read_out, **_CONSTANTS, shapes=shapes)
    return AutoPredictor(
        read_out,
        **_CONSTANTS,
        shapes=shapes,
        column=head.column,
        warp=part(head.warp),
        interval_inflation=head.caution,
        outliers=outliers,
        level_variances=tuple((*span, extra * unit) for *span, extra in head.level_spreads),
        fewest_residuals=10,
    )


def _state(old: Any, n_rows: int) -> TrainingState:
    if type(old).__name__ == "KernelRows":
        return RowState(
            part(old.kernel),
            part(old.prior),
            old.block_size,
            old.requested,
            old.max_rank,
            old.tolerance,
            old.n_candidates,
            old.most_dense_rows,
            part(old.rows),
        )
    moments, features = old.moments, part(old.features)
    matrix, squares = without_target_products(moments.spread, moments.is_root, features.width)
    return MomentState(
        features,
        part(old.prior),
        old.block_size,
        old.dtype,
        old.keeps_root,
        Moments(moments.count, moments.weight, moments.mean, matrix, moments.is_root, squares),
        Tally.of_unknown_rows(min(moments.count, n_rows), moments.weight),
    )


def _local(old: Any, unit: float) -> LocalExperts | None:
    if old is None:
        return None
    kernel, residuals, cells = part((old.kernel, old.residuals, old.cells))
    usual_variance = old.usual_spread * unit
    return LocalExperts(
        kernel, old.penalty, residuals, cells, old.coef, usual_variance, old.strength
    )


def _held_out(old: Any, unit: float) -> HeldOut | None:
    return old and HeldOut(old.targets, old.means, old.spread * unit, old.weights, old.weights)


def _counted(scored: HeldOut, outliers: HeldOut | None) -> tuple[HeldOut, HeldOut | None]:
    """Calibration took a row of weight w as max(w, 1) residuals, shared out by weight."""
    weights = np.r_[scored.weights, outliers.weights][-_WINDOW:] if outliers else scored.weights
    per_weight = np.maximum(weights, weights > 0).sum() / (weights.sum() or 1)
    return (
        replace(scored, observations=scored.weights * per_weight),
        outliers and replace(outliers, observations=outliers.weights * per_weight),
    )


def _posterior(old: Any, state: TrainingState) -> tuple[Any, float]:
    """The solution, and its unit of weight: format 1 measured variances in 1 / that."""
    held, backlog = (old.posterior, ()) if hasattr(old, "posterior") else (old.earlier, old.backlog)
    posterior: Any = held and _solution(held, state)
    if posterior is None or (backlog and not _takes_backlog(posterior, held.tuning, backlog)):
        posterior = _solved(old.memory, state)
        return posterior, posterior.tuning.unit
    for row, fade in part(backlog):
        is_linear = isinstance(state, MomentState)
        news = accumulate(posterior.features, row, 1, as_root=True) if is_linear else row
        posterior = posterior.updated(news, fade)
    return posterior, posterior.tuning.unit


def _solution(old: Any, state: TrainingState) -> DensePosterior | LinearPosterior:
    unit, has_intercept = 1 / old.tuning.new_row, state.prior.fit_intercept
    tuning = Tuning(old.tuning.penalty, old.tuning.jitter, old.tuning.noise / unit, unit)
    if isinstance(state, MomentState):
        linear = old.centre, old.offset, old.coef, old.root, old.weight
        return LinearPosterior(tuning, state.features, *linear, has_intercept)
    means, members = part((old.groups.means, old.groups.members))
    counts = np.maximum(members.weights, 1)
    groups = Groups(means, members, old.groups.group_of_member, old.groups.scatter, counts)
    return DensePosterior(tuning, state.kernel, groups, old.coef, old.offset, has_intercept)


def _takes_backlog(posterior: Any, old_tuning: Any, backlog: Any) -> bool:
    is_dense = isinstance(posterior, DensePosterior)
    weight, left = posterior.groups.means.weights.sum() if is_dense else posterior.weight, 1.0
    for row, fade in backlog:
        weight, left = weight * fade + row.weights[0], left * fade
    return bool(
        posterior.is_updatable
        and weight <= 1.25 * old_tuning.weight
        and old_tuning.fade * left >= 0.5
        and old_tuning.n_updates + len(backlog) <= max(posterior.width, 100)
    )


def _solved(old: Any, state: TrainingState) -> DensePosterior | LinearPosterior:
    if isinstance(state, MomentState):
        moments = state.moments
        alike = Observations(np.array([moments.count]), np.array([moments.weight / moments.count]))
        return solve_linear(state.features, moments, alike, state.prior, state.dtype)
    groups, count = Groups.of(part(old.rows)), old.count
    if not old.prior.count_copies:
        repeats, disagreeing = _repeats(groups)
        count *= (len(repeats) + disagreeing) / (len(repeats) + repeats.sum())
    counts = groups.members.weights * count / groups.members.weights.sum()
    solved = solve_dense(state.kernel, replace(groups, counts=counts), state.prior)
    return replace(solved, groups=groups)


def _repeats(groups: Groups) -> tuple[Array, float]:
    """Each group's repeats, and the sum of those in groups whose targets differ."""
    repeats = np.bincount(groups.group_of_member, np.maximum(groups.members.weights, 1)) - 1
    return repeats, float(repeats[groups.scatter.any(axis=1)].sum())


def _dense_scores(posterior: DensePosterior, old_state: Any) -> HeldOut:
    if posterior.fit_intercept and posterior.width == 1:
        return posterior.held_out()
    weights, (repeats, disagreeing) = posterior.groups.members.weights, _repeats(posterior.groups)
    are_copies = len(repeats) >= 20 and disagreeing <= 0.1 * repeats.sum()
    if are_copies and not old_state.prior.count_copies:
        return replace(posterior.without(None), weights=weights / weights.mean())
    return posterior.without(np.minimum(weights, 1))


def _linear_scores(old: Any, read_out: ReadOut) -> HeldOut:
    posterior, local = read_out.posterior, read_out.local
    assert isinstance(posterior, LinearPosterior)
    scored, rows = (old.held_out, None) if hasattr(old, "held_out") else (old.scored, old.unscored)
    parts = [_held_out(scored, posterior.tuning.unit)]
    if rows is not None:
        fresh = posterior.held_out(part(rows), np.minimum(rows.weights, 1))
        parts.append(local.corrected_held_out(fresh, rows.X) if local else fresh)
    return reduce(HeldOut.followed_by, filter(None, parts))
