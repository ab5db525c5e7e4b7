import textwrap
from pathlib import Path

import pytest

from tests.node.support import NODE_MODULES
from wavetank.testing.context import context


@pytest.fixture(autouse=True)
def results(tmp_path, monkeypatch):
    monkeypatch.setattr(context, "out", tmp_path / "results")
    monkeypatch.setattr(context, "seeds", None)


@pytest.fixture
def write(tmp_path):
    """Writes a file of a project that has the packages installed."""
    (tmp_path / "node_modules").symlink_to(NODE_MODULES)
    (tmp_path / "package.json").write_text("{}")

    def write_file(name, text) -> Path:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(textwrap.dedent(text).lstrip("\n"))
        return tmp_path / name

    return write_file
