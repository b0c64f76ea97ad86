"""What is kept of the rows, the solution, and its calibration."""

from typing import Any

from stable_elm._numerics.arrays import Rows
from stable_elm._numerics.moments import Moments
from stable_elm._numerics.replicates import Replicates
from stable_elm._numerics.sketch import BottomKSketch
from stable_elm.models.auto.curves import CurvePredictor, Smoothing
from stable_elm.models.auto.ensemble import Kernels
from stable_elm.models.auto.few_runs import FewRunsPredictor
from stable_elm.models.auto.model import AutoPredictor
from stable_elm.models.auto.ordinal import OrdinalPredictor
from stable_elm.models.calibration.conformal import Pooling
from stable_elm.models.calibration.held_out import HeldOut
from stable_elm.models.calibration.temperature import TemperatureScaling
from stable_elm.models.layers.warps import TargetWarp
from stable_elm.models.predictor import Predictor
from stable_elm.models.read_out import ReadOut, Streak
from stable_elm.models.solvers import glm
from stable_elm.models.solvers.dense import DensePosterior
from stable_elm.models.solvers.evidence import Prior
from stable_elm.models.solvers.linear import LinearPosterior
from stable_elm.models.solvers.posterior import Tuning
from stable_elm.models.solvers.training_state import MomentState, RowState, TrainingState
from stable_elm.models.terms.design_matrix import DesignMatrix, Tokens
from stable_elm.models.terms.input_noise import InputNoise
from stable_elm.models.terms.late_levels import LateLevels
from stable_elm.models.terms.local_experts import Cells, LocalExperts
from stable_elm.models.terms.random_effects import RandomEffect, RandomEffects
from stable_elm.models.terms.stack import LinearModel, Stack
from stable_elm.persist.entries import (
    FLAG,
    MATRIX,
    NUMBER,
    POSITIONS,
    TEXT,
    VECTOR,
    WHOLE,
    ArrayOf,
    Entry,
    ListOf,
    Maybe,
    OneOf,
    Struct,
)
from stable_elm.persist.schema.features import (
    AUTO_KERNEL,
    FEATURES,
    INPUT_WARP,
    KERNEL,
    SCALING,
    STEPS,
)

_HASHES = ArrayOf("u", 2)
_ROWS = Struct(
    Rows,
    inputs=("X", MATRIX),
    targets=("Y", MATRIX),
    weights=VECTOR,
    copies=Maybe(VECTOR),
    hashes=Maybe(_HASHES),
)
_PRIOR = Struct(
    Prior,
    fit_intercept=FLAG,
    criterion=TEXT,
    penalty=Maybe(NUMBER),
    noise=Maybe(NUMBER),
    signal=Maybe(NUMBER),
    least_penalty=NUMBER,
)
_SKETCH = Struct(
    BottomKSketch,
    hashes=_HASHES,
    weights=VECTOR,
    copies=VECTOR,
    freshness=VECTOR,
    weight=NUMBER,
    limit=Maybe(NUMBER),
    combinations=WHOLE,
    unknown_count=NUMBER,
    unknown_weight=NUMBER,
)
MOMENTS = Struct(
    Moments,
    count=NUMBER,
    weight=NUMBER,
    mean=VECTOR,
    matrix=MATRIX,
    is_root=FLAG,
    target_squares=VECTOR,
)
_KEPT_MOMENTS = Struct(
    lambda moments, **others: MomentState(earlier=moments, **others),
    features=FEATURES,
    prior=_PRIOR,
    block_size=WHOLE,
    dtype=TEXT,
    keeps_root=FLAG,
    moments=MOMENTS,
    tally=("sketch", _SKETCH),
)
_KEPT_ROWS = Struct(
    RowState,
    kernel=KERNEL,
    prior=_PRIOR,
    block_size=WHOLE,
    solver=("requested", TEXT),
    max_rank=WHOLE,
    tolerance=NUMBER,
    n_candidates=WHOLE,
    most_dense_rows=WHOLE,
    rows=_ROWS,
    dtype=TEXT,
)

_TUNING = Struct(Tuning, penalty=NUMBER, jitter=NUMBER, noise=VECTOR, unit=NUMBER, is_raised=FLAG)
_GROUPS = Struct(
    Replicates, means=_ROWS, members=_ROWS, group_of_member=POSITIONS, scatter=MATRIX, counts=VECTOR
)
_LINEAR = Struct(
    dict, tuning=_TUNING, coef=MATRIX, offset=VECTOR, centre=VECTOR, root=MATRIX, weight=NUMBER
)
_DENSE = Struct(dict, tuning=_TUNING, coef=MATRIX, offset=VECTOR, groups=_GROUPS)
_HELD_OUT = Struct(
    HeldOut,
    targets=MATRIX,
    means=MATRIX,
    variance=VECTOR,
    weights=VECTOR,
    observations=VECTOR,
    loudness=("variance_factor", Maybe(VECTOR)),
)
LOCAL_EXPERTS = Struct(
    LocalExperts,
    kernel=AUTO_KERNEL,
    penalty=NUMBER,
    residuals=_ROWS,
    cells=Struct(Cells, axes=MATRIX, centres=MATRIX, members=ArrayOf("iu", 2), n_blended=WHOLE),
    coef=ArrayOf("f", 3),
    usual_variance=NUMBER,
    strength=NUMBER,
)
_EFFECTS = Struct(
    RandomEffects,
    lookups=ListOf(Struct(RandomEffect, column=WHOLE, values=VECTOR, table=MATRIX)),
    keys=ArrayOf("u", 1),
    left_out=MATRIX,
    strength=NUMBER,
)
_NOISE = Struct(
    InputNoise, steps=STEPS, coef=MATRIX, level=NUMBER, usual_variance=NUMBER, strength=NUMBER
)


