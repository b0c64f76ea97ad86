"""What is kept of the rows, the solution, and its calibration."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from stable_elm._numerics.arrays import Array, Rows
from stable_elm._numerics.fingerprints import input_keys
from stable_elm._numerics.moments import Moments
from stable_elm._numerics.replicates import Replicates
from stable_elm._numerics.sketch import BottomKSketch
from stable_elm.models.calibration.calibration import Calibration
from stable_elm.models.calibration.conformal import Pooling
from stable_elm.models.calibration.held_out import HeldOut
from stable_elm.models.calibration.temperature import TemperatureScaling
from stable_elm.models.layers.warps import TargetWarp
from stable_elm.models.outputs.base import OneTarget, Output
from stable_elm.models.outputs.curve import Curve, Smoothing
from stable_elm.models.outputs.ordinal import Ordinal
from stable_elm.models.predictor import Predictor
from stable_elm.models.read_out import ReadOut, Streak
from stable_elm.models.solvers import glm
from stable_elm.models.solvers.dense import DensePosterior
from stable_elm.models.solvers.ensemble import Kernels, Members
from stable_elm.models.solvers.evidence import Prior
from stable_elm.models.solvers.linear import LinearPosterior
from stable_elm.models.solvers.posterior import Tuning
from stable_elm.models.solvers.training_state import MomentState, RowState, TrainingState
from stable_elm.models.terms.base import looked_up
from stable_elm.models.terms.design_matrix import DesignMatrix, Tokens
from stable_elm.models.terms.input_noise import InputNoise
from stable_elm.models.terms.linear_model import LinearModel
from stable_elm.models.terms.local_experts import Cells, LocalExperts
from stable_elm.models.terms.random_effect import RandomEffect
from stable_elm.models.terms.stack import Stack
from stable_elm.persist.entries import (
    FLAG,
    MATRIX,
    NUMBER,
    PACKED,
    POSITIONS,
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
    inputs=("X", PACKED),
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
    matrix=PACKED,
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
    dict,
    tuning=_TUNING,
    coef=MATRIX,
    offset=VECTOR,
    centre=VECTOR,
    root=("known_root", Maybe(PACKED)),
    mixed_coef=("known_mixed_coef", Maybe(MATRIX)),
    weight=NUMBER,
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
_EFFECT = Struct(
    RandomEffect,
    start=WHOLE,
    stop=WHOLE,
    values=VECTOR,
    weights=VECTOR,
    observed=MATRIX,
    expected=MATRIX,
    prior_rows=NUMBER,
    unseen_variance=NUMBER,
    keys=ArrayOf("u", 1),
    left_out=MATRIX,
    first_late=Maybe(WHOLE),
    is_ratio=FLAG,
)
_NOISE = Struct(
    InputNoise, steps=STEPS, coef=MATRIX, level=NUMBER, usual_variance=NUMBER, strength=NUMBER
)


_LINK = Struct(TemperatureScaling, linear=NUMBER, logarithmic=NUMBER, offset=NUMBER, below=NUMBER)
_LINKS = ListOf(ListOf(ListOf(WHOLE), _LINK))
_WARP = Struct(
    TargetWarp, centre=NUMBER, width=NUMBER, low=NUMBER, high=NUMBER, smearing=NUMBER, shift=NUMBER
)
_TOKENS = Struct(Tokens, start=WHOLE, stop=WHOLE, vocabulary=VECTOR, rarities=VECTOR)
_LINEAR_MODEL = Struct(
    LinearModel,
    design=Struct(
        DesignMatrix,
        warp=INPUT_WARP,
        raw=Maybe(SCALING),
        features=Maybe(FEATURES),
        tokens=ListOf(_TOKENS),
        axes=Maybe(PACKED),
    ),
    family=Struct(glm.Likelihood, link=TEXT, power=NUMBER),
    posteriors=ListOf(
        Struct(
            glm.GlmPosterior,
            coef=MATRIX,
            precision=Struct(glm.Precision, dense=PACKED, sparse=VECTOR),
            penalties=VECTOR,
        )
    ),
    centre=VECTOR,
    scale=VECTOR,
    highest=NUMBER,
    unit=NUMBER,
)
_STACK = Struct(
    Stack,
    model=_LINEAR_MODEL,
    share=NUMBER,
    warp=Maybe(_WARP),
    links=_LINKS,
    carried=NUMBER,
    first_coef=Maybe(MATRIX),
    weight=Maybe(NUMBER),
    keys=ArrayOf("u", 1),
    left_out=MATRIX,
)


_TERM = OneOf(
    {
        "random_effect": (RandomEffect, _EFFECT),
        "local_experts": (LocalExperts, LOCAL_EXPERTS),
        "stack": (Stack, _STACK),
    }
)


def _with_inputs(groups: Replicates, inputs: Callable[[Array], Array]) -> Replicates:
    means, members = (replace(rows, X=inputs(rows.X)) for rows in (groups.means, groups.members))
    return replace(groups, means=means, members=members)


class _ReadOutEntry(Struct):
    """The solution is of the state's features or rows, so the file holds those once.

    A dense solution's inputs are one column of unsigned integers: their positions among those rows.
    """

    def write(self, value: ReadOut, store: Store) -> Any:
        state, solution = value.state, value.solution
        if isinstance(solution, LinearPosterior) and solution.features.solver == "low_rank":
            solution = replace(solution, known_mixed_coef=solution.mixed_coef)
        elif isinstance(solution, DensePosterior) and isinstance(state, RowState) and state.rows:
            held = input_keys(state.rows.X)

            def positions(X: Array) -> Array:
                is_held, at = looked_up(input_keys(X), held)
                return at[:, None].astype(np.uint32) if is_held.all() else X

            solution = replace(solution, groups=_with_inputs(solution.groups, positions))
        return super().write(replace(value, solution=solution), store)


def _read_out(state: TrainingState, solution: dict[str, Any], **others: Any) -> ReadOut:
    solution["fit_intercept"], solution["tuned"] = state.prior.fit_intercept, solution.pop("tuning")
    if isinstance(state, MomentState):
        linear = LinearPosterior(features=state.features, moments=state.moments, **solution)
        return ReadOut(state, solution=linear, **others)
    assert state.rows is not None
    held = state.rows.X
    solution["groups"] = _with_inputs(
        solution["groups"], lambda X: held[X[:, 0]] if X.dtype.kind == "u" else X
    )
    return ReadOut(state, solution=DensePosterior(kernel=state.kernel, **solution), **others)


_KERNELS = Struct(Kernels, scales=MATRIX, linear=VECTOR, quadratic=VECTOR, noise=VECTOR)
_READ_OUT = _ReadOutEntry(
    _read_out,
    kept=(
        "state",
        OneOf({"moments": (MomentState, _KEPT_MOMENTS), "rows": (RowState, _KEPT_ROWS)}),
    ),
    solution=OneOf({"linear": (LinearPosterior, _LINEAR), "dense": (DensePosterior, _DENSE)}),
    ensemble=Maybe(
        Struct(
            Members,
            kernels=_KERNELS,
            scaling=SCALING,
            used=Maybe(POSITIONS),
            reach=NUMBER,
            knees=Maybe(VECTOR),
        )
    ),
    terms=ListOf(_TERM),
    by_group=Maybe(_HELD_OUT),
    noise_level=Maybe(_NOISE),
    calibration=Maybe(_HELD_OUT),
    scored=Maybe(_HELD_OUT),
    unscored=Maybe(_ROWS),
    is_closed=FLAG,
    streak=Maybe(Struct(Streak, n_batches=WHOLE, fade=NUMBER, weight=NUMBER, first_weight=NUMBER)),
)
_SMOOTHING = Struct(Smoothing, centre=VECTOR, into=MATRIX, shapes=MATRIX, level=VECTOR)
_OUTPUT = OneOf(
    {
        "identity": (Output, Struct(Output)),
        "one_target": (OneTarget, Struct(OneTarget, column=WHOLE, warp=Maybe(_WARP))),
        "curve": (Curve, Struct(Curve, smoothing=Maybe(_SMOOTHING))),
        "ordinal": (Ordinal, Struct(Ordinal, ranks=VECTOR, cuts=VECTOR)),
    }
)
_CALIBRATION = Struct(
    Calibration,
    optimism=NUMBER,
    fewest_residuals=Maybe(WHOLE),
    outliers=Maybe(_HELD_OUT),
    fewest_to_lead=WHOLE,
    link_offset=NUMBER,
    links=_LINKS,
    shapes=ListOf(Struct(Pooling, is_symmetric=FLAG, knots=ListOf(NUMBER), step=NUMBER)),
)
PREDICTOR = Struct(
    Predictor, read_out=_READ_OUT, output=_OUTPUT, calibration=_CALIBRATION, late=ListOf(_EFFECT)
)
