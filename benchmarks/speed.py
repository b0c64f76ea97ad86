"""Speed against hpelm, scikit-elm and scikit-learn's Gaussian process, in one run.

    python benchmarks/speed.py elm staelm selection stream files [--protein FILE]

Needs the benchmark extra. Run nothing else meanwhile.
"""

import argparse
import contextlib
import io
import os
import subprocess
import sys
import tempfile
import time
import timeit
import tracemalloc
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.stats import gmean
from sklearn.gaussian_process import GaussianProcessRegressor
from threadpoolctl import threadpool_limits

from stable_elm import ELMRegressor, StaELMRegressor, WellConditionedELMRegressor, read_table
from stable_elm.models.layers.weight_selection import orthogonal_weights

SHAPES = [(1_000_000, 16, 100), (200_000, 16, 500), (100_000, 32, 1000)]
THREAD_COUNTS = sorted({1, os.cpu_count() or 1})


def problem(n_rows: int, n_inputs: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, n_inputs))
    return X, np.sin(X[:, 0]) + X[:, 1] * X[:, 2] / 2 + rng.normal(0, 0.1, n_rows)


def best_time(function, repeat: int = 3) -> float:
    return min(timeit.repeat(function, number=1, repeat=repeat))


def rmse(predicted: np.ndarray, y: np.ndarray) -> float:
    return float(np.sqrt(np.mean((np.ravel(predicted) - y) ** 2)))


def fit_hpelm(X, y, n_hidden: int, precision: str):
    import hpelm

    with contextlib.redirect_stdout(io.StringIO()):
        model = hpelm.ELM(X.shape[1], 1, precision=precision, tprint=1e9)
        model.add_neurons(n_hidden, "sigm")
        model.train(X, y, "r")
    return model


def fit_scikit_elm(X, y, n_hidden: int, precision: str):
    import skelm

    return skelm.ELMRegressor(
        n_neurons=n_hidden, ufunc="sigm", batch_size=10_000, random_state=0
    ).fit(X, y)


def fit_ours(X, y, n_hidden: int, precision: str):
    return ELMRegressor(
        n_hidden, dtype={"double": "float64", "single": "float32"}[precision], random_state=0
    ).fit(X, y)


CONTENDERS = [
    ("stable-elm", "double", fit_ours),
    ("stable-elm", "single", fit_ours),
    ("hpelm", "double", fit_hpelm),
    ("hpelm", "single", fit_hpelm),
    ("scikit-elm", "double", fit_scikit_elm),
]


def product_rate(precision: str) -> float:
    square = np.ones((3000, 3000), precision)
    return 2 * 3000**3 / best_time(lambda: square @ square)


def race(X, y, n_hidden: int, X_test: np.ndarray) -> tuple[np.ndarray, list]:
    """Each contender's least seconds to fit, to predict and for one row; and the models.

    They take turns, so that a slow spell of the machine falls on all alike.
    """
    best, models = np.full((len(CONTENDERS), 3), np.inf), [None] * len(CONTENDERS)
    for n_threads in THREAD_COUNTS * 3:
        with threadpool_limits(n_threads):
            for i, (_, precision, fit) in enumerate(CONTENDERS):
                started = time.perf_counter()
                models[i] = model = fit(X, y, n_hidden, precision)
                fitting = time.perf_counter() - started
                predicting = best_time(partial(model.predict, X_test), 1)
                one_row = best_time(partial(model.predict, X_test[:1]), 200)
                best[i] = np.minimum(best[i], (fitting, predicting, one_row))
    return best, models


def elm() -> None:
    rates, ratios = {precision: product_rate(precision) for precision in ("double", "single")}, []
    print("matrix products:", *(f"{rate / 1e9:.0f} GFLOP/s {name}" for name, rate in rates.items()))
    for n_rows, n_inputs, n_hidden in SHAPES:
        (X, y), (X_test, y_test) = problem(n_rows, n_inputs), problem(50_000, n_inputs, seed=1)
        print(f"{n_rows:,} x {n_inputs}, L = {n_hidden}")
        times, models = race(X, y, n_hidden, X_test)
        for (name, precision, _), own, model in zip(CONTENDERS, times, models, strict=True):
            fitting, predicting, one_row = own
            limit = n_rows * n_hidden * (n_hidden + 2 * n_inputs) / rates[precision]
            print(
                f"  {name:11}{precision:7} fit {fitting:.2f} s ({limit / fitting:.0%} of limit), "
                f"predict {predicting:.3f} s, one row {one_row * 1e6:.1f} µs, RMSE "
                f"{rmse(model.predict(X_test), y_test):.5f}",
                flush=True,
            )
        double, single, *peers = times[:, :2]
        ratios.append([np.minimum(peers[0], peers[2]) / double, np.min(peers, axis=0) / single])
    for title, (fitting, predicting) in zip(
        ("float64 over float64 peers", "float32 over all peers"), gmean(ratios), strict=True
    ):
        print(f"{title}: fit {fitting:.2f} times as fast, predict {predicting:.2f}")


