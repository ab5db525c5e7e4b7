"""What to change so that an inconclusive result proves something.

A result is inconclusive because of its *doubts*, such as a fault that never struck. Each doubt
names a remedy, and this module has the words for each. Backticks in them enclose code.
"""

from typing import NamedTuple

from wavetank.search import reach
from wavetank.search.record import Record, Remedy, ScenarioRecord

_MORE_SEEDS = 4  # the advice is to run this many times as many
_REMEDIES: dict[Remedy, str] = {
    "more-time": "Allow more time, with a longer `--time`.",
    "run-again": "Run it again, and let it finish.",
    "determinism": "Make the code repeat itself. Look for what a run does not control, such as "
    "data that an earlier run left behind, or native code that reads a clock.",
    "remove-cause": "Remove the cause that each message names. Those runs could not be judged.",
    "move-cue": "Change `at` in the scenario's `script` to a call that this code makes.",
    "serve-calls": "Find out why these calls always fail. A call that is refused tests little.",
    "drop-fault": "Take these faults out of the scenario, or give the code what they need.",
    "expose": "List what these checks need to see in the system's `exposes`.",
    "as-said": "Deal with what each message says.",
}


class Change(NamedTuple):
    advice: str
    doubts: list[tuple[str, str]]  # each as its scenario, or "" if it has none, and its message


def changes(record: Record) -> list[Change]:
    """One entry for each distinct piece of advice, with all the doubts that it would remove."""
    by_advice: dict[str, list[tuple[str, str]]] = {}

    def add(advice: str, scenario: str, doubt: str) -> None:
        by_advice.setdefault(advice, []).append((scenario, doubt))

    if record.interrupted:
        add(_REMEDIES["run-again"], "", "the command was interrupted")
    for scenario in record.scenarios:
        for doubt, remedy in _doubts_of(scenario):
            add(_advice(record, scenario, remedy), scenario.scenario, doubt)
    for check in record.checks:
        if check.verdict == "inconclusive":
            advice = (
                f"Get each {check.kind} to give a verdict. Its message says what is in the way."
            )
            add(advice, "", f"{check.kind} {check.name}: {check.detail}")
    if not record.scenarios and not record.interrupted:
        add("Use more seeds, or fewer shards.", "", "no scenario had a run")
    if all(scenario.verdict == "skipped" for scenario in record.scenarios):
        for scenario in record.scenarios:
            why = "; ".join(scenario.omissions)
            add("Choose a scenario that applies to this code.", scenario.scenario, why)
    return [Change(*each) for each in by_advice.items()]


def _doubts_of(scenario: ScenarioRecord) -> list[tuple[str, Remedy]]:
    """Pairs each doubt with its remedy.

    A doubt that only adds to the one before it, such as "stopped after 5 runs", shares its remedy.
    """
    doubts: list[tuple[str, Remedy]] = []
    for index, doubt in enumerate(scenario.doubts):
        remedy = scenario.remedies[index] if index < len(scenario.remedies) else "as-said"
        if remedy == "as-above":
            remedy = doubts[-1][1] if doubts else "as-said"
        doubts.append((doubt, remedy))
    return doubts


def _advice(record: Record, scenario: ScenarioRecord, remedy: Remedy) -> str:
    if remedy == "serve-calls" and reach.needs_examples(scenario.handlers):
        return reach.ADVICE
    if remedy != "more-seeds":
        return _REMEDIES[remedy]
    command = record.provenance.command if record.provenance else ""
    if record.exploration:
        return "Widen the bound, with `--faults` or `--delays`."
    if scenario.is_live or " --time" in command:
        return "Allow more runs, with a longer `--time`, and more `--seeds` if you set them."
    short = [each for each in record.scenarios if "more-seeds" in each.remedies]
    seeds = max(max(each.definition.seeds, _MORE_SEEDS * each.runs) for each in short)
    option = "--wavetank-seeds" if command.startswith("pytest") else "--seeds"
    return (
        f"Run more seeds, such as `{option} {seeds}`. If that does not help, raise the rates of "
        "the faults, or change the scenario's settings."
    )
