"""A read-out that keeps learning. Updates are cheap; solving waits until a result is needed.

Every answer is a function of the batches alone. Results are cached, and a cached one may save
later work, but the work that it saves would have given the same bits.
"""

from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Self

import numpy as np

from stable_elm._core.arrays import Array, Rows, slices
from stable_elm._core.sampling import thinned
from stable_elm._readouts.batch import Batch
from stable_elm._readouts.calibration import WINDOW, HeldOut
from stable_elm._readouts.dense import DensePosterior
from stable_elm._readouts.linear import LinearPosterior
from stable_elm._readouts.local import LocalExperts
from stable_elm._readouts.memory import Accumulated, KernelRows, Memory
from stable_elm._readouts.posterior import Posterior

_GROWTH_BEFORE_REFRESH = 1.25
_FADE_BEFORE_REFRESH = 0.5
_SCORED_AT_ONCE = 1000


@dataclass(frozen=True)
class Streak:
    """Single rows, one after another, that update a factorisation instead of making a new one."""

    n_rows: int
    fade: float
    weight: float  # of all that is learned
    first_weight: float

    @classmethod
    def at(cls, memory: Memory) -> Self:
        return cls(0, 1.0, memory.weight, memory.weight)

    def after(self, batch: Batch) -> Self:
        weight = self.weight * batch.fade + batch.summary.weight
        return type(self)(self.n_rows + 1, self.fade * batch.fade, weight, self.first_weight)


@dataclass(frozen=True)
class Learner:
    """Immutable: learning returns a new value, so a refused batch cannot damage a model."""

    memory: Memory
    scored: HeldOut | None = None  # rows that are no longer held
    unscored: Rows | None = None  # the latest rows, scored anew at each factorisation
    is_closed: bool = False  # whether their present scores are final, so that they can be let go
    local: LocalExperts | None = None
    streak: Streak | None = None
    # What the results rest on. With none of these, they come from a factorisation of `memory`.
    start: "Learner | None" = None  # as it was when the streak began
    earlier: Posterior | None = None  # a solution that lacks only the backlog
    backlog: tuple[tuple[Rows, float], ...] = ()  # single rows, each with its forgetting factor
    calibration: HeldOut | None = None

    @cached_property
    def posterior(self) -> Posterior:
        if self.backlog and self.start and not self.start.posterior.is_updatable:
            return self.memory.solve(self.unscored)
        posterior = self.earlier or (
            self.start.posterior if self.start else self.memory.solve(self.unscored)
        )
        for row, fade in self.backlog:
            posterior = posterior.updated(row, fade)
        return posterior

    @cached_property
    def held_out(self) -> HeldOut:
        if self.calibration is not None:
            return self.calibration
        if isinstance(self.memory, KernelRows):
            assert isinstance(self.posterior, DensePosterior)
            return self.posterior.held_out()
        if self.start is not None:
            return self.start.held_out
        parts = [] if self.scored is None else [self.scored]
        if self.unscored is not None:
            parts += self._scores(self.unscored.merged())
        return reduce(HeldOut.followed_by, parts)

    def _scores(self, rows: Rows) -> list[HeldOut]:
        posterior, memory = self.posterior, self.memory
        assert isinstance(posterior, LinearPosterior) and isinstance(memory, Accumulated)
        assert memory.tally is not None
        singles, parts = memory.tally.single_weights(rows), []
        for part in slices(len(rows), _SCORED_AT_ONCE):
            fresh = posterior.held_out(rows[part], singles[part])
            parts.append(
                self.local.corrected_held_out(fresh, rows.X[part]) if self.local else fresh
            )
        return parts

    @property
    def known_targets(self) -> Array:
        """(n, t): those of the latest rows."""
        held = self.memory.rows if isinstance(self.memory, KernelRows) else self.unscored
        parts = [self.scored.targets] if self.scored else []
        return np.concatenate(parts + ([] if held is None else [held.Y]))

    def closed(self) -> Self:
        """Solved, with the latest rows' scores made final."""
        memory, tuning = self.memory, self.posterior.tuning
        if tuning.is_raised and isinstance(memory, Accumulated):
            memory = replace(memory, prior=replace(memory.prior, least_penalty=tuning.penalty))
        streak = self.streak or Streak.at(memory)
        return replace(
            self,
            memory=memory,
            is_closed=True,
            streak=streak,
            start=None,
            earlier=self.posterior,
            backlog=(),
        )

    def settled(self) -> Self:
        """The same learner with no work put off, as a model file holds it."""
        learner = replace(self, start=None, earlier=self.posterior, backlog=())
        if isinstance(self.memory, KernelRows):
            return learner
        learner = replace(learner, calibration=self.held_out)
        return replace(learner, scored=self.held_out, unscored=None) if self.is_closed else learner

    def absorb(self, batch: Batch) -> Self:
        memory = self.memory.absorb(batch)
        learner = type(self)(memory, local=self.local and self.local.faded(batch.fade))
        if not isinstance(memory, KernelRows):
            scored, unscored = self._window(batch)
            learner = replace(learner, scored=scored, unscored=unscored)
        if len(batch) > 1:
            return learner
        streak = self.streak and self.streak.after(batch)
        if not (streak and self._may_update(streak, memory, batch.sample)):
            return replace(learner, streak=Streak.at(memory))
        earlier, backlog = self.earlier, self.backlog
        if "posterior" in vars(self):
            earlier, backlog = self.posterior, ()
        backlog += ((batch.sample, batch.forgetting),)
        start = self.start or self
        return replace(learner, streak=streak, start=start, earlier=earlier, backlog=backlog)

    def _may_update(self, streak: Streak, memory: Memory, row: Rows) -> bool:
        """Refreshing at these points costs O(width²) a row on average, and stops any drift."""
        return (
            type(memory) is type(self.memory)
            and streak.weight <= _GROWTH_BEFORE_REFRESH * streak.first_weight
            and streak.fade >= _FADE_BEFORE_REFRESH
            and streak.n_rows <= self.memory.most_updates(row)
        )

    def _window(self, batch: Batch) -> tuple[HeldOut | None, Rows]:
        """The scores and the rows that calibrate the model once it has learned ``batch``."""
        scored, unscored = self.scored, self.unscored
        if isinstance(self.memory, KernelRows):
            unscored = self.memory.rows
        elif self.is_closed:
            scored, unscored = self.held_out, None
        is_in_order = batch.forgetting != 1 and len(batch) > 1
        fresh = batch.gather(WINDOW) if is_in_order else thinned(batch.sample, WINDOW)
        if unscored is not None:
            fresh = unscored.faded(batch.fade).joined(fresh)
            fresh = (fresh.merged() if len(batch) > 1 else fresh)[-WINDOW:]
        return (scored.faded(batch.fade) if scored and len(fresh) < WINDOW else None), fresh

    def widened(self, n_targets: int) -> Self:
        """With all-zero history for classes that have just appeared."""
        scored, unscored = (self.held_out, None) if self.is_closed else (self.scored, self.unscored)
        return type(self)(
            self.memory.widened(n_targets),
            scored and scored.widened(n_targets),
            None if unscored is None else unscored.widened(n_targets),
            local=self.local and self.local.widened(n_targets),
        )
