import pytest

from support.command import EXAMPLE, write


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """Each test runs in a folder of its own, which holds the example as model.esq."""
    monkeypatch.chdir(tmp_path)
    write("model.esq", EXAMPLE)
    return tmp_path
