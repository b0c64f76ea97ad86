"""The public NARX model."""

import copy
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Integral
from typing import Any, Self

import numpy as np

from stable_elm._numerics.arrays import Array, read_only, slices
from stable_elm._runtime.checks import check_integer, check_number, make_rng
from stable_elm._runtime.estimator import Estimator, settings_of
from stable_elm.estimators.tasks import Regression
from stable_elm.narx import dynamics, linear_system
from stable_elm.narx.bands import sampled_deviations
from stable_elm.narx.identification import Identified, identify
from stable_elm.narx.records import Channels, split_records
from stable_elm.narx.selection import LagChoices
from stable_elm.narx.stepper import Stepper
from stable_elm.narx.timing import check_sample_time, timing
from stable_elm.tables.encode.frames import in_memory

_WINDOW_CELLS = 2**21


@dataclass(eq=False, repr=False)
class NARX(Estimator):
    """A dynamic model y[t] = f(past outputs, past inputs), with a regressor as f.

    Signals are arrays, series or data frames with one row per sample.

    Parameters
    ----------
    estimator : regressor of this package, optional
        None chooses between a linear model and an ELM with tanh units and direct links, and
        sets the weight scale and the penalty, by free-run error on held-out blocks.
    output_lags, input_lags : int, list of int or "auto", default="auto"
        p means lags 1 to p. A list names lags singly, and for inputs may include 0. "auto"
        chooses up to 40 by the same error.
    dead_time : int, default=0
        Samples added to every input lag.
    horizon : int, optional
        Choose for predictions up to this many samples ahead, instead of for a free run.
    random_state : int, Generator, RandomState or None

    Attributes
    ----------
    estimator_, output_lags_, input_lags_, n_initial_, is_linear_, held_out_rmse_, sample_time_
    """

    estimator: Any = None
    output_lags: int | Sequence[int] | str = "auto"
    input_lags: int | Sequence[int] | str = "auto"
    _: KW_ONLY
    dead_time: int = 0
    horizon: int | None = None
    random_state: int | np.random.Generator | np.random.RandomState | None = None

    __module__ = "stable_elm"  # which is the path that pickles hold

    def fit(self, u: Any, y: Any, *, time: Any = None) -> Self:
        """Identify the model.

        Parameters
        ----------
        u, y : signals of equal length, or lists of them for separate records
            ``u`` is None for a series with no inputs.
        time : time stamps, or a list of them, optional
            Checked for even spacing, as a pandas index is.
        """
        self._fitted = self._identified(u, y, time, 1.0)
        return self

    def partial_fit(
        self, u: Any, y: Any, *, forgetting: float = 1.0, new_record: bool = False, time: Any = None
    ) -> Self:
        """Learn further samples, which continue the last ones unless ``new_record`` is set.

        Each sample multiplies the weight of the earlier ones by ``forgetting``. With that, a
        plant at rest is neither learned nor forgotten. The first call chooses the structure, as
        ``fit`` does.
        """
        check_number("forgetting", forgetting, "(0, 1]")
        if not self.__sklearn_is_fitted__():
            self._fitted = self._identified(u, y, time, forgetting)
            return self
        state: Identified = self._state
        self._refuse_changed_settings(state.settings)
        for number, parts in enumerate(split_records(u, y, time)):
            state = state.continued(
                state.channels.record(*parts), new_record or number > 0, forgetting
            )
        self._fitted = state
        return self

    def _identified(self, u: Any, y: Any, time: Any, forgetting: float) -> Identified:
        if not (self.estimator is None or isinstance(self.estimator, Regression)):
            raise ValueError(
                f"estimator must be a stable_elm regressor or None; got {self.estimator!r}."
            )
        check_integer("dead_time", self.dead_time, 0)
        if self.horizon is not None:
            check_integer("horizon", self.horizon, 1)
        outputs = _fixed_lags("output_lags", self.output_lags, least=1, shift=0)
        inputs = _fixed_lags("input_lags", self.input_lags, least=0, shift=self.dead_time)
        parts = split_records(u, y, time)
        channels = Channels.of(*parts[0][:2])
        choices = LagChoices(outputs, inputs if channels.n_inputs else (), self.dead_time)
        if choices.outputs == choices.inputs == ():
            raise ValueError("output_lags and input_lags leave the model nothing to look at.")
        records, seed = (
            [channels.record(*own) for own in parts],
            int(make_rng(self.random_state).integers(2**31)),
        )
        state = identify(self.estimator, choices, channels, records, forgetting, seed, self.horizon)
        return replace(state, settings=settings_of(self))

    def predict(self, u: Any, y: Any, horizon: int = 1) -> Array:
        """Predict each y[t] from the outputs measured up to t - ``horizon``.

        The result has one row per sample; the first ``n_initial_`` are the measured ones.
        """
        check_integer("horizon", horizon, 1)
        state: Identified = self._state
        record, lags, fitted = state.channels.record(u, y), state.lags, state.estimator._state
        check_sample_time(record.sample_time, state.sample_time)
        self._check_initial(len(record.y))
        predicted, horizon = record.y.copy(), min(horizon, len(record.y) - lags.depth)
        starts = (
            np.arange(lags.depth, len(predicted) - horizon + 1) if horizon else np.empty(0, int)
        )
        with np.errstate(all="ignore"):
            for part in slices(len(starts), max(_WINDOW_CELLS // (lags.depth + horizon + 1), 1)):
                windows = (
                    lags.windows(signal, starts[part], horizon) for signal in (record.u, record.y)
                )
                runs = lags.free_run(lambda X, _: fitted.mean(X), *windows)
                predicted[starts[part] + horizon - 1] = runs[:, -1]
                if part.start == 0:
                    predicted[lags.depth : lags.depth + horizon] = runs[0]
        state.envelope.check(np.hstack([predicted, record.u]), state.channels.n_outputs)
        return state.channels.shaped(predicted)

    def simulate(self, u: Any, y_initial: Any, *, n_steps: int | None = None) -> Array:
        """Run free: return ``len(u)`` outputs, of which the first are ``y_initial``.

        A model with no inputs takes ``u=None`` and ``n_steps``, the total length. Leaving the
        training range gives a warning, and diverging a ValueError; both name the step.
        """
        return self._state.channels.shaped(self._free_run(u, y_initial, n_steps)[1])

    def simulate_interval(
        self,
        u: Any,
        y_initial: Any,
        coverage: float = 0.95,
        *,
        n_steps: int | None = None,
        n_trajectories: int = 200,
    ) -> tuple[Array, Array]:
        """Return the lower and upper edges of a band round ``simulate``'s result.

        The band comes from sampled trajectories, scaled to the held-out free-run error. Its
        coverage is approximate.
        """
        check_number("coverage", coverage, "(0, 1)")
        check_integer("n_trajectories", n_trajectories, 2)
        state: Identified = self._state
        inputs, run, start = self._free_run(u, y_initial, n_steps)
        since, levels = (
            slice(start - state.lags.depth, None),
            [(1 - coverage) / 2, (1 + coverage) / 2],
        )
        below, above = state.band_factor * sampled_deviations(
            state.estimator._state,
            state.lags,
            state.envelope,
            inputs[since],
            run[since],
            n_trajectories,
            levels,
            np.random.default_rng(state.seed),
        )
        lower, upper = run.copy(), run
        lower[start:] += np.minimum(below, 0)
        upper[start:] += np.maximum(above, 0)
        return state.channels.shaped(lower), state.channels.shaped(upper)

    def _free_run(self, u: Any, y_initial: Any, n_steps: int | None) -> tuple[Array, Array, int]:
        state: Identified = self._state
        u = in_memory(u)
        if (u is None) == (n_steps is None):
            raise ValueError("Give either u or, for a model with no inputs, n_steps.")
        if n_steps is not None:
            check_integer("n_steps", n_steps, 1)
        inputs, initial = (
            state.channels.inputs(u, n_steps or 0),
            state.channels.outputs(y_initial, "y_initial"),
        )
        check_sample_time(timing(None, u)[0], state.sample_time)
        self._check_initial(len(initial))
        if len(initial) > len(inputs):
            raise ValueError(
                f"y_initial has {len(initial)} samples, more than the {len(inputs)} to simulate."
            )
        run = dynamics.simulate(self._transition(), state.lags.depth, inputs, initial)
        state.envelope.check(np.hstack([run, inputs]), state.channels.n_outputs)
        return inputs, run, len(initial)

    def start(self, u_past: Any, y_past: Any) -> Stepper:
        """Return a stepper whose ``step(u)`` continues these samples, for a control loop."""
        state: Identified = self._state
        past = state.channels.record(u_past, y_past)
        self._check_initial(len(past.y))
        return Stepper(copy.copy(self), past.u, past.y, len(past.y))

    def _transition(self) -> dynamics.Transition:
        state: Identified = self._state
        return dynamics.transition(
            state.estimator._state, state.lags, state.channels.n_inputs, state.channels.n_outputs
        )

    def _check_initial(self, n_samples: int) -> None:
        if n_samples < self.n_initial_:
            raise ValueError(
                f"Too few initial samples: the lags need {self.n_initial_}, but {n_samples} "
                "were given."
            )

    def coefficients(self) -> tuple[Array, Array, Array]:
        """Return a, b and c of y[t] = Σ a y[t - output lag] + Σ b u[t - input lag] + c.

        They are in original units, and exist for a linear model. With one flat output and at
        most one input, a and b are vectors; otherwise each a[i] and b[j] is a matrix with a row
        per output.
        """
        state: Identified = self._state
        a, b, c = linear_system.difference_equation(
            state.estimator._state, state.lags, state.channels.n_inputs
        )
        return (
            (a.ravel(), b.ravel(), c[0])
            if state.channels.is_flat and b.shape[2] <= 1
            else (a, b, c)
        )

    def to_dlti(self, dt: float | None = None) -> Any:
        """Return a linear model as a discrete ``scipy.signal.StateSpace``.

        It describes deviations from an equilibrium, so the constant c is left out. ``dt``
        defaults to ``sample_time_``, or 1.
        """
        state: Identified = self._state
        a, b, _ = linear_system.difference_equation(
            state.estimator._state, state.lags, state.channels.n_inputs
        )
        return linear_system.state_space(a, b, state.lags, dt or state.sample_time or 1.0)

    @property
    def estimator_(self) -> Any:
        """The fitted regressor. Its inputs are the lagged outputs, then the lagged inputs."""
        return self._state.estimator

    @property
    def output_lags_(self) -> list[int]:
        return list(self._state.lags.outputs)

    @property
    def input_lags_(self) -> list[int]:
        """The input lags in use, dead time included."""
        return list(self._state.lags.inputs)

    @property
    def n_initial_(self) -> int:
        """The fewest initial samples that a run needs."""
        return self._state.lags.depth

    @property
    def is_linear_(self) -> bool:
        return linear_system.is_linear(self.estimator_._state)

    @property
    def held_out_rmse_(self) -> Array | None:
        """Free-run RMSE of each output on held-out blocks; None if the record was too short."""
        error = self._state.held_out_error
        return None if error is None else read_only(error)

    @property
    def sample_time_(self) -> float | None:
        return self._state.sample_time


def _fixed_lags(name: str, lags: Any, least: int, shift: int) -> tuple[int, ...] | None:
    if isinstance(lags, str) or not np.iterable(lags):
        check_integer(name, lags, 0, "auto")
        return None if isinstance(lags, str) else tuple(range(1 + shift, lags + 1 + shift))
    lags = list(lags)
    if not all(isinstance(lag, Integral) and int(lag) >= least for lag in lags) or len(
        set(lags)
    ) < len(lags):
        raise ValueError(f"{name} must list distinct integers >= {least}; got {lags!r}.")
    return tuple(int(lag) + shift for lag in lags)
