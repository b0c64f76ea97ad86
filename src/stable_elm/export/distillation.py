"""``distill``."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.special import ndtri
from sklearn.base import clone

from stable_elm._numerics.arrays import Array, Rows
from stable_elm._numerics.ops import NUMPY
from stable_elm._numerics.row_pass import BLOCK_SIZE
from stable_elm._numerics.scaling import ColumnSummary, Scaling
from stable_elm._numerics.sketch import BottomKSketch
from stable_elm._runtime.checks import check_integer, make_rng
from stable_elm._runtime.estimator import settings_of
from stable_elm._runtime.memory_limits import require_memory
from stable_elm._runtime.state import set_state, state_of
from stable_elm._runtime.warnings import ExtrapolationWarning, suppress_warnings
from stable_elm.data.batch import Batch
from stable_elm.data.encoding.encoder import TableEncoder
from stable_elm.data.outliers.screen import Screen
from stable_elm.data.sources import InMemory
from stable_elm.data.targets import Labels
from stable_elm.estimators._base.base_elm import BaseELM
from stable_elm.estimators._base.pipelines import single_estimator
from stable_elm.estimators.elm import ELMClassifier, ELMRegressor
from stable_elm.export.unit_training import trained_weights
from stable_elm.models.calibration.held_out import WINDOW, HeldOut
from stable_elm.models.fitted import Fitted
from stable_elm.models.layers.layer import Layer, draw_weights
from stable_elm.models.predictor import Predictor
from stable_elm.models.read_out import ReadOut
from stable_elm.models.solvers.evidence import Prior
from stable_elm.models.solvers.training_state import MomentState

MOST_ROWS = 20_000
_FEWEST_ROWS = 20
_ROWS_PER_UNIT = 60
_FIRST_STEPS, _LAST_STEPS = 120, 50
_PENALTY = 1e-5  # for each row; it keeps the weights moderate, for new rows and for float32
_CHECKED_SHARE = 0.2

_MOST_DISCRETE_VALUES = 10


def distill(model: Any, X: Any, n_hidden: int = 200, *, random_state: Any = 0) -> Any:
    """Return a small `ELMRegressor` or `ELMClassifier` that imitates a fitted model.

    It takes the same columns, and holds no training row. Its intervals or probabilities allow
    for the model's own error, and for the error of imitation.

    Parameters
    ----------
    model : estimator, or a pipeline of a `TableEncoder` and one
    X : array or data frame
        At least 20 rows like those to be predicted, such as the training rows. Up to 20,000 are
        used, and the imitation holds only near them. No targets are needed.
    n_hidden : int, default=200
        Number of tanh units. Their weights are fitted, and the inputs are linked directly too.
    random_state : int, Generator, RandomState or None, default=0
    """
    check_integer("n_hidden", n_hidden, 1)
    large, rng = single_estimator(model, "distill"), make_rng(random_state)
    teacher: Fitted = state_of(large)
    teacher.inputs.require_cells("distill")
    given = rng.permutation(teacher.inputs(X).cells)[:MOST_ROWS].astype(float)
    if len(given) < _FEWEST_ROWS:
        raise ValueError(f"distill needs at least {_FEWEST_ROWS} rows of X; got {len(given)}.")
    n_rows = max(_ROWS_PER_UNIT * max(n_hidden, 200), len(given))
    width = n_hidden + len(teacher.seen.mean)
    require_memory(24 * n_rows * width, f"Distilling to {n_hidden:,} units", "Lower n_hidden.")

    # The error of imitation is measured before the last rows, or any made from them, are learned.
    n_checked = min(int(np.ceil(_CHECKED_SHARE * len(given))), WINDOW)
    first = _transfer_rows(teacher, given[n_checked:], n_rows, rng)
    rows = _transfer_rows(teacher, given, n_rows, rng)
    trial = _learned(
        first, _trained(_drawn_layer(rows, n_hidden, rng), first, _FIRST_STEPS), teacher
    )
    scored = _scored(trial, teacher, teacher.inputs.evaluate(NUMPY, given[:n_checked]), rng)
    state = _learned(rows, _trained(trial.features, rows, _LAST_STEPS), teacher)
    posterior = state.solve(None)
    tuning = replace(posterior.tuning, noise=np.mean(scored.scores**2, axis=0))
    read_out = ReadOut(state, scored, solution=replace(posterior, tuned=tuning))

    small = _estimator_like(large, n_hidden, state.prior.penalty)
    known = _within(teacher.seen, ColumnSummary.of(rows.X, rows.weights))
    fitted = replace(
        teacher,
        inputs=replace(teacher.inputs, owner=type(small).__name__),
        frozen_on=known,
        seen=known,
        predictors=(Predictor(read_out),),
        settings=settings_of(small),
        screen=Screen(teacher.screen.targets),
        mixing_across=None,
        pending=None,
        level=None,  # it is in the answers that were imitated
        profile=replace(teacher.profile, rows=teacher.profile.rows[:0].copy()),
    )
    set_state(small, fitted)
    return small


def _transfer_rows(teacher: Fitted, cells: Array, n_rows: int, rng: np.random.Generator) -> Rows:
    """These and more like them, with the teacher's answers. They weigh as much as its rows did."""
    more = made_up_cells(cells, teacher.inputs.kinds, n_rows - len(cells), rng)
    X = teacher.inputs.evaluate(NUMPY, np.vstack([cells, more]))
    return Rows(X, teacher.mean(X), np.full(n_rows, teacher.seen.weight / n_rows))


