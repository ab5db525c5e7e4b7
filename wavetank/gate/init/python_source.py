"""A Python file as a syntax tree: what it imports and what it defines."""

import ast
import warnings
from collections.abc import Iterator
from pathlib import Path

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef | ast.expr


class Module:
    def __init__(self, path: Path, content: bytes) -> None:
        self.path = path
        self.tree = _parse(content)
        self.imports = dict(self._imports())  # such as {"Service": "restate.Service"}
        self.definitions = dict(self._definitions())  # at the top level, by name

    @property
    def dotted_name(self) -> str:
        """From the root of the project, such as "src.shop.app"."""
        return ".".join(self.path.with_suffix("").parts).removesuffix(".__init__")

    def name_of(self, attribute: str) -> str:
        """The name by which wavetank loads the attribute."""
        nodes = ast.walk(self.tree)
        is_relative = any(isinstance(node, ast.ImportFrom) and node.level for node in nodes)
        if is_relative and not self.path.with_name("__init__.py").is_file():
            return f"{self.dotted_name}:{attribute}"  # as a file, it would have no package
        return f"{self.path.as_posix()}:{attribute}"

    def origin(self, node: ast.AST) -> str:
        """What a name stands for: "restate.Service" for `r.Service` after `import restate as r`."""
        if isinstance(node, ast.Name):
            return self.imports.get(node.id, node.id)
        if isinstance(node, ast.Attribute):
            return f"{self.origin(node.value)}.{node.attr}"
        return ""

    def calls(self, node: ast.AST) -> set[str]:
        """The origin of all that is called within the node."""
        return {self.origin(each.func) for each in ast.walk(node) if isinstance(each, ast.Call)}

    def imports_from(self, other: "Module") -> bool:
        """Any folder may be on the path, so "shop.app" is taken for "src.shop.app"."""
        for origin in self.imports.values():
            for module in origin, origin.rpartition(".")[0]:
                if f".{other.dotted_name}".endswith(f".{module}"):
                    return True
        return False

    def _imports(self) -> Iterator[tuple[str, str]]:
        for node in ast.walk(self.tree):
            if isinstance(node, ast.Import):
                for alias in node.names:
                    yield alias.asname or alias.name, alias.name
            elif isinstance(node, ast.ImportFrom):
                package = self.path.parts[: -node.level] if node.level else ()
                module = [*package, node.module] if node.module else package
                for alias in node.names:
                    yield alias.asname or alias.name, ".".join([*module, alias.name])

    def _definitions(self) -> Iterator[tuple[str, Definition]]:
        for node in self.tree.body:
            match node:
                case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                    yield node.name, node
                case ast.Assign(targets=[ast.Name(id=name), *_], value=value):
                    yield name, value
                case ast.AnnAssign(target=ast.Name(id=name), value=ast.expr() as value):
                    yield name, value


def parameters(function: ast.FunctionDef | ast.AsyncFunctionDef) -> list[str]:
    return [each.arg for each in [*function.args.posonlyargs, *function.args.args]]


def required_parameters(function: ast.FunctionDef | ast.AsyncFunctionDef) -> set[str]:
    positional, arguments = parameters(function), function.args
    required = set(positional[: len(positional) - len(arguments.defaults)])
    for keyword, default in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True):
        if default is None:
            required.add(keyword.arg)
    return required


def methods(node: ast.ClassDef) -> dict[str, ast.FunctionDef | ast.AsyncFunctionDef]:
    kinds = ast.FunctionDef, ast.AsyncFunctionDef
    return {each.name: each for each in node.body if isinstance(each, kinds)}


def _parse(content: bytes) -> ast.Module:
    """A file that is not Python, such as a template, defines nothing."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(content)
    except (SyntaxError, ValueError, RecursionError):
        return ast.Module([], [])
