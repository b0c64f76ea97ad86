"""Pin a release: save models as files and as pickles, with all that they answer.

    python tests/persist/make_release_files.py release_NAME

Run this once, at the released commit. Its files never change afterwards.
"""

import json
import pickle
import sys
import warnings
from pathlib import Path

import joblib
import numpy as np
from pinned import PLANTS, answers, as_table, steps
from scipy.signal import lfilter
from sklearn.pipeline import make_pipeline

import stable_elm as elm


def columns(n_rows, seed):
    rng = np.random.default_rng(seed)
    x, kind = rng.uniform(-2, 2, n_rows).round(3), rng.choice(["a", "b", "c"], n_rows)
    when, code = rng.integers(1_600_000_000, 1_680_000_000, n_rows), rng.integers(1, 3, n_rows)
    y = np.sin(x) + (kind == "a") + np.sin(when / 5.02e6) + code + rng.normal(0, 0.1, n_rows)
    cells = {
        "x": x.tolist(),
        "gappy": [None if i % 4 == 1 else round(rng.random(), 3) for i in range(n_rows)],
        "kind": kind.tolist(),
        "code": [f"{k}.0" for k in code],
        "flag": (x > 1).tolist(),
        "when": when.tolist(),
    }
    return cells, y


def models():
    cells, y = columns(48, seed=0)
    X, labels = as_table(cells), np.where(y > 2, "high", "low")
    x, spoiled = X.select(["x"]), np.where(np.arange(48) == 7, 1e5, y)
    shared = {"encoder": elm.TableEncoder(), "random_state": 0}
    for activation in ("sigmoid", "linear", "rbf"):
        yield activation, elm.BayesianELMRegressor(4, activation=activation, **shared).fit(X, y)
    yield "float32", elm.ELMRegressor(5, dtype="float32", direct_links=True, **shared).fit(X, y)
    yield "least_squares", elm.ELMRegressor.from_paper(5, **shared).fit(X, np.c_[y, -y])
    yield "weighted", elm.ELMRegressor(5, **shared).fit(X, y, 1 + np.arange(48) % 3)
    yield "classes", elm.ELMClassifier(5, **shared).fit(X, labels)
    yield "pruned", elm.WellConditionedELMRegressor(3, activation="tanh", **shared).fit(X, y)
    for solver in ("dense", "features", "low_rank"):
        yield f"staelm_{solver}", elm.StaELMRegressor(4, solver=solver, **shared).fit(X, y)
    twice = np.r_[:24, :24]
    yield "hnbkm_copies", elm.HNBKMRegressor(5, **shared).fit(X.take(twice), y[twice])
    few = X.select(["x", "kind", "code"])
    some_twice, weights = np.r_[:48, :9], np.linspace(0.3, 3, 57)
    for name, kind in (("staelm", elm.StaELMRegressor), ("auto", elm.AutoELMRegressor)):
        model = kind(12, **shared).fit(few.take(some_twice), spoiled[some_twice], weights)
        yield f"{name}_weighted", model
    yield "auto", elm.AutoELMRegressor(4, **shared).fit(few, np.c_[y, np.exp(y)])
    yield "auto_dates", elm.AutoELMRegressor(4, **shared).fit(X[:16], y[:16])
    yield "auto_classes", elm.AutoELMClassifier(4, **shared).fit(few, labels)
    yield "auto_outliers", elm.AutoELMRegressor(4, **shared).fit(few, spoiled)
    many = np.linspace(-2, 2, 2501)
    local = elm.AutoELMRegressor(4, max_rank=6, **shared)
    yield "auto_local", local.fit(as_table({"x": many}), np.sin(9 * many) + np.sin(4e3 * many) / 20)
    for name, kind in (("linear", elm.BayesianELMRegressor), ("dense", elm.HNBKMRegressor)):
        stream = kind(4, **shared).fit(X[:40], y[:40])
        stream.predict_interval(X)
        yield f"stream_{name}", stream.partial_fit(X[40:41], y[40:41], forgetting=0.99)
    yield "kernel", elm.KernelELMRegressor(**shared).fit(few, y)
    yield "deep", elm.DeepELMRegressor(3, depth=1, **shared).fit(few, y)
    yield "thin", elm.ELMRegressor(20, **shared).fit(few[:12], np.c_[y, -y, y**2][:12])
    yield "grouped", elm.ELMRegressor(5, **shared).fit(few, y, groups=np.arange(48) // 2)
    moved = elm.ELMRegressor(5, target_bounds=(-1, 9), **shared).fit(few, y)
    yield "offset", moved.partial_fit(few[:3], y[:3] + 1, offset_only=True)
    yield "threshold", elm.StaELMClassifier(4, threshold=0.3, **shared).fit(few, labels)
    curves = np.outer(y, np.linspace(1, 2, 10)) + np.sin(np.arange(480)).reshape(48, 10) / 20
    yield "auto_curves", elm.AutoELMRegressor(4, **shared).fit(few, curves)
    parts = elm.TableEncoder(), elm.HiddenLayer(4, random_state=0), elm.StaELMRegressor(3)
    yield "pipeline", make_pipeline(*parts).set_params(staelmregressor__random_state=0).fit(X, y)
    yield "encoder", elm.TableEncoder().fit(X)
    yield "layer", elm.HiddenLayer(3, dtype="float32", random_state=0).fit(x)
    u = x["x"].to_numpy()
    plant = np.convolve(np.tanh(u), [0, 1, 0.5])[:48] + np.sin(40 * u) / 50
    yield "narx", elm.NARX(elm.ELMRegressor(4), 1, 2, random_state=0).fit(u, plant)
    yield "narx_default", elm.NARX(random_state=0).fit(u, np.convolve(u, [0, 1, 0.5])[:48] + y / 50)

    u = np.repeat(np.random.default_rng(2).uniform(-2, 2, 60), 4)
    plant = lfilter([0, 0.4], [1, -0.6], np.tanh(u)) + np.sin(7 * np.arange(240.0) ** 2) / 100
    yield "state_space", elm.StateSpaceELM(1, n_hidden=4, n_starts=2, random_state=0).fit(u, plant)
    sampled = np.where(np.arange(240) % 4 == 3, plant, np.nan)
    yield "sensor", elm.NARX(elm.ELMRegressor(4), 0, 4, random_state=0).fit(u, sampled)
    yield "seasonal", elm.NARX(season=4, random_state=0).fit(u, plant + np.arange(240) % 4)


def main():
    folder = Path(__file__).with_name(sys.argv[1])
    folder.mkdir()
    warnings.simplefilter("ignore", UserWarning)
    new, y = columns(6, seed=1)
    new["kind"][4], new["x"][5] = "unseen", 4.0
    expected, stepped = {}, {}
    for name, model in models():
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(model))  # before any reading
        elm.save(model, folder / f"{name}.elm")
        expected[name] = answers(model, as_table(new))
        if isinstance(model, PLANTS):
            past = np.sin(np.arange(model.n_initial_ + 5.0))
            (stepper := model.start(past, past / 2)).step(0.5)
            (folder / f"{name}.stepper").write_bytes(pickle.dumps(stepper))
            stepped[name] = steps(stepper, as_table(new))
        if name == "auto_outliers":
            joblib.dump(model, folder / f"{name}.joblib", compress=3)  # with its caches filled
    content = {"inputs": new, "y": y.tolist(), "answers": expected, "steps": stepped}
    (folder / "expected.json").write_text(json.dumps(content) + "\n")


if __name__ == "__main__":
    main()
