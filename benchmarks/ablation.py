"""What each heuristic is worth: the loss with it switched off, over the loss with it on.

    python benchmarks/ablation.py DATA_DIR [--only NAME ...] [--seeds 5]

DATA_DIR holds the folders small, messy, large, sysid and series. A heuristic earns its lines if,
without it, the mean loss rises by 1%, a set worsens beyond its seeds' spread, or coverage falls.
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

from stable_elm import AutoELMClassifier, AutoELMRegressor

Scores = tuple[float, float, float]  # the loss, the interval score, and the coverage
Case = Callable[[int], Scores]  # of a seed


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


class Heuristic(NamedTuple):
    cases: Callable[[Path], dict[str, Case]]
    switches: dict[str, Any]  # by name within the package, what stands in for it


def nothing(*_: Any) -> None:
    return None


REGRESSIONS, CLASSES = tables("small/reg*", 400), tables("small/clf*", 400)
LARGE = tables("large/california* large/kin8nm* large/protein*", 6000)
HEURISTICS = {
    "input warp": Heuristic(REGRESSIONS, {"_auto.warps._best_warp": nothing}),
    "target warp": Heuristic(REGRESSIONS, {"_auto.tuning._warp_pays": nothing}),
    "input noise": Heuristic(REGRESSIONS, {"_auto.fit.input_noise": nothing}),
    "quadratic trend": Heuristic(tables("small/reg*", 30), {"_auto.trend.MOST_ROWS": 0}),
    "cross-fitted prior": Heuristic(
        tables("small/*.csv", 60), {"_auto.tuning._SCARCE_ROWS_PER_INPUT": 0}
    ),
    "class sharpening": Heuristic(CLASSES, {"_auto.tuning._FEWEST_ROWS_TO_SHARPEN": np.inf}),
    "class relevances": Heuristic(CLASSES, {"_auto.tuning.relevances": nothing}),
    "residual outliers": Heuristic(
        tables("small/reg*", 200, is_spoiled=True), {"_auto.outliers._SUSPECT_SCORE": np.inf}
    ),
    "value effects": Heuristic(
        tables("messy/reg_county* messy/reg_chem* messy/reg_txh* messy/reg_hotel*", 1200),
        {"_auto.effects.ValueEffects.of": nothing},
    ),
    "local detail": Heuristic(LARGE, {"_auto.detail_search._fine_kernel": nothing}),
    "telling groups": Heuristic(LARGE, {"_auto.detail_search.telling_groups": nothing}),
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
    print("| Switched off | Sets | Mean loss | Worst set | Interval score | Least coverage |")
    print("| --- " * 6 + "|")
    for name in arguments.only:
        report(name, arguments.folder, arguments.seeds)


if __name__ == "__main__":
    main()
