import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import FAMILIES, classifier, quick, regressor

from stable_elm import ExtrapolationWarning, ModelWarning, load, optimize, save

pytestmark = pytest.mark.filterwarnings("ignore::stable_elm.ExtrapolationWarning")
BOX = {"flour (g)": (100, 300), "sugar": (0, 50)}


def best(model, *goal, **limits):
    (row,) = optimize(model, *goal, **limits).to_pylist()
    return row


@pytest.mark.parametrize(
    ("constraints", "expected"),
    [
        ([], [300, 50, 6, "gas"]),
        # Per gram, sugar gains 0.5, an egg 4 / 30 and flour 0.1.
        (["flour (g) + sugar + 30 * eggs <= 320"], [120, 50, 5, "gas"]),
        (["`flour (g)` + SUGAR = 200", "eggs < 4"], [150, 50, 3, "gas"]),
        (["oven != 'gas'", "10 ≤ sugar / eggs ≤ 12"], [300, 50, 5, "fan"]),
        (["oven != 'gas' or sugar <= 10"], [300, 50, 6, "fan"]),
        (["sugar^2 + (flour (g) - 100)^2 <= 26 * 64", "eggs == 2"], [108, 40, 2, "gas"]),
    ],
)
def test_constrained_optima_worked_by_hand(linear, constraints, expected):
    row = best(linear, bounds=BOX, constraints=constraints)
    assert list(row.values())[:4] == pytest.approx(expected, abs=2e-3)
    assert list(row)[4:] == ["prediction", "lower", "upper", "outside"]
    assert type(row["eggs"]) is int


def test_the_point_of_a_line_nearest_to_a_peak():
    X = np.random.default_rng(0).uniform(-1, 1, (300, 2))
    model = regressor("AutoELM").fit(X, 5 - (X[:, 0] - 0.5) ** 2 - (X[:, 1] - 0.3) ** 2)
    row = best(model, constraints="x0 + x1 <= 0.2", coverage=0.8)
    assert_allclose([row["x0"], row["x1"], row["prediction"]], [0.2, 0, 4.82], atol=0.01)
    assert row["x0"] + row["x1"] <= 0.2 and not row["outside"]
    ends = model.predict_interval([[row["x0"], row["x1"]]], 0.8)
    assert_allclose(np.ravel(ends), [row["lower"], row["upper"]])


def test_bounds_default_to_the_training_range_and_survive_a_file(linear, trials, tmp_path):
    save(linear, tmp_path / "m.elm")
    row = best(
        load(tmp_path / "m.elm"), "min", bounds={"eggs": (1.5, None), "oven": ["fan", "gas"]}
    )
    assert list(row.values())[:4] == [trials.iloc[:, 0].min(), trials["sugar"].min(), 2, "fan"]
    assert best(linear, bounds={"eggs": (1, 2.5)}, continuous=["eggs"])["eggs"] == 2.5
    assert best(linear, fixed={"eggs": 2.5, "oven": "wood"})["eggs"] == 2.5


def test_a_whole_mixture_sums_exactly():
    X = np.random.default_rng(0).integers(0, 60, (100, 4))
    model = regressor("ELM", n_hidden=0, direct_links=True).fit(X, X @ [4, 3, 2, 1])
    limits = {"bounds": dict.fromkeys(range(4), (5, 50))}
    row = best(model, constraints=["x0 + x1 + x2 + x3 == 100", "2 * x0 <= 77"], **limits)
    assert list(row.values())[:4] == [38, 50, 7, 5]


@pytest.mark.parametrize("family", FAMILIES)
def test_a_value_is_hit_or_the_miss_is_told(family):
    X = np.random.default_rng(0).random((60, 2))
    model = quick(family).fit(X, X[:, 0] + X[:, 1] ** 2)
    assert best(model, 0.7)["prediction"] == pytest.approx(0.7, abs=1e-4)
    with pytest.warns(ModelWarning, match="No allowed inputs were found that give 9"):
        assert best(model, 9)["prediction"] > 1.4


def test_an_optimum_beyond_the_data_is_flagged(linear):
    with pytest.warns(ExtrapolationWarning, match="'sugar' is beyond the training range"):
        assert best(linear, bounds={"sugar": (0, 55)})["outside"]


def test_one_target_may_limit_another_and_a_class_has_a_probability():
    X = pd.DataFrame(np.random.default_rng(0).random((200, 2)), columns=["a", "prediction"])
    Y = pd.DataFrame({"gain": X @ [2, 1], "cost": X @ [1, 1]})
    model = regressor("ELM", n_hidden=0, direct_links=True).fit(X, Y)
    row = best(model, target="gain", constraints=["cost <= 1.2"], bounds={"a": (0, 1)})
    assert [row["a"], row["prediction"], row["prediction_"]] == pytest.approx([1, 0.2, 2.2], 1e-3)
    with pytest.raises(ValueError, match="name one of the targets: 'gain', 'cost'"):
        optimize(model)
    model = classifier("ELM").fit(X, np.where(X["a"] > 0.5, "pass", "fail"))
    assert best(model)["a"] > 0.5 > best(model, target="fail")["a"]
    assert best(model, 0.3)["prediction_"] == pytest.approx(0.3, abs=1e-3)


def test_dates_are_bounded_and_returned_as_dates():
    X = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=60)})
    model = quick("AutoELM").fit(X, np.arange(60.0))
    row = best(model, bounds={"day": ("2024-01-05", None)}, constraints=["day < '2024-02-01'"])
    assert row["day"] == pd.Timestamp("2024-01-31")


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        ({"constraints": ["eggs <= 3", "sugar >= 80"]}, "^'sugar >= 80' cannot be met by"),
        ({"constraints": ["eggs <= 3", "eggs >= 4"]}, "cannot be met"),
        ({"constraints": ["2 * eggs == 5"]}, "whole-number columns stay whole"),
        ({"constraints": ["sugr <= 3"]}, "no column 'sugr'. Did you mean 'sugar'"),
        ({"constraints": ["sugar + eggs"]}, "needs a comparison"),
        ({"constraints": ["oven <= 2"]}, "'oven' is a category"),
        ({"constraints": ["oven == 'gass'"]}, "no level 'gass'"),
        ({"constraints": ["sugar <= 1,5"]}, "Cannot read"),
        ({"constraints": ["print(sugar) <= 1"]}, "Cannot read"),
        ({"constraints": ["sugar.real <= 1"]}, "Cannot read"),
        ({"constraints": ["sugar >= 9 ** 9 ** 9"]}, "cannot be met"),
        ({"constraints": ["1 <= 2"]}, "names no column"),
        ({"constraints": [len]}, "must be text"),
        ({"bounds": {"sugar": (5, 1)}}, "low above high"),
        ({"bounds": {"sugar": (0, np.inf)}}, "needs a finite number"),
        ({"bounds": {"sugar": 5}}, r"must be \(low, high\)"),
        ({"bounds": {"eggs": (1.2, 1.8)}}, "continuous="),
        ({"bounds": {"egs": (1, 2)}}, "Did you mean 'eggs'"),
        ({"fixed": {"sugar": "much"}}, "needs a finite number"),
        ({"fixed": {"eggs": 5}, "bounds": {"eggs": (1, 3)}}, "outside its own bounds"),
        ({"goal": "best"}, "goal must be"),
        ({"goal": np.nan}, "goal must be"),
    ],
)
def test_a_bad_limit_is_named(linear, limits, message):
    with pytest.raises(ValueError, match=message):
        optimize(linear, **limits)
