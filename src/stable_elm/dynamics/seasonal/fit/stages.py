"""The fit sequence of a seasonal model."""

from dataclasses import replace

import numpy as np

from stable_elm._numerics.arrays import Array, root_mean_square
from stable_elm._runtime.warnings import ModelWarning
from stable_elm.dynamics.fitted import FittedPlant, ResidualStats
from stable_elm.dynamics.lagged.model import LagModel
from stable_elm.dynamics.records.prepare import fewest_samples
from stable_elm.dynamics.records.record import Channels, Record, longest
from stable_elm.dynamics.records.splits import RollingOrigins
from stable_elm.dynamics.records.wall_clock import on_the_wall
from stable_elm.dynamics.seasonal.fit.cautions import naive_notes
from stable_elm.dynamics.seasonal.fit.members import Member, members
from stable_elm.dynamics.seasonal.fit.seasons import LONGEST_SEASON
from stable_elm.dynamics.seasonal.jumps import jump_limits, jump_notes
from stable_elm.dynamics.seasonal.model import SeasonalModel
from stable_elm.dynamics.trial import HeldOutRun, Trial, held_out_runs
from stable_elm.estimators.elm import ELMRegressor

_PENALTY = 20.0  # on standardised features: worth so many rows that say "no effect"
_INPUT_LEAD = 10.0  # an input's feature is so much larger, and so hardly penalised
_LEAN_TO_LOGS = 2.0  # in log likelihood, since they also keep a forecast above 0
_MARGIN = 10.0  # in widths of the range: a trend is meant to leave it
_UNCHECKED_FACTOR = 1.5
_WINSOR_LIMIT = 6.0


def seasonal_trial(
    season: int,
    channels: Channels,
    records: list[Record],
    forgetting: float,
    seed: int,
    horizon: int | None,
) -> Trial:
    if season > LONGEST_SEASON:
        raise ValueError(f"season must be at most {LONGEST_SEASON:,}; got {season:,}. Resample.")
    records = [on_the_wall(record, record.clock, season)[0] for record in records]
    record = longest(records)
    if len(record.y) < fewest_samples(season):
        subject = f"A season of {season}" if season > 1 else "A forecast"
        raise ValueError(
            f"{subject} needs {fewest_samples(season)} samples in a row, and there are "
            f"{len(record.y)}."
        )
    lowest = np.vstack([record.y for record in records]).min(axis=0)
    floor = np.where((lowest > 0) & _prefers_logs(record.y, season), lowest / 2, 0.0)
    blank = SeasonalModel(channels.n_inputs, channels.n_outputs, season, floor, ())
    blank = replace(blank, jump_limits=jump_limits(z := blank.comparable(record.y), season))
    taken = blank.jumps_in(record.u, z)
    model = _fitted(blank, records, forgetting, seed)
    model = replace(model, step_variance=taken.sum(axis=0) ** 2 / len(z))
    plant = FittedPlant.of(model, channels, records, seed)
    plant = replace(plant, envelope=plant.envelope.widened(channels.n_outputs, _MARGIN))
    record = blank.without_jumps(record)  # no forecast could have foreseen them
    if not (origins := RollingOrigins.of(record, season, horizon)).stretches:
        text = "The series is too short to test forecasts on, so the bands are a guess."
        plant = replace(plant, band_factor=plant.band_factor * _UNCHECKED_FACTOR)
        return Trial(plant, notes=(*jump_notes(taken), (text, ModelWarning)))
    runs = list(
        held_out_runs(lambda cut: _fitted(blank, [origins.before(cut)], 1.0, seed), origins)
    )
    errors = np.vstack([run.errors for run in runs])
    score = root_mean_square(errors / origins.scale)
    rivals = (
        ("seasonal" if season > 1 else "trend", score),
        (f"repeating the last {'season' if season > 1 else 'value'}", origins.naive_score),
    )
    plant = replace(plant, held_out_error=np.sqrt(np.mean(errors**2, axis=0)), rivals=rivals)
    notes = jump_notes(taken) + naive_notes(score, origins)
    return Trial(_calibrated(plant, runs, record), notes=notes, held_out=errors / origins.scale)


