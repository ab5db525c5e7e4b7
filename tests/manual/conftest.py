import os
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.manual.reader import CHECKOUT


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    """The environment variables of a shell in which a wheel of the checkout is installed.

    The wheel has a virtual environment of its own. That borrows every other package from the
    environment that runs the tests, so that nothing is downloaded.
    """
    home = tmp_path_factory.mktemp("installed")
    venv.create(home, symlinks=True)
    python = home / "bin/python"
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("PYTHON", "PYTEST", "GITHUB_", "JUPYTER"))
    }
    environment["PATH"] = f"{python.parent}{os.pathsep}{environment['PATH']}"

    def run(*arguments, cwd):
        subprocess.run([sys.executable, "-m", *arguments], cwd=cwd, env=environment, check=True)

    run("hatchling", "build", "--target", "wheel", "--directory", home, cwd=CHECKOUT)
    [wheel] = home.glob("*.whl")
    run("pip", "--python", python, "install", "--no-index", "--no-deps", wheel, cwd=home)

    packages = Path(sysconfig.get_path("purelib", "venv", {"base": home}))
    for entry in Path(sysconfig.get_path("purelib")).iterdir():
        if "wavetank" not in entry.name and not (packages / entry.name).exists():
            (packages / entry.name).symlink_to(entry)
    (home / "share").symlink_to(Path(sys.prefix) / "share")  # Jupyter's kernel and templates
    (home / "bin/pytest").write_text(f'#!/bin/sh\nexec "{python}" -m pytest "$@"\n')
    (home / "bin/pytest").chmod(0o755)
    return environment
