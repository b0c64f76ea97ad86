"""The methods that every plant model shares."""

import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pyarrow as pa

from stable_elm._numerics.arrays import Array, read_only
from stable_elm._runtime.checks import check_flag, check_integer, check_number, make_rng
from stable_elm._runtime.estimator import Estimator, settings_of
from stable_elm._runtime.locks import lock_of
from stable_elm.dynamics.assessment import assessed
from stable_elm.dynamics.bands import N_TRAJECTORIES
from stable_elm.dynamics.equilibrium import equilibrium, mid_range
from stable_elm.dynamics.fitted import FittedPlant
from stable_elm.dynamics.forecasts import forecast
from stable_elm.dynamics.records.feedback import refuse_pure_feedback
from stable_elm.dynamics.records.prepare import REFUSE, SPLIT, GapPolicy, prepare, screened
from stable_elm.dynamics.records.record import (
    Channels,
    Record,
    longest,
    read_records,
    split_records,
)
from stable_elm.dynamics.records.splits import N_SETTLING
from stable_elm.dynamics.records.timing import check_sample_time, timing
from stable_elm.dynamics.records.wall_clock import on_the_wall
from stable_elm.dynamics.residual_tests import (
    FEWEST_TESTED,
    LEVEL,
    residual_tests,
)
from stable_elm.dynamics.responses import Responses, polynomial_table
from stable_elm.dynamics.seasonal.jumps import since_launch
from stable_elm.dynamics.simulate import FreeRun, check_initial, corrected
from stable_elm.dynamics.stepper import Stepper
from stable_elm.dynamics.trial import Trial
from stable_elm.io.frames import in_memory, table_of

_MOST_TRAJECTORIES, _MOST_STEPS = 10_000, 10_000_000


