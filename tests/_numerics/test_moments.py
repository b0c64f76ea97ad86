from functools import reduce

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from threadpoolctl import threadpool_limits

from stable_elm._numerics.arrays import Rows
from stable_elm._numerics.moments import Moments
from stable_elm._numerics.row_pass import accumulate
from stable_elm._numerics.sampling import Sample
from stable_elm._numerics.scaling import ColumnSummary


class Identity:
    width = 3

    def __call__(self, X):
        return X

    def write_shifted(self, X, shift, out):
        out[:, :3] = X - shift


def random_rows(n, seed, offset=0.0, n_targets=2):
    rng = np.random.default_rng(seed)
    X, Y = rng.normal(size=(n, 3)) + offset, rng.normal(size=(n, n_targets))
    return Rows(X, Y, rng.uniform(0.5, 3, n))


@given(
    sizes=st.lists(st.integers(1, 40), min_size=2, max_size=5),
    block_size=st.integers(1, 50),
    as_root=st.booleans(),
    offset=st.sampled_from([0.0, 1e8]),
    n_threads=st.integers(1, 3),
    n_targets=st.sampled_from([2, 40]),
)
def test_any_split_and_block_size_gives_numpys_covariance(
    sizes, block_size, as_root, offset, n_threads, n_targets
):
    rows, ends = random_rows(sum(sizes), len(sizes), offset, n_targets), np.cumsum(sizes)
    with threadpool_limits(n_threads):
        parts = [
            accumulate(Identity(), rows[end - n : end], block_size, as_root)
            for n, end in zip(sizes, ends, strict=True)
        ]
    merged, table = reduce(Moments.merge, parts), np.hstack([rows.X, rows.Y])
    covariance = np.cov(table.T, aweights=rows.weights, ddof=0)
    assert_allclose(merged.mean, np.average(table, axis=0, weights=rows.weights), atol=1e-12)
    total, tolerance = rows.weights.sum(), 1e-12 + 1e-14 * offset
    assert_allclose(merged.scatter / total, covariance[:3], atol=tolerance)
    assert_allclose(merged.target_squares / total, covariance.diagonal()[3:], atol=tolerance)


@given(n=st.integers(2, 200), cut=st.floats(0, 1))
def test_column_summaries_merge(n, cut):
    rows, k = random_rows(n, n, 1e6), 1 + int(cut * (n - 2))
    merged = ColumnSummary.of(rows.X[:k], rows.weights[:k]).merge(
        ColumnSummary.of(rows.X[k:], rows.weights[k:])
    )
    assert_allclose(
        merged.deviation**2, np.diag(np.cov(rows.X.T, aweights=rows.weights, ddof=0)), atol=1e-8
    )
    assert (merged.low == rows.X.min(axis=0)).all() and (merged.high == rows.X.max(axis=0)).all()


@given(cut=st.integers(1, 999))
def test_the_sample_does_not_depend_on_the_chunks_and_covers_a_sorted_file(cut):
    rows = Rows(np.arange(1000.0)[:, None], np.zeros((1000, 1)), np.ones(1000))
    merged = Sample.of(rows[:cut], 200).merge(Sample.of(rows[cut:], 200))
    assert (merged.rows.X == Sample.of(rows, 200).rows.X).all()
    assert np.histogram(merged.rows.X, 4, (0, 1000))[0].min() > 35
