"""Finding the gate's settings, `[tool.wavetank]` in pyproject.toml.

If they were missed, the gate would test other code, and pass. So a misspelt table, or one in a
folder above, is an error.
"""

import difflib
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from wavetank.errors import BadInput

FILE = Path("pyproject.toml")

_LIKENESS = 0.85  # "wavetnak" has 0.875, and "wavetank-ui" 0.84


def table() -> Any:
    """The table in the working directory, or an empty one if the project has none."""
    if (own := table_in(FILE)) is not None:
        return own
    for folder in folders_above():
        if table_in(folder / FILE) is not None:
            raise BadInput(
                f"{folder / FILE} has the settings of this project, so run this in {folder}; "
                f"or give this folder a {FILE} with a [tool.wavetank] of its own"
            )
    return {}


def folders_above() -> Iterator[Path]:
    """The parents of the working directory, as far as the root of the repository."""
    folder = Path.cwd()
    while not (folder / ".git").exists() and folder != folder.parent:
        folder = folder.parent
        yield folder


def table_in(path: Path) -> Any:
    """None if there is no such file, or it has no table."""
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        return None
    except RecursionError:
        raise BadInput(f"{path}: it is nested too deeply") from None
    except (OSError, ValueError) as error:
        raise BadInput(f"{path}: {error}") from None
    tools = document.get("tool", {})
    if not isinstance(tools, dict):
        raise BadInput(f"{path}: tool must be a table")
    if name := next(_near_misses(document), None):
        raise BadInput(f"{path}: [{name}] is not read; did you mean [tool.wavetank]?")
    return tools.get("wavetank")


def _near_misses(document: dict[str, Any]) -> Iterator[str]:
    for outer, inner in document.items():
        if _is_like(outer, "wavetank") or _is_like(outer, "tool.wavetank"):
            yield f'"{outer}"' if "." in outer else outer
        if not isinstance(inner, dict):
            continue
        for name in inner:
            path = f"{outer}.{name}"
            is_near = _is_like(name, "wavetank") and _is_like(path, "tool.wavetank")
            if is_near and path != "tool.wavetank":
                yield path


def _is_like(name: str, right: str) -> bool:
    return bool(difflib.get_close_matches(name.casefold(), [right], cutoff=_LIKENESS))
