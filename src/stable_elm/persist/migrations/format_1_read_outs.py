"""The first release's read-outs and their calibration, as entries of format 2.

Format 2 holds results, where the first release could put work off: a pickle may hold updates that
wait, or no solution at all. That work is done here, with today's solvers under the old rules.

The old rules counted a weight of k as k observations. A model's answers stay as they were until it
next learns; from then on its earlier rows count as distinct ones.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from stable_elm._numerics.arrays import Array, Rows
from stable_elm._numerics.moments import Moments
from stable_elm._numerics.observations import Observations
from stable_elm._numerics.replicates import Replicates
from stable_elm._numerics.row_pass import accumulate
from stable_elm.models.calibration.held_out import HeldOut
from stable_elm.models.solvers.dense import DensePosterior, solve_dense
from stable_elm.models.solvers.evidence import Prior
from stable_elm.models.solvers.linear import LinearPosterior, solve_linear
from stable_elm.models.solvers.posterior import Tuning
from stable_elm.persist.entries import Entry
from stable_elm.persist.migrations.format_1_parts import part, rows_entry, with_kind
from stable_elm.persist.migrations.format_2 import without_target_products
from stable_elm.persist.schema.features import FEATURES, KERNEL
from stable_elm.persist.schema.predictors import LOCAL_EXPERTS

# Turns a frozen part of format 2 into today's class, given its entry in today's schema.
PartReader = Callable[[Entry, Any], Any]
Solution = DensePosterior | LinearPosterior

_WINDOW = 4000


def predictor(head: Any, n_rows: int, read: PartReader) -> dict[str, Any]:
    learner, memory = head.learner, head.learner.memory
    solution = _solution(learner, read)
    unit = solution.tuning.unit  # the first release measured variances in 1 / this
    outliers = _held_out(getattr(head, "outliers", None), unit)
    local = learner.local and _local(learner.local, unit)
    scored = calibration = None
    if isinstance(solution, LinearPosterior):
        experts = local and read(LOCAL_EXPERTS, local)
        scored, outliers = _counted(_linear_scores(learner, solution, experts), outliers)
    elif outliers or (solution.groups.members.weights != 1).any():  # else both formats agree
        calibration, outliers = _counted(_dense_scores(solution, memory), outliers)

    read_out = dict.fromkeys(("effects", "by_group", "noise_level", "unscored", "streak")) | {
        "kept": _kept_rows(memory) if _is_dense(memory) else _kept_moments(memory, n_rows),
        "solution": _solution_entry(solution),
        "local": local,
        "calibration": _held_out_entry(calibration),
        "scored": _held_out_entry(scored),
        "is_closed": False,
    }
    plain = {
        "kind": "plain",
        "read_out": read_out,
        "fewest_to_lead": 5,
        "link_offset": 0.05,
        "links": [],
        "shapes": [{"is_symmetric": True, "knots": [0.0]}] * solution.coef.shape[1],
    }
    if type(head).__name__ == "Head":
        return plain
    return plain | {
        "kind": "auto",
        "column": part(head.column),
        "warp": part(head.warp),
        "interval_inflation": float(head.caution),
        "outliers": _held_out_entry(outliers),
        "level_variances": [
            [int(start), int(stop), float(extra * unit)]
            for start, stop, extra in head.level_spreads
        ],
        "n_refused": 0,
        "fewest_residuals": 10,
    }


def _is_dense(memory: Any) -> bool:
    return type(memory).__name__ == "KernelRows"


def _kept_rows(old: Any) -> dict[str, Any]:
    sizes = "block_size", "max_rank", "n_candidates", "most_dense_rows"
    return {name: int(vars(old)[name]) for name in sizes} | {
        "kind": "rows",
        "kernel": with_kind(old.kernel),
        "prior": part(old.prior),
        "solver": old.requested,
        "tolerance": float(old.tolerance),
        "rows": part(old.rows),
        "dtype": "float64",
    }


def _kept_moments(old: Any, n_rows: int) -> dict[str, Any]:
    moments, none = old.moments, np.empty(0)
    return {
        "kind": "moments",
        "features": with_kind(old.features),
        "prior": part(old.prior),
        "block_size": int(old.block_size),
        "dtype": old.dtype,
        "keeps_root": bool(old.keeps_root),
        "moments": {
            "count": float(moments.count),
            "weight": float(moments.weight),
            "mean": moments.mean,
            "matrix": moments.spread,
            "is_root": bool(moments.is_root),
        },
        # It kept no hashes, so only the number and the weight of its rows are known.
        "tally": dict.fromkeys(("weights", "copies", "freshness"), none)
        | {"hashes": np.empty((0, 2), np.uint64), "weight": 0.0, "limit": None, "combinations": 0}
        | {"unknown_count": float(min(moments.count, n_rows))}
        | {"unknown_weight": float(moments.weight)},
    }


def _local(old: Any, unit: float) -> dict[str, Any]:
    return {name: part(vars(old)[name]) for name in ("kernel", "residuals", "cells", "coef")} | {
        "penalty": float(old.penalty),
        "usual_variance": float(old.usual_spread * unit),
        "strength": float(old.strength),
    }


def _solution_entry(solution: Solution) -> dict[str, Any]:
    tuning = solution.tuning
    numbers = {name: float(getattr(tuning, name)) for name in ("penalty", "jitter", "unit")}
    entry = {
        "tuning": numbers | {"noise": tuning.noise, "is_raised": bool(tuning.is_raised)},
        "coef": solution.coef,
        "offset": solution.offset,
    }
    if isinstance(solution, LinearPosterior):
        entry |= {"centre": solution.centre, "root": solution.root}
        return entry | {"kind": "linear", "weight": float(solution.weight)}
    groups = solution.groups
    arrays = {name: getattr(groups, name) for name in ("group_of_member", "scatter", "counts")}
    rows = {"means": rows_entry(groups.means), "members": rows_entry(groups.members)}
    return entry | {"kind": "dense", "groups": rows | arrays}


def _held_out_entry(held_out: HeldOut | None) -> dict[str, Any] | None:
    if held_out is None:
        return None
    names = "targets", "means", "variance", "weights", "observations"
    return {name: getattr(held_out, name) for name in names} | {"loudness": None}


def _rows(old: Any) -> Rows:
    return Rows(old.X, old.Y, old.weights)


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


def _solution(learner: Any, read: PartReader) -> Solution:
    """The one that it holds, with any updates that wait; or else a new one."""
    memory = learner.memory
    if _is_dense(memory):
        basis = read(KERNEL, with_kind(memory.kernel))
    else:
        basis = read(FEATURES, with_kind(memory.features))
    prior = Prior(**part(memory.prior))
    is_solved = hasattr(learner, "posterior")
    held, backlog = (learner.posterior, ()) if is_solved else (learner.earlier, learner.backlog)
    solution: Any = held and _as_held(held, basis, prior.fit_intercept)
    if solution is None or (backlog and not _takes_backlog(solution, held.tuning, backlog)):
        return (_solved_dense if _is_dense(memory) else _solved_linear)(memory, basis, prior)
    for row, fade in backlog:
        news = _rows(row) if _is_dense(memory) else accumulate(basis, _rows(row), 1, as_root=True)
        solution = solution.updated(news, fade)
    return solution


def _as_held(old: Any, basis: Any, has_intercept: bool) -> Solution:
    unit = 1 / old.tuning.new_row
    tuning = Tuning(old.tuning.penalty, old.tuning.jitter, old.tuning.noise / unit, unit)
    if type(old).__name__ == "LinearPosterior":
        linear = old.centre, old.offset, old.coef, old.root, old.weight
        return LinearPosterior(tuning, basis, *linear, has_intercept)
    means, members = _rows(old.groups.means), _rows(old.groups.members)
    counts = np.maximum(members.weights, 1)
    groups = Replicates(means, members, old.groups.group_of_member, old.groups.scatter, counts)
    return DensePosterior(tuning, basis, groups, old.coef, old.offset, has_intercept)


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


def _solved_linear(memory: Any, features: Any, prior: Prior) -> LinearPosterior:
    old = memory.moments
    matrix, squares = without_target_products(old.spread, old.is_root, features.width)
    moments = Moments(old.count, old.weight, old.mean, matrix, old.is_root, squares)
    alike = Observations(np.array([old.count]), np.array([old.weight / old.count]))
    return solve_linear(features, moments, lambda: alike, prior, memory.dtype)


def _solved_dense(memory: Any, kernel: Any, prior: Prior) -> DensePosterior:
    groups, count = Replicates.of(_rows(memory.rows)), memory.count
    if not memory.prior.count_copies:
        repeats, disagreeing = _repeats(groups)
        count *= (len(repeats) + disagreeing) / (len(repeats) + repeats.sum())
    counts = groups.members.weights * count / groups.members.weights.sum()
    return replace(solve_dense(kernel, replace(groups, counts=counts), prior), groups=groups)


def _repeats(groups: Replicates) -> tuple[Array, float]:
    """Each group's repeats, and the sum of those in groups whose targets differ."""
    repeats = np.bincount(groups.group_of_member, np.maximum(groups.members.weights, 1)) - 1
    return repeats, float(repeats[groups.scatter.any(axis=1)].sum())


def _dense_scores(posterior: DensePosterior, memory: Any) -> HeldOut:
    if posterior.fit_intercept and posterior.width == 1:
        return posterior.held_out()
    weights, (repeats, disagreeing) = posterior.groups.members.weights, _repeats(posterior.groups)
    are_copies = len(repeats) >= 20 and disagreeing <= 0.1 * repeats.sum()
    if are_copies and not memory.prior.count_copies:
        return replace(posterior.without(None), weights=weights / weights.mean())
    return posterior.without(np.minimum(weights, 1))


def _linear_scores(old: Any, posterior: LinearPosterior, local: Any) -> HeldOut:
    scored, rows = (old.held_out, None) if hasattr(old, "held_out") else (old.scored, old.unscored)
    parts = [_held_out(scored, posterior.tuning.unit)]
    if rows is not None:
        fresh = posterior.held_out(_rows(rows), np.minimum(rows.weights, 1))
        parts.append(local.corrected_held_out(fresh, rows.X) if local else fresh)
    return reduce(HeldOut.followed_by, filter(None, parts))
