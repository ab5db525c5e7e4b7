"""`run`, which looks for failures, and `replay`, which runs a saved one again."""

import os
import shlex
from pathlib import Path
from typing import Annotated, Any

import typer

from wavetank.cli import options
from wavetank.cli.arguments import DEFAULT_OUT, prepare_folder
from wavetank.cli.naming import what_is_tested
from wavetank.cli.output import TerminalProgress, conclude, finish, show, stderr
from wavetank.cli.recording import this_command
from wavetank.errors import BadInput
from wavetank.search import locating
from wavetank.search import replay as replaying
from wavetank.search.campaign import Budget, run_campaign
from wavetank.search.catalog import choose, customize
from wavetank.search.failure import Failure
from wavetank.search.found import Found
from wavetank.search.spans import seconds
from wavetank.search.text import replay_command


def run(
    scenarios: options.Scenarios = None,
    handlers: options.Handlers = None,
    server: options.Server = None,
    client: options.Client = None,
    app: options.App = None,
    runtime: options.Runtime = None,
    system: options.System = None,
    seed: options.Seed = 0,
    seeds: options.Seeds = None,
    time: options.Time = None,
    jobs: options.Jobs = None,
    cluster: options.Cluster = None,
    out: options.Out = DEFAULT_OUT,
    assignments: options.Set = None,
    allow: options.Allow = None,
    as_json: options.Json = False,
) -> None:
    """Run scenarios, and shrink each distinct violation to a short story."""
    subjects = options.subjects(
        handlers=handlers, server=server, client=client, app=app, runtime=runtime, system=system
    )
    chosen = customize(choose(scenarios or [], subjects), subjects, assignments or [], allow or [])
    budget = Budget(seed, seeds, seconds(time))
    prepare_folder(out)
    if not as_json:
        show(what_is_tested(chosen))
    provenance = this_command(chosen, seed)
    with options.time_limit(budget.seconds), options.source(jobs, cluster) as source:
        source.load(chosen)
        progress = TerminalProgress(as_json, alone=len(chosen) == 1)
        campaign = run_campaign(chosen, budget, out, progress, source)
    campaign.provenance = provenance
    conclude(campaign.save(out), as_json, totals=len(chosen) > 1)


def replay(
    file: Annotated[Path, typer.Argument(help="A failure file that `run` wrote.")],
    handlers: options.Handlers = None,
    server: options.Server = None,
    client: options.Client = None,
    app: options.App = None,
    runtime: options.Runtime = None,
    system: options.System = None,
    trace: Annotated[bool, typer.Option("--trace", help="Print every event first.")] = False,
    project: Annotated[
        Path | None,
        typer.Option(
            help="The folder from which the file names its code.",
            metavar="DIR",
            show_default="looked for",
        ),
    ] = None,
    in_pytest: Annotated[
        bool, typer.Option("--pytest", help="Run the test that found it, with its fixtures.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Run a saved failure again, on the same code or on a repair, and print its steps."""
    subjects = options.subjects(
        handlers=handlers, server=server, client=client, app=app, runtime=runtime, system=system
    )
    file = _failure_file(file)
    saved = Failure.load(file)
    if saved.requests:  # only a failure of a real server has any
        if not as_json:
            show(f"{saved.render()}\n\nThis is what a real server did. Nothing was run again.")
            finish("fail")
        finish(
            "fail",
            {"verdict": "fail", "violations": [Found(saved, file, expected=False).to_json()]},
        )
    if project and not os.path.isdir(project):  # noqa: PTH112 (it takes any text, however long)
        raise BadInput(f"--project {project} is not a folder")
    folder = project.resolve() if project else locating.project_of(saved, file, subjects)
    if not project and folder != Path.cwd():
        show(f"Using the code in {folder}.", stderr)
    if in_pytest:
        if subjects or trace or as_json:
            raise BadInput("--pytest runs the test as it is, and goes only with --project")
        finish(replaying.replay_in_pytest(file, folder))
    again = replaying.replay(file, subjects, folder)
    if as_json:
        finish(again.verdict, _as_json(again, file))
    for event in again.events if trace else ():
        what = f"{event.topic}: {event.text}" if event.topic else event.text
        show(f"{event.time_us / 1000:>10.0f} ms  {event.node:<9} {what}")
    if again.failure:
        show(again.failure.render())
        if not subjects:
            option = f" --project {shlex.quote(str(project))}" if project else ""
            show(f"\n{replay_command(Found(again.failure, file, expected=False))}{option}")
    else:
        saved = again.saved
        title = f"{again.verdict.upper()} {saved.scenario}  seed {saved.plan.seed}"
        show(f"{title}  {saved.invariant} did not break")
        for remark in again.doubts + again.notes:
            show(f"     {remark}")
    finish(again.verdict)


def _as_json(again: replaying.Replay, file: Path) -> dict[str, Any]:
    violations = [Found(again.failure, file, expected=False).to_json()] if again.failure else []
    return {
        "verdict": again.verdict,
        "runs": 1,
        "operations": again.operations,
        "digest": again.digest,
        "violations": violations,
        "doubts": again.doubts,
        "notes": again.notes,
    }


def _failure_file(file: Path) -> Path:
    """A report names its failures from its own folder, which in a project is the default one."""
    exists = os.path.exists  # unlike `Path.exists`, it takes any text
    if exists(file) or file.is_absolute():
        return file
    if exists(latest := DEFAULT_OUT / file):
        show(f"Using {latest}.", stderr)
        return latest
    raise BadInput(
        f"{file}: No such file or directory. "
        "If a report gave this command, run it in the folder that holds the report."
    )
