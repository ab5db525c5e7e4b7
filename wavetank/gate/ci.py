"""JUnit XML and the Markdown summary."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from wavetank.search import coverage, reach
from wavetank.search.outcome import Campaign, Found, ScenarioResult, ScenarioVerdict
from wavetank.search.text import counted, printable, replay_command, subjects_in_words

_ELEMENTS = {"fail": "failure", "inconclusive": "error", "skipped": "skipped"}
_COUNTS = {"failure": "failures", "error": "errors", "skipped": "skipped"}
_PUNCTUATION = re.compile(r"[!-/:-@\[-`{-~]")


class _Case(NamedTuple):
    group: str
    name: str
    verdict: ScenarioVerdict
    message: str
    story: str = ""
    tested: str = ""  # the code, and what each check judged of it


def write(campaign: Campaign, folder: Path) -> None:
    junit(campaign).write(folder / "junit.xml", "utf-8", xml_declaration=True)
    (folder / "summary.md").write_text(text := markdown(campaign), encoding="utf-8")
    if step_summary := os.environ.get("GITHUB_STEP_SUMMARY"):
        with Path(step_summary).open("a", encoding="utf-8") as file:
            file.write(text)


def junit(campaign: Campaign) -> ElementTree.ElementTree:
    suite = ElementTree.Element("testsuite", name="wavetank")
    for each in _cases(campaign):
        name = printable(each.name)
        case = ElementTree.SubElement(suite, "testcase", classname=each.group, name=name)
        if tag := _ELEMENTS.get(each.verdict):
            detail = ElementTree.SubElement(case, tag, message=printable(each.message))
            detail.text = printable(each.story or each.message)
        if each.tested:
            ElementTree.SubElement(case, "system-out").text = printable(each.tested)
    suite.set("tests", str(len(suite)))
    for tag, attribute in _COUNTS.items():
        suite.set(attribute, str(len(suite.findall(f"*/{tag}"))))
    tested = f"Under test: {subjects_in_words(campaign.subjects)}"
    (root := ElementTree.Element("testsuites", name=printable(tested))).append(suite)
    ElementTree.indent(root)
    return ElementTree.ElementTree(root)


def markdown(campaign: Campaign) -> str:
    totals = campaign.to_json()
    shard = f" (shard {campaign.shard}; marks are judged in the merge)" if campaign.shard else ""
    counts = f"{counted(totals['runs'], 'run')}, {totals['operations']:,} operations"
    lines = [
        f"## wavetank: {campaign.verdict}{shard}",
        f"\n{counts}. Under test: {_as_text(subjects_in_words(campaign.subjects))}.\n",
    ]
    for found in campaign.found:
        if not found.expected:
            story = printable(_story(found))
            fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", story))])
            lines.append(f"{fence}text\n{story}\n{fence}\n")
    lines += ["| Verdict | What | Detail |", "| --- | --- | --- |"]
    for case in sorted(_cases(campaign), key=lambda case: case.verdict == "pass"):
        what = case.name if case.group == "scenario" else f"{case.group} {case.name}"
        lines.append(f"| {case.verdict} | {_as_text(what)} | {_as_text(case.message)} |")
    for waiver in campaign.waivers:
        lines.append(f"| waived | {_as_text(waiver['invariant'])} | {_as_text(waiver['reason'])} |")
    lines += ["", "| Workload | Invariant | Result | Unjudged cases |", "| --- | --- | --- | --- |"]
    for workload, invariants in coverage.of_all(totals["scenarios"]).items():
        for name, each in invariants.items():
            cells = workload, name, each.describe(), f"{sum(each.unjudged.values()):,}"
            lines.append(f"| {' | '.join(map(_as_text, cells))} |")
    if handlers := reach.of_all(totals["scenarios"]):
        lines += ["", "| Handler | Result |", "| --- | --- |"]
        for name, handler in handlers.items():
            lines.append(f"| {_as_text(name)} | {_as_text(reach.describe(handler))} |")
    return "\n".join(lines) + "\n"


def _cases(campaign: Campaign) -> Iterator[_Case]:
    stories = {each.failure.headline: each.failure.render() for each in campaign.broken_pins}
    for check in campaign.checks:
        story = stories.get(check.detail, "")
        yield _Case(check.kind, check.name, check.verdict, check.detail, story)
    yield from map(_case_of, campaign.results)
    if campaign.interrupted:
        yield _Case("gate", "finished", "inconclusive", "it was interrupted")
    elif all(result.verdict == "skipped" for result in campaign.results):
        yield _Case("gate", "finished", "inconclusive", "no scenario applies to this code")


def _case_of(result: ScenarioResult) -> _Case:
    found = [each for each in result.found if not each.expected]
    parts = [f"{each.failure.invariant}: {each.failure.headline}" for each in found]
    if result.verdict == "pass":
        parts.append(counted(result.runs, "run"))
    remarks = list(result.remarks())
    subjects = {role: [name] for role, name in result.scenario.subject_names.items()}
    tested = [f"Under test: {subjects_in_words(subjects)}", *coverage.lines(result.coverage)]
    tested += reach.lines(result.reach)
    return _Case(
        "scenario",
        result.scenario.name,
        result.verdict,
        "; ".join(parts + remarks),
        "\n\n".join(map(_story, found)),
        "\n".join(tested + remarks),
    )


def _story(found: Found) -> str:
    return f"{found.failure.render()}\n\n{replay_command(found)}"


def _as_text(text: str) -> str:
    """An entity is the one escape that every dialect of Markdown honours."""
    risky = printable(text).replace("\n", " ")
    return _PUNCTUATION.sub(lambda m: m[0] if m[0] in ",.-/;'\"" else f"&#{ord(m[0])};", risky)
