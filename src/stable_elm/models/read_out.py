"""A read-out that keeps learning. Updates are cheap; solving waits until a result is needed.

A batch is merged into the training state at once, but a new factorisation costs width³. So it is
put off until the next prediction, and a few rows update the old one instead, at width² each. After
a streak of such updates the penalty is out of date, and the state is solved afresh.

Every answer is a function of the batches alone, whichever results were asked for between them.
"""

from dataclasses import dataclass, replace
from functools import reduce
from typing import TYPE_CHECKING, Any, Self

from stable_elm._numerics.arrays import Array, Rows, slices
from stable_elm._numerics.ops import NUMPY
from stable_elm._numerics.sampling import subsample
from stable_elm._runtime.values import cached_property
from stable_elm.data.batch import Batch
from stable_elm.models.calibration.held_out import WINDOW, HeldOut
from stable_elm.models.solvers.dense import DensePosterior
from stable_elm.models.solvers.ensemble import MOST_RUNS, Ensemble, Members
from stable_elm.models.solvers.linear import LinearPosterior
from stable_elm.models.solvers.posterior import Posterior
from stable_elm.models.solvers.training_state import FEW_ROWS, MomentState, RowState, TrainingState
from stable_elm.models.terms.base import Term
from stable_elm.models.terms.input_noise import InputNoise

if TYPE_CHECKING:
    from stable_elm.data.targets import Labels
import numpy as np

from stable_elm.data.sources import InMemory

# Updates hold the penalty, so it is chosen again once the rows have grown or faded by these.
_GROWTH_BEFORE_REFRESH = 1.25
_FADE_BEFORE_REFRESH = 0.5
_SCORED_AT_ONCE = 1000
_N_FOLDS = 5
_COSTLY_WIDTH = 1000  # below this, only single rows are worth an update


class Updates:
    """Small batches, each with the fade of all before it, to be applied in turn to one solution.

    The result is the same whenever it is asked for. Batches that have been applied are let go.
    """

    def __init__(
        self, reached: Posterior | None = None, waiting: tuple[tuple[Any, float], ...] = ()
    ) -> None:
        self._progress = reached, waiting  # one assignment, so that threads may share it

    def followed_by(self, news: Any, fade: float) -> "Updates":
        reached, waiting = self._progress
        return Updates(reached, (*waiting, (news, fade)))

    def applied_to(self, start: Posterior) -> Posterior:
        reached, waiting = self._progress
        posterior = reached or start
        for news, fade in waiting:
            posterior = posterior.updated(news, fade)
        self._progress = posterior, ()
        return posterior


@dataclass(frozen=True)
class Streak:
    """Small batches, one after another, that update a factorisation instead of making a new one."""

    n_batches: int
    fade: float
    weight: float  # of all that is learned
    first_weight: float

    @classmethod
    def at(cls, state: TrainingState) -> Self:
        return cls(0, 1.0, state.weight, state.weight)

    def after(self, batch: Batch) -> Self:
        weight = self.weight * batch.fade + batch.summary.weight
        return type(self)(self.n_batches + 1, self.fade * batch.fade, weight, self.first_weight)