def _drawn_layer(rows: Rows, n_units: int, rng: np.random.Generator) -> Layer:
    summary = ColumnSummary.of(rows.X, rows.weights)
    standard, symmetric = summary.scaling("standard"), summary.scaling("symmetric")
    is_binary = ((summary.low == rows.X) | (summary.high == rows.X)).all(axis=0)
    scaling = Scaling(standard.offset, np.where(is_binary, symmetric.scale, standard.scale))
    weights = draw_weights(rng, rows.X.shape[1], n_units, "normal", "auto", "tanh")
    return Layer(scaling, weights, "tanh", direct_links=True)


def _trained(layer: Any, rows: Rows, n_steps: int) -> Layer:
    targets = ColumnSummary.of(rows.Y, rows.weights).scaling("standard")(rows.Y)
    Z, penalty = layer.scaling(rows.X), _PENALTY * len(rows)
    return replace(layer, weights=trained_weights(Z, targets, layer.weights, penalty, n_steps))


def _learned(rows: Rows, layer: Layer, teacher: Fitted) -> MomentState:
    """The rows' hashes are not kept."""
    weight = teacher.seen.weight
    empty = MomentState(layer, Prior(True, "gcv", _PENALTY * weight), BLOCK_SIZE)
    state = empty.learn(Batch.survey(InMemory(rows), 0, 1.0))
    return replace(state, sketch=BottomKSketch.of_unknown_rows(teacher.seen.n_rows, weight))


def _scored(state: MomentState, teacher: Fitted, X: Array, rng: np.random.Generator) -> HeldOut:
    """Against targets that the teacher takes to be possible at these rows."""
    X, ones = np.resize(X, (WINDOW, X.shape[1])), np.ones(WINDOW)
    means, variance = state.solve(None).mean_and_variance(NUMPY, X)
    return HeldOut(possible_targets(teacher, X, rng), means, variance[:, 0], ones, ones)


def _estimator_like(large: BaseELM, n_hidden: int, penalty: Any) -> BaseELM:
    teacher: Fitted = state_of(large)
    encoder = TableEncoder() if large.encoder is None else clone(large.encoder)
    given = large.get_params(deep=False)
    kind: Any = partial(ELMRegressor, target_bounds=dict(teacher.settings).get("target_bounds"))
    if isinstance(teacher.targets, Labels):
        kind = partial(
            ELMClassifier, **{name: given[name] for name in ("class_weight", "threshold", "event")}
        )
    return kind(
        n_hidden,
        activation="tanh",
        direct_links=True,
        alpha=penalty,
        encoder=encoder if teacher.inputs.encoding else None,
    )


def _within(seen: ColumnSummary, imitated: ColumnSummary) -> ColumnSummary:
    """The teacher's range, cut to the range on which it was imitated."""
    low, high = (np.clip(end, seen.low, seen.high) for end in (imitated.low, imitated.high))
    return replace(seen, low=low, high=high)


@suppress_warnings(ExtrapolationWarning)
def agreement(large: Any, small: Any, X: Any) -> str:
    """How closely one model follows the other, in a sentence."""
    original, imitation = (model.predict(X).reshape(len(X), -1) for model in (large, small))
    if hasattr(large, "classes_"):
        return f"It gives the same label for {np.mean(original == imitation):.1%} of them."
    gaps = np.sqrt(np.mean((original - imitation) ** 2, axis=0))
    return f"It differs from the model by an RMS of {', '.join(f'{gap:.3g}' for gap in gaps)}."


def made_up_cells(cells: Array, kinds: list[str], n_rows: int, rng: np.random.Generator) -> Array:
    """Given rows, each moved by a share of the gap between two others, which keeps correlations.

    A discrete or missing cell is instead sometimes taken from another row.
    """
    step = 0.5 * len(cells) ** (-1 / (cells.shape[1] + 4))  # half of Scott's bandwidth
    start, towards, away = (cells[rng.integers(len(cells), size=n_rows)] for _ in range(3))
    is_discrete = np.array(
        [
            kind == "category" or len(np.unique(column)) <= _MOST_DISCRETE_VALUES
            for kind, column in zip(kinds, cells.T, strict=True)
        ]
    )
    moved = start + np.nan_to_num(towards - away) * step / np.sqrt(2)
    moved = np.clip(moved, np.fmin.reduce(cells), np.fmax.reduce(cells))
    swapped = np.where(rng.random(start.shape) < step**2, towards, start)
    return np.where(is_discrete | np.isnan(start), swapped, moved)


def possible_targets(teacher: Fitted, X: Array, rng: np.random.Generator) -> Array:
    """A draw from the teacher's calibrated distribution at each row; for classes, its mean."""
    if isinstance(teacher.targets, Labels):
        chances = np.empty((len(X), teacher.targets.width))
        chances[:, teacher.targets.order] = np.hstack(teacher.probabilities()(NUMPY, X))
        return chances
    return teacher.finished(
        NUMPY, np.hstack([_drawn(predictor, X, rng) for predictor in teacher.predictors])
    )


def _drawn(predictor: Predictor, X: Array, rng: np.random.Generator) -> Array:
    """The rows may be learned ones, so their variance is raised to that of a held-out row."""
    mean, variance = predictor.mean_and_variance(NUMPY, X)
    if len(usual := predictor.held_out.variance):
        variance = np.maximum(variance, rng.choice(usual, variance.shape))
    # Evenly through the ranks, so that the draws have the scores' own quantiles.
    ranks = rng.permuted(np.indices(mean.shape)[0], axis=0)
    scores = predictor.scores_like(ndtri((ranks[:, :, None] + 0.5) / len(X)), mean, True)[:, :, 0]
    return predictor.output.value(NUMPY, mean + predictor.scale(NUMPY, X, mean, variance) * scores)
