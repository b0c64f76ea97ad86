"""Every Python example and every stable-elm command in the manual is run."""

import os
import re
import shutil
import subprocess
import sys

import manual
import pytest
from support import ROOT

import stable_elm


def case(page):
    compiles_loops = page.name in ("system-identification.md", "tutorial-plant.md")
    marks = [pytest.mark.xdist_group("state_space")] * compiles_loops
    return pytest.param(page, id=page.name, marks=marks)


@pytest.mark.parametrize("page", list(map(case, manual.PAGES)))
def test_examples(page, tmp_path):
    text, figures = manual.run(page, tmp_path)
    assert "```text\n```" not in text
    for figure in figures:
        assert figure.exists() and (ROOT / "docs" / "figures" / figure.name).exists()


NEW_FAMILY_IN_USE = """
from pathlib import Path
from export.runners import assert_exports_agree
from support import surface
import stable_elm
from stable_elm.cli.main import main

X, y = surface(100)
stable_elm.save(stable_elm.CauchyRegressor(20).fit(X[:80], y[:80]), "m.elm")
model = stable_elm.load("m.elm").partial_fit(X[80:], y[80:])
assert model.score(*surface(200, seed=1)) > 0.9
assert abs(model.predict_gradient(0 * X[:1])[0, 1] - 1) < 0.3
assert_exports_agree(model, X + 0.1, Path.cwd(), 1e-6)
main(["fit", "penguins.csv", "--target", "species", "--model", "cauchy", "-o", "m.elm"])
"""


NEW_KIND_IN_USE = """
import pickle
from pathlib import Path
import numpy as np
from numpy.testing import assert_allclose
from export.runners import run_c_plant
import stable_elm

rng, u, y = np.random.default_rng(0), np.random.default_rng(1).normal(size=400), np.zeros(400)
for t in range(1, 400):
    y[t] = 0.8 * y[t - 1] + 0.4 * u[t] + 0.001 * rng.normal()
stable_elm.save(stable_elm.FirstOrder(0).fit(u[:300], y[:300]), "m.elm")
model, u, y = stable_elm.load("m.elm"), u[300:], y[300:]

run, (lower, upper) = model.simulate(u, y[:1]), model.simulate_interval(u, y[:1])
assert_allclose(run, y, atol=0.01)
assert 0.85 < np.mean((lower <= y) & (y <= upper)) and np.max(upper - lower) < 0.02
stepper = pickle.loads(pickle.dumps(model.start(u[:1], y[:1])))
assert_allclose([stepper.step(now) for now in u[1:]], run[1:], atol=1e-12)
system = model.linearize(0.5)
assert_allclose([system.A.item(), system.D.item(), system.y0], [0.8, 0.4, 1], atol=0.002)
assert_allclose(run_c_plant(model, Path.cwd(), u, y), run[1:], atol=1e-12)
assert_allclose(run_c_plant(model, Path.cwd(), u, y, True), model.predict(u, y)[1:], atol=1e-12)
"""


def with_the_guides_addition(folder, heading, registry, schema, script):
    """Run a script on a copy of the package, with a section's module and its two lines added.

    ``registry`` and ``schema`` each name a file, and the text after which the line goes.
    """
    page = (ROOT / "docs" / "contributing.md").read_text(encoding="utf-8").split(heading)[1]
    module, *lines = re.findall(r"^```(?:py|text)\n(.*?)^```", page, re.DOTALL | re.MULTILINE)[:3]
    package = shutil.copytree(ROOT / "src" / "stable_elm", folder / "stable_elm")
    name = re.search(r"Save it as `src/(.*?)\.py`", page)[1]
    (path := folder / f"{name}.py").parent.mkdir(exist_ok=True)
    path.write_text(module, encoding="utf-8")
    imports = "", f"from {name.replace('/', '.')} import *\n"
    for (file, opening), line, first in zip((registry, schema), lines, imports, strict=True):
        text = (package / file).read_text(encoding="utf-8")
        (package / file).write_text(first + text.replace(opening, opening + line), encoding="utf-8")
    environment = os.environ | {"PYTHONPATH": str(ROOT / "tests")}
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_family_is_one_file_and_two_lines(tmp_path):
    shutil.copy(ROOT / "examples" / "penguins.csv", tmp_path)
    registry = "estimators/registry.py", "FAMILIES = ("
    schema = "persist/schema/features.py", "KERNEL = OneOf(\n    {"
    addition = "## Adding a family", registry, schema
    assert "CauchyClassifier" in with_the_guides_addition(tmp_path, *addition, NEW_FAMILY_IN_USE)


def test_a_kind_of_dynamic_model_is_one_folder_and_two_lines(tmp_path):
    schema = "persist/schema/plants.py", "_DYNAMICS = OneOf(\n    {"
    addition = "## Adding a kind", ("dynamics/registry.py", "KINDS = {"), schema
    with_the_guides_addition(tmp_path, *addition, NEW_KIND_IN_USE)


def test_the_reference_lists_every_public_name():
    reference = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    assert [name for name in stable_elm.__all__ if f"stable_elm.{name}\n" not in reference] == []


def test_the_page_of_commands_lists_each_of_them():
    page = (ROOT / "docs" / "commands.md").read_text(encoding="utf-8")
    commands = manual.main.list_commands(None)
    assert sorted(re.findall(r"^\| `(\w+) ", page, re.MULTILINE)) == sorted(commands)
