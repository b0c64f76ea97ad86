"""What each heuristic is worth: the loss with it switched off, over the loss with it on.

    python benchmarks/ablation.py DATA_DIR [--only NAME ...] [--seeds 5]

DATA_DIR holds the folders small, messy, large, sysid and series. A heuristic earns its
lines if, without it, the mean loss rises by 1%, a set worsens beyond its seeds' spread, or coverage
falls. To judge a new one, give it a function of its own and add a line to HEURISTICS.
"""

import argparse
import warnings
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
import pandas as pd
from plants import HALVED, N_INITIAL, records
from scipy.signal import lfilter
from sklearn.datasets import make_friedman1
from sklearn.linear_model import RidgeCV

from stable_elm import NARX, AutoELMClassifier, AutoELMRegressor, StateSpaceELM, identify
from stable_elm._numerics.scaling import standardised
from stable_elm.dynamics.lagged.fit import stages as lagged_fit
from stable_elm.dynamics.seasonal.fit.members import members
from stable_elm.dynamics.state_space.fit.search import MultiStart

Scores = tuple[float, float, float]  # the loss, the interval score, and the coverage
Case = Callable[[int], Scores]  # of a seed
SHORT = [*HALVED, "cascaded_tanks"]


def scored(truth: Any, predicted: Any, lower: Any, upper: Any) -> Scores:
    beyond = np.maximum(lower - truth, 0) + np.maximum(truth - upper, 0)
    error = np.sqrt(np.mean((predicted - truth) ** 2))
    return float(error), float(np.mean(upper - lower + 40 * beyond)), float(np.mean(beyond == 0))


def table_case(path: Path, n_rows: int, is_spoiled: bool, seed: int) -> Scores:
    """Each seed draws its own rows. A spoiled table has 3% of its targets moved up or down."""
    frame = pd.read_csv(path).sample(frac=1, random_state=seed)
    n_rows = min(n_rows, int(0.7 * len(frame)))
    X, y = frame.iloc[: n_rows + 1000, :-1], frame.iloc[: n_rows + 1000, -1].to_numpy()
    if path.name.startswith("clf"):
        model = AutoELMClassifier(random_state=seed).fit(X[:n_rows], y[:n_rows])
        chances = model.predict_proba(X[n_rows:])[model.classes_ == y[n_rows:, None]]
        return float(-np.log(np.maximum(chances, 1e-15)).mean()), np.nan, np.nan
    slips = np.random.default_rng(seed).choice([-5, 0, 5], n_rows, p=[0.015, 0.97, 0.015])
    known = y[:n_rows] + is_spoiled * slips * y.std()
    model = AutoELMRegressor(random_state=seed).fit(X[:n_rows], known)
    return scored(y[n_rows:], model.predict(X[n_rows:]), *model.predict_interval(X[n_rows:]))


def tables(pattern: str, n_rows: int, is_spoiled: bool = False) -> Callable[[Path], dict]:
    return cache(
        lambda folder: {
            path.name.split(".")[0]: partial(table_case, path, n_rows, is_spoiled)
            for each in pattern.split()
            for path in sorted(folder.glob(each))
        }
    )


def design_case(n_factors: int, seed: int) -> Scores:
    """Simulated: a quadratic response with noise, from 1.5 runs for each of its terms."""
    rng, n_runs = np.random.default_rng(seed), 3 * (n_factors + 1) * (n_factors + 2) // 4
    X = np.vstack([rng.integers(-1, 2, (n_runs, n_factors)), rng.uniform(-1, 1, (500, n_factors))])
    y = X @ rng.normal(0, 2, n_factors) + np.sum(X @ rng.normal(size=(n_factors,) * 2) * X, axis=1)
    y += rng.normal(0, 0.3, len(y))
    model = AutoELMRegressor(random_state=seed).fit(X[:n_runs], y[:n_runs])
    return scored(y[n_runs:], model.predict(X[n_runs:]), *model.predict_interval(X[n_runs:]))


