"""From what was found or named, to settings with which the gate is known to start."""

import shlex
from collections.abc import Sequence
from typing import Any

from wavetank.errors import BadInput
from wavetank.gate.config import Config
from wavetank.gate.init.candidate import Candidate, Kind
from wavetank.search.catalog import choose
from wavetank.search.scenario import Scenario
from wavetank.search.source import Source

_NOTHING_FOUND = """\
found no code to test in this folder, and wrote nothing. Tests, hidden folders and installed
packages are not searched. Run this at the root of your project, or name the code:

     wavetank init --handlers app.py:app         a Restate application or an offload; or app.ts
     wavetank init --server server.py:app        a Durable Streams server; or server.ts
     wavetank init --client adapter.py:Adapter   an adapter for a stream client; or adapter.ts
     wavetank init --app agents.py:agent         an agent
     wavetank init workload.py:MyWorkload        a workload of your own, or a scenario file"""


def from_candidates(found: Sequence[Candidate]) -> dict[str, Any]:
    """The table that names them all. The gate takes one subject in each role."""
    if not found:
        raise BadInput(_NOTHING_FOUND)
    table: dict[str, Any] = {}
    for each in found:
        if each.kind.key == "scenarios":
            table.setdefault("scenarios", []).append(each.name)
        else:
            table.setdefault(each.kind.key, each.name)
    rivals = [each for each in found if each.kind.key != "scenarios"]
    rivals = [each for each in rivals if each.name != table[each.kind.key]]
    if rivals:
        raise BadInput(_how_to_choose(rivals, table))
    return table


def tried(table: dict[str, Any]) -> tuple[dict[str, Any], list[Scenario]]:
    """Loads the code in a worker. Returns the table to write, and the scenarios that it gives."""
    try:
        return _tried(table)
    except BadInput as error:
        raise BadInput(
            f"{error}\nThe gate could not start with that, so nothing was written. Install what "
            "the code needs, or name other code: see wavetank init --help."
        ) from None


def _tried(table: dict[str, Any]) -> tuple[dict[str, Any], list[Scenario]]:
    config, source = Config(**table), Source()
    if config.scenarios and config.subjects:
        # A list of scenarios replaces the built-in ones, which the named code needs as well.
        built_in = [scenario.name for scenario in choose([], config.subjects)]
        table = table | {"scenarios": list(dict.fromkeys(built_in + config.scenarios))}
    scenarios = Config(**table).simulated([])
    source.load(scenarios)
    # Only a server is started, to refuse one of another protocol. Other code may first need
    # settings, such as the answers of an outside host, which go in the table that this writes.
    served = [each for each in scenarios if "server" in each.document.subject]
    if served:
        source.survey(served[0])
    return table, scenarios


def _how_to_choose(rivals: Sequence[Candidate], first_choice: dict[str, Any]) -> str:
    options = ", ".join(dict.fromkeys(f"--{each.kind.key}" for each in rivals))
    command = ["wavetank", "init", *first_choice.get("scenarios", [])]
    for key, name in first_choice.items():
        if key != "scenarios":
            command += f"--{key}", name
    message = (
        f"there are several candidates for {options}, and the gate takes one. Nothing was written. "
        "Name your choice, such as:\n\n"
        f"     {shlex.join(command)}"
    )
    if any(each.kind == Kind.RESTATE_SERVICE for each in rivals):
        message += "\n\nTo test several services together, name the application that serves them."
    elif any(each.kind == Kind.AGENT for each in rivals):
        message += "\n\nTo test several agents together, put them in a list, and name that."
    return message
