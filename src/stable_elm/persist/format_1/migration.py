"""A fitted state of format 1, brought up to date with its answers kept."""

from typing import Any

from stable_elm._model.fitted import Fitted
from stable_elm._model.fitted_layer import FittedLayer
from stable_elm._model.known_range import OutsideRule
from stable_elm._model.profile import InputProfile
from stable_elm._runtime.state import Settings
from stable_elm.dynamics.clock import Clock
from stable_elm.dynamics.fitted import FittedPlant
from stable_elm.dynamics.lagged.model import LagModel
from stable_elm.persist.format_1.parts import part
from stable_elm.persist.format_1.predictors import predictor
from stable_elm.persist.format_2 import with_screen
from stable_elm.tables.encode.inputs import FittedEncoder


def migrated(old: Any, settings: Settings) -> Any:
    """Format 1 lacks the settings of the fit, so the estimator's present ones stand in."""
    match type(old).__name__:
        case "Inputs":
            return FittedEncoder(part(old))
        case "FittedLayer":
            return FittedLayer(part(old.inputs), part(old.layer))
        case "Identified":
            sizes = old.channels.n_inputs, old.channels.n_outputs
            return FittedPlant(
                dynamics=LagModel(*sizes, part(old.lags), old.estimator),
                channels=part(old.channels),
                envelope=part(old.envelope),
                sample_time=old.sample_time,
                held_out_error=old.held_out_error,
                band_factor=old.band_factor,
                drift=0 * old.band_factor,
                tail=part(old.tail),
                seed=old.seed,
                clock=_clock(old.sample_time, old.tail.end_time),
                settings=settings,
            )
    fitted = Fitted(
        part(old.inputs),
        part(old.targets),
        part(old.frozen_on),
        part(old.seen),
        predictors=tuple(predictor(head, old.seen.n_rows) for head in old.heads),
        settings=settings,
        outside_rule=OutsideRule(margin=0.25, least_share=0.25, usual_share=0.995),
        file_columns=old.file_columns,
        profile=InputProfile.unknown(old.inputs.n_columns, len(old.seen.mean)),
    )
    return with_screen(fitted)


def _clock(sample_time: float | None, end_time: float | None) -> Clock:
    """It did not record whether its stamps were dates, nor how many rows it had seen."""
    if sample_time is None or end_time is None:
        return Clock.of_rows(0)
    return Clock("number", sample_time, end_time)
