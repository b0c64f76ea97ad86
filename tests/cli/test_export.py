import numpy as np
import onnxruntime
import pytest
from export.runners import compile_c
from support import MOTOR, PENGUINS


@pytest.fixture
def fitted(cli):
    options = ["--model", "staelm", "--set", "n_hidden=12", "--folds", 0]
    cli("fit", PENGUINS, "--target", "body_mass_g", *options, "-o", "mass.elm")


def test_onnx_and_c_with_intervals_and_distilled(cli, fitted, tmp_path):
    cli("export", "mass.elm", "--coverage", 0.9)
    outputs = onnxruntime.InferenceSession("mass.onnx").get_outputs()
    assert [output.name for output in outputs] == ["prediction", "lower", "upper", "outside"]
    small = ["--distill", 8, "--data", PENGUINS, "--dtype", "float32"]
    said = cli("export", "mass.elm", "-o", "mass.c", "--coverage", 0.9, *small).stderr
    assert "Distilled to 8 units on 344 rows" in said and "Wrote mass.c and mass.h" in said
    assert float(said.split("RMS of ")[1].split()[0].rstrip(".")) < 0.1 * np.sqrt(643_000)
    assert "void mass_predict(const float *x, float *out);" in (tmp_path / "mass.h").read_text()
    compile_c("-c", "mass.c")


def test_a_plant(cli, tmp_path):
    cli("identify", MOTOR, "--output-lags", 2, "--input-lags", 2, "--model", "elm", "-o", "m.elm")
    assert "export a dynamic model to C" in cli("export", "m.elm", fails=True).stderr
    cli("export", "m.elm", "-o", "motor.c")
    assert "#define MOTOR_SAMPLE_TIME 0.05\n" in (tmp_path / "motor.h").read_text()


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        (["--distill", 5], "go together"),
        (["--data", PENGUINS], "go together"),
        (["--dtype", "float32"], "--dtype is for C"),
        (["-o", "m.h"], "must end in .c"),
        (["--distill", 5, "--data", MOTOR], "species"),
    ],
)
def test_bad_flags_are_named(cli, fitted, flags, reason, tmp_path):
    assert reason in cli("export", "mass.elm", *flags, fails=True).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["mass.elm"]
