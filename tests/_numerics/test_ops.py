"""NumPy's fast paths against the definitions, which are all that a recording holds."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special

from stable_elm._numerics.gradients import jacobian
from stable_elm._numerics.ops import NUMPY
from stable_elm._numerics.recording import Recorder, replay, steps_to
from stable_elm._numerics.scaling import Scaling

WEIGHTS = np.random.default_rng(0).normal(size=(5, 3))
UPPER = np.triu(np.random.default_rng(1).normal(size=(4, 4)))
PAIRS = np.triu_indices(4, 1)
# Each in the operations, and in NumPy directly.
CASES = {
    "tanh": (lambda ops, x: ops.tanh(x), np.tanh),
    "sinh": (lambda ops, x: ops.sinh(x) - 2 * ops.cosh(x), lambda x: np.sinh(x) - 2 * np.cosh(x)),
    "softmax": (lambda ops, x: ops.softmax(x), lambda x: special.softmax(x, axis=1)),
    "affine": (lambda ops, x: ops.affine(x, WEIGHTS), lambda x: x @ WEIGHTS[:4] + WEIGHTS[4]),
    "upper": (lambda ops, x: ops.times_upper(x, UPPER), lambda x: x @ UPPER),
    "squares": (lambda ops, x: x / ops.row_squares(x), lambda x: x / (x**2).sum(1)[:, None]),
    "groups": (lambda ops, x: ops.row_sums(x, 2), lambda x: x[:, ::2] + x[:, 1::2]),
    "smallest": (lambda ops, x: ops.row_smallest(x, 2), lambda x: np.sort(x)[:, 2:3]),
    "clip": (lambda ops, x: ops.clip(-x, -1.0, x[:, :1]), lambda x: np.clip(-x, -1, x[:, :1])),
    "log": (lambda ops, x: ops.log(ops.sqrt(ops.abs(x))), lambda x: np.log(abs(x)) / 2),
    "pairs": (
        lambda ops, x: ops.pair_products(x),
        lambda x: np.hstack([x**2, 2**0.5 * x[:, PAIRS[0]] * x[:, PAIRS[1]]]),
    ),
    "panels": (
        lambda ops, x: ops.in_panels(ops.sin, ops.by_rows(ops.cos, x, 3), 5),
        lambda x: np.sin(np.cos(x)),
    ),
    "scaling": (
        Scaling(WEIGHTS[:4, 0], WEIGHTS[:4, 1]).evaluate,
        lambda x: (x - WEIGHTS[:4, 0]) / WEIGHTS[:4, 1],
    ),
}


def recorded(definition):
    ops = Recorder()
    return definition(ops, ops.input(4))


@pytest.mark.parametrize("name", CASES)
@given(n_rows=st.sampled_from([1, 7, 32, 64]), seed=st.integers(0, 2))
def test_computed_and_recorded_agree_with_numpy(name, n_rows, seed):
    (definition, direct), X = CASES[name], np.random.default_rng(seed).normal(0, 2, (n_rows, 4))
    output = recorded(definition)
    assert_allclose(definition(NUMPY, X.copy()), direct(X), atol=1e-12)
    assert_allclose(replay(steps_to([output]), X)[output], direct(X), atol=1e-12)


@pytest.mark.parametrize("name", CASES)
def test_walking_backwards_gives_the_derivative(name):
    (definition, direct), X = CASES[name], np.random.default_rng(3).normal(0, 2, (9, 4))
    slopes = [(direct(X + step) - direct(X - step)) / 2e-6 for step in 1e-6 * np.eye(4)]
    assert_allclose(jacobian(recorded(definition), X), np.stack(slopes, -1), rtol=1e-5, atol=1e-6)


def test_shared_work_is_recorded_once_and_branching_on_a_value_is_refused():
    ops = Recorder()
    x = ops.input(4)
    assert ops.exp(x @ UPPER) is ops.exp(x @ UPPER.copy()) and ops.n_numbers == 16
    with pytest.raises(TypeError, match=r"ops\.where"):
        bool(ops.greater(x, 0.0))
