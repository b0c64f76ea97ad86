"""How a model behaves as its layer grows: error, conditioning and sensitivity."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import narwhals as nw
import numpy as np
from sklearn.base import is_classifier

from stable_elm._numerics.arrays import Array
from stable_elm.evaluation.compare.summaries import deviation_of, summary_row, tests_of
from stable_elm.evaluation.compare.trials import (
    ResultRow,
    Trials,
    disagreement,
    mean_of,
    parameters_named,
    seeded,
)
from stable_elm.io.frames import take_rows

SIZES = (10, 30, 100, 300, 1000)
INPUT_NOISE = 0.02  # in standard deviations of each numeric input


def layer_study(
    estimators: Mapping[str, Any],
    trials: Trials,
    sizes: Sequence[int],
    n_seeds: int,
    others: Mapping[str, list[ResultRow]],
    control: str | None = None,
) -> tuple[list[ResultRow], list[ResultRow]]:
    """A row for each model and size, and the tests of each pair at each size.

    ``others`` are the results of models with no size to set, which are tested at every size.
    """
    if not estimators:
        return [], []
    rows, tests, disturbed = [], [], _disturbed(trials.X)
    for size in sizes:
        results = dict(others)
        for name, estimator in estimators.items():
            sized = seeded(estimator, None, override=True)
            sized.set_params(**dict.fromkeys(parameters_named(sized, "n_hidden"), size))
            observe = partial(_observed, disturbed, trials.y)
            runs = trials.run({name: sized}, f"{size:,} units", n_seeds, observe)[name]
            rows.append(_point(name, size, runs, trials, is_classifier(estimator)))
            results[name] = runs
        tests += [{"n_asked": size} | test for test in tests_of(results, trials.splits, control)]
    return sorted(rows, key=lambda row: list(estimators).index(row["model"])), tests


def _point(
    name: str, size: int, runs: list[ResultRow], trials: Trials, is_classes: bool
) -> ResultRow:
    def median(key: str) -> float | None:
        values = [run[key] for run in runs if run.get(key) is not None]
        return np.quantile(values, 0.5, method="lower").item() if values else None

    n_folds = len(trials.splits)
    by_fold = (
        [r["predicted"] for r in runs[k::n_folds] if "predicted" in r] for k in range(n_folds)
    )
    spreads = [disagreement(np.array(fits), trials.y, is_classes) for fits in by_fold if fits[1:]]
    summary = summary_row(name, runs, float(np.mean(spreads)) if spreads else None)
    point = {"model": name, "n_asked": size, "n_hidden": median("n_hidden")}
    point |= {"train_error": None, "train_sd": deviation_of(runs, "train_error")} | summary
    if "score" in summary:
        point["train_score"] = mean_of(runs, "train_score")
        point["train_score_sd"] = deviation_of(runs, "train_score")
    point |= {"noise_spread": mean_of(runs, "noise_spread")}
    return point | {"condition_number": median("condition_number")}


def _observed(disturbed: Any, y: Array, model: Any, test: Array, predicted: Array) -> ResultRow:
    *_, (name, size) = parameters_named(model, "n_hidden").items()
    owner = model
    for part in name.split("__")[:-1]:  # a wrapper fits a copy, and a pipeline the step itself
        copy = getattr(owner, "best_estimator_", getattr(owner, f"{part}_", None))
        owner = owner.get_params()[part] if copy is None else copy
    record = {"predicted": predicted, "n_hidden": int(getattr(owner, "n_hidden_", size))}
    if disturbed is not None:
        pair = np.array([predicted, np.ravel(model.predict(take_rows(disturbed, test)))])
        record["noise_spread"] = disagreement(pair, y, is_classifier(model))
    return record | {"condition_number": getattr(owner, "condition_number_", None)}


def _disturbed(X: Any) -> Any:
    """With noise on each column of numbers that is no indicator. None for a sparse matrix."""
    rng = np.random.default_rng(0)

    def noisy(values: Array) -> Array:
        spread = np.nanstd(values) if len(np.unique(values[np.isfinite(values)])) > 2 else 0
        return values + INPUT_NOISE * spread * rng.normal(size=len(values))

    if isinstance(frame := nw.from_native(X, pass_through=True), nw.DataFrame):
        numeric = (column for column in frame.iter_columns() if column.dtype.is_numeric())
        return frame.with_columns(
            nw.new_series(
                c.name, noisy(c.cast(nw.Float64).to_numpy()), backend=frame.implementation
            )
            for c in numeric
        ).to_native()
    is_numbers = isinstance(X, np.ndarray) and X.dtype.kind in "fiu"
    return np.apply_along_axis(noisy, 0, X.astype(float)) if is_numbers else None
