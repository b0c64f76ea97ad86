import numpy as np
from numpy.testing import assert_allclose
from support import correlation_kernel, regressor, surface

from stable_elm.models.kernels.nystrom import InducingFeatures


def test_inducing_rows_are_those_of_the_textbook_pivoted_cholesky():
    X, y = surface(700, 8)
    model = regressor("StaELM", n_hidden=40).fit(X[:50], y[:50])
    H, pivots = model.hidden_output(X), [0]
    residual = gram = correlation_kernel(H, H)
    while len(pivots) < 120:
        column = residual[pivots[-1]]
        residual = residual - np.outer(column, column) / column[pivots[-1]]
        pivots.append(np.argmax(residual.diagonal()))
    found = InducingFeatures.select(model._state.predictors[0].read_out.state.kernel, X, 120, 0)
    assert_allclose(found.basis, X[pivots])
    assert_allclose(found(X[pivots]) @ found(X).T, gram[pivots], atol=1e-9)
