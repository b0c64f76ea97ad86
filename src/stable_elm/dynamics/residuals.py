"""How a healthy plant model errs: what `monitor` compares with."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from stable_elm._numerics.arrays import Array
from stable_elm.dynamics.correlation import correlation_times


@dataclass(frozen=True)
class ResidualStats:
    is_free_run: bool  # or else of one step ahead
    deviation: Array
    correlation_time: Array  # per output, in measured samples

    @classmethod
    def of(cls, errors: Array, is_free_run: bool) -> Self:
        return cls(is_free_run, np.sqrt(np.mean(errors**2, axis=0)), correlation_times(errors))
