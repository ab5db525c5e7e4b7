"""What each agent of `gallery.py` must give its clients, for given arguments and inputs.

It is stated here without asking the runtime, so that it can judge the runtime.
"""

import base64
from typing import Any

from wavetank_model.sessions.exact.state import Endpoint, Flow, Limits, SlotRule

BYTES = "application/octet-stream"
LIMITS = Limits(body_bytes=16_000, messages=4, forks=2, fork_bytes=20_000)

Flows = dict[str, Flow]


def _split(arguments: dict[str, Any], inputs: Flows) -> Flows:
    numbers, ending = inputs["numbers"]
    if bad := [index for index, number in enumerate(numbers) if number <= 0]:
        numbers, ending = numbers[: bad[0]], "cancelled"
    chunks = inputs["photo"]
    return {
        "products": Flow([number * arguments["factor"] for number in numbers], ending),
        "shouted": Flow([chunk.upper() for chunk in chunks.items], chunks.ending),
    }


def _result(value: str, ending: str) -> Flows:
    return {"$result": Flow([value] if ending == "closed" else [], ending)}


def _total(arguments: dict[str, Any], inputs: Flows) -> Flows:
    rows, ending = inputs["rows"]
    amount = arguments["start"] + sum(map(sum, rows))
    return _result(f"{arguments['name']} {amount} {arguments['unit']}", ending)


def _first(arguments: dict[str, Any], inputs: Flows) -> Flows:
    words, ending = inputs["words"]
    return {"": Flow([], "closed" if words else ending)}


def _size(arguments: dict[str, Any], inputs: Flows) -> Flows:
    chunks, ending = inputs["chunks"]
    return _result(base64.b64encode(b"x" * len(chunks)).decode(), ending)


def _tour(arguments: dict[str, Any], inputs: Flows) -> Flows:
    sights = ["lap 0", "lap 1", "slept", "timed", "timed out", "refused", "refused", "no threads"]
    return {"$result": Flow(sights, "closed")}


def _is_whole(item: Any) -> bool:
    return type(item) is int


def _is_row(item: Any) -> bool:
    return isinstance(item, list) and all(map(_is_whole, item))


_OUTPUT = SlotRule(is_input=False)

ENDPOINTS = {
    "split": Endpoint(
        "/gallery/demo/split",
        {
            "numbers": SlotRule(True, fits=_is_whole),
            "photo": SlotRule(True, "image/png"),
            "products": _OUTPUT,
            "shouted": SlotRule(False, BYTES),
        },
        _split,
        in_query={"by": "factor"},
        types={"factor": int},
        defaults={"factor": 2},
    ),
    "total": Endpoint(
        "/gallery/demo/total",
        {"rows": SlotRule(True, fits=_is_row), "$result": _OUTPUT},
        _total,
        in_path={"name": "demo"},
        types={"start": int, "unit": str},
        defaults={"unit": "m"},
        takes_slot_deletes=False,
        takes_cancels=False,
    ),
    "first": Endpoint(
        "/gallery/demo/first",
        {"words": SlotRule(True, fits=lambda item: isinstance(item, str))},
        _first,
    ),
    "size": Endpoint(
        "/gallery/demo/size", {"chunks": SlotRule(True, BYTES), "$result": _OUTPUT}, _size
    ),
    "tour": Endpoint("/gallery/demo/tour/5", {"$result": _OUTPUT}, _tour, in_path={"laps": 5}),
    "locked": Endpoint(
        "/oddities/locked",
        {"chunks": SlotRule(True, BYTES), "$result": SlotRule(False, BYTES)},
        lambda arguments, inputs: {"$result": inputs["chunks"]},
        takes_writes=False,
    ),
}
