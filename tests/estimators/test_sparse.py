"""Sparse rows give what dense ones do, without being held dense."""

import json
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.datasets import dump_svmlight_file
from support import classifier, regressor

from stable_elm import HiddenLayer, explain, load, save


def rows(n, d, density=0.01):
    X = sparse.random_array((n, d), density=density, format="lil", rng=np.random.default_rng(0))
    X[:, [0]] = 5 + np.random.default_rng(1).normal(size=(n, 1))
    return X.tocsr(), X[:, [0]].toarray()[:, 0] + np.random.default_rng(2).normal(0, 0.1, n)


@pytest.mark.parametrize(("family", "d"), [("ELM", 2100), ("StaELM", 2100), ("KernelELM", 30)])
def test_sparse_equals_dense(family, d, tmp_path, monkeypatch):
    monkeypatch.setattr("stable_elm.io.sparse._BLOCK_CELLS", 25 * min(d, 2000))
    (X, y), weights, found = rows(90, d, 0.1), np.arange(60) % 3, []
    for given in (X.toarray(), X):
        save(regressor(family).fit(given[:60], y[:60], weights), tmp_path / "m.elm")
        model = load(tmp_path / "m.elm").partial_fit(given[60:], y[60:])
        found += [model.predict_interval(own, 0.8) for own in (X.tocoo(), X.toarray())]
    assert_allclose(found[1:], found[:1] * 3, atol=1e-6)


def test_wide_rows_cost_the_weights_and_little_more():
    X, y = rows(400, 50_000, 1e-3)
    tracemalloc.start()
    model = regressor("ELM", n_hidden=10).fit(X, y)
    model.predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 400 * 50_000 / 5
    assert_allclose(HiddenLayer(10, random_state=0).fit_transform(X), model.hidden_output(X))
    with pytest.raises(ValueError, match="column by column"):
        explain(model, X[:1])


def test_what_would_need_dense_rows_is_refused():
    X, y = rows(20, 2100)
    for model in (regressor("AutoELM"), regressor("ELM", direct_links=True)):
        with pytest.raises(ValueError, match="2,100"):
            model.fit(X, y)
    X[7, 0] = np.nan
    with pytest.raises(ValueError, match="NaN in column 0, first at row 7"):
        regressor("ELM").fit(X, y)


def test_a_wide_libsvm_file_through_the_commands(cli):
    X, y = rows(60, 150_000, 1e-4)
    X = sparse.csr_matrix((X.data, X.indices.astype("i4"), X.indptr.astype("i4")), X.shape)
    X, labels = X[:, : X.indices.max() + 1], np.where(y > 5, 1, -1)
    dump_svmlight_file(X, labels, "d.svm", zero_based=False)
    dump_svmlight_file(X[:2], labels[:2], "few.svm", zero_based=False)
    done = cli("fit", "d.svm", "--set", "n_hidden=5", "--folds", 2, "-o", "m.elm", "--json")
    assert json.loads(done.stdout)["model"] == "elm"
    cli("update", "m.elm", "few.svm")
    cli("predict", "m.elm", "few.svm", "-o", "p.csv")
    expected = classifier("ELM", n_hidden=5).fit(X, labels).partial_fit(X[:2], labels[:2])
    assert_allclose(
        pd.read_csv("p.csv").probability_1, expected.predict_proba(X[:2])[:, 1], atol=1e-6
    )
    scores = json.loads(cli("evaluate", "m.elm", "d.svm", "--json").stdout)["scores"]
    assert scores[0]["accuracy"] == pytest.approx(expected.score(X, labels))
