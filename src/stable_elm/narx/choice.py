"""``identify``."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from stable_elm._runtime.checks import check_integer
from stable_elm.narx.gaps import (
    bridged,
    check_measured,
    is_seldom_measured,
    split_at_gaps,
    warn_of_held_outputs,
)
from stable_elm.narx.held_out import correlation_time
from stable_elm.narx.lagged_fit import UNSTABLE
from stable_elm.narx.model import NARX
from stable_elm.narx.plant import Plant
from stable_elm.narx.records import Channels, Record, read_records
from stable_elm.narx.selection import POOR_FREE_RUN
from stable_elm.narx.series.blanks import filled, season_of
from stable_elm.narx.series.cautions import lagged_score
from stable_elm.narx.series.origins import Origins
from stable_elm.narx.state_space.model import FEWEST_SAMPLES, StateSpaceELM
from stable_elm.narx.trial import Trial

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
    channels, records = read_records(u, y, time, gaps_in="uy")
    check_measured(records, channels)
    narx = partial(NARX, horizon=horizon, random_state=random_state)
    is_given = not (season is None or isinstance(season, str))
    if channels.n_inputs and not is_given and is_seldom_measured(records):
        sensor = narx(output_lags=0)
        return sensor._accept(sensor._trial(channels, records, 1.0))
    records = [replace(own, u=bridged(own.u, channels.input_labels)) for own in records]
    n_season = season_of(records, channels) if isinstance(season, str) else season or 1
    if is_given or not channels.n_inputs:
        records = [filled(own, n_season, channels) for own in records]
    records, seasonal = split_at_gaps(records, channels), narx(season=n_season)
    if is_given:
        return seasonal._accept(seasonal._trial(channels, records, 1.0))
    warn_of_held_outputs(records, channels)
    if channels.n_inputs and n_season == 1:
        return _plant(narx(), narx()._trial(channels, records, 1.0), channels, records)
    return _series(narx(), seasonal, channels, records)


def _series(narx: NARX, seasonal: NARX, channels: Channels, records: list[Record]) -> Plant:
    longest = max(records, key=lambda own: len(own.y))
    trial = seasonal._trial(channels, records, 1.0)
    if len(longest.y) < _FEWEST_FOR_LAGS:
        return seasonal._accept(trial)
    origins = Origins.of(longest, seasonal.season or 1, narx.horizon)
    lagged = narx._trial(channels, records, 1.0)
    if not trial.state.rivals:
        return seasonal._accept(trial)
    own, least = trial.state.rivals[0][1], lagged_score(lagged.state, origins)
    rivals = (*trial.state.rivals, *[(_kind(lagged, "NARX"), least)] * bool(np.isfinite(least)))
    if channels.n_inputs:
        if own > _SEASON_GAIN * least:
            return _plant(narx, lagged, channels, records)
    elif least < own * (1 - _flattery(lagged, len(longest.y))):
        return narx._accept(lagged, rivals=rivals)
    return seasonal._accept(trial, rivals=rivals)


def _flattery(lagged: Trial, n_samples: int) -> float:
    """The share of its error that a model hides, since these very samples chose its lags."""
    freedom = lagged.state.n_initial if lagged.state.is_linear else _MOST_FREEDOM
    return float(np.sqrt(min(freedom, _MOST_FREEDOM) / n_samples))


def _kind(trial: Trial, family: str) -> str:
    return f"{'linear' if trial.state.is_linear else 'nonlinear'} {family}"


def _plant(narx: NARX, lagged: Trial, channels: Channels, records: list[Record]) -> Plant:
    """A state-space model must save 5% of NARX's error."""
    horizon = narx.horizon
    is_long = max(len(record.y) for record in records) >= 2 * FEWEST_SAMPLES
    if lagged.folds is None or not is_long:
        return narx._accept(lagged)
    least = lagged.score(horizon)
    if least < _EXACT:
        return narx._accept(lagged)

    # White errors from a linear model leave nothing to find but a model with fewer states.
    is_explained = lagged.state.is_linear and correlation_time(lagged.free_run_errors) < _WHITE
    latent = StateSpaceELM(random_state=narx.random_state)
    if is_explained or lagged.folds.y.size < _FEWEST_FOR_UNITS:
        latent.n_hidden = 0
    best: tuple[Plant, Trial] = narx, lagged
    rivals = [(_kind(lagged, "NARX"), least)]
    for trial in latent._trials(channels, records):
        score = trial.score(horizon)
        rivals.append((_kind(trial, "state space"), score))
        # A stable model can imitate the controller of an unstable plant, but only roughly.
        is_false = UNSTABLE in lagged.notes and score > POOR_FREE_RUN
        if score < (_TIE if is_explained else _CLEAR_GAIN) * least and not is_false:
            best, least = (latent, trial), score
    return best[0]._accept(best[1], rivals=tuple(rivals))
