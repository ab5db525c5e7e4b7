"""`init`: the first command that a project runs."""

import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from wavetank.cli import options
from wavetank.cli.output import show
from wavetank.errors import BadInput
from wavetank.gate import config, project
from wavetank.gate.init import choosing, finding, installing, job, settings
from wavetank.gate.init.candidate import Candidate
from wavetank.search.scenario import Scenario
from wavetank.search.text import counted
from wavetank.systems.node.program import names_a_program


def init(
    scenarios: Annotated[
        list[str] | None,
        typer.Argument(
            help="A scenario file or folder, or a workload as file.py:Class.", metavar="SCENARIO"
        ),
    ] = None,
    handlers: options.Handlers = None,
    server: options.Server = None,
    client: options.Client = None,
    app: options.App = None,
    runtime: options.Runtime = None,
    system: options.System = None,
    ci: Annotated[
        Literal["github", "gitlab", "none"] | None,
        typer.Option(
            help="Write the job for github, gitlab or none.",
            metavar="SERVICE",
            show_default="the one in use, or github",
        ),
    ] = None,
    install_from: Annotated[
        str | None,
        typer.Option(
            help="Where the job gets wavetank, which is not on PyPI: a git+https URL, or the URL "
            "or path of a wheel.",
            metavar="SOURCE",
            show_default="where this one came from, or else the CI variable WAVETANK_SOURCE",
        ),
    ] = None,
) -> None:
    """Find the code to test in this project, and write the gate's settings and a CI job.

    It reads the files below the working directory for Restate applications, offloads, stream
    servers, adapters of stream clients, agents, workloads and scenario files. It skips tests and
    installed packages. If you name any code or scenario, it takes that and does not search.

    Once the code has loaded in a worker, it adds [tool.wavetank] to pyproject.toml, and
    writes .github/workflows/wavetank.yml or a GitLab job. A table or a job that is there already
    stays as it is.
    """
    named: dict[str, Any] = options.subjects(
        handlers=handlers, server=server, client=client, app=app, runtime=runtime, system=system
    )
    if scenarios:
        named["scenarios"] = scenarios

    table, addition = None, b""
    if project.table_in(project.FILE) is None:
        table, tested = choosing.tried(named or choosing.from_candidates(_found()))
        addition = settings.addition(table)
    elif named:
        raise BadInput(
            f"{project.FILE} has [tool.wavetank] already, so nothing was written. "
            "Edit that table, or delete it and run this again."
        )
    else:
        tested = config.load().simulated([])

    source = install_from or installing.own_source()
    new_job = old_job = None
    if ci != "none":
        service = ci or job.service_in_use()
        if not (old_job := job.existing(service)):
            new_job = job.plan(service, source, _needs_node(tested))

    if table:
        _append(project.FILE, addition)
        show(f"Added to {project.FILE}:\n\n{textwrap.indent(settings.as_toml(table), ' ' * 5)}")
    else:
        show(f"Kept [tool.wavetank] in {project.FILE} as it is.")
    if old_job:
        show(f"Kept {old_job} as it is.")
    if new_job:
        _append(new_job.path, new_job.text.encode())
        _show_job(new_job, source)
    show(f"\nNext, try {_in_words(tested)} briefly, and then in full:\n")
    show("     wavetank gate --seeds 20\n     wavetank gate")


def _found() -> list[Candidate]:
    found = finding.find()
    for each in found:
        show(f"Found {each.kind.words}: {each.name}")
    return found


def _needs_node(scenarios: Sequence[Scenario]) -> bool:
    names = [name for scenario in scenarios for name in scenario.subject_names.values()]
    return any(map(names_a_program, names))


def _append(path: Path, content: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("ab") as file:
            file.write(content)
    except OSError as error:
        raise BadInput(f"cannot write {path}: {error.strerror}") from None


def _show_job(written: job.Job, source: str | None) -> None:
    show(f"Wrote {written.path}.")
    if written.include:
        show("Add it to your .gitlab-ci.yml, whose `stages`, if any, must have `test`:\n")
        show(f"     include:\n       - local: {written.include}\n")
    if source:
        show(f"The job installs wavetank from {source}.")
    else:
        show(
            "wavetank is not on PyPI, so the job installs it from the CI variable WAVETANK_SOURCE."
            "\nSet that to a git+https URL, or to the URL or path of a wheel."
        )


def _in_words(scenarios: Sequence[Scenario]) -> str:
    workloads = ", ".join(dict.fromkeys(scenario.workload.name for scenario in scenarios))
    return f"{counted(len(scenarios), 'scenario')} ({workloads})" if scenarios else "the gate"
