"""The fitted state of each kind of estimator."""

from typing import Any

from stable_elm._numerics.projection import Projection
from stable_elm._numerics.scaling import ColumnSummary
from stable_elm.data.domain.known_range import OutsideRule
from stable_elm.data.domain.profile import InputProfile
from stable_elm.data.domain.repeats import Repeats
from stable_elm.data.encoding.codes import ColumnCode
from stable_elm.data.encoding.encoding import Encoding
from stable_elm.data.encoding.inputs import FittedEncoder, Inputs
from stable_elm.data.outliers.screen import Screen
from stable_elm.data.targets import Labels, RealTargets
from stable_elm.dynamics.fitted import FittedPlant
from stable_elm.estimators.hidden_layer import FittedLayer
from stable_elm.models.bounds import Bounds
from stable_elm.models.calibration.drift import Drift
from stable_elm.models.calibration.extrapolation import ExtrapolationRule
from stable_elm.models.fitted import Fitted
from stable_elm.persist.entries import (
    FLAG,
    MATRIX,
    NAMES,
    NUMBER,
    PACKED,
    POSITIONS,
    SETTINGS,
    TEXT,
    VECTOR,
    WHOLE,
    ArrayOf,
    ListOf,
    Maybe,
    OneOf,
    Store,
    Struct,
)
from stable_elm.persist.schema.features import LAYER, SCALING
from stable_elm.persist.schema.plants import LEVEL, PLANT
from stable_elm.persist.schema.predictors import MOMENTS, PREDICTOR

FORMAT_VERSION = 4

_COLUMN = Struct(
    ColumnCode,
    name=TEXT,
    kind=TEXT,
    flags_missing=FLAG,
    fill=NUMBER,
    levels=ListOf(TEXT),
    has_every_level=FLAG,
    cycles=ListOf(ListOf(TEXT, NUMBER)),
    missing_words=ListOf(TEXT),
    reading=TEXT,
    aliases=ListOf(ListOf(TEXT, TEXT)),
    missing_codes=ListOf(NUMBER),
    n_tokens=WHOLE,
    n_unmarked=WHOLE,
)
_INPUTS = Struct(
    Inputs,
    owner=TEXT,
    n_columns=WHOLE,
    names=NAMES,
    encoding=Maybe(Struct(Encoding, columns=ListOf(_COLUMN))),
    time_unit=Maybe(TEXT),
    projection=Maybe(Struct(Projection, scaling=SCALING, weights=MATRIX)),
)
_NUMBERS = Struct(RealTargets, names=NAMES, is_flat=FLAG, width=WHOLE, time_unit=Maybe(TEXT))
_LABELS = Struct(
    Labels,
    names=NAMES,
    classes=ListOf(ArrayOf("biufUOMm", 1)),
    columns=ListOf(ListOf(WHOLE)),
    ranking=ListOf(TEXT),
)
_SUMMARY = Struct(
    ColumnSummary,
    n_rows=WHOLE,
    weight=NUMBER,
    mean=VECTOR,
    deviation=VECTOR,
    low=VECTOR,
    high=VECTOR,
)
_PROFILE = Struct(
    InputProfile,
    is_whole=ArrayOf("b", 1),
    dependence=VECTOR,
    n_rows=WHOLE,
    rows=PACKED,
    holds=POSITIONS,
    repeats=Maybe(
        Struct(Repeats, digests=POSITIONS, lengths=POSITIONS, counts=POSITIONS, n_rows=WHOLE)
    ),
    moments=Maybe(MOMENTS),
)
_TABLE_MODEL = Struct(
    Fitted,
    inputs=_INPUTS,
    targets=OneOf({"numbers": (RealTargets, _NUMBERS), "labels": (Labels, _LABELS)}),
    predictors=ListOf(PREDICTOR),
    frozen_on=_SUMMARY,
    seen=_SUMMARY,
    remembered=Maybe(_SUMMARY),
    outside_rule=Struct(
        OutsideRule,
        margin=NUMBER,
        least_share=NUMBER,
        usual_share=NUMBER,
        open_columns=ListOf(WHOLE),
    ),
    unfamiliar_rule=Maybe(
        Struct(
            ExtrapolationRule,
            n_rows=WHOLE,
            common_share=NUMBER,
            growth=NUMBER,
            furthest=NUMBER,
            most_spreads=NUMBER,
        )
    ),
    drift=Maybe(Struct(Drift, factors=VECTOR, column=Maybe(WHOLE), horizon=NUMBER)),
    screen=Struct(
        Screen,
        targets=Maybe(_SUMMARY),
        strays=("outliers", ListOf(ListOf(WHOLE, NUMBER))),
        n_far_rows=WHOLE,
    ),
    bounds=Maybe(Struct(Bounds.from_sides, sides=ListOf(ListOf(Maybe(NUMBER))), is_stated=FLAG)),
    mixing_across=Maybe(MATRIX),
    profile=_PROFILE,
    class_totals=Maybe(VECTOR),
    level=LEVEL,
    settings=SETTINGS,
    pending=Maybe(MATRIX),
    file_columns=NAMES,
    file_styles=ListOf(TEXT),
)

STATE = OneOf(
    {
        "table_model": (Fitted, _TABLE_MODEL),
        "plant": (FittedPlant, PLANT),
        "encoder": (FittedEncoder, Struct(FittedEncoder, inputs=_INPUTS)),
        "hidden_layer": (FittedLayer, Struct(FittedLayer, inputs=_INPUTS, layer=LAYER)),
    }
)


def write_state(state: Any, store: Store) -> Any:
    return STATE.write(state.for_saving() if isinstance(state, Fitted) else state, store)
