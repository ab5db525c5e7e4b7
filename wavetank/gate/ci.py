"""JUnit XML and the Markdown summary."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

from wavetank.search.outcome import Campaign, ScenarioResult, Verdict
from wavetank.search.text import counted, printable, replay_command

_ELEMENTS = {"fail": "failure", "inconclusive": "error"}
_PUNCTUATION = re.compile(r"[!-/:-@\[-`{-~]")


def write(campaign: Campaign, folder: Path) -> None:
    junit(campaign).write(folder / "junit.xml", "utf-8", xml_declaration=True)
    (folder / "summary.md").write_text(text := markdown(campaign), encoding="utf-8")
    if step_summary := os.environ.get("GITHUB_STEP_SUMMARY"):
        with Path(step_summary).open("a", encoding="utf-8") as file:
            file.write(text)


def junit(campaign: Campaign) -> ElementTree.ElementTree:
    suite = ElementTree.Element("testsuite", name="wavetank")
    stories = {each.failure.headline: each.failure.render() for each in campaign.broken_pins}
    for group, name, verdict, message, story in _cases(campaign):
        case = ElementTree.SubElement(suite, "testcase", classname=group, name=printable(name))
        if verdict in _ELEMENTS:
            detail = ElementTree.SubElement(case, _ELEMENTS[verdict], message=printable(message))
            detail.text = printable(story or stories.get(message, message))
    suite.set("tests", str(len(suite)))
    for tag in _ELEMENTS.values():
        suite.set(f"{tag}s", str(len(suite.findall(f"*/{tag}"))))
    (root := ElementTree.Element("testsuites")).append(suite)
    ElementTree.indent(root)
    return ElementTree.ElementTree(root)


def markdown(campaign: Campaign) -> str:
    totals = campaign.to_json()
    shard = f" (shard {campaign.shard}; marks are judged in the merge)" if campaign.shard else ""
    lines = [
        f"## wavetank: {campaign.verdict}{shard}",
        f"\n{counted(totals['runs'], 'run')}, {totals['operations']:,} operations.\n",
    ]
    for found in campaign.found:
        if not found.expected:
            story = printable(f"{found.failure.render()}\n\n{replay_command(found)}")
            fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", story))])
            lines.append(f"{fence}text\n{story}\n{fence}\n")
    lines += ["| Verdict | What | Detail |", "| --- | --- | --- |"]
    for group, name, verdict, message, _ in sorted(_cases(campaign), key=lambda c: c[2] == "pass"):
        what = name if group == "scenario" else f"{group} {name}"
        lines.append(f"| {verdict} | {_as_text(what)} | {_as_text(message)} |")
    for waiver in campaign.waivers:
        lines.append(f"| waived | {_as_text(waiver['invariant'])} | {_as_text(waiver['reason'])} |")
    return "\n".join(lines) + "\n"


def _cases(campaign: Campaign) -> Iterator[tuple[str, str, Verdict, str, str]]:
    for check in campaign.checks:
        yield check.kind, check.name, check.verdict, check.detail, ""
    for result in campaign.results:
        found = [each for each in result.found if not each.expected]
        story = "\n\n".join(f"{each.failure.render()}\n\n{replay_command(each)}" for each in found)
        yield "scenario", result.scenario.name, result.verdict, _message(result), story
    if campaign.interrupted:
        yield "gate", "finished", "inconclusive", "it was interrupted", ""


def _message(result: ScenarioResult) -> str:
    parts = [f"{f.failure.invariant}: {f.failure.headline}" for f in result.found if not f.expected]
    parts += [f"expected a violation of {name}, and found none" for name in result.absent]
    unchecked = result.to_json()["not_checked"]
    clean = counted(result.runs, "run") + f"; not checked: {', '.join(unchecked)}" * bool(unchecked)
    return "; ".join(parts + result.doubts) or clean


def _as_text(text: str) -> str:
    """An entity is the one escape that every dialect of Markdown honours."""
    risky = printable(text).replace("\n", " ")
    return _PUNCTUATION.sub(lambda m: m[0] if m[0] in ",.-/;'\"" else f"&#{ord(m[0])};", risky)