def tail_case(index: float, seed: int) -> Scores:
    """Simulated: a target that follows a long-tailed input, and bends with another."""
    rng = np.random.default_rng(seed)
    X = np.c_[rng.pareto(index, 2000) * 8, rng.normal(size=(2000, 4))]
    y = X[:, 0] + 10 * np.sin(2 * X[:, 1]) + rng.normal(0, 5, 2000)
    model = AutoELMRegressor(random_state=seed).fit(X[:400], y[:400])
    return scored(y[400:], model.predict(X[400:]), *model.predict_interval(X[400:]))


def late_case(seed: int) -> Scores:
    """Simulated: five machines are learned, and five more come in a later batch."""
    rng, machine = np.random.default_rng(seed), np.arange(900) % 5 + 5 * (np.arange(900) >= 300)
    X = pd.DataFrame({"machine": [f"m{k}" for k in machine], "load": rng.normal(size=900)})
    y = rng.normal(size=10)[machine] + np.sin(X["load"].to_numpy()) + rng.normal(0, 0.2, 900)
    model = AutoELMRegressor(random_state=seed).fit(X[:300], y[:300])
    model.partial_fit(X[300:400], y[300:400])
    return scored(y[400:], model.predict(X[400:]), *model.predict_interval(X[400:]))


def coded_case(seed: int) -> Scores:
    """Simulated: 2% of the targets hold -9999 for no data."""
    X, y = make_friedman1(900, noise=1, random_state=seed)
    known = np.where(np.arange(300) % 50, y[:300], -9999)
    model = AutoELMRegressor(random_state=seed).fit(X[:300], known)
    return scored(y[300:], model.predict(X[300:]), *model.predict_interval(X[300:]))


def free_run(model: Any, u: Any, y: Any) -> Scores:
    run, band = model.simulate(u, y[:N_INITIAL]), model.simulate_interval(u, y[:N_INITIAL])
    return scored(*(signal[N_INITIAL:] for signal in (y, run, *band)))


def one_step(model: Any, u: Any, y: Any) -> Scores:
    return float(np.sqrt(np.mean((model.predict(u, y) - y)[N_INITIAL:] ** 2))), np.nan, np.nan


def plant_case(folder: Path, name: str, family: Any, score: Any, seed: int) -> Scores:
    estimation, tests = records(folder / "sysid", name)
    fit = family(random_state=seed).fit if family else partial(identify, random_state=seed)
    return score(fit(*estimation), *tests[-1])


def plants(family: Any, score: Any = free_run, names: Any = SHORT) -> Callable[[Path], dict]:
    return cache(lambda folder: {n: partial(plant_case, folder, n, family, score) for n in names})


