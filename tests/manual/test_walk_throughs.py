"""Each walk-through works as it is written: from a wheel, in an empty folder."""

import subprocess
from pathlib import Path

import pytest

from tests.manual.reader import CHECKOUT, blocks_of, fits, follow
from tests.node.support import NODE_MODULES

GUIDES = CHECKOUT / "docs/guides"
TYPESCRIPT = GUIDES / "restate-typescript.md"
PYTHON = sorted(set(GUIDES.glob("*.md")) - {TYPESCRIPT})


@pytest.mark.parametrize("page", PYTHON, ids=lambda page: page.stem)
def test_a_walk_through_works_as_written(page, installed, tmp_path):
    assert follow(page, tmp_path, installed) >= 2


@pytest.mark.peers
def test_the_one_for_typescript_does_too(installed, tmp_path):
    (tmp_path / "package.json").write_text("{}")
    (tmp_path / "node_modules").symlink_to(NODE_MODULES)
    assert follow(TYPESCRIPT, tmp_path, installed) >= 2


def test_they_import_the_wheel_and_nothing_of_the_checkout(installed, tmp_path):
    script = (
        "import importlib.util\n"
        "for name in 'wavetank', 'wavetank_model', 'wavetank_impl', 'wavetank_data':\n"
        "    print(*importlib.util.find_spec(name).submodule_search_locations, sep='\\n')"
    )
    found = subprocess.check_output(["python", "-c", script], cwd=tmp_path, env=installed)
    folders = [Path(line).resolve() for line in found.decode().splitlines()]
    home = Path(installed["PATH"].partition(":")[0]).parent.resolve()
    assert [folder.is_relative_to(home) for folder in folders] == [True] * 4
    assert not home.is_relative_to(CHECKOUT)


def test_the_failure_in_the_readme_is_one_that_a_walk_through_prints():
    [quoted] = [text for kind, text in blocks_of(CHECKOUT / "README.md") if kind == "text"]
    printed = [text for kind, text in blocks_of(GUIDES / "failures.md") if kind == "console"]
    assert any(quoted in text for text in printed)


@pytest.mark.parametrize(
    ("shown", "verdict"),
    [
        ("one\ntwo 2\nthree", True),
        ("one\n…", True),
        ("…\ntwo …\nthree", True),
        ("one\nthree", False),
        ("one\ntwo 2", False),
        ("one …\nthree", False),
        ("…\nthree\n…\none", False),
    ],
)
def test_only_an_ellipsis_may_leave_something_out(shown, verdict):
    assert fits(shown, "one\n\ntwo 2\nthree\n") == verdict
