"""The pytest plugin. It imports little, so it costs the tests that do not use wavetank nothing."""

import os
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from wavetank.errors import BadInput
from wavetank.sim.memory import imports
from wavetank.testing.context import RunningTest, context

_OPTIONS = {
    "seed": (int, "N", "the first seed"),
    "seeds": (int, "N", "runs for each test, in place of its own number"),
    "out": (Path, "DIR", "where result folders go (reports/tests)"),
    "replay": (Path, "FILE", "run this saved failure again, and nothing else"),
}
_NOTE = "wavetank"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("wavetank")
    for name, (kind, metavar, text) in _OPTIONS.items():
        group.addoption(f"--wavetank-{name}", type=kind, metavar=metavar, help=text)


@pytest.hookimpl(wrapper=True)
def pytest_load_initial_conftests() -> Generator[None, object, object]:
    with imports.watched():
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_collection() -> Generator[None, object, object]:
    """Watches the imports, since the code under test is imported now, long before a run."""
    with imports.watched():
        return (yield)


def pytest_configure(config: pytest.Config) -> None:
    before = dict(vars(context))
    config.add_cleanup(lambda: vars(context).update(before))
    context.home = config.invocation_params.dir
    for name in _OPTIONS:
        if (value := config.getoption(f"wavetank_{name}")) is not None:
            setattr(context, name, value)
    if context.seed < 0 or (context.seeds is not None and context.seeds < 1):
        raise pytest.UsageError("--wavetank-seed is at least 0, and --wavetank-seeds at least 1")
    if context.replay:
        from wavetank.search.failure import Failure

        try:
            context.saved = Failure.load(context.replay)
        except BadInput as error:
            raise pytest.UsageError(str(error)) from None


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    """A replay runs only the test that found the failure."""
    origin = context.saved.origin if context.saved else None
    if origin is None:
        return
    # The file may have moved, or pytest may be started in another folder.
    names = origin.node.partition("::")[2]
    chosen = [item for item in items if _node(item) == origin.node]
    chosen = chosen or [item for item in items if _node(item).partition("::")[2] == names]
    if not chosen:
        raise pytest.UsageError(
            f"{context.replay} is a failure of {origin.node}, which is not here"
        )
    config.hook.pytest_deselected(items=[item for item in items if item not in chosen])
    items[:] = chosen


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item: pytest.Item) -> Generator[None, object, object]:
    outer, context.test = context.test, RunningTest(_node(item))
    try:
        return (yield)
    finally:
        context.test = outer


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    call: pytest.CallInfo[None],
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    test = context.test
    if call.when != "call" or test is None:
        return report
    if context.saved:
        from wavetank.testing import replaying

        if call.excinfo and test.replays and replaying.did_not_reproduce(call.excinfo.value):
            report.outcome, report.longrepr = "passed", None
        doubts, notes = replaying.conclude(test)
        if report.passed and not doubts:
            report.user_properties += [(_NOTE, note) for note in notes]
    else:
        doubts = [doubt for ask in test.doubts.values() for doubt in ask()]
        report.user_properties += [(_NOTE, note) for note in test.notes]
    if report.passed and doubts:
        report.outcome, report.longrepr = "failed", "\n".join(doubts)
    return report


def pytest_terminal_summary(terminalreporter: Any) -> None:
    for report in terminalreporter.getreports("passed"):
        for name, note in report.user_properties:
            if name == _NOTE:
                terminalreporter.write_line(note)


def _node(item: pytest.Item) -> str:
    """The test's name for a command line.

    Unlike `item.nodeid`, it starts from where pytest was started, and xdist adds nothing to it.
    """
    chain = item.listchain()
    inside = [node.name for node in chain if node.path == item.path][1:]
    return "::".join([os.path.relpath(item.path, context.home), *inside])
