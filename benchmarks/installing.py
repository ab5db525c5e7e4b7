"""The other programs that a benchmark runs beside ours. Each is installed into `.peers` once."""

import subprocess
import sys
import venv
from pathlib import Path

RELEASE = "f961796"
ROOT = Path(__file__).parents[1]

_PEERS = ("seedloop==0.4.1", "simloop==0.2.2", "detangle==0.1.0")
# What the kernel imports, so that it can run from the checkout.
_KERNEL_NEEDS = ("anyio", "greenlet", "httpx", "msgspec", "simpy", "time-machine")


def python_of_the_release() -> Path:
    folder = ROOT / ".peers" / RELEASE
    python = folder / "bin/python"
    if not (folder / "bin/wavetank").exists():
        venv.create(folder, with_pip=True)
        source = folder / "source.tar"
        subprocess.run(["git", "archive", "--output", source, RELEASE], cwd=ROOT, check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", source], check=True)
    return python


def python_with_the_peers() -> Path:
    """The peers need Python 3.12. Under an older one, micromamba gets that from conda-forge."""
    folder = ROOT / ".peers/simulators"
    python = folder / "bin/python"
    if not python.exists():
        if sys.version_info >= (3, 12):
            venv.create(folder, with_pip=True)
        else:
            create = ["micromamba", "create", "--quiet", "--yes", "--prefix", str(folder)]
            subprocess.run([*create, "--channel", "conda-forge", "python=3.12", "pip"], check=True)
    subprocess.run([python, "-m", "pip", "install", "--quiet", *_PEERS, *_KERNEL_NEEDS], check=True)
    return python
