"""A fitted plant model, with the means to score it on samples that it did not learn."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from stable_elm._numerics.arrays import Array
from stable_elm._runtime.values import cached_property
from stable_elm._runtime.warnings import warn
from stable_elm.narx.bands import Sampled, calibrated
from stable_elm.narx.held_out import Folds
from stable_elm.narx.state import PlantState
from stable_elm.narx.usual import UsualErrors

Note = tuple[str, type[UserWarning]]
_FEWEST_SWINGS = 20


@dataclass(frozen=True)
class Trial:
    state: PlantState
    folds: Folds | None  # None where the records are too short to hold any out
    members: list[Callable[[int], PlantState]]  # each gives a model that did not learn a fold
    doubt: Array | float = 0.0  # the error, per output, that held-out samples cannot show
    notes: tuple[Note, ...] = ()  # to be said only if this model is the one chosen

    def errors(self, horizon: int | None) -> Array:
        """A model made from the median of several answers for that median's errors."""
        assert self.folds is not None
        each = [
            self.folds.errors(lambda fold, own=own: own(fold).runner(horizon))  # type: ignore[misc]
            for own in self.members
        ]
        return np.median(each, axis=0)

    @cached_property
    def free_run_errors(self) -> Array:
        return self.errors(None)

    def score(self, horizon: int | None) -> float:
        assert self.folds is not None
        if horizon:
            return self.folds.relative(self.errors(horizon))
        return self.folds.relative(np.hypot(self.free_run_errors, self.doubt))

    def accepted(self) -> PlantState:
        for note in self.notes:
            warn(*note)
        if self.folds is None:
            return self.state
        assert isinstance(self.state, Sampled)
        state = calibrated(self.state, self.folds, self.free_run_errors, self.doubt)
        return replace(state, usual=self._usual())

    def _usual(self) -> UsualErrors:
        """A free run shows a drift best, unless its errors wander as an integrator's do."""
        free = UsualErrors.of(self.free_run_errors, True)
        n_swings = len(self.free_run_errors) / free.correlation_time.max()
        if self.state.channels.n_inputs and n_swings >= _FEWEST_SWINGS:
            return free
        return UsualErrors.of(self.errors(1), False)
