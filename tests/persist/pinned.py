"""The questions put to a pinned model, both when it is saved and in every later release."""

import numpy as np
import pyarrow as pa
from sklearn.base import is_classifier, is_regressor

from stable_elm import NARX, StateSpaceELM

PLANTS = (NARX, StateSpaceELM)
WITHOUT_STD = ("ELM", "Well", "Kernel", "Deep")


def as_table(columns):
    """Columns as they stand in ``expected.json``, where ``when`` is in seconds since 1970."""
    kinds = {"when": pa.timestamp("s")}
    return pa.table({name: pa.array(cells, kinds.get(name)) for name, cells in columns.items()})


def steps(stepper, X):
    """A free run, and then steps that are told the measured output."""
    u = X["x"].to_pylist()
    return [stepper.step(x) for x in u] + [stepper.step(x, y_previous=x / 2) for x in u]


def readings(stepper, X):
    """The value and the band at each step of a free run, with one measurement on the way."""
    found = []
    for t, x in enumerate(X["x"].to_pylist()):
        stepper.step(x / 4)
        if t == 2:
            stepper.correct(stepper.reading.value + 0.05, age=1)
        found.append([stepper.reading.value, stepper.reading.lower, stepper.reading.upper])
    return found


def answers(model, X):
    if isinstance(model, PLANTS):
        start = np.zeros(model.n_initial_)
        u = np.resize(X["x"].to_numpy(), len(X) * (1 + len(start) // len(X)))
        found = {
            "simulate": model.simulate(u, start),
            "band": model.simulate_interval(u, start, 0.8, n_trajectories=20),
        }
    elif is_classifier(model):
        found = {"predict": model.predict(X), "probabilities": model.predict_proba(X)}
    elif is_regressor(model):
        found = {"predict": model.predict(X)}
    else:
        found = {"transform": model.transform(X)}
    if hasattr(model, "predict_interval"):
        found["interval"] = model.predict_interval(X, 0.8)
    if is_regressor(model) and not type(model).__name__.startswith(WITHOUT_STD):
        found["std"] = model.predict(X, return_std=True)[1]
    if hasattr(model, "outside_training"):
        found["outside"] = model.outside_training(X)
    return {question: np.asarray(answer).tolist() for question, answer in found.items()}
