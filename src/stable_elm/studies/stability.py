"""How a family behaves as its layer grows: error, conditioning and sensitivity."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from stable_elm._numerics.arrays import Array
from stable_elm._numerics.ops import NUMPY
from stable_elm._runtime.state import state_of
from stable_elm.estimators.paper_family import PaperFamily
from stable_elm.estimators.tasks import votes_of
from stable_elm.studies.trials import Record, Trials, disagreement, mean_of, seeded
from stable_elm.tables.encode.frames import take_rows
from stable_elm.validation.outcomes import outcomes_of
from stable_elm.validation.splits import Split

SIZES = (10, 30, 100, 300, 1000)
INPUT_NOISE = 0.02  # in standard deviations of each numeric input
_N_SEEDS = 4


def stability_rows(estimators: Mapping[str, Any], trials: Trials, is_classes: bool) -> list[Record]:
    """On the first fold, for each estimator whose random layer has a size that can be set."""
    rows = []
    for name, estimator in estimators.items():
        if not isinstance(estimator, PaperFamily) or isinstance(estimator.n_hidden, str):
            continue
        for size in SIZES:
            sized = seeded(estimator, 0).set_params(n_hidden=size)
            jobs = [(sized, trials.splits[0], seed) for seed in range(_N_SEEDS)]
            runs = [run for run in trials.each(_probe, jobs) if "failure" not in run]
            if len(runs) < 2:
                continue
            pairs = [np.array([run["predicted"], run["disturbed"]]) for run in runs]
            rows.append(
                {"model": name, "n_hidden": size}
                | {key: mean_of(runs, key) for key in ("test_error", "condition_number")}
                | {
                    "seed_spread": disagreement(
                        np.array([pair[0] for pair in pairs]), trials.y, is_classes
                    ),
                    "noise_spread": float(
                        np.mean([disagreement(pair, trials.y, is_classes) for pair in pairs])
                    ),
                }
            )
    return rows


def _probe(X: Any, y: Array, estimator: Any, split: Split, seed: int) -> Record:
    model = seeded(estimator, seed, override=True).fit(take_rows(X, split[0]), y[split[0]])
    (outcome,) = outcomes_of(model, take_rows(X, split[1]), y[split[1]], ())
    fitted = state_of(model)
    encoded = fitted.inputs(take_rows(X, split[1])).matrix
    is_indicator = ((encoded == 0) | (encoded == 1)).all(axis=0)
    noise = (
        INPUT_NOISE
        * fitted.seen.deviation
        * ~is_indicator
        * np.random.default_rng(0).normal(size=encoded.shape)
    )
    if is_classifier(model):
        disturbed = fitted.targets.decode(votes_of(model)(NUMPY, encoded + noise))
    else:
        disturbed = fitted.mean(encoded + noise)[:, 0]
    record = {"test_error": outcome.error, "predicted": outcome.predicted, "disturbed": disturbed}
    return record | (
        {"condition_number": model.condition_number_} if hasattr(model, "condition_number_") else {}
    )
