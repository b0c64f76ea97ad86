"""Every way of using a model, each beside the fastest peer in the same run.

    python benchmarks/everything.py DATA_DIR [--only papers rows images large families command]

DATA_DIR holds the folders paper, messy, images and large. Each line gives our time over the peer's,
so below 1 we are faster. Needs the benchmark extra. Run nothing else meanwhile.
"""

import argparse
import contextlib
import io
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import gmean
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC
from speed import THREAD_COUNTS, problem, rmse
from threadpoolctl import threadpool_limits

import stable_elm

PAPER_SETS = "airfoil", "concrete", "energy", "mortgage", "stock", "treasury"
Line = tuple[str, float]


def ratio(ours: Callable[[], Any], peer: Callable[[], Any], n_turns: int = 7) -> float:
    """Of the least times, each at its best thread count. They take turns, to share slow spells."""
    best = [np.inf, np.inf]
    for n_threads in THREAD_COUNTS:
        with threadpool_limits(n_threads), contextlib.redirect_stdout(io.StringIO()):
            for _ in range(n_turns):
                for at, work in enumerate((ours, peer)):
                    started = time.perf_counter()
                    work()
                    best[at] = min(best[at], time.perf_counter() - started)
    return best[0] / best[1]


def fit_and_predict(make: Callable[[], Any], X: Any, y: Any) -> Any:
    return make().fit(X, y).predict(X[:100])


class Hpelm:
    """With the scaling that ours includes."""

    def __init__(self, n_hidden: int) -> None:
        self.n_hidden = n_hidden

    def fit(self, X: Any, y: Any) -> "Hpelm":
        import hpelm

        self.mean, self.scale = X.mean(axis=0), X.std(axis=0)
        self.model = hpelm.ELM(X.shape[1], 1, norm=1e-3, tprint=1e9)
        self.model.add_neurons(self.n_hidden, "sigm")
        self.model.train((X - self.mean) / self.scale, y, "r")
        return self

    def predict(self, X: Any) -> Any:
        return self.model.predict((X - self.mean) / self.scale)


def papers(folder: Path) -> Iterator[Line]:
    """A fit and 100 predictions, on He et al.'s six regression sets."""
    import skelm

    tables = [pd.read_csv(folder / f"paper/{name}.csv").to_numpy(float) for name in PAPER_SETS]
    sets = [(np.ascontiguousarray(table[:, :-1]), table[:, -1].copy()) for table in tables]
    for title, alpha, peer in (
        ("a given penalty, over hpelm", 1e-3, Hpelm),
        ("a chosen penalty, over scikit-elm", "auto", lambda n: skelm.ELMRegressor(n_neurons=n)),
    ):
        by_size = []
        for n_hidden in (20, 100, 300):
            ours = partial(stable_elm.ELMRegressor, n_hidden, alpha=alpha, random_state=0)
            makers = ours, partial(peer, n_hidden)
            each = [ratio(*(partial(fit_and_predict, m, *data) for m in makers)) for data in sets]
            by_size.append(gmean(each))
            yield f"ELM of {n_hidden} units with {title}", by_size[-1]
        yield f"**ELM of all three sizes with {title}**", gmean(by_size)


def rows(folder: Path) -> Iterator[Line]:
    """Answers for a pandas frame of numbers and categories."""
    from catboost import CatBoostRegressor

    for name in ("egsingle", "cps1988", "ames"):
        frame = pd.read_csv(folder / f"messy/reg_{name}.csv.gz")[:2000]
        X, y = frame.iloc[:, :-1], frame.iloc[:, -1]
        labels = [column for column in X if not pd.api.types.is_numeric_dtype(X[column])]
        X = X.fillna(dict.fromkeys(labels, "none"))
        peer = CatBoostRegressor(verbose=0, cat_features=labels, allow_writing_files=False).fit(
            X, y
        )
        for family in ("AutoELM", "ELM"):
            kind = getattr(stable_elm, f"{family}Regressor")
            model = kind(encoder=stable_elm.TableEncoder(), random_state=0).fit(X, y)
            for what, part, n_turns in (("one row", X[:1], 100), ("1,000 rows", X[:1000], 5)):
                times = ratio(partial(model.predict, part), partial(peer.predict, part), n_turns)
                yield f"{family}, {what} of {name}, over CatBoost", times