def staelm(protein: Path | None) -> None:
    (X, y), (X_test, y_test) = problem(8000, 8), problem(5000, 8, seed=1)
    models = {
        s: StaELMRegressor.from_paper(30, solver=s, random_state=0) for s in ("auto", "dense")
    }
    models["defaults, L = 30"] = StaELMRegressor(30, random_state=0)
    models["scikit-learn GP, fixed kernel"] = GaussianProcessRegressor(alpha=0.01, optimizer=None)
    for name, model in models.items():
        seconds = best_time(lambda m=model: m.fit(X, y), 2)
        print(
            f"8,000 rows, {name}: {seconds:.3f} s, RMSE {rmse(model.predict(X_test), y_test):.5f}"
        )
    for n_rows in (100_000, 1_000_000):
        data, model = problem(n_rows, 8), StaELMRegressor(30, random_state=0)
        seconds = best_time(lambda m=model, d=data: m.fit(*d), 2)
        tracemalloc.start()
        model.fit(*data)
        print(
            f"{n_rows:,} rows: {seconds:.2f} s, {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB "
            "beyond the data"
        )
        tracemalloc.stop()
    if protein:
        table, started = read_table(protein), time.perf_counter()
        model = StaELMRegressor(300, random_state=0).fit(
            table.drop(table.column_names[-1]), table.columns[-1]
        )
        print(
            f"{protein.name}, L = 300: {time.perf_counter() - started:.1f} s, {model.solver_}, "
            f"error bound {model.error_bound_:.1e}"
        )


def selection() -> None:
    X, y = problem(2000, 500)
    augmented, first = np.c_[X, np.ones(len(X))], np.random.default_rng(0).random(501)
    reference = best_time(lambda: np.linalg.lstsq(augmented, y), 5)
    for name, work in {
        "weight selection": lambda: orthogonal_weights(augmented, first, 0),
        "whole fit, 501 units": lambda: WellConditionedELMRegressor.from_paper(501).fit(X, y),
        "whole fit, count by cross-validation": lambda: WellConditionedELMRegressor().fit(X, y),
    }.items():
        print(f"{name}: {best_time(work) / reference:.1f} times one lstsq ({reference:.3f} s)")


def stream() -> None:
    X, y = problem(101_000, 8)
    streamed = ELMRegressor(100, alpha=0.01, input_scaling="none", random_state=0).fit(
        X[:1000], y[:1000]
    )
    started = time.perf_counter()
    for i in range(1000, len(X)):
        streamed.partial_fit(X[i : i + 1], y[i : i + 1]).predict(X[i : i + 1])
    seconds, batch = time.perf_counter() - started, ELMRegressor(**streamed.get_params()).fit(X, y)
    gap = np.abs(streamed.predict(X) - batch.predict(X)).max() / y.std()
    print(
        f"100,000 one-row updates, each with a prediction: {seconds * 10:.0f} µs each; {gap:.1e} "
        "of std(y) from the batch fit"
    )


def files(family: str) -> None:
    for millions in (2, 20):
        with tempfile.TemporaryDirectory() as folder:
            path, names = Path(folder, "data.parquet"), [*(f"x{i}" for i in range(16)), "y"]
            with pq.ParquetWriter(
                path, pa.schema([(name, pa.float64()) for name in names])
            ) as writer:
                for seed in range(millions):
                    X, y = problem(1_000_000, 16, seed)
                    writer.write_table(pa.table([*X.T, y], names=names))
            # The child reports its own peak: getrusage would include this process's, through fork.
            script = (
                "import sys; from stable_elm.cli.main import main; main(sys.argv[1:], "
                "standalone_mode=False);"
                "print(*(line for line in open('/proc/self/status') if 'VmHWM' in line))"
            )
            started = time.perf_counter()
            done = subprocess.run(
                [sys.executable, "-c", script, "fit", path, "--model", family],
                check=True,
                capture_output=True,
                text=True,
            )
            print(
                f"{family}, {millions} million rows: {time.perf_counter() - started:.0f} s, peak "
                f"{int(done.stdout.split()[-2]) / 1024:.0f} MB",
                flush=True,
            )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument(
        "parts", nargs="+", choices=["elm", "staelm", "selection", "stream", "files"]
    )
    parser.add_argument("--protein", type=Path, help="a large table for StaELM with L = 300")
    parser.add_argument("--model", default="elm", help="the family for the files part")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", SyntaxWarning)  # from importing hpelm
    parts = {"elm": elm, "selection": selection, "stream": stream}
    parts |= {"staelm": lambda: staelm(arguments.protein), "files": lambda: files(arguments.model)}
    for part in arguments.parts:
        parts[part]()


if __name__ == "__main__":
    main()
