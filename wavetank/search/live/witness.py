"""Telling a failure of a real server, which cannot be run again and so cannot be shrunk.

The story keeps only the *witnesses*, the calls that the violation names, with the requests that
created their streams. Each is also given as a curl command.
"""

import shlex
from collections.abc import Callable, Iterable
from urllib.parse import urlsplit

from msgspec.structs import replace

from wavetank.drive import Findings
from wavetank.search.failure import Failure
from wavetank.search.live.target import LiveTarget
from wavetank.search.scenario import Scenario
from wavetank.search.trial import Trial
from wavetank.sim.happenings import Answered, Ended
from wavetank.sim.plan import Plan
from wavetank.sim.trace import Event
from wavetank_model.offload.views import Append, Read
from wavetank_model.streams.history import Exchange
from wavetank_model.verdict import Contrast, Violation

_MOST_REQUESTS = 8
_LONGEST_BODY = 400


def redact(trial: Trial, clean: Callable[[str], str]) -> None:
    """Cleans each text in which a server's words may stand, since it may quote a credential."""
    findings = trial.findings
    for violations in findings.violations, findings.waived:
        violations[:] = [_cleaned(each, clean) for each in violations]
    for event in trial.events:
        if isinstance(event.what, Ended):
            event.what = replace(event.what, result=clean(event.what.result))
        elif isinstance(event.what, Answered):
            event.what = Answered(clean(event.what.description))
    trial.problem = clean(trial.problem)


def _cleaned(violation: Violation, clean: Callable[[str], str]) -> Violation:
    contrast = violation.contrast and Contrast(*map(clean, violation.contrast))
    headline, evidence = clean(violation.headline), clean(violation.evidence)
    return violation._replace(headline=headline, evidence=evidence, contrast=contrast)


def failure_of(target: LiveTarget, scenario: Scenario, trial: Trial, invariant: str) -> Failure:
    violation = trial.violation(invariant)
    assert violation
    history = [each for each in trial.findings.history if each.start <= violation.time]
    own = [each for each in history if each.name in violation.witnesses]
    paths = {each.path for each in own if isinstance(each, Exchange)}
    exchanges = [each for each in history if isinstance(each, Exchange)]
    creations = [each for each in exchanges if each.path in paths and each.status == 201]
    topics = {*violation.witnesses, *(each.name for each in creations)}
    since_us = min((each.start for each in own), default=0) * 1e6
    shown = topics
    if target.protocol == "offload" and own:
        racing, since_us = _racing(trial.events, since_us, violation.time * 1e6)
        reads = {each.name for each in history if isinstance(each, Read)}  # they change nothing
        shown = topics | (racing - reads)
    events = [
        e for e in trial.events if e.topic in shown or (not e.topic and e.time_us >= since_us)
    ]
    plan = Plan(trial.plan.seed, [step for step in trial.plan.steps if step.topic in shown], [])
    ends = [e.time_us / 1e6 for e in events if e.kind == "end" and e.topic in topics]
    told = Findings([violation._replace(time=max([violation.time, *ends]))])
    failure = Failure.of(scenario, Trial(plan, events, told, set(), [], ""), invariant)
    sent = [each for each in history if each.name in topics and each.outcome != "fail"]
    return replace(failure, requests=_commands(target, sent))


def _commands(target: LiveTarget, operations: Iterable[object]) -> list[str]:
    """The first two, which set the stream up, and the last few.

    The list is never empty, since having `requests` is what marks a failure as a real server's.
    """
    commands = []
    for operation in operations:
        if command := _curl(target, operation):
            commands.append(command)
    surplus = len(commands) - _MOST_REQUESTS
    if surplus > 0:
        del commands[2 : 2 + surplus]
    return commands or ["#"]


def _racing(events: list[Event], start_us: float, end_us: float) -> tuple[set[str], float]:
    """The calls that a fault struck while they were under way between those moments.

    An offload round has one conversation, so any of them may be the cause. So may an outage since
    the oldest call that was under way began. That moment is the second result.
    """
    ended = {e.topic for e in events if e.kind == "end" and e.time_us < start_us}
    open_events = [e for e in events if e.topic and e.topic not in ended and e.time_us <= end_us]
    struck = {e.topic for e in open_events if e.kind == "fault"}
    return struck, min([start_us, *(e.time_us for e in open_events if e.kind == "start")])


def _curl(target: LiveTarget, operation: object) -> str | None:
    words, body, note = ["curl"], b"", ""
    if isinstance(operation, Exchange):
        base = urlsplit(target.url)._replace(path=operation.path, query=operation.query)
        words += {"GET": ["-iN"], "HEAD": ["-I"]}.get(operation.method, ["-iX", operation.method])
        for name, value in operation.headers.items():
            words += ["-H", f"{name}: {value}"]
        url, body = base.geturl(), operation.body
        note = f"  # {operation.status or 'no answer'}"
    elif (key := getattr(operation, "conversation", None)) is not None:
        handler = "append" if isinstance(operation, Append) else "history"
        url = f"{target.object_url}/{key}/{handler}"
        words += ["-X", "POST"]
        if isinstance(operation, Append):
            words += ["-H", "content-type: application/json"]
            body = f'"{operation.message}"'.encode()
    else:
        return None
    command = shlex.join([*words, url])
    command += "".join(map(_credential, target.resolved_headers()))
    if len(body) > _LONGEST_BODY:
        body, note = body.rstrip(b" ]")[:_LONGEST_BODY], f"{note}; the body had {len(body):,} bytes"
    if body:
        escaped = "".join(map(_for_printf, body))
        command = f"printf {shlex.quote(escaped)} | {command} --data-binary @-"
    return command + note


def _for_printf(byte: int) -> str:
    is_plain = 32 <= byte < 127 and byte not in b"%\\"
    return chr(byte) if is_plain else f"\\{byte:03o}"


def _credential(name: str) -> str:
    """A header whose value comes from a shell variable, so that no secret is printed."""
    variable = "".join(c if c.isalnum() else "_" for c in name.upper())
    return f' -H {shlex.quote(name)}": ${variable}"'
