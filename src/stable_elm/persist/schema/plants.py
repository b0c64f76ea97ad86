"""The fitted state of each kind of plant model."""

from stable_elm._model.level import Level
from stable_elm.narx.clock import Clock
from stable_elm.narx.envelope import Envelope
from stable_elm.narx.lagged import Lagged
from stable_elm.narx.lags import Lags
from stable_elm.narx.records import Channels
from stable_elm.narx.records import Record as Samples
from stable_elm.narx.rest import Rest
from stable_elm.narx.sensor.fitted import Sensor
from stable_elm.narx.series.fitted import Seasonal
from stable_elm.narx.state_space.fitted import Latent, Standard
from stable_elm.narx.state_space.observer import Observer
from stable_elm.narx.state_space.system import System
from stable_elm.narx.state_space.updating import Evidence
from stable_elm.narx.usual import UsualErrors
from stable_elm.narx.view import View
from stable_elm.persist.entries import (
    FLAG,
    MATRIX,
    NAMES,
    NUMBER,
    POSITIONS,
    SETTINGS,
    TEXT,
    VECTOR,
    WHOLE,
    Entry,
    Free,
    Kinds,
    ListOf,
    Maybe,
    Record,
)

LEVEL = Maybe(Record(Level, offset=VECTOR, weight=VECTOR))
_CHANNELS = Record(
    Channels, input_names=NAMES, output_names=NAMES, n_inputs=WHOLE, n_outputs=WHOLE, is_flat=FLAG
)
_ENVELOPE = Record(
    Envelope,
    labels=ListOf(TEXT),
    low=VECTOR,
    high=VECTOR,
    margin=NUMBER,
    held_within=NUMBER,
    diverged=NUMBER,
)
_PLANT: dict[str, Entry] = {
    "channels": _CHANNELS,
    "envelope": _ENVELOPE,
    "sample_time": Maybe(NUMBER),
    "held_out_error": Maybe(VECTOR),
    "band_factor": VECTOR,
    "drift": VECTOR,
    "n_held_out": WHOLE,
    "tail": Record(Samples, u=MATRIX, y=MATRIX, sample_time=Maybe(NUMBER), end_time=Maybe(NUMBER)),
    "seed": WHOLE,
    "settings": SETTINGS,
    "file_styles": ListOf(TEXT),
    "rest": Maybe(Record(Rest, anchor=VECTOR, bands=VECTOR, n_still=WHOLE)),
    "rivals": ListOf(ListOf(TEXT, NUMBER)),
    "clock": Record(Clock, unit=TEXT, step=NUMBER, last=NUMBER, zone=Maybe(TEXT), n_since=WHOLE),
    "usual": Maybe(
        Record(UsualErrors, is_free_run=FLAG, deviation=VECTOR, correlation_time=VECTOR)
    ),
    "holds": Maybe(POSITIONS),
    "level": LEVEL,
}
_LAGS = Record(Lags, outputs=ListOf(WHOLE), inputs=ListOf(WHOLE))
_VIEW = Record(
    View,
    starts=POSITIONS,
    positions=POSITIONS,
    weights=VECTOR,
    constants=VECTOR,
    n_lags=WHOLE,
    n_outputs=WHOLE,
)
_NARX = Record(
    Lagged,
    **_PLANT,
    lags=_LAGS,
    estimator=Free(),
    near_estimator=Free(),
    reach=WHOLE,
    view=Maybe(_VIEW),
)
_SENSOR = Record(Sensor, **_PLANT, lags=_LAGS, estimator=Free(), view=_VIEW)
_SEASONAL = Record(Seasonal, **_PLANT, season=WHOLE, floor=VECTOR, members=ListOf(_NARX))
_SYSTEM = Record(System, n_states=WHOLE, M=MATRIX, Z=MATRIX, beta=MATRIX, W=MATRIX)
_STANDARD = Record(Standard, mean=VECTOR, scale=VECTOR)
_STATE_SPACE = Record(
    Latent,
    **_PLANT,
    recent=Record(Samples, u=MATRIX, y=MATRIX),
    inputs=_STANDARD,
    outputs=_STANDARD,
    observer=Record(Observer, system=_SYSTEM, noise=MATRIX, mean=VECTOR, covariance=MATRIX),
    evidence=Record(
        Evidence, centre=VECTOR, precision=MATRIX, floor=VECTOR, weight=VECTOR, open_weights=VECTOR
    ),
)

PLANTS: Kinds = {
    "narx": (Lagged, _NARX),
    "sensor": (Sensor, _SENSOR),
    "seasonal": (Seasonal, _SEASONAL),
    "state_space": (Latent, _STATE_SPACE),
}
