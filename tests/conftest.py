import gc
import os
import sys

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from hypothesis import settings
from support import regressor
from threadpoolctl import threadpool_limits

import stable_elm._runtime.threads  # noqa: F401  (loads both BLAS libraries before they are limited)
from stable_elm import TableEncoder
from stable_elm.cli.main import main

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


def pytest_configure():
    """Without bytecode, every worker and every subprocess would compile the package again."""
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    sys.dont_write_bytecode = False


def pytest_collection_finish():
    gc.freeze()  # or every full collection walks all that the imports made


@pytest.fixture(autouse=True, scope="session")
def one_thread():
    """The tests run in parallel processes. Those about threads set their own limit."""
    with threadpool_limits(1):
        yield


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Run a command in an empty folder, and check its exit status."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, fails=False, stdin=None):
        result = CliRunner().invoke(main, list(map(str, arguments)), stdin, catch_exceptions=False)
        assert bool(result.exit_code) == fails, result.output
        assert "Unexpected" not in result.stderr
        return result

    return run


@pytest.fixture(scope="session")
def rough_model():
    """A small AutoELM with local detail, and its data. Leave it unchanged."""
    rng = np.random.default_rng(0)
    inputs = rng.random((2600, 2))
    target = np.sin(30 * inputs[:, 0] * inputs[:, 1]) + rng.normal(0, 0.05, 2600)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("stable_elm.models.auto.local_experts._CELL_ROWS", 200)
        model = regressor("AutoELM", max_rank=40, n_hidden=16, evidence_steps=3).fit(inputs, target)
    assert model.solver_ == "low_rank+local"
    return model, inputs, target


@pytest.fixture(scope="session")
def trials():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "flour (g)": rng.uniform(100, 300, 300),
            "sugar": rng.uniform(0, 50, 300),
            "eggs": rng.integers(1, 7, 300),
            "oven": rng.choice(["fan", "gas", "wood"], 300),
        }
    )


@pytest.fixture(scope="session")
def linear(trials):
    """Exactly 0.1 flour + 0.5 sugar + 4 eggs + 5 if gas - 2 if wood."""
    effect = trials["oven"].map({"fan": 0, "gas": 5, "wood": -2})
    y = trials.iloc[:, :3] @ [0.1, 0.5, 4] + effect
    model = regressor("ELM", n_hidden=0, direct_links=True, alpha=1e-9, encoder=TableEncoder())
    return model.fit(trials, y.rename("rise"))
