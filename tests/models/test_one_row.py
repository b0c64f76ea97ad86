import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import regressor, surface

from stable_elm import ExtrapolationWarning

X, y = surface(100)
X = X * [1e-4, 1, 1] + [0, 1e7, 0]


@pytest.mark.parametrize("activation", ["sigmoid", "tanh", "relu", "sine", "linear"])
@pytest.mark.parametrize("direct_links", [False, True])
@pytest.mark.parametrize("target", [y, y[:, None], np.c_[y, -y]], ids=["flat", "column", "two"])
def test_one_row_gets_what_it_gets_among_others(activation, direct_links, target):
    model = regressor("ELM", n_hidden=20, activation=activation, direct_links=direct_links)
    together = model.fit(X, target).predict(X[:9])
    assert_allclose(np.concatenate([model.predict(X[[i]]) for i in range(9)]), together, atol=1e-10)


def test_one_row_gets_the_same_warnings_and_errors():
    model = regressor("ELM", n_hidden=20).fit(X, y)
    with pytest.warns(ExtrapolationWarning, match="'x2'"):
        model.predict(X[:1] + np.array([0, 0, 50]))
    for row, reason in [(X[:1] * [1, 1, np.nan], "NaN in column 2"), (X[:1, :2], "2 features")]:
        with pytest.raises(ValueError, match=reason):
            model.predict(row)
