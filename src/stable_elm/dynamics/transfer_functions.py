"""The public model of transfer functions."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from stable_elm.dynamics.paths import stated_paths
from stable_elm.dynamics.plant import Plant
from stable_elm.dynamics.records.record import Channels, Record
from stable_elm.dynamics.transfer.fit.stages import transfer_trial
from stable_elm.dynamics.trial import Trial

FEWEST_FOR_TRANSFER = 20


@dataclass(eq=False, repr=False)
class TransferFunctions(Plant):
    """A lag and a dead time from each input to each output, and a model of the disturbance.

    The responses are averaged over their possible structures, so each gain, time constant and dead
    time has an interval. Each record has its own level. Static curves are added where they pay.

    Parameters
    ----------
    paths : dict, optional
        What you know, as in ``{("top", "steam"): "zero"}``. A key is an output and an input, by
        name or by position. A value is "zero", "positive", "negative", "integrating" or
        "first_order", or a list of them.
    max_dead_time : int, optional
        In samples. By default a quarter of the longest record, and at most 150.
    drop_outliers : bool, default=True
        False takes codes and gross errors as measurements.
    random_state : int, Generator, RandomState or None

    Attributes
    ----------
    n_states_, and those of every plant model
    """

    paths: Mapping[tuple[Any, Any], str | Sequence[str]] | None = None
    max_dead_time: int | None = None
    _: KW_ONLY
    drop_outliers: bool = True
    random_state: int | np.random.Generator | np.random.RandomState | None = None

    def _trial(self, channels: Channels, records: list[Record], forgetting: float) -> Trial:
        self._check_drivable(channels, records, FEWEST_FOR_TRANSFER)
        stated = stated_paths(self.paths, self.max_dead_time, channels)
        return transfer_trial(channels, records, stated, self._seed()).faded(records, forgetting)

    @property
    def n_states_(self) -> int:
        return self._state.dynamics.n_states