def _prefers_logs(y: Array, season: int) -> Array:
    """By Box and Cox's likelihood of the twice differenced series."""
    logs = np.log(np.maximum(y, 1e-300))
    changes = [
        np.diff(series[season:] - series[:-season] if season > 1 else series, axis=0)
        for series in (y, logs)
    ]
    n, sizes = len(changes[0]), (abs(y).max(axis=0), 1.0)
    plain, logged = (
        n * np.log(change.std(axis=0) + 1e-9 * size + 1e-300)
        for change, size in zip(changes, sizes, strict=True)
    )
    return logged + logs[-n:].sum(axis=0) < plain + _LEAN_TO_LOGS


def _fitted(
    blank: SeasonalModel, records: list[Record], forgetting: float, seed: int
) -> SeasonalModel:
    inner = [replace(record, y=blank.steadied(record.u, record.y)) for record in records]
    # A forecast starts from the last record, so that one sets how far back the members look.
    lengths = [len(record.y) for record in records]
    n_samples = lengths[-1] if lengths[-1] >= fewest_samples(blank.season) else max(lengths)
    forms = members(blank.season, n_samples)
    return replace(blank, members=tuple(_member(form, inner, forgetting, seed) for form in forms))


def _member(member: Member, records: list[Record], forgetting: float, seed: int) -> LagModel:
    n_inputs, n_outputs = records[0].u.shape[1], records[0].y.shape[1]
    lags, lag_features = member.features(n_inputs, n_outputs)
    parts = zip(*(member.examples(r.u, r.y, lags.depth) for r in records), strict=True)
    features, y = (_winsorized(np.vstack(part)) for part in parts)
    largest = abs(np.vstack([record.signals for record in records])).max(axis=0)
    largest = largest[lags.positions(n_inputs, n_outputs, len(largest)) % len(largest)]
    sizes = features.std(axis=0) if member.has_drift else np.sqrt(np.mean(features**2, axis=0))
    sizes[len(member.filters) * n_outputs :] /= _INPUT_LEAD
    round_off = 1e-10 * (abs(lag_features.matrix[: lag_features.n_features]) @ largest)
    factors = 1 / np.where(sizes > round_off, sizes, np.maximum(1e6 * round_off, 1e-100))
    lag_features = lag_features.scaled(factors)
    model = ELMRegressor(
        0,
        alpha=_PENALTY,
        direct_links=True,
        input_scaling="none",
        fit_intercept=member.has_drift,
        drop_outliers=False,
        random_state=seed,
    )
    estimator = model._fit_derived(features * factors, y, forgetting)
    return LagModel(n_inputs, n_outputs, lags, estimator, lag_features)


def _winsorized(columns: Array) -> Array:
    """One spike could otherwise teach a member to explode."""
    centre = np.median(columns, axis=0)
    half_width = _WINSOR_LIMIT * np.quantile(abs(columns - centre), 0.8, axis=0)
    is_spread = half_width > 1e-6 * abs(columns - centre).max(axis=0)
    return np.where(is_spread, np.clip(columns, centre - half_width, centre + half_width), columns)


def _calibrated(plant: FittedPlant, runs: list[HeldOutRun], record: Record) -> FittedPlant:
    """Not by `bands.calibrated`, which takes the errors for one long run.

    These come from many origins, and its allowance for few swings made intervals 11% worse.
    """
    scores, first_errors = [], []
    for model, u, y, n, errors in runs:
        assert isinstance(model, SeasonalModel)
        first_errors.append((gaps := model.comparable(y[n:]) - model.comparable(y[n:] - errors))[0])
        gaps = gaps * (abs(errors) > 1e-10 * abs(y).max(axis=0))  # round-off is no error
        scores.append(gaps / np.maximum(model.scatter(u, y[:n]), 1e-300))
    factor = np.sqrt(np.mean(np.clip(np.vstack(scores), -10, 10) ** 2, axis=0))
    # Luck may have been kind, so a factor below 1 is only half believed, unless there is no error.
    factor = np.sqrt((factor**2 + np.maximum(factor, factor > 0) ** 2) / 2)
    # One step ahead: the errors of the samples learned or of the few held out, if those are larger.
    model, record = plant.dynamics, record.last(plant.n_initial + 1000)
    errors = model.comparable(record.y) - model.comparable(model.ahead(record.u, record.y, 1))
    learned = ResidualStats.of(errors[plant.n_initial :], is_free_run=False)
    deviation = np.maximum(learned.deviation, np.sqrt(np.mean(np.square(first_errors), axis=0)))
    return replace(plant, band_factor=factor, residuals=replace(learned, deviation=deviation))
