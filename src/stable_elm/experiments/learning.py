"""What a campaign's runs show: its model, and how well that predicts runs that it did not learn.

A result such as <0.05 is censored. It is learned as the median of what a model without that run
predicts for it, given that it lies below the limit. That is the imputation of Schmee and Hahn.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa

from stable_elm._numerics.arrays import Array, root_mean_square
from stable_elm._runtime.checks import listing
from stable_elm._runtime.state import set_state, state_of
from stable_elm._runtime.warnings import ModelWarning, suppress_warnings, warn
from stable_elm.data.encoding.encoder import TableEncoder
from stable_elm.estimators.auto_elm import AutoELMRegressor
from stable_elm.experiments.campaign import Campaign
from stable_elm.experiments.constraints import names_in

FEWEST_RESULTS = 3
_N_FOLDS, _FEWEST_TO_TEST, _N_IMPUTATIONS = 5, 6, 2
_LEVELS = np.linspace(0.02, 0.98, 25)  # of the quantiles that stand for a prediction


@dataclass(frozen=True)
class Learned:
    """Arrays have a row for each run that is done, and a column for each result of the model."""

    model: Any
    names: list[str]
    X: pa.Table
    measured: Array  # the mean of any replicates, with a limit for a censored value
    sides: Array
    left_out: Array  # predictions; NaN with too few runs
    noises: list[float | None]  # the deviation between replicates

    @classmethod
    def of(cls, campaign: Campaign) -> Self | None:
        """None while a result that the goals need has too few values."""
        definition, is_done = campaign.definition, campaign.is_done
        counts = {n: np.isfinite(own).any(axis=1).sum() for n, own in campaign.specimens.items()}
        names = [name for name, count in counts.items() if count >= FEWEST_RESULTS]
        texts = *definition.goals, *definition.constraints
        needed = {
            name for text in texts for name in names_in(text, [*definition.settings, *counts])
        }
        if not names or needed.intersection(counts).difference(names):
            return None
        X = campaign.settings.filter(is_done)
        pairs = [(campaign.specimens[n][is_done], campaign.sides[n][is_done]) for n in names]
        measured, sides = np.transpose([_of_runs(*pair) for pair in pairs], (1, 2, 0))
        runs = np.unique([str(row) for row in X.to_pylist()], return_inverse=True)[1]
        logs = tuple(name for name, bound in definition.bounds.items() if bound[2:] == ("log",))
        Y = _first_guesses(measured, sides)
        for _ in range(_N_IMPUTATIONS if sides.any() else 1):
            quantiles = _left_out_quantiles(X, Y, names, runs, logs)
            Y = _imputed(Y, measured, sides, quantiles)
        model = _with_every_level(_fitted(X, Y, names, logs), campaign)
        noises = [_noise(np.where(signs == 0, own, np.nan), runs) for own, signs in pairs]
        return cls(model, names, X, measured, sides, np.median(quantiles, axis=2), noises)

    def errors(self, j: int) -> tuple[float, float] | None:
        """The RMSE on left-out runs, and that of their mean. Only uncensored values count."""
        is_exact = (self.sides[:, j] == 0) & np.isfinite(self.measured + self.left_out)[:, j]
        if (n := int(is_exact.sum())) < FEWEST_RESULTS:
            return None
        y = self.measured[is_exact, j]
        return root_mean_square(self.left_out[is_exact, j] - y), float(y.std()) * n / (n - 1)

    def summary(self, j: int) -> str:
        text = f"{self.names[j]!r} has too few runs to test its model on"
        if errors := self.errors(j):
            text = (
                f"{self.names[j]!r} is predicted for left-out runs with an error of "
                f"{errors[0]:.2g} (RMSE), and by its mean with {errors[1]:.2g}"
            )
        noise = self.noises[j]
        return text + ("." if noise is None else f". Replicates differ by {noise:.2g} (SD).")


def _of_runs(specimens: Array, sides: Array) -> tuple[Array, Array]:
    """Specimens of one run share its errors, so it counts once. It is censored if they all are."""
    counts = np.isfinite(specimens).sum(axis=1)
    with np.errstate(invalid="ignore"):
        return np.nansum(specimens, axis=1) / counts, np.trunc(
            sides.sum(axis=1) / np.maximum(counts, 1)
        )


def _first_guesses(measured: Array, sides: Array) -> Array:
    """A little beyond the limit. An amount is at least half of it, as laboratories reckon."""
    guesses = measured + sides * np.nanstd(measured, axis=0) / 2
    is_amount = (sides < 0) & (np.nanmin(measured, axis=0) > 0)
    return np.where(is_amount, np.maximum(guesses, measured / 2), guesses)


def _imputed(Y: Array, measured: Array, sides: Array, quantiles: Array) -> Array:
    Y = Y.copy()
    for i, j in np.argwhere((sides != 0) & np.isfinite(quantiles[:, :, 0])):
        beyond = quantiles[i, j][sides[i, j] * (quantiles[i, j] - measured[i, j]) > 0]
        Y[i, j] = np.median(beyond) if len(beyond) else measured[i, j]
        if np.nanmin(measured[:, j]) > 0:  # an amount is not negative
            Y[i, j] = max(Y[i, j], measured[i, j] / 10)
    return Y


def _fitted(X: pa.Table, Y: Array, names: list[str], logs: tuple[str, ...]) -> Any:
    encoder = TableEncoder(use=tuple(X.column_names))
    model = AutoELMRegressor(encoder=encoder, drop_outliers=False, random_state=0)
    model._log_inputs = logs
    targets = pa.table([pa.array(y, from_pandas=True) for y in Y.T], names)
    return model.fit(X, targets, groups=False, time=False)


def _left_out_quantiles(
    X: pa.Table, Y: Array, names: list[str], runs: Array, logs: tuple[str, ...]
) -> Array:
    """As (runs, results, levels). A run that was repeated is left out with its repeats."""
    quantiles = np.full((*Y.shape, len(_LEVELS)), np.nan)
    for j, y in enumerate(Y.T):
        distinct = np.random.default_rng(0).permutation(np.unique(runs[np.isfinite(y)]))
        for fold in range(_N_FOLDS * (len(distinct) >= _FEWEST_TO_TEST)):
            is_out = np.isin(runs, distinct[fold::_N_FOLDS])
            is_in = ~is_out & np.isfinite(y)
            with suppress_warnings():
                model = _fitted(X.filter(is_in), y[is_in, None], names[j : j + 1], logs)
                found = model.predict_quantiles(X.filter(is_out), _LEVELS)
            quantiles[is_out, j] = np.reshape(found, (-1, len(_LEVELS)))
    return quantiles


def _noise(specimens: Array, runs: Array) -> float | None:
    """The pooled deviation of the values that share their settings."""
    is_known = np.isfinite(specimens)
    values, groups = specimens[is_known], np.broadcast_to(runs[:, None], specimens.shape)[is_known]
    if not (degrees := len(values) - len(np.unique(groups))):
        return None
    means = np.bincount(groups, values) / np.maximum(np.bincount(groups), 1)
    return float(np.sqrt(np.sum((values - means[groups]) ** 2) / degrees))


def _with_every_level(model: Any, campaign: Campaign) -> Any:
    """So that it can be asked about the levels that are still to be tried."""
    fitted, codes, definition = state_of(model), [], campaign.definition
    for code in fitted.inputs.encoding.columns:
        if code.levels:
            code = code.with_levels_of(campaign.settings[code.name].combine_chunks())
            stated = [
                *definition.bounds[code.name],
                *filter(None, [definition.fixed.get(code.name)]),
            ]
            n_known, code = len(code.levels), code.with_levels_of(pa.array(stated, pa.string()))
            if (new := code.levels[n_known:]) and not definition.candidates:
                warn(
                    f"No run has {code.name} = {listing(new)} yet. Is it spelt right?", ModelWarning
                )
        codes.append(code)
    set_state(model, replace(fitted, inputs=fitted.inputs.with_codes(codes)))
    return model