@dataclass(frozen=True)
class ReadOut:
    """Immutable: learning returns a new value, so a refused batch cannot damage a model."""

    state: TrainingState
    scored: HeldOut | None = None  # rows that are no longer held
    unscored: Rows | None = None  # the latest rows, scored anew at each factorisation
    is_closed: bool = False  # whether their present scores are final, so that they can be let go
    streak: Streak | None = None
    # What the results rest on. With none of these, they come from a factorisation of `state`.
    solution: Posterior | None = None
    calibration: HeldOut | None = None
    start: "ReadOut | None" = None  # as it was before the updates
    updates: Updates | None = None

    ensemble: Members | None = None  # which answers in the posterior's place while runs are few
    terms: tuple[Term, ...] = ()  # here, since every held-out score must pass through them
    noise_level: InputNoise | None = None
    by_group: HeldOut | None = None  # the calibration for new groups, which later rows leave alone

    @cached_property
    def base(self) -> Posterior:
        """What the terms are added to."""
        rows = getattr(self.state, "rows", None)
        return self.ensemble.solve(rows) if self.ensemble and rows else self.posterior

    def refined(self, held_out: HeldOut, X: Array) -> HeldOut:
        """The posterior's held-out predictions of ``X``, as the whole read-out makes them."""
        for term in self.terms:
            held_out = term.held_out(held_out, X)
        return self.with_variance_factor(held_out, X)

    def with_variance_factor(self, held_out: HeldOut, X: Array) -> HeldOut:
        if self.noise_level is None:
            return held_out
        variance_factor = self.noise_level.variance_factor(
            NUMPY, X, held_out.means, held_out.variance[:, None]
        )
        return replace(held_out, variance_factor=variance_factor[:, 0])

    @cached_property
    def posterior(self) -> Posterior:
        if self.start and self.updates and self.start.posterior.is_updatable:
            return self.updates.applied_to(self.start.posterior)
        return self.solution or self.state.solve(self.unscored)

    @cached_property
    def held_out(self) -> HeldOut:
        if known := self.by_group or self.calibration:
            return known
        if isinstance(self.state, RowState):
            assert isinstance(self.base, DensePosterior | Ensemble)
            return self.refined(self.base.held_out(), self.base.rows.X)
        if self.start is not None:
            return self.start.held_out
        parts = [] if self.scored is None else [self.scored]
        if self.unscored is not None:
            parts += self._scores(self.unscored.merged())
        return reduce(HeldOut.followed_by, parts)

    def _scores(self, rows: Rows) -> list[HeldOut]:
        posterior, state = self.posterior, self.state
        assert isinstance(posterior, LinearPosterior) and isinstance(state, MomentState)
        assert state.sketch is not None
        singles = state.sketch.single_weights(rows)
        # A few rows among many have hardly swayed the fit.
        if state.hides_its_errors and 2 * len(rows) > state.n_distinct >= _N_FOLDS:
            return [_cross_validated(state, rows, posterior.held_out(rows, singles))]
        return [
            self.refined(posterior.held_out(rows[part], singles[part]), rows.X[part])
            for part in slices(len(rows), _SCORED_AT_ONCE)
        ]

    def finalise_scores(self) -> Self:
        """Solved, with the latest rows' scores made final."""
        state, tuning = self.state, self.posterior.tuning
        if tuning.is_raised and isinstance(state, MomentState):
            state = replace(state, prior=replace(state.prior, least_penalty=tuning.penalty))
        streak = self.streak or Streak.at(state)
        return replace(
            self,
            state=state,
            is_closed=True,
            streak=streak,
            solution=self.posterior,
            start=None,
            updates=None,
        )

    def force_solve(self) -> Self:
        """The same read-out with no work put off."""
        read_out = replace(self, solution=self.posterior, start=None, updates=None)
        if isinstance(self.state, RowState):
            return read_out
        read_out = replace(read_out, calibration=self.held_out)
        return (
            replace(read_out, scored=self.held_out, unscored=None) if self.is_closed else read_out
        )

    def for_saving(self, steps: Array) -> Self:
        """As a model file holds it: with no row, and no exact target, that it can do without.

        Held-out predictions of real targets are rounded to ``steps``, with their errors kept.
        """
        read_out, state = self.force_solve(), self.state
        if isinstance(state, RowState):
            return read_out
        assert state.sketch is not None
        held_out = self.held_out.rounded(steps) if len(steps) else self.held_out
        return replace(
            read_out,
            state=replace(state, sketch=state.sketch.concealed()),
            calibration=held_out,
            scored=held_out,
            by_group=self.by_group and held_out,
            unscored=None,
            is_closed=True,
        )

    def learn(self, batch: Batch) -> Self:
        terms = tuple(term.learn(batch) for term in self.terms)
        for term in terms:
            batch = batch.less(term.offset) if term.offset else batch
        state, fade = self.state.learn(batch), batch.fade
        is_few = isinstance(state, RowState) and state.width <= MOST_RUNS and fade == 1
        scored, unscored = (None, None) if isinstance(state, RowState) else self._window(batch)
        streak, start, updates = None, None, None
        if len(batch) == 1 or (state.width >= _COSTLY_WIDTH and len(batch) <= FEW_ROWS):
            streak = self.streak and self.streak.after(batch)
            if streak and self._may_update(streak, state):
                start = self.start or self
                updates = (self.updates or Updates()).followed_by(state.news, batch.fade)
            else:
                streak = Streak.at(state)
        return type(self)(
            state,
            scored,
            unscored,
            ensemble=self.ensemble if is_few else None,
            terms=terms,
            streak=streak,
            start=start,
            updates=updates,
            noise_level=self.noise_level and self.noise_level.faded(fade),
            by_group=self.by_group,
        )

    def _may_update(self, streak: Streak, state: TrainingState) -> bool:
        """Refreshing at these points costs O(width²) a row on average, and stops any drift."""
        return (
            state.news is not None
            and type(state) is type(self.state)
            and streak.weight <= _GROWTH_BEFORE_REFRESH * streak.first_weight
            and streak.fade >= _FADE_BEFORE_REFRESH
            and streak.n_batches <= state.most_updates
        )

    def _window(self, batch: Batch) -> tuple[HeldOut | None, Rows]:
        """The scores and the rows that calibrate the model once it has learned ``batch``."""
        scored, unscored = self.scored, self.unscored
        if isinstance(self.state, RowState):
            unscored = self.state.rows
        elif self.is_closed:
            scored, unscored = self.held_out.rounded(self.held_out.steps), None
        is_in_order = batch.forgetting != 1 and len(batch) > 1
        fresh = batch.gather(WINDOW) if is_in_order else subsample(batch.sample, WINDOW)
        if unscored is not None:
            fresh = unscored.faded(batch.fade).joined(fresh)
            fresh = fresh.merged() if len(batch) > FEW_ROWS else fresh
            fresh = fresh[-WINDOW:] if len(fresh) > WINDOW else fresh
        return (scored.faded(batch.fade) if scored and len(fresh) < WINDOW else None), fresh

    def with_classes(self, labels: "Labels") -> Self:
        """With all-zero history for classes that have just appeared."""
        n_targets = labels.width
        scored, unscored = (self.held_out, None) if self.is_closed else (self.scored, self.unscored)
        return type(self)(
            self.state.with_classes(n_targets),
            scored and scored.with_classes(n_targets),
            None if unscored is None else unscored.with_classes(n_targets),
            terms=tuple(term.with_classes(labels) for term in self.terms),
            by_group=self.by_group and self.by_group.with_classes(n_targets),
        )


def _cross_validated(state: MomentState, rows: Rows, left_out: HeldOut) -> HeldOut:
    """With the read-out solved again for each fold."""
    empty = MomentState(
        state.features, state.prior, state.block_size, state.dtype, state.keeps_root
    )
    folds = np.random.default_rng(0).permutation(len(rows)) % _N_FOLDS
    means, variance = np.empty(rows.Y.shape), np.empty((len(rows), 1))
    for is_out in (folds == k for k in np.unique(folds)):
        others = Batch.survey(InMemory(rows[~is_out]), len(rows), 1.0)
        posterior = empty.learn(others).solve(others.sample)
        means[is_out], variance[is_out] = posterior.mean_and_variance(NUMPY, rows.X[is_out])
    return replace(left_out, means=means, variance=variance[:, 0], weights=rows.weights)
