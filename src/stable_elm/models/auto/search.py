"""Learning AutoELM's scales: the parameters, their prior, and the search."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import ndtri, softmax

from stable_elm._numerics.arrays import Array
from stable_elm._numerics.replicates import Replicates
from stable_elm._runtime.progress import advancing
from stable_elm._runtime.threads import map_threads, own_threads
from stable_elm.models.auto.criteria import Criterion, EvidenceBlock, evidence
from stable_elm.models.auto.loss_gradient import block_misfit
from stable_elm.models.kernels.auto import AutoKernel, AutoLayer, Component
from stable_elm.models.layers.steps import Steps
from stable_elm.models.layers.warps import InputWarp

_DENSE_WEIGHT = (
    160  # the dense units together count as this many of height 1, whatever their number
)
_SHAPE = 4  # per component: log sharpness, two logits of the Matérn mixture, log variance
_SHARED = 3  # log noise ratio; the target warp's centre and log width, in standard deviations
_SHAPE_BOUNDS = [(-3, 5), (-8, 8), (-8, 8), (-12, 4)]
_WARP_BOUNDS = [(-6, 6), (-2, 5)]
_SCALE_BOUNDS = (-9, 4)
_ROWS_PER_UNIT_LOSS = 10
_PATIENCE, _LEAST_GAIN = 3, 0.002  # steps, and the log evidence per row that they must add
_SHAPE_DEVIATIONS = np.array([2.0, 2.0, 2.0, 3.0])
_SHARED_DEVIATIONS = np.array([4.0, 3.0, 2.0])


@dataclass(frozen=True)
class ScalePrior:
    """Student's t on each log scale about the mean of its set.

    It keeps many inputs from over-fitting few rows; heavy tails let a decisive input go free.
    """

    deviation: float
    freedom: float


@dataclass(frozen=True)
class FrozenUnits:
    """The frozen part of the layer. Inputs of one group share their scales.

    Scales are learned on a small, fixed set of dense directions, and then given to a larger,
    random one. The search is cheaper for it, and the seed cannot steer it to another optimum.
    """

    warp: InputWarp
    steps: Steps
    groups: Array
    trial_directions: Array  # (d + 1, dense units); the last row holds the biases
    directions: Array

    @classmethod
    def draw(
        cls, warp: InputWarp, X: Array, groups: Array, n_dense: int, rng: np.random.Generator
    ) -> Self:
        steps = Steps.at_quantiles(warp(X), is_level=np.bincount(groups)[groups] > 1)
        d = len(groups)
        n_trial = min(int(np.clip(4 * d, 96, 256)), n_dense)
        trial = _directions(d, n_trial, np.random.default_rng(0))
        return cls(warp, steps, groups, trial, _directions(d, n_dense, rng))

    @property
    def n_groups(self) -> int:
        return int(self.groups[-1]) + 1


def _directions(n_inputs: int, n_units: int, rng: np.random.Generator) -> Array:
    """Normal weights and biases, evened out so that few units stand for many.

    Each bias is a quantile and comes with both signs, and the inputs' rows are orthogonal.
    """
    half = -(-n_units // 2)
    weights = rng.standard_normal((n_inputs, half))
    if n_inputs <= half:
        weights = np.linalg.qr(weights.T)[0].T * np.sqrt(half)
    biases = rng.permutation(ndtri(0.5 + (np.arange(half) + 0.5) / (2 * half)))
    pairs = np.stack([np.vstack([weights, biases]), np.vstack([weights, -biases])], axis=-1)
    return pairs.reshape(n_inputs + 1, -1)[:, :n_units]


@dataclass(frozen=True)
class ScaleSearch:
    """The parameter vector is, per component, [log s | log g | shape], and then the shared part."""

    units: FrozenUnits
    dense_shares: tuple[float, ...]  # of the dense units, that each component uses
    prior: ScalePrior
    is_classes: bool
    warps_target: bool
    intercept_variance: float = 1.0
    criterion: Criterion = evidence
    noise_limits: tuple[float, float] = (np.exp(-16), np.exp(4))
    relevances: Array | None = None  # the scales may follow these at little cost

    def _split(self, theta: Array) -> tuple[Array, Array, Array]:
        """Views of the log scales (component, s or g, group), the shapes and the shared part."""
        n = len(self.dense_shares)
        cut = 2 * n * self.units.n_groups
        return (
            theta[:cut].reshape(n, 2, -1),
            theta[cut:-_SHARED].reshape(n, _SHAPE),
            theta[-_SHARED:],
        )

    def start(self, noise_ratio: float, sharpness: float = 2.0, skew: float = 0.0) -> Array:
        n = len(self.dense_shares)
        theta = np.full(
            n * (2 * self.units.n_groups + _SHAPE) + _SHARED,
            np.log(0.7 / np.sqrt(self.units.n_groups)),
        )
        _, shapes, shared = self._split(theta)
        shapes[0] = np.log(sharpness), *((-3, -3) if self.is_classes else (-2, 0)), 0
        shapes[1:] = np.log(2 * sharpness), -1, -1, np.log(0.02)  # rough, small detail
        shared[:] = np.log(noise_ratio), np.clip(-skew, -1, 1), 1
        return theta

    def broad_directions(self, theta: Array) -> Array:
        """Six moves of a one-term kernel: the level and contrast of s and g, p and the noise."""
        moves, scales = np.zeros((6, len(theta))), self._split(theta)[0][0]
        for kind in (0, 1):
            self._split(moves[kind])[0][0, kind] = 1
            self._split(moves[2 + kind])[0][0, kind] = scales[kind] - scales[kind].mean()
        self._split(moves[4])[1][0, 0] = self._split(moves[5])[2][0] = 1
        return moves

    def components(self, theta: Array, directions: Array) -> tuple[Component, ...]:
        scales, shapes, _ = self._split(theta)
        units, components = self.units, []
        for (s, g), shape, share in zip(np.exp(scales), shapes, self.dense_shares, strict=True):
            n_dense = int(np.ceil(share * directions.shape[1]))
            mixture = softmax([shape[1], 0, shape[2]])
            components.append(
                Component(
                    s[units.groups, None] * directions[:-1, :n_dense],
                    directions[-1, :n_dense],
                    float(np.sqrt(_DENSE_WEIGHT / directions.shape[1])),
                    g[units.groups[units.steps.inputs]],
                    float(np.exp(shape[0])),
                    float(1 - mixture[0]),
                    float(mixture[2] / 3),
                    float(np.exp(shape[3])),
                )
            )
        return tuple(components)

    def kernel(self, theta: Array, on_trial_directions: bool = False) -> AutoKernel:
        units = self.units
        components = self.components(theta, units.trial_directions)
        if not on_trial_directions:
            # Later terms have too few dense units to average out, so they keep their own.
            components = (self.components(theta, units.directions)[0], *components[1:])
        return AutoKernel(AutoLayer(units.warp, units.steps, components))

    def noise_ratio(self, theta: Array) -> float:
        return float(np.exp(theta[-3]))

    def target_warp(self, theta: Array) -> tuple[float, float]:
        return float(theta[-2]), float(np.exp(theta[-1]))

    def block(self, groups: Replicates, chosen: Array) -> EvidenceBlock:
        means, Z = groups.means[chosen], self.units.warp(groups.means.X[chosen])
        unit = float(groups.means.weights.mean())
        return EvidenceBlock(
            Z,
            self.units.steps(Z),
            means.Y,
            means.weights / unit,
            float(groups.scatter[chosen].sum()) / unit,
            float(groups.repeats[chosen].sum()),
            max(means.Y.shape[1] - self.is_classes, 1),
        )

    def misfit(self, theta: Array, block: EvidenceBlock) -> tuple[float, Array]:
        """The criterion on one block, and its gradient."""
        gradient = np.zeros_like(theta)
        by_scales, by_shapes, by_shared = self._split(gradient)
        Y, jacobian = block.Y, 0.0
        if self.warps_target:
            centre, width = self.target_warp(theta)
            u = (block.Y - centre) / width
            Y, stretch = np.arcsinh(u), np.hypot(1, u)
            jacobian = np.log(width * stretch).sum()
        components = self.components(theta, self.units.trial_directions)
        noise, block = self.noise_ratio(theta), replace(block, Y=Y)
        of_block = block_misfit(self.criterion, components, noise, self.intercept_variance, block)
        if of_block is None:
            return 1e12, gradient
        misfit, by_components = of_block
        by_shared[0] = misfit.by_noise
        if self.warps_target:
            by_u = (misfit.by_target - misfit.by_target.mean() + u / stretch) / stretch
            by_shared[1:] = -by_u.sum() / width, len(u) - np.vdot(by_u, u)
        groups, shapes = self.units.groups, self._split(theta)[1]
        for i, by_component in enumerate(by_components):
            by_scales[i, 0] = np.bincount(groups, by_component.input_scales, self.units.n_groups)
            by_scales[i, 1] = np.bincount(
                groups[self.units.steps.inputs], by_component.step_scales, self.units.n_groups
            )
            mixture = softmax([shapes[i, 1], 0, shapes[i, 2]])
            by_mixture = np.array([-by_component.linear, 0, by_component.quadratic / 3])
            by_logits = mixture * (by_mixture - mixture @ by_mixture)
            by_shapes[i] = by_component.sharpness, by_logits[0], by_logits[2], by_component.variance
        return misfit.loss + jacobian, gradient

    def _unexplained(self, scales: Array) -> Array:
        """By their mean, and by a ridge regression on the relevances."""
        gaps, relevances = scales - scales.mean(axis=2, keepdims=True), self.relevances
        return (
            gaps
            if relevances is None
            else gaps - (gaps @ relevances)[..., None] * relevances / (relevances @ relevances + 1)
        )

    def penalty(self, theta: Array, start: Array) -> tuple[float, Array]:
        """-log prior, and its gradient."""
        gradient = np.zeros_like(theta)
        by_scales, by_shapes, by_shared = self._split(gradient)
        scales, (_, shape_gaps, shared_gaps) = self._split(theta)[0], self._split(theta - start)
        deviation, freedom = self.prior.deviation, self.prior.freedom
        gaps = self._unexplained(scales) / deviation
        slope = (freedom + 1) * gaps / (freedom + gaps**2) / deviation
        by_scales[:] = self._unexplained(slope)
        by_shapes[:] = shape_gaps / _SHAPE_DEVIATIONS**2
        by_shared[:] = shared_gaps / _SHARED_DEVIATIONS**2
        value = (freedom + 1) * np.log1p(gaps**2 / freedom).sum()
        return float(value + np.vdot(by_shapes, shape_gaps) + by_shared @ shared_gaps) / 2, gradient

    def optimize(
        self,
        theta: Array,
        start: Array,
        blocks: list[EvidenceBlock],
        n_steps: int,
        stops_early: bool = False,
    ) -> Array:
        """``n_steps`` of L-BFGS on the posterior, or if allowed fewer, once they gain little."""
        losses: list[float] = []

        def after_step(intermediate_result: Any) -> None:
            losses.append(intermediate_result.fun / _ROWS_PER_UNIT_LOSS)
            if (
                stops_early
                and len(losses) > max(_PATIENCE, (n_steps - 1) / 2)  # the first can cross a plateau
                and losses[-_PATIENCE - 1] - losses[-1] < _LEAST_GAIN
            ):
                raise StopIteration

        def objective(theta: Array) -> tuple[float, Array]:
            terms = map_threads(lambda block: self.misfit(theta, block), blocks)
            values, gradients = zip(*terms, self.penalty(theta, start), strict=True)
            advance(1)
            return sum(values) / size, np.sum(gradients, axis=0) / size

        n = len(self.dense_shares)
        size = sum(len(b.Y) * b.n_free_targets for b in blocks) / _ROWS_PER_UNIT_LOSS
        bounds = [_SCALE_BOUNDS] * (2 * n * self.units.n_groups) + _SHAPE_BOUNDS * n
        bounds += [tuple(np.log(self.noise_limits)), *_WARP_BOUNDS]
        bounds[2 * n * self.units.n_groups + _SHAPE - 1] = (0, 0)  # the first variance is the unit
        with advancing("Learning input scales", n_steps) as advance, own_threads():
            options: Any = {"maxiter": n_steps, "maxfun": n_steps + 3, "maxcor": 30, "ftol": 1e-7}
            return minimize(
                objective,
                theta,
                jac=True,
                method="L-BFGS-B",
                bounds=bounds,
                options=options,
                callback=after_step,
            ).x
