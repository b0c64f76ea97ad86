import numpy as np
from numpy.testing import assert_allclose
from sklearn.gaussian_process.kernels import Matern

from stable_elm._numerics.arrays import Rows
from stable_elm._numerics.ops import NUMPY
from stable_elm._numerics.scaling import Scaling
from stable_elm.models.solvers.ensemble import Kernels, Members


def test_the_ensemble_is_a_mixture_of_gaussian_processes():
    rng = np.random.default_rng(0)
    Z, y, members = rng.random((13, 2)), rng.normal(size=9), rng.uniform(0.1, 2, (3, 5))
    means, covariances = [], []
    for *scales, a, b, noise in members:
        u = Z * scales
        t = 6 * u @ u.T / np.dot(scales, scales)
        K = Matern(nu=2.5)(u) + a * t + b * t**2 + 3
        inverse, centred = np.linalg.inv(K[:9, :9] + noise * np.eye(9)), y - y.mean()
        means.append(K[9:, :9] @ inverse @ centred + y.mean())
        signal = centred @ inverse @ centred / 6
        covariances.append(signal * (K[9:, 9:] - K[9:, :9] @ inverse @ K[:9, 9:]))
    covariance = np.mean(covariances, axis=0) + np.cov(np.transpose(means), bias=True)
    drawn = Members(
        Kernels(members[:, :2], *members[:, 2:].T), Scaling(np.zeros(2), np.ones(2)), None, 9.0
    )
    ensemble = drawn.solve(Rows(Z[:9], y[:, None], np.ones(9)))
    (mean, variance), noise = ensemble.mean_and_variance(NUMPY, Z[9:]), ensemble.tuning.noise
    found = np.c_[mean, (variance - 1) * noise]
    assert_allclose(found, np.c_[np.mean(means, axis=0), covariance.diagonal()], rtol=1e-6)
    assert_allclose(ensemble.covariance(Z[9:], Z[9:]) * noise, covariance, atol=1e-7)
