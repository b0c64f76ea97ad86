"""``optimize``: the settings with the best prediction, or the Pareto front of several goals."""

import json
from collections.abc import Collection, Mapping, Sequence
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.spatial.distance import cdist

from stable_elm._numerics.arrays import Array, root_mean_square
from stable_elm._numerics.ops import NUMPY
from stable_elm._runtime.checks import check_integer, make_rng
from stable_elm._runtime.progress import advancing
from stable_elm._runtime.threads import own_threads
from stable_elm._runtime.warnings import ModelWarning, warn
from stable_elm.experiments.constraints import Condition
from stable_elm.experiments.failures import Failures
from stable_elm.experiments.goals import Goal
from stable_elm.experiments.pareto import is_on_front
from stable_elm.experiments.question import Question
from stable_elm.experiments.region import Region
from stable_elm.experiments.search import RegionSearch, Score, allowed_pool

_POOL, _N_STARTS, _N_GENERATIONS, _N_CHILDREN, _N_REFINED = 2048, 16, 18, 256, 3
_DEVIATION_WEIGHT = 0.3  # a miss of this many standard deviations is worth one less
_CLOSE = 1e-3
# A setting on the very edge of a specification would miss it half of the time. So this chance is
# asked for; or, where no inputs have it, this share of the best chance.
_CHANCE, _SHARE_OF_BEST = 0.975, 0.9
# The weight of the other aims, so that no point gives up much of one for a trace of another.
_MOST_POINTS, _TIE_BREAK = 200, 0.03


def optimize(
    model: Any,
    goal: str | float | Mapping[str, Any] = "max",
    *,
    n: int = 10,
    bounds: Mapping[Any, Any] | None = None,
    fixed: Mapping[Any, Any] | None = None,
    constraints: Sequence[str] = (),
    continuous: Collection[Any] = (),
    failed: Any = None,
    target: Any = None,
    coverage: float = 0.95,
    random_state: Any = 0,
) -> pa.Table:
    """Return the inputs that the model predicts to be best.

    Parameters
    ----------
    model : estimator, or a pipeline of a `TableEncoder` and one
    goal : "max", "min", a number to hit, or a dict
        Of many inputs that hit the number, those that the model is surer of are preferred. A dict
        gives each target, or an expression such as ``"price * sales"``, one of those aims, or a
        specification (low, high) with None for an open side. The answer meets the specifications
        with a chance of 97.5%, where any inputs do.
    n : int, default=10
        With several aims, the most rows of the Pareto front.
    bounds : dict, optional
        By column: a tuple (low, high), (low, high, step) or (low, high, "log"), or a list of the
        allowed levels. The training range stands in for a column that is not named, and for None.
        An array's columns are x0, x1, and so on.
    fixed : dict, optional
        By column, its value.
    constraints : list of str
        Such as ``"cement + slag <= 500"``. They may name targets too, and are never run as code.
    continuous : list of columns
        Those that held only whole numbers, but may take others.
    failed : array or data frame, optional
        The settings of runs that gave no result. The answer keeps to where one is likely.
    target : name, optional
        Which of several targets, or the class whose probability is meant: by default the second
        of two.
    coverage : float, default=0.95
    random_state : int, Generator, RandomState or None, default=0

    Returns
    -------
    pyarrow.Table
        One row: the inputs, ``prediction``, ``lower``, ``upper``, and ``outside``, which marks
        inputs outside the data. A probability has no interval. With a dict of goals, each target
        has its name and ``_lower`` and ``_upper`` instead, and ``chance`` is that of a new run
        meeting every specification.
    """
    check_integer("n", n, 1, most=_MOST_POINTS)
    question = Question.of(
        "optimize", model, goal, bounds, fixed, constraints, continuous, target, coverage
    ).for_search()
    wanted, rng = question.goal, make_rng(random_state)
    with own_threads():
        regions, pools = allowed_pool(question.regions, _POOL, rng, question.known(rng))
        if failures := question.failures(question.cells_of(failed)):
            regions = _away_from(failures, regions, np.vstack(pools))
        if wanted.specifications:
            surest = _best(regions, pools, lambda cells: np.arcsinh(wanted.log_chance(cells)), rng)
            regions = _within_specifications(wanted, regions, surest)
            pools = [np.vstack([surest, pool]) for pool in pools]
        if len(wanted.aims) > 1:
            best = _front(wanted, regions, pools, n, rng)
        else:
            best = _optimum(wanted, regions, pools, rng) if wanted.aims else surest
    table = question.answer(best, "The optimum lies outside the data")
    aims = json.dumps([aim.expression.text for aim in wanted.aims])
    return table.replace_schema_metadata({"aims": aims}) if len(wanted.aims) > 1 else table


def _best(
    regions: list[Region],
    pools: list[Array],
    score: Score,
    rng: np.random.Generator,
    n_refined: int = _N_REFINED,
) -> Array:
    """One row. ``score`` changes by about 1."""
    found = []
    for region, pool in zip(regions, pools, strict=True):
        search = RegionSearch(region, score, rng)
        starts = pool[search.leaders(pool, search.merits(pool), _N_STARTS)]
        starts = search.evolved(starts, _N_GENERATIONS, _N_CHILDREN)[:n_refined]
        best = search.best(np.vstack([search.refined(start[None]) for start in starts]))
        found.append((search.merits(best)[0], best))
    return max(found, key=itemgetter(0))[1]


def _held_to(regions: list[Region], text: str, gap: Score) -> list[Region]:
    """``gap`` is of cells, and must be at most 0."""
    d = len(regions[0].axes)
    condition = Condition(
        text, lambda x: np.arcsinh(gap(x[:, :d])), False, False, frozenset(), True
    )
    return [region.within(condition) for region in regions]


