"""Pareto fronts, of merits that are all to be raised."""

from itertools import product

import numpy as np

from stable_elm._numerics.arrays import Array

_MOST_BOXES = 400


def is_on_front(merits: Array) -> Array:
    """Whether no other row is as good in every aim. Of equal rows, the first counts."""
    flags = np.zeros(len(merits), bool)
    waiting = np.argsort(-merits.sum(axis=1), kind="stable")
    while len(waiting):
        flags[waiting[0]] = True
        waiting = waiting[1:][(merits[waiting[1:]] > merits[waiting[0]]).any(axis=1)]
    return flags


def open_boxes(front: Array, reference: Array) -> tuple[Array, Array]:
    """The lower and upper corners of boxes that tile what is above ``reference`` and not dominated.

    The front's coordinates cut all aims but the last into a grid, which is coarser for many aims.
    """
    n_aims, edges = len(reference), []
    front = front[(front > reference).all(axis=1)]
    for j in range(n_aims - 1):
        cuts = np.unique(front[:, j])[::-1]
        cuts = cuts[:: max(-(-len(cuts) // int(_MOST_BOXES ** (1 / (n_aims - 1)) - 1)), 1)][::-1]
        edges.append(list(zip([reference[j], *cuts], [*cuts, np.inf], strict=True)))
    sides = np.array(list(product(*edges))).reshape(-1 if edges else 1, n_aims - 1, 2)
    covers = (front[None, :, :-1] > sides[:, None, :, 0]).all(axis=2)
    floor = np.where(covers, front[:, -1], -np.inf).max(axis=1, initial=reference[-1])
    return np.c_[sides[:, :, 0], floor], np.c_[sides[:, :, 1], np.full(len(floor), np.inf)]
