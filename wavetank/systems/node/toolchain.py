"""The user's `node` and esbuild, and running our own TypeScript tools with them."""

import os
import re
import shutil
import subprocess
import tempfile
from functools import cache, partial
from pathlib import Path

from wavetank.errors import BadInput
from wavetank.sim.ambient import outside_the_run
from wavetank.sim.shared_work import once_for_all_workers
from wavetank.sim.watchdog import waits_for_a_child

SOURCES = Path(__file__).with_name("js")
LEAST_VERSION = 22

_HOW_TO_GET_NODE = f"to install it: nvm install {LEAST_VERSION}, or see https://nodejs.org/download"
_ADD_COMMANDS = {"pnpm-lock.yaml": "pnpm add", "yarn.lock": "yarn add", "bun.lock": "bun add"}


def find_node() -> str:
    node = shutil.which("node")
    if node is None:
        raise BadInput(
            f"TypeScript and JavaScript need `node` {LEAST_VERSION} or later, and the path has "
            f"none; {_HOW_TO_GET_NODE}"
        )
    _check_version(node)
    return node


def project_of(file: Path) -> Path:
    """The nearest folder with a package.json, or else the file's own."""
    return next((each for each in file.parents if (each / "package.json").is_file()), file.parent)


def package_near(file: Path, name: str) -> Path | None:
    """The folder of the package that this file would import by that name."""
    folders = (each / "node_modules" / name for each in file.parents)
    return next((each for each in folders if each.is_dir()), None)


def how_to_install(file: Path, packages: str) -> str:
    return f"in {project_of(file)}, run: {_add_command(file)} {packages}"


def _add_command(file: Path) -> str:
    """The command of the package manager whose lock file is nearest."""
    for folder in file.parents:
        for lock_file, command in _ADD_COMMANDS.items():
            if (folder / lock_file).is_file():
                return command
    return "npm install"


def run_tool(name: str, entry: Path, *arguments: object) -> bytes:
    """What js/tools/NAME prints, given the user's file and the further arguments."""
    key = repr((name, entry, arguments, entry.stat().st_mtime_ns))
    return once_for_all_workers(key, partial(_run_tool, name, entry, arguments))


def _run_tool(name: str, entry: Path, arguments: tuple[object, ...]) -> bytes:
    node, esbuild = find_node(), package_near(entry, "esbuild")
    if esbuild is None:
        advice = how_to_install(entry, "-D esbuild")
        raise BadInput(f"{entry.name} must be bundled, and its project has no esbuild; {advice}")
    with outside_the_run(), tempfile.TemporaryDirectory(prefix="wavetank-") as folder:
        script = Path(folder, "tool.cjs")
        options = "--bundle", "--platform=node", "--tsconfig-raw={}", f"--outfile={script}"
        _output_of(esbuild / "bin" / "esbuild", SOURCES / "tools" / name, *options)
        return _output_of(node, script, entry, *arguments)


def environment() -> dict[str, str]:
    """The user's variables, without what would make Node differ from one machine to another."""
    variables = {name: value for name, value in os.environ.items() if name != "NODE_OPTIONS"}
    return variables | {"TZ": "UTC", "LC_ALL": "en_US.UTF-8"}


@cache
def _check_version(node: str) -> None:
    with outside_the_run():
        version = _output_of(node, "--version").decode().strip()
    major = re.match(r"v(\d+)\.", version)
    if major is None or int(major[1]) < LEAST_VERSION:
        raise BadInput(
            f"TypeScript and JavaScript need `node` {LEAST_VERSION} or later, and {node} is "
            f"{version}; {_HOW_TO_GET_NODE}"
        )


@waits_for_a_child
def _output_of(program: object, *arguments: object) -> bytes:
    try:
        ended = subprocess.run(
            [str(each) for each in (program, *arguments)],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            env=environment(),
            check=False,
        )
    except OSError as error:
        raise BadInput(f"{program} does not run: {error}") from None
    if ended.returncode:
        raise BadInput(f"{program} fails: {ended.stderr.decode(errors='replace').strip()[-800:]}")
    return ended.stdout
