"""Runs programs on one server, and writes down what happened in terms that both servers share."""

import asyncio
import difflib
import json
import re
from itertools import count

from google.protobuf.message import Message

from tests.restate_rules.differential.interpreter import Interpreter
from tests.restate_rules.differential.programs import program
from wavetank.systems.restate import wire

PATIENCE = 60  # seconds; only a failing comparison waits this long

_ID = re.compile(r"inv_\w+|sign_1[\w-]+")
# The servers have their own words for a command that they refuse.
_REFUSALS = {
    "no writes": re.compile("cannot write state"),
    "no state": re.compile("state access"),
    "no promises": re.compile("only Workflow services|only a workflow"),
    "no handler": re.compile("Nobody/nothing"),
}


def records(rt, seeds):
    """For each seed: the client's answers, every journal, the state, and how often runs ran."""

    async def run_all(rt):
        interpreter = Interpreter(rt)
        await rt.deploy()
        answers = await asyncio.gather(*(interpreter.client(program(seed)) for seed in seeds))

        async def is_idle():
            return not await rt.unfinished()

        await rt.until(is_idle, "every invocation to end")
        return answers, await rt.retained(), await rt.all_state(), interpreter.executions

    rt.patience = PATIENCE
    answers, retained, state, executions = rt.run(run_all)
    found = {}
    for seed, answered in zip(seeds, answers, strict=True):
        prefix = f"p{seed}-"
        found[seed] = _Renaming(retained).follow(answered) | {
            "state": {
                " ".join(slot): _short(value.decode())
                for slot, value in sorted(state.items())
                if slot[1].startswith(prefix)
            },
            "executions": {name: n for name, n in executions.items() if name.startswith(prefix)},
        }
    return found


def differences(real, simulated):
    """A diff for each seed whose two records differ."""
    return {
        seed: "\n".join(
            difflib.unified_diff(
                _lines(real[seed]), _lines(simulated[seed]), "real", "simulated", lineterm=""
            )
        )
        for seed in real
        if real[seed] != simulated[seed]
    }


class _Renaming:
    """Numbers the ids in the order in which a walk from the client's invocations meets them."""

    def __init__(self, retained):
        self._retained = retained
        self._names = {}
        self._numbers = count(1)
        self._unvisited = []

    def follow(self, answers):
        record = {"answers": self._plain(answers), "invocations": {}}
        while self._unvisited:
            invocation = self._unvisited.pop(0)
            record["invocations"][self._names[invocation]] = self._invocation(invocation)
        return record

    def _invocation(self, invocation):
        if invocation not in self._retained:
            return "forgotten"
        failure, journal = self._retained[invocation]
        commands = [frame for frame in journal if wire.is_command(frame.type)]
        # When a notification arrives is a matter of timing, but for those about one subject.
        notifications = sorted((each for each in journal if each not in commands), key=_subject)
        return {
            "commands": [[wire.Type(f.type).name, self._plain(f.decode())] for f in commands],
            "notifications": [[hex(f.type), self._plain(f.decode())] for f in notifications],
            "failure": self._plain(failure),
        }

    def _plain(self, value):
        if isinstance(value, Message):
            # A field that holds its default can be left out, but an empty message says something.
            return {
                field.name: "a time" if field.name == "due_ms" else self._plain(each)
                for field, each in value.ListFields()
                if each or isinstance(each, Message)
            }
        if isinstance(value, bytes):
            is_json = value[:1] in (b"[", b"{")
            return self._plain(json.loads(value) if is_json else value.decode())
        if isinstance(value, str):
            causes = (name for name, words in _REFUSALS.items() if words.search(value))
            return next(causes, None) or _short(_ID.sub(self._name, value))
        if isinstance(value, dict):
            return {name: self._plain(each) for name, each in value.items()}
        if value is None or isinstance(value, int):
            return value
        return [self._plain(each) for each in value]

    def _name(self, match):
        found = match.group()
        if found not in self._names:
            self._names[found] = f"#{next(self._numbers)}"
            if found.startswith("inv_"):
                self._unvisited.append(found)
        return self._names[found]


def _subject(frame):
    notification = frame.decode()
    return notification.completion_id, notification.signal_index, notification.signal_name


def _short(text):
    return re.sub("x{20,}", lambda run: f"<{len(run.group())} x>", text)


def _lines(record):
    lines = [f"{name}: {record[name]}" for name in ("answers", "state")]
    lines += [f"executions of {name}: {n}" for name, n in sorted(record["executions"].items())]
    for name, invocation in record["invocations"].items():
        if invocation == "forgotten":
            lines.append(f"{name} is forgotten")
            continue
        entries = [*invocation["commands"], *invocation["notifications"], invocation["failure"]]
        lines += [f"{name} {entry}" for entry in entries]
    return lines
