"""A model run one sample at a time, as inside a control loop."""

from typing import Any

import numpy as np

from stable_elm._numerics.arrays import Array
from stable_elm.narx.dynamics import Transition, history
from stable_elm.narx.envelope import Envelope


class Stepper:
    """Made by `NARX.start`. It keeps the model as it was then, and its own lag history."""

    def __init__(
        self, step: Transition, depth: int, envelope: Envelope, u: Array, y: Array, is_flat: bool
    ) -> None:
        self._step, self._envelope, self._is_flat, self._time = step, envelope, is_flat, len(y)
        self._samples = np.pad(history(u, y)[len(y) - depth :], [(1, 0), (0, 0)], constant_values=1)
        self._window, self._newest = self._samples.ravel(), self._samples[-1, :-1]
        self._y, self._u = self._newest[: y.shape[1]], self._newest[y.shape[1] :]
        self._limits = [limit.tolist() for limit in envelope.limits(envelope.margin)]
        self._has_warned = False

    def step(self, u: Any = (), y_previous: Any = None) -> Any:
        """Advance by one sample: take u[t] and return y[t]. Shapes are not checked.

        Give the measured y[t - 1] as ``y_previous`` for one-step prediction; without it the
        model runs free.
        """
        before = self._samples.copy()
        try:
            if y_previous is not None:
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
        return values[0] if self._is_flat else self._y.copy()

    def _left_the_range(self) -> None:
        if not (np.isfinite(self._u).all() and np.isfinite(self._samples[:-1]).all()):
            raise ValueError(f"u or y_previous is NaN or infinite at step {self._time}.")
        self._envelope.check(
            self._newest[None], len(self._y), self._time, warns=not self._has_warned
        )
        self._has_warned = True
