"""Choosing lags, weight scale and penalty by free-run error on held-out blocks."""

from dataclasses import dataclass, field, replace
from functools import reduce

import numpy as np

from stable_elm._numerics.arrays import Array, Rows
from stable_elm._numerics.moments import Moments
from stable_elm._numerics.row_pass import BLOCK_SIZE, accumulate
from stable_elm._numerics.scaling import ColumnSummary
from stable_elm._runtime.progress import advancing
from stable_elm.dynamics.lagged.fit.blocks import Blocks
from stable_elm.dynamics.lagged.lags import Lags
from stable_elm.dynamics.trial import errs_less
from stable_elm.models.layers.layer import Layer, draw_weights
from stable_elm.models.solvers.eigensystem import Eigensystem

ORDERS = (1, 2, 3, 4, 6, 8, 11, 15, 20, 28, 40)
_SAMPLES_PER_COEFFICIENT = 5
_LINEAR_PENALTIES = np.r_[0, 10.0 ** np.arange(-6, 3)]
_PENALTIES = 10.0 ** np.arange(-10, 3)
_GAINS = (0.125, 0.25, 0.5, 1.0, 2.0)  # the deviation of a unit's input, for independent regressors
_COST_OF_A_COEFFICIENT = 0.001  # relative error that one more lag must save
_EXACT = 1e-7
POOR_FREE_RUN, _DIVERGED = 0.15, 3.0  # in standard deviations
_NONLINEAR_GAIN = 0.9
N_UNITS = 300


@dataclass(frozen=True)
class LagStructure:
    lags: Lags
    gain: float | None  # None for a linear model
    penalty: float = 0.0
    score: float = np.inf
    errors: Array = field(default_factory=lambda: np.empty(0))  # by sample; the score is their RMS
    free_run: float = np.inf  # held-out RMSE, in standard deviations
    one_step: float = np.inf
    is_unstable: bool = False


@dataclass(frozen=True)
class LagChoices:
    """The lags that the user fixed; None leaves them open."""

    outputs: tuple[int, ...] | None
    inputs: tuple[int, ...] | None
    dead_time: int
    is_fed_back: bool = False  # then u[t] may be a controller's answer to y[t]

    def lags(self, p: int, q: int, first: int = 1) -> Lags:
        inputs = range(max(self.dead_time + first, self.is_fed_back), self.dead_time + q + 1)
        return Lags(
            tuple(range(1, p + 1)) if self.outputs is None else self.outputs,
            tuple(inputs) if self.inputs is None else self.inputs,
        )

    def orders(self, lengths: list[int], n_channels: int) -> list[int]:
        """The orders that records of these lengths can support."""
        most = min(
            sum(lengths) / _SAMPLES_PER_COEFFICIENT / n_channels,
            np.median(np.repeat(lengths, lengths)) / 4,
        )
        return [order for order in ORDERS if order <= max(most, 1)]


