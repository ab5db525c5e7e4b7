"""What the code that wavetank can test looks like in Python. It is read, and never run."""

import ast
from collections.abc import Iterator, Mapping
from pathlib import Path

from wavetank.gate.init.candidate import STREAM_HEADER, Candidate, Kind
from wavetank.gate.init.python_source import (
    Definition,
    Module,
    methods,
    parameters,
    required_parameters,
)

_RESTATE_APPS = {"restate.app", "restate.endpoint.app"}
_RESTATE_SERVICES = {"Service", "VirtualObject", "Workflow"}
_FRAMEWORKS = {"FastAPI", "Starlette", "Litestar", "Quart"}
_ADAPTER_METHODS = {"reader": 4, "catch_up": 3, "writer": 4}  # and their parameters, with `self`

# The parameters that wavetank can fill when it calls a factory.
_GIVEN_TO_AN_OFFLOAD = {"files", "objects", "storage", "segment_size", "keep_segments"}
_GIVEN_TO_A_SERVER = {"files", "limits"}


def find(sources: Mapping[Path, bytes]) -> Iterator[Candidate]:
    modules = [Module(path, content) for path, content in sources.items()]
    for module in modules:
        kinds = {name: _kind_of(module, name, node) for name, node in module.definitions.items()}
        applications = _applications(module, modules)
        if applications and _serves_streams(_with_imports(module, modules)):
            kinds |= applications
        for name, kind in kinds.items():
            if kind and not name.startswith("_"):
                yield Candidate(kind, module.name_of(name))


def _kind_of(module: Module, name: str, node: Definition) -> Kind | None:
    if isinstance(node, ast.ClassDef):
        return _kind_of_class(module, node)
    if isinstance(node, ast.FunctionDef):
        return _kind_of_factory(module, node)
    if isinstance(node, ast.List | ast.Tuple):
        items = [module.definitions.get(module.origin(item)) for item in node.elts]
        if items and all(_is_an_agent(module, item) for item in items):
            return Kind.AGENTS
    if not isinstance(node, ast.Call):
        return None
    called = module.origin(node.func)
    if called == "wavetank.Handlers":
        return Kind.DECLARED_OFFLOAD
    if called in _RESTATE_APPS or _mounts_restate(module, name):
        return Kind.RESTATE_APP
    if _is_a_service(called):
        return Kind.OFFLOAD if _is_an_offload(module.tree, name) else Kind.RESTATE_SERVICE
    return Kind.AGENT if _is_an_agent(module, node) else None


def _kind_of_class(module: Module, node: ast.ClassDef) -> Kind | None:
    bases = {module.origin(base) for base in node.bases}
    if "wavetank.Workload" in bases:
        return Kind.WORKLOAD
    if "wavetank_impl.sessions.SessionServer" in bases:
        return Kind.RUNTIME
    for name, method in methods(node).items():
        names = parameters(method)
        if len(names) == _ADAPTER_METHODS.get(name) and names[1] == "target":
            return Kind.CLIENT
    return None


def _kind_of_factory(module: Module, function: ast.FunctionDef) -> Kind | None:
    if not _is_a_factory(function, _GIVEN_TO_AN_OFFLOAD):
        return None
    calls = module.calls(function)
    makes_a_service = any(map(_is_a_service, calls))
    variables = {node.id for node in ast.walk(function) if isinstance(node, ast.Name)}
    if makes_a_service and any(_is_an_offload(function, name) for name in variables):
        return Kind.OFFLOAD
    if calls & _RESTATE_APPS:
        return Kind.RESTATE_APP
    return Kind.RESTATE_SERVICE if makes_a_service else None


def _is_a_factory(function: ast.FunctionDef, given: set[str]) -> bool:
    returns = any(isinstance(node, ast.Return) and node.value for node in ast.walk(function))
    return returns and not function.decorator_list and required_parameters(function) <= given


def _is_a_service(called: str) -> bool:
    return called.startswith("restate.") and called.rpartition(".")[2] in _RESTATE_SERVICES