def cycle_case(period: int, seed: int) -> Scores:
    """Simulated: a resonance and a saturation, learned from one short cycle of steps, repeated."""
    rng = np.random.default_rng(seed)
    u = np.repeat(np.r_[np.tile(rng.uniform(-1, 1, period // 5), 12), rng.uniform(-1, 1, 200)], 5)
    y = np.tanh(lfilter([0, 0.2], [1, -1.5, 0.7], u)) + rng.normal(0, 0.02, len(u))
    return free_run(
        StateSpaceELM(random_state=seed).fit(u[:-1000], y[:-1000]), u[-1000:], y[-1000:]
    )


def sensor_case(folder: Path, name: str, seed: int) -> Scores:
    """Every fifth output of the first 70% is measured, and each seed takes another fifth."""
    path = next(folder.glob(f"*/{name}.csv"))
    u, y = np.hsplit(pd.read_csv(path).to_numpy(), [-1])
    cut, y = int(0.7 * len(y)), y[:, 0]
    measured = np.where(np.arange(cut) % 5 == seed % 5, y[:cut], np.nan)
    model = identify(u[:cut], measured, random_state=seed)
    return scored(*(signal[cut:] for signal in (y, model.simulate(u), *model.simulate_interval(u))))


def series_case(path: Path, season: int, seed: int) -> Scores:
    """A season ahead, or a year. Each seed starts half of that earlier."""
    y, horizon = pd.read_csv(path)["value"].to_numpy(float), max(season, 8)
    y = y[: len(y) - seed * horizon // 2]
    table = NARX(season=season).fit(None, y[:-horizon]).forecast(horizon)
    return scored(y[-horizon:], *(table[name].to_numpy() for name in table.column_names[1:]))


def remembered(function: Callable, key: Callable) -> Callable:
    """A search is run once, since the switches only change what follows it."""
    results: dict[Any, Any] = {}

    def once(*arguments: Any) -> Any:
        if (name := key(*arguments)) not in results:
            results[name] = function(*arguments)
        return results[name]

    return once


class Heuristic(NamedTuple):
    cases: Callable[[Path], dict[str, Case]]
    switches: dict[str, Any]  # by name within the package, what stands in for it


def nothing(*_: Any) -> None:
    return None


def without_member(number: int) -> Callable:
    return lambda *sizes: [member for k, member in enumerate(members(*sizes)) if k != number]


def left_out_penalty(X: Any, y: Any) -> float:
    return RidgeCV(len(X) * 10 ** np.arange(-8, 2.1, 0.5)).fit(standardised(X), y).alpha_


def margin_alone(new: Any, old: Any, *_: Any, margin: float, **__: Any) -> bool:
    return bool(new.sum() < margin * old.sum())


SEASONS = {"airpassengers": 12, "nottem": 12, "ukdriverdeaths": 12, "usaccdeaths": 12}
SEASONS |= {"johnsonjohnson": 4, "ukgas": 4, "taylor": 336}
LOGS = [
    "debutanizer",
    "daisy_heat_exchanger",
    "gas_furnace",
    "cascaded_tanks_estimation",
    "motor_generator",
]
SERIES = cache(
    lambda at: {n: partial(series_case, at / f"series/{n}.csv", s) for n, s in SEASONS.items()}
)
SENSORS = cache(lambda folder: {name: partial(sensor_case, folder, name) for name in LOGS})
CYCLES = cache(lambda _: {f"a cycle of {n}": partial(cycle_case, n) for n in (50, 100)})
DESIGNS = cache(lambda _: {f"{n} factors": partial(design_case, n) for n in (2, 3, 4, 6)})
REGRESSIONS, CLASSES = tables("small/reg*", 400), tables("small/clf*", 400)
LARGE = tables("large/california* large/kin8nm* large/protein*", 6000)
SKEWED = tables("small/clf_spam* small/reg_cpu* messy/*email* messy/*county* messy/*txh*", 600)
LINEAR = tables("messy/*county* messy/*tate* messy/*attrition* messy/*insteval*", 1000)
TAILS = cache(lambda _: {f"a tail of {a}": partial(tail_case, a) for a in (1.2, 2.0)})
LATE, CODED = cache(lambda _: {"machines": late_case}), cache(lambda _: {"codes": coded_case})
PLANTS, STATE_SPACES = plants(None), plants(StateSpaceELM)
FINISHING, BANDS = "dynamics.state_space.fit.finishing", "dynamics.bands"
HEURISTICS = {
    "input warp": Heuristic(SKEWED, {"models.auto.input_warp._best_warp": nothing}),
    "target warp": Heuristic(REGRESSIONS, {"models.auto.tuning._warp_pays": nothing}),
    "input noise": Heuristic(REGRESSIONS, {"models.auto.stages.fit_input_noise": nothing}),
    "quadratic trend": Heuristic(DESIGNS, {"models.auto.trend.MOST_ROWS": 0}),
    "class relevances": Heuristic(
        tables("messy/*splice*", 2200),
        {"models.auto.tuning.relevances": nothing},
    ),
    "class sharpening": Heuristic(
        tables("messy/*splice*", 2200), {"models.auto.tuning._FEWEST_ROWS_TO_SHARPEN": np.inf}
    ),
    "ensemble": Heuristic(tables("small/reg*", 20), {"models.auto.bases.ensemble_for": nothing}),
    "linear model": Heuristic(LINEAR, {"models.auto.stages.FEWEST_ROWS": np.inf}),
    "kernel features": Heuristic(
        tables("messy/*nasscds* messy/*egsingle* messy/*churn*", 3000),
        {"models.auto.stack._FEWEST_TO_BEND": np.inf},
    ),
    "kernel on residuals": Heuristic(
        TAILS, {"models.auto.stack.Stacker.carrying": lambda _, stack, __: stack}
    ),
    "late levels": Heuristic(
        LATE, {"models.predictor.Predictor._with_late_levels": lambda own, batch: (own.late, batch)}
    ),
    "value screen": Heuristic(CODED, {"data.prepare.far_values": lambda *_: {}}),
    "residual outliers": Heuristic(
        tables("small/reg*", 200, is_spoiled=True),
        {"models.auto.outliers._SUSPECT_SCORE": np.inf},
    ),
    "random effects": Heuristic(
        tables("messy/reg_chem* messy/reg_insteval* messy/reg_egsingle*", 4000),
        {"models.auto.random_effects._FEWEST_VALUES": np.inf},
    ),
    "local detail": Heuristic(LARGE, {"models.auto.local_experts._fine_kernel": nothing}),
    **{
        f"seasonal member {k + 1}": Heuristic(
            SERIES, {"dynamics.seasonal.fit.stages.members": without_member(k)}
        )
        for k in range(4)
    },
    "window search": Heuristic(SENSORS, {"dynamics.sensor.fit.stages.found_windows": nothing}),
    "blocked penalty": Heuristic(
        SENSORS, {"dynamics.sensor.fit.stages._penalty": left_out_penalty}
    ),
    "second regressor": Heuristic(
        plants(NARX, one_step), {"dynamics.lagged.fit.stages._near_horizon": nothing}
    ),
    "consensus": Heuristic(STATE_SPACES, {f"{FINISHING}._is_short": nothing}),
    "most central": Heuristic(
        plants(StateSpaceELM, names=["silverbox"]), {f"{FINISHING}._MOST_PEERS": 1}
    ),
    "late errors": Heuristic(PLANTS, {f"{BANDS}._FEWEST_LATE": np.inf}),
    "drift": Heuristic(PLANTS, {f"{BANDS}._drift": lambda errors: 0 * errors[0]}),
    "paired test": Heuristic(PLANTS, {"dynamics.trial.beats": margin_alone}),
    "repeated cycles": Heuristic(CYCLES, {"dynamics.records.splits._period": nothing}),
}


@cache
def as_it_is(case: Case, seed: int) -> Scores:
    return case(seed)


def report(name: str, folder: Path, n_seeds: int) -> None:
    cases, seeds = HEURISTICS[name].cases(folder), range(n_seeds)
    on = np.array([[as_it_is(case, seed) for seed in seeds] for case in cases.values()])
    with ExitStack() as stack:
        for target, stand_in in HEURISTICS[name].switches.items():
            stack.enter_context(patch(f"stable_elm.{target}", stand_in))
        off = np.array([[case(seed) for seed in seeds] for case in cases.values()])
    logs = np.log(off[..., :2] / on[..., :2])  # (sets, seeds, the two scores)
    by_set, worst = logs.mean(axis=1), int(np.argmax(logs[..., 0].mean(axis=1)))
    coverages = (np.nanmin(each[..., 2].mean(axis=1)) for each in (on, off))
    print(
        f"| {name} | {len(cases)} | {np.exp(by_set[:, 0].mean()):.3f} | "
        f"{np.exp(by_set[worst, 0]):.3f} ± {logs[worst, :, 0].std():.3f}, {list(cases)[worst]} | "
        f"{np.exp(np.nanmean(by_set[:, 1])):.3f} | {' → '.join(f'{c:.0%}' for c in coverages)} |",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=HEURISTICS, default=list(HEURISTICS))
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    MultiStart.finalists = remembered(
        MultiStart.finalists, lambda s: (s.signals.y.tobytes(), s.seed, s.n_hidden, s.period)
    )
    lagged_fit._structure = remembered(
        lagged_fit._structure, lambda _, __, parts, seed, ___: (parts[0].y.tobytes(), seed)
    )
    print("| Switched off | Sets | Mean loss | Worst set | Interval score | Least coverage |")
    print("| --- " * 6 + "|")
    for name in arguments.only:
        report(name, arguments.folder, arguments.seeds)


if __name__ == "__main__":
    main()
