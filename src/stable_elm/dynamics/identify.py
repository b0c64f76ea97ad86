"""``identify``."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from stable_elm._numerics.arrays import root_mean_square
from stable_elm._runtime.checks import check_choice, check_flag, check_integer
from stable_elm._runtime.warnings import DataWarning, ModelWarning, suppress_warnings, warn
from stable_elm.dynamics.choice import chosen
from stable_elm.dynamics.lagged.fit.selection import LagChoices
from stable_elm.dynamics.lagged.fit.stages import UNSTABLE
from stable_elm.dynamics.narx import NARX
from stable_elm.dynamics.plant import Plant
from stable_elm.dynamics.records.feedback import refuse_pure_feedback
from stable_elm.dynamics.records.prepare import (
    BRIDGE,
    SPARSE,
    SPLIT,
    check_measured,
    fewest_samples,
    is_seldom_measured,
    pieces,
    prepare,
    screened,
    without_held_outputs,
)
from stable_elm.dynamics.records.record import Channels, Record, longest
from stable_elm.dynamics.records.resampling import read_resampled
from stable_elm.dynamics.records.splits import BlockedFolds, RollingOrigins
from stable_elm.dynamics.residual_tests import failed, residual_tests
from stable_elm.dynamics.seasonal.fit.cautions import lagged_errors
from stable_elm.dynamics.seasonal.fit.seasons import found_season
from stable_elm.dynamics.seasonal.jumps import since_launch
from stable_elm.dynamics.seasonal.model import SeasonalModel
from stable_elm.dynamics.sensor.fit.stages import sensor_trial
from stable_elm.dynamics.state_space_elm import FEWEST_SAMPLES, StateSpaceELM
from stable_elm.dynamics.transfer_functions import FEWEST_FOR_TRANSFER, TransferFunctions
from stable_elm.dynamics.trial import Trial, errs_less

_SEASON_GAIN, _FEWEST_SWINGS = 0.8, 3
_FEWEST_FOR_LAGS, _MOST_FREEDOM, _MOST_TESTED = 30, 9, 20_000
_FEWEST_FOR_UNITS = 300  # outputs measured; the units bring about half as many parameters
_EXACT = 1e-6  # an error in standard deviations


def identify(
    u: Any,
    y: Any,
    *,
    season: int | str | None = "auto",
    horizon: int | None = None,
    time: Any = None,
    every: str | float | None = None,
    kind: str = "auto",
    paths: Mapping[tuple[Any, Any], str | Sequence[str]] | None = None,
    max_dead_time: int | None = None,
    running: Any = None,
    drop_outliers: bool = True,
    random_state: int | np.random.Generator | np.random.RandomState | None = None,
) -> Plant:
    """Return the `TransferFunctions`, `NARX` or `StateSpaceELM` that does best when held out.

    A plant's models are scored on the four quarters of the records, by fits that leave that quarter
    out. Where y is seldom measured, the result is a soft sensor. A series is scored by forecasts
    from later origins. The model's ``summary_`` says what was chosen.

    Parameters
    ----------
    u, y : signals of equal length, or lists of them for separate records
        ``u`` is None for a series with no inputs. NaN, or a code such as -9999, is a gap. Gaps of
        up to 5 samples are bridged, and longer ones split the record; both give a warning.
    season : int, "auto" or None, default="auto"
        The samples in a season. "auto" looks for one; if there are inputs, only for a day, a week
        or a year of the time stamps. None looks for none.
    horizon : int, optional
        Choose for predictions this many samples ahead, instead of for a free run.
    time : time stamps, or a list of them, optional
        By default a pandas index. Late stamps, absent rows and values that were stored only on
        change are put on an even grid.
    every : str or number, optional
        The step of that grid, such as "1min", or a number in the stamps' own unit.
    kind : {"auto", "plant", "sensor"}, default="auto"
        "auto" makes a soft sensor where y is mostly blank, or is held between laboratory values.
    paths, max_dead_time : optional
        What you know of the plant, as for `TransferFunctions`. The result is then of that class.
    running : flags, or a list of them, optional
        One for each row. Rows where it is False, as in a trip or a shutdown, are gaps.
    drop_outliers : bool, default=True
        False takes codes and gross errors as measurements.
    random_state : int, Generator, RandomState or None
    """
    if season is not None:
        check_integer("season", season, 1, "auto")
    check_choice("kind", kind, ("auto", "plant", "sensor"))
    channels, records = read_resampled(u, y, time, every, kind, running)
    check_measured(records, channels)
    check_flag("drop_outliers", drop_outliers)
    narx = partial(NARX, horizon=horizon, drop_outliers=drop_outliers, random_state=random_state)
    is_given = not (season is None or isinstance(season, str))
    if kind == "sensor" and (is_given or not channels.n_inputs):
        raise ValueError("A soft sensor needs inputs, and takes no season.")
    n_given = len(longest(records).y)
    records = screened(records, channels) if drop_outliers else records
    if paths or max_dead_time is not None:
        if kind == "sensor" or is_given or is_seldom_measured(records):
            raise ValueError(
                "paths and max_dead_time are for transfer functions, which take no season and need "
                "outputs that are measured in most samples."
            )
        known = TransferFunctions(
            paths, max_dead_time, drop_outliers=drop_outliers, random_state=random_state
        )
        return known._fit_prepared(channels, prepare(records, channels, SPLIT))
    if not channels.n_inputs:
        records = list(map(since_launch, records))
        if isinstance(season, int) and len(longest(records).y) < fewest_samples(season) <= n_given:
            warn(f"That leaves under two seasons of {season}, so it gets none.", ModelWarning)
            season = 1
    if channels.n_inputs and not is_given and kind != "plant":
        sparse = without_held_outputs(records, channels, kind == "sensor")
        if kind == "sensor" or is_seldom_measured(sparse):
            sparse = screened(sparse, channels, policy=SPARSE) if drop_outliers else sparse
            sensor, sparse = narx(output_lags=0), prepare(sparse, channels, SPARSE)
            choices = LagChoices((), None, 0)
            trial = sensor_trial(None, choices, channels, sparse, 1.0, sensor._seed())
            return sensor._accept(trial, sparse)
    records = prepare(records, channels, BRIDGE)
    n_season = _season_of(records, channels) if isinstance(season, str) else season or 1
    fills = is_given or not channels.n_inputs
    records = prepare(records, channels, replace(SPLIT, season=n_season * fills))
    seasonal = narx(season=n_season)
    if is_given:
        return seasonal._accept(seasonal._trial(channels, records, 1.0), records)
    refuse_pure_feedback(longest(records), channels)
    if channels.n_inputs and n_season == 1:
        return _plant(narx(), None, channels, records)
    return _series(narx(), seasonal, channels, records)


def _season_of(records: list[Record], channels: Channels) -> int:
    filled = records  # a plant's record that is too broken to fill is split instead
    with suppress_warnings(DataWarning), suppress(*[ValueError] * bool(channels.n_inputs)):
        filled = prepare(records, channels, replace(BRIDGE, season=1))
    parts = [part for record in filled for part in pieces(record)]
    return found_season(longest(parts)) if parts else 1


def _series(narx: NARX, seasonal: NARX, channels: Channels, records: list[Record]) -> Plant:
    trial, record = seasonal._trial(channels, records, 1.0), longest(records)
    model = trial.plant.dynamics
    assert isinstance(model, SeasonalModel)
    ends_in_jumps = model.without_jumps(trial.plant.tail) is not trial.plant.tail
    if len(record.y) < _FEWEST_FOR_LAGS or trial.held_out is None or ends_in_jumps:
        return seasonal._accept(trial, records)
    if not channels.n_inputs:  # its rival must not learn a spike either
        record = longest(records := list(map(model.without_jumps, records)))
    lagged, rivals = narx._trial(channels, records, 1.0), trial.plant.rivals
    errors = lagged_errors(
        lagged.plant, RollingOrigins.of(record, seasonal.season or 1, narx.horizon)
    )
    if errors is None:
        return seasonal._accept(trial, records)
    rivals += ((lagged.name, root_mean_square(errors)),)
    if channels.n_inputs:
        if not errs_less(trial.held_out, errors, _SEASON_GAIN):
            return _plant(narx, lagged, channels, records)
    elif errs_less(errors, trial.held_out, 1 - _optimism(lagged, len(record.y), model.season)):
        jumps = [note for note in trial.notes if note[1] is DataWarning]
        return narx._accept(replace(lagged, notes=(*lagged.notes, *jumps)), records, rivals=rivals)
    return seasonal._accept(trial, records, rivals=rivals)


def _optimism(lagged: Trial, n_samples: int, season: int) -> float:
    """The share of its error that a model hides, since these very samples chose its lags."""
    if season == 1 and lagged.plant.dynamics.is_linear:
        return 0.0  # it is no richer than the trend model, and it alone can return to a mean
    freedom = lagged.plant.n_initial if lagged.plant.dynamics.is_linear else _MOST_FREEDOM
    return float(np.sqrt(min(freedom, _MOST_FREEDOM) / n_samples))


def _plant(narx: NARX, lagged: Trial | None, channels: Channels, records: list[Record]) -> Plant:
    """The cheapest kind first. The search ends if that leaves nothing to find."""
    shared: dict[str, Any] = {
        "drop_outliers": narx.drop_outliers,
        "random_state": narx.random_state,
    }
    transfer, state_space = TransferFunctions(**shared), StateSpaceELM(**shared)
    if len(longest(records).y) >= FEWEST_FOR_TRANSFER and _n_swings(records) < _FEWEST_SWINGS:
        return transfer._accept(transfer._trial(channels, records, 1.0), records)
    if len(longest(records).y) < FEWEST_SAMPLES:
        return narx._accept(lagged or narx._trial(channels, records, 1.0), records)
    trials = [transfer._trial(channels, records, 1.0)]
    if not trials[0].leaves_nothing:
        lagged = lagged or narx._trial(channels, records, 1.0)
        if not isinstance(folds := lagged.splits, BlockedFolds) or UNSTABLE in lagged.notes:
            return narx._accept(lagged, records)
        trials.append(lagged)
        if (
            len(longest(records).y) >= 2 * FEWEST_SAMPLES
            and root_mean_square(lagged.errors(None)) > _EXACT
        ):
            if folds.y.size < _FEWEST_FOR_UNITS or not _shows_a_curve(
                trials[0], lagged, longest(records)
            ):
                state_space.n_hidden = 0
            trials += state_space._trials(channels, records, folds)
    best, rivals = chosen(trials, narx.horizon)
    models = {"transfer functions": transfer, "NARX": narx, "state space": state_space}
    return models[best.plant.dynamics.family]._accept(best, records, rivals=rivals)


def _n_swings(records: list[Record]) -> float:
    """How often the liveliest input crosses its range. A few bumps cannot test a richer model."""
    travel = sum(abs(np.diff(record.u, axis=0)).sum(axis=0) for record in records)
    ranges = np.ptp(np.vstack([record.u for record in records]), axis=0)
    return float(np.max(travel / np.where(ranges > 0, ranges, 1)))


def _shows_a_curve(transfer: Trial, lagged: Trial, record: Record) -> bool:
    """A state-space model's folds start from its full fit, which flatters hidden units.

    So the evidence for units must come from elsewhere: from NARX, whose folds start afresh, from
    the linear NARX's residuals, or from curves that make the transfer functions the better model.
    """
    dynamics, record = lagged.plant.dynamics, record.last(_MOST_TESTED)
    is_better = root_mean_square(transfer.errors(None)) < root_mean_square(lagged.errors(None))
    if not dynamics.is_linear or (is_better and not transfer.plant.dynamics.is_linear):
        return True
    signals = record.u, record.y, record.y - dynamics.ahead(record.u, record.y, 1)
    u, y, errors = (signal[dynamics.n_initial :] for signal in signals)
    return "linearity" in failed(residual_tests(u, y, errors, lagged.plant.channels))
