"""Random programs whose outcome does not depend on timing.

A program is a list of steps for a client. A step that invokes a handler carries that handler's own
list of steps, so a program is a tree. `interpreter.py` says what each step does.

Two things keep the outcome determined. Whatever runs beside its parent gets a *space* of its own:
keys that nothing else uses. And a handler is cancelled, killed or signalled only after it has said
that it stands at a `hold`.
"""

import random
from dataclasses import dataclass, field, replace
from itertools import count

from tests.restate_rules.driver import EAGER_STATE_BYTES

MODES = ["eager", "lazy", "partly_lazy", "suspending", "lazy_suspending"]
NAMES = ["a", "b", "aa", "é"]
DEPTH = 3


@dataclass
class Space:
    name: str
    workflow_mode: str
    repeatable: list = field(default_factory=list)  # calls that had an idempotency key


@dataclass(frozen=True)
class Place:
    """Where a list of steps will run."""

    space: Space
    kind: str = "client"
    depth: int = DEPTH  # how many levels of handlers may still follow
    locked: frozenset = frozenset()  # the keys that it and its callers hold
    may_send: bool = True  # not in a tree that is killed, as the kill would race with the send
    own_key: str | None = None  # if nothing but its own sends will use this key after it


def program(seed):
    return _Writer(seed).client()


