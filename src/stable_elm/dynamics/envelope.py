"""The range that a model was identified on, and what is said when a run leaves it."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from stable_elm._numerics.arrays import Array
from stable_elm._runtime.warnings import ExtrapolationWarning, warn
from stable_elm.data.domain.domain import Domain


@dataclass(frozen=True)
class Envelope(Domain):
    """A plant's domain, by channel with the outputs first, and the limits of its runs."""

    margin: float = 0.1
    labels: tuple[str, ...] = field(kw_only=True)
    held_within: float = 10.0  # sampled trajectories go no further
    diverged: float = 1e4

    def widened(self, n_outputs: int, margin: float) -> Self:
        low, high = (
            np.append(wide[:n_outputs], edge[n_outputs:])
            for wide, edge in zip(self.limits(margin), (self.low, self.high), strict=True)
        )
        return replace(self, low=low, high=high)

    def held(self, y: Array) -> Array:
        low, high = (limit[: y.shape[-1]] for limit in self.limits(self.held_within))
        return np.fmin(np.fmax(y, low), high)

    def holds(self, y: Array) -> Array:
        return self.held(y) == y

    def check(
        self, signals: Array, n_outputs: int, first_step: int = 0, warns: bool = True
    ) -> bool:
        """Raise if the outputs diverge. Say whether any channel leaves the range, and warn."""
        left = self._first_beyond(signals, self.margin)
        if left is None:
            return False
        step, channel = left
        leaving = (
            f"{self.labels[channel]!r} leaves its training range [{self.low[channel]:.4g}, "
            f"{self.high[channel]:.4g}] at step {first_step + step}"
        )
        if diverged := self._first_beyond(signals[:, :n_outputs], self.diverged):
            raise ValueError(
                f"The simulation diverges at step {first_step + diverged[0]}; {leaving}. The model "
                "is unstable here: identify it on data that cover this region, or with another "
                "structure."
            )
        if warns:
            warn(f"{leaving}; from there the simulation extrapolates.", ExtrapolationWarning)
        return True

    def _first_beyond(self, signals: Array, margin: float) -> tuple[int, int] | None:
        low, high = (limit[: signals.shape[1]] for limit in self.limits(margin))
        beyond = np.argwhere(~((low <= signals) & (signals <= high)))  # NaN counts as beyond
        return (int(beyond[0, 0]), int(beyond[0, 1])) if len(beyond) else None
