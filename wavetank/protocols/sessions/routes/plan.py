"""Drawing requests from the whole grammar of the routes, most of them sound."""

from random import Random
from typing import Any

from wavetank.protocols.sessions.routes.declarations import DECLARATIONS
from wavetank.protocols.sessions.routes.expected import ENDPOINTS, LIMITS
from wavetank.sim.plan import Step
from wavetank_model.sessions.exact.state import JSON

TTL_SECONDS = 1_000

_METHODS = {"split": 8, "total": 2, "first": 1.5, "size": 1.5, "tour": 1, "locked": 0.7}
_ACTIONS = {"append": 9, "fork": 5, "put": 3, "look": 4, "delete": 1, "stray": 1, "wait": 0.5}
_EXPIRIES = (
    *[{"stream-ttl": str(TTL_SECONDS)}] * 4,
    {"stream-ttl": str(TTL_SECONDS + 1)},
    {"stream-expires-at": "2099-01-01T00:00:00Z"},
    {"stream-expires-at": "2020-01-01T00:00:00Z"},
    {"stream-expires-at": "2099-01-01T00:00:00Z", "stream-ttl": "5"},
)
_SOUND_ITEMS = {
    "numbers": ("1", "7", "[2,3]", "[10,200,3000]", "[4,5,6,7]", "[8,9]", "[1,0,2]", "-1"),
    "rows": ("[[1,2]]", "[[3],[],[4,5]]"),
    "words": ('"a"', '["b","c"]'),
}
_WRONG_ITEMS = ("[]", "{", "[1,true]", "[1,2,3,4,5]", '["a","b","c","d","e"]', "1.5", "")
_ARGUMENTS = ('{"start":1}', '{ "unit": "m", "start": 1 }', '\ufeff{"start":1}', '{"start":2}')
_WRONG_ARGUMENTS = ("", "[]", "{", '{"start":"1"}', '{"start":1,"other":1}')
_STRAY_PATHS = ("", "/invocations", "/invocations/a%20b", f"/invocations/{'x' * 129}", "/forks/f")

Details = dict[str, Any]

_CHANGES_TO_A_FORK: list[Details] = [
    {},
    {},
    {"back": 2},
    {"back": 0},
    {"sub_offset": 1},
    {"body": ""},
]


