"""What the gate writes for a CI service: JUnit XML, and a summary in Markdown."""

import math
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

from wavetank.gate.fitting import Block, fitted
from wavetank.search import advice, coverage, problems, reach
from wavetank.search.found import Found
from wavetank.search.outcome import Campaign
from wavetank.search.record import Record, ScenarioVerdict
from wavetank.search.scenario_result import ScenarioResult
from wavetank.search.text import command_in_folder, counted, printable, subjects_in_words

_ELEMENTS = {"fail": "failure", "inconclusive": "error", "skipped": "skipped"}
_COUNTS = {"failure": "failures", "error": "errors", "skipped": "skipped"}
_PUNCTUATION = re.compile(r"[!-/:-@\[-`{-~]")
_STEP_SUMMARY_BYTES = 1024 * 1024  # GitHub drops a larger one whole


class _Case(NamedTuple):
    group: str
    name: str
    verdict: ScenarioVerdict
    message: str
    story: str = ""
    tested: str = ""  # the code, and what each check judged of it


def write(campaign: Campaign, folder: Path) -> None:
    junit(campaign).write(folder / "junit.xml", "utf-8", xml_declaration=True)
    (folder / "summary.md").write_text(markdown(campaign), encoding="utf-8")
    if step_summary := os.environ.get("GITHUB_STEP_SUMMARY"):
        with Path(step_summary).open("ab") as file:
            # The limit is on the file, to which the same step may have written before.
            file.write(markdown(campaign, _STEP_SUMMARY_BYTES - file.tell()).encode())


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
    tested = f"Under test: {subjects_in_words(Record.of(campaign.to_json()).tested)}"
    root = ElementTree.Element("testsuites", name=printable(tested))
    root.append(suite)
    ElementTree.indent(root)
    return ElementTree.ElementTree(root)


def markdown(campaign: Campaign, max_bytes: float = math.inf) -> str:
    totals = campaign.to_json()
    shard = f" (shard {campaign.shard}; marks are judged in the merge)" if campaign.shard else ""
    counts = f"{counted(totals['runs'], 'run')}, {totals['operations']:,} operations"
    heading = f"## wavetank: {campaign.verdict}{shard}\n\n"
    record = Record.of(totals)
    facts = f"{counts}. Under test: {_as_text(subjects_in_words(record.tested))}.{_made(record)}"
    blocks = [Block(f"{facts}\n\n", []), *_problems(campaign, record), *_changes(record)]
    return fitted(heading, [*blocks, *_tables(campaign, totals["scenarios"])], max_bytes)


def _made(record: Record) -> str:
    made = record.provenance
    if not made:
        return ""
    commit = f" at commit {_as_text(made.commit[:12])}" if made.commit else ""
    changed = ", with uncommitted changes" if made.uncommitted else ""
    return f" Run on {made.date}{commit}{changed}. Fresh seeds start at {made.seed}."


def _problems(campaign: Campaign, record: Record) -> Iterator[Block]:
    """The list of problems, and then for each its shortest story and its other sightings."""
    distinct = problems.problems_of(record)
    if not distinct:
        return
    items = [f"{each.number}. {_described(each)}\n" for each in distinct]
    yield Block(f"### {problems.heading(distinct)}\n\n", items, "\n")
    by_file = {str(found.file): found for found in campaign.found}
    for problem in distinct:
        story = [_story(by_file[problem.lead.file])]
        for other in problem.sightings[1:]:
            seen = f"Also in {other.place}, {counted(other.runs, 'run')}: {other.headline}"
            story.append(f"{seen}\n{_replay(by_file[other.file])}")
        yield _fenced(f"#### Problem {problem.number}\n\n", "\n\n".join(story))


def _described(problem: problems.Problem) -> str:
    lead = problem.lead
    harm = f"**{problem.harm}**: " if problem.harm else ""
    cause = f" Cause: {_as_text(lead.cause)}." if lead.cause else ""
    return f"{harm}{_as_text(lead.headline)}{cause} Seen in {_as_text(problem.extent)}."


def _changes(record: Record) -> Iterator[Block]:
    """The advice for an inconclusive result. The table after it has the doubts themselves."""
    if record.verdict == "inconclusive":
        items = [f"- {_as_text(each.advice.replace('`', ''))}\n" for each in advice.changes(record)]
        yield Block("### What to change\n\n", items, "\n")


def _fenced(title: str, story: str) -> Block:
    story = printable(story)
    longest = max(map(len, re.findall("`+", story)), default=0)
    fence = "`" * max(3, longest + 1)  # so that no backticks in the story can close it
    lines = [f"{line}\n" for line in story.split("\n")]
    return Block(f"{title}{fence}text\n", lines, f"{fence}\n\n")


def _tables(campaign: Campaign, scenarios: list[dict[str, Any]]) -> Iterator[Block]:
    rows: list[tuple[str, ...]] = []
    for case in sorted(_cases(campaign), key=lambda case: case.verdict == "pass"):
        what = case.name if case.group == "scenario" else f"{case.group} {case.name}"
        rows.append((case.verdict, what, case.message))
    rows += [("waived", waiver["invariant"], waiver["reason"]) for waiver in campaign.waivers]
    yield _table(("Verdict", "What", "Detail"), rows)
    rows = [
        (workload, name, each.describe(), f"{sum(each.unjudged.values()):,}")
        for workload, invariants in coverage.of_all(scenarios).items()
        for name, each in invariants.items()
    ]
    yield _table(("Workload", "Invariant", "Result", "Unjudged cases"), rows)
    if handlers := reach.of_all(scenarios):
        rows = [(name, reach.describe(handler)) for name, handler in handlers.items()]
        yield _table(("Handler", "Result"), rows)


def _table(titles: tuple[str, ...], rows: list[tuple[str, ...]]) -> Block:
    head, *lines = (f"| {' | '.join(map(_as_text, cells))} |\n" for cells in [titles, *rows])
    return Block(head + "| --- " * len(titles) + "|\n", lines, "\n")


def _cases(campaign: Campaign) -> Iterator[_Case]:
    stories = {each.pin: _story(each) for each in campaign.broken_pins}
    for check in campaign.checks:
        story = stories.get(check.name, "")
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
    return (
        f"{found.failure.render()}\n\nIn the result folder, wherever it is now:\n{_replay(found)}"
    )


def _replay(found: Found) -> str:
    verb = "see again" if found.failure.requests else "replay"
    command = command_in_folder(found.failure, found.in_folder.as_posix())
    return f"{verb}: {command}"


def _as_text(text: str) -> str:
    """Escapes text for Markdown, with entities, which every dialect honours."""
    line = printable(text).replace("\n", " ")
    return _PUNCTUATION.sub(_escaped, line)


def _escaped(match: re.Match[str]) -> str:
    is_harmless = match[0] in ",.-/;'\""
    return match[0] if is_harmless else f"&#{ord(match[0])};"
