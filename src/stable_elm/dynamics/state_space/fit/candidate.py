"""A system on its way through the search, with its prior and the evidence for it."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from stable_elm._numerics.arrays import Array
from stable_elm.dynamics.records.autocorrelation import correlation_time
from stable_elm.dynamics.state_space.shooting import (
    MultipleShooting,
    NormalEquations,
    Signals,
    SystemPrior,
    refined,
)

_LEAST_ERROR = 1e-7
_COST_OF_A_STATE, _COST_OF_A_DIRECTION = 0.1, 0.15
_STEPS_PER_WEIGHTING = 15


@dataclass(frozen=True)
class Candidate:
    """Simulation errors last for many samples, so n of them count as n / ``memory``."""

    shots: MultipleShooting
    centre: Array
    widths: Array  # of each parameter's prior; 0 holds it fixed
    least_memory: float = 1.0
    memory: float = 1.0
    error: Array = field(default_factory=lambda: np.ones(1))  # RMSE per output
    weights: Array = field(default_factory=lambda: np.zeros(1))  # 1 / (error √memory), at its best
    score: float = np.inf

    @property
    def integrates(self) -> bool:
        return bool(self.widths[0] == 0)

    @property
    def complexity_penalty(self) -> float:
        """What its states and directions must save, in the log of the error."""
        system = self.shots.system
        return _COST_OF_A_STATE * system.n_states + _COST_OF_A_DIRECTION * len(system.Z)

    def prior(self, strength: float = 1.0) -> SystemPrior:
        is_free = self.widths > 0
        precision = np.where(is_free, strength, 0) / np.where(is_free, self.widths, 1) ** 2
        return SystemPrior(self.centre, np.diag(precision), is_free, 1 / strength)

    def weighted(self, signals: Signals) -> Signals:
        return signals.weighted(self.weights)

    def on(self, segments: list[slice], signals: Signals) -> Self:
        return replace(self, shots=self.shots.moved_to(segments, self.weighted(signals)))

    def improved(self, signals: Signals, n_steps: int, strength: float = 1.0) -> Self:
        """The weights follow the error as it falls, and so the prior weakens."""
        candidate = self._measured(signals)
        for done in range(0, n_steps, _STEPS_PER_WEIGHTING):
            steps, before = min(n_steps - done, _STEPS_PER_WEIGHTING), candidate.error
            if not np.isfinite(before).all():
                break
            shots = refined(
                candidate.shots, candidate.weighted(signals), candidate.prior(strength), steps
            )
            candidate = replace(candidate, shots=shots)._measured(signals)
            if np.allclose(candidate.error, before, rtol=1e-3, atol=0):
                break
        return candidate._scored(signals)

    def _measured(self, signals: Signals) -> Self:
        with np.errstate(all="ignore"):
            counts = self.shots.of_segments(signals.weights) > 0
            errors = np.vstack(self.shots.errors(signals)) * counts
            error = np.maximum(np.sqrt(np.sum(errors**2, 0) / counts.sum(0)), _LEAST_ERROR)
        if not np.isfinite(error).all():
            return replace(self, error=np.full(len(error), np.inf))
        memory = max(correlation_time(errors), self.least_memory)
        # Longer segments begin with a larger error, and a prior to match would undo the fit.
        weights = np.maximum(self.weights, 1 / (error * np.sqrt(memory)))
        return replace(self, error=error, memory=memory, weights=weights)

    def _scored(self, signals: Signals) -> Self:
        """Akaike's estimate of the log of the error on new data."""
        if not np.isfinite(self.error).all():
            return replace(self, score=np.inf)
        n_samples = np.count_nonzero(self.shots.of_segments(signals.weights)) / self.memory
        with np.errstate(all="ignore"):
            try:
                size = NormalEquations(
                    self.shots, self.weighted(signals), self.prior()
                ).n_effective()
            except np.linalg.LinAlgError:
                size = np.nan
        size = size if 0 <= size <= len(self.widths) else len(self.widths)
        return replace(
            self,
            score=float(np.log(self.error).mean() + size / n_samples) + self.complexity_penalty,
        )
