"""How a model of a series compares with plain rivals, and what is said of it."""

from dataclasses import replace

from stable_elm._numerics.arrays import Array, root_mean_square
from stable_elm._runtime.warnings import ModelWarning
from stable_elm.dynamics.fitted import FittedPlant
from stable_elm.dynamics.lagged.fit.stages import refitted
from stable_elm.dynamics.records.record import Record, longest
from stable_elm.dynamics.records.splits import RollingOrigins
from stable_elm.dynamics.seasonal.fit.seasons import found_season
from stable_elm.dynamics.trial import Note, Trial, held_out_errors

_FEWEST_TO_REFIT, _TIE = 5, 1.05


def lagged_errors(plant: FittedPlant, origins: RollingOrigins) -> Array | None:
    """Of a NARX model, in standard deviations; None with too few samples to learn it again."""
    if not origins.stretches or origins.stretches[0].fold < plant.n_initial + _FEWEST_TO_REFIT:
        return None
    errors = held_out_errors(lambda cut: refitted(plant.dynamics, origins.before(cut)), origins)
    return errors / origins.scale


def with_season_noted(trial: Trial, records: list[Record], horizon: int | None) -> Trial:
    """A NARX model's trial, with a note if it misses a season."""
    origins = RollingOrigins.of(record := longest(records), season := found_season(record), horizon)
    if season == 1 or (errors := lagged_errors(trial.plant, origins)) is None:
        return trial
    remedy = f" Pass season={season}, or call identify."
    return replace(
        trial, notes=trial.notes + naive_notes(root_mean_square(errors), origins, remedy)
    )


def naive_notes(score: float, origins: RollingOrigins, remedy: str = "") -> tuple[Note, ...]:
    if origins.season == 1 or score <= _TIE * origins.naive_score + 1e-6:
        return ()
    text = (
        f"On held-out forecasts, repeating the last season of {origins.season} samples does better "
        f"than this model: its RMSE is {origins.naive_score / score:.2f} of the model's.{remedy}"
    )
    return ((text, ModelWarning),)
