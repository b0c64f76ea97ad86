"""One row, one update, one simulated sample and a cold start, against an earlier release.

    git worktree add ../released 6f0193c
    python benchmarks/latency.py ../released/src

Each version runs in a process of its own, and the two take turns. Run nothing else meanwhile.
"""

import argparse
import copy
import os
import subprocess
import sys
import time
import warnings
from functools import cache
from pathlib import Path

import numpy as np

ROUNDS = 9
COLD_START = (
    "import numpy as np, stable_elm; X = np.random.default_rng(0).normal(size=(1000, 8)); "
    "stable_elm.{}Regressor(random_state=0).fit(X, np.sin(X[:, 0]) + X[:, 1] * X[:, 2])"
)
RNG = np.random.default_rng(0)
X = RNG.standard_normal((5000, 8))
y = np.sin(X[:, 0]) + X[:, 1] * X[:, 2] / 2 + RNG.normal(0, 0.1, len(X))


@cache
def fitted(family: str, n_rows: int):
    import stable_elm

    if family == "NARX":
        units = stable_elm.ELMRegressor(300, activation="tanh", direct_links=True)
        plant = np.convolve(np.tanh(X[:n_rows, 0]), [0, 1, 0.5])[:n_rows]
        return stable_elm.NARX(units, 2, 2, random_state=0).fit(X[:n_rows, 0], plant)
    return getattr(stable_elm, f"{family}Regressor")(random_state=0).fit(X[:n_rows], y[:n_rows])


def rows(family: str, n_rows: int, method: str = "predict"):
    call = getattr(fitted(family, n_rows), method)
    return [lambda: call(X[:1])] * 300


def updates(family: str, n_rows: int, n_calls: int, size=1, predicts=False, forgetting=1.0):
    model = copy.copy(fitted(family, n_rows))

    def update(start: int) -> None:
        batch = slice(start, start + size)
        model.partial_fit(X[batch], y[batch], forgetting=forgetting)
        if predicts:
            model.predict(X[batch])

    return [lambda i=i: update(n_rows + i * size) for i in range(n_calls)]


def steps():
    stepper = fitted("NARX", 2000).start([0, 0], [0, 0])
    return [lambda: stepper.step(0.1)] * 2000


CASES = {
    "ELM, one row": lambda: rows("ELM", 2000),
    "ELM, one row's interval": lambda: rows("ELM", 2000, "predict_interval"),
    "StaELM, one row": lambda: rows("StaELM", 300),
    "AutoELM, one row": lambda: rows("AutoELM", 300),
    "ELM, update": lambda: updates("ELM", 2000, 600),
    "ELM, update and predict": lambda: updates("ELM", 2000, 600, predicts=True),
    "ELM, the same, forgetting": lambda: updates("ELM", 2000, 600, 1, True, 0.999),
    "StaELM, update": lambda: updates("StaELM", 300, 60),
    "StaELM, update and predict": lambda: updates("StaELM", 300, 60, predicts=True),
    "AutoELM, update": lambda: updates("AutoELM", 300, 60),
    "AutoELM, update and predict": lambda: updates("AutoELM", 300, 60, predicts=True),
    "StaELM, 10 rows after 2,000": lambda: updates("StaELM", 2000, 100, 10),
    "AutoELM, 10 rows after 2,000": lambda: updates("AutoELM", 2000, 50, 10),
    "AutoELM, 2,000 to 3,000 by tens": lambda: updates("AutoELM", 2000, 100, 10),
    "StaELM, the same and predict": lambda: updates("StaELM", 2000, 2, 10, True),
    "AutoELM, the same and predict": lambda: updates("AutoELM", 2000, 2, 10, True),
    "NARX, 1,000 simulated samples": lambda: (
        [
            lambda plant=fitted("NARX", 2000): plant.simulate(X[:1000, 0], [0, 0])  # noqa: B008
        ]
        * 3
    ),
    "NARX, one step": steps,
}


def serve() -> None:
    warnings.simplefilter("ignore", UserWarning)
    for name in sys.stdin:
        calls, started = CASES[name.strip()](), time.perf_counter()
        for call in calls:
            call()
        print((time.perf_counter() - started) / len(calls), flush=True)


def ask(worker: subprocess.Popen, name: str) -> float:
    print(name, file=worker.stdin, flush=True)
    return float(worker.stdout.readline())


def whole_process(environment: dict[str, str], family: str) -> float:
    started = time.perf_counter()
    subprocess.run([sys.executable, "-c", COLD_START.format(family)], env=environment, check=True)
    return time.perf_counter() - started


def show(name: str, rounds: list[list[float]]) -> None:
    before, now = np.min(rounds, axis=0) * 1e6
    print(f"{name:32}{before:12,.1f}{now:12,.1f} µs{now / before:7.2f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("source", type=Path, help="the earlier release's src folder")
    parser.add_argument("--only", default="", help="the cases whose names hold this text")
    arguments = parser.parse_args()
    sources = arguments.source, Path(__file__).parents[1] / "src"
    environments = [os.environ | {"PYTHONPATH": str(source)} for source in sources]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    workers = [
        subprocess.Popen([sys.executable, __file__, "-"], env=own, **pipes) for own in environments
    ]
    print(f"{'':32}{'earlier':>12}{'now':>12}")
    for name in (name for name in CASES if arguments.only in name):
        n_rounds = 2 if "2,000" in name or "same and" in name else ROUNDS
        show(name, [[ask(worker, name) for worker in workers] for _ in range(n_rounds)])
    for worker in workers:
        worker.communicate()
    for family in ("ELM", "AutoELM"):
        if arguments.only in (name := f"{family}, cold start"):
            show(name, [[whole_process(own, family) for own in environments] for _ in range(5)])


if __name__ == "__main__":
    serve() if sys.argv[1:] == ["-"] else main()
