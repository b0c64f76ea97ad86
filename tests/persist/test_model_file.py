import io
import json
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import FAMILIES, classifier, regressor, surface

from stable_elm import HiddenLayer, TableEncoder, load, save

X, y = surface(80)


@pytest.fixture
def path(tmp_path):
    save(regressor("ELM", n_hidden=3).fit(X[:10], y[:10]), tmp_path / "m.elm")
    return tmp_path / "m.elm"


def rewrite(path, entry, change):
    with zipfile.ZipFile(path) as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    entries[entry] = change(entries[entry])
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in entries.items():
            archive.writestr(name, content)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_loaded_model_predicts_and_learns_as_the_original(family, path):
    labels = np.where(y > 0, "up", "down").astype(object)
    for model, target, method in (
        (regressor(family), y, "predict_interval"),
        (classifier(family), labels, "predict_proba"),
    ):
        save(model.fit(X[:60], target[:60]).partial_fit(X[60:70], target[60:70]), path)
        loaded = load(path)
        assert type(loaded) is type(model) and loaded.get_params() == model.get_params()
        assert_array_equal(loaded.predict(X), model.predict(X))
        assert_allclose(getattr(loaded, method)(X), getattr(model, method)(X), atol=1e-9)
        for each in (model, loaded):
            each.partial_fit(X[70:71], target[70:71])
        assert_allclose(loaded._state.mean(X), model._state.mean(X), atol=1e-9)
        assert_allclose(getattr(loaded, method)(X), getattr(model, method)(X), atol=0.1)


def test_pipelines_of_our_own_steps_are_saved_and_others_are_refused(path):
    pipeline = make_pipeline(TableEncoder(), HiddenLayer(5), regressor("StaELM")).fit(X, y)
    save(pipeline, path)
    with pytest.raises(TypeError, match="StandardScaler"):
        save(make_pipeline(StandardScaler(), regressor("ELM")).fit(X, y), path)
    with pytest.raises(ValueError, match="not fitted"):
        save(regressor("ELM"), path)
    assert_array_equal(load(path).predict(X), pipeline.predict(X))


@pytest.mark.parametrize("container", ["pandas", "polars"])
def test_set_output_survives_a_file(container, path):
    pipeline = make_pipeline(TableEncoder(), HiddenLayer(3)).set_output(transform=container)
    save(pipeline.fit(X), path)
    result = load(path).transform(X)
    assert type(result).__module__.startswith(container)
    assert list(result.columns) == ["hidden0", "hidden1", "hidden2"]


def test_labels_of_numpys_string_type_survive_a_file(path):
    labels = np.where(y > 0, "up", "down").astype(np.dtypes.StringDType())
    save(classifier("ELM").fit(X, labels), path)
    assert np.mean(load(path).predict(X) == labels) > 0.9


def test_truncation_and_any_flipped_bit_are_refused(path):
    whole = path.read_bytes()
    places = [*range(0, len(whole), 23), *range(len(whole) - 200, len(whole))]
    flipped = [whole[:at] + bytes([whole[at] ^ 1 << at % 8]) + whole[at + 1 :] for at in places]
    for content in (b"", whole[:-1], whole[:-71], whole[: len(whole) // 2], *flipped):
        path.write_bytes(content)
        with pytest.raises(ValueError, match=r"Cannot load .*damaged"):
            load(path)


def test_a_later_format_is_refused(path):
    rewrite(
        path, "manifest.json", lambda text: json.dumps(json.loads(text) | {"format_version": 99})
    )
    with pytest.raises(ValueError, match=r"later format version 99.*Upgrade"):
        load(path)


def npy(array=None, shape=None):
    stream = io.BytesIO()
    if shape:
        np.lib.format.write_array_header_1_0(
            stream, {"descr": "<f8", "fortran_order": False, "shape": shape}
        )
    else:
        np.save(stream, array, allow_pickle=True)
    return stream.getvalue()


@pytest.mark.parametrize(
    ("entry", "change", "reason"),
    [
        ("arrays/0.npy", lambda _: npy(np.array([print], dtype=object)), "objects"),
        ("arrays/0.npy", lambda _: npy(shape=(10**12,)), "size"),
        ("arrays/0.npy", lambda _: npy(np.zeros(7)), "do not fit"),
        ("arrays/0.npy", lambda _: npy(np.full(3, np.nan)), "NaN"),
        ("manifest.json", lambda text: text.replace(b"ELMRegressor", b"load"), "unknown entry"),
    ],
)
def test_contents_are_checked_before_use(path, entry, change, reason):
    rewrite(path, entry, change)
    with pytest.raises(ValueError, match=reason):
        load(path)


def test_an_interrupted_save_leaves_the_old_file_and_no_litter(path, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    before = path.read_bytes()
    monkeypatch.setattr(np.lib.format, "write_array", interrupt)
    with pytest.raises(KeyboardInterrupt):
        save(regressor("ELM").fit(X, y), path)
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]
