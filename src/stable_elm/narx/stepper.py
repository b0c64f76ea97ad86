"""A model run one sample at a time, as inside a control loop."""

from typing import Any

import numpy as np

from stable_elm._numerics.arrays import Array
from stable_elm._runtime.estimator import state_of
from stable_elm.narx.records import in_order

_NAMELESS = (float, np.float64, np.ndarray, int, tuple, list)


class Stepper:
    """Made by a plant model's ``start``. It keeps the model as it was then, and its own history.

    A copy or a pickle goes on from the same history, and leaves the original alone.
    """

    def __init__(self, model: Any, memory: Array, time: int, has_warned: bool = False) -> None:
        state = state_of(model)
        self._model, self._memory, self._time, self._has_warned = model, memory, time, has_warned
        self._envelope, self._channels = state.envelope, state.channels
        self._step, self._is_sensor = state.stepping(), state.is_sensor
        self._limits = [own.tolist() for own in self._envelope.limits(self._envelope.margin)]

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._model, self._memory, self._time, self._has_warned)

    def step(self, u: Any = (), y_previous: Any = None) -> Any:
        """Advance by one sample: take u[t] and return y[t]. Shapes are not checked.

        Give the measured y[t - 1] as ``y_previous`` for one-step prediction; without it the
        model runs free. A dict, a pandas row or a frame of one row is matched by name.
        """
        if type(u) not in _NAMELESS:
            u = in_order(u, self._channels.input_names, "u")
        if self._is_sensor:
            y_previous = None
        elif y_previous is not None and type(y_previous) not in _NAMELESS:
            y_previous = in_order(y_previous, self._channels.output_names, "y_previous")
        with np.errstate(all="ignore"):
            memory, sample = self._step(self._memory, u, y_previous)
        values = sample.tolist()
        if not all(low <= x <= high for x, low, high in zip(values, *self._limits, strict=True)):
            self._left_the_range(sample, y_previous)
        self._memory, self._time = memory, self._time + 1  # a refused sample does not enter
        return values[0] if self._channels.is_flat else sample[: self._channels.n_outputs].copy()

    def _left_the_range(self, sample: Array, y_previous: Any) -> None:
        k = self._channels.n_outputs
        given = np.append(sample[k:], () if y_previous is None else y_previous)
        if not np.isfinite(given).all():
            raise ValueError(f"u or y_previous is NaN or infinite at step {self._time}.")
        self._envelope.check(sample[None], k, self._time, warns=not self._has_warned)
        self._has_warned = True
