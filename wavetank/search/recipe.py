"""What a result keeps of each scenario, so that any of its seeds can be run again."""

from typing import Any

import msgspec

from wavetank.search.scenario import Scenario


class Recipe(msgspec.Struct, frozen=True):
    definition: dict[str, Any]  # the scenario, with the command line applied
    needs_pytest: bool = False  # some of its code has no name by which a worker could load it


def recipe_of(scenario: Scenario) -> Recipe:
    return Recipe(scenario.definition, not scenario.is_loaded_by_name())
