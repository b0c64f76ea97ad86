"""Files, batches and warning filters survive other outputs, failures, threads and forks."""

import multiprocessing
import os
import pickle
import stat
import struct
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import quick, regressor, surface

from stable_elm import load, save, to_c, validate
from stable_elm._runtime.files import atomic_output
from stable_elm._runtime.locks import lock_of

X, y = surface(120)
FIT = "fit", "d.csv", "--model", "elm", "--set", "n_hidden=5", "--folds", 2


@pytest.fixture
def fitted(cli):
    pd.DataFrame(X, columns=list("abc")).assign(y=y).to_csv("d.csv", index=False)
    cli(*FIT, "-o", "m.elm")


@pytest.mark.parametrize(
    ("name", "content", "command"),
    [
        ("notes.txt", "Monday", (*FIT, "-o", "notes.txt")),
        ("index.html", "<p>Mine</p>", (*FIT, "--report", "index.html")),
        ("lab.csv", "a,y\n1,2\n", ("predict", "m.elm", "d.csv", "-o", "lab.csv")),
        ("p.csv", "prediction,checked\n1,2\n", ("predict", "m.elm", "d.csv", "-o", "p.csv")),
        ("pump.h", "int pump(void);", ("export", "m.elm", "-o", "pump.c")),
    ],
)
def test_an_output_replaces_only_its_own_kind(cli, fitted, name, content, command):
    Path(name).write_text(content)
    assert f"Refusing to replace {name}" in cli(*command, fails=True).stderr
    assert Path(name).read_text() == content
    Path(name).unlink()
    cli(*command)
    cli(*command)


def test_an_interrupted_command_changes_no_file(cli, fitted, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    before = {path: path.read_bytes() for path in Path().iterdir()}
    monkeypatch.setattr("stable_elm.report.model_page.write_model_page", interrupt)
    cli(*FIT, "--seed", 1, "-o", "m.elm", "--report", "r.html", fails=True)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_draft_is_as_private_as_its_file(tmp_path):
    save(regressor("ELM").fit(X, y), path := tmp_path / "m.elm")
    path.chmod(0o600)
    with atomic_output(path, "model"):
        assert [stat.S_IMODE(each.stat().st_mode) for each in tmp_path.iterdir()] == [0o600] * 2


def test_a_failed_c_export_leaves_both_files(tmp_path):
    to_c(regressor("ELM", n_hidden=3).fit(X, y), tmp_path / "m.c")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    (tmp_path / "m.c").chmod(0o444)
    with pytest.raises(PermissionError):
        to_c(regressor("ELM", n_hidden=3).fit(X[:, :2], y), tmp_path / "m.c")
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_threads_lose_no_batch_and_leave_the_filters_alone():
    shared, alone = (regressor("ELM", alpha=1.0).fit(X[:40], y[:40]) for _ in range(2))
    filters = list(warnings.filters)

    def work(rows):
        shared.partial_fit(X[rows].tolist(), y[rows])
        validate(regressor("ELM", n_hidden=3), X[:20].tolist(), y[:20], n_folds=2)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, np.split(np.arange(40, 120), 16)))
    assert_allclose(shared.predict(X), alone.partial_fit(X[40:], y[40:]).predict(X), atol=1e-8)
    assert warnings.filters == filters


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_a_forked_process_finds_every_lock_free():
    model, is_held, may_end = regressor("ELM").fit(X, y), threading.Event(), threading.Event()

    def hold():
        with lock_of(model):
            is_held.set()
            may_end.wait()

    threading.Thread(target=hold).start()
    is_held.wait()
    child = multiprocessing.get_context("fork").Process(target=model.partial_fit, args=(X, y))
    child.start()
    may_end.set()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


def test_size_is_linear_in_the_targets():
    rng = np.random.default_rng(0)
    models = (regressor("ELM", n_hidden=10).fit(X, rng.normal(size=(120, t))) for t in (200, 800))
    small, large = (len(pickle.dumps(model)) for model in models)
    assert large < 4.1 * small


@pytest.mark.parametrize(
    ("family", "options", "n_kept"),
    [
        ("ELM", {}, 0),
        ("StaELM", {"n_hidden": 6}, 0),
        ("HNBKM", {"solver": "low_rank", "max_rank": 20}, 20),
    ],
)
@pytest.mark.filterwarnings("ignore::stable_elm.ModelWarning")
def test_a_file_holds_only_the_rows_that_predictions_need(family, options, n_kept, tmp_path):
    model = quick(family, **options).fit(X[:80], y[:80]).partial_fit(X[80:], y[80:])
    save(model, tmp_path / "m.elm")
    for content in ((tmp_path / "m.elm").read_bytes(), pickle.dumps(model)):
        assert sum(row.tobytes() in content for row in X) == n_kept
        assert not any(target.tobytes() in content for target in y)
    assert_allclose(load(tmp_path / "m.elm").predict_interval(X), model.predict_interval(X))


def test_a_name_may_fill_the_file_systems_limit_in_bytes(tmp_path):
    save(regressor("ELM", n_hidden=5).fit(X, y), path := tmp_path / ("模" * 83 + ".elm"))
    assert load(path).n_hidden == 5


def test_saving_again_keeps_an_access_list(tmp_path):
    save(model := regressor("ELM").fit(X, y), path := tmp_path / "m.elm")
    # Its entries are the owner, user 77, the group, the mask and the others.
    entries = [(1, 6, -1), (2, 4, 77), (4, 0, -1), (16, 4, -1), (32, 0, -1)]
    rights = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    try:
        os.setxattr(path, "system.posix_acl_access", rights)
    except (AttributeError, OSError):
        pytest.skip("This disk has no access lists.")
    save(model, path)
    assert os.getxattr(path, "system.posix_acl_access") == rights


def test_a_disk_without_rights_can_be_saved_to_again(tmp_path, monkeypatch):
    def refuse(*_, **__):
        raise PermissionError(1, "Operation not permitted")

    monkeypatch.setattr(Path, "chmod", refuse)
    for n_hidden in (3, 4):
        save(regressor("ELM", n_hidden=n_hidden).fit(X, y), tmp_path / "m.elm")
    assert load(tmp_path / "m.elm").n_hidden == 4
