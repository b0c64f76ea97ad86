import pytest
from click.testing import CliRunner
from hypothesis import settings
from threadpoolctl import threadpool_limits

import stable_elm._core.threads  # noqa: F401  (loads both BLAS libraries before they are limited)
from stable_elm.cli.main import main

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def one_thread():
    """The tests run in parallel processes. Those about threads set their own limit."""
    with threadpool_limits(1):
        yield


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Run a command in an empty folder, and check its exit status."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, fails=False, stdin=None):
        result = CliRunner().invoke(main, list(map(str, arguments)), stdin, catch_exceptions=False)
        assert bool(result.exit_code) == fails, result.output
        assert "Unexpected" not in result.stderr
        return result

    return run
