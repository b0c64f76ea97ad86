"""AutoELM's tuning on a modest set of rows, and its guards against over-fitting them."""

from dataclasses import dataclass, replace

import numpy as np

from stable_elm._numerics.arrays import Array, Rows, root_mean_square, row_squares
from stable_elm._numerics.ops import NUMPY
from stable_elm._numerics.paired_test import beats
from stable_elm._numerics.replicates import Replicates
from stable_elm._numerics.sampling import shuffled_positions, subsample
from stable_elm.models.auto import trend
from stable_elm.models.auto.criteria import EvidenceBlock, evidence, squared_error
from stable_elm.models.auto.intraclass import relevances
from stable_elm.models.auto.search import FrozenUnits, ScalePrior, ScaleSearch
from stable_elm.models.auto.sharpening import sharpened
from stable_elm.models.calibration.held_out import HeldOut
from stable_elm.models.kernels.auto import AutoKernel
from stable_elm.models.layers.warps import TargetWarp
from stable_elm.models.solvers.dense import DensePosterior, solve_dense
from stable_elm.models.solvers.evidence import Prior

PRIOR = Prior(fit_intercept=True)
BLOCK_ROWS = 1100

_FOR_CLASSES = ScalePrior(deviation=0.3, freedom=100)
_FOR_REGRESSION = ScalePrior(deviation=0.6, freedom=8)
_DETAIL_DENSE_SHARE = 1 / 16
_FEWEST_ROWS_TO_TUNE = 5
_FEWEST_ROWS_TO_SHARPEN = 300
FEWEST_ROWS_TO_JUDGE = 30
_PILE_SHARE = 0.3
_WARP_MARGIN = 0.97
_NEARLY_STRAIGHT = 0.5  # within this, the warp's slope varies by 13% at most
_LARGE_ERROR = 2.0  # of a warped target


@dataclass(frozen=True)
class Tuned:
    kernel: AutoKernel
    noise_ratio: float  # of one observation
    warp: TargetWarp | None

    def warped(self, rows: Rows) -> Rows:
        return rows.with_targets(self.warp(rows.Y)) if self.warp else rows

    def solve(self, rows: Rows) -> DensePosterior:
        groups = Replicates.of(self.warped(rows))
        penalty = self.noise_ratio * float(rows.weights.sum() / groups.counts.sum())
        return solve_dense(self.kernel, groups, replace(PRIOR, penalty=penalty))

    def held_out(self, rows: Rows) -> HeldOut:
        return self.solve(rows).held_out()

    def errors(self, held_out: HeldOut) -> Array:
        """In the user's units."""
        if self.warp is None:
            return held_out.targets - held_out.means
        predicted = smeared(self.warp, held_out).mean(NUMPY, held_out.means)
        return self.warp.inverse(NUMPY, held_out.targets) - predicted


def smeared(warp: TargetWarp, held_out: HeldOut) -> TargetWarp:
    """E[cosh ε] is unsteady for large errors, which must instead leave the total unbiased."""
    errors, weights = (held_out.targets - held_out.means)[:, 0], held_out.weights
    smearing = np.average(np.cosh(np.clip(errors, -_LARGE_ERROR, _LARGE_ERROR)), weights=weights)
    if np.abs(errors).max() > _LARGE_ERROR:
        actual, median = (
            warp.inverse(NUMPY, z[:, 0]) - warp.centre for z in (held_out.targets, held_out.means)
        )
        smearing = max(smearing, weights @ (actual * np.sign(median)) / (weights @ np.abs(median)))
    return replace(warp, smearing=float(smearing))


