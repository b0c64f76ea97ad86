"""Every fast path agrees with its definition in terms of `step`, `observe` and `advance`."""

import pickle
import pickletools
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from stable_elm import load
from stable_elm._numerics.ops import NUMPY
from stable_elm._numerics.paired_test import beats
from stable_elm._numerics.scaling import Scaling
from stable_elm.dynamics.base import Dynamics
from stable_elm.dynamics.lagged.fit.blocks import Blocks
from stable_elm.dynamics.lagged.lags import Lags
from stable_elm.dynamics.records.record import Record
from stable_elm.dynamics.trial import errs_less
from stable_elm.models.layers.layer import Layer

FILES = Path(__file__).parents[1] / "persist" / "release_2"
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(
    params=["narx", "narx_default", "sensor", "seasonal", "state_space"], scope="module"
)
def case(request):
    """A model, and signals within its range."""
    model = load(FILES / f"{request.param}.elm")
    envelope, n = model._state.envelope, model.n_initial_ + 30
    middle, width = (envelope.low + envelope.high) / 2, np.ptp(model._state.tail.signals, axis=0)
    width = np.where(np.isnan(width), 0, width)
    signals = middle + width * np.random.default_rng(0).uniform(-0.2, 0.2, (n, len(middle)))
    y, u = np.hsplit(signals, [model._state.channels.n_outputs])
    return model, model._state.dynamics, u, y


def test_a_run_is_the_step_repeated(case):
    model, dynamics, u, y = case
    x, expected = dynamics.state_after(u, y[: model.n_initial_])[None], []
    for now in u[model.n_initial_ :]:
        x, outputs = dynamics.step(NUMPY, x, now[None])
        expected.append(outputs[0])
    assert_allclose(dynamics.run(u, y[: model.n_initial_])[model.n_initial_ :], expected, 1e-8)


def test_a_tracker_observes_and_then_advances(case):
    model, dynamics, u, y = case
    fast, plain = dynamics.tracker(), Dynamics.tracker(dynamics)
    memory = dynamics.memory_after(u, y[: model.n_initial_])
    for t in range(model.n_initial_, len(y)):
        measured = y[t - 1] if t % 3 and dynamics.reads_outputs else None
        expected, (memory, sample) = plain(memory, u[t], measured), fast(memory, u[t], measured)
        assert_allclose(np.r_[memory, sample], np.concatenate(expected), 1e-7, 1e-10)


def test_the_slopes_are_those_of_finite_differences(case):
    model, dynamics, u, y = case
    x = dynamics.state_after(u, y[: model.n_initial_])
    point, move = np.r_[x, u[-1]], np.random.default_rng(1).normal(size=len(x) + u.shape[1])
    ends = point + 1e-6 * np.outer([-1, 1], move)
    changes = np.diff(np.hstack(dynamics.step(NUMPY, *np.hsplit(ends, [len(x)]))), axis=0)[0]
    assert_allclose(dynamics.slopes(x, u[-1])[1] @ move, changes / 2e-6, 1e-4, 1e-5)


def test_a_pickle_of_a_model_or_its_stepper_names_the_packages_top_alone(case):
    model, _, u, y = case
    for thing in (model, model.start(u if u.size else None, y)):
        texts = [text for _, text, _ in pickletools.genops(pickle.dumps(thing))]
        assert {t for t in texts if isinstance(t, str) and "stable_elm" in t} == {"stable_elm"}


@pytest.mark.parametrize("n_units", [0, 7])
def test_the_compiled_runs_that_choose_lags_follow_the_recursion(n_units):
    rng, lags = np.random.default_rng(0), Lags((1, 3), (0, 2))
    u, y = rng.normal(5, 1, (40, 1)), rng.normal(100, 2, (40, 2))
    blocks, scaling = (
        Blocks.of([Record(u, y)], 3),
        Scaling(np.r_[[99.0] * 4, 4, 4], np.arange(2, 8)),
    )
    layer = Layer(scaling, rng.normal(size=(7, n_units)), "tanh", direct_links=True)
    coef = 0.2 * rng.normal(size=(4, 3, n_units + 7, 2))
    coef[:, :, -1] += 100
    expected = np.zeros((3, 40, 2))
    for fold, start, n in zip(blocks.run_folds, blocks.run_starts, blocks.run_lengths, strict=True):
        for penalty, weights in enumerate(coef[fold]):
            run = y.copy()
            for t in range(start, start + n):
                z = (np.r_[run[t - 1], run[t - 3], u[t], u[t - 2]] - scaling.offset) / scaling.scale
                run[t] = np.r_[np.tanh(np.r_[z, 1] @ layer.weights), z, 1] @ weights
            expected[penalty] += (run - y) / y.std(axis=0)
    assert_allclose(blocks.errors(lags, layer, coef), expected[:, 3:], atol=1e-10)


def test_the_paired_test_asks_for_the_margin_and_for_more_than_chance():
    old, ones = np.full(16, 10.0), np.ones(16)
    assert beats(old - 1, old, ones, margin=0.91) and not beats(old - 1, old, ones, margin=0.89)
    # Savings of 1 sum to 16, with a standard error of 4; as 4 independent rows, of 8.
    assert beats(old - 1, old, ones, standard_errors=3.9)
    assert not beats(old - 1, old, ones / 4, ones, standard_errors=2.1)
    assert not beats(old - 8 * np.eye(16)[0], old, ones)


def test_one_lucky_stretch_does_not_choose_a_plants_model():
    new = np.random.default_rng(0).normal(size=(400, 1))
    steadily_worse, worse_once = 1.4 * new, new + 2 * (np.arange(400)[:, None] < 100)
    assert np.mean(worse_once**2) > np.mean(steadily_worse**2)
    assert errs_less(new, steadily_worse, 0.9, 2) and not errs_less(new, worse_once, 0.9, 2)
