"""Free-run error of `identify` at its defaults, and of NARX alone, on records of plants.

    python benchmarks/plants.py DATA_DIR [--only NAME ...] [--sysidentpy PYTHON]

DATA_DIR holds the CSV records, input first and output last. PYTHON is the interpreter of a
separate environment with SysIdentPy, which needs numpy <= 2.3.5.
"""

import argparse
import subprocess
import time
import timeit
import warnings
from pathlib import Path

import numpy as np
from scipy.integrate import solve_ivp

from stable_elm import NARX, identify

N_INITIAL = 50
TESTS = {
    "silverbox": ["test_multisine", "test_arrow"],
    "wiener_hammerstein": ["test"],
    "emps": ["test"],
    "cascaded_tanks": ["validation"],
}
SEEDS = {"cascaded_tanks": 5, "emps": 5}
HALVED = [
    "daisy_ball_and_beam",
    "daisy_heat_exchanger",
    "daisy_robot_arm",
    "gas_furnace",
    "motor_generator",
]


def read(folder: Path, name: str) -> np.ndarray:
    return np.loadtxt(next(folder.glob(f"{name}.csv*")), delimiter=",", skiprows=1, unpack=True)


def rmse(simulated: np.ndarray, y: np.ndarray) -> float:
    with np.errstate(all="ignore"):
        return float(np.nan_to_num(np.sqrt(np.mean((simulated - y)[N_INITIAL:] ** 2)), nan=np.inf))


def arx_run(estimation: np.ndarray, test: np.ndarray, p: int, inputs: range) -> np.ndarray:
    """Least-squares ARX with a constant, written without the library."""
    outputs, lags = np.arange(1, p + 1), np.array(inputs)
    (u, y), t = estimation, np.arange(max(p, lags.max()), estimation.shape[1])[:, None]
    coef = np.linalg.lstsq(np.c_[y[t - outputs], u[t - lags], np.ones(len(t))], y[t[:, 0]])[0]
    u, run = test[0], test[1].copy()
    with np.errstate(all="ignore"):
        for k in range(N_INITIAL, len(u)):
            run[k] = run[k - outputs] @ coef[:p] + u[k - lags] @ coef[p:-1] + coef[-1]
    return run


def best_arx(estimation: np.ndarray, test: np.ndarray) -> tuple[float, float]:
    """Test error of the orders best on the last third of the estimation record; and the least."""
    cut, orders = 2 * estimation.shape[1] // 3, (1, 2, 3, 4, 5, 6, 8, 10, 15, 20)
    models = [(p, range(first, q + 1)) for p in orders for q in orders for first in (0, 1)]
    early, late = estimation[:, :cut], estimation[:, cut - N_INITIAL :]
    validation = [rmse(arx_run(early, late, *model), late[1]) for model in models]
    errors = [rmse(arx_run(estimation, test, *model), test[1]) for model in models]
    return errors[int(np.argmin(validation))], min(errors)


def hysteresis(seed: int, n: int) -> np.ndarray:
    """A mass on a spring with Bouc-Wen hysteresis; the noise is 0.5% of the output."""
    rng = np.random.default_rng(seed)
    u, states = 2.5 * np.convolve(rng.normal(size=n + 3), np.full(4, 0.5), "valid"), [np.zeros(3)]

    def rates(_: float, state: np.ndarray, push: float) -> list[float]:
        x, v, z = state
        return [v, push - 0.3 * v - x - z, 3 * v - 1.2 * abs(v) * z - 0.4 * v * abs(z)]

    for push in u[:-1]:
        states.append(solve_ivp(rates, (0, 0.25), states[-1], args=(push,), rtol=1e-6).y[:, -1])
    y = np.array(states)[:, 0]
    return np.array([u, y + rng.normal(0, 0.005 * y.std(), n)])


def records(folder: Path, name: str) -> tuple[np.ndarray, list[np.ndarray]]:
    if name == "hysteresis":
        return hysteresis(0, 4000), [hysteresis(1, 2000)]
    if name in TESTS:
        return read(folder, f"{name}_estimation"), [
            read(folder, f"{name}_{t}") for t in TESTS[name]
        ]
    estimation, test = np.array_split(read(folder, name), 2, axis=1)
    return estimation, [test]


def judged(model: NARX, test: np.ndarray) -> str:
    u, y = test
    try:
        error = rmse(model.simulate(u, y[:N_INITIAL]), y)
    except ValueError:
        return "diverges"
    lower, upper = model.simulate_interval(u, y[:N_INITIAL])
    held = np.mean(((lower <= y) & (y <= upper))[N_INITIAL:])
    return f"RMSE {error:.4g}, 95% band holds {held:.1%}, width {np.mean(upper - lower):.3g}"


def speed(model: NARX, test: np.ndarray) -> None:
    u, y = test[:, :3000]
    outputs, inputs = np.array(model.output_lags_), np.array(model.input_lags_)

    def loop() -> None:
        run = y.copy()
        for t in range(N_INITIAL, len(u)):
            run[t] = model.estimator_.predict(
                np.concatenate([run[t - outputs], u[t - inputs]])[None]
            )[0, 0]

    def stepping() -> None:
        stepper = model.start(u[:N_INITIAL], y[:N_INITIAL])
        for value in u[N_INITIAL:]:
            stepper.step(value)

    runs = (lambda: model.simulate(u, y[:N_INITIAL]), stepping, loop)
    own, step, slow = (
        min(timeit.repeat(run, number=1, repeat=5)) / (len(u) - N_INITIAL) * 1e6 for run in runs
    )
    print(
        f"  per sample: simulate {own:.1f} µs, step {step:.1f} µs, a loop over predict {slow:.1f} "
        f"µs ({slow / own:.1f} times)"
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", default=[*TESTS, *HALVED, "hysteresis"])
    parser.add_argument("--sysidentpy", metavar="PYTHON")
    arguments = parser.parse_args()
    folder = arguments.folder
    warnings.filterwarnings("ignore", ".*leaves its training range")
    for name in arguments.only:
        estimation, tests = records(folder, name)
        for seed in range(SEEDS.get(name, 1)):
            started = time.perf_counter()
            model = identify(*estimation, random_state=seed)
            print(f"{name}, seed {seed}, {time.perf_counter() - started:.0f} s. {model.summary_}")
            alone = model if isinstance(model, NARX) else NARX(random_state=seed).fit(*estimation)
            for test in tests:
                print(f"  identify: {judged(model, test)}", flush=True)
                if alone is not model:
                    print(f"  NARX alone: {judged(alone, test)}", flush=True)
        if name == "silverbox":
            speed(alone, tests[0])
        if name not in HALVED:
            continue
        chosen, least = best_arx(estimation, tests[0])
        print(f"  ARX chosen on estimation data {chosen:.4g}, on test data {least:.4g}")
        if arguments.sysidentpy:
            script = Path(__file__).with_name("plants_sysidentpy.py")
            subprocess.run(
                [arguments.sysidentpy, script, folder / f"{name}.csv", str(N_INITIAL)], check=True
            )


if __name__ == "__main__":
    main()