class Plant(Estimator):
    """Signals are arrays, series or data frames with one row per sample."""

    random_state: Any
    drop_outliers = True

    def _trial(self, channels: Channels, records: list[Record], forgetting: float) -> Trial:
        raise NotImplementedError

    def _seed(self) -> int:
        return int(make_rng(self.random_state).integers(2**31))

    def _check_drivable(self, channels: Channels, records: list[Record], fewest: int) -> None:
        name, n_samples = type(self).__name__, len(longest(records).y)
        if not channels.n_inputs:
            raise ValueError(
                f"{name} learns how inputs drive the outputs, and u is None. For a series with no "
                "inputs, call identify(None, y)."
            )
        if n_samples < fewest:
            raise ValueError(
                f"{name} needs a record of at least {fewest} samples, and the longest has "
                f"{n_samples}. Use NARX."
            )

    def _accept(self, trial: Trial, records: list[Record], **facts: Any) -> Self:
        plant = assessed(trial, records)
        self._fitted = replace(plant, settings=settings_of(self), **facts)
        return self

    def fit(self, u: Any, y: Any, *, time: Any = None) -> Self:
        """Identify the model.

        Parameters
        ----------
        u, y : signals of equal length, or lists of them for separate records
            ``u`` is None for a series with no inputs.
        time : time stamps, or a list of them, optional
            Checked for even spacing, as a pandas index is.
        """
        return self._started(u, y, time, 1.0)

    def _started(self, u: Any, y: Any, time: Any, forgetting: float) -> Self:
        channels, records = read_records(u, y, time)
        if self._gap_policy(records) == REFUSE:
            prepare(records, channels, REFUSE)
        return self._fit_records(channels, records, forgetting)

    def _fit_records(
        self, channels: Channels, records: list[Record], forgetting: float = 1.0
    ) -> Self:
        """As `fit`, but gaps that the model cannot have are bridged, or split the records."""
        check_flag("drop_outliers", self.drop_outliers)
        if self.drop_outliers:
            records = screened(records, channels, policy=self._gap_policy(records))
        if getattr(self, "season", None) and not channels.n_inputs:
            records = list(map(since_launch, records))
        if (policy := self._gap_policy(records)) == REFUSE:
            policy = replace(
                SPLIT, season=getattr(self, "season", None) or int(not channels.n_inputs)
            )
        return self._fit_prepared(channels, prepare(records, channels, policy), forgetting)

    def _fit_prepared(
        self, channels: Channels, records: list[Record], forgetting: float = 1.0
    ) -> Self:
        refuse_pure_feedback(longest(records), channels)
        return self._accept(self._trial(channels, records, forgetting), records)

    def _gap_policy(self, records: list[Record]) -> GapPolicy:
        """For a first fit."""
        return REFUSE

    def partial_fit(
        self,
        u: Any,
        y: Any,
        *,
        forgetting: float = 1.0,
        new_record: bool = False,
        time: Any = None,
        offset_only: bool = False,
    ) -> Self:
        """Learn further samples, which continue the last ones unless ``new_record`` is set.

        Each measured sample multiplies the weight of the earlier ones by ``forgetting``. With
        that, a plant at rest is neither learned nor forgotten. The first call chooses the
        structure, as ``fit`` does.

        Gaps and gross errors are dealt with as `identify` does. ``offset_only`` moves the level
        by the errors of a free run, with the filter of a stepper's ``correct``, and learns nothing
        else. NaN in y then means "not measured", as it does for a soft sensor.
        """
        check_number("forgetting", forgetting, "(0, 1]")
        check_flag("offset_only", offset_only)
        with lock_of(self):
            if not (offset_only or self.__sklearn_is_fitted__()):
                return self._started(u, y, time, forgetting)
            plant: FittedPlant = self._state
            self._refuse_changed_settings(plant.settings, ("drop_outliers",))
            for number, parts in enumerate(split_records(u, y, time)):
                batch = plant.channels.record(*parts), new_record or number > 0, forgetting
                if offset_only:
                    plant = corrected(plant, *batch)
                else:
                    plant = plant.continued(*batch, self.drop_outliers)
            self._fitted = plant
        return self

    def predict(self, u: Any, y: Any = None, horizon: int = 1) -> Array:
        """Predict each y[t] from the outputs measured up to t - ``horizon``.

        The result has one row per sample; the first ``n_initial_`` are the measured ones. A soft
        sensor uses no outputs, so this is its ``simulate``.
        """
        check_integer("horizon", horizon, 1)
        plant: FittedPlant = self._state
        if not plant.dynamics.reads_outputs:
            return self.simulate(u)
        if y is None:
            raise ValueError("predict needs the measured y. To run from u alone, call simulate.")
        (record,) = prepare([plant.channels.record(u, y)], plant.channels, REFUSE)
        check_sample_time(record.sample_time, plant.sample_time)
        check_initial(plant, len(record.y))
        steady, rows = on_the_wall(record, record.clock, plant.dynamics.period)
        predicted = plant.dynamics.ahead(steady.u, steady.y, horizon)[rows]
        plant.envelope.check(np.hstack([predicted, record.u]), plant.channels.n_outputs)
        return plant.channels.shaped(plant.floored(predicted))

    def simulate(self, u: Any, y_initial: Any = None, *, n_steps: int | None = None) -> Array:
        """Run free: return ``len(u)`` outputs, of which the first are ``y_initial``.

        Without ``y_initial``, and always for a soft sensor, the plant starts from rest at its
        first input. A model with no inputs takes ``u=None`` and ``n_steps``, the total length.
        Leaving the training range gives a warning, and diverging a ValueError; both name the step.
        """
        return self._state.channels.shaped(self._free_run(u, y_initial, n_steps).checked())

    def simulate_interval(
        self,
        u: Any,
        y_initial: Any = None,
        coverage: float = 0.95,
        *,
        n_steps: int | None = None,
        n_trajectories: int = N_TRAJECTORIES,
    ) -> tuple[Array, Array]:
        """Return the lower and upper edges of a band round ``simulate``'s result.

        The band is scaled to held-out errors, and its coverage is approximate. It comes from
        ``n_trajectories`` sampled runs, except for a soft sensor or a seasonal model.
        """
        check_number("coverage", coverage, "(0, 1)")
        check_integer("n_trajectories", n_trajectories, 2, most=_MOST_TRAJECTORIES)
        (run := self._free_run(u, y_initial, n_steps)).checked()
        lower, upper = map(self._state.channels.shaped, run.band(coverage, n_trajectories))
        return lower, upper

    def _free_run(self, u: Any, y_initial: Any, n_steps: int | None) -> FreeRun:
        plant: FittedPlant = self._state
        u = in_memory(u)
        if (u is None) == (n_steps is None):
            raise ValueError("Give either u or, for a model with no inputs, n_steps.")
        if n_steps is not None:
            check_integer("n_steps", n_steps, 1, most=_MOST_STEPS)
        inputs = plant.channels.inputs(u, n_steps or 0)
        check_sample_time(timing(None, u).sample_time, plant.sample_time)
        if y_initial is None or not plant.dynamics.reads_outputs:
            return FreeRun.of(plant, inputs, None)
        if len(initial := plant.channels.outputs(y_initial, "y_initial", False)) > len(inputs):
            raise ValueError(
                f"y_initial has {len(initial)} samples, more than the {len(inputs)} to simulate."
            )
        return FreeRun.of(plant, inputs, initial)

    def forecast(self, horizon: int, u: Any = None, coverage: float = 0.95) -> pa.Table:
        """Continue the record that was last learned, for ``horizon`` samples.

        ``u`` holds the inputs at those samples, if the model has any. The columns are ``time``,
        ``prediction``, ``lower`` and ``upper``; with several outputs, the last three come for each,
        after its name. ``time`` goes on from the record's stamps, or from its row numbers.
        """
        return forecast(self._state, horizon, u, coverage)

    def start(self, u_past: Any, y_past: Any = None) -> Stepper:
        """Return a stepper whose ``step(u)`` continues these samples, for a control loop.

        Without ``y_past``, the plant starts from rest at the first of ``u_past``.
        """
        plant: FittedPlant = self._state
        if y_past is None or not plant.dynamics.reads_outputs:
            if (u_past := in_memory(u_past)) is None:
                raise ValueError("Give u_past, or for a model with no inputs y_past.")
            check_sample_time(timing(None, u_past).sample_time, plant.sample_time)
            return Stepper._after(copy.copy(self), plant.channels.inputs(u_past, 0), None)
        (past,) = prepare([plant.channels.record(u_past, y_past)], plant.channels, REFUSE)
        check_initial(plant, len(past.y))
        return Stepper._after(copy.copy(self), past.u, past.y)

    def responses(self, u0: Any = None, coverage: float = 0.95) -> pa.Table:
        """Return the response to a small step at the input ``u0``, for each output and input.

        The columns are ``output``, ``input``, ``gain``, its interval ``lower`` and ``upper``,
        ``time_constant`` and ``dead_time``, and their intervals, such as ``dead_time_lower``. The
        two times are of the first-order lag nearest to the
        response, in the units of ``sample_time_``, or else in samples. For an integrator the gain
        is the output's rate, and the time constant is infinite. ``u0`` defaults to the mean input.
        """
        check_number("coverage", coverage, "(0, 1)")
        plant: FittedPlant = self._state
        if not plant.channels.n_inputs:
            raise ValueError("This model has no inputs to respond to.")
        point = None if u0 is None else plant.channels.one_input(u0)
        return Responses.of(plant, point).table(plant, coverage)

    def check(self, u: Any, y: Any) -> pa.Table:
        """Test whether the one-step errors on a record hold anything that the model misses.

        The columns are ``test``, ``output``, ``input``, ``p_value`` and ``passed``, which is a
        p-value above 0.01. The tests are "whiteness" (of the errors), "independence" (from each
        input's past) and "linearity" (no sign of a curve that the model lacks).
        """
        plant: FittedPlant = self._state
        record = plant.channels.record(u, y)
        if plant.dynamics.reads_outputs:
            record = longest(prepare([record], plant.channels, SPLIT))
        check_initial(plant, len(record.y))
        predicted = self.predict(record.u if plant.channels.n_inputs else None, record.y)
        errors = plant.dynamics.comparable(record.y) - plant.dynamics.comparable(
            predicted.reshape(record.y.shape)
        )
        is_known = ~np.isnan(errors + record.u.sum(axis=1, keepdims=True)).any(axis=1)
        at = np.flatnonzero(is_known)[np.flatnonzero(is_known) >= plant.n_initial]
        at = at[min(N_SETTLING, len(at) // 10) :]  # a filter's first errors are larger
        if len(at) < FEWEST_TESTED:
            raise ValueError(f"check needs {FEWEST_TESTED} samples after the first; got {len(at)}.")
        tests = residual_tests(record.u[at], record.y[at], errors[at], plant.channels)
        return table_of([test._asdict() | {"passed": test.p_value > LEVEL} for test in tests])

    def linearize(self, u0: Any = (), dt: float | None = None) -> Any:
        """Return a discrete ``scipy.signal.StateSpace`` about the equilibrium for the input ``u0``.

        It relates deviations from ``u0`` to deviations from the output there, which is its
        attribute ``y0``. Of several equilibria it takes the one that a run from mid-range settles
        in. With none it raises a ValueError. Without ``u0`` this is `to_dlti`, for a linear model.
        ``dt`` defaults to ``sample_time_``, or 1.
        """
        plant: FittedPlant = self._state
        if isinstance(u0, tuple) and not u0 and plant.channels.n_inputs:
            return self.to_dlti(dt)
        rest = equilibrium(plant, plant.channels.one_input(u0))
        system = self._as_system(plant.dynamics.matrices(rest.x, rest.u), dt)
        system.y0 = plant.channels.shaped(rest.y[None])[0]
        return system

    def to_dlti(self, dt: float | None = None) -> Any:
        """Return a linear model as a discrete ``scipy.signal.StateSpace``.

        It describes deviations from an equilibrium, so any constant is left out. ``dt`` defaults
        to ``sample_time_``, or 1.
        """
        plant: FittedPlant = self._state
        if not plant.dynamics.is_linear:
            raise ValueError("This model is nonlinear: call linearize with an operating point.")
        u = plant.envelope.low[plant.channels.n_outputs :]
        x = plant.dynamics.state_after(*mid_range(plant, u))
        return self._as_system(plant.dynamics.matrices(x, u), dt)

    def transfer_functions(self) -> pa.Table:
        """Return a linear model as y[t] = Σ numerator / denominator u[t - delay], for each pair.

        The columns are ``output``, ``input``, ``numerator``, ``denominator`` and ``delay``. The
        polynomials are lists in rising powers of q⁻¹, in your units, and the delay is in samples.
        It includes the one sample that a held input takes to act. Any constant is left out.
        """
        plant: FittedPlant = self._state
        if not plant.dynamics.is_linear:
            raise ValueError("This model is nonlinear: call linearize with an operating point.")
        return polynomial_table(plant)

    def _as_system(self, matrices: tuple[Array, ...], dt: float | None) -> Any:
        from scipy.signal import StateSpace

        A, B, C, D = matrices
        return StateSpace(A, B, C, D, dt=dt or self.sample_time_ or 1.0)

    @property
    def summary_(self) -> str:
        """The structure in words, with the held-out errors that `identify` compared."""
        plant: FittedPlant = self._state
        errors = ", ".join(f"{name} {error:.3g}" for name, error in plant.rivals)
        compared = f" Held-out RMSE, in standard deviations: {errors}." * bool(errors)
        return f"A {plant.dynamics.description}.{compared}"

    @property
    def n_initial_(self) -> int:
        """The fewest initial samples that a run needs."""
        return self._state.n_initial

    @property
    def is_linear_(self) -> bool:
        return self._state.dynamics.is_linear

    @property
    def held_out_rmse_(self) -> Array | None:
        """Free-run RMSE of each output on held-out blocks; None if the record was too short."""
        error = self._state.held_out_error
        return None if error is None else read_only(error)

    @property
    def sample_time_(self) -> float | None:
        return self._state.sample_time
