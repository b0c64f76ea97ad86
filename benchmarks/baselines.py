"""The four baselines beside ELM and StaELM, on He et al.'s six regression sets.

python benchmarks/baselines.py DATA/paper
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import KFold

from stable_elm.estimators.registry import BY_FLAG

SETS = ("airfoil", "concrete", "energy", "mortgage", "stock", "treasury")
MODELS = ("elm", "i-elm", "op-elm", "sbelm", "e-elm", "staelm")
N_HIDDEN = 100


def trials(flag: str, table: np.ndarray) -> np.ndarray:
    """For each fold: the RMSE, the coverage of 95% intervals, the units in use, and the seconds."""
    X, y, rows = table[:, :-1], table[:, -1], []
    for seed, (train, test) in enumerate(KFold(5, shuffle=True, random_state=0).split(X)):
        model = BY_FLAG[flag].estimator(False, n_hidden=N_HIDDEN, random_state=seed)
        started = time.process_time()
        model.fit(X[train], y[train])
        seconds = time.process_time() - started
        lower, upper = model.predict_interval(X[test])
        error = np.sqrt(np.mean((model.predict(X[test]) - y[test]) ** 2))
        size = np.count_nonzero(getattr(model, "output_weights_", np.ones(N_HIDDEN)))
        rows.append([error, np.mean((lower <= y[test]) & (y[test] <= upper)), size, seconds])
    return np.array(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    warnings.simplefilter("ignore")
    tables = [pd.read_csv(folder / f"{name}.csv").to_numpy(float) for name in SETS]
    results = {flag: np.array([trials(flag, table) for table in tables]) for flag in MODELS}
    print(f"| Model | {' | '.join(SETS)} | Least coverage | Units in use | Time over ELM's |")
    print("| --- " * (len(SETS) + 4) + "|")
    for flag, found in results.items():
        errors, coverages, sizes, _ = found.mean(axis=1).T
        ratio = np.median(found[:, :, 3] / results["elm"][:, :, 3])
        print(
            f"| {BY_FLAG[flag].title} | {' | '.join(f'{error:#.3g}' for error in errors)} | "
            f"{coverages.min():.0%} | {np.median(sizes):.0f} | {ratio:,.1f} |"
        )


if __name__ == "__main__":
    main()