class Walk:
    """A run stays with one method, and mostly with one session and its forks."""

    def __init__(self, random: Random) -> None:
        self._random = random
        [self._method] = random.choices(list(_METHODS), list(_METHODS.values()))
        self._endpoint = ENDPOINTS[self._method]
        self._expiry = random.choice(_EXPIRIES[:6]) if random.random() < 0.3 else {}
        self._forks: list[Details] = []

    def steps(self, count: int) -> list[Step]:
        random = self._random
        actions = random.choices(list(_ACTIONS), list(_ACTIONS.values()), k=count)
        if self._chance(0.7):
            actions[0] = "put"
        drawn = [(action, getattr(self, f"_{action}")()) for action in actions]
        drawn += [("declare", {"case": case}) for case in random.sample(list(DECLARATIONS), 5)]
        if self._chance(0.3):
            drawn.append(("diverge", {"in_bytes": True} if self._chance(0.5) else {}))
        return [
            Step(
                "client", 0, action, f"{action[0]}{number}", {k: v for k, v in details.items() if v}
            )
            for number, (action, details) in enumerate(drawn, 1)
        ]

    def _chance(self, share: float) -> bool:
        return self._random.random() < share

    def _session(self, fork: str | None = None) -> str:
        if fork is None:
            is_fork = self._forks and self._chance(0.4)
            fork = self._random.choice(self._forks)["id"] if is_fork else ""
        session = "s2" if self._chance(0.07) else "s1"
        return f"{self._endpoint.base}{f'/forks/{fork}' if fork else ''}/invocations/{session}"

    def _slot(self, share_of_inputs: float) -> str:
        wants_input, slots = self._chance(share_of_inputs), self._endpoint.slots
        fitting = [name for name in slots if slots[name].is_input == wants_input]
        return self._random.choice(fitting or list(slots))

    def _some_expiry(self) -> dict[str, str]:
        if self._chance(0.75):
            return dict(self._expiry)
        return dict(self._random.choice((*_EXPIRIES, {})))

    def _query(self) -> str:
        return self._random.choice(("by=3", "by=3", "by=x", "by=", "other=1", "", "", "", "", ""))

    def _content(self, slot: str) -> Details:
        random, content_type = self._random, self._endpoint.slots[slot].content_type
        if content_type == JSON:
            items = _WRONG_ITEMS if self._chance(0.15) else _SOUND_ITEMS.get(slot, ("1",))
            details: Details = {"body": random.choice(items)}
        else:
            sizes = (12_000, LIMITS.body_bytes, LIMITS.body_bytes + 1)
            details = {"body": random.choice(("a", "bc", "[1]", "de\x00f", "é"))}
            details["pad_to"] = self._chance(0.15) and random.choice(sizes)
        if self._chance(0.1):
            content_type = random.choice(("text/plain", "", f"{content_type.upper()}; a=b"))
        return details | {"headers": {"content-type": content_type} if content_type else {}}

    def _append(self) -> Details:
        slot = self._slot(0.95)
        details = {"headers": {}} if self._chance(0.06) else self._content(slot)
        if self._chance(0.12) or ("body" not in details and self._chance(0.8)):
            details["headers"]["stream-closed"] = "true"
        if self._chance(0.2):
            details["headers"]["stream-seq"] = str(self._random.randrange(3))
        details["headers"] |= self._some_expiry()
        path = f"{self._session()}/streams/{slot}"
        return details | {"method": "POST", "path": path, "query": self._query()}

    def _put(self) -> Details:
        details: Details = {"method": "PUT", "query": self._query(), "headers": self._some_expiry()}
        if self._chance(0.6):
            path = self._endpoint.base if self._chance(0.12) else self._session()
            body = self._random.choice(_ARGUMENTS) if self._method == "total" else ""
            if self._chance(0.15):
                body = self._random.choice(_WRONG_ARGUMENTS)
            return details | {"path": path, "body": body}
        slot = self._slot(0.5)
        content = self._content(slot)
        if self._chance(0.5):
            details["headers"] |= content["headers"]
        if self._chance(0.1):
            details["headers"] |= {"stream-closed": "true"}
        body = content["body"] if self._chance(0.1) else ""
        return details | {"path": f"{self._session()}/streams/{slot}", "body": body}

    def _fork(self) -> Details:
        random = self._random
        if self._forks and self._chance(0.3):  # a retry, which may differ in one thing
            return random.choice(self._forks) | random.choice(_CHANGES_TO_A_FORK)
        slot, fork = self._slot(0.75), random.choice(("f1", "f2", "f3"))
        rule = self._endpoint.slots[slot]
        details: Details = self._content(slot) if self._chance(0.3) else {"headers": {}}
        details["back"] = self._chance(0.7) and random.randint(1, 4)
        if self._chance(0.4) and (rule.is_input or rule.content_type == JSON):
            details["sub_offset"] = random.choice((1, 1, 2, 2, 3, 5))
        if slot == "$result" and self._method != "tour":  # a result has no inside to cut
            details |= {"back": 99, "sub_offset": 0}
        elif self._chance(0.04):
            details["headers"]["stream-fork-offset"] = f"{0:016}_{999_999:016}"
        source = f"{self._session()}/streams/{self._slot(0.5) if self._chance(0.05) else slot}"
        if self._chance(0.04):
            source = source.replace(*random.choice((("/demo/", "/other/"), ("/streams/", "/"))))
        details["headers"] |= {"stream-forked-from": source}
        if self._chance(0.15):
            details["headers"] |= {"stream-closed": "true"}
        if self._chance(0.15):
            details["headers"] |= random.choice(_EXPIRIES)
        path = f"{self._session('' if self._chance(0.04) else fork)}/streams/{slot}"
        self._forks.append(details | {"method": "PUT", "path": path, "id": fork})
        return self._forks[-1]

    def _look(self) -> Details:
        slot = f"/streams/{self._slot(0.4)}" if self._chance(0.75) else ""
        return {"method": self._random.choice(("GET", "HEAD")), "path": self._session() + slot}

    def _delete(self) -> Details:
        slot = f"/streams/{self._slot(0.5)}" if self._chance(0.7) else ""
        return {"method": "DELETE", "path": self._session() + slot}

    def _stray(self) -> Details:
        """A URL that no method has, or a method that the URL does not take."""
        random, session = self._random, self._session()
        paths = [self._endpoint.base + each for each in _STRAY_PATHS]
        paths += [session, f"{session}/streams/chunks", f"{session}/streams/scaled", "/gallery"]
        return {"method": random.choice(("GET", "POST", "PATCH")), "path": random.choice(paths)}

    def _wait(self) -> Details:
        return {}
