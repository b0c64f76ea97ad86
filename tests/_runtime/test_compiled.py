"""The compiled loops against their NumPy twins, and when they are loaded."""

import errno
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.special import expit

import stable_elm
from stable_elm import ELMRegressor
from stable_elm._numerics.fingerprints import fingerprints
from stable_elm._numerics.ops import NUMPY
from stable_elm._numerics.products import block_products
from stable_elm._numerics.scaling import ColumnSummary, Scaling
from stable_elm._runtime import compiled, jit
from stable_elm.models.auto.loss_gradient import _matern_slopes
from stable_elm.models.kernels.auto import Component
from stable_elm.models.layers.layer import Layer

seeded = settings(max_examples=60, derandomize=True, deadline=None, database=None)
PRECISIONS = pytest.mark.parametrize("dtype", ["float64", "float32"])
SHAPES = st.tuples(st.integers(1, 5), st.integers(1, 40))


def both_ways(function):
    with np.errstate(all="ignore"):
        plain = function()
        with compiled.for_work(np.inf):
            return function(), plain


@PRECISIONS
@seeded
@given(data=st.data())
def test_the_logistic_agrees_on_every_number(dtype, data):
    width = np.finfo(dtype).bits
    numbers = st.floats(width=width) | st.floats(-800, 800, width=width)
    z = data.draw(arrays(dtype, SHAPES, elements=numbers))

    def logistic():
        own = z.copy()
        return NUMPY.logistic(own, 2.0, out=own)

    for found in both_ways(logistic):
        assert found.dtype == dtype
        np.testing.assert_allclose(found, 2 * expit(-z.astype(float)), 0, 4 * np.finfo(dtype).eps)


@seeded
@given(arrays(float, SHAPES))
def test_fingerprints_are_equal_to_the_bit(X):
    np.testing.assert_array_equal(*both_ways(lambda: fingerprints(X, -X[:, :1])))


@seeded
@given(arrays(float, SHAPES, elements=st.floats(-1e150, 1e150, allow_subnormal=False)))
def test_column_summaries_agree(columns):
    X = np.ascontiguousarray(columns.T)
    quick, plain = both_ways(lambda: ColumnSummary.of(X, np.arange(1.0, len(X) + 1)))
    np.testing.assert_array_equal([quick.low, quick.high], [X.min(axis=0), X.max(axis=0)])
    size = np.abs(X).max(axis=0)
    assert (np.abs(quick.mean - plain.mean) <= 1e-13 * size).all()
    assert (np.abs(quick.deviation - plain.deviation) <= 1e-11 * size).all()


@PRECISIONS
@seeded
@given(data=st.data(), sharpness=st.floats(0.05, 150), linear=st.floats(0, 1))
def test_the_kernel_and_its_slopes_agree(dtype, data, sharpness, linear):
    near_one = st.integers(0, 64).map(lambda k: 1 - k * 2.0**-24)
    rho = data.draw(arrays(dtype, SHAPES, elements=st.floats(-1, 1.125, width=32) | near_one))
    none = np.empty(0, dtype)
    term = Component(none, none, 1.0, none, sharpness, linear, linear / 3, 0.7)
    pulls = np.random.default_rng(0).normal(size=rho.shape).astype(dtype)
    tolerance = {"float64": 1e-8, "float32": 1e-3}[dtype]  # 1 - ρ keeps few digits near ρ = 1

    def slopes():
        own = rho.copy()
        return _matern_slopes(term, own, pulls), own

    r = sharpness * np.sqrt(np.maximum(1 - rho.astype(float), 0) + 1e-10)
    for found in both_ways(lambda: term.added(NUMPY, rho.copy(), None)):
        exact = 0.7 * (1 + linear * r + linear / 3 * r**2) * np.exp(-r)
        np.testing.assert_allclose(found, exact, 0, tolerance)
    for quick, plain in zip(*both_ways(slopes), strict=True):
        np.testing.assert_allclose(quick, plain, max(tolerance, 1e-6), 10 * tolerance)


@PRECISIONS
@pytest.mark.parametrize("activation", ["sigmoid", "tanh"])
def test_a_whole_fit_agrees_with_saturated_units(dtype, activation):
    rng = np.random.default_rng(0)
    X, weights = rng.standard_cauchy((700, 3)), rng.random(700)
    model = ELMRegressor(21, activation=activation, dtype=dtype, alpha=1.0, random_state=0)
    model.set_params(direct_links=True, input_scaling="none")
    quick, plain = both_ways(lambda: model.fit(X, np.tanh(X[:, 0]), weights).predict(X))
    np.testing.assert_allclose(quick, plain, 0, {"float64": 1e-9, "float32": 2e-3}[dtype])


