"""Drawing the steps of one run of the client workload.

Each step has a client and a stream of its own. Its details are a `Script`.
"""

from random import Random
from typing import Any

import msgspec
from msgspec.structs import replace

from wavetank.protocols.stream_clients import quirks
from wavetank.protocols.stream_clients.abilities import Abilities
from wavetank.protocols.stream_clients.drills import DRILLS
from wavetank.protocols.stream_clients.script import Call, Script, Trouble
from wavetank.protocols.stream_clients.troubles import REFUSALS
from wavetank.protocols.streams.payloads import FLAVOURS
from wavetank.sim.plan import Step

_WEIGHTS = {"sse": 5, "long-poll": 2, "catch-up": 1.5, "write": 5, "manage": 1}
_DRILLS_PER_STEP = 0.5
_VARIANTS = 60  # which any small number of choices divides
_TTLS = (None, None, 0, 1, 3_600, 10_000_000, 31_536_000)
_OF_A_MUST = ("many-lines", "many-lines", "odd-offsets", "number-offsets")
_QUIRKS = {
    "sse": quirks.OF_ALL | quirks.OF_PAGES | quirks.OF_EVENTS,
    "long-poll": quirks.OF_ALL | quirks.OF_PAGES,
    "catch-up": quirks.OF_ALL | quirks.OF_PAGES,
    "write": quirks.OF_ALL | quirks.OF_APPENDS,
    "manage": quirks.OF_ALL,
}


class Generator:
    def __init__(self, abilities: Abilities, random: Random) -> None:
        self._abilities, self._random = abilities, random
        self._steps: list[Step] = []

    def steps(self, count: int) -> list[Step]:
        random, ways = self._random, self._abilities.ways
        if not ways:
            return []
        for way, kind in random.choices(ways, [_WEIGHTS[way] for way, _ in ways], k=count):
            self._add(way, self._script(way, kind))
        if self._abilities.follows_golem:
            for name in random.choices(list(DRILLS), k=round(count * _DRILLS_PER_STEP)):
                script = replace(random.choice(DRILLS[name].scripts), drill=name)
                way = "write" if script.calls else script.live
                if (way, script.told_kind or script.kind) in ways:
                    self._add(way, script)
        return self._steps

    def _add(self, way: str, script: Script) -> None:
        action = "follow" if way in ("sse", "long-poll") else way
        number = len(self._steps) + 1
        details = msgspec.json.decode(msgspec.json.encode(script))
        self._steps.append(Step(f"client-{number}", number, action, f"s{number}", details))

    def _script(self, way: str, kind: Any) -> Script:
        random = self._random
        script = Script(
            kind,
            self._quirks(way),
            size=random.randint(1, 3),
            variant=random.randrange(_VARIANTS),
            retries=random.choice((0, 2, 5)),
            trouble=self._trouble(way) if self._chance(0.2) else None,
        )
        if way == "write":
            return replace(script, epoch=random.choice((0, 0, 3)), calls=self._writes(kind))
        if way == "manage":
            return replace(script, calls=self._management(kind), closes_apart=self._chance(0.5))
        is_short = way != "catch-up" or self._chance(0.3)
        return replace(
            script,
            live="sse" if way == "sse" else "long-poll",
            held=self._flavours(kind, random.randint(0, 2) if is_short else 4),
            coming=self._flavours(kind, random.choice((0, 1, 2, 3, 3))),
            gap_ms=random.choice((1, 3, 20, 20, 300, 1_300)),
            closes_apart=self._chance(0.5),
            start=random.choice(("start", "start", "middle", "now")),
            idle_ms=random.choice((1, 50)) if self._chance(0.2) else 0,
            stop_after=random.randint(1, 4) if self._chance(0.15) else 0,
        )

    def _quirks(self, way: str) -> tuple[str, ...]:
        """Mostly few, so that a story can say which one it was."""
        random = self._random
        chosen = random.sample(list(_QUIRKS[way]), random.choice((0, 1, 1, 1, 2, 3, 6)))
        if self._chance(0.25):
            chosen = [name for name in [random.choice(_OF_A_MUST)] if name in _QUIRKS[way]]
        if "small-pages" in _QUIRKS[way] and chosen and self._chance(0.3):
            chosen.append(random.choice(("small-pages", "small-pieces")))
        losers = [second for first, second in quirks.RIVALS if first in chosen]
        return tuple(name for name in dict.fromkeys(chosen) if name not in losers)

    def _trouble(self, way: str) -> Trouble:
        names = [*REFUSALS, "hang-up"]
        if way != "manage":
            names += ["deleted"] * 2
        if way == "write":
            names += ["closed", "fenced"] * 2
        random = self._random
        return Trouble(random.choice(names), random.randint(0, 3), random.choice((1, 1, 3)))

    def _writes(self, kind: str) -> tuple[Call, ...]:
        random, calls = self._random, []
        is_eager = self._chance(0.6)
        for flavour in self._flavours(kind, random.choice((1, 2, 3, 4, 6, 12))):
            calls.append(Call("append", flavour, random.choice((1, 1, 3))))
        ending = random.choice(("", "close", "close", "with-append", "dispose"))
        if not self._abilities.closes_streams and ending != "dispose":
            ending = ""
        if ending == "with-append":
            calls[-1] = replace(calls[-1], close=True)
        elif ending:
            calls.append(Call("close_stream" if ending == "close" else "dispose"))
        for number in range(1, len(calls)):
            if is_eager and self._chance(0.8):
                calls[number] = replace(calls[number], overlap_ms=random.choice((0, 0, 1, 3, 6)))
        if not is_eager and self._chance(0.3):
            calls.insert(random.randrange(len(calls)), Call("restart"))
        if ending in ("close", "with-append") and self._chance(0.3):
            calls.append(Call("close_stream", overlap_ms=random.choice((None, 0))))
        return tuple(calls)

    def _management(self, kind: str) -> tuple[Call, ...]:
        random = self._random
        [flavour] = self._flavours(kind, 1)
        create = Call("create", flavour, random.choice((0, 1, 3)), ttl=random.choice(_TTLS))
        calls = [Call("head"), create, create, Call("head"), Call("delete"), Call("head")]
        return tuple(call for call in calls if self._chance(0.85)) or (create,)

    def _flavours(self, kind: str, count: int) -> tuple[str, ...]:
        has_big = kind != "json" or self._abilities.keeps_big_numbers
        flavours = [each for each in FLAVOURS if has_big or each != "big"]
        return tuple(self._random.choices(flavours, k=count))

    def _chance(self, share: float) -> bool:
        return self._random.random() < share
