"""Finding the code under test by name."""

import functools
import importlib
import importlib.util
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from wavetank.errors import BadInput, unknown
from wavetank.sim import blame
from wavetank.sim.ambient import patched
from wavetank.sim.memory import imports
from wavetank.systems.node.program import names_a_program, program_at


def load_subject(name: str, built_in: Mapping[str, Any], role: str) -> Any:
    """A built-in name, `module:attribute`, `file.py:attribute`, `file.ts` or `file.ts:export`."""
    if name in built_in:
        return built_in[name]
    if names_a_program(name):
        return program_at(name)
    source, _, attribute = name.rpartition(":")
    if not source.strip() or not attribute.strip():
        forms = "module:attribute, file.py:attribute or file.ts"
        raise BadInput(f"{unknown(role, name, built_in)}, {forms}")
    try:
        with patched(), imports.watched():
            module = _load_file(Path(source).resolve()) if source.endswith(".py") else _load(source)
    except Exception as error:
        raise BadInput(f"cannot load {source}: {type(error).__name__}: {error}") from None
    if not hasattr(module, attribute):
        public = (each for each in vars(module) if not each.startswith("_"))
        raise BadInput(f"{source}: {unknown('attribute', attribute, public)}")
    return getattr(module, attribute)


def _load(module: str) -> Any:
    _make_importable(Path.cwd())
    if package := importlib.util.find_spec(module.partition(".")[0]):
        folders = [f"{each}{os.sep}" for each in package.submodule_search_locations or ()]
        blame.named.update(folders or [str(package.origin)])
    return importlib.import_module(module)


@functools.cache
def _load_file(path: Path) -> Any:
    for module in list(sys.modules.values()):  # such as the test that is running
        if getattr(module, "__file__", None) == str(path):
            return module
    # A file may be run as a script, as part of its package, or from the root of its project.
    root = path.parent
    packages: list[str] = []
    while (root / "__init__.py").is_file() and root.name.isidentifier():
        packages.insert(0, root.name)
        root = root.parent
    for folder in path.parent, root, Path.cwd():
        _make_importable(folder)
    name = ".".join([*packages, f"wavetank_subject_{path.stem}"])
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None
    assert spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _make_importable(directory: Path) -> None:
    if str(directory) not in sys.path:
        sys.path.append(str(directory))
