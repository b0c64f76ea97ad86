"""Pin a release: save models as files and as pickles, with all that they answer.

    python tests/persist/make_release_files.py release_NAME

Run this once, at the released commit. Its files never change afterwards.
"""

import copy
import json
import pickle
import sys
import warnings
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

import joblib
import numpy as np
import pyarrow as pa
from pinned import PLANTS, answers, as_table, readings, steps
from scipy.signal import lfilter
from sklearn.pipeline import make_pipeline

import stable_elm as elm
from stable_elm.cli.main import main as command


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


def notes(is_good, seed):
    """Free text, in which one word tells of the target."""
    rng = np.random.default_rng(seed)
    others = ["ox", "elk", "yak", "hen", "ram", "cod", "eel", "bee", "ant", "owl", "fox", "emu"]
    return [" ".join(["fine" if good else "poor", *rng.choice(others, 2)]) for good in is_good]


def table_models():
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
    strayed = elm.ELMRegressor(4, **shared).fit(few, y)
    yield "stream_stray", strayed.partial_fit(few[:8], spoiled[:8])
    worded = ["n.d." if cell is None else str(cell) for cell in cells["gappy"]]
    yield "stray_word", elm.ELMRegressor(4, **shared).fit(as_table({"gappy": worded}), y)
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


def auto_terms():
    """The parts that AutoELM adds to its kernel only where the data call for them."""
    cells, y = columns(110, seed=2)
    rng, x = np.random.default_rng(3), np.array(cells["x"])
    X = as_table(cells).select(["x", "kind"])

    def regressor():
        return elm.AutoELMRegressor(4, evidence_steps=3, random_state=0)

    def classifier():
        return elm.AutoELMClassifier(4, evidence_steps=3, random_state=0)

    is_good = rng.random(110) < 0.5
    with_text = as_table({"x": x, "note": notes(is_good, seed=0)})
    yield "auto_text", regressor().fit(with_text, x + 3 * is_good + rng.normal(0, 0.1, 110))
    labels = np.where(is_good ^ (x > 1.6), "high", "low")
    yield "auto_text_classes", classifier().fit(with_text, labels)
    yield "auto_log_link", regressor().fit(X, rng.poisson(np.exp(1.5 * x)))
    grades = pa.array(np.digitize(x + rng.normal(0, 0.8, 110), [-0.7, 0.7])[:60], pa.int8())
    ordered = pa.DictionaryArray.from_arrays(grades, ["low", "mid", "high", "third"], ordered=True)
    yield "auto_ordered", classifier().fit(X[:60], ordered)
    later = as_table({"x": x[:6], "kind": ["unseen"] * 6})
    yield "auto_late_levels", regressor().fit(X[:40], y[:40]).partial_fit(later, y[:6] + 2)
    labels = np.where(y > 2, "high", "low")
    late_classes = classifier().fit(X[:40], labels[:40]).partial_fit(later, ["high"] * 6)
    yield "auto_late_classes", late_classes
    yield "auto_few_runs", regressor().fit(X[:12], y[:12])
    stores = rng.integers(0, 36, 110)
    by_store = x + rng.normal(0, 2, 36)[stores] + rng.normal(0, 0.1, 110)
    untuned = regressor().set_params(evidence_steps=0)  # a tuned kernel would follow the stores
    yield "auto_effects", untuned.fit(as_table({"x": x, "store": stores}), by_store)
    loud = np.sin(2 * x) + rng.normal(0, np.where(x > 0, 0.5, 0.01))
    yield "auto_noise", regressor().fit(X, loud)
    skewed = regressor().fit(X[:40], np.exp(2 * y[:40]))
    yield "auto_offset", skewed.partial_fit(X[:3], 1.5 * np.exp(2 * y[:3]), offset_only=True)
    slipped = np.where(np.arange(50) == 7, 3, np.sin(x[:50]) + rng.normal(0, 0.02, 50))
    yield "auto_slip", regressor().fit(X[:50], slipped)
    delay = np.exp(rng.normal(0, 2, 110))
    yield (
        "auto_long_tail",
        regressor().fit(as_table({"x": delay - 3}), delay + rng.normal(0, 1, 110)),
    )


