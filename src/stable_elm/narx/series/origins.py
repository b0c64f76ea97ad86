"""The yardstick for a forecast: runs from later origins, by models that saw only the past."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from stable_elm._numerics.arrays import Array
from stable_elm._runtime.warnings import DataWarning, ModelWarning, suppress_warnings
from stable_elm.narx.held_out import relative_rmse, scale_of
from stable_elm.narx.records import Record
from stable_elm.narx.series.members import fewest_samples
from stable_elm.narx.state import PlantState

_CUTS, _ORIGINS_PER_CUT, _SHORTEST_HORIZON = (0.55, 0.7, 0.85), 8, 8
Fit = Callable[[Record], PlantState]


@dataclass(frozen=True)
class Origins:
    record: Record
    season: int
    horizon: int
    cuts: list[int]  # none where the record is too short

    @classmethod
    def of(cls, record: Record, season: int, horizon: int | None) -> Self:
        n = len(record.y)
        cuts = {max(int(share * n), fewest_samples(season)) for share in _CUTS}
        usable = sorted(cut for cut in cuts if cut < n - 2)
        return cls(record, season, horizon or max(season, _SHORTEST_HORIZON), usable)

    def _spans(self, cut: int) -> list[slice]:
        end = min([later for later in self.cuts if later > cut] or [len(self.record.y) - 1])
        origins = np.unique(np.linspace(cut, end, _ORIGINS_PER_CUT, endpoint=False, dtype=int))
        return [slice(own, min(own + self.horizon, len(self.record.y))) for own in origins]

    def starts(self, fit: Fit) -> Iterator[tuple[PlantState, Array, Array, Array]]:
        """For each origin: a model, the inputs, the outputs before the origin, and those after."""
        u, y = self.record.u, self.record.y
        for cut in self.cuts:
            with suppress_warnings(DataWarning, ModelWarning):
                state = fit(self.record.part(0, cut))
            for span in self._spans(cut):
                first = span.start - state.n_initial
                yield state, u[first : span.stop], y[first : span.start], y[span]

    def errors(self, fit: Fit) -> Array:
        return np.vstack(
            [
                later - state.envelope.held(state.run(u, past)[len(past) :])
                for state, u, past, later in self.starts(fit)
            ]
        )

    @property
    def naive_errors(self) -> Array:
        y, spans = self.record.y, [span for cut in self.cuts for span in self._spans(cut)]
        return np.vstack(
            [y[own] - repeated(y[: own.start], self.season, own.stop - own.start) for own in spans]
        )

    def relative(self, errors: Array) -> float:
        return relative_rmse(errors, scale_of(self.record.y))


def repeated(past: Array, season: int, n_samples: int) -> Array:
    """The last season, over and over."""
    return past[len(past) - season + np.arange(n_samples) % season]
