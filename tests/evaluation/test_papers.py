from types import SimpleNamespace
from urllib.error import URLError

import numpy as np
import pytest
import sklearn.datasets
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal
from support import correlation_kernel, gaussian_process, radial_kernel, rmse

from stable_elm import HiddenLayer
from stable_elm.evaluation.compare.trials import Trials
from stable_elm.evaluation.papers import dc_motor, he2015, he2015_data, zhao2011
from stable_elm.report.paper_pages import write_he_page


def test_the_motor_is_its_differential_equations():
    # J ω' = K i - b ω and L i' = V - R i - K ω
    system = signal.StateSpace([[-10, 1], [-0.02, -2]], [[0], [2]], [[1, 0]], [[0]])
    expected = signal.step(system, T=0.05 * np.arange(60))[1]
    assert_allclose(dc_motor.angular_rate(np.ones(60)), expected, atol=1e-10)


def test_breimans_data_have_the_stated_correlation_and_signal():
    rng = np.random.default_rng(0)
    X, y = map(np.concatenate, zip(*(zhao2011.breiman(1, rng) for _ in range(300)), strict=True))
    beta = np.linalg.lstsq(X, y)[0]
    assert sorted(np.argsort(beta)[-3:] + 1) == [10, 20, 30]
    assert_allclose([np.corrcoef(X.T)[4, 6], y.var()], [0.49, 1.1], atol=0.03)


def test_zhao_from_the_command_line(cli, tmp_path):
    result = cli("reproduce", "zhao2011", "--quick")
    assert "Warning" not in result.stderr
    ten, twenty_five = (line.split() for line in result.stdout.splitlines()[1:3])
    assert 150 < float(ten[2]) < 450 and 2000 < float(twenty_five[2]) < 8000
    assert float(ten[-1]) == float(twenty_five[-1]) == 1
    assert (tmp_path / "zhao2011.html").read_text(encoding="utf-8").count("<figure") == 4


def test_he_on_stand_in_data(tmp_path):
    """Every figure of one cell, against the paper's equations on the same folds and layers."""
    X = np.random.default_rng(0).random((60, 3))
    y = np.sin(4 * X[:, 0]) + X[:, 1] + np.random.default_rng(1).normal(0, 0.1, 60)
    data = {
        "concrete": (X, y),
        "treasury": (X, X[:, 1]),
        "glass": (X, X[:, 0] > 0.5),
        "libras": (X, X[:, 1] > 0.5),
    }
    results = he2015.run(data, he2015.HeSettings(1, 2, (20,)), seed=0, n_jobs=1)
    trials, errors = Trials.of(X, y, False, 2, 1, 0, 1), []
    for k, (train, test) in enumerate(trials.splits):
        layer = HiddenLayer(
            20,
            weight_distribution="positive",
            weight_scale=1.0,
            input_scaling="symmetric",
            random_state=trials.seed + k,
        )
        H = layer.fit(X[train]).transform(X)
        known = H[train], y[train]
        predicted = [
            H @ np.linalg.pinv(H[train]) @ y[train],
            gaussian_process(lambda A, B: A @ B.T, *known, H, 1e-6)[0],
            gaussian_process(radial_kernel, *known, H, 1e-6)[0],
            gaussian_process(correlation_kernel, *known, H, 1e-6)[0],
        ]
        errors.append([[rmse(p[rows], y[rows]) for rows in (train, test)] for p in predicted])
    expected = np.mean(errors, axis=0)

    cells = [c for c in results.cells if (c["dataset"], c["n_hidden"]) == ("concrete", 20)]
    assert [cell["model"] for cell in cells] == ["ELM", "BELM", "1HNBKM", "StaELM"]
    assert_allclose([(c["train_error"], c["test_error"]) for c in cells], expected, rtol=1e-4)
    write_he_page(tmp_path / "page.html", results)
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert f"{expected[3, 1]:.3f}"[:-1] in page and "(5.766)" in page


def test_without_a_network_or_files_the_command_says_what_to_fetch(cli, monkeypatch):
    def offline(**_):
        raise URLError("no route")

    monkeypatch.setattr(sklearn.datasets, "fetch_openml", offline)
    for extra in ([], ["--data-dir", "."]):
        message = cli("reproduce", "he2015", *extra, fails=True).stderr
        assert (
            "concrete.csv (1030 rows, 8 inputs; openml.org/d/44959)" in message
            and "--data-dir" in message
        )


def test_downloads_are_cut_to_the_papers_shape_and_checked(monkeypatch):
    table = np.arange(990.0 * 12).reshape(990, 12)
    monkeypatch.setattr(
        sklearn.datasets,
        "fetch_openml",
        lambda **_: SimpleNamespace(data=table, target=table[:, 0]),
    )
    assert_array_equal(
        he2015_data._from_openml("vowel", he2015_data.DATA_SETS["vowel"])[0], table[:528, 2:]
    )
    with pytest.raises(ValueError, match=r"airfoil has shape \(990, 5\)"):
        he2015_data.load_data_sets(None)
