"""KernelELM against a grid-searched KernelRidge, DeepELM against ELM, and sparse memory.

    python benchmarks/families.py DATA_DIR

DATA_DIR is as for accuracy.py. The small regression sets get five folds each.
"""

import argparse
import resource
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from accuracy import small_suite
from scipy import sparse
from sklearn.compose import TransformedTargetRegressor
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from stable_elm import DeepELMRegressor, ELMRegressor, KernelELMRegressor


def searched_kernel_ridge(n_inputs: int):
    grid = {"alpha": np.logspace(-6, 1, 8), "gamma": 4.0 ** np.arange(-4, 3) / n_inputs}
    folds = KFold(5, shuffle=True, random_state=0)
    search = GridSearchCV(
        KernelRidge(kernel="rbf"), grid, scoring="neg_mean_squared_error", cv=folds
    )
    return TransformedTargetRegressor(
        make_pipeline(StandardScaler(), search), transformer=StandardScaler()
    )


def sparse_memory() -> None:
    rng = np.random.default_rng(0)
    X = sparse.random_array((3000, 200_000), density=5e-4, format="csr", rng=rng)
    ELMRegressor(100, random_state=0).fit(X, rng.normal(size=3000)).predict(X)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"3,000 sparse rows of 200,000 columns, 100 units: the process peaks at {peak:.0f} MiB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder, errors, seconds = parser.parse_args().folder, {}, {}
    warnings.simplefilter("ignore")
    sparse_memory()
    for name, is_classes, X, y, splits in small_suite(folder):
        if is_classes:
            continue
        models = {
            "kernel": KernelELMRegressor(),
            "kernel_ridge": searched_kernel_ridge(X.shape[1]),
            "deep": DeepELMRegressor(random_state=0),
            "elm": ELMRegressor(random_state=0),
        }
        for kind, model in models.items():
            started = time.perf_counter()
            misses = [model.fit(X[a], y[a]).predict(X[b]) - y[b] for a, b in splits]
            seconds[name, kind] = time.perf_counter() - started
            errors[name, kind] = np.mean([np.sqrt(np.mean(own**2)) for own in misses])
    errors, seconds = (pd.Series(own).unstack() for own in (errors, seconds))
    ratios = pd.DataFrame(
        {
            "KernelELM RMSE": errors.kernel / errors.kernel_ridge,
            "its time": seconds.kernel / seconds.kernel_ridge,
            "DeepELM RMSE": errors.deep / errors.elm,
            "and its time": seconds.deep / seconds.elm,
        }
    )
    ratios.loc["geometric mean"] = np.exp(np.log(ratios).mean())
    print(ratios.round(3).to_string())


if __name__ == "__main__":
    main()
