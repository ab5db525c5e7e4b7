"""The commands with which a CI job installs wavetank and the project."""

import json
import shlex
import tomllib
from importlib import metadata
from pathlib import Path
from urllib.parse import unquote, urlsplit

from wavetank.gate.project import FILE, folders_above

SOURCE_VARIABLE = "WAVETANK_SOURCE"
OF_A_PACKAGE = "pip install -e ."  # editable, so that the gate tests the checkout and no copy

_BY_LOCK_FILE = {
    "package-lock.json": "npm ci",
    "pnpm-lock.yaml": "corepack enable && pnpm install --frozen-lockfile",
    "yarn.lock": "corepack enable && yarn install",
}


def own_source() -> str | None:
    """Where this wavetank was installed from, if a CI job can get it there too."""
    try:
        record = json.loads(metadata.distribution("wavetank").read_text("direct_url.json") or "{}")
    except metadata.PackageNotFoundError:
        return None
    url = urlsplit(record.get("url", ""))
    if url.scheme == "file":
        path = Path(unquote(url.path))
        is_in_project = path.is_relative_to(Path.cwd()) and path.exists()
        return f"./{path.relative_to(Path.cwd()).as_posix()}" if is_in_project else None
    if url.scheme != "https" or url.username or url.query:  # these may hold a secret
        return None
    source: str = record["url"]
    if checkout := record.get("vcs_info"):
        source = f"{checkout['vcs']}+{source}@{checkout['commit_id']}"
    if "subdirectory" in record:
        source += f"#subdirectory={record['subdirectory']}"
    return source


def of_wavetank(source: str | None) -> str:
    """Never by its name alone: wavetank is not on PyPI, where anyone could take that name."""
    if source:
        return f"pip install {shlex.quote(source)}"
    return f'pip install "${{{SOURCE_VARIABLE}:?set it to the URL or the path of wavetank}}"'


def of_python_code() -> list[str]:
    document = tomllib.loads(FILE.read_text(encoding="utf-8-sig")) if FILE.exists() else {}
    commands = []
    if Path("requirements.txt").is_file():
        commands.append("pip install -r requirements.txt")
    if "build-system" in document or Path("setup.py").is_file():
        commands.append(OF_A_PACKAGE)
    elif "project" in document and not commands:
        # It is no package, and pip cannot install the dependencies alone.
        commands.append(
            'pip install uv && uv pip install --python "$(which python)" -r ' + FILE.name
        )
    return commands


def of_node_code() -> str:
    for folder in Path(), *folders_above():  # a workspace has its lock file at the top
        for lock_file, command in _BY_LOCK_FILE.items():
            if (folder / lock_file).is_file():
                return command
    return "npm install"
