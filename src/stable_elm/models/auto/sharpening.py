"""A last turn of a classifier's kernel, on the loss that its probabilities will be judged by."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.optimize import minimize

from stable_elm._numerics.arrays import Array
from stable_elm._numerics.paired_test import choose
from stable_elm._runtime.threads import map_threads, own_threads
from stable_elm.models.auto.criteria import EvidenceBlock, log_loss
from stable_elm.models.auto.search import ScaleSearch

_N_STEPS = 6
_LARGEST_MOVE = 3.0
_MARGIN = 0.92  # the same rows tune and judge, so chance is no bar: the gain must be large


def sharpened(
    search: ScaleSearch, theta: Array, start: Array, blocks: list[EvidenceBlock]
) -> Array:
    """Classes that hardly overlap want a narrower kernel than their squared error asks for.

    The log loss rests on a few hard rows, so it gets six numbers only, and must gain clearly.
    """
    search, moves = replace(search, criterion=log_loss), search.broad_directions(theta)
    size, losses = sum(len(block.Y) for block in blocks) / 100, {}

    def objective(amounts: Array) -> tuple[float, Array]:
        moved = theta + amounts @ moves
        values, gradients = zip(
            *map_threads(lambda b: search.misfit(moved, b), blocks), strict=True
        )
        penalty, by_penalty = search.penalty(moved, start)
        losses[amounts.tobytes()] = values
        return (sum(values) + penalty) / size, moves @ sum(gradients, by_penalty) / size

    options: Any = {"maxiter": _N_STEPS, "maxfun": _N_STEPS + 2}
    none, bounds = np.zeros(len(moves)), [(-_LARGEST_MOVE, _LARGEST_MOVE)] * len(moves)
    with own_threads():
        best = minimize(objective, none, jac=True, bounds=bounds, options=options).x
    tried = [np.array(losses[amounts.tobytes()]) for amounts in (none, best)]
    thetas, counts = [theta, theta + best @ moves], np.ones(len(blocks))
    return choose(thetas, tried, counts, margin=_MARGIN, standard_errors=0)
