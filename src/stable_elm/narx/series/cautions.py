"""How a model of a series compares with plain rivals, and what is said of it."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from stable_elm._data.tails import stand_apart
from stable_elm._runtime.warnings import DataWarning, ModelWarning
from stable_elm.narx.lagged_fit import refitted
from stable_elm.narx.records import Record
from stable_elm.narx.series.fitted import Seasonal
from stable_elm.narx.series.origins import Origins
from stable_elm.narx.series.seasons import found_season
from stable_elm.narx.trial import Note, Trial

_FEWEST_TO_REFIT, _TIE = 5, 1.05


def lagged_score(state: Any, origins: Origins) -> float:
    """Of a NARX model; infinite where there are too few samples to learn its lags again."""
    if not origins.cuts or origins.cuts[0] < state.n_initial + _FEWEST_TO_REFIT:
        return np.inf
    return origins.relative(origins.errors(partial(refitted, state)))


def with_season_noted(trial: Trial, records: list[Record], horizon: int | None) -> Trial:
    """A NARX model's trial, with a note if it misses a season."""
    longest = max(records, key=lambda own: len(own.y))
    origins = Origins.of(longest, season := found_season(longest), horizon)
    if season == 1 or np.isinf(score := lagged_score(trial.state, origins)):
        return trial
    notes = naive_notes(score, origins, f" Pass season={season}, or call identify.")
    return replace(trial, notes=trial.notes + notes)


def naive_notes(score: float, origins: Origins, remedy: str = "") -> tuple[Note, ...]:
    naive = origins.relative(origins.naive_errors)
    if origins.season == 1 or score <= _TIE * naive + 1e-6:
        return ()
    text = (
        f"On held-out forecasts, repeating the last season of {origins.season} samples does better "
        f"than this model: its RMSE is {naive / score:.2f} of the model's.{remedy}"
    )
    return ((text, ModelWarning),)


def spike_notes(state: Seasonal, record: Record) -> tuple[Note, ...]:
    z = state.comparable(record.y)
    is_wild = np.any(
        [stand_apart(own) for own in (z[state.season :] - z[: -state.season]).T], axis=0
    )
    if not is_wild.any():
        return ()
    text = (
        f"The series jumps at sample {state.season + np.argmax(is_wild)}, far more than "
        "elsewhere, and forecasts may echo that. If a value there is an error, make it blank (NaN)."
    )
    return ((text, DataWarning),)
