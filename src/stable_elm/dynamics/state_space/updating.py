"""Learning further samples: what is closed becomes a prior, and an open stretch is fitted again."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.linalg import null_space, orth

from stable_elm._numerics.arrays import Array
from stable_elm.dynamics.state_space.shooting import (
    MultipleShooting,
    NormalEquations,
    Signals,
    SystemPrior,
    first_state,
    refined,
)
from stable_elm.dynamics.state_space.system import System

LONGEST_OPEN = 500
_N_STEPS = 10


@dataclass(frozen=True)
class LaplacePosterior:
    """The closed samples' cost is (θ - centre)ᵀ precision (θ - centre)."""

    centre: Array
    precision: Array
    floor: Array  # the prior's precision, which is never forgotten; 0 holds a parameter fixed
    weight: Array  # of a new sample's errors
    open_weights: Array  # of the open samples' squared errors, as forgetting has left them

    def forgotten(self, share_kept: float) -> Self:
        precision = share_kept * self.precision + (1 - share_kept) * np.diag(self.floor)
        return replace(self, precision=precision, open_weights=share_kept * self.open_weights)

    def extended(self, is_learned: Array, forgetting: float) -> Self:
        ages = np.cumsum(is_learned[::-1])[::-1] - is_learned
        older = self.forgotten(forgetting ** int(is_learned.sum()))
        return replace(older, open_weights=np.r_[older.open_weights, is_learned * forgetting**ages])

    def _problem(
        self, system: System, u: Array, y: Array
    ) -> tuple[MultipleShooting, Signals, SystemPrior]:
        whole = slice(0, len(y))
        signals = Signals(u, y, np.sqrt(self.open_weights)[:, None] * self.weight, [whole])
        start = first_state(system, replace(signals, weights=0 * y + self.weight), whole)
        return (
            MultipleShooting(system, [whole], start[None]),
            signals,
            SystemPrior(self.centre, self.precision, self.floor > 0),
        )

    def fitted(self, system: System, u: Array, y: Array) -> System:
        """``u`` and ``y`` are the open samples."""
        shots, signals, prior = self._problem(system, u, y)
        prior = replace(prior, precision=self.precision + self._held_basis(system))
        return refined(shots, signals, prior, _N_STEPS).system

    def _held_basis(self, system: System) -> Array:
        """A change of basis costs nothing, and a large one would escape the quadratic cost."""
        changes = system.with_parameters(self.centre).changes_of_basis().T
        sizes = np.diag(self.precision)
        if (is_fixed := self.floor == 0).any():
            changes = changes @ null_space(changes[is_fixed])
        roots = np.sqrt(np.maximum(sizes, 0))[:, None]
        axes = roots * orth(roots * changes)
        return axes @ axes.T

    def closed(self, system: System, u: Array, y: Array) -> Self:
        """``system`` was fitted to the open samples."""
        emptied = replace(self, open_weights=np.empty(0))
        if not self.open_weights.any():
            return emptied
        shots, signals, prior = self._problem(system, u, y)
        with np.errstate(all="ignore"):
            equations = NormalEquations(
                refined(shots, signals, prior.frozen(), _N_STEPS), signals, prior
            )
        if not equations.is_finite:
            return emptied
        return replace(emptied, centre=system.parameters, precision=equations.information())