def best_candidates(question: Question, candidates: pa.Table, n: int) -> tuple[pa.Table, Array]:
    """The best row of a library, or up to n of its Pareto front; and their positions."""
    goal, encoded = question.goal, question.quantity.fitted.inputs(candidates)
    rows = np.flatnonzero(question.is_allowed(encoded.cells))
    if not len(rows):
        raise ValueError("No candidate is within the limits.")
    if goal.specifications:
        chances = goal.log_chance(encoded.cells[rows])
        least = _least_log_chance(float(chances.max())) if goal.aims else chances.max()
        rows = rows[chances >= least]
    if goal.aims:
        rows = rows[is_on_front(goal.merits(encoded.cells[rows]))]
    rows = rows[: n if len(goal.aims) > 1 else 1]
    is_novel = np.broadcast_to(encoded.is_novel, len(candidates))[rows]
    return question.beside(candidates.take(rows), encoded.cells[rows], is_novel), rows


def _away_from(failures: Failures, regions: list[Region], pool: Array) -> list[Region]:
    allowance = max(failures.shortfall(pool).min() - np.log(_SHARE_OF_BEST), 0)
    return _held_to(regions, "the failed runs", lambda cells: failures.shortfall(cells) - allowance)


def _least_log_chance(most: float) -> float:
    """Of meeting the specifications, where the surest inputs have ``most``."""
    if most < np.log(0.5):
        warn(
            f"No allowed inputs are likely to meet every specification: the best chance is "
            f"{np.exp(most):.0%}.",
            ModelWarning,
        )
    return float(np.log(_CHANCE) if most > np.log(_CHANCE) else most + np.log(_SHARE_OF_BEST))


def _within_specifications(goal: Goal, regions: list[Region], surest: Array) -> list[Region]:
    least = _least_log_chance(float(goal.log_chance(surest)[0]))
    return _held_to(regions, "the specifications", lambda cells: least - goal.log_chance(cells))


def _optimum(
    goal: Goal, regions: list[Region], pools: list[Array], rng: np.random.Generator
) -> Array:
    (aim,), quantity = goal.aims, goal.quantity
    merits = goal.merits(np.vstack(pools))[:, 0]
    centre, unit = float(merits.mean()), root_mean_square(merits - merits.mean()) or 1.0
    if aim.value is None:
        return _best(regions, pools, lambda cells: (goal.merits(cells)[:, 0] - centre) / unit, rng)

    def closeness(cells: Array) -> Array:
        return -((np.maximum(goal.merits(cells)[:, 0], -1e50 * unit) / unit) ** 2)

    def sure_closeness(cells: Array) -> Array:
        deviation = quantity.fitted.mean_and_deviation(NUMPY, quantity.encoded(cells))[1]
        return (
            goal.merits(cells)[:, 0] - _DEVIATION_WEIGHT * deviation[:, goal.lone_target]
        ) / unit

    if goal.lone_target is not None and not quantity.is_probability:
        start = _best(regions, pools, sure_closeness, rng, 1)
        for search in (RegionSearch(region, closeness, rng) for region in regions):
            if search.merits(best := search.refined(start))[0] > -1e-10:
                return best
    if closeness(best := _best(regions, pools, closeness, rng))[0] < -(_CLOSE**2):
        warn(
            f"No allowed inputs were found that give {aim.value:g}. The nearest prediction is "
            f"{aim.expression(goal.predicted(best))[0]:.6g}.",
            ModelWarning,
        )
    return best


def _front(
    goal: Goal, regions: list[Region], pools: list[Array], n: int, rng: np.random.Generator
) -> Array:
    """Each aim's own optimum, and then the optima of Chebyshev's scalarisation between them."""
    n_aims, spread = len(goal.aims), goal.merits(np.vstack(pools)).std(axis=0) + 1e-300

    def alone(weights: Array) -> Array:
        return _best(regions, pools, lambda cells: goal.merits(cells) / spread @ weights, rng, 1)

    with advancing("Optimising", n) as advance:
        rows = list(map(alone, np.eye(n_aims) + _TIE_BREAK))
        ends = goal.merits(np.vstack(rows))
        ranges = np.maximum(np.ptp(ends, axis=0), 1e-9 * spread)
        for shares in _even_shares(max(n, n_aims), n_aims)[n_aims:]:

            def score(cells: Array, start: Array = shares @ ends) -> Array:
                gains = (goal.merits(cells) - start) / ranges
                return gains.min(axis=1) + _TIE_BREAK * gains.sum(axis=1)

            rows.append(_best(regions, [np.vstack([pool, *rows]) for pool in pools], score, rng, 1))
            advance(1)
    merits = np.round(goal.merits(cells := np.vstack(rows)) / spread, 4)
    kept = np.flatnonzero(is_on_front(merits))[:n]
    return cells[kept[np.argsort(-merits[kept, 0], kind="stable")]]


def _even_shares(n: int, n_aims: int) -> Array:
    """The corners of the simplex, and then the points farthest from those before."""
    if n_aims == 2:
        return np.c_[(shares := np.r_[1, 0, np.linspace(0, 1, n)[1:-1]]), 1 - shares]
    pool, chosen = np.random.default_rng(0).dirichlet(np.ones(n_aims), 1000), np.eye(n_aims)
    while len(chosen) < n:
        chosen = np.vstack([chosen, pool[np.argmax(cdist(pool, chosen).min(axis=1))]])
    return chosen
