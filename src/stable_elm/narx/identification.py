"""The fit sequence of a NARX model, and the state that it leaves."""

import copy
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.base import clone

from stable_elm._data.subjects import SUBJECTS
from stable_elm._numerics.arrays import Array
from stable_elm._runtime.checks import listing
from stable_elm._runtime.estimator import Settings
from stable_elm._runtime.warnings import DataWarning, unsaid, warn
from stable_elm.estimators.elm import ELMRegressor
from stable_elm.estimators.tasks import Regression
from stable_elm.narx.blocks import N_FOLDS, Blocks
from stable_elm.narx.envelope import Envelope
from stable_elm.narx.lags import Lags
from stable_elm.narx.records import Channels, Record
from stable_elm.narx.rest import Rest
from stable_elm.narx.selection import N_UNITS, LagChoices, Selector, Structure
from stable_elm.narx.timing import check_continues, check_sample_time

_FEWEST_TO_VALIDATE = 4 * N_FOLDS
_CALIBRATION_TRAJECTORIES = 10
_STILL, _NOISES_TO_MOVE = 0.02, 6  # of a signal's range, and of an output's one-step error
_RENEWED_BY_A_MOVE = 0.25


@dataclass(frozen=True)
class Identified:
    channels: Channels
    lags: Lags
    estimator: Any
    envelope: Envelope
    sample_time: float | None
    held_out_error: Array | None  # free-run RMSE per output
    band_factor: Array  # makes sampled trajectories scatter as widely as that error
    tail: Record  # the last samples, which the next batch continues
    seed: int
    settings: Settings = ()
    file_styles: tuple[str, ...] = ()  # of the training files' numbers and dates
    rest: Rest | None = None

    def verify(self) -> None:
        if self.estimator.n_features_in_ != self.lags.width(
            self.channels.n_inputs, self.channels.n_outputs
        ):
            raise ValueError("the lags do not match the regressor")

    def as_read_from_file(self, styles: Iterable[str]) -> Self:
        """Loaded in Python, a file's one output should give flat signals."""
        channels = replace(self.channels, is_flat=self.channels.n_outputs == 1)
        return replace(self, channels=channels, file_styles=tuple(sorted(styles)))

    def continued(self, record: Record, new_record: bool, forgetting: float) -> Self:
        check_sample_time(record.sample_time, self.sample_time)
        tail, ends = self.tail, (self.tail.end_time, record.end_time)
        if not new_record:
            if self.sample_time and ends[0] is not None and ends[1] is not None:
                check_continues(ends[0], ends[1], len(record.y), self.sample_time)
            record = replace(
                record, u=np.vstack([tail.u, record.u]), y=np.vstack([tail.y, record.y])
            )
        estimator, rest = copy.copy(self.estimator), self.rest  # learning replaces the copy's state
        signals = np.hstack([record.y, record.u])
        if len(record.y) > self.lags.depth:
            X, y = regression_rows([record], self.lags)
            if forgetting != 1 and self.channels.n_inputs:
                rest, is_moving = self._moving(signals[self.lags.depth :], forgetting)
                X, y = X[is_moving], y[is_moving]
            if len(y):
                estimator.partial_fit(X, y, forgetting=forgetting)
        envelope, tail = self.envelope.including(signals), _tail(record, self.lags)
        return replace(self, estimator=estimator, envelope=envelope, tail=tail, rest=rest)

    def _moving(self, signals: Array, forgetting: float) -> tuple[Rest, Array]:
        """After each move, samples are learned until a share of the memory has been renewed."""
        rest, n_still = (self.rest or Rest(signals[0].copy(), self._still_bands())).after(signals)
        patience = max(2 * self.lags.depth, int(_RENEWED_BY_A_MOVE / (1 - forgetting)))
        if (n_still == patience + 1).any():
            warn(
                "The plant is at rest. Until it moves, its samples are not learned and nothing is "
                "forgotten, so that the model keeps its dynamics.",
                DataWarning,
            )
        return rest, n_still <= patience

    def _still_bands(self) -> Array:
        fitted, k = self.estimator._state, self.channels.n_outputs
        bands = _STILL * (self.envelope.high - self.envelope.low)
        bands[:k] = np.maximum(
            bands[:k], _NOISES_TO_MOVE * fitted.deviation(fitted.seen.mean[None])[0]
        )
        return bands


def regression_rows(records: list[Record], lags: Lags) -> tuple[Array, Array]:
    X = [lags.regressors(r.u, r.y, np.arange(lags.depth, len(r.y))) for r in records]
    return np.vstack(X), np.vstack([record.y[lags.depth :] for record in records])


def _tail(record: Record, lags: Lags) -> Record:
    start = max(len(record.y) - lags.depth, 0)
    return replace(record, u=record.u[start:].copy(), y=record.y[start:].copy())