def from_the_command():
    """A file has what Python cannot give: a layout, rows with no result, and a time order."""
    cells, _ = columns(110, seed=2)
    x, rng = np.array(cells["x"]), np.random.default_rng(4)
    y = np.sin(x) + np.linspace(0, 2, 110) ** 2 + rng.normal(0, 0.1, 110)
    rows = [[t, x[t], round(rng.random(), 3), y[t]] for t in range(110)]
    rows[3][1], rows[9][1], rows[5][2], rows[20][3] = -9999, -9999, "n.d.", ""
    with TemporaryDirectory() as folder:
        table, model = Path(folder, "table.csv"), Path(folder, "model.elm")
        lines = (",".join(map(str, row)) for row in [["t", "x", "gappy", "y"], *rows])
        table.write_text("\n".join(lines))
        flags = "--target y --time t --drop t --model hnbkm --set n_hidden=4 --output"
        command(["fit", str(table), *flags.split(), str(model)], standalone_mode=False)
        yield "later_rows", elm.load(model)


def plants():
    cells, y = columns(48, seed=0)
    u = np.array(cells["x"])
    plant = np.convolve(np.tanh(u), [0, 1, 0.5])[:48] + np.sin(40 * u) / 50
    yield "narx", elm.NARX(elm.ELMRegressor(4), 1, 2, random_state=0).fit(u, plant)
    yield "narx_default", elm.NARX(random_state=0).fit(u, np.convolve(u, [0, 1, 0.5])[:48] + y / 50)

    u = np.repeat(np.random.default_rng(2).uniform(-2, 2, 60), 4)
    plant = lfilter([0, 0.4], [1, -0.6], np.tanh(u)) + np.sin(7 * np.arange(240.0) ** 2) / 100
    yield "state_space", elm.StateSpaceELM(1, n_hidden=4, n_starts=2, random_state=0).fit(u, plant)
    sampled = np.where(np.arange(240) % 4 == 3, plant, np.nan)
    yield "sensor", elm.NARX(elm.ELMRegressor(4), 0, 4, random_state=0).fit(u, sampled)
    yield "seasonal", elm.NARX(season=4, random_state=0).fit(u, plant + np.arange(240) % 4)
    yield (
        "narx_horizon",
        elm.NARX(elm.ELMRegressor(4), 1, 2, horizon=3, random_state=0).fit(u, plant),
    )
    noise = lfilter([1], [1, -0.9], np.random.default_rng(3).normal(0, 0.03, 240))
    yield "transfer", elm.identify(u, lfilter([0, 0, 0, 0.4], [1, -0.8], u) + noise, random_state=0)


def main():
    folder = Path(__file__).with_name(sys.argv[1])
    folder.mkdir()
    warnings.simplefilter("ignore", UserWarning)
    new, y = columns(6, seed=1)
    new["kind"][4], new["x"][5] = "unseen", 4.0
    new["note"], new["store"] = notes([True, False] * 3, seed=1), [0, 3, 7, 12, 19, 50]
    expected, stepped, read = {}, {}, {}
    for name, model in chain(table_models(), auto_terms(), from_the_command(), plants()):
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(model))  # before any reading
        elm.save(model, folder / f"{name}.elm")
        expected[name] = answers(model, as_table(new))
        if isinstance(model, PLANTS):
            past = np.sin(np.arange(model.n_initial_ + 5.0))
            (stepper := model.start(past, past / 2)).step(0.5)
            stepper.correct(0.4)
            elm.save(stepper, folder / f"{name}.saved_stepper")
            (folder / f"{name}.stepper").write_bytes(pickle.dumps(stepper))
            read[name] = readings(copy.deepcopy(stepper), as_table(new))
            stepped[name] = steps(stepper, as_table(new))
        if name == "auto_outliers":
            joblib.dump(model, folder / f"{name}.joblib", compress=3)  # with its caches filled
    content = {"inputs": new, "y": y.tolist(), "answers": expected}
    content |= {"steps": stepped, "readings": read}
    (folder / "expected.json").write_text(json.dumps(content) + "\n")


if __name__ == "__main__":
    main()
