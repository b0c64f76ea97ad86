import pytest

from stable_elm import read_table


@pytest.fixture
def read(tmp_path):
    def from_content(content, **options):
        (tmp_path / "data").write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(tmp_path / "data", **options).to_pydict()

    return from_content