def identify(
    estimator: Regression | None,
    choices: LagChoices,
    channels: Channels,
    records: list[Record],
    forgetting: float,
    seed: int,
    horizon: int | None = None,
) -> Identified:
    sample_time = next((record.sample_time for record in records if record.sample_time), None)
    lengths = [len(record.y) for record in records]
    orders = choices.orders(lengths, channels.n_inputs + channels.n_outputs)
    least, depth = (choices.lags(order, order).depth for order in (1, orders[-1]))
    for number, record in enumerate(records):
        check_sample_time(record.sample_time, sample_time)
        if len(record.y) <= least:
            raise ValueError(
                f"Record {number} has {len(record.y)} samples, too few for lags up to {least}."
            )
    is_open = choices.outputs is None or choices.inputs is None
    judged, blocks = [record for record in records if len(record.y) > depth], None
    if sum(len(record.y) - depth for record in judged) >= _FEWEST_TO_VALIDATE:
        blocks = Blocks.of(judged, depth)
    if blocks is None and is_open:
        raise ValueError(
            f"{sum(lengths)} samples are too few to choose lags. Give output_lags and input_lags."
        )

    structure = Structure(choices.lags(1, 1), gain=None)
    if blocks is not None and (is_open or estimator is None):
        linear_only = estimator is not None and (
            getattr(estimator, "activation", None) == "linear" or estimator.n_hidden == 0
        )
        structure = Selector(blocks, choices, orders, seed, horizon).select(linear_only)
    lags, error = structure.lags, structure.error if blocks else None
    if short := [number for number, length in enumerate(lengths) if length <= lags.depth]:
        warn(
            f"Records {listing(short)} are too short for lags up to {lags.depth}, so not learned.",
            DataWarning,
        )
    if estimator is None:
        model = _default_estimator(
            structure, lags.width(channels.n_inputs, channels.n_outputs), seed
        )
    else:
        model = clone(estimator)
        model.random_state = seed if model.random_state is None else model.random_state
        error = _held_out_error(model, lags, blocks) if blocks else None
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", SUBJECTS)  # a plant at rest repeats its lags
        if forgetting == 1:
            model.fit(*regression_rows(records, lags))
        else:
            model.partial_fit(*regression_rows(records, lags), forgetting=forgetting)

    signals = np.vstack([np.hstack([record.y, record.u]) for record in records])
    envelope = Envelope(
        (*channels.output_labels, *channels.input_labels), signals.min(axis=0), signals.max(axis=0)
    )
    factor = (
        np.ones(channels.n_outputs)
        if blocks is None or error is None
        else _band_factor(model, lags, blocks, error)
    )
    return Identified(
        channels, lags, model, envelope, sample_time, error, factor, _tail(records[-1], lags), seed
    )


def _default_estimator(structure: Structure, width: int, seed: int) -> ELMRegressor:
    shared: dict[str, Any] = {
        "alpha": structure.penalty,
        "direct_links": True,
        "random_state": seed,
    }
    if structure.gain is None:
        return ELMRegressor(0, **shared)
    scale = float(structure.gain / np.sqrt(width))
    return ELMRegressor(N_UNITS, activation="tanh", weight_scale=scale, bias_scale=1.0, **shared)


def _held_out_error(model: Regression, lags: Lags, blocks: Blocks) -> Array:
    """On the last block alone, since each block costs another fit."""
    times, is_last = np.concatenate(blocks.times[:-1]), blocks.run_folds == N_FOLDS - 1
    with unsaid(DataWarning):
        fitted = (
            clone(model).fit(lags.regressors(blocks.u, blocks.y, times), blocks.y[times])._state
        )
    last = replace(
        blocks, run_starts=blocks.run_starts[is_last], run_lengths=blocks.run_lengths[is_last]
    )
    return last.errors(lags, lambda X, _: fitted.mean(X), 1)[0]


def _band_factor(model: Regression, lags: Lags, blocks: Blocks, error: Array) -> Array:
    fitted, rng = model._state, np.random.default_rng(0)
    regressors = lags.regressors(
        blocks.u, blocks.y, np.concatenate([own[:200] for own in blocks.times])
    )
    deviation = np.sqrt(np.mean(fitted.deviation(regressors) ** 2, axis=0))

    def noisy(X: Array, _: int) -> Array:
        return fitted.mean(X) + deviation * rng.standard_normal((len(X), len(deviation)))

    runs, counts = blocks.runs(lags, noisy, _CALIBRATION_TRAJECTORIES)
    scatter = np.sqrt(runs.var(axis=1, ddof=1)[counts].mean(axis=0))
    return np.where(scatter > 0, error / np.where(scatter > 0, scatter, 1), 1.0)
