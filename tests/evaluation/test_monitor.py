import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter
from support import classifier, quick, regressor, surface

from stable_elm import NARX, TableEncoder, monitor

pytestmark = pytest.mark.xdist_group("monitor")


@pytest.fixture(scope="module")
def model():
    return regressor("ELM").fit(*surface(3000, noise=0.3))


def first_alarm(table):
    alarm = table["alarm"].to_numpy()
    return (
        (int(alarm.argmax()), table["reason"][int(alarm.argmax())].as_py())
        if alarm.any()
        else (None, "")
    )


def test_running_figures_are_those_of_the_last_50_measurements(model):
    X, y = surface(300, seed=1, noise=0.3)
    y[::3] = np.nan
    table = monitor(model, X, y).to_pandas()
    lower, upper = model.predict_interval(X)
    by_hand = pd.DataFrame({"bias": y - model.predict(X), "coverage": (lower <= y) & (y <= upper)})
    by_hand = by_hand.dropna().rolling(50, min_periods=1).mean().reindex(range(300)).ffill()
    assert list(table) == ["bias", "coverage", "outside", "alarm", "reason"]
    assert_allclose(table[["bias", "coverage"]], by_hand)
    assert table.outside.tolist() == model.outside_training(X).tolist()


def test_steady_streams_are_quiet_and_a_shift_is_flagged_within_30_rows(model):
    n_false = n_late = 0
    for seed in range(1, 61):
        X, y = surface(1030, seed=seed, noise=0.3)
        y[1000:] += 0.45 * (-1) ** seed
        row, reason = first_alarm(monitor(model, X, y))
        n_late += row is None
        n_false += row is not None and row < 1000
        assert row is None or row < 1000 or ["higher", "lower"][seed % 2] in reason
    assert n_false <= 3 and n_late <= 1


def test_an_alarm_ends_after_its_cause_and_a_lone_error_raises_none(model):
    X, y = surface(400, seed=1, noise=0.3)
    y[50], y[100:200] = 1e6, y[100:200] + 3
    alarm = monitor(model, X, y)["alarm"].to_numpy()
    assert not alarm[:100].any() and alarm[106:200].all() and not alarm[230:].any()


def test_more_noise_is_flagged(model):
    assert (
        "outside its 95% intervals"
        in first_alarm(monitor(model, *surface(200, seed=2, noise=0.7)))[1]
    )


def test_inputs_are_judged_without_y():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "flow": rng.random(600),
            "valve": rng.integers(2, size=600),
            "feed": rng.choice(["a", "b"], 600),
            "set_point": np.repeat(rng.random(30), 20),
        }
    )
    model = quick("ELM", encoder=TableEncoder()).fit(X, X.flow + X.valve)
    stream = X[:200].assign(valve=1, feed="a")
    assert (
        monitor(model, stream)["bias"].null_count == 200
        and first_alarm(monitor(model, stream))[0] is None
    )
    for name, values, expected in [
        ("flow", 0.5, (110, "Input 'flow' is frozen: it has kept one value for over 10 rows.")),
        (
            "set_point",
            0.5,
            (148, "Input 'set_point' is frozen: it has kept one value for over 48 rows."),
        ),
        ("flow", 2 + X.flow, (103, "Input 'flow' is outside its training range.")),
        ("flow", np.nan, (103, "Input 'flow' is missing.")),
        ("feed", "c", (104, "Input 'feed' has categories that the model never learned.")),
    ]:
        faulty = stream.assign(**{name: stream[name].where(stream.index < 100, values)})
        assert first_alarm(monitor(model, faulty)) == expected


def test_amounts_that_pile_up_at_zero_raise_no_false_alarm():
    def amounts(seed):
        X, y = surface(1000, seed=seed, noise=0.5)
        return X, np.maximum(y - 1, 0)

    model = regressor("ELM", target_bounds=(0, None)).fit(*amounts(0))
    assert (
        sum(first_alarm(monitor(model, *amounts(seed)))[0] is not None for seed in range(1, 11))
        <= 1
    )


