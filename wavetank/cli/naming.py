"""Saying what a command is about to test, so that a pass is not taken for one of other code."""

from collections.abc import Sequence

from wavetank.search.scenario import Scenario


def what_is_tested(scenarios: Sequence[Scenario]) -> str:
    named: dict[str, None] = {}
    unnamed: dict[str, None] = {}
    for scenario in scenarios:
        document = scenario.document
        for role in scenario.workload.subjects:
            if role in document.subject:
                named[f"{role} {document.subject[role]}"] = None
            elif ":" in document.workload:  # a workload of the user's brings its own system
                named[f"the {role} of {document.workload}"] = None
            else:
                unnamed[role] = None
    reference = f"wavetank's reference implementation ({', '.join(unnamed)})"
    if not named:
        return f"No code is named, so this tests {reference}."
    if unnamed:
        return f"Testing {', '.join(named)}. Where no code is named, it is {reference}."
    return f"Testing {', '.join(named)}."
