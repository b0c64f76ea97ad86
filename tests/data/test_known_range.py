"""Whatever a model never saw is flagged, and announced by a warning of a named category."""

import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline
from support import FAMILIES, classifier, quick, regressor, surface

from stable_elm import DataWarning, ExtrapolationWarning, TableEncoder

X, y = surface(90)
FRAME = pd.DataFrame(X, columns=["a", "b", "c"]).assign(
    size=np.resize(["low", "mid", "high"], 90), day=pd.date_range("2024-01-01", periods=90)
)
STRANGERS = {
    "'a' has missing cells": {"a": np.nan},
    "'size' has missing cells": {"size": None},
    "'day' has missing cells": {"day": pd.NaT},
    "'size' has categories not seen in training, such as 'huge'": {"size": "huge"},
    "'size' held words in training, but now has numbers": {"size": 2},
    "'b' lie far outside": {"b": 50.0},
}
pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.mark.parametrize("family", FAMILIES)
def test_strange_rows_are_flagged_and_announced_by_every_method(family):
    model = quick(family, encoder=TableEncoder()).fit(FRAME, y)
    labeller = classifier("ELM", encoder=TableEncoder()).fit(FRAME, y > 0)
    assert not model.outside_training(FRAME).any() and len(model.predict(FRAME))
    for message, change in STRANGERS.items():
        rows = FRAME[:4].assign(**change)
        flags = model.outside_training(pd.concat([rows.astype(object), FRAME[:2].astype(object)]))
        assert flags.tolist() == [True] * 4 + [False] * 2
        for method in (model.predict, model.predict_interval, labeller.predict_proba):
            with pytest.warns(ExtrapolationWarning, match=message) as said:
                method(rows)
            assert [warning.filename for warning in said] == [__file__]


def test_an_encoder_in_a_pipeline_warns_too():
    pipeline = make_pipeline(TableEncoder(), regressor("ELM")).fit(FRAME, y)
    with pytest.warns(ExtrapolationWarning, match="'size' has categories"):
        pipeline.predict(FRAME.assign(size="huge"))


@pytest.mark.parametrize("family", FAMILIES)
def test_partial_fit_says_what_it_cannot_learn(family):
    model = quick(family, encoder=TableEncoder()).fit(FRAME, y)
    for message, change in list(STRANGERS.items())[:4]:
        if family == "AutoELM" and "categories" in message:
            continue  # it learns them
        with pytest.warns(DataWarning, match=f"{message}.*encoding is frozen"):
            model.partial_fit(FRAME[:3].assign(**change), y[:3])


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ([f"call {i}" for i in range(90)], "Left out as identifiers.*'extra'"),
        ([f"s{i % 15}" for i in range(90)], "15 different values.* 10 commonest.*33% of the rows"),
        ([None] * 90, "'extra' is empty"),
        (["Red", "red", "blue"] * 30, "'extra', read 'red' as 'Red'"),
    ],
)
def test_fit_says_what_it_leaves_out(column, message):
    encoder = TableEncoder(max_categories=10)
    for model in (encoder, quick("StaELM", encoder=encoder)):
        with pytest.warns(DataWarning, match=message):
            model.fit(FRAME.assign(extra=column), y)


def test_values_in_a_once_empty_column_are_announced():
    with pytest.warns(DataWarning):
        model = regressor("ELM", encoder=TableEncoder()).fit(FRAME.assign(extra=np.nan), y)
    with pytest.warns(ExtrapolationWarning, match="'extra' was empty in training"):
        model.predict(FRAME.assign(extra=1.0))


@pytest.mark.parametrize("encoder", [None, TableEncoder()])
def test_row_numbers_and_look_alike_classes_are_announced(encoder):
    numbers = FRAME[["a", "b"]]
    with pytest.warns(DataWarning, match="Left out as identifiers.*'order_id'"):
        regressor("ELM", encoder=encoder).fit(numbers.assign(order_id=range(90)), y)
    with pytest.warns(DataWarning, match="'Yes' and 'yes'"):
        classifier("ELM", encoder=encoder).fit(numbers, ["Yes", "yes", "no"] * 30)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("size", [40, 400])
def test_forgotten_rows_are_flagged_and_remembered_ones_are_not(family, size):
    model, rng = quick(family).fit(X, y), np.random.default_rng(0)
    model.partial_fit(*surface(100, seed=1), forgetting=0.98)
    assert model.outside_training(X).mean() < 0.15 and len(model.predict(X))
    for _ in range(400 // size):
        model.partial_fit(rng.normal(0.5, 1e-3, (size, 3)), rng.normal(size=size), forgetting=0.98)
    assert model.outside_training(X).all() and not model.outside_training([[0.5] * 3])[0]
    with pytest.warns(ExtrapolationWarning, match="forgotten"):
        model.predict(X)


def test_the_command_line_prints_pythons_warnings_and_none_from_its_folds(cli):
    rare = FRAME.assign(size=["unique", *FRAME["size"][1:]], y=y)
    rare.to_parquet("train.parquet")
    said = cli("fit", "train.parquet", "--model", "elm", "-o", "m.elm").stderr
    assert said.count("Warning") == 1 and "a linear model does as well" in said
    strange = FRAME.assign(size="huge", a=np.nan, b=50.0)
    strange.to_parquet("new.parquet")
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        regressor("ELM", encoder=TableEncoder()).fit(FRAME, y).predict(strange)
        printed = cli("predict", "m.elm", "new.parquet").stderr.splitlines()
    assert len(said) == 3 and printed == [f"Warning: {warning.message}" for warning in said]
