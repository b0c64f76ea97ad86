"""A fitted plant, and each kind of dynamics."""

from stable_elm.dynamics.envelope import Envelope
from stable_elm.dynamics.fitted import FittedPlant, ResidualStats
from stable_elm.dynamics.lagged.features import LagFeatures
from stable_elm.dynamics.lagged.lags import Lags
from stable_elm.dynamics.lagged.model import LagModel
from stable_elm.dynamics.records.clock import Clock
from stable_elm.dynamics.records.record import Channels, Record
from stable_elm.dynamics.seasonal.model import SeasonalModel
from stable_elm.dynamics.sensor.model import SensorModel
from stable_elm.dynamics.state_space.model import StateSpaceModel
from stable_elm.dynamics.state_space.observer import Observer
from stable_elm.dynamics.state_space.system import System
from stable_elm.dynamics.state_space.updating import LaplacePosterior
from stable_elm.dynamics.steady_state import SteadyStateDetector
from stable_elm.dynamics.transfer.equation import Equation, Path, StaticCurve
from stable_elm.dynamics.transfer.model import TransferModel
from stable_elm.dynamics.transfer.prediction_error import EquationPrior
from stable_elm.dynamics.uncertainty import Uncertainty
from stable_elm.models.calibration.bias_filter import BiasFilter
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
    ArrayOf,
    Free,
    ListOf,
    Maybe,
    OneOf,
    Struct,
)
from stable_elm.persist.schema.features import SCALING
from stable_elm.persist.schema.predictors import MOMENTS

LEVEL = Maybe(
    Struct(
        BiasFilter,
        offset=VECTOR,
        bank=Maybe(MATRIX),
        unit=Maybe(VECTOR),
        interval=NUMBER,
        age=WHOLE,
    )
)
_SIZES = {"n_inputs": WHOLE, "n_outputs": WHOLE}
_LAGS = Struct(Lags, outputs=ListOf(WHOLE), inputs=ListOf(WHOLE))
_FEATURES = Struct(
    LagFeatures,
    starts=POSITIONS,
    positions=POSITIONS,
    weights=VECTOR,
    constants=VECTOR,
    n_lags=WHOLE,
    n_outputs=WHOLE,
)
_NARX = Struct(
    LagModel,
    **_SIZES,
    lags=_LAGS,
    estimator=Free(),
    features=Maybe(_FEATURES),
    near_estimator=Free(),
    near_horizon=WHOLE,
)
_SENSOR = Struct(
    SensorModel, **_SIZES, lags=_LAGS, estimator=Free(), features=_FEATURES, labels=ListOf(TEXT)
)
_SEASONAL = Struct(
    SeasonalModel,
    **_SIZES,
    season=WHOLE,
    floor=VECTOR,
    members=ListOf(_NARX),
    jump_limits=Maybe(VECTOR),
    step_variance=Maybe(VECTOR),
)
_SYSTEM = Struct(System, n_states=WHOLE, M=MATRIX, Z=MATRIX, beta=MATRIX, W=MATRIX)
_STATE_SPACE = Struct(
    StateSpaceModel,
    **_SIZES,
    inputs=SCALING,
    outputs=SCALING,
    observer=Struct(Observer, system=_SYSTEM, noise=MATRIX, mean=VECTOR, covariance=MATRIX),
    posterior=Struct(
        LaplacePosterior,
        centre=VECTOR,
        precision=MATRIX,
        floor=VECTOR,
        weight=VECTOR,
        open_weights=VECTOR,
    ),
    open_samples=Struct(Record, u=MATRIX, y=MATRIX),
)
_CURVE = Struct(StaticCurve, centres=VECTOR, width=NUMBER, weights=VECTOR)
_EQUATION = Struct(
    Equation,
    paths=ListOf(Struct(Path, delay=WHOLE, b=VECTOR, f=VECTOR, curve=_CURVE)),
    integrates=FLAG,
    curve=_CURVE,
    level=NUMBER,
    c=VECTOR,
    d=VECTOR,
    deviation=NUMBER,
    held_pole=NUMBER,
    level_spread=NUMBER,
)
_TRANSFER = Struct(
    TransferModel,
    **_SIZES,
    inputs=SCALING,
    outputs=SCALING,
    equations=ListOf(_EQUATION),
    held_lags=POSITIONS,
    first_mean=MATRIX,
    first_covariance=MATRIX,
    priors=ListOf(Struct(EquationPrior, centre=VECTOR, precision=MATRIX)),
    open_samples=Struct(Record, u=MATRIX, y=MATRIX),
    open_weights=VECTOR,
)
_UNCERTAINTY = Struct(
    Uncertainty,
    time_constants=MATRIX,
    dead_times=MATRIX,
    integrates=MATRIX,
    covariances=ListOf(MATRIX),
    relative=VECTOR,
    errors=ArrayOf("f", 4),
)
_DYNAMICS = OneOf(
    {
        "narx": (LagModel, _NARX),
        "sensor": (SensorModel, _SENSOR),
        "seasonal": (SeasonalModel, _SEASONAL),
        "state_space": (StateSpaceModel, _STATE_SPACE),
        "transfer": (TransferModel, _TRANSFER),
    },
)
PLANT = Struct(
    FittedPlant,
    dynamics=_DYNAMICS,
    channels=Struct(Channels, input_names=NAMES, output_names=NAMES, **_SIZES, is_flat=FLAG),
    envelope=Struct(
        Envelope,
        labels=ListOf(TEXT),
        low=VECTOR,
        high=VECTOR,
        margin=NUMBER,
        held_within=NUMBER,
        diverged=NUMBER,
    ),
    sample_time=Maybe(NUMBER),
    held_out_error=Maybe(VECTOR),
    band_factor=VECTOR,
    drift=VECTOR,
    n_held_out=WHOLE,
    tail=Struct(Record, u=MATRIX, y=MATRIX, sample_time=Maybe(NUMBER), end_time=Maybe(NUMBER)),
    seed=WHOLE,
    settings=SETTINGS,
    file_styles=ListOf(TEXT),
    rest=Maybe(Struct(SteadyStateDetector, anchor=VECTOR, bands=VECTOR, n_still=WHOLE)),
    rivals=ListOf(ListOf(TEXT, NUMBER)),
    clock=Struct(Clock, unit=TEXT, step=NUMBER, last=NUMBER, zone=Maybe(TEXT), n_since=WHOLE),
    usual=(
        "residuals",
        Maybe(Struct(ResidualStats, is_free_run=FLAG, deviation=VECTOR, correlation_time=VECTOR)),
    ),
    holds=POSITIONS,
    moves=VECTOR,
    spread=VECTOR,
    moments=Maybe(MOMENTS),
    is_count=Maybe(ArrayOf("b", 1)),
    level=LEVEL,
    mean_input=VECTOR,
    uncertainty=Maybe(_UNCERTAINTY),
)