def images(folder: Path) -> Iterator[Line]:
    """4,000 handwritten digits, and the accuracy on 1,000 more."""
    table = pd.read_csv(folder / "images/mnist_5k.csv.gz", header=None).to_numpy()
    table = table[np.random.default_rng(0).permutation(len(table))]
    X, y = table[:, :-1].astype(float), table[:, -1]
    models = {"SVC": SVC(), "ELM of 1,000 units": stable_elm.ELMClassifier(1000, random_state=0)}
    for family in ("StaELM", "KernelELM", "AutoELM"):
        models[family] = getattr(stable_elm, f"{family}Classifier")(random_state=0)
    seconds = {}
    for name, model in models.items():
        started = time.perf_counter()
        model.fit(X[:4000], y[:4000])
        seconds[name] = time.perf_counter() - started
        accuracy = model.score(X[4000:], y[4000:])
        yield f"{name} on digits, {accuracy:.1%} right, over SVC", seconds[name] / seconds["SVC"]


def large(folder: Path) -> Iterator[Line]:
    """AutoELM's fit to nine tenths of five large regressions."""
    from catboost import CatBoostRegressor

    times, errors = [], []
    for name in ("kin8nm", "power_plant", "elevators", "california_housing", "protein"):
        table = pd.read_csv(next(folder.glob(f"large/{name}.*"))).to_numpy(float)
        table = table[np.random.default_rng(0).permutation(len(table))]
        train, test = np.split(table, [9 * len(table) // 10])
        ours = stable_elm.AutoELMRegressor(random_state=0)
        peer = CatBoostRegressor(verbose=0, allow_writing_files=False)
        times.append(ratio(*(partial(m.fit, train[:, :-1], train[:, -1]) for m in (ours, peer)), 1))
        errors.append(
            np.divide(*(rmse(m.predict(test[:, :-1]), test[:, -1]) for m in (ours, peer)))
        )
        yield f"AutoELM on {name}, with {errors[-1]:.2f} of the RMSE, over CatBoost", times[-1]
    yield f"**AutoELM on all five, with {gmean(errors):.3f} of the RMSE**", gmean(times)


def families(_: Path) -> Iterator[Line]:
    """Each family on 1,000 rows, narrow and wide; then intervals and updates."""
    import skelm

    process = partial(GaussianProcessRegressor, alpha=0.01, optimizer=None)
    search = partial(GridSearchCV, KernelRidge(kernel="rbf"), {"alpha": [0.01, 0.1, 1]}, cv=3)
    elm = partial(skelm.ELMRegressor, n_neurons=200)
    peers = dict.fromkeys(
        ("ELM", "BayesianELM", "WellConditionedELM", "DeepELM"), ("scikit-elm", elm)
    )
    peers |= dict.fromkeys(("HNBKM", "StaELM"), ("scikit-learn's untuned GP", process))
    peers["KernelELM"] = "a grid search of KernelRidge", search
    for n_inputs in (8, 500):
        X, y = problem(1000, n_inputs)
        for family, (name, peer) in peers.items():
            makers = getattr(stable_elm, f"{family}Regressor"), peer
            times = ratio(*(partial(fit_and_predict, make, X, y) for make in makers), 2)
            yield f"{family} on {n_inputs} inputs, over {name}", times
    X, y = problem(1000, 8)
    ours, peer = stable_elm.StaELMRegressor().fit(X, y), process().fit(X, y)
    times = ratio(partial(ours.predict_interval, X), partial(peer.predict, X, return_std=True))
    yield "StaELM's intervals for 1,000 rows, over that GP's deviations", times
    models = stable_elm.ELMRegressor().fit(X, y), elm().fit(X, y)
    for n_rows in (1, 1000):
        updates = (lambda m=m, n=n_rows: m.partial_fit(X[:n], y[:n]).predict(X[:1]) for m in models)
        yield f"ELM's update by {n_rows:,} rows and a prediction, over scikit-elm", ratio(*updates)


def command(folder: Path) -> Iterator[Line]:
    """A whole process, beside a script that reads the same file and asks scikit-learn's ridge."""
    path = folder / "paper/concrete.csv"
    script = (
        "import sys, pandas, sklearn.linear_model as m;"
        "t = pandas.read_csv(sys.argv[1]).to_numpy();"
        "print(m.Ridge().fit(t[:, :-1], t[:, -1]).predict(t[:, :-1]))"
    )
    run = partial(subprocess.run, check=True, capture_output=True)
    with tempfile.TemporaryDirectory() as scratch:
        model, peer = Path(scratch, "m.elm"), partial(run, [sys.executable, "-c", script, path])
        for name, *rest in (("fit", path, "--model", "elm", "-o", model), ("predict", model, path)):
            ours = partial(run, [Path(sys.executable).with_name("stable-elm"), name, *rest])
            yield f"`stable-elm {name}` on 1,030 rows, over such a script", ratio(ours, peer, 1)


def main() -> None:
    parts = {part.__name__: part for part in (papers, rows, images, large, families, command)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in arguments.only:
        for title, times in parts[name](arguments.folder):
            print(f"| {title} | {times:.2f} |", flush=True)


if __name__ == "__main__":
    main()
