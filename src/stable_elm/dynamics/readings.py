"""What a stepper says of each sample: the value with its correction, and its band."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import ndtri

from stable_elm._numerics.arrays import Array
from stable_elm._numerics.ops import NUMPY
from stable_elm._runtime.checks import listing
from stable_elm._runtime.warnings import DataWarning, warn
from stable_elm.dynamics.fitted import FittedPlant
from stable_elm.models.calibration import bias_filter

HALF_WIDTH = float(ndtri(0.975))
NO_PREDICTION, UNMEASURED = -1.0, 1e12  # in place of a fault's size, and of a variance
_LEAST_PAST, _INTERVALS_KEPT = 1440, 4


class Reading(NamedTuple):
    """A step's value, its 95% band, and "ok" or the reason to doubt it."""

    value: Any
    lower: Any
    upper: Any
    status: str


@dataclass(frozen=True)
class ErrorSizes:
    """Of each output."""

    free_run: Array  # the unit of the filters
    one_step: Array
    drift: Array  # the variance that an uncorrected free run gains in each sample
    most_drifted: float  # samples
    widths: Array  # of the training range
    plausible: tuple[Array, ...]  # the least and the most that y_previous may be

    @classmethod
    def of(cls, plant: FittedPlant) -> Self:
        unit, k = plant.trained_level.unit, plant.channels.n_outputs
        assert unit is not None
        drift, most = plant.drift, float(plant.n_held_out)
        if not plant.dynamics.has_equilibrium:  # its held-out forecasts were about so long
            drift, most = unit**2 / max(plant.dynamics.period, 8), 1e9
        widths, plausible = (
            plant.envelope.widths[:k],
            tuple(e[:k] for e in plant.envelope.plausible),
        )
        return cls(unit, plant.one_step_error, drift, most, widths, plausible)


class Corrections:
    """The recent predictions, and the level that measurements of them have shown.

    The C export repeats `add` and `at`, and is tested against them.
    """

    def __init__(self, plant: FittedPlant, past: Array, bank: Array, latest: int | None) -> None:
        self.sizes, self.interval = ErrorSizes.of(plant), plant.trained_level.interval
        self.past = past.copy()  # [prediction | size of any fault], by sample modulo its length
        self.bank = bank
        self.latest = latest  # the sample that was last measured

    @classmethod
    def fresh(cls, plant: FittedPlant) -> Self:
        start = plant.trained_level.restarted()
        assert start.bank is not None
        n_samples = max(_LEAST_PAST, int(_INTERVALS_KEPT * start.interval)) + 1
        past = np.full((n_samples, plant.channels.n_outputs + 1), NO_PREDICTION)
        return cls(plant, past, start.bank, None)

    def add(self, measured: Array, t: int) -> None:
        *predicted, size = self.past[t % len(self.past)]
        if size == NO_PREDICTION:
            warn("The stepper has no prediction for that sample, so it is left out.", DataWarning)
            return
        sizes, gap = self.sizes, 0.0 if self.latest is None else (t - self.latest) / self.interval
        errors = bias_filter.without_absurd(measured, np.array(predicted), sizes.widths) - predicted
        if (is_missing := np.isnan(errors)).all():
            return
        # A value that is older than the last one says less of the present level.
        noise = (size * sizes.widths / sizes.free_run) ** 2 + min(max(-gap, 0), 1)
        scores = np.where(is_missing, 0, errors / sizes.free_run)
        noise = np.where(is_missing, UNMEASURED, noise)
        self.bank = bias_filter.conditioned(
            NUMPY, self.bank, max(gap, 0), scores[:, None], noise[:, None]
        )
        self.latest = t if gap >= 0 else self.latest
        if (is_left_out := self.bank[:, -1] != 0).any():
            warn(
                f"The measurement {listing(measured[is_left_out].tolist())} lies far from the "
                "reading, so it is left out. A second one like it would be taken.",
                DataWarning,
            )

    def at(self, t: int, n_free: int) -> tuple[Array, Array]:
        """The offset, and the variance of the error. ``n_free`` steps have had no y_previous."""
        sizes = self.sizes
        if not n_free:
            return 0 * sizes.one_step, sizes.one_step**2
        if self.latest is None:
            drifted = sizes.drift * min(n_free, sizes.most_drifted)
            return 0 * drifted, sizes.free_run**2 + drifted
        mean, variance = bias_filter.forecast(NUMPY, self.bank, (t - self.latest) / self.interval)
        return mean[:, 0] * sizes.free_run, variance[:, 0] * sizes.free_run**2
