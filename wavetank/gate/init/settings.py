"""Adding `[tool.wavetank]` at the end of pyproject.toml, so that the rest stays byte for byte."""

import json
import textwrap
import tomllib
from collections.abc import Mapping
from typing import Any

from wavetank.errors import BadInput
from wavetank.gate.project import FILE


def as_toml(table: Mapping[str, Any]) -> str:
    lines = ["[tool.wavetank]"]
    for key, value in table.items():
        # A JSON string, or a list of them, is also TOML.
        lines.append(f"{key} = {json.dumps(value, ensure_ascii=False, indent=4)}")
    return "\n".join(lines) + "\n"


def addition(table: Mapping[str, Any]) -> bytes:
    """What to append to the file, in the line endings that it has."""
    old = FILE.read_bytes().decode("utf-8-sig") if FILE.exists() else ""
    newline = "\r\n" if "\r\n" in old else "\n"
    added = as_toml(table)
    if old:
        added = ("\n" if old.endswith("\n") else "\n\n") + added
    added = added.replace("\n", newline)
    try:
        tomllib.loads(old + added)
        return added.encode()
    except ValueError as error:  # as where `tool` is an inline table, which nothing can extend
        settings = textwrap.indent(as_toml(table), " " * 5).rstrip()
        raise BadInput(
            f"{FILE} cannot take a table at its end: {error}. Add this by hand:\n\n{settings}"
        ) from None
