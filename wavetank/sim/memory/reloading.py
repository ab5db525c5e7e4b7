"""Running modules of the project again, as each start of a real process does."""

import importlib
import importlib.abc
import importlib.machinery
import shutil
import sys
from collections.abc import Collection, Iterable
from functools import lru_cache
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from wavetank.sim.memory import imports
from wavetank.sim.memory.reach import is_a_module_of_the_project

_TELLS_NOTHING = (type(None), bool, int, float)


def can_run_again(module: ModuleType) -> bool:
    """A script or a module of tests cannot: it is what drives the run."""
    is_of_tests = "@pytest_ar" in vars(module) or module.__name__ == "__main__"
    loader = getattr(module.__spec__, "loader", None)
    return not is_of_tests and isinstance(loader, importlib.machinery.SourceFileLoader)


def homes_of(value: object) -> list[tuple[ModuleType, str]]:
    """The modules of the project that can run again, with the names that they have for it."""
    return [
        (module, name)
        for module in _modules_of_the_project()
        for name, each in vars(module).items()
        if each is value
    ]


def use_of(module: ModuleType) -> imports.Use:
    return imports.uses.get(str(vars(module).get("__file__"))) or imports.Use()


def with_imports(names: Iterable[str]) -> list[ModuleType]:
    """Those of these modules that can run again, and all of the project that they import."""
    project = {module.__name__: module for module in _modules_of_the_project()}
    found = [project[name] for name in dict.fromkeys(names) if name in project]
    for module in found:  # it grows
        packages = ["", *(f"{each}." for each in _with_packages(module.__name__))]
        # Any name of its code may be that of a module, from any package above it.
        wanted = [package + name for package in packages for name in _code_of(module).co_names]
        wanted += [each.__name__ for each in vars(module).values() if type(each) is ModuleType]
        for name in (each for whole in wanted for each in _with_packages(whole)):
            if name in project and project[name] not in found:
                found.append(project[name])
    return found


def with_dependents(
    changed: Collection[ModuleType], among: Collection[ModuleType]
) -> list[ModuleType]:
    """Returns the modules of `among` that changed, or hold something of one that did, in order."""
    found = list(changed)
    for module in found:  # it grows
        own = {id(module), *_made_by(module)}
        found += [
            each for each in among if each not in found and not own.isdisjoint(_made_by(each))
        ]
    return [module for module in among if module in found]


def copy_inputs(modules: Iterable[ModuleType]) -> None:
    """A file that an import only reads, such as its settings, must be there in a run too."""
    uses = [use_of(module) for module in modules]
    written = {path for use in uses for path in use.written}
    for use in uses:
        for path, original in use.looked_at.items():
            is_input = written.isdisjoint(map(str, (path, *Path(path).parents)))
            if is_input and original.is_file() and not Path(path).exists():
                Path(path).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(original, path)


def run_again(modules: list[ModuleType]) -> None:
    """Runs the modules again in place, so that a function which a test holds sees new globals.

    It begins with the first. Python's own imports then set the order, which may be a cycle.
    """
    finder = _Again({module.__name__: module for module in modules})
    for name, module in finder.modules.items():
        del sys.modules[name]
        _empty(module)
        package, _, attribute = name.rpartition(".")
        if getattr(sys.modules.get(package), attribute, None) is module:
            delattr(sys.modules[package], attribute)
    sys.meta_path.insert(0, finder)
    try:
        for name in finder.modules:
            importlib.import_module(name)
    finally:
        sys.meta_path.remove(finder)
        for name, module in finder.modules.items():
            sys.modules.pop(name, None)
            sys.modules[name] = module
            package, _, attribute = name.rpartition(".")
            if package in sys.modules:
                vars(sys.modules[package]).setdefault(attribute, module)


def _empty(module: ModuleType) -> None:
    """Deletes the module's globals, but for its imported modules and names like `__file__`.

    Otherwise code that makes a thing only if it is missing would find that of an earlier life.
    """
    for name, value in list(vars(module).items()):
        if not name.startswith("__") and type(value) is not ModuleType:
            del vars(module)[name]


class _Again(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def __init__(self, modules: dict[str, ModuleType]) -> None:
        self.modules = modules
        self._specs: dict[str, Any] = {name: each.__spec__ for name, each in modules.items()}

    def find_spec(self, name: str, *_: Any, **__: Any) -> importlib.machinery.ModuleSpec | None:
        return importlib.machinery.ModuleSpec(name, self) if name in self.modules else None

    def create_module(self, spec: importlib.machinery.ModuleSpec) -> ModuleType:
        return self.modules[spec.name]

    def exec_module(self, module: ModuleType) -> None:
        module.__spec__ = self._specs[module.__name__]
        exec(_code_of(module), vars(module))


@lru_cache(maxsize=256)
def _code_of(module: Any) -> CodeType:
    code: CodeType = module.__spec__.loader.get_code(module.__name__)
    return code


def _modules_of_the_project() -> list[ModuleType]:
    modules = filter(is_a_module_of_the_project, list(sys.modules.values()))
    return list(dict.fromkeys(filter(can_run_again, modules)))


def _with_packages(name: str) -> list[str]:
    """`a`, `a.b` and `a.b.c`, for the last."""
    parts = name.split(".")
    return [".".join(parts[:count]) for count in range(1, len(parts) + 1)]


def _made_by(module: ModuleType) -> list[int]:
    return [id(value) for name, value in vars(module).items() if _is_made_anew(name, value)]


def _is_made_anew(name: str, value: object) -> bool:
    """Whether it may be a module's own, and not one of a library's that any module can import."""
    if name.startswith("__") or type(value) in _TELLS_NOTHING:
        return False
    if isinstance(value, ModuleType):
        return is_a_module_of_the_project(value)
    library = sys.modules.get(str(getattr(value, "__module__", "")))
    is_a_library_s = library and getattr(library, name, None) is value
    return not is_a_library_s or is_a_module_of_the_project(library)
