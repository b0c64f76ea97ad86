"""Each rule of `prepare`, and its mirror: valid data that looks the same."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest
from export.runners import assert_exports_agree, run_onnx
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter
from support import classifier, coverage, quick, regressor, rmse, surface

from stable_elm import (
    NARX,
    DataWarning,
    TableEncoder,
    compare,
    load,
    monitor,
    read_table,
    save,
    validate,
)

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
X, y = surface(240)
FRAME = pd.DataFrame(X, columns=list("abc"))


def elm(**parameters):
    return regressor("ELM", **{"n_hidden": 40, "encoder": TableEncoder()} | parameters)


def linear():
    return elm(n_hidden=0, direct_links=True)


def with_values(values, rows, value):
    values = np.array(values, float)
    values[rows] = value
    return values


@pytest.mark.parametrize(
    ("value", "rows", "n_learned"),
    [(7200.0, [3], 239), (7200.0, [3, 90], 240), (8888.0, [3, 90, 95], 237), (-999.0, [3, 9], 238)],
    ids=["alone", "recurs", "a code recurs", "a negative code"],
)
def test_a_far_target_is_wrong_only_if_it_is_a_code_or_alone(value, rows, n_learned):
    assert elm().fit(X, with_values(y, rows, value)).n_samples_seen_ == n_learned


def test_a_code_that_an_input_explains_is_real_but_an_outage_explains_nothing():
    grade = np.where(np.arange(240) % 8 == 0, "gold", "plain")
    priced = linear().fit(FRAME.assign(grade=grade), with_values(y, grade == "gold", 9999))
    assert priced.predict(FRAME[:1].assign(grade="gold")) == pytest.approx(9999, rel=0.01)
    some = with_values(y, np.arange(0, 240, 32), 9999)  # a quarter of that grade's rows
    assert linear().fit(FRAME.assign(grade=grade), some).n_samples_seen_ == 232
    outage, days = slice(100, 110), pd.date_range("2024", periods=240)
    dead = FRAME.assign(day=days, a=with_values(FRAME.a, outage, 9999))
    assert linear().fit(dead, with_values(y, outage, 9999)).n_samples_seen_ == 230


@pytest.mark.parametrize("effect", [0, 5], ids=["a code", "a real state"])
def test_a_far_input_that_recurs_is_right_under_both_readings(effect):
    is_off = np.arange(240) % 10 == 0
    speed = np.where(is_off, 0, 900 + X[:, 0])
    target = np.where(is_off, effect, X[:, 0]) + X[:, 1]
    model = regressor("ELM", n_hidden=0, direct_links=True).fit(np.c_[speed, X[:, 1]], target)
    assert model.n_samples_seen_ == 240
    assert_allclose(model.predict([[0, 1.0], [901, 1.0]]), [effect + 1, 2], atol=0.01)


def test_a_stream_learns_a_value_that_recurs_and_never_a_code():
    for value, n_learned in ((400.0, 9), (-9999.0, 0)):
        model = elm().fit(X[:200], y[:200])
        for row in range(200, 210):
            model.partial_fit(X[[row]], [value])
        assert model.n_samples_seen_ == 200 + n_learned


def test_a_batch_is_in_other_units_only_if_converting_it_helps():
    model, further = linear().fit(X, X @ [3, 1, 0]), X[:60] * [100, 1, 1]
    with pytest.raises(ValueError, match="'x0' seems to be in other units"):
        model.partial_fit(further, X[:60] @ [3, 1, 0])
    assert model.partial_fit(further, further @ [3, 1, 0]).n_samples_seen_ == 300


@pytest.mark.parametrize(
    ("name", "target", "is_kept"),
    [
        ("charge", np.linspace(9, 3, 240), True),
        ("charge", np.sin(np.arange(240) / 2), True),
        ("charge", y, False),
        ("row", np.linspace(9, 3, 240), False),
        ("charge", np.repeat([0, 1, 2], 80), False),
    ],
    ids=["it falls", "it cycles", "no effect", "its name", "sorted by class"],
)
def test_a_counter_is_an_input_if_it_has_an_effect(name, target, is_kept):
    encoder = TableEncoder().fit(frame := FRAME.assign(**{name: range(1, 241)}), target)
    assert encoder.transform(frame)[:, -1].any() == is_kept


@pytest.mark.parametrize("family", ["ELM", "AutoELM"])
def test_one_stray_spelling_gives_the_clean_result(family, tmp_path):
    side = np.array(["Left", "Right", "B-7"] * 80, object)
    slipped, target = side.copy(), y + 3 * (side == "Left")
    slipped[[0, 2, 4]] = "LEFT", "b-7", "Right "
    clean, found = (
        quick(family, encoder=TableEncoder()).fit(FRAME.assign(side=cells), target)
        for cells in (side, slipped)
    )
    save(found, tmp_path / "m.elm")
    expected = clean.predict(FRAME.assign(side=side))
    assert_allclose(load(tmp_path / "m.elm").predict(FRAME.assign(side=slipped)), expected)
    in_onnx = run_onnx(found, FRAME.assign(side=slipped), tmp_path)["prediction"]
    assert_allclose(in_onnx, expected, atol=1e-5)


def test_spellings_stay_apart_if_the_targets_or_the_user_say_so():
    allele = np.where(np.arange(240) % 20 == 0, "Bb", "BB")
    frame = FRAME.assign(allele=allele)

    def n_levels(target, **settings):
        return TableEncoder(**settings).fit(frame, target).transform(frame).shape[1] - 3

    assert n_levels(y + 6 * (allele == "Bb")) == n_levels(y, use=["allele"]) == 2
    assert n_levels(y) == 1
    frame["allele"] = ["Bb", "BB", "bb"] * 80
    assert n_levels(y) == 3


@pytest.mark.parametrize(
    ("known", "later", "is_same"),
    [
        ("sea salt", "Sea Salt", True),
        ("line 2", "LINE 2", True),
        ("Co", "Co ", True),
        ("Co", "CO", False),
        ("Nc1ccccc1", "NC1CCCCC1", False),
        ("AaBb", "AABB", False),
    ],
)
def test_later_only_plain_words_are_respelled(known, later, is_same):
    encoder = TableEncoder().fit(pd.DataFrame({"kind": [known, "other"] * 5}))
    assert encoder.transform(pd.DataFrame({"kind": [later]})).any() == is_same


def test_a_slip_among_the_classes_is_mended_but_a_common_spelling_is_a_class():
    labels = np.where(y > 0, "pass", "fail").astype(object)
    slipped = np.where(np.arange(240) == np.argmax(y), "PASS", labels)
    expected = classifier("ELM").fit(X, labels).predict_proba(X)
    assert_allclose(classifier("ELM").fit(X, slipped).predict_proba(X), expected)
    assert len(classifier("ELM", drop_outliers=False).fit(X, slipped).classes_) == 3
    assert len(classifier("ELM").fit(X, np.where(y > 1, "PASS", labels)).classes_) == 3


@pytest.mark.parametrize("style", ["%d/%m/%Y", "%m/%d/%Y", "%Y%m%dT%H%M%S", "%d %b %Y"])
@pytest.mark.parametrize("family", ["elm", "auto"])
def test_a_frame_and_a_file_of_the_same_cells_give_one_model(cli, style, family):
    days = pd.date_range("2023-03-01", periods=120)
    frame = pd.DataFrame({"id": range(120), "day": days.strftime(style), "a": X[:120, 0].round(3)})
    frame["share"] = [f"{20 * x:.1f}%" for x in X[:120, 1]]
    frame["cost"] = [f"${5000 + 900 * x:,.2f}" for x in X[:120, 2]]
    frame["y"] = (y[:120] + np.random.default_rng(0).normal(size=120).cumsum()).round(3)
    frame.to_csv("d.csv", index=False)
    flags = ("--set", "evidence_steps=3") * (family == "auto")
    cli("fit", "d.csv", "--model", family, *flags, "--folds", 0, "-o", "m.elm")
    frame, of_file = pd.read_csv("d.csv"), load("m.elm")
    of_frame = type(of_file)(**of_file.get_params(False)).fit(frame.drop(columns="y"), frame.y)
    expected = of_file.predict_interval(read_table("d.csv"))
    assert_allclose(of_frame.predict_interval(frame), expected, rtol=1e-3)


def test_text_that_only_looks_like_numbers_stays_categories_and_unclear_dates_are_refused():
    for cells in (["1", "2", "3"], ["28", "30", "32L"], ["007", "008"], ["1.1", "1.10"]):
        frame = pd.DataFrame({"code": cells * 20})
        assert TableEncoder().fit_transform(frame).shape[1] == len(cells)
    unclear = pd.DataFrame({"day": [f"0{d}/0{m}/2024" for d in range(1, 8) for m in (1, 2)]})
    with pytest.raises(ValueError, match=r"'day'.*two ways.*Convert the column"):
        TableEncoder().fit(unclear)


def panel(seed, drift):
    rng = np.random.default_rng(seed)
    farm, year = np.repeat(np.arange(12), 30), np.tile(np.arange(1990, 2020), 12)
    frame = pd.DataFrame({"farm": [f"f{k}" for k in farm], "year": year, "rain": rng.random(360)})
    level = rng.normal(0, drift, (12, 30)).cumsum(axis=1).ravel()
    return frame, farm % 3 + 2 * frame.rain.to_numpy() + level + rng.normal(0, 0.1, 360)


def test_later_rows_widen_only_as_far_as_held_out_later_rows_drift():
    held = {None: [], False: []}
    for seed in range(12):
        frame, crop = panel(seed, drift=0.4)
        is_past = frame.year < 2015
        models = {t: linear().fit(frame[is_past], crop[is_past], time=t) for t in held}
        for time, model in models.items():
            held[time].append(coverage(model, frame[~is_past], crop[~is_past]))
        assert_allclose(*(model.predict_interval(frame[is_past]) for model in models.values()))
    # Twelve farms are twelve cases of drift, so no more than 12/13 can be expected to hold.
    assert np.mean(held[None]) > 0.87 and np.mean(held[False]) < np.mean(held[None]) - 0.07

    frame, crop = panel(0, drift=0)
    model, later = linear().fit(frame, crop), frame.assign(year=frame.year + 30)
    widths = [np.ptp(model.predict_interval(rows), axis=0).mean() for rows in (frame, later)]
    assert widths[1] < 1.2 * widths[0]
    with np.testing.assert_no_warnings():
        model.predict(frame.assign(year=2100))


def test_the_command_and_python_save_the_same_model_however_the_time_is_given(cli, tmp_path):
    frame, crop = panel(0, drift=0.4)
    frame = frame.rename(columns={"year": "season"})
    frame.assign(crop=crop).to_csv("d.csv", index=False)
    flags = "--model", "elm", "--set", "n_hidden=40", "--folds", 0, "-o", "m.elm"
    assert "Errors grow" in cli("fit", "d.csv", "--time", "season", *flags).stderr
    later = frame.assign(season=2022)[::30]
    expected = load("m.elm").predict_interval(later)
    for time in ("season", frame.season, pd.to_datetime(frame.season, format="%Y")):
        assert_allclose(elm().fit(frame, crop, time=time).predict_interval(later), expected, 1e-6)
    assert_exports_agree(load("m.elm"), later, tmp_path, 1e-5)
    with pytest.raises(ValueError, match=r"time names 'seson'.*'season'"):
        elm().fit(frame, crop, time="seson")


def test_validate_reports_the_coverage_of_the_model_itself_on_later_years():
    frame, crop = panel(1, drift=0.4)
    result = validate(linear(), frame, crop, n_folds=2)
    assert frame.year[result.predictions["row"].to_numpy()].min() == 2005
    held = []
    for first, last in ((2005, 2011), (2012, 2019)):
        past, test = frame.year < first, frame.year.between(first, last)
        lower, upper = linear().fit(frame[past], crop[past]).predict_interval(frame[test])
        held.extend((lower <= crop[test]) & (crop[test] <= upper))
    assert result.scores["coverage"][0].as_py() == pytest.approx(np.mean(held))


@pytest.mark.parametrize(
    ("name", "values", "is_time"),
    [
        ("Week", np.arange(240) // 4, True),
        ("time", np.arange(240) / 10, True),
        ("time", np.random.default_rng(0).geometric(0.1, 240), False),
        ("month", np.arange(240) % 12 + 1, False),
        ("year_built", np.arange(240) // 4 + 1950, False),
        ("born", pd.date_range("1970", periods=240), False),
        ("sweep", np.sin(np.arange(240) / 30), False),
    ],
)
def test_a_time_order_needs_a_column_that_names_it(name, values, is_time):
    wandering = np.random.default_rng(0).normal(size=240).cumsum()
    method = validate(linear(), FRAME.assign(**{name: values}), wandering, n_folds=2).method
    assert ("later rows" in method) == is_time


def test_compare_uses_the_folds_that_were_asked_for_and_says_which():
    frame, crop = panel(0, drift=0.4)
    for asked, words in (
        ({}, "2 tests of a later stretch of 'year'"),
        ({"cv": 3}, "1 × 3-fold cross-validation with random folds"),
        ({"groups": "farm"}, "1 × 2-fold cross-validation by 'farm'"),
    ):
        quickly = {"n_folds": 2, "n_repeats": 1, "n_seeds": 0, "n_jobs": 1}
        result = compare({"ridge": linear()}, frame, crop, **asked, **quickly)
        assert words in result.method and words in result.to_markdown()


def test_suspected_subjects_change_no_prediction():
    rng, who = np.random.default_rng(0), np.tile(np.arange(40), 4)
    frame = pd.DataFrame(rng.normal(size=(40, 3))[who], columns=list("abc"))
    frame, level = frame.assign(d=rng.random(160)), rng.normal(size=40)[who]
    with pytest.warns(DataWarning, match="repeated measurements"):
        found = quick("AutoELM").fit(frame, level)
    assert_array_equal(
        found.predict(frame), quick("AutoELM").fit(frame, level, groups=False).predict(frame)
    )
    chances = (
        classifier("ELM").fit(frame, level > 0, groups=g).predict_proba(frame)
        for g in (None, False)
    )
    assert_array_equal(*chances)


def test_evaluate_scores_what_the_model_learned_as_real_and_each_step_has_a_switch(cli):
    claims = with_values(y, slice(0, None, 40), [3000, 3400, 2900, 4100, 3700, 3300])
    FRAME.assign(y=claims)[:200].to_csv("d.csv", index=False)
    cli("fit", "d.csv", "--model", "elm", "--folds", 0, "-o", "m.elm")
    new = FRAME.assign(y=with_values(claims, 239, -99999))[200:]
    new.to_csv("e.csv", index=False)
    for flags, rows in (((), new[:-1]), (("--keep-outliers",), new)):
        scores = json.loads(cli("evaluate", "m.elm", "e.csv", "--json", *flags).stdout)["scores"]
        assert scores[0]["rmse"] == pytest.approx(rmse(load("m.elm").predict(rows), rows.y), 1e-4)
    for flags, n_rows in (((), 39), (("--keep-outliers",), 40)):
        cli("update", "m.elm", "e.csv", "-o", "u.elm", *flags)
        cli("fit", "e.csv", "--model", "elm", "--folds", 0, "-o", "f.elm", *flags)
        assert load("u.elm").n_samples_seen_ == 200 + n_rows and load("u.elm").drop_outliers
        warnings.simplefilter("always")
        said = cli("compare", "e.csv", "--model", "linear", "--jobs", 1, *flags).stderr
        assert ("Left out the rows" in said) != bool(flags)
    coded = FRAME.assign(y=with_values(lfilter([0, 1], [1, -0.5], X[:, 0]), 100, -9999))
    coded[["a", "y"]].to_csv("p.csv", index=False)
    lags = "identify", "p.csv", "--output-lags", 1, "--input-lags", 1
    assert "count as gaps" in cli(*lags).stderr
    assert "count as gaps" not in cli(*lags, "--keep-outliers").stderr


def test_a_plant_keeps_its_codes_if_told():
    flow = with_values(lfilter([0, 1], [1, -0.5], X[:, 0]), 100, -9999)
    tops = [
        NARX(regressor("ELM", n_hidden=3, drop_outliers=False), 1, 1, drop_outliers=drops)
        .fit(X[:, 0], flow)
        ._state.envelope.low[0]
        for drops in (True, False)
    ]
    assert tops[0] > -10 and tops[1] == -9999


def test_monitor_reports_a_dead_input_without_an_encoder():
    dead = with_values(X, (slice(50, 70), 1), np.nan)
    reasons = monitor(regressor("ELM").fit(X, y), dead, y)["reason"].to_pylist()
    assert "Input 'x1' is missing." in reasons[60] and not reasons[10]


def test_an_offset_update_lifts_a_floor_that_was_only_seen():
    amount = np.maximum(X[:, 0], 0)
    model = quick("AutoELM").fit(X, amount)
    for rows in np.split(np.arange(60), 6):
        model.partial_fit(X[rows], amount[rows] - 3, offset_only=True)
    assert rmse(model.predict(X), amount - 3) < 0.3


@pytest.mark.parametrize("n_rows", [5, 40])
@pytest.mark.parametrize(("slope", "shift"), [(1.8, 32), (1, 273.15)])
def test_another_scale_of_temperature_is_refused_but_a_hotter_plant_is_learned(
    slope, shift, n_rows
):
    celsius = 60 + 4 * X
    model, hot = linear().fit(celsius, celsius @ [2, 1, 0]), celsius[:n_rows].copy()
    hot[:, 0] = slope * hot[:, 0] + shift
    with pytest.raises(ValueError, match="'x0' seems to be in other units"):
        model.partial_fit(hot, celsius[:n_rows] @ [2, 1, 0])
    assert model.partial_fit(hot, hot @ [2, 1, 0]).n_samples_seen_ == 240 + n_rows


def test_python_reads_text_in_the_style_of_the_file_that_the_command_learned(cli):
    days = pd.date_range("2023", periods=240).strftime("%d/%m/%Y")
    frame = pd.DataFrame({"day": days, "a": (5 + X[:, 0]).round(2), "y": 5 + X[:, 0]})
    frame.to_csv("d.csv", sep=";", decimal=",", index=False)
    cli("fit", "d.csv", "--model", "elm", "--folds", 0, "-o", "m.elm")
    row = pd.DataFrame({"day": ["06/02/2023"], "a": ["5,241"]})
    assert load("m.elm").predict(row) == pytest.approx(5.241, abs=0.05)
    with pytest.raises(ValueError, match="'5,241' can be read two ways"):
        linear().fit(frame[["a"]], frame.y).predict(row[["a"]])


def test_a_later_product_may_cost_9999():
    model = quick("AutoELM").fit(FRAME.assign(line=["a", "b"] * 120), y)
    assert model.partial_fit(FRAME[:5].assign(line="a"), [9999] * 5).n_samples_seen_ == 240
    assert model.partial_fit(FRAME[:5].assign(line="new"), [9999] * 5).n_samples_seen_ == 245
