"""Exports against Python, and a distilled model's error, size and time in C.

    python benchmarks/deployment.py power_plant.csv.gz

The file has numeric columns, with the target last. Needs the onnx extra, onnxruntime and gcc.
"""

import argparse
import ctypes
import subprocess
import tempfile
import timeit
import warnings
from pathlib import Path

import numpy as np
import onnxruntime

import stable_elm
from stable_elm.estimators.registry import FAMILIES

N_TRAINING_ROWS, N_CHECKED_ROWS = 4000, 300
LOOP = """#include "m.h"
void run({real} *x, {real} *out, long n)
{{ for (long i = 0; i < n; i++) m_predict(x + i * M_N_INPUTS, out + i * M_N_OUTPUTS); }}
"""


def in_c(model, X, coverage, dtype, folder: Path) -> tuple[np.ndarray, float, int]:
    """The outputs, the seconds for a row, and the bytes of code and constants."""
    stable_elm.to_c(model, folder / "m.c", coverage, dtype)
    (folder / "loop.c").write_text(LOOP.format(real="double" if dtype == "float64" else "float"))
    gcc = ["gcc", "-std=c99", "-Wall", "-Werror", "-O2", "-fPIC"]
    subprocess.run([*gcc, "-c", "m.c"], cwd=folder, check=True)
    subprocess.run([*gcc, "-shared", "m.o", "loop.c", "-lm", "-o", "m.so"], cwd=folder, check=True)
    sizes = subprocess.run(["size", "m.o"], cwd=folder, check=True, capture_output=True).stdout
    rows, out = X.astype(dtype, order="C"), np.empty((len(X), 3 if coverage else 1), dtype)
    run, arguments = (
        ctypes.CDLL(str(folder / "m.so")).run,
        (rows.ctypes, out.ctypes, ctypes.c_long(len(X))),
    )
    seconds = min(timeit.repeat(lambda: run(*arguments), number=1, repeat=3)) / len(X)
    return out, seconds, int(sizes.split()[9])


def report(name: str, model, X, scale: float, coverage=None, dtype="float64") -> None:
    expected = [model.predict(X), *(model.predict_interval(X, coverage) if coverage else ())]
    with tempfile.TemporaryDirectory() as folder:
        stable_elm.to_onnx(model, Path(folder, "m.onnx"), coverage)
        graph = onnxruntime.InferenceSession(Path(folder, "m.onnx")).run(None, {"X": X})[:3]
        out, seconds, size = in_c(model, X, coverage, dtype, Path(folder))
    gaps = [np.abs(np.array(found) - expected).max() / scale for found in (graph, out.T)]
    python = min(timeit.repeat(lambda: model.predict(X[:1]), number=5, repeat=9)) / 5
    print(
        f"{name:20}{'intervals' if coverage else '':10}{dtype:8} gap: ONNX {gaps[0]:.0e}, C "
        f"{gaps[1]:.0e}; {size / 1e3:,.1f} kB; {seconds * 1e6:,.1f} µs a row, against "
        f"{python * 1e6:,.0f} for Python's predict",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("file", type=Path)
    table = np.column_stack(stable_elm.read_table(parser.parse_args().file).columns).astype(float)
    train, test = np.split(np.random.default_rng(0).permutation(table), [N_TRAINING_ROWS])
    X, y, checked = train[:, :-1], train[:, -1], test[:N_CHECKED_ROWS, :-1]
    warnings.filterwarnings("always", category=stable_elm.ModelWarning)
    models = {each.name: each.estimator(False, random_state=0).fit(X, y) for each in FAMILIES}
    print("AutoELM's solver:", models["AutoELM"].solver_)
    report("AutoELM", models["AutoELM"], checked, y.std())
    for name, model in models.items():
        report(name, model, checked, y.std(), 0.95)
    models["distilled"] = stable_elm.distill(models["AutoELM"], X, n_hidden=200)
    for dtype in ("float64", "float32"):
        for coverage in (None, 0.95):
            report("distilled", models["distilled"], checked, y.std(), coverage, dtype)
    for name in ("AutoELM", "distilled", "ELM"):
        errors = models[name].predict(test[:, :-1]) - test[:, -1]
        lower, upper = models[name].predict_interval(test[:, :-1])
        held = np.mean((lower <= test[:, -1]) & (test[:, -1] <= upper))
        print(f"{name}: test RMSE {np.sqrt(np.mean(errors**2)):.3f}, 95% intervals hold {held:.1%}")


if __name__ == "__main__":
    main()
