"""The driver: it starts a system, runs a workload under faults, calms, and asks the checks."""

import asyncio
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from wavetank.protocols.assertions import violation_of
from wavetank.protocols.workload import Enough, Reach, Series, Stalled, Workload
from wavetank.sim.escapes import Escapes, assertion_behind
from wavetank.sim.plan import Step
from wavetank.sim.scratch import private_directory
from wavetank.sim.world import Unfinished, World
from wavetank.systems.system import System
from wavetank_model.check import Answer, Check, Held, Judgement, Unjudged
from wavetank_model.general import Assertions, Stall
from wavetank_model.history import Operation
from wavetank_model.verdict import Violation


@dataclass
class Findings(Judgement):
    history: Sequence[Operation] = ()
    waived: list[Violation] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    unfaulted: list[str] = field(default_factory=list)  # see `LocalDisk.unfaulted`
    series: Callable[[], Series] = dict
    reach: dict[str, Reach] = field(default_factory=dict)


def simulate(world: World, system: System, workload: Workload, plan: list[Step]) -> Findings:
    """Drives one run in the simulator, in an empty working directory."""
    bind(world, system, workload, plan)
    with private_directory():
        findings = _run_and_judge(world, system, workload)
    findings.unfaulted = world.local.unfaulted()
    return findings


def _run_and_judge(world: World, system: System, workload: Workload) -> Findings:
    try:
        return world.run(drive(system, workload))
    except Enough:
        return judge(system, workload)
    except Unfinished:
        raise
    except Exception as error:
        if not (world.escapes and (workload.fails_on_any_exception or assertion_behind(error))):
            raise
        world.escapes.add(error)
        return judge(system, workload)


def bind(world: World, system: System, workload: Workload, plan: list[Step]) -> None:
    system.world = world
    world.memories.observers += type(system), type(workload), *workload.code.values()
    if any(isinstance(check, Assertions) for check in workload.all_checks()):
        world.escapes = Escapes(world)
    workload.bind(system, plan)


async def drive(system: System, workload: Workload) -> Findings:
    """The workload is already bound to the system and to its plan."""
    try:
        await _under_faults_then_calm(system, workload)
    except Stalled as stalled:
        workload.stall = _explained(stalled, system)
    return judge(system, workload)


def _explained(stalled: Stalled, system: System) -> Stall:
    evidence = stalled.evidence.noting(system.explain(stalled.topic))
    headline, others = system.diagnose(stalled.topic) or (stalled.headline, ())
    return Stall(system.world.stamp(), headline, evidence, stalled.topic, others)


def exposed(system: System, workload: Workload) -> dict[str, object]:
    """The owner of each thing that a check may see, by the name of its attribute."""
    own = ("history", "stall", "failed_assertions", *workload.exposes)
    return {**dict.fromkeys(system.exposes, system), **dict.fromkeys(own, workload)}


async def _under_faults_then_calm(system: System, workload: Workload) -> None:
    world, waiting = workload.world, workload.underway.steps
    await system.boot()
    with world.no_faults():
        await workload.prepare()
    scripts = workload.scripts()
    clients = {name: world.spawn(name, _follow(workload, steps)) for name, steps in scripts.items()}

    def is_settled() -> bool:
        lasting = {step.client for step in waiting.values() if workload.may_outlast_faults(step)}
        are_done = all(task.done() or name in lasting for name, task in clients.items())
        return are_done and system.is_idle()

    due_ms = max((step.at_ms for steps in scripts.values() for step in steps), default=0)
    await asyncio.sleep(due_ms / 1000)
    await world.wait_until(is_settled, workload.fault_seconds)
    world.calm()
    await system.calm()
    if not await world.wait_until(is_settled):
        for step in waiting.values():
            if not workload.may_outlast_faults(step):
                raise Stalled.in_step(step)
    await workload.finish()


async def _follow(workload: Workload, steps: Iterable[Step]) -> None:
    loop = asyncio.get_running_loop()
    began = loop.time()
    for step in steps:
        if (early := began + step.at_ms / 1000 - loop.time()) > 1e-7:
            await asyncio.sleep(early)
        await workload.play(step)


def judge(system: System, workload: Workload) -> Findings:
    """Asks the checks. What a run saw before it was cut short can be judged too."""
    workload.conclude()
    if escapes := workload.world.escapes:
        for escape in escapes.all()[:1]:  # the later ones often follow from it
            violation = violation_of(escape, workload.world.events, escapes.home)
            workload.failed_assertions.append(violation)
    history, owners = list(workload.history), exposed(system, workload)
    findings = Findings(history=history, notes=workload.notes, series=workload.series)
    findings.undecided, findings.reach = list(workload.undecided), workload.reach()
    for check in workload.all_checks():
        if all(name in owners for name in check.sees):
            for answer in _ask(check, [getattr(owners[name], name) for name in check.sees]):
                findings.add(check.name, answer)
    now = workload.world.stamp()
    findings.violations = [v._replace(time=min(v.time, now)) for v in findings.violations]
    return findings


def _ask(check: Check, seen: list[object]) -> Iterator[Answer]:
    answers = check.judge(*seen)
    if isinstance(answers, Held | Violation | Unjudged):
        yield answers
    else:
        yield from answers or ()
