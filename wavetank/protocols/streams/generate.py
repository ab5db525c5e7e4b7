"""Drawing the steps of one run of the stream workload from its seed.

The streams are created first. Then come steps of the kinds in the scenario's `mix`, often so close
together that they race. A change to the order of the draws changes every seed's run.
"""

from random import Random
from typing import Any

import msgspec

from wavetank.protocols.streams import library_steps
from wavetank.protocols.streams.payloads import FLAVOURS, KINDS, is_json, kind_of
from wavetank.protocols.streams.settings import Settings
from wavetank.protocols.streams.unusual import ODDITIES
from wavetank.sim.plan import Step

DEFAULT_STREAM = "json-1"
TTL_SECONDS = 1

# Mean milliseconds between steps. An append takes 4, so the first two make most steps race.
_PACES_MS = (0.7, 2, 8, 40)
_SETUP_MS = 12
_PAIR_MS = 60
_LOOK_MS = 5
_LATE_MS = 1_200
_LETTERS = {"write": "m", "append": "m", "produce": "m", "follow": "r", "read": "r", "poll": "r"}
_LETTERS["catch-up"] = "r"

Details = dict[str, Any]


class Generator:
    def __init__(self, settings: Settings, random: Random) -> None:
        self._settings, self._random = settings, random
        self._steps: list[Step] = []
        self._counts: dict[str, int] = {}
        self._streams: dict[str, Details] = {}  # and how each was created
        self._epochs = [0] * settings.writers
        self._tuples: dict[str, tuple[int, int]] = {}
        self._at_ms = 0.0
        self._client = ""
        self._named = settings.streams

    def steps(self) -> list[Step]:
        settings, random = self._settings, self._random
        for number in range(1, settings.streams + 1):
            mixed = settings.content == "mixed"
            kind = random.choice(["json", *KINDS]) if mixed else settings.content
            stream = f"{kind}-{number}"
            self._streams[stream] = self._configuration()
            self._add("setup", "create", stream, self._streams[stream])
        if settings.in_pairs:
            return self._pairs()
        races_creation = settings.mix.create and self._chance(0.3)
        self._at_ms = 0 if races_creation else _SETUP_MS
        # Swarm testing: each seed leans on some kinds of step.
        mix = {name: weight * 4 ** random.random() for name, weight in self._weights().items()}
        actions = random.choices(list(mix), list(mix.values()), k=settings.steps)
        pace_ms = settings.pace_ms or random.choice(_PACES_MS)
        for action in actions:
            stream = random.choice(list(self._streams))
            getattr(self, f"_{action}")(stream)
            if action in ("append", "produce", "write"):
                self._look_after_append(stream)
            elif action == "close" and settings.mix.poll and self._chance(0.3):
                self._poll_after_close(stream)
            elif action == "fork" and "sub_offset" in self._steps[-1].details:
                self._cut_again(self._steps[-1].details["stream"])
            self._at_ms += pace_ms if settings.pace_ms else 2 * pace_ms * random.random()
            if settings.expiring_share and self._chance(0.15):
                self._at_ms += random.choice((1, 1, 4)) * TTL_SECONDS * 1000 - random.randrange(8)
        return sorted(self._steps, key=lambda step: step.at_ms)

    def _look_after_append(self, stream: str) -> None:
        """An append that goes with its stream before anybody has looked could be lost unseen."""
        if self._settings.mix.delete or self._settings.expiring_share:
            self._add_later(_LOOK_MS, f"watcher-{len(self._steps) % 3 + 1}", "head", stream)

    def _poll_after_close(self, stream: str) -> None:
        """The HEAD makes the run last until a server that lets the poll wait is clearly late."""
        client = f"poller-{self._counts.get('r', 0) + 1}"
        self._add_later(_LOOK_MS, client, "poll", stream, back=1, sse=self._chance(0.3))
        self._add_later(_LATE_MS, f"watcher-of-{stream}", "head", stream)

    def _add_later(
        self, delay_ms: float, client: str, action: str, stream: str, **details: object
    ) -> None:
        self._at_ms += delay_ms
        self._add(client, action, stream, details)
        self._at_ms -= delay_ms

    def _weights(self) -> dict[str, float]:
        weights = msgspec.structs.asdict(self._settings.mix)
        return {action: weight for action, weight in weights.items() if weight}

    def _pairs(self) -> list[Step]:
        """A long run buries most races under a close or a delete that came before."""
        random, mix = self._random, self._weights()
        for number, stream in enumerate(list(self._streams)):
            self._at_ms = began = _PAIR_MS * (number + 1)
            for prepare, share in (self._produce, 0.5), (self._fork, 0.1), (self._park, 0.5):
                if self._chance(share):
                    prepare(stream)
                self._at_ms += _PAIR_MS / 4
            if self._chance(0.4):
                self._add("", "read", stream, {})
                self._at_ms += 3
            for client, action in enumerate(random.choices(list(mix), list(mix.values()), k=2), 1):
                self._client = f"client-{2 * number + client}"
                getattr(self, f"_{action}")(stream)
                self._at_ms += random.choice((0, 0, 1, 2))
            self._at_ms = began + 2 * _PAIR_MS
            self._add("", random.choice(("head", "read")), stream, {"revalidate": True})
            self._client = ""
        return sorted(self._steps, key=lambda step: step.at_ms)

    def _park(self, stream: str) -> None:
        client = f"poller-{self._counts.get('r', 0) + 1}"
        self._add(client, "poll", stream, {"back": 1, "sse": self._chance(0.4)})

    def _add(self, client: str, action: str, stream: str, details: Details) -> None:
        letter = _LETTERS.get(action, action[0])
        self._counts[letter] = number = self._counts.get(letter, 0) + 1
        details = {name: value for name, value in details.items() if value}
        if stream != DEFAULT_STREAM:
            details["stream"] = stream
        client = (
            client or self._client or f"client-{self._random.randrange(self._settings.clients) + 1}"
        )
        self._steps.append(Step(client, int(self._at_ms), action, f"{letter}{number}", details))

    def _chance(self, share: float) -> bool:
        return self._random.random() < share

    def _payload(self) -> Details:
        settings, random = self._settings, self._random
        return {
            "flavour": self._chance(0.6) and random.choice(FLAVOURS[1:]),
            "count": self._chance(0.35) and random.randint(2, 3),
            "padding": self._chance(settings.large_share) and settings.large_bytes,
            "close": self._chance(settings.closing_share) and random.choice(("true", "TRUE")),
        }

    def _configuration(self) -> Details:
        expires = self._chance(self._settings.expiring_share)
        return {
            "expiry": expires and self._random.choice(("ttl", "ttl", "deadline")),
            "content": self._chance(0.25),
        }

    def _write(self, stream: str) -> None:
        producer = self._random.randrange(self._settings.writers)
        epoch = self._epochs[producer]
        if epoch and self._chance(0.3):
            epoch -= 1
        client = f"writer-{producer + 1}"
        if epoch:
            client += f".{epoch}"
        self._add(client, "write", stream, self._payload() | library_steps.write(self._random))

    def _restart(self, stream: str) -> None:
        self._epochs[self._random.randrange(self._settings.writers)] += 1
        self._write(stream)

    def _append(self, stream: str) -> None:
        stream_seq = self._chance(0.3) and f"{len(self._steps) + self._random.randint(-4, 4):07d}"
        details = {"stream_seq": stream_seq, "wrong_type": self._chance(0.03)}
        self._add("", "append", stream, self._payload() | details)

    def _produce(self, stream: str) -> None:
        self._add("", "produce", stream, self._payload() | self._next_tuple(stream))

    def _next_tuple(self, stream: str) -> Details:
        epoch, seq = self._tuples.get(stream, (0, 0))
        trick = self._random.choice(("", "", "", "", "again", "gap", "new", "old", "broken"))
        if trick == "new":
            epoch, seq = epoch + 1, 0
        if trick in ("", "new"):
            self._tuples[stream] = epoch, seq + 1
        return {
            "epoch": max(0, epoch - (trick == "old")),
            "seq": max(0, seq + {"again": -1, "gap": 1}.get(trick, 0)),
            "broken": trick == "broken",
        }

    def _close(self, stream: str) -> None:
        details = {"as_producer": True, **self._next_tuple(stream)} if self._chance(0.4) else {}
        details.pop("broken", None)  # it has no body
        self._add("", "close", stream, details | {"shout": self._chance(0.3)})

    def _position(self) -> Details:
        """From the start, from `now`, or from the offset that was seen so many answers ago."""
        way = self._random.choice(("start", "start", "now", "known", "known"))
        back = way == "known" and self._random.choice((1, 1, 1, 2, 3, 5))
        return {"now": way == "now", "back": back}

    def _read(self, stream: str) -> None:
        self._add("", "read", stream, self._position() | {"revalidate": self._chance(0.3)})

    def _poll(self, stream: str) -> None:
        client = f"poller-{self._counts.get('r', 0) + 1}"
        self._add(client, "poll", stream, self._position() | {"sse": self._chance(0.4)})

    def _follow(self, stream: str) -> None:
        client = f"reader-{self._counts.get('r', 0) + 1}"
        details = library_steps.follow(self._random)
        self._add(client, "follow", stream, self._position() | details)

    def _catch_up(self, stream: str) -> None:
        client = f"reader-{self._counts.get('r', 0) + 1}"
        details = library_steps.catch_up(self._random)
        # A read from the start has the most pages.
        position = {} if self._chance(0.5) else self._position()
        self._add(client, "catch-up", stream, position | details)

    def _head(self, stream: str) -> None:
        self._add("", "head", stream, {})

    def _delete(self, stream: str) -> None:
        if self._chance(0.6):  # what nobody has read cannot be checked
            self._add("", "read", stream, {})
        self._add("", "delete", stream, {})
        if self._chance(0.2):
            self._add_later(_LOOK_MS, "", "delete", stream)
        if self._settings.mix.create and self._chance(0.5):
            self._at_ms += self._random.choice((0, 1, 3, 8))
            self._create(stream)

    def _create(self, stream: str) -> None:
        details = self._streams[stream]
        if self._chance(0.3):
            details = details | (self._cut() if "source" in details else self._configuration())
        self._add("", "fork" if "source" in details else "create", stream, details)

    def _fork(self, source: str) -> None:
        stream = self._new_name(source)
        self._streams[stream] = details = self._configuration() | self._cut() | {"source": source}
        self._add("", "fork", stream, details)

    def _cut_again(self, fork: str) -> None:
        """A cut inside an append is used once more: by the same PUT, or by a fork of the fork."""
        details: dict[str, Any] = self._streams[fork] | {"offset_of": fork}
        stream = fork
        if self._chance(0.5):
            stream, sub_offset = (
                self._new_name(fork),
                self._random.randint(1, details["sub_offset"]),
            )
            self._streams[stream] = details = details | {"source": fork, "sub_offset": sub_offset}
        self._add_later(_SETUP_MS, "", "fork", stream, **details)

    def _new_name(self, like: str) -> str:
        self._named += 1
        return f"{kind_of(like)}-{self._named}"

    def _unusual(self, stream: str) -> None:
        """A plain step, with one oddity or two."""
        random = self._random
        if self._chance(0.02):
            self._watch_expiry(self._new_name(stream))
            return
        fitting = [n for n, each in ODDITIES.items() if is_json(stream) or "json" not in each.uses]
        names = [random.choice(fitting)]
        action = random.choice(ODDITIES[names[0]].actions)
        if self._chance(0.3):
            sound = [n for n in fitting if not ODDITIES[n].is_malformed]
            names.insert(0, random.choice([n for n in sound if action in ODDITIES[n].actions]))
        is_malformed, tuples = ODDITIES[names[-1]].is_malformed, dict(self._tuples)
        known = len(self._streams)
        if action == "create" and self._chance(0.6):
            stream = self._new_name(stream)
            self._streams[stream] = {}
        getattr(self, f"_{action}")(stream)
        if is_malformed:  # so that later steps are not wasted on what it did not do
            self._tuples = tuples
            if len(self._streams) > known:
                self._streams.popitem()
        uses = sorted({feature for name in names for feature in ODDITIES[name].uses})
        self._steps[-1].details.update({"odd": names} | ({"uses": uses} if uses else {}))

    def _watch_expiry(self, stream: str) -> None:
        """A HEAD must not keep a stream alive, and a reader who waits may."""
        client = f"watcher-of-{stream}"
        self._add(client, "create", stream, {"expiry": "ttl"})
        if self._chance(0.3):
            self._at_ms += _SETUP_MS
            self._add(f"poller-of-{stream}", "poll", stream, {"sse": True})
        for count in range(1, 7):
            self._add_later(count * 700 * TTL_SECONDS, client, "head", stream)

    def _cut(self) -> Details:
        back = self._chance(0.7) and self._random.randint(1, 4)
        return {
            "back": back,
            "sub_offset": back and self._chance(0.4) and self._random.randint(1, 3),
            "typed": self._chance(0.5),
            "wrong_type": self._chance(0.1),
            "close": self._chance(0.1) and "true",
        }
