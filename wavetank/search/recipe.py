"""What a result keeps of each scenario, so that any of its seeds can be run again."""

import hashlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec

from wavetank.search import locating
from wavetank.search.scenario import Scenario


class Recipe(msgspec.Struct, frozen=True):
    definition: dict[str, Any]  # the scenario, with the command line applied
    needs_pytest: bool = False  # some of its code has no name by which a worker could load it
    files: dict[str, str] = {}  # a hash of each file that it names, but not of what they import


def recipe_of(scenario: Scenario) -> Recipe:
    files = _hashes(Path.cwd(), locating.code_names(scenario))
    return Recipe(scenario.definition, not scenario.is_loaded_by_name(), files)


def changed_files(recipes: Iterable[Recipe], project: Path, names: Iterable[str]) -> list[str]:
    """The files of these names that are no longer as the recipes found them."""
    recorded = {file: digest for recipe in recipes for file, digest in recipe.files.items()}
    now = _hashes(project, names)
    return [file for file, digest in now.items() if recorded.get(file, digest) != digest]


def _hashes(folder: Path, names: Iterable[str]) -> dict[str, str]:
    files = [file for name in names for file in locating.files_of(folder, name)]
    return {file: hashlib.sha256((folder / file).read_bytes()).hexdigest()[:16] for file in files}
