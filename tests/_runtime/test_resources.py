import threading
from types import SimpleNamespace

import joblib
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from stable_elm._runtime import memory_limits, threads
from stable_elm._runtime.threads import map_shares, own_threads


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


@pytest.mark.parametrize("limit", [1, 2])
def test_the_thread_limit_is_respected_and_restored_even_after_an_error(limit):
    with threadpool_limits(limit):
        assert map_shares(lambda share: blas_threads(), range(8)) == [{1}] * limit
        with pytest.raises(ZeroDivisionError):
            map_shares(lambda share: 1 / 0, range(8))
        assert blas_threads() == {limit}


def test_blas_gets_its_threads_back_when_a_later_fit_also_ends_later():
    has_begun, may_end = threading.Event(), threading.Event()

    def later_fit():
        with own_threads():
            has_begun.set()
            may_end.wait()

    with threadpool_limits(2):
        other = threading.Thread(target=later_fit)
        with own_threads():
            other.start()
            has_begun.wait()
        may_end.set()
        other.join()
        assert blas_threads() == {2}


@pytest.mark.parametrize(("limit", "n_shares"), [("", 4), ("3", 3)])
def test_cores_are_used_where_no_blas_is_seen(limit, n_shares, monkeypatch):
    monkeypatch.setattr(threads, "_blas", lambda: SimpleNamespace(lib_controllers=[]))
    monkeypatch.setattr(joblib, "cpu_count", lambda: 4)
    monkeypatch.setenv("OMP_NUM_THREADS", limit)
    monkeypatch.delenv("VECLIB_MAXIMUM_THREADS", raising=False)
    assert len(map_shares(len, range(8))) == n_shares


@pytest.mark.parametrize(
    ("line", "job", "limit_file", "in_use"),
    [
        ("0::/slurm/job_7/step_0", "slurm/job_7", "memory.max", "anon"),
        ("0::/", "", "memory.max", "anon"),
        ("4:cpu,memory:/job_7", "memory/job_7", "memory.limit_in_bytes", "total_rss"),
    ],
)
def test_the_limit_of_the_jobs_own_cgroup_holds(
    line, job, limit_file, in_use, tmp_path, monkeypatch
):
    (tmp_path / job / "step_0").mkdir(parents=True)
    (tmp_path / job / "step_0" / limit_file).write_text("max\n")
    (tmp_path / job / limit_file).write_text("50200000000\n")
    (tmp_path / job / "memory.stat").write_text(f"file 123\n{in_use} 50000000000\n")
    (tmp_path / "own").write_text(f"1:name=systemd:/\n{line}\n")
    monkeypatch.setattr(memory_limits, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(memory_limits, "_MOUNT", tmp_path)
    memory_limits.require_memory(1e8, "A task", "")
    with pytest.raises(MemoryError, match=r"0\.3 GB of memory, but 0\.2 GB is available"):
        memory_limits.require_memory(3e8, "A task", "")
