"""A model run one sample at a time, as inside a control loop."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from stable_elm._numerics.arrays import Array
from stable_elm._runtime.checks import listing
from stable_elm._runtime.estimator import state_of
from stable_elm.narx.dynamics import history, transition
from stable_elm.tables.encode.frames import as_frame

_NAMELESS = (float, np.float64, np.ndarray, int, tuple, list)


class Stepper:
    """Made by `NARX.start`. It keeps the model as it was then, and its own lag history.

    A copy or a pickle goes on from the same history, and leaves the original alone.
    """

    def __init__(self, model: Any, u: Array, y: Array, time: int, has_warned: bool = False) -> None:
        state = state_of(model)
        self._model, self._time, self._has_warned = model, time, has_warned
        self._envelope, self._channels = state.envelope, state.channels
        self._step = transition(state.estimator._state, state.lags, u.shape[1], y.shape[1])
        recent = history(u, y)[len(y) - state.lags.depth :]
        self._samples = np.pad(recent, [(1, 0), (0, 0)], constant_values=1)
        self._window, self._newest = self._samples.ravel(), self._samples[-1, :-1]
        self._y, self._u = self._newest[: y.shape[1]], self._newest[y.shape[1] :]
        self._limits = [own.tolist() for own in self._envelope.limits(self._envelope.margin)]

    def __reduce__(self) -> tuple[Any, ...]:
        y, u = np.hsplit(self._samples[1:, :-1].copy(), [len(self._y)])
        return type(self), (self._model, u, y, self._time, self._has_warned)

    def step(self, u: Any = (), y_previous: Any = None) -> Any:
        """Advance by one sample: take u[t] and return y[t]. Shapes are not checked.

        Give the measured y[t - 1] as ``y_previous`` for one-step prediction; without it the
        model runs free. A dict, a pandas row or a frame of one row is matched by name.
        """
        if type(u) not in _NAMELESS:
            u = _in_order(u, self._channels.input_names, "u")
        before = self._samples.copy()
        try:
            if y_previous is not None:
                if type(y_previous) not in _NAMELESS:
                    y_previous = _in_order(y_previous, self._channels.output_names, "y_previous")
                self._y[:] = y_previous
            self._samples[:-1] = self._samples[1:]
            self._u[:] = u
            with np.errstate(all="ignore"):
                self._step(self._window, self._y)
            values = self._newest.tolist()
            if not all(
                low <= x <= high for x, low, high in zip(values, *self._limits, strict=True)
            ):
                self._left_the_range()
        except BaseException:  # a refused sample must not enter the history
            self._samples[:] = before
            raise
        self._time += 1
        return values[0] if self._channels.is_flat else self._y.copy()

    def _left_the_range(self) -> None:
        if not (np.isfinite(self._u).all() and np.isfinite(self._samples[:-1]).all()):
            raise ValueError(f"u or y_previous is NaN or infinite at step {self._time}.")
        self._envelope.check(
            self._newest[None], len(self._y), self._time, warns=not self._has_warned
        )
        self._has_warned = True


def _in_order(row: Any, names: Sequence[str] | None, role: str) -> Any:
    """The values of a row that has names, in the model's order if it has names too."""
    if (frame := as_frame(row)) is not None:
        if len(frame) != 1:
            raise ValueError(f"{role} must be one sample; got {len(frame)} rows.")
        row = dict(zip(frame.columns, frame.row(0), strict=True))
    if not hasattr(row, "keys"):
        return row
    by_name = {str(name): value for name, value in row.items()}
    has_names = any(isinstance(name, str) for name, _ in row.items())
    if names is None or not (has_names or by_name.keys() >= set(names)):
        return list(by_name.values())
    if missing := [name for name in names if name not in by_name]:
        raise ValueError(f"{role} lacks {listing(missing)}; it has {listing(by_name)}.")
    return [by_name[name] for name in names]
