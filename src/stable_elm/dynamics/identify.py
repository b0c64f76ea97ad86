"""``identify``."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from stable_elm._numerics.arrays import root_mean_square
from stable_elm._runtime.checks import check_integer
from stable_elm._runtime.warnings import DataWarning, suppress_warnings
from stable_elm.dynamics.backtest import Trial, errs_less
from stable_elm.dynamics.correlation import correlation_time
from stable_elm.dynamics.lagged.fit import UNSTABLE
from stable_elm.dynamics.lagged.selection import POOR_FREE_RUN
from stable_elm.dynamics.narx import NARX
from stable_elm.dynamics.plant import Plant
from stable_elm.dynamics.prepare import (
    BRIDGE,
    SPARSE,
    check_measured,
    is_seldom_measured,
    pieces,
    prepare,
    warn_of_held_outputs,
)
from stable_elm.dynamics.records import Channels, Record, longest, read_records
from stable_elm.dynamics.seasonal.cautions import lagged_errors
from stable_elm.dynamics.seasonal.seasons import found_season
from stable_elm.dynamics.splits import Origins, Quarters
from stable_elm.dynamics.state_space.estimator import FEWEST_SAMPLES, StateSpaceELM

_CLEAR_GAIN, _TIE, _SEASON_GAIN = 0.95, 1.01, 0.8
_FEWEST_FOR_LAGS, _MOST_FREEDOM = 30, 9
_FEWEST_FOR_UNITS = 300  # outputs measured; the units bring about half as many parameters
_WHITE, _EXACT = 1.5, 1e-6  # a correlation time, and an error in standard deviations


def identify(
    u: Any,
    y: Any,
    *,
    season: int | str | None = "auto",
    horizon: int | None = None,
    time: Any = None,
    random_state: int | np.random.Generator | np.random.RandomState | None = None,
) -> Plant:
    """Return the `NARX` or `StateSpaceELM`, linear or not, that does best on held-out samples.

    A plant's models are scored on the four quarters of the records, by fits that leave that quarter
    out. Where y is seldom measured, the result is a soft sensor. A series is scored by forecasts
    from later origins. The model's ``summary_`` says what was chosen.

    Parameters
    ----------
    u, y : signals of equal length, or lists of them for separate records
        ``u`` is None for a series with no inputs. NaN in y means "not measured". Gaps in u of up
        to 5 samples are bridged, and longer ones split the record; both give a warning.
    season : int, "auto" or None, default="auto"
        The samples in a season. "auto" looks for one; if there are inputs, only for a day, a week
        or a year of the time stamps. None looks for none.
    horizon : int, optional
        Choose for predictions this many samples ahead, instead of for a free run.
    time : time stamps, or a list of them, optional
    random_state : int, Generator, RandomState or None
    """
    if season is not None:
        check_integer("season", season, 1, "auto")
    channels, records = read_records(u, y, time)
    check_measured(records, channels)
    narx = partial(NARX, horizon=horizon, random_state=random_state)
    is_given = not (season is None or isinstance(season, str))
    if channels.n_inputs and not is_given and is_seldom_measured(records):
        sensor = narx(output_lags=0)
        return sensor._accept(sensor._trial(channels, prepare(records, channels, SPARSE), 1.0))
    records = prepare(records, channels, BRIDGE)
    n_season = _season_of(records, channels) if isinstance(season, str) else season or 1
    fills = is_given or not channels.n_inputs
    records = prepare(records, channels, replace(BRIDGE, season=n_season * fills, splits=True))
    seasonal = narx(season=n_season)
    if is_given:
        return seasonal._accept(seasonal._trial(channels, records, 1.0))
    warn_of_held_outputs(records, channels)
    if channels.n_inputs and n_season == 1:
        return _plant(narx(), narx()._trial(channels, records, 1.0), channels, records)
    return _series(narx(), seasonal, channels, records)


def _season_of(records: list[Record], channels: Channels) -> int:
    with suppress_warnings(DataWarning):
        filled = prepare(records, channels, replace(BRIDGE, season=1))
    parts = [part for record in filled for part in pieces(record)]
    return found_season(longest(parts)) if parts else 1


def _series(narx: NARX, seasonal: NARX, channels: Channels, records: list[Record]) -> Plant:
    trial, record = seasonal._trial(channels, records, 1.0), longest(records)
    if len(record.y) < _FEWEST_FOR_LAGS or trial.held_out is None:
        return seasonal._accept(trial)
    lagged, rivals = narx._trial(channels, records, 1.0), trial.plant.rivals
    errors = lagged_errors(lagged.plant, Origins.of(record, seasonal.season or 1, narx.horizon))
    if errors is None:
        return seasonal._accept(trial)
    rivals += ((_kind(lagged, "NARX"), root_mean_square(errors)),)
    if channels.n_inputs:
        if not errs_less(trial.held_out, errors, _SEASON_GAIN):
            return _plant(narx, lagged, channels, records)
    elif errs_less(errors, trial.held_out, 1 - _optimism(lagged, len(record.y))):
        return narx._accept(lagged, rivals=rivals)
    return seasonal._accept(trial, rivals=rivals)


def _optimism(lagged: Trial, n_samples: int) -> float:
    """The share of its error that a model hides, since these very samples chose its lags."""
    freedom = lagged.plant.n_initial if lagged.plant.dynamics.is_linear else _MOST_FREEDOM
    return float(np.sqrt(min(freedom, _MOST_FREEDOM) / n_samples))


def _kind(trial: Trial, family: str) -> str:
    return f"{'linear' if trial.plant.dynamics.is_linear else 'nonlinear'} {family}"


def _plant(narx: NARX, lagged: Trial, channels: Channels, records: list[Record]) -> Plant:
    """All the rivals are scored on the same samples."""
    horizon, quarters = narx.horizon, lagged.splits
    if not isinstance(quarters, Quarters) or len(longest(records).y) < 2 * FEWEST_SAMPLES:
        return narx._accept(lagged)
    if root_mean_square(least := lagged.errors(horizon)) < _EXACT:
        return narx._accept(lagged)
    # White errors from a linear model leave nothing to find but a model with fewer states.
    is_white = correlation_time(lagged.free_run_errors) < _WHITE
    is_explained = lagged.plant.dynamics.is_linear and is_white
    state_space = StateSpaceELM(random_state=narx.random_state)
    if is_explained or quarters.y.size < _FEWEST_FOR_UNITS:
        state_space.n_hidden = 0
    best: tuple[Plant, Trial] = narx, lagged
    rivals = [(_kind(lagged, "NARX"), root_mean_square(least))]
    for trial in state_space._trials(channels, records, quarters):
        score = root_mean_square(errors := trial.errors(horizon))
        rivals.append((_kind(trial, "state space"), score))
        # A stable model can imitate the controller of an unstable plant, but only roughly.
        if UNSTABLE in lagged.notes and score > POOR_FREE_RUN:
            continue
        ties = is_explained and score < _TIE * root_mean_square(least)
        if ties or errs_less(errors, least, _CLEAR_GAIN):
            best, least = (state_space, trial), errors
    return best[0]._accept(best[1], rivals=tuple(rivals))
