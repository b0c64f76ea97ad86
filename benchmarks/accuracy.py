"""AutoELM against boosted trees and scikit-learn's Gaussian process, in one run.

    python benchmarks/accuracy.py DATA_DIR [--suite small|large|scaling|seeds] [--only NAME ...]

DATA_DIR holds the folders paper, small and large, with the target in each file's last column.
Needs the benchmark extra.
"""

import argparse
import multiprocessing
import resource
import time
import warnings
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import gmean, norm
from sklearn import ensemble
from sklearn.datasets import make_friedman1
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from stable_elm import AutoELMClassifier, AutoELMRegressor

PAPER_REGRESSION = ["airfoil", "concrete", "energy", "mortgage", "stock", "treasury"]
PAPER_CLASSIFICATION = ["automobile", "ecoli", "glass", "phoneme", "vehicle", "vowel"]
PEERS = ["catboost", "hist_boosting", "extra_trees", "sklearn_gp"]
LARGE_CLASSIFICATION = ["letter", "magic", "pendigits"]


def read(path: Path) -> tuple[np.ndarray, np.ndarray]:
    table = pd.read_csv(path, keep_default_na=False)
    return table.iloc[:, :-1].to_numpy(float), np.asarray(table.iloc[:, -1])


def build(name: str, is_classes: bool, n_inputs: int):
    if name == "auto_elm":
        return (AutoELMClassifier if is_classes else AutoELMRegressor)(random_state=0)
    if name == "catboost":
        from catboost import CatBoostClassifier, CatBoostRegressor

        kind = CatBoostClassifier if is_classes else CatBoostRegressor
        return kind(verbose=0, random_seed=0, allow_writing_files=False)
    if name != "sklearn_gp":
        kind = {"hist_boosting": "HistGradientBoosting", "extra_trees": "ExtraTrees"}[name]
        return getattr(ensemble, kind + ("Classifier" if is_classes else "Regressor"))(
            random_state=0
        )
    kernel = ConstantKernel() * Matern(np.ones(n_inputs), nu=1.5) + WhiteKernel()
    return make_pipeline(StandardScaler(), GaussianProcessRegressor(kernel, normalize_y=True))


def score(name: str, is_classes: bool, X, y, train, test) -> dict[str, float]:
    model, started = build(name, is_classes, X.shape[1]), time.perf_counter()
    model.fit(X[train], y[train])
    scores, truth = {"seconds": time.perf_counter() - started}, y[test]
    if is_classes:
        chances, classes = model.predict_proba(X[test]), np.asarray(model.classes_)
        of_truth = (chances * (classes == truth[:, None])).sum(axis=1)
        scores["loss"] = -np.log(np.maximum(of_truth, 1e-4)).mean()
        return scores | {"accuracy": np.mean(classes[chances.argmax(axis=1)] == truth)}
    scores["loss"] = np.sqrt(np.mean((model.predict(X[test]) - truth) ** 2))
    if name in ("auto_elm", "sklearn_gp"):
        mean, std = model.predict(X[test], return_std=True)
        lower, upper = (
            model.predict_interval(X[test])
            if name == "auto_elm"
            else norm.interval(0.95, mean, std)
        )
        scores["coverage"] = np.mean((lower <= truth) & (truth <= upper))
        scores["width"] = np.mean(upper - lower) / y.std()
        scores["nll"] = -norm.logpdf(truth, mean, std).mean() - np.log(y.std())
    return scores


def small_suite(folder: Path):
    files = [(folder / "paper" / f"{name}.csv", False) for name in PAPER_REGRESSION]
    files += [(path, False) for path in sorted(folder.glob("small/reg_*.csv"))]
    files += [(folder / "paper" / f"{name}.csv", True) for name in PAPER_CLASSIFICATION]
    files += [(path, True) for path in sorted(folder.glob("small/clf_*.csv"))]
    for path, is_classes in files:
        X, y = read(path)
        rows = np.random.default_rng(0).permutation(len(y))[:1000]
        yield (
            path.stem,
            is_classes,
            X[rows],
            y[rows],
            list(KFold(5, shuffle=True, random_state=0).split(rows)),
        )


def large_suite(folder: Path):
    for path in sorted(folder.glob("large/*.csv.gz")):
        name, (X, y) = path.name.split(".")[0], read(path)
        rows, cut = np.random.default_rng(0).permutation(len(y)), int(0.9 * len(y))
        yield name, name in LARGE_CLASSIFICATION, X, y, [(rows[:cut], rows[cut:])]


def run_suite(suite, arguments) -> None:
    results = defaultdict(dict)
    for name, is_classes, X, y, splits in suite:
        if arguments.only and name not in arguments.only:
            continue
        task = "classification" if is_classes else "regression"
        for model in ["auto_elm", *arguments.peers]:
            if model == "sklearn_gp" and (is_classes or arguments.suite == "large"):
                continue
            used = splits if model == "auto_elm" else splits[: arguments.peer_folds]
            folds = pd.DataFrame([score(model, is_classes, X, y, *split) for split in used])
            results[task, model][name] = mean = folds.mean()
            print(f"{name:22}{model:12}", *(f"{k} {v:<9.5g}" for k, v in mean.items()), flush=True)
    tables = {key: pd.DataFrame(sets).T for key, sets in results.items()}
    for (task, model), table in tables.items():
        means = table.drop(columns=["seconds", "loss"]).mean()
        print(f"{task}, {model}, means:", *(f"{k} {v:.4f}" for k, v in means.items()))
        if model != "auto_elm":
            report(
                f"{task}, fit time over {model}", tables[task, "auto_elm"].seconds / table.seconds
            )
            if arguments.peer_folds >= 5:
                report(f"{task}, loss over {model}", tables[task, "auto_elm"].loss / table.loss)


def report(title: str, ratios: pd.Series) -> None:
    print(
        f"{title}: geometric mean {gmean(ratios):.3f}, {(ratios < 1).sum()} of {len(ratios)} "
        f"below 1, worst {ratios.max():.3f} ({ratios.idxmax()})"
    )


def fit_synthetic(n_rows: int) -> tuple[float, float]:
    X, y = make_friedman1(n_rows, 16, noise=1, random_state=0)
    before, started = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.perf_counter()
    AutoELMRegressor(random_state=0).fit(X, y)
    return time.perf_counter() - started, (
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
    ) / 1024


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--suite", choices=["small", "large", "scaling", "seeds"], default="small")
    parser.add_argument("--only", nargs="+", help="names of data sets")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    parser.add_argument(
        "--peer-folds", type=int, default=5, help="fewer folds still time the peers"
    )
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)
    if arguments.suite == "scaling":
        for n_rows in (100_000, 1_000_000):
            with multiprocessing.get_context("spawn").Pool(1) as fresh:
                seconds, megabytes = fresh.apply(fit_synthetic, (n_rows,))
            print(f"{n_rows:,} rows: {seconds:.1f} s, {megabytes:.0f} MB beyond the data")
    elif arguments.suite == "seeds":
        X, y = read(arguments.folder / "paper" / "concrete.csv")
        train, test = next(KFold(5, shuffle=True, random_state=0).split(X))
        runs = [
            AutoELMRegressor(random_state=s).fit(X[train], y[train]).predict(X[test])
            for s in range(10)
        ]
        print(
            "root mean variance over seeds: "
            f"{np.sqrt(np.var(runs, axis=0, ddof=1).mean()) / y.std():.2%} of std(y)"
        )
    else:
        run_suite(
            (small_suite if arguments.suite == "small" else large_suite)(arguments.folder),
            arguments,
        )


if __name__ == "__main__":
    main()
