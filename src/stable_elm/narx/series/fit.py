"""The fit sequence of a seasonal model."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone

from stable_elm._numerics.arrays import Array
from stable_elm._runtime.warnings import ModelWarning
from stable_elm.estimators.elm import ELMRegressor
from stable_elm.narx.lagged import Lagged, as_viewed, regression_rows
from stable_elm.narx.records import Channels, Record
from stable_elm.narx.series.cautions import naive_notes, spike_notes
from stable_elm.narx.series.fitted import Seasonal
from stable_elm.narx.series.members import Member, fewest_samples, members
from stable_elm.narx.series.origins import Origins
from stable_elm.narx.series.seasons import LONGEST_SEASON
from stable_elm.narx.state import first_facts
from stable_elm.narx.trial import Trial
from stable_elm.narx.usual import UsualErrors

_PENALTY = 20.0  # on standardised features: worth so many rows that say "no effect"
_INPUT_LEAD = 10.0  # an input's feature is so much larger, and so hardly penalised
_LEAN_TO_LOGS = 2.0  # in log likelihood, since they also keep a forecast above 0
_MARGIN = 10.0  # in widths of the range: a trend is meant to leave it
_UNCHECKED_FACTOR = 1.5
_TAME = 6.0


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
    longest = max(records, key=lambda own: len(own.y))
    if len(longest.y) < fewest_samples(season):
        subject = f"A season of {season}" if season > 1 else "A forecast"
        raise ValueError(
            f"{subject} needs {fewest_samples(season)} samples in a row, and there are "
            f"{len(longest.y)}."
        )
    lowest = np.vstack([own.y for own in records]).min(axis=0)
    floor = np.where((lowest > 0) & _prefers_logs(longest.y, season), lowest / 2, 0.0)
    fit = partial(_seasonal, season, floor, channels, seed)
    state, origins = fit(records, forgetting), Origins.of(longest, season, horizon)
    if not origins.cuts:
        text = "The series is too short to test forecasts on, so the bands are a guess."
        state = replace(state, band_factor=state.band_factor * _UNCHECKED_FACTOR)
        return Trial(state, None, [], notes=((text, ModelWarning),))
    state = _calibrated(state, origins, lambda past: fit([past], 1.0))
    notes = spike_notes(state, longest) + naive_notes(state.rivals[0][1], origins)
    return Trial(state, None, [], notes=notes)


def _prefers_logs(y: Array, season: int) -> Array:
    """By Box and Cox's likelihood of the twice differenced series."""
    logs = np.log(np.maximum(y, 1e-300))
    changes = [
        np.diff(own[season:] - own[:-season] if season > 1 else own, axis=0) for own in (y, logs)
    ]
    n, sizes = len(changes[0]), (abs(y).max(axis=0), 1.0)
    plain, logged = (
        n * np.log(own.std(axis=0) + 1e-9 * size + 1e-300)
        for own, size in zip(changes, sizes, strict=True)
    )
    return logged + logs[-n:].sum(axis=0) < plain + _LEAN_TO_LOGS


def _seasonal(
    season: int,
    floor: Array,
    channels: Channels,
    seed: int,
    records: list[Record],
    forgetting: float,
) -> Seasonal:
    facts = first_facts(channels, records, seed)
    facts["envelope"] = facts["envelope"].widened(channels.n_outputs, _MARGIN)
    state = Seasonal(**facts, tail=records[-1], season=season, floor=floor, members=())
    inner = [replace(own, y=state.comparable(own.y)) for own in records]
    # A forecast starts from the last record, so that one sets how far back the members look.
    lengths = [len(own.y) for own in records]
    n_samples = lengths[-1] if lengths[-1] >= fewest_samples(season) else max(lengths)
    found = tuple(_member(own, inner, facts, forgetting) for own in members(season, n_samples))
    state = replace(state, members=found)
    return replace(state, tail=records[-1].last(state.n_initial))


def _member(
    member: Member, records: list[Record], facts: dict[str, Any], forgetting: float
) -> Lagged:
    channels: Channels = facts["channels"]
    lags, view = member.view(channels.n_inputs, channels.n_outputs)
    X, y = regression_rows(records, lags)
    features, y = map(_tamed, as_viewed(view, X, y))
    sizes = features.std(axis=0) if member.has_drift else np.sqrt(np.mean(features**2, axis=0))
    sizes[len(member.filters) * channels.n_outputs :] /= _INPUT_LEAD
    round_off = 1e-10 * (abs(view.matrix[: view.n_features]) @ abs(X).max(axis=0))
    factors = 1 / np.where(sizes > round_off, sizes, np.maximum(1e6 * round_off, 1e-100))
    view = view.scaled(factors)
    model = ELMRegressor(
        0,
        alpha=_PENALTY,
        direct_links=True,
        input_scaling="none",
        fit_intercept=member.has_drift,
        random_state=facts["seed"],
    )
    estimator = clone(model)._fit_derived(features * factors, y, forgetting)
    return Lagged(
        **facts, lags=lags, view=view, estimator=estimator, tail=records[-1].last(lags.depth)
    )


def _tamed(columns: Array) -> Array:
    """One spike could otherwise teach a member to explode."""
    centre = np.median(columns, axis=0)
    reach = _TAME * np.quantile(abs(columns - centre), 0.8, axis=0)
    is_spread = reach > 1e-6 * abs(columns - centre).max(axis=0)
    return np.where(is_spread, np.clip(columns, centre - reach, centre + reach), columns)


def _calibrated(state: Seasonal, origins: Origins, fit: Any) -> Seasonal:
    errors, scores, first_errors = [], [], []
    for own, u, past, later in origins.starts(fit):
        assert isinstance(own, Seasonal)
        errors.append(later - (run := own.envelope.held(own.run(u, past))[len(past) :]))
        first_errors.append((gaps := own.comparable(later) - own.comparable(run))[0])
        scores.append(gaps / np.maximum(own.scatter(u, past), 1e-300))
    factor = np.sqrt(np.mean(np.clip(np.vstack(scores), -10, 10) ** 2, axis=0))
    # Luck may have been kind, so a factor below 1 is only half believed, unless there is no error.
    factor = np.sqrt((factor**2 + np.maximum(factor, factor > 0) ** 2) / 2)
    naive = f"repeating the last {'season' if state.season > 1 else 'value'}"
    return replace(
        state,
        band_factor=factor,
        held_out_error=np.sqrt(np.mean(np.vstack(errors) ** 2, axis=0)),
        usual=_usual(state, origins.record, np.array(first_errors)),
        rivals=(
            ("seasonal" if state.season > 1 else "trend", origins.relative(np.vstack(errors))),
            (naive, origins.relative(origins.naive_errors)),
        ),
    )


def _usual(state: Seasonal, record: Record, first_errors: Array) -> UsualErrors:
    """One step ahead, of the samples learned and of the few held out, whichever are larger."""
    record = record.last(state.n_initial + 1000)
    predicted = state.ahead(record.u, record.y, 1)
    errors = (state.comparable(record.y) - state.comparable(predicted))[state.n_initial :]
    usual = UsualErrors.of(errors, is_free_run=False)
    return replace(
        usual, deviation=np.maximum(usual.deviation, np.sqrt(np.mean(first_errors**2, axis=0)))
    )
