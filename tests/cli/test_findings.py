"""What the scores and curves must show, on tables that could hide it."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from support import classifier, regressor, surface

from stable_elm import save, validate
from stable_elm.evaluation.validate.responses import response

X, y = surface(200)


def test_a_column_that_is_mostly_zero_gets_a_whole_curve():
    rain = np.where(np.arange(200) % 20, 0, np.arange(200) / 10)
    table = pd.DataFrame({"rain": rain, "wind": X[:, 0]})
    grid = response(regressor("ELM").fit(table, y), table, "rain").grid
    assert grid.tolist() == list(range(0, 20, 2))


@pytest.mark.parametrize("last", ["third", "low"])
def test_a_class_that_was_never_learned_is_named(cli, last):
    table, labels = pd.DataFrame(X, columns=list("abc")), pd.Series(np.where(y > 0, "high", "low"))
    save(classifier("ELM").fit(table[:100], labels[:100].rename("y")), "m.elm")
    table.assign(y=[*labels[:190], *[last] * 10])[100:].to_csv("test.csv", index=False)
    said = cli("evaluate", "m.elm", "test.csv").output
    assert ("never learned the class 'third'" in said) == (last == "third")


def test_scores_do_not_depend_on_the_output_of_transformers():
    plain = str(validate(classifier("ELM"), X, y > 0))
    with sklearn.config_context(transform_output="pandas"):
        assert str(validate(classifier("ELM"), X, y > 0)) == plain
