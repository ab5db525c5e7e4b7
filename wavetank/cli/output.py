"""What a person sees in the terminal."""

import json
import time
from collections.abc import Iterator
from typing import Any, NoReturn

import typer
from rich import progress
from rich.console import Console
from rich.text import Text

from wavetank.search import coverage, problems, reach
from wavetank.search.campaign import Progress
from wavetank.search.found import Found
from wavetank.search.record import Record, Verdict
from wavetank.search.scenario import Scenario
from wavetank.search.scenario_result import ScenarioResult
from wavetank.search.text import counted, printable, replay_command, subjects_in_words

EXIT_STATUS: dict[Verdict, int] = {"pass": 0, "fail": 1, "inconclusive": 3}
_STYLES = {
    "PASS": "green",
    "FAIL": "bold red",
    "INCONCLUSIVE": "yellow",
    "EXPECTED": "cyan",
    "SKIPPED": "dim",
}

stdout = Console(soft_wrap=True, highlight=False, markup=False, emoji=False)
stderr = Console(stderr=True, soft_wrap=True, highlight=False, markup=False, emoji=False)


def show(message: str = "", console: Console = stdout) -> None:
    """Prints text as text: whatever a message holds, it cannot steer the terminal."""
    text = Text(printable(message))
    for word, style in _STYLES.items():
        text.highlight_regex(rf"^{word}\b", style)
    text.highlight_regex(r"<- fault", "yellow")
    console.print(text)


def print_error(message: str) -> None:
    show(f"wavetank: {message}", stderr)


def finish(verdict: Verdict, result: dict[str, Any] | None = None) -> NoReturn:
    """Ends the command with the verdict's status. `result` is what `--json` prints."""
    if result is not None:
        print(json.dumps(result))
    raise typer.Exit(EXIT_STATUS[verdict])


def conclude(result: dict[str, Any], as_json: bool, totals: bool) -> NoReturn:
    """Ends a campaign's command: what was checked, the distinct problems, and the verdict."""
    record = Record.of(result)
    if not as_json:
        _show_coverage(result["scenarios"])
        show_problems(record)
    if totals and not as_json:
        counts = f"{counted(result['runs'], 'run')}, {result['operations']:,} operations"
        tested = subjects_in_words(record.tested)
        show(f"{result['verdict'].upper()}: {counts}, digest {result['digest'][:12]}; {tested}")
    finish(result["verdict"], result if as_json else None)


def show_problems(record: Record) -> None:
    for line in problems.lines(record):
        show(line)


def _show_coverage(scenarios: list[dict[str, Any]]) -> None:
    ran = [each for each in scenarios if each["runs"]]
    for workload, invariants in coverage.of_all(ran).items():
        show(f"\nThe checks of {workload}:")
        for line in coverage.lines(invariants):
            show(f"     {line}")
    if handlers := reach.of_all(ran):
        show("\nThe handlers:")
        for line in reach.lines(handlers):
            show(f"     {line}")
    if ran:
        show()


def show_found(found: Found) -> None:
    show("\n" + found.failure.render("EXPECTED" if found.expected else "FAIL"))
    if found.count > 1 and not found.expected:
        show(f"\n{found.count:,} runs broke this rule.")
    show(f"\n{replay_command(found)}\n")


class TerminalProgress(Progress):
    """A bar on stderr while a scenario runs, and its result on stdout when it ends."""

    def __init__(self, quiet: bool, alone: bool) -> None:
        self._quiet = quiet
        self._alone = alone  # the only scenario, so there is room for detail
        self._bar = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TimeElapsedColumn(),
            console=stderr,
            transient=True,
            auto_refresh=False,  # `ran` draws it, so it needs no thread
            disable=not stderr.is_terminal,
        )
        self._drawn_at = 0.0
        self._told: list[Found] = []

    def began(self, scenario: Scenario, runs: int | None) -> None:
        self._task = self._bar.add_task(scenario.name, total=runs)
        self._bar.start()

    def ran(self) -> None:
        self._bar.advance(self._task)
        if time.monotonic() - self._drawn_at > 0.1:
            self._drawn_at = time.monotonic()
            self._bar.refresh()

    def shrinking(self, invariant: str) -> None:
        self._bar.update(self._task, description=f"shrinking {invariant}", refresh=True)

    def found(self, found: Found) -> None:
        name = found.failure.scenario
        self._bar.update(self._task, description=name)
        if not self._quiet and not found.expected:
            self._told.append(found)
            if not self._bar.disable:
                self._bar.stop()
            show_found(found)
            self._bar.start()

    def ended(self, result: ScenarioResult) -> None:
        for task in self._bar.task_ids:
            self._bar.remove_task(task)
        if not self._bar.disable:
            self._bar.stop()
        if not self._quiet:
            self.show(result)

    def show(self, result: ScenarioResult) -> None:
        counts = f"{counted(result.runs, 'run')}, {result.operations:,} operations"
        if result.verdict == "skipped":
            show(f"SKIPPED {result.scenario.name}  {result.survey.skipped}")
            return
        if told := [found for found in result.found if found in self._told]:
            show(f"FAIL {result.scenario.name}  {counts}")
            for found in told:
                failure, runs = found.failure, counted(found.count - found.untold, "run")
                show(f"     {runs}: {failure.invariant}: {failure.headline}")
        if not result.violated:
            shown = ", ".join(each.failure.invariant for each in result.found)
            expected = f"; breaks {shown}, as expected" if shown else ""
            show(f"{result.verdict.upper()} {result.scenario.name}  {counts}{expected}")
        for detail in _details(result, self._alone):
            show(f"     {detail}")
        for found in result.found:
            if found not in told and (self._alone or not found.expected):
                show_found(found)


def _details(result: ScenarioResult, is_alone: bool) -> Iterator[str]:
    """The invariants that held, or were not checked, are listed once, when the command ends."""
    yield from result.remarks()
    if result.violated:
        return
    if result.scenario.document.allow:
        yield f"allowed: {', '.join(result.scenario.document.allow)}"
    if is_alone and result.runs == 1 and not result.found:
        yield from result.notes
