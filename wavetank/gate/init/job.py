"""The CI job that runs the gate. `make docs` makes `examples/ci` from the same templates."""

import json
import os
import re
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import jinja2

from wavetank.errors import BadInput
from wavetank.gate.init import installing
from wavetank.gate.project import folders_above

Service = Literal["github", "gitlab"]

GITLAB_FILE = Path(".gitlab-ci.yml")

_WORKFLOWS = Path(".github/workflows")
_PLAIN_YAML = re.compile(r"[a-z]+[ /][\w ./&-]*[\w.]")  # a simple command or path needs no quotes


class Job(NamedTuple):
    path: Path  # from the working directory
    text: str
    include: str | None = None  # what the user must add to the `include` of .gitlab-ci.yml


def repository() -> Path:
    """The root of the repository, as a relative path. With none, the working directory."""
    for folder in Path.cwd(), *folders_above():
        if (folder / ".git").exists():
            return Path(os.path.relpath(folder))
    return Path()


def service_in_use() -> Service:
    root = repository()
    if (root / GITLAB_FILE).exists():
        return "gitlab"
    if (root / _WORKFLOWS).exists():
        return "github"
    remotes = re.findall(r"url\s*=\s*(.*)", _text_of(root / ".git/config"))
    return "gitlab" if any("gitlab" in remote for remote in remotes) else "github"


def existing(service: Service) -> Path | None:
    """A CI file that runs this project's gate already, or that has the new one's name."""
    root, own = repository(), _own_file(service)
    if os.path.lexists(root / own):
        return root / own
    files = sorted((root / _WORKFLOWS).glob("*")) if service == "github" else [root / GITLAB_FILE]
    for file in files:
        text = _text_of(file)
        if re.search(r"^[^#\n]*\bwavetank gate\b", text, re.MULTILINE) and _folder() in text:
            return file
    return None


def plan(service: Service, source: str | None, needs_node: bool) -> Job:
    install = [installing.of_wavetank(source), *installing.of_python_code()]
    if needs_node:
        install.append(installing.of_node_code())
    folder = _folder()
    # Quotes do not keep a CI service from reading these as a variable or a pattern.
    if re.search(r"[$*?!\[]", folder) or not folder.isprintable():
        raise BadInput(f'a CI file cannot name the folder "{folder}"; rename it, or use --ci none')
    if source and "${{" in source:
        raise BadInput("--install-from cannot hold ${{, which GitHub would evaluate")
    python = f"{sys.version_info.major}.{sys.version_info.minor}"
    text = _render(service, install, python, not source, needs_node, folder)

    root, own = repository(), _own_file(service)
    if service == "github":
        return Job(root / own, text)
    if os.path.lexists(root / GITLAB_FILE):
        return Job(root / own, text, include=own.as_posix())
    return Job(root / GITLAB_FILE, text)


def example(service: Service) -> str:
    """The job of a Python package at the root of its repository."""
    install = [installing.of_wavetank(None), installing.OF_A_PACKAGE]
    return _render(service, install, "3.12", needs_source=True)


def _render(
    service: Service,
    install: Sequence[str],
    python: str,
    needs_source: bool,
    needs_node: bool = False,
    folder: str = "",
) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "templates"),
        variable_start_string="<<",  # GitHub has a use of its own for braces
        variable_end_string=">>",
        line_statement_prefix="%",
        keep_trailing_newline=True,
        undefined=jinja2.StrictUndefined,
    )
    templates.filters["yaml"] = _as_yaml
    templates.filters["shell"] = shlex.quote
    return templates.get_template(f"{service}.yml.jinja").render(
        name=_name(folder),
        install=install,
        python=python,
        needs_source=needs_source,
        needs_node=needs_node,
        folder=folder,
        results=Path(folder, "reports/latest").as_posix(),
    )


def _as_yaml(text: str) -> str:
    if _PLAIN_YAML.fullmatch(text):
        return text
    if text.isprintable():
        return "'" + text.replace("'", "''") + "'"
    return json.dumps(text)


def _folder() -> str:
    """The project's folder within the repository, or "" if it is the root."""
    return "/".join(Path.cwd().relative_to(repository().resolve()).parts)


def _name(folder: str) -> str:
    """Each project in a repository has a job of its own."""
    return "-".join(["wavetank", *re.findall(r"\w+", folder)])


def _own_file(service: Service) -> Path:
    parent = _WORKFLOWS if service == "github" else Path(".gitlab")
    return parent / f"{_name(_folder())}.yml"


def _text_of(file: Path) -> str:
    return file.read_text(encoding="utf-8", errors="replace") if file.is_file() else ""
