"""The format is the schema's, and a saved model owes nothing to the code's names or constants."""

import copy
import io
import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import FAMILIES, answers, classifier, quick, regressor, surface

import stable_elm
from stable_elm import NARX, HiddenLayer, TableEncoder, load, save
from stable_elm.persist import entries
from stable_elm.persist.schema.models import FORMAT_VERSION, STATE

HERE = Path(__file__).parent
X, y = surface(60)
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def described(entry, name, lines):
    """The entry in a word. Each record gets one line, under the first name that it has."""
    match entry:
        case entries.Struct():
            if entry not in lines:
                own = (f"{key} {described(e, key, lines)}" for key, (_, e) in entry.fields.items())
                lines[entry] = name.upper(), ", ".join(own)
            return lines[entry][0]
        case entries.OneOf():
            return "|".join(f"{k}:{described(e, k, lines)}" for k, (_, e) in entry.kinds.items())
        case entries.ListOf():
            return f"[{' '.join(described(own, name, lines) for own in entry.entries)}]"
        case entries.Maybe():
            return described(entry.entry, name, lines) + "?"
        case entries.Scalar():
            return entry.kind.__name__
        case entries.ArrayOf():
            return f"array{entry.ndim}"
    return "any"


def listing():
    lines = {}
    top = described(STATE, "state", lines)
    return "".join(f"{name} = {fields}\n" for name, fields in [*lines.values(), ("STATE", top)])


def test_the_schema_changes_only_with_the_format_version():
    assert listing() == (HERE / f"schema_{FORMAT_VERSION}.txt").read_text()


def edited(model, path, name, change):
    """The model from a file in which every entry of this name was changed."""

    def visit(node):
        for key, child in node.items() if isinstance(node, dict) else enumerate(node):
            if key == name and not (isinstance(child, dict) and "array" in child):
                node[key] = change(child)
            elif isinstance(child, dict | list):
                visit(child)

    save(model, path)
    with zipfile.ZipFile(path) as archive:
        content = {entry: archive.read(entry) for entry in archive.namelist()}
    visit(manifest := json.loads(content["manifest.json"]))
    with zipfile.ZipFile(path, "w") as archive:
        for entry, data in (content | {"manifest.json": json.dumps(manifest)}).items():
            archive.writestr(entry, data)
    return load(path)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("smoothing", lambda _: 1e-3),
        ("flatness", lambda _: 1e3),
        ("fewest_residuals", lambda _: 1000),
        ("fewest_to_lead", lambda _: 50),
        ("margin", lambda _: -0.4),
        ("usual_share", lambda _: 0.0),
        ("cycles", lambda cycles: [[name, 1.1 * period] for name, period in cycles]),
    ],
)
def test_a_regressors_constants_come_from_its_file(name, change, tmp_path):
    X, y = surface(110)
    frame = pd.DataFrame({"x": X[:, 1], "when": pd.to_datetime(X[:, 0] + 2, unit="D")})
    model, new = quick("AutoELM").fit(frame[:100], y[:100], np.arange(1, 101) ** 2), frame[100:]
    before = answers(edited(model, tmp_path / "m.elm", name, lambda same: same), new)
    assert_allclose(before, answers(model, new), atol=1e-9)
    after = answers(edited(model, tmp_path / "m.elm", name, change), new)
    assert np.abs(after - before).max() > 1e-4


def test_the_link_the_blend_and_the_hold_on_trajectories_come_from_the_file(rough_model, tmp_path):
    path, labelled = tmp_path / "m.elm", classifier("ELM").fit(X, y > 0)
    flat = {"linear": 0.0, "logarithmic": 0.0, "offset": 1.0, "below": 0.0}
    model = edited(labelled, path, "links", lambda links: [[own, flat] for own, _ in links])
    assert_allclose(model.predict_proba(X), 0.5)
    assert np.mean((model.partial_fit(X, y > 0).predict_proba(X)[:, 1] > 0.7) == (y > 0)) > 0.8

    local, inputs, _ = rough_model
    model = edited(local, path, "n_blended", lambda _: 1)
    assert np.abs(model.predict(inputs[:50]) - local.predict(inputs[:50])).max() > 1e-4

    plant = NARX(regressor("ELM", n_hidden=5), 1, 1).fit(X[:, 0], y)
    plant = edited(plant, path, "n_held_out", lambda _: 0)
    held = edited(plant, path, "held_within", lambda _: -0.49)
    widths = [np.ptp(m.simulate_interval(X[:, 0], y[:1]), axis=0).mean() for m in (held, plant)]
    assert widths[0] < widths[1] / 2


@pytest.mark.parametrize(
    ("name", "change", "reason"),
    [
        ("activation", lambda _: 3, "features: activation: expected str"),
        ("tuning", lambda own: own | {"more": 1}, "expected penalty, jitter"),
        ("kept", lambda own: own | {"kind": "other"}, "expected moments or rows"),
    ],
)
def test_a_wrong_entry_is_named(name, change, reason, tmp_path):
    with pytest.raises(ValueError, match=f"damaged.*{reason}"):
        edited(regressor("ELM").fit(X, y), tmp_path / "m.elm", name, change)


def test_files_of_format_1_are_saved_again_in_todays_format(tmp_path):
    save(load(HERE / "release_1" / "auto.elm"), tmp_path / "m.elm")
    text = zipfile.ZipFile(tmp_path / "m.elm").read("manifest.json")
    assert json.loads(text)["format_version"] == FORMAT_VERSION and b'"record"' not in text


class PublicOnly(pickle.Unpickler):
    def find_class(self, module, name):
        if module.startswith("stable_elm"):
            assert name in stable_elm.__all__
            assert module == "stable_elm"
        return super().find_class(module, name)


@pytest.mark.parametrize(
    "fit",
    [
        *(lambda f=family: quick(f, encoder=TableEncoder()).fit(X, y) for family in FAMILIES),
        lambda: classifier("ELM").fit(X, y > 0).partial_fit(X[:1] + 0.1, [True]),
        lambda: HiddenLayer(5).fit(X),
        lambda: TableEncoder().fit(X),
        lambda: NARX(None, 1, 1).fit(X[:, 0], y),
    ],
)
def test_a_pickle_names_public_classes_alone(fit):
    def answer(model):
        if isinstance(model, NARX):
            return model.simulate(X[:, 0], y[:1])
        return (model.predict if hasattr(model, "predict") else model.transform)(X)

    model = fit()
    assert_array_equal(answer(PublicOnly(io.BytesIO(pickle.dumps(model))).load()), answer(model))


def test_a_pickle_of_a_later_format_is_refused_and_a_subclass_keeps_its_attributes():
    class Mine(stable_elm.ELMRegressor):
        pass

    model = Mine().fit(X, y)
    model.note = "mine"
    assert copy.deepcopy(model).note == "mine"
    state = model.__getstate__()
    state["_fitted"]["format_version"] += 1
    with pytest.raises(ValueError, match="later format"):
        Mine().__setstate__(state)
