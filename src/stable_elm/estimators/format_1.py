"""State from a model file or a pickle of format 1, brought up to date with its answers kept.

Format 1 counted a weight of k as k observations. Its answers stay as they were until the model
next learns; from then on its earlier rows count as distinct ones. The records arrive with their
old fields, which is why those are read through ``vars``.
"""

from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from stable_elm._core.arrays import Array
from stable_elm._core.groups import Groups
from stable_elm._core.observations import Observations
from stable_elm._core.tally import Tally
from stable_elm._readouts.calibration import WINDOW, HeldOut
from stable_elm._readouts.dense import DensePosterior, solve_dense
from stable_elm._readouts.learner import Learner
from stable_elm._readouts.linear import solve_linear
from stable_elm._readouts.memory import KernelRows
from stable_elm.estimators.fitted import Fitted
from stable_elm.tables.inputs import Settings


def upgraded(old: Fitted, settings: Settings) -> Fitted:
    heads = tuple(_upgraded_head(head, old.seen.n_rows) for head in old.heads)
    return replace(old, heads=heads, settings=settings)


def _upgraded_head(head: Any, n_rows: int) -> Any:
    old, outliers = head.learner, getattr(head, "outliers", None)
    memory, (posterior, unit) = old.memory, _posterior(old)
    local = old.local and replace(old.local, usual_spread=old.local.usual_spread * unit)
    if spreads := getattr(head, "level_spreads", ()):
        head = replace(head, level_spreads=tuple((*span, extra * unit) for *span, extra in spreads))
    is_dense = isinstance(memory, KernelRows)
    if is_dense and not outliers and (posterior.groups.members.weights == 1).all():
        return replace(head, learner=Learner(memory, earlier=posterior))  # both formats agree
    scored = _dense_scores(posterior, memory) if is_dense else _linear_scores(old, posterior, local)
    # Calibration took a row of weight w as max(w, 1) residuals, shared out by weight.
    weights = np.r_[scored.weights, outliers.weights if outliers else []][
        -WINDOW if outliers else 0 :
    ]
    per_weight = np.maximum(weights, weights > 0).sum() / (weights.sum() or 1)
    scored = replace(scored, observations=scored.weights * per_weight)
    if outliers:
        counts, spread = outliers.weights * per_weight, outliers.spread * unit
        head = replace(head, outliers=replace(outliers, spread=spread, observations=counts))
    if is_dense:
        return replace(head, learner=Learner(memory, earlier=posterior, calibration=scored))
    nothing = np.empty(0)
    tally = replace(
        Tally(np.empty((0, 2), np.uint64), nothing, nothing, nothing, 0.0),
        unknown_count=min(memory.moments.count, n_rows),
        unknown_weight=memory.moments.weight,
    )
    learner = Learner(replace(memory, tally=tally), scored, local=local, earlier=posterior)
    return replace(head, learner=learner)


def _posterior(old: Any) -> tuple[Any, float]:
    """The solution, and its unit of weight: format 1 measured variances in 1 / that.

    A file holds the solution. A pickle may hold the work that was put off instead.
    """
    posterior, backlog = old.earlier, old.backlog
    if "posterior" in vars(old):
        posterior, backlog = old.posterior, ()
    if posterior is None or (backlog and not _takes_backlog(posterior, backlog)):
        solved = _solved(old.memory)
        return solved, solved.tuning.unit
    tuning, unit = posterior.tuning, 1 / vars(posterior.tuning)["new_row"]
    posterior = replace(posterior, tuning=replace(tuning, noise=tuning.noise / unit, unit=unit))
    if isinstance(posterior, DensePosterior):
        counts = np.maximum(posterior.groups.members.weights, 1)
        posterior = replace(posterior, groups=replace(posterior.groups, counts=counts))
    return reduce(lambda each, update: each.updated(*update), backlog, posterior), unit


def _takes_backlog(posterior: Any, backlog: Any) -> bool:
    tuning = vars(posterior.tuning)
    is_dense = isinstance(posterior, DensePosterior)
    weight, left = posterior.groups.means.weights.sum() if is_dense else posterior.weight, 1.0
    for row, fade in backlog:
        weight, left = weight * fade + row.weights[0], left * fade
    return bool(
        posterior.is_updatable
        and weight <= 1.25 * tuning["weight"]
        and tuning["fade"] * left >= 0.5
        and tuning["n_updates"] + len(backlog) <= max(posterior.width, 100)
    )


def _solved(memory: Any) -> Any:
    if not isinstance(memory, KernelRows):
        moments = memory.moments
        alike = Observations(np.array([moments.count]), np.array([moments.weight / moments.count]))
        return solve_linear(memory.features, moments, alike, memory.prior, memory.dtype)
    assert memory.rows is not None
    groups, count = Groups.of(memory.rows), vars(memory)["count"]
    if not vars(memory.prior)["count_copies"]:
        repeats, disagreeing = _repeats(groups)
        count *= (len(repeats) + disagreeing) / (len(repeats) + repeats.sum())
    counts = groups.members.weights * count / groups.members.weights.sum()
    solved = solve_dense(memory.kernel, replace(groups, counts=counts), memory.prior)
    return replace(solved, groups=groups)


def _repeats(groups: Groups) -> tuple[Array, float]:
    """Each group's repeats, and the sum of those in groups whose targets differ."""
    repeats = np.bincount(groups.group_of_member, np.maximum(groups.members.weights, 1)) - 1
    return repeats, float(repeats[groups.scatter.any(axis=1)].sum())


def _dense_scores(posterior: DensePosterior, memory: Any) -> HeldOut:
    if posterior.prior.fit_intercept and posterior.width == 1:
        return posterior.held_out()
    weights, (repeats, disagreeing) = posterior.groups.members.weights, _repeats(posterior.groups)
    are_copies = len(repeats) >= 20 and disagreeing <= 0.1 * repeats.sum()
    if are_copies and not vars(memory.prior)["count_copies"]:
        return replace(posterior.without(None), weights=weights / weights.mean())
    return posterior.without(np.minimum(weights, 1))


def _linear_scores(old: Any, posterior: Any, local: Any) -> HeldOut:
    is_cached = "held_out" in vars(old)
    scored, rows = (old.held_out, None) if is_cached else (old.scored, old.unscored)
    parts = []
    if scored:
        spread = scored.spread * posterior.tuning.unit
        parts.append(replace(scored, spread=spread, observations=scored.weights))
    if rows is not None:
        fresh = posterior.held_out(rows, np.minimum(rows.weights, 1))
        parts.append(local.corrected_held_out(fresh, rows.X) if local else fresh)
    return reduce(HeldOut.followed_by, parts)