@PRECISIONS
@seeded
@given(
    n_rows=st.integers(1, 200),
    n_inputs=st.integers(1, 9),
    n_hidden=st.integers(1, 170),
    activation=st.sampled_from(["sigmoid", "tanh", "relu"]),
    is_weighted=st.booleans(),
)
def test_tiles_give_the_plain_product(dtype, n_rows, n_inputs, n_hidden, activation, is_weighted):
    rng = np.random.default_rng(n_rows)
    X, last = rng.normal(size=(n_rows, n_inputs)), rng.normal(size=(n_rows, 3)).astype(dtype)
    W, shift = rng.normal(size=(n_inputs + 1, n_hidden)), rng.random(n_hidden).astype(dtype)
    roots = rng.random(n_rows * is_weighted).astype(dtype)
    layer = Layer(Scaling(np.ones(n_inputs), np.full(n_inputs, 2.0)), W, activation, dtype=dtype)
    with compiled.for_work(np.inf):
        products = block_products(layer, np.dtype(dtype), n_rows, 3)
        products(-X, shift, last, roots)  # a block leaves nothing behind for the next
        by_features, diagonal, sums = products(X, shift, last, roots)

    unit = {"sigmoid": expit, "tanh": np.tanh, "relu": lambda a: np.maximum(a, 0)}[activation]
    H = np.c_[unit((X - 1) / 2 @ W[:-1] + W[-1]) - shift, last]
    H *= roots[:, None] if is_weighted else 1
    exact, n = H.T @ H, n_hidden + 3
    found = np.r_[np.triu(by_features).ravel(), diagonal[:n], sums[:n]]
    expected = np.r_[np.triu(exact[:n_hidden, :-1]).ravel(), exact.diagonal(), exact[-1]]
    np.testing.assert_allclose(found, expected, 0, 50 * np.finfo(dtype).eps * exact.max())


def test_evenly_weighted_rows_are_summarised_side_by_side():
    X = np.random.default_rng(0).exponential(size=(640, 3))
    for found in both_ways(lambda: ColumnSummary.of(X, np.full(640, 2.0))):
        np.testing.assert_allclose(
            [found.low, found.high, found.mean, found.deviation],
            [X.min(axis=0), X.max(axis=0), X.mean(axis=0), X.std(axis=0)],
        )


def test_a_full_disk_costs_only_the_cache(monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("numba.core.caching.IndexDataCacheFile.save", full)
    assert jit.compiled(lambda x: 2 * x)(21) == 42


def test_numpy_does_the_work_when_numba_is_switched_off(monkeypatch):
    monkeypatch.setattr("numba.config.DISABLE_JIT", 1)
    with compiled.for_work(np.inf):
        assert compiled.loops() is None


def run(script, **variables):
    command = [sys.executable, "-c", f"import sys, numpy as np, stable_elm; {script}"]
    return subprocess.check_output(command, text=True, env=os.environ | variables).split()


def test_only_large_work_loads_the_loops_and_it_needs_no_place_to_write(tmp_path):
    """Files stand where the folders of the cache would go, which stops even root."""
    package = tmp_path / "stable_elm"
    source = Path(stable_elm.__file__).parent
    shutil.copytree(source, package, ignore=shutil.ignore_patterns("__pycache__"))
    (blocked := package / "_runtime" / "__pycache__").touch()
    script = (
        "X = np.random.default_rng(0).normal(size=(450_000, 2)); y = np.sin(X[:, 0]);"
        "model = stable_elm.ELMRegressor(100, random_state=0).fit(X[:5000], y[:5000]);"
        "print(stable_elm.__file__, 'numba' in sys.modules);"
        "print(model.score(X, y), 'numba' in sys.modules)"
    )
    places = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(blocked))
    path, before, score, after = run(script, PYTHONPATH=str(tmp_path), **places)
    assert (Path(path).parent, before, after) == (package, "False", "True")
    assert float(score) > 0.999 and not list(tmp_path.rglob("*.nbi"))


def test_a_damaged_cache_is_compiled_anew(tmp_path, monkeypatch):
    import numba

    from stable_elm._runtime.jit import compiled as compile_loop

    def doubled(x):
        return 2 * x

    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    assert compile_loop(doubled)(2) == 4
    (index,) = tmp_path.rglob("*.nbi")
    index.write_bytes(b"")
    assert compile_loop(doubled)(3) == 6 and index.stat().st_size


def test_damaged_machine_code_is_not_run(tmp_path, monkeypatch):
    def scaled(x):
        return 1234.5 * x

    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    assert jit.compiled(scaled)(2.0) == 2469
    (code,) = tmp_path.rglob("*.nbc")
    sound, factor = code.read_bytes(), np.float64(1234.5).tobytes()
    code.write_bytes(damaged := sound.replace(factor, bytes(8)))
    assert damaged != sound and jit.compiled(scaled)(2.0) == 2469


def test_a_loop_is_compiled_anew_when_one_that_it_calls_has_changed(tmp_path, monkeypatch):
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(jit, "__file__", shutil.copy(jit.__file__, tmp_path))

    def doubled(x):
        return 2 * x

    def is_cached(shared_source):
        (tmp_path / "loops.py").write_text(shared_source)
        loop = jit.compiled(doubled)
        assert loop(2) == 4
        return bool(loop.stats.cache_hits)

    assert [is_cached(source) for source in ("old", "old", "new")] == [False, True, False]
