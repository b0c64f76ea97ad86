"""E-ELM (Zhu, Qin, Suganthan and Huang, "Evolutionary Extreme Learning Machine").

Differential evolution moves a population of hidden layers. Each member θ meets a trial, which takes
each weight, with the chance CR, from a mutant of three others,

    θ₁ + F (θ₂ - θ₃)

The one with the lower validation error stays. Of a near tie, the one with the smaller ‖β‖ does.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from stable_elm._numerics.arrays import Array

POPULATION = 20
_STEP = 0.5  # F
_CROSSOVER = 0.8  # CR
_NEAR_TIE = 0.02  # of the error


class Fitness(NamedTuple):
    error: float
    norm: float  # ‖β‖

    def beats(self, other: "Fitness") -> bool:
        if abs(self.error - other.error) < _NEAR_TIE * other.error:
            return self.norm < other.norm
        return self.error < other.error


def evolved(
    first: Array, fitness_of: Callable[[Array], Fitness], n_steps: int, rng: np.random.Generator
) -> Array:
    """The best member's weights. ``first`` has the shape (members, inputs + 1, units)."""
    # Within the drawn range, units stay unsaturated and radial widths stay positive.
    low, high = first.min(axis=(0, 2))[:, None], first.max(axis=(0, 2))[:, None]
    members, fitness = first.copy(), list(map(fitness_of, first))
    for _ in range(n_steps):
        parents = members.copy()
        for i, parent in enumerate(parents):
            a, b, c = parents[rng.choice(np.delete(np.arange(len(parents)), i), 3, replace=False)]
            mutant = np.clip(a + _STEP * (b - c), low, high)
            trial = np.where(rng.random(parent.shape) < _CROSSOVER, mutant, parent)
            if (found := fitness_of(trial)).beats(fitness[i]):
                members[i], fitness[i] = trial, found
    return members[fitness.index(min(fitness))]
