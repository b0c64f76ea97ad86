"""A model run one sample at a time, as inside a control loop."""

from typing import Any, Self

import numpy as np

from stable_elm._numerics.arrays import Array
from stable_elm._numerics.ops import NUMPY
from stable_elm._runtime.checks import check_integer
from stable_elm._runtime.state import state_of
from stable_elm._runtime.warnings import DataWarning, warn
from stable_elm.dynamics.bias import bias_rates
from stable_elm.dynamics.fitted import FittedPlant
from stable_elm.dynamics.guard import Guard, Limits, Status
from stable_elm.dynamics.readings import HALF_WIDTH, NO_PREDICTION, Corrections, Reading
from stable_elm.dynamics.records.record import in_order
from stable_elm.dynamics.simulate import FreeRun

_NAMELESS = (float, np.float64, np.ndarray, int, tuple, list)
_MOST_SCANNED = 5000
_UNREAD = 1e300  # for a blank, since a file holds no NaN


class Stepper:
    """Made by a plant model's ``start``. It keeps the model as it was then, and its own history.

    A copy, a pickle or a file from `save` goes on from the same history, and leaves the original
    alone.
    """

    __module__ = "stable_elm"  # so that a pickle names no module that may move

    def __init__(
        self,
        model: Any,
        memory: Array,
        pending: Array | None,
        time: int,
        has_warned: bool = False,
        service: tuple[Any, ...] | None = None,
        last_sample: tuple[Any, ...] | None = None,
    ) -> None:
        plant: FittedPlant = state_of(model)
        self._model, self._memory, self._time, self._has_warned = model, memory, time, has_warned
        self._pending = pending  # the last outputs given to `start`, until a step has used them
        self._envelope, self._channels = plant.envelope, plant.channels
        self._free = plant.dynamics.tracker()
        self._measured = plant.dynamics.for_horizon(1).tracker()
        self._reads_outputs, self._floor = plant.dynamics.reads_outputs, plant.floor
        if service is None:
            self._guard, self._corrections = Guard.fresh(plant, True), Corrections.fresh(plant)
            self._n_free = 0
        else:
            inputs, taint, past, bank, latest, self._n_free = service
            self._guard = Guard(Limits.of(plant), inputs, taint)
            self._corrections = Corrections(plant, past, bank, latest)
        # The bias, the last prediction that counts towards it, and the last signals as given.
        k, m = plant.channels.n_outputs, plant.channels.n_inputs
        fresh = np.zeros(k), np.empty(0), np.full(k, _UNREAD), np.full(m, _UNREAD)
        lists = [each.tolist() for each in last_sample or fresh]
        self._bias, self._expected, self._given_y, self._guard.given = lists
        self._rates = bias_rates(plant).tolist()
        self._has_two_models = plant.dynamics.for_horizon(1) is not plant.dynamics
        known = np.array(plant.envelope.limits(plant.envelope.margin))
        self._known = known.T[: plant.channels.n_outputs].tolist()
        self._plausible = np.transpose(self._corrections.sizes.plausible).tolist()

    @classmethod
    def _after(cls, model: Any, u: Array, y: Array | None) -> Self:
        """These samples, or without ``y`` a run from rest through these inputs."""
        plant: FittedPlant = state_of(model)
        guard, corrections = Guard.fresh(plant, y is not None), Corrections.fresh(plant)
        n, n_scanned = len(u), len(u) if np.isnan(u).any() else min(len(u), _MOST_SCANNED)
        held, statuses, sizes = guard.scan(u[n - n_scanned :], n - n_scanned)
        u, times = np.vstack([u[: n - n_scanned], held]), np.arange(n)
        if y is None:
            u, y = (run := FreeRun.of(plant, u, None)).u, run.y
            sizes[statuses == Status.NO_HISTORY] = NO_PREDICTION
            n_kept = min(n_scanned, len(past := corrections.past))
            past[times[n - n_kept :] % len(past)] = np.c_[y[-n_kept:], sizes[-n_kept:]]
        service = *guard.kept, corrections.past, corrections.bank, None, 1
        pending = y[-1].copy() if len(y) else None
        return cls(model, plant.dynamics.memory_after(u, y), pending, n, False, service)

    def __reduce__(self) -> tuple[Any, ...]:
        kept = self._corrections
        service = *self._guard.kept, kept.past, kept.bank, kept.latest, self._n_free
        history = self._memory, self._pending, self._time, self._has_warned
        lists = self._bias, self._expected, self._given_y, self._guard.given
        last_sample = tuple(np.nan_to_num(each, nan=_UNREAD) for each in lists)
        return type(self), (self._model, *history, service, last_sample)

    def _verify(self) -> None:
        """Raise if the parts, as read from a file, disagree on their shapes."""
        fresh = Corrections.fresh(plant := state_of(self._model))
        pairs = (
            (self._memory, plant.dynamics.first_memory),
            (self._corrections.past[0], fresh.past[0]),
            (self._corrections.bank, fresh.bank),
            (self._guard.kept[0][0], plant.mean_input),
            (np.array(self._guard.given), plant.mean_input),
            (np.array(self._bias), plant.spread),
        )
        if any(held.shape != wanted.shape for held, wanted in pairs):
            raise ValueError("the stepper does not match its model")

    @property
    def state(self) -> Array:
        """The x from which a controller predicts, as the function of `to_casadi` takes it.

        It ends with a bias on each output, which follows a lasting gap between ``y_previous`` and
        the model. For a soft sensor that is the correction.
        """
        dynamics, memory = state_of(self._model).dynamics, self._memory[None]
        if self._pending is not None:
            memory = dynamics.observe(NUMPY, memory, self._pending[None])
        bias = self._bias if self._reads_outputs else self._corrections.at(self._time - 1, 1)[0]
        return np.r_[memory[0, : dynamics.n_states], bias]

    def step(self, u: Any = (), y_previous: Any = None) -> Any:
        """Advance by one sample: take u[t] and return y[t], with any correction.

        Give the measured y[t - 1] as ``y_previous`` for one-step prediction; without it, or if it
        is blank or absurd, the model runs free. A blank or absurd input is replaced by its last
        good value, and `reading` says so, unless it proves to be a lasting move. A dict, a pandas
        row or a frame of one row is matched by name.
        """
        channels, guard, t = self._channels, self._guard, self._time
        given = _numbers(u, channels.input_names, "u", channels.n_inputs)
        track, measured, n_free = self._free, self._pending, self._n_free + 1
        is_answered = False
        if y_previous is not None and self._reads_outputs:
            values = _numbers(y_previous, channels.output_names, "y_previous", channels.n_outputs)
            if _within(values, self._plausible) or self._waver(values):
                track, measured, n_free = self._measured, values, 0  # type: ignore[assignment]
            is_answered = not _within(values, self._known) and _moves(values, self._given_y)
            self._given_y = values
        inputs = guard.passed(given, t, is_answered)
        with np.errstate(all="ignore"):
            memory, sample = track(self._memory, inputs, measured)
        outputs = sample.tolist()[: channels.n_outputs]
        if (is_tainted := t < guard.until) or not _within(outputs, self._known):
            self._warn(sample, given != inputs)
        # A sample on which the run diverges does not enter.
        self._follow_bias(None if n_free else measured, inputs, outputs)
        self._memory, self._pending, self._time, self._n_free = memory, None, t + 1, n_free
        past = self._corrections.past
        past[t % len(past)] = *outputs, guard.size * is_tainted
        if self._corrections.latest is not None or self._floor is not None:
            return self._shaped(self._latest()[0])
        return outputs[0] if channels.is_flat else np.array(outputs)

    def _waver(self, values: list[float]) -> bool:
        """Whether each far output lies near its last value, and unlike a code is not the same."""
        parts = zip(
            values, self._given_y, self._plausible, self._envelope.widths.tolist(), strict=False
        )
        return all(
            low <= y <= high or 0 < abs(y - last) <= width for y, last, (low, high), width in parts
        )

    def _follow_bias(self, measured: Any, inputs: list[float], outputs: list[float]) -> None:
        if measured and self._expected:
            parts = zip(self._bias, self._rates, measured, self._expected, strict=True)
            self._bias = [d + rate * (y - expected - d) for d, rate, y, expected in parts]
        if measured and self._has_two_models:  # a controller predicts with the one for a free run
            outputs = self._free(self._memory, inputs, measured)[1].tolist()[: len(outputs)]
        self._expected = outputs if measured else []

    def _warn(self, sample: Array, is_held: bool) -> None:
        """Once for each stepper."""
        k, is_new = self._channels.n_outputs, not self._has_warned
        self._has_warned |= self._envelope.check(sample[None], k, self._time, warns=is_new)
        if is_held and not self._has_warned:
            self._has_warned = True
            warn(
                f"An input is blank or absurd at step {self._time}, so its last good value is "
                "used. The stepper's reading.status names it, now and from here on.",
                DataWarning,
            )

    @property
    def reading(self) -> Reading:
        """The last step's ``value``, the ``lower`` and ``upper`` ends of its 95% band, and a
        ``status``.

        That is "ok", or else starts with "no history", "blank", "absurd", "out of range", "jump",
        "frozen" or "inconsistent", and names the signal. It stays for as long as the bad sample
        affects the value, and meanwhile the band is wider.
        """
        guard, t, past = self._guard, self._time - 1, self._corrections.past
        *outputs, size = past[t % len(past)].tolist()
        if size == NO_PREDICTION and t >= guard.until:
            raise ValueError("There is no reading before the first step.")
        value, variance = self._latest()
        status, labels = "ok", self._channels.labels
        if t < guard.until:
            status = guard.status.name.lower().replace("_", " ")
            status += f": input {labels[len(outputs) + guard.culprit]!r}" * (guard.culprit >= 0)
            variance = variance + (guard.size * self._corrections.sizes.widths) ** 2
        elif not _within(outputs, self._known):
            j = [_within([x], [ends]) for x, ends in zip(outputs, self._known, strict=True)]
            status = f"out of range: output {labels[j.index(False)]!r}"
        half_width = HALF_WIDTH * np.sqrt(variance)
        ends = map(self._shaped, (value, value - half_width, value + half_width))
        return Reading(*ends, status)  # type: ignore[call-arg]

    def _latest(self) -> tuple[Array, Array]:
        t, past = self._time - 1, self._corrections.past
        offset, variance = self._corrections.at(t, self._n_free)
        return past[t % len(past), :-1] + offset, variance

    def _shaped(self, y: Array) -> Any:
        y = y if self._floor is None else np.maximum(y, self._floor)
        return float(y[0]) if self._channels.is_flat else y

    def correct(self, measured: Any, age: int = 0) -> None:
        """Take a measurement of the sample that was ``age`` steps before the last.

        The readings of a free run then follow the level that such values show, as far as the
        model's held-out errors say that they should. NaN means "not measured". A gross error is
        left out, with a warning, unless the next value confirms it.
        """
        channels = self._channels
        check_integer("age", age, 0, most=min(self._time, len(self._corrections.past)) - 1)
        values = _numbers(measured, channels.output_names, "measured", channels.n_outputs)
        self._corrections.add(np.array(values), self._time - 1 - int(age))


def _numbers(row: Any, names: tuple[str, ...] | None, role: str, width: int) -> list[float]:
    if type(row) is float and width == 1:
        return [row]
    row = row if type(row) in _NAMELESS else in_order(row, names, role)
    try:
        values = np.asarray(row, float).ravel().tolist()
    except (TypeError, ValueError):  # a historian's status word, or pandas' NA, is a blank
        values = list(map(_number, np.asarray(row, object).ravel()))
    if len(values) != width:
        raise ValueError(f"{role} has {len(values)} values, but the model has {width}.")
    return values


def _number(cell: Any) -> float:
    try:
        return float(cell)
    except (TypeError, ValueError):
        return np.nan


def _moves(values: list[float], before: list[float]) -> bool:
    """A blank or a code stays as it is."""
    return any(0 < abs(now - then) < _UNREAD / 2 for now, then in zip(values, before, strict=True))


def _within(values: list[float], limits: list[list[float]]) -> bool:
    for x, (low, high) in zip(values, limits, strict=True):  # noqa: SIM110  (a generator is slower)
        if not low <= x <= high:
            return False
    return True
