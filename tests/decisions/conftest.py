import numpy as np
import pandas as pd
import pytest
from support import regressor

from stable_elm import TableEncoder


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
