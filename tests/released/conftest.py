import shutil
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).parent


@pytest.fixture(autouse=True)
def project(tmp_path):
    """Fills the test's folder as the release left it: a user's files, and all that it wrote."""
    shutil.copytree(HERE / "project", tmp_path, dirs_exist_ok=True)
    subprocess.run(["tar", "-xzf", HERE / "written.tar.gz"], cwd=tmp_path, check=True)
    return tmp_path