def _is_an_agent(module: Module, node: ast.AST | None) -> bool:
    return isinstance(node, ast.Call) and module.origin(node.func) == "wavetank_impl.sessions.Agent"


def _is_an_offload(scope: ast.AST, service: str) -> bool:
    """Whether `@service.handler()` is on an `append` and on a `history`."""
    handlers = set()
    for node in ast.walk(scope):
        if isinstance(node, ast.AsyncFunctionDef):
            decorators = map(ast.unparse, node.decorator_list)
            if any(each.startswith(f"{service}.handler(") for each in decorators):
                handlers.add(node.name)
    return {"append", "history"} <= handlers


def _mounts_restate(module: Module, name: str) -> bool:
    """As in `api.mount("/restate", restate.app(…))`."""
    for statement in module.tree.body:
        match statement:
            case ast.Expr(value=ast.Call(func=method)) if module.origin(method) == f"{name}.mount":
                if module.calls(statement) & _RESTATE_APPS:
                    return True
    return False


def _applications(module: Module, modules: list[Module]) -> dict[str, Kind | None]:
    """The ASGI applications of any protocol that the module defines, and their factories."""
    found: dict[str, Kind | None] = {}
    for name, node in module.definitions.items():
        if isinstance(node, ast.ClassDef):
            init = methods(node).get("__init__")
            needs = required_parameters(init) - {"self"} if init else set()
            if _is_asgi(node) and needs <= _GIVEN_TO_A_SERVER:  # a middleware needs an `app`
                found[name] = Kind.SERVER_CLASS
        elif isinstance(node, ast.FunctionDef):
            if _is_a_factory(node, _GIVEN_TO_A_SERVER) and _builds_asgi(module, node, modules):
                found[name] = Kind.SERVER
        elif _is_asgi(node) or (isinstance(node, ast.Call) and _builds_asgi(module, node, modules)):
            found[name] = Kind.SERVER
    return found


def _is_asgi(node: ast.AST | None) -> bool:
    if isinstance(node, ast.ClassDef):
        return _is_asgi(methods(node).get("__call__"))
    return isinstance(node, ast.AsyncFunctionDef) and parameters(node)[-2:] == ["receive", "send"]


def _builds_asgi(module: Module, node: ast.AST, modules: list[Module]) -> bool:
    if any(map(_is_asgi, ast.walk(node))):
        return True
    for called in module.calls(node):
        name = called.rpartition(".")[2]
        if name in _FRAMEWORKS or any(_is_asgi(each.definitions.get(name)) for each in modules):
            return True
    return False


def _with_imports(module: Module, modules: list[Module]) -> list[Module]:
    """The module, and all of the project that it imports, directly or not."""
    reached = [module]
    for importer in reached:  # it grows as it is walked
        reached += [each for each in modules if each not in reached and importer.imports_from(each)]
    return reached


def _serves_streams(modules: list[Module]) -> bool:
    """A web application that is a stream's client reads the header. Only a server sends it."""
    spellings = {STREAM_HEADER}
    for module in modules:
        for name, node in module.definitions.items():
            if _spelling(node) == STREAM_HEADER:
                spellings.add(name.lower())  # a constant that stands for it
    nodes = (node for module in modules for node in ast.walk(module.tree))
    return any(_spelling(key) in spellings for node in nodes for key in _keys_set_by(node))


def _keys_set_by(node: ast.AST) -> list[ast.expr | None]:
    """The `key` of `{key: value}`, `(key, value)` or `headers[key] = value`."""
    match node:
        case ast.Dict(keys=keys):
            return keys
        case ast.Tuple(elts=[key, value]) if not isinstance(value, ast.Constant):
            return [key]
        case ast.Subscript(slice=key, ctx=ast.Store()):
            return [key]
    return []


def _spelling(node: ast.AST | None) -> str:
    """A text or a variable's name, in lower case."""
    match node:
        case ast.Constant(value=bytes(data)):
            return data.decode("latin-1").lower()
        case ast.Constant(value=str(text)) | ast.Name(id=text) | ast.Attribute(attr=text):
            return text.lower()
    return ""