def test_each_target_has_its_own_figures():
    X, y = surface(600)
    Y = pd.DataFrame({"a": y, "b": -y})
    table = monitor(regressor("ELM").fit(X[:500], Y[:500]), X[500:], Y[500:].assign(b=Y.b + 1))
    assert (
        table["b_bias"][-1].as_py() == pytest.approx(1, abs=0.1) and "'b'" in first_alarm(table)[1]
    )
    assert abs(table["a_bias"][-1].as_py()) < 0.1


def test_a_classifier_is_judged_by_its_own_probabilities():
    X, y = surface(2000, noise=0.5)
    labels = np.where(y > 0, "high", "low").astype(object)
    model = classifier("ELM").fit(X[:1000], labels[:1000])
    labels[1000::7], labels[1800:] = None, "other"
    row, reason = first_alarm(monitor(model, X[1000:], labels[1000:]))
    assert 800 < row < 830 and "misclassified" in reason


@pytest.mark.parametrize("kind", ["sensor", "free run", "integrator"])
def test_plants_are_monitored(kind):
    rng = np.random.default_rng(0)
    u, noise = rng.uniform(-1, 1, 3000), rng.normal(0, 0.1, 3000)
    y = {
        "sensor": np.where(np.arange(3000) % 2, np.roll(u, 3) + noise, np.nan),
        "free run": lfilter([0, 1], [1, -0.5], u) + noise,
        "integrator": np.cumsum(np.roll(u, 1) + noise),
    }[kind]
    lags = {"sensor": (0, 4), "free run": (5, 5), "integrator": (1, 1)}[kind]
    model = NARX(regressor("ELM", n_hidden=0, direct_links=True), *lags).fit(u[:1900], y[:1900])
    y[2900:] += 0.2 * (np.arange(100) if kind == "integrator" else 1)
    row, reason = first_alarm(monitor(model, u[1900:], y[1900:]))
    assert 1000 <= row < 1030 and "higher" in reason
    assert "frozen" in first_alarm(monitor(model, np.r_[u[:50], np.zeros(20)]))[1]


def test_new_values_of_a_series_are_judged_with_or_without_their_past():
    t = np.arange(160)
    y = np.exp(t / 40 + np.sin(t * np.pi / 2) + np.random.default_rng(0).normal(0, 0.03, 160))
    model = NARX(season=4).fit(None, y[:100])
    assert first_alarm(monitor(model, None, y))[0] is None
    assert monitor(model, None, y[100:102])["bias"].null_count == 0
    assert (
        30 <= first_alarm(monitor(model, None, (y * 1.2 ** np.maximum(t - 129, 0))[100:]))[0] < 40
    )


@pytest.mark.filterwarnings("ignore::stable_elm.ModelWarning", "ignore:Values of")
@pytest.mark.parametrize("size", [1, 7, 50, 400])
@pytest.mark.parametrize("is_shuffled", [False, True])
def test_however_the_rows_were_learned_they_are_healthy_and_faults_are_named(size, is_shuffled):
    rng = np.random.default_rng(0)
    rows = np.c_[rng.random((400, 2)), np.repeat(rng.random(20), 20), rng.normal(0, 0.01, 400)]
    rows[:, 3] += rows[:, 1]
    order, model = rng.permutation(400) if is_shuffled else np.arange(400), quick("ELM")
    for batch in np.split(order, range(size, 400, size)):
        model.partial_fit(rows[batch], rows[batch].sum(axis=1))
    assert not any(monitor(model, rows)["alarm"].to_pylist())
    rows[200:, 0], rows[200:, 3] = 0.5, 1 - rows[200:, 3]
    reason = monitor(model, rows)["reason"][-1].as_py()
    assert "Input 'x0' is frozen" in reason
    assert "Inputs 'x1' and 'x3' have parted company" in reason
