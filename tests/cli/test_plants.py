import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import MOTOR

from stable_elm import load

LAGS = ("--output-lags", 6, "--input-lags", 6, "--model", "well-conditioned")


def test_the_motor_from_file_to_simulation(cli):
    result = json.loads(
        cli("identify", MOTOR, *LAGS, "-o", "m.elm", "--report", "r.html", "--json").stdout
    )
    assert result["inputs"] == ["voltage"] and result["scores"][0]["fit_percent"] > 88
    assert Path("r.html").read_text(encoding="utf-8").count("<figure") == 6
    assert json.loads(cli("inspect", "m.elm", "--json").stdout)["outputs"] == ["angular_rate"]

    record = pd.read_csv(MOTOR)
    expected = load("m.elm").simulate(record.voltage, record.angular_rate[:6])
    for rate in (record.angular_rate, record.angular_rate[:6]):
        done = cli(
            "simulate", "m.elm", "-", stdin=record.assign(angular_rate=rate).to_csv(index=False)
        )
        run = pd.read_csv(io.StringIO(done.stdout))
        assert list(run) == ["time", "simulated", "lower", "upper"]
        assert_allclose(run.simulated, expected, atol=1e-12)


def test_a_forecast_with_no_inputs(cli):
    wave = np.sin(0.3 * np.arange(120))
    pd.DataFrame({"level": wave[:100]}).to_csv("d.csv", index=False)
    cli("identify", "d.csv", "-o", "m.elm")
    assert_allclose(
        pd.read_csv(io.StringIO(cli("simulate", "m.elm", "d.csv", "--steps", 20).stdout)).simulated,
        wave,
        atol=1e-6,
    )


@pytest.mark.parametrize(
    ("line", "message", "fails"),
    [
        ("", "799 rows are put on an even grid of 800", False),
        (",,\n", "Line 11 holds no sample", True),
        ("0.45,1,\n", "Gaps in 'angular_rate' split the record", False),
    ],
)
def test_a_gap_is_named(cli, line, message, fails):
    lines = MOTOR.read_text().splitlines(keepends=True)
    lines[10] = line
    assert message in cli("identify", "-", *LAGS, stdin="".join(lines), fails=fails).stderr


def test_a_horizon_is_scored_at_that_horizon(cli):
    flags = *LAGS, "--horizon", 3, "--test", MOTOR, "-o", "m.elm", "--json"
    (scores,), record = (
        json.loads(cli("identify", MOTOR, *flags).stdout)["scores"],
        pd.read_csv(MOTOR),
    )
    y = record.angular_rate
    errors = load("m.elm").predict(record.voltage, y, 3) - y
    expected = [np.sqrt(np.mean(own[8:] ** 2)) for own in (errors, y.diff(3))]
    assert_allclose([scores["rmse"], scores["last_value_rmse"]], expected)