@dataclass(frozen=True)
class Tuner:
    """Its methods take sorted rows, as `Replicates.unweighted` gives them."""

    units: FrozenUnits
    is_classes: bool
    n_steps: int
    is_sample: bool = False  # of many more rows, whose optimum it can only come near
    may_warp: bool = True
    is_grouped: bool = False
    block_rows: int = BLOCK_ROWS

    @property
    def n_tuned(self) -> int:
        return ((1 if self.is_classes else 2) * self.units.n_groups + 8) * bool(self.n_steps)

    def tune(self, rows: Rows) -> Tuned:
        tuned = self._searched(rows)
        if self.is_classes or self.n_steps == 0 or len(self.units.groups) > trend.MOST_INPUTS:
            return tuned
        groups, kernel = Replicates.of(tuned.warped(rows)), tuned.kernel
        is_small = _FEWEST_ROWS_TO_TUNE <= len(groups.means) <= trend.MOST_ROWS
        if not (is_small and np.ptp(groups.means.Y, axis=0).any()):
            return tuned
        gram = kernel.gram(kernel.embed(NUMPY, groups.means.X))
        groups = replace(groups, means=self.units.warp.narrowed(groups.means))
        surface, share, noise_ratio = trend.fit_trend(groups, gram, tuned.noise_ratio)
        return replace(tuned, kernel=kernel.with_trend(surface, share), noise_ratio=noise_ratio)

    def _searched(self, rows: Rows) -> Tuned:
        centre, scale = 0.0, 1.0
        if not self.is_classes:
            centre = float(rows.Y.mean())
            scale = root_mean_square(rows.Y - centre) or 1.0
        groups = Replicates.of(rows.with_targets((rows.Y - centre) / scale))
        n, Y = len(groups.means), groups.members.Y
        # The warp acts on each input's mean target, so repeated measurements rule it out.
        may_warp = n >= FEWEST_ROWS_TO_JUDGE and groups.repeats.sum() < n / 10
        # Evidence would stretch a pile of equal values without end, and squash the real tail.
        may_warp = may_warp and self.may_warp and not piles_up(Y)
        # One-hot targets are far from Gaussian. But leaving out an input wastes its repeats.
        is_judged_by_error = self.is_classes and groups.repeats.sum() < n and not self.is_grouped
        search = ScaleSearch(
            self.units,
            (1.0,) if self.is_classes else (1.0, _DETAIL_DENSE_SHARE),
            _FOR_CLASSES if self.is_classes else _FOR_REGRESSION,
            self.is_classes,
            warps_target=may_warp
            and self.n_steps >= 3
            and not self.is_classes
            and len(np.unique(Y)) > 2,
            criterion=squared_error if is_judged_by_error else evidence,
            relevances=relevances(self.units.warp.narrowed(groups.means), self.units.groups)
            if self.is_classes
            else None,
        )
        start = search.start(0.1 if self.is_classes else 0.01, skew=float(np.mean(Y**3)))

        def result(theta: Array, is_warped: bool) -> Tuned:
            # The search measures noise on the mean of an average group.
            noise_ratio = search.noise_ratio(theta) * float(groups.means.weights.mean())
            plain = Tuned(search.kernel(theta), noise_ratio, None)
            middle, width = search.target_warp(theta)
            low, high = np.arcsinh((np.array([Y.min(), Y.max()]) - middle) / width).tolist()
            warp = TargetWarp(centre + scale * middle, scale * width, low, high)
            return replace(plain, warp=warp) if is_warped else plain

        def blocks(n_blocks: int) -> list[EvidenceBlock]:
            return [
                search.block(groups, p) for p in np.array_split(shuffled_positions(n), n_blocks)
            ]

        def optimize(theta: Array, n_blocks: int, n_steps: int, stops_early: bool = False) -> Array:
            return search.optimize(theta, start, blocks(n_blocks), n_steps, stops_early)

        if n < _FEWEST_ROWS_TO_TUNE or not np.ptp(Y, axis=0).any() or self.n_steps == 0:
            return result(start, is_warped=False)
        n_blocks = -(-n // self.block_rows)
        if self.is_classes or self.n_steps < 3:
            theta = optimize(start, n_blocks, self.n_steps)
            if is_judged_by_error and n >= _FEWEST_ROWS_TO_SHARPEN:
                theta = sharpened(search, theta, start, blocks(n_blocks))
            return result(theta, is_warped=False)
        # Most steps are taken on half blocks, at a third of the cost.
        last_steps, is_worth_halving = self.n_steps // 3, n > self.block_rows / 2
        theta = optimize(start, n_blocks * (1 + is_worth_halving), self.n_steps - last_steps)
        trial = replace(result(theta, True), kernel=search.kernel(theta, on_trial_directions=True))
        if search.warps_target and not _warp_pays(trial, subsample(rows, self.block_rows)):
            search = replace(search, warps_target=False)
        return result(optimize(theta, n_blocks, last_steps, self.is_sample), search.warps_target)


def _warp_pays(warped: Tuned, rows: Rows) -> bool:
    """The warp is found by likelihood, but must also lower the error in the user's units."""
    assert warped.warp is not None
    if max(-warped.warp.low, warped.warp.high) < _NEARLY_STRAIGHT:
        return False
    plain = replace(warped, warp=None)
    solved = plain.solve(rows)
    with_warp = solved.for_targets(Replicates.of(warped.warped(rows))).held_out()
    if np.abs(with_warp.targets - with_warp.means).max() > _LARGE_ERROR:
        solved = solve_dense(plain.kernel, solved.groups, PRIOR)  # the warp hid much of the noise
    errors, unit = (warped.errors(with_warp), plain.errors(solved.held_out())), warped.warp.width
    new, old = [row_squares(each / unit) for each in errors]
    # The likelihood has spoken for the warp already, so the gain need not be beyond chance.
    return beats(new, old, with_warp.counts(), margin=_WARP_MARGIN, standard_errors=0)


def piles_up(targets: Array) -> bool:
    """Whether one value, such as 0 for no claim, holds much of a target."""
    return bool(np.unique(targets, return_counts=True)[1].max() > _PILE_SHARE * len(targets))
