"""What a person sees in the terminal."""

import json
import re
import shlex
import time
from typing import Any, NoReturn

import typer
from rich import progress
from rich.console import Console
from rich.text import Text

from wavetank.scenario import Scenario
from wavetank.search.campaign import Progress, ScenarioResult, Verdict

EXIT_STATUS: dict[Verdict, int] = {"pass": 0, "fail": 1, "inconclusive": 3}
_STYLES = {"PASS": "green", "FAIL": "bold red", "INCONCLUSIVE": "yellow", "EXPECTED": "cyan"}
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]")

stdout = Console(soft_wrap=True, highlight=False, markup=False, emoji=False)
stderr = Console(stderr=True, soft_wrap=True, highlight=False, markup=False, emoji=False)


def show(message: str = "", console: Console = stdout) -> None:
    """Prints text as text: whatever a message holds, it cannot steer the terminal."""
    text = Text(_CONTROL.sub(lambda match: ascii(match[0])[1:-1], message))
    for word, style in _STYLES.items():
        text.highlight_regex(rf"^{word}\b", style)
    text.highlight_regex(r"<- fault", "yellow")
    console.print(text)


def print_error(message: str) -> None:
    show(f"wavetank: {message}", stderr)


def finish(verdict: Verdict, result: dict[str, Any] | None = None) -> NoReturn:
    if result is not None:
        print(json.dumps(result))
    raise typer.Exit(EXIT_STATUS[verdict])


def replay_command(file: object) -> str:
    return f"replay: wavetank replay {shlex.quote(str(file))}"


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
            auto_refresh=False,  # a refresh thread would not mix with forked workers
            disable=not stderr.is_terminal,
        )
        self._drawn_at = 0.0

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

    def ended(self, result: ScenarioResult) -> None:
        for task in self._bar.task_ids:
            self._bar.remove_task(task)
        if not self._bar.disable:
            self._bar.stop()
        if not self._quiet:
            self._show(result)

    def _show(self, result: ScenarioResult) -> None:
        summary = result.to_json()
        if not result.violated:
            counts = (
                f"{result.runs:,} run{'s' * (result.runs != 1)}, {result.operations:,} operations"
            )
            shown = ", ".join(each.failure.invariant for each in result.found)
            expected = f"; breaks {shown}, as expected" if shown else ""
            show(f"{result.verdict.upper()} {result.scenario.name}  {counts}{expected}")
        details = [f"expected a violation of {name}, and found none" for name in result.absent]
        details += result.doubts
        if summary["allowed"]:
            details.append(f"allowed: {', '.join(summary['allowed'])}")
        if self._alone and not result.found:
            if summary["not_checked"]:
                details.append(f"not checked: {', '.join(summary['not_checked'])}")
            if result.runs == 1:
                details += result.notes
        for detail in details:
            show(f"     {detail}")
        for found in result.found:
            if self._alone or not found.expected:
                show()
                show(found.failure.render("EXPECTED" if found.expected else "FAIL"))
                show(f"\n{replay_command(found.file)}\n")