class Selector:
    def __init__(
        self,
        blocks: Blocks,
        choices: LagChoices,
        orders: list[int],
        seed: int,
        horizon: int | None = None,
    ) -> None:
        self._blocks, self._choices, self._orders, self._seed = blocks, choices, orders, seed
        self._horizon, self._steps = horizon, blocks.short_runs(1)
        self._tried: dict[tuple[Lags, float | None], LagStructure] = {}

    def select(self, linear_only: bool) -> LagStructure:
        best = self._best(linear_only)
        if best.free_run > POOR_FREE_RUN and best.lags.inputs and not self._horizon:
            return self._or_for_one_step(best, linear_only)
        return best

    def _best(self, linear_only: bool) -> LagStructure:
        with advancing("Choosing lags", None) as self._advance:
            best = self._search(None)
            if not (linear_only or best.score < 10 * _EXACT):
                nonlinear = self._search(_GAINS[2])
                if errs_less(nonlinear.errors, best.errors, _NONLINEAR_GAIN):
                    return nonlinear
        return best

    def _or_for_one_step(self, best: LagStructure, linear_only: bool) -> LagStructure:
        """No true model of an unstable plant can run free, so that criterion picks a false one."""
        short = Selector(self._blocks, self._choices, self._orders, self._seed, 1)
        stepwise = short.select(linear_only)
        if stepwise.free_run > _DIVERGED and stepwise.one_step < best.one_step / 2:
            return replace(stepwise, is_unstable=True)
        return best

    def _search(self, gain: float | None) -> LagStructure:
        """Equal orders first; then the gain, each order, and the first input lag, in turn."""
        lags, orders, is_linear = self._choices.lags, self._orders, gain is None

        def score(p: int, q: int, first: int, gain: float | None) -> float:
            return self._try(lags(p, max(q, first), first), gain).score

        def near(order: int) -> list[int]:  # a nonlinear trial costs too much to try them all
            at = orders.index(order)
            return orders if is_linear else orders[max(at - 1, 0) : at + 2]

        scores = np.array([score(n, n, 0, gain) for n in orders])
        p = q = orders[int(np.argmin(scores if is_linear else _smoothed(scores)))]
        first = 0
        if not is_linear:
            gain = min(_GAINS, key=lambda s: score(p, q, first, s))
        for _ in range(1 + is_linear):
            q = max(first, min(near(q), key=lambda n: score(p, n, first, gain)))
            p = min(near(p), key=lambda n: score(n, q, first, gain))
            firsts = [n for n in ([0, *orders] if is_linear else [0, 1]) if n <= q]
            first = min(firsts, key=lambda n: score(p, q, n, gain))
        return self._try(lags(p, q, first), gain)

    def _try(self, lags: Lags, gain: float | None) -> LagStructure:
        if (lags, gain) not in self._tried:
            self._tried[lags, gain] = self._evaluate(lags, gain)
            self._advance(1)
        return self._tried[lags, gain]

    def _evaluate(self, lags: Lags, gain: float | None) -> LagStructure:
        """All penalties and folds at once: one eigendecomposition a fold, then one batched run."""
        blocks, penalties = self._blocks, _LINEAR_PENALTIES if gain is None else _PENALTIES
        folds = [
            Rows(lags.regressors(blocks.u, blocks.y, t), blocks.y[t], np.ones(len(t)))
            for t in blocks.times
        ]
        d = folds[0].X.shape[1]
        scaling = reduce(
            ColumnSummary.merge, (ColumnSummary.of(f.X, f.weights) for f in folds)
        ).scaling("standard")
        weights, rng = np.empty((d + 1, 0)), np.random.default_rng(self._seed)
        if gain is not None:
            weights = draw_weights(rng, d, N_UNITS, "normal", gain / np.sqrt(d), "tanh", 1.0)
        layer = Layer(scaling, weights, "tanh", direct_links=True)
        moments = [accumulate(layer, fold, BLOCK_SIZE, as_root=False).squared() for fold in folds]
        # The last path has no fold left out.
        others = (moments[:k] + moments[k + 1 :] for k in range(len(folds) + 1))
        coef = np.array(
            [_ridge_path(reduce(Moments.merge, m), layer.width, penalties) for m in others]
        )
        errors = in_blocks = blocks.errors(lags, layer, coef)
        if self._horizon:
            errors = blocks.short_runs(self._horizon).errors(lags, layer, coef)
            scores = _sizes(errors)
        else:  # blocks are too short to show a slow instability, so one long run counts as much
            long = blocks.long_run().errors(lags, layer, coef)
            scores = np.hypot(_sizes(errors), _sizes(long))
            errors = np.hstack([errors, long * np.sqrt(errors.shape[1] / long.shape[1])])
        scores = _smoothed(scores) if gain is not None else scores
        best = int(np.argmin(scores))
        score = float(scores[best]) * (1 + _COST_OF_A_COEFFICIENT * d)
        return LagStructure(
            lags,
            gain,
            float(penalties[best]),
            score,
            errors[best] * score / _sizes(errors)[best],
            free_run=_sizes(in_blocks)[best],
            one_step=_sizes(self._steps.errors(lags, layer, coef))[best],
        )


def _sizes(errors: Array) -> Array:
    """The RMSE under each penalty."""
    return np.maximum(np.sqrt(np.mean(errors**2, axis=(1, 2))), _EXACT)


def _smoothed(scores: Array) -> Array:
    """Free-run error is erratic, so a candidate also answers for its neighbours on the grid."""
    return np.exp(np.convolve(np.pad(np.log(scores), 1, mode="edge"), [0.25, 0.5, 0.25], "valid"))


def _ridge_path(moments: Moments, p: int, penalties: Array) -> Array:
    """(penalties, p + 1, outputs), with the intercepts last."""
    system = Eigensystem.of(moments, p)
    coef = np.array([system.coefficients(penalty) for penalty in penalties])
    return np.hstack([coef, (moments.mean[p:] - moments.mean[:p] @ coef)[:, None]])