class _Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.choice = self.random.choice
        self._names = (f"p{seed}-{number}" for number in count())

    def client(self):
        place = Place(self.space())
        kinds = [self.call] * 3 + [self.repeat, self.operate]
        return [self.choice(kinds)(place) for _ in range(self.random.randint(1, 3))]

    def steps(self, place):
        weights = {self.sleep: 2, self.run: 4, self.runs: 1, self.stumble: 2, self.describe: 1}
        weights |= {self.forbidden: 0.2, self.refuse: 0.7}
        if place.kind != "stateless":
            weights[self.read] = 7
        if place.kind in ("exclusive", "main"):
            weights[self.write] = 9
        if place.kind in ("main", "beside"):
            weights[self.promise] = 6
        if place.depth:
            weights |= {self.call: 7, self.repeat: 2, self.gather: 1, self.race: 1, self.answer: 2}
        if place.depth and place.may_send:
            weights |= {self.send: 3, self.meet: 3, self.line: 1, self.withdraw: 1}
        if place.depth and place.own_key:
            weights[self.follow] = 4
        kinds = self.random.choices(
            list(weights), list(weights.values()), k=self.random.randint(1, 3 + place.depth)
        )
        if place.kind in ("exclusive", "main"):  # so that there is state to read and to clear
            kinds = [self.set] * self.random.randint(0, 3) + kinds + [self.read]
        return [kind(place) for kind in kinds]

    def space(self):
        return Space(next(self._names), self.choice(MODES))

    def apart(self, place):
        return replace(place, space=self.space(), locked=frozenset())

    def maybe(self, chance=0.5):
        return self.random.random() < chance

    def outcome(self):
        if self.maybe(0.3):
            return {"code": self.choice([400, 409, 422, 500, 13]), "message": next(self._names)}
        return {"value": self.choice([0, 7, "", "text", [1], {"k": "é"}])}

    def target(self, place, kind=None):
        """A handler and a key, and the place where its steps will run."""
        kinds = ["stateless", "exclusive", "exclusive", "exclusive", "shared", "main", "beside"]
        kind, mode, space = kind or self.choice(kinds), self.choice(MODES), place.space
        key, locked = f"{space.name}-{self.choice('xxy')}", place.locked
        if kind == "exclusive" and key in locked:
            kind = "shared"
        if kind == "exclusive":
            locked |= {key}
        elif kind in ("main", "beside"):
            key, mode = space.name, space.workflow_mode
        elif kind == "stateless":
            key = None
        inside = Place(space, kind, max(0, place.depth - 1), locked, place.may_send)
        return {"handler": f"{kind}_{mode}", "key": key}, inside

    def request(self, place, kind=None):
        request, inside = self.target(place, kind)
        if place.kind != "client" and self.maybe(0.2):
            request["headers"] = {"from": next(self._names)}
        return request | {"steps": self.steps(inside)}

    def read(self, place):
        return {"do": "keys"} if self.maybe(0.35) else {"do": "get", "name": self.choice(NAMES)}

    def write(self, place):
        do = self.choice(["set", "bump", "bump", "clear", "clear", "clear", "clear_all"])
        return self.set(place) if do == "set" else {"do": do, "name": self.choice(NAMES)}

    def set(self, place):
        # One large value, or two of half the size, take the state to the edge of the eager limit.
        edge = self.choice([EAGER_STATE_BYTES, EAGER_STATE_BYTES // 2])
        size = edge - self.random.randint(0, 8) if self.maybe(0.3) else self.random.randint(0, 3)
        return {"do": "set", "name": self.choice(NAMES), "size": size}

    def promise(self, place):
        do = self.choice(["peek", "complete_promise", "complete_and_await_promise"])
        return {"do": do, "name": self.choice("pq"), "outcome": self.outcome()}

    def sleep(self, place):
        return {"do": "sleep", "ms": self.choice([0, 1, 15])}

    def run(self, place):
        options = self.choice(
            [
                {},
                {"max_attempts": self.random.randint(1, 3)},
                {"interval_ms": 2},
                {"interval_ms": 2, "max_attempts": self.random.randint(1, 4)},
                {"interval_ms": 2, "max_duration_ms": self.choice([0, 3_600_000])},
            ]
        )
        step = {"do": "run", "options": options, "outcome": self.outcome()}
        return step | self.failures([0, 0, 1, 2, 4]) | {"is_async": self.maybe()}

    def runs(self, place):
        runs = [self.run(place) | {"failures": 0} for _ in range(self.random.randint(2, 3))]
        return {"do": "runs", "runs": runs}

    def stumble(self, place):
        return {"do": "stumble"} | self.failures([1, 1, 1, 2, 3])

    def failures(self, choices):
        error = self.choice(["plain", "plain", "retryable", "retryable with a delay"])
        return {"name": next(self._names), "failures": self.choice(choices), "error": error}

    def describe(self, place):
        return {"do": "describe"}

    def refuse(self, place):
        metadata = {"why": "é"} if self.maybe() else None
        return {"do": "refuse", "code": self.choice([400, 409, 500, 1001]), "metadata": metadata}

    def forbidden(self, place):
        choices = ["unknown handler"]
        if place.kind in ("shared", "beside"):
            choices += ["set", "set"]
        if place.kind == "stateless":
            choices.append("get")
        if place.kind not in ("main", "beside"):
            choices.append("promise")
        return {"do": "forbidden", "what": self.choice(choices)}

    def call(self, place):
        request = self.request(place)
        is_to_ingress = place.kind == "client"
        if self.maybe(0.4) and not (is_to_ingress and request["handler"].startswith("main")):
            request["idempotency_key"] = next(self._names)
            place.space.repeatable.append(request)
        return {"do": "call", "request": request, "catches": self.maybe(0.8)}

    def repeat(self, place):
        """An earlier call's idempotency key, with other steps. They run if that call never did."""
        earlier = [each for each in place.space.repeatable if each["key"] not in place.locked]
        if place.kind == "client":  # the ingress refuses a key for a workflow's main handler
            earlier = [each for each in earlier if not each["handler"].startswith("main")]
        if not earlier:
            return self.call(place)
        request = self.choice(earlier)
        inside = Place(place.space, request["handler"].split("_")[0], depth=0)
        return {"do": "call", "request": request | {"steps": self.steps(inside)}, "catches": True}

    def gather(self, place):
        requests = [self.request(self.apart(place)) for _ in range(self.random.randint(2, 3))]
        return {"do": "gather", "requests": requests}

    def race(self, place):
        loser = self.choice(["sleep", "signal", "awakeable"])
        return {"do": "race", "request": self.request(place), "loser": loser}

    def answer(self, place):
        """The callee starts by completing an awakeable or a signal of its caller."""
        is_sent = place.may_send and self.maybe()
        request = self.request(self.apart(place) if is_sent else place, "stateless")
        by = self.choice(["awakeable", "signal"])
        outcomes = [self.outcome() for _ in range(1 if is_sent else self.random.randint(1, 2))]
        request["steps"].insert(0, {"do": "complete", "by": by, "outcomes": outcomes})
        name = next(self._names)  # or a signal that is left over would answer the next step
        return {"do": "answer", "name": name, "request": request, "by": by, "is_sent": is_sent}

    def send(self, place):
        request, inside = self.target(self.apart(place))
        if inside.kind == "exclusive":
            inside = replace(inside, own_key=request["key"])
        request["steps"] = self.steps(inside)
        join = self.choice([None, "attach", "call"])
        if join == "call":
            request["idempotency_key"] = next(self._names)
        delay_ms = self.choice([0, 0, 0, 10])
        return {"do": "send", "request": request, "delay_ms": delay_ms, "join": join}

    def follow(self, place):
        """A send to its own key, which runs after it."""
        inside = replace(place, depth=place.depth - 1, own_key=None)
        request = {"handler": f"exclusive_{self.choice(MODES)}", "key": place.own_key}
        request["steps"] = self.steps(inside)
        return {"do": "send", "request": request, "delay_ms": 0, "join": None}

    def withdraw(self, place):
        """A send for much later is cancelled, and its idempotency key is used again."""
        request = self.request(self.apart(place)) | {"idempotency_key": next(self._names)}
        attaches = self.choice(["before", "after"])
        return {"do": "withdraw", "request": request, "attaches": attaches, "again": self.maybe()}

    def line(self, place):
        """Sends queue behind a holder of the lock, and one of them may be cancelled."""
        holder, inside = self.target(self.apart(place), "exclusive")
        hold = self.hold("signal")
        requests = [
            holder | {"handler": f"exclusive_{self.choice(MODES)}", "steps": self.steps(inside)}
            for _ in range(self.random.randint(1, 3))
        ]
        return {
            "do": "line",
            "holder": holder | {"steps": [hold, *self.steps(inside)]},
            "hold": hold,
            "requests": requests,
            "cancels": self.choice([None, *range(len(requests))]),
        }

    def meet(self, place):
        hold = self.hold(self.choice(["sleep", "signal", "awakeable", "promise"]))
        request = self.chain(place, hold)
        cancels = hold["on"] == "sleep" or self.maybe(0.3)
        return {"do": "meet", "request": request, "hold": hold, "cancels": cancels}

    def operate(self, place):
        actions = self.choice([["cancel"], ["kill"], ["pause", "resume", "cancel"]])
        hold = self.hold("sleep")
        request = self.chain(replace(place, may_send="kill" not in actions), hold)
        return {"do": "operate", "request": request, "hold": hold, "actions": actions}

    def hold(self, on):
        outcomes = [self.outcome() for _ in range(self.choice([1, 2]) if on == "signal" else 1)]
        step = {"do": "hold", "name": next(self._names), "on": on, "outcomes": outcomes}
        return step | {"catches": self.maybe(0.7)}

    def chain(self, place, hold):
        """Handlers that call one another, of which the last comes to the hold."""
        is_last = place.depth <= 1 or self.maybe(0.6)
        needs_workflow = is_last and hold["on"] == "promise"
        request, inside = self.target(self.apart(place), "main" if needs_workflow else None)
        if inside.kind == "main":  # if it called itself, it would pass a cancel on to itself
            request["key"] += "-held"
        middle = hold
        if not is_last:
            middle = {"do": "relay", "request": self.chain(inside, hold), "catches": self.maybe()}
        return request | {"steps": [*self.steps(inside)[:3], middle, *self.steps(inside)[-3:]]}
