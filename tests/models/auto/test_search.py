from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime
from scipy.stats import multivariate_normal
from support import surface

from stable_elm._numerics.arrays import Rows
from stable_elm._numerics.ops import NUMPY
from stable_elm._numerics.replicates import Replicates
from stable_elm._numerics.scaling import ColumnSummary
from stable_elm.models.auto.criteria import evidence, log_loss, squared_error
from stable_elm.models.auto.input_warp import fit_input_warp
from stable_elm.models.auto.search import FrozenUnits, ScalePrior, ScaleSearch


def search_and_block(warps_target):
    X, y = surface(40)
    X[-5:] = X[:5] if not warps_target else X[-5:]
    rows, rng = Rows(X, y[:, None], np.ones(40)), np.random.default_rng(0)
    warp = fit_input_warp(X, ColumnSummary.of(X, rows.weights))
    search = ScaleSearch(
        FrozenUnits.draw(warp, X, np.array([0, 1, 1]), 20, rng),
        (1.0, 0.25),
        ScalePrior(0.5, 3),
        False,
        warps_target,
    )
    groups, start = Replicates.of(rows), search.start(0.1)
    return search, search.block(groups, np.arange(len(groups.means))), start, groups, rows


@pytest.mark.parametrize("warps_target", [False, True])
@pytest.mark.parametrize("criterion", [evidence, squared_error])
def test_the_gradient_matches_finite_differences(criterion, warps_target):
    search, block, start, *_ = search_and_block(warps_target)
    search = replace(search, criterion=criterion)
    theta = start + np.random.default_rng(1).normal(0, 0.3, len(start))
    for function in (lambda t: search.misfit(t, block), lambda t: search.penalty(t, start)):
        assert_allclose(
            function(theta)[1], approx_fprime(theta, lambda t, f=function: f(t)[0], 1e-6), atol=1e-3
        )


def test_the_evidence_is_the_gaussian_density_of_every_row():
    search, block, start, groups, rows = search_and_block(warps_target=False)

    def direct(theta):
        kernel, y = (
            search.kernel(theta, on_trial_directions=True),
            rows.Y[:, 0] - groups.means.Y.mean(),
        )
        noise = search.noise_ratio(theta) * groups.means.weights.mean()
        covariance = kernel.gram(kernel.embed(NUMPY, rows.X)) + 1 + noise * np.eye(40)
        signal = y @ np.linalg.solve(covariance, y) / 40
        return -multivariate_normal(cov=signal * covariance).logpdf(y)

    other = start + np.random.default_rng(1).normal(0, 0.3, len(start))
    change = search.misfit(other, block)[0] - search.misfit(start, block)[0]
    assert change == pytest.approx(direct(other) - direct(start), abs=1e-6)


def test_the_squared_error_is_that_of_refitting_without_each_row():
    search, block, start, *_ = search_and_block(warps_target=True)
    search = replace(search, warps_target=False, criterion=squared_error, intercept_variance=0.0)
    X, y = surface(40)
    kernel = search.kernel(start, on_trial_directions=True)
    covariance = kernel.gram(kernel.embed(NUMPY, X)) + search.noise_ratio(start) * np.eye(40)
    errors = [
        y[i] - covariance[i, rest] @ np.linalg.solve(covariance[rest][:, rest], y[rest])
        for i, rest in enumerate(~np.eye(40, dtype=bool))
    ]
    assert search.misfit(start, block)[0] == pytest.approx(20 * np.log(np.sum(np.square(errors))))


def test_the_log_loss_has_the_gradient_of_finite_differences():
    search, block, start, *_ = search_and_block(warps_target=False)
    block = replace(block, Y=np.eye(3)[np.digitize(block.Y[:, 0], [-1, 1])])
    search = replace(search, criterion=log_loss)
    expected = approx_fprime(start, lambda theta: search.misfit(theta, block)[0], 1e-6)
    assert_allclose(search.misfit(start, block)[1], expected, atol=1e-3)
