"""Each problem with its story, its diagram and its replay command."""

from typing import NamedTuple

from markupsafe import Markup

from wavetank.protocols.stock import WORKLOADS
from wavetank.protocols.underway import HARNESS
from wavetank.report.diagram import diagram_html
from wavetank.report.markup import Html
from wavetank.report.page import rules
from wavetank.report.page.rendering import render
from wavetank.report.result import Result
from wavetank.search.failure import Failure
from wavetank.search.problems import problems_of
from wavetank.search.record import Sighting
from wavetank.search.text import command_in_folder

_PARTIES = {
    HARNESS: "is wavetank's own client, which sets the stage and looks at the result",
    "restate": "is the Restate server, which keeps the state",
    "endpoint": "is the process that runs the handlers",
    "operator": "is a person who acts on the system by hand",
}


class Told(NamedTuple):
    """A failure, with all that the page says of it."""

    failure: Failure
    command: str
    rule: str
    source: str

    @classmethod
    def of(cls, result: Result, sighting: Sighting) -> "Told":
        failure = result.failure_of(sighting)
        rule, source = failure.rule, failure.source
        if not source:  # its file is of an earlier release
            workload = str(failure.definition.get("workload"))
            if stated := rules.terms(result, workload).invariants.get(failure.invariant):
                rule, source = stated.holds, stated.source
        return cls(failure, command_in_folder(failure, sighting.in_folder), rule, source)

    @property
    def parties(self) -> dict[str, str]:
        """Those in the story whose names do not explain themselves. A user's own may be any."""
        is_built_in = str(self.failure.definition.get("workload")) in WORKLOADS
        known = _PARTIES if is_built_in else {HARNESS: _PARTIES[HARNESS]}
        return {line.node: known[line.node] for line in self.failure.story if line.node in known}

    @property
    def diagram(self) -> Markup:
        return Markup(diagram_html(self.failure))


def problems(result: Result) -> Html:
    """Each distinct problem, worst first."""
    record = result.record
    told = {each.in_folder: Told.of(result, each) for each in record.violations}
    return render("problems.html", record=record, problems=problems_of(record), told=told)


def story(failure: Failure, command: str) -> Html:
    return render("story.html", told=Told(failure, command, failure.rule, failure.source))


def addresses(result: Result) -> list[tuple[Sighting, int, str]]:
    """Each sighting, with the number of its problem and its own id in the page."""
    return [
        (sighting, problem.number, f"problem-{problem.number}{f'-{place + 1}' if place else ''}")
        for problem in problems_of(result.record)
        for place, sighting in enumerate(problem.sightings)
    ]
