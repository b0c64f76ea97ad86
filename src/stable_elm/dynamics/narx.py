"""The public NARX model."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from stable_elm._numerics.arrays import Array
from stable_elm._numerics.scaling import standardised
from stable_elm._runtime.checks import check_integer
from stable_elm.dynamics.lagged.fit.selection import ORDERS, LagChoices
from stable_elm.dynamics.lagged.fit.stages import lagged_trial
from stable_elm.dynamics.plant import Plant
from stable_elm.dynamics.records.feedback import fed_back
from stable_elm.dynamics.records.prepare import BRIDGE, REFUSE, SPARSE, GapPolicy
from stable_elm.dynamics.records.record import Channels, Record, longest
from stable_elm.dynamics.records.regressions import lags_of
from stable_elm.dynamics.seasonal.fit.cautions import with_season_noted
from stable_elm.dynamics.seasonal.fit.stages import seasonal_trial
from stable_elm.dynamics.sensor.fit.stages import sensor_trial
from stable_elm.dynamics.trial import Trial
from stable_elm.estimators._base.tasks import Regression


@dataclass(eq=False, repr=False)
class NARX(Plant):
    """A dynamic model y[t] = f(past outputs, past inputs), with a regressor as f.

    Parameters
    ----------
    estimator : regressor of this package, optional
        None chooses between a linear model and an ELM with tanh units and direct links, and
        sets the weight scale and the penalty, by free-run error on held-out blocks.
    output_lags, input_lags : int, list of int or "auto", default="auto"
        p means lags 1 to p. A list names lags singly, and for inputs may include 0. "auto"
        chooses up to 40 by the same error. With ``output_lags=0``, NaN in y means "not measured",
        and gives a soft sensor.
    dead_time : int, default=0
        Samples added to every input lag.
    horizon : int, optional
        Choose for predictions up to this many samples ahead, instead of for a free run.
    season : int, optional
        The samples in a season, or 1 for a trend alone. The model is then the mean of four linear
        ones on seasonal differences, which set their own lags. `identify` finds the season.
    drop_outliers : bool, default=True
        False takes codes and gross errors as measurements.
    random_state : int, Generator, RandomState or None

    Attributes
    ----------
    estimator_, output_lags_, input_lags_, season_, and those of every plant model
    """

    estimator: Any = None
    output_lags: int | Sequence[int] | str = "auto"
    input_lags: int | Sequence[int] | str = "auto"
    _: KW_ONLY
    dead_time: int = 0
    horizon: int | None = None
    season: int | None = None
    drop_outliers: bool = True
    random_state: int | np.random.Generator | np.random.RandomState | None = None

    def _gap_policy(self, records: list[Record]) -> GapPolicy:
        has_no_output_lags = _fixed_lags("output_lags", self.output_lags, least=1, shift=0) == ()
        has_blanks = any(np.isnan(record.y).any() for record in records)
        return (SPARSE if has_blanks else BRIDGE) if has_no_output_lags else REFUSE

    def _trial(self, channels: Channels, records: list[Record], forgetting: float) -> Trial:
        if not (self.estimator is None or isinstance(self.estimator, Regression)):
            raise ValueError(
                f"estimator must be a stable_elm regressor or None; got {self.estimator!r}."
            )
        check_integer("dead_time", self.dead_time, 0)
        if self.horizon is not None:
            check_integer("horizon", self.horizon, 1)
        outputs = _fixed_lags("output_lags", self.output_lags, least=1, shift=0)
        inputs = _fixed_lags("input_lags", self.input_lags, least=0, shift=self.dead_time)
        if self.season is not None:
            check_integer("season", self.season, 1)
            if (self.estimator, outputs, inputs, self.dead_time) != (None, None, None, 0):
                raise ValueError("A seasonal model takes no estimator, lags or dead_time.")
            season = int(self.season)
            return seasonal_trial(season, channels, records, forgetting, self._seed(), self.horizon)
        is_fed_back = bool(fed_back(longest(records)).any())
        choices = LagChoices(
            outputs, inputs if channels.n_inputs else (), self.dead_time, is_fed_back
        )
        if inputs is None and _is_one_wave(longest(records).u):
            choices = replace(choices, inputs=(self.dead_time + 1,))
        if choices.outputs == choices.inputs == ():
            raise ValueError("output_lags and input_lags leave the model nothing to look at.")
        if any(record.has_gaps for record in records):
            return sensor_trial(
                self.estimator, choices, channels, records, forgetting, self._seed()
            )
        trial = lagged_trial(
            self.estimator, choices, channels, records, forgetting, self._seed(), self.horizon
        )
        is_series = self.estimator is None and not channels.n_inputs
        return with_season_noted(trial, records, self.horizon) if is_series else trial

    def coefficients(self) -> tuple[Array, Array, Array]:
        """Return a, b and c of y[t] = Σ a y[t - output lag] + Σ b u[t - input lag] + c.

        They are in original units, and exist for a linear model. With one flat output and at
        most one input, a and b are vectors; otherwise each a[i] and b[j] is a matrix with a row
        per output.
        """
        plant = self._state
        if self.season_:
            raise ValueError("A seasonal model is the mean of several, so it has no one equation.")
        if not self.is_linear_:
            raise ValueError(
                "This model is nonlinear, so it has no such coefficients. For a linear one, pass "
                "estimator=WellConditionedELMRegressor()."
            )
        a, b, c = map(np.array, plant.dynamics.coefficients())
        return (
            (a.ravel(), b.ravel(), c[0])
            if plant.channels.is_flat and b.shape[2] <= 1
            else (a, b, c)
        )

    @property
    def estimator_(self) -> Any:
        """The fitted regressor; None for a seasonal model, which has several.

        Its inputs are the lagged outputs, then the lagged inputs; or a soft sensor's means.
        """
        return getattr(self._state.dynamics, "estimator", None)

    @property
    def season_(self) -> int | None:
        """The samples in a season; 1 for a trend alone, and None for a model with neither."""
        return getattr(self._state.dynamics, "season", None)

    @property
    def output_lags_(self) -> list[int]:
        return list(self._state.dynamics.lags.outputs)

    @property
    def input_lags_(self) -> list[int]:
        """The input lags in use, dead time included."""
        return list(self._state.dynamics.lags.inputs)


def _is_one_wave(u: Array) -> bool:
    """Two lags of one sine wave give it any phase, and would answer a step with a spike."""
    if u.shape[1] != 1 or len(u) < 2 * ORDERS[-1] or np.isnan(u).any():
        return False
    sizes = np.linalg.svd(standardised(lags_of(u[-2000:], ORDERS[-1])), compute_uv=False)
    return bool(sizes[2] < 0.01 * sizes[1])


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
