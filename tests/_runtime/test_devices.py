"""PyTorch gives NumPy's answers."""

import os
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from time import sleep
from unittest.mock import Mock

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import classifier, regressor, surface

from stable_elm import compare, load, save

pytestmark = pytest.mark.xdist_group("torch")
DEVICE = os.environ.get("STABLE_ELM_TEST_DEVICE", "cpu")
X, y = surface(300)


@pytest.fixture
def blocks(monkeypatch):
    """The rows in each block that reaches the device, which is made to seem small."""
    pytest.importorskip("torch")
    from stable_elm._numerics import torch_device

    seen, put = [], torch_device.TorchDevice.put

    def noted(device, array):
        if array.shape[1:] == X.shape[1:] and np.isin(array[0], X).all():
            seen.append(len(array))
        return put(device, array)

    monkeypatch.setattr(torch_device, "_BLOCK_CELLS", 5_000)
    monkeypatch.setattr(torch_device.TorchDevice, "put", noted)
    return seen


@pytest.mark.parametrize(
    ("family", "parameters", "tolerance"),
    [
        ("ELM", {"n_hidden": 40}, 1e-6),
        ("ELM", {"n_hidden": 20, "alpha": 0.0, "activation": "rbf"}, 1e-6),
        ("ELM", {"n_hidden": 40, "dtype": "float32", "alpha": 0.1}, 1e-3),
        ("BayesianELM", {"n_hidden": 30, "activation": "hardlim", "direct_links": True}, 1e-6),
        ("StaELM", {"n_hidden": 12}, 1e-6),
        ("KernelELM", {"solver": "low_rank"}, 1e-6),
        ("DeepELM", {"n_hidden": 20, "depth": 1}, 1e-6),
    ],
)
def test_fit_partial_fit_and_weights(family, parameters, tolerance, blocks):
    weights, found = np.random.default_rng(0).uniform(0.5, 2, 300), []
    for device in (None, DEVICE):
        model = regressor(family, device=device, **parameters).fit(X[:200], y[:200], weights[:200])
        first = model.predict(X)
        model.partial_fit(X[200:], y[200:], weights[200:], forgetting=0.999)
        found.append([first, model.predict(X), *model.predict_interval(X, 0.8)])
    assert_allclose(*found, rtol=0, atol=tolerance)
    assert sum(blocks) >= 300 and max(blocks) < 200


def test_the_file_opens_without_pytorch(blocks, tmp_path, monkeypatch):
    model = classifier("ELM", n_hidden=20, device=DEVICE).fit(X, y > 0)
    expected = model.predict_proba(X)
    save(model, tmp_path / "m.elm")
    with pytest.raises(ValueError, match="device='cuda:99' is not a PyTorch device"):
        regressor("ELM", device="cuda:99").fit(X, y)
    monkeypatch.setitem(sys.modules, "torch", None)
    loaded = load(tmp_path / "m.elm")
    assert_allclose(loaded.predict_proba(X), expected, atol=1e-9)
    assert loaded.partial_fit(X, y > 0).n_samples_seen_ == 600
    with pytest.raises(ImportError, match="'gpu' extra"):
        model.predict(X)


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def on_device(**parameters):
    return regressor("ELM", n_hidden=40, device=DEVICE, **parameters)


def calls_of(monkeypatch, name):
    """The first argument of each call of a method of the device, from now on."""
    from stable_elm._numerics.torch_device import TorchDevice

    seen, original = [], getattr(TorchDevice, name)

    def noted(self, first, *rest, **options):
        seen.append(first)
        return original(self, first, *rest, **options)

    monkeypatch.setattr(TorchDevice, name, noted)
    return seen


def test_any_layout_of_an_array_is_taken(torch):
    from stable_elm._numerics.torch_device import opened

    for array in (X.astype(">f8"), X[::-1][:1], X[:1, ::-1], np.broadcast_to(X[0], (2, 3))):
        assert opened(DEVICE).put(array).tolist() == array.tolist()


def test_constants_are_uploaded_once(torch, monkeypatch):
    model = on_device().fit(X, y)
    model.predict_interval(X[:2])
    uploads = calls_of(monkeypatch, "put")
    model.predict_interval(X[:1])
    assert {array.shape for array in uploads} == {(1, 3)}


def test_blocks_merge_on_the_device(blocks, monkeypatch):
    downloads = calls_of(monkeypatch, "fetch")
    on_device().fit(X[:100], y[:100])
    few_blocks, few_downloads = len(blocks), len(downloads)
    on_device().fit(X, y)
    assert len(blocks) > 2 * few_blocks and len(downloads) == 2 * few_downloads


@pytest.mark.parametrize("method", ["predict", "predict_interval", "predict_proba"])
def test_a_solve_that_was_put_off_runs_on_the_device(method, torch, monkeypatch):
    make, target = (classifier, y > 0) if method == "predict_proba" else (regressor, y)
    model = make("ELM", n_hidden=20, device=DEVICE).fit(X[:150], target[:150])
    model.partial_fit(X[150:], target[150:])
    solves = calls_of(monkeypatch, "factorised")
    getattr(model, method)(X)
    assert solves == ["eigh"]


def test_the_callers_autocast_does_not_reach_a_fit(torch):
    expected = on_device(dtype="float32").fit(X, y).predict(X)
    with torch.autocast(torch.device(DEVICE).type, torch.bfloat16):
        assert_allclose(on_device(dtype="float32").fit(X, y).predict(X), expected, atol=1e-6)


@pytest.mark.parametrize(("method", "alpha"), [("eigh", "auto"), ("svd", 0.0)])
def test_a_factorisation_that_fails_is_done_on_the_host(method, alpha, torch, monkeypatch):
    expected = on_device(alpha=alpha).fit(X, y).predict(X)
    monkeypatch.setattr(torch.linalg, method, failing := Mock(side_effect=torch.linalg.LinAlgError))
    assert_allclose(on_device(alpha=alpha).fit(X, y).predict(X), expected, atol=1e-6)
    assert failing.called


def test_threads_open_a_device_one_at_a_time(torch, monkeypatch):
    from stable_elm._numerics import torch_device

    torch_device._opened.cache_clear()
    monkeypatch.setattr(torch.linalg, "eigh", slow := Mock(side_effect=lambda a: sleep(0.05) or a))
    with ThreadPoolExecutor(4) as pool:
        devices = list(pool.map(torch_device.opened, [DEVICE] * 4))
    assert slow.call_count == 1 and len(set(map(id, devices))) == 1


def test_running_out_of_memory_is_named(torch, monkeypatch):
    monkeypatch.setattr(torch, "addmm", Mock(side_effect=torch.cuda.OutOfMemoryError))
    with pytest.raises(MemoryError, match=f"device='{DEVICE}' ran out of memory"):
        on_device().fit(X, y)


def test_a_comparison_stays_in_one_process(blocks):
    compare({"ELM": on_device()}, X, y, n_folds=2, n_repeats=1, n_jobs=2)
    assert sum(blocks) >= 300  # another process would not have counted them


def test_a_fitted_pickle_needs_no_device(torch, monkeypatch):
    model = on_device().fit(X, y)
    expected, stored = model.predict(X), pickle.dumps(model)
    assert (
        pickle.loads(pickle.dumps(on_device())).device == DEVICE
    )  # as a search sends it to a worker
    monkeypatch.setitem(sys.modules, "torch", None)
    assert_allclose(pickle.loads(stored).predict(X), expected, atol=1e-9)