_LINK = Struct(TemperatureScaling, linear=NUMBER, logarithmic=NUMBER, offset=NUMBER, below=NUMBER)
_WARP = Struct(
    TargetWarp, centre=NUMBER, width=NUMBER, low=NUMBER, high=NUMBER, smearing=NUMBER, shift=NUMBER
)
_TOKENS = Struct(Tokens, start=WHOLE, stop=WHOLE, vocabulary=VECTOR, rarities=VECTOR)
_LINEAR_MODEL = Struct(
    LinearModel,
    links=Struct(
        DesignMatrix,
        warp=INPUT_WARP,
        raw=Maybe(SCALING),
        features=Maybe(FEATURES),
        tokens=ListOf(_TOKENS),
    ),
    family=Struct(glm.Likelihood, link=TEXT, power=NUMBER),
    posteriors=ListOf(
        Struct(
            glm.GlmPosterior,
            coef=VECTOR,
            precision=Struct(glm.Precision, dense=MATRIX, sparse=VECTOR),
            penalties=VECTOR,
        )
    ),
    centre=NUMBER,
    scale=NUMBER,
    highest=NUMBER,
    unit=NUMBER,
)
_STACK = Struct(
    Stack,
    model=_LINEAR_MODEL,
    share=NUMBER,
    warp=Maybe(_WARP),
    link=Maybe(_LINK),
    keys=ArrayOf("u", 1),
    left_out=MATRIX,
)


def _read_out(state: TrainingState, solution: dict[str, Any], **others: Any) -> ReadOut:
    """The solution is of the state's features or kernel, so the file holds those once."""
    solution["fit_intercept"] = state.prior.fit_intercept
    if isinstance(state, RowState):
        return ReadOut(state, solution=DensePosterior(kernel=state.kernel, **solution), **others)
    return ReadOut(state, solution=LinearPosterior(features=state.features, **solution), **others)


_READ_OUT = Struct(
    _read_out,
    kept=(
        "state",
        OneOf({"moments": (MomentState, _KEPT_MOMENTS), "rows": (RowState, _KEPT_ROWS)}),
    ),
    solution=OneOf({"linear": (LinearPosterior, _LINEAR), "dense": (DensePosterior, _DENSE)}),
    effects=Maybe(_EFFECTS),
    blend=("stack", Maybe(_STACK)),
    by_group=Maybe(_HELD_OUT),
    local=Maybe(LOCAL_EXPERTS),
    noise_level=Maybe(_NOISE),
    calibration=Maybe(_HELD_OUT),
    scored=Maybe(_HELD_OUT),
    unscored=Maybe(_ROWS),
    is_closed=FLAG,
    streak=Maybe(Struct(Streak, n_batches=WHOLE, fade=NUMBER, weight=NUMBER, first_weight=NUMBER)),
)
_SHARED: dict[str, Entry] = {
    "read_out": _READ_OUT,
    "fewest_to_lead": WHOLE,
    "link_offset": NUMBER,
    "links": ListOf(ListOf(ListOf(WHOLE), _LINK)),
    "shapes": ListOf(Struct(Pooling, is_symmetric=FLAG, knots=ListOf(NUMBER), step=NUMBER)),
}
_AUTO = _SHARED | {
    "late": ListOf(Struct(LateLevels, column=WHOLE, first=WHOLE, observed=MATRIX, expected=MATRIX)),
    "column": Maybe(WHOLE),
    "warp": Maybe(_WARP),
    "interval_inflation": NUMBER,
    "outliers": Maybe(_HELD_OUT),
    "level_variances": ListOf(ListOf(WHOLE, WHOLE, NUMBER)),
    "fewest_residuals": WHOLE,
}
_SMOOTHING = Struct(Smoothing, centre=VECTOR, into=MATRIX, shapes=MATRIX, level=VECTOR)
PREDICTOR = OneOf(
    {
        "plain": (Predictor, Struct(Predictor, **_SHARED)),
        "auto": (AutoPredictor, Struct(AutoPredictor, **_AUTO)),
        "few_runs": (
            FewRunsPredictor,
            Struct(
                FewRunsPredictor,
                **_AUTO,
                kernels=Struct(
                    Kernels, scales=MATRIX, linear=VECTOR, quadratic=VECTOR, noise=VECTOR
                ),
                scaling=SCALING,
            ),
        ),
        "ordinal": (OrdinalPredictor, Struct(OrdinalPredictor, **_AUTO, ranks=VECTOR, cuts=VECTOR)),
        "curve": (CurvePredictor, Struct(CurvePredictor, **_AUTO, smoothing=_SMOOTHING)),
    }
)
