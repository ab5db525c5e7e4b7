"""The checks that follow state and files, with no simulator."""

import gzip
import json

import pytest

from wavetank_model.check import Judgement
from wavetank_model.offload.ledger import Ledger, messages_in
from wavetank_model.offload.published import NAMESPACE, Conversation

PAGE = b'["m1","m2"]'


def losses_after(*steps):
    """A step is a state value, or a writer with all the files. m1 and m2 start in state."""
    ledger, files = Ledger(), {}
    for time, step in enumerate([b"m1 m2 m3", *steps]):
        if isinstance(step, bytes):
            ledger.reclaim(time, ledger.state_changed("log", step))
        else:
            gone, files = dict.fromkeys(files), step[1]
            ledger.files_changed(time, gone | files, step[0])
    return [(loss.rule.name, sorted(loss.messages)) for loss in ledger.losses if loss.messages]


EARLY = [("archive-before-reclaim", ["m1", "m2"])]
WRITTEN = "one", {"a": PAGE}
CASES = {
    "written, then dropped": ([WRITTEN, b"m3"], []),
    "dropped, then written": ([b"m3", WRITTEN], EARLY),
    "on the way to another key": ([b"m3", b"m1 m2 m3"], []),
    "dropped before the rename": ([("one", {"tmp": PAGE}), b"m3", WRITTEN], EARLY),
    "a log that is rotated later": ([WRITTEN, b"m3", ("two", {"old": PAGE})], []),
    "a log that grows": ([WRITTEN, b"m3", ("two", {"a": PAGE + b'\n["m3"]'})], []),
    "compacted": (
        [WRITTEN, b"m3", ("two", {"a": PAGE, "b": b"m1 m2"}), ("two", {"b": b"m1 m2"})],
        [],
    ),
    "removed": ([WRITTEN, b"m3", ("two", {})], EARLY),
    "overwritten": ([WRITTEN, b"m3", ("two", {"a": b"[]"})], [("archive-immutable", ["m1", "m2"])]),
    "torn by a power loss": ([WRITTEN, b"m3", (None, {"a": PAGE[:-1]})], EARLY),
    "its rename is undone": ([WRITTEN, b"m3", (None, {"tmp": PAGE})], EARLY),
}


@pytest.mark.parametrize(("steps", "losses"), CASES.values(), ids=CASES)
def test_a_message_must_always_be_somewhere(steps, losses):
    assert losses_after(*steps) == losses


@pytest.mark.parametrize(
    "data",
    [b'{"text": "m12"}', b'"x\\nm12"', gzip.compress(b"m12", mtime=0), b"\xa3m12\x01 item12 m12x"],
)
def test_a_message_is_found_in_any_wrapping(data):
    assert messages_in(data) == {"m12"}


def test_the_published_layout_has_sealed_segments_and_named_files():
    judgement = Judgement()
    conversation = Conversation("c", judgement)

    def write(name, value):
        conversation.state_changed(0, f"history/{name}", value and json.dumps(value).encode())

    write("segment/0", {"messages": ["a"]})
    write("segment/1", {"messages": ["b"]})
    reserved = {"firstSegment": 0, "lastSegment": 1}
    write("meta", {"messageSequence": 2, "headSegment": 0, "tailSegment": 2, "offload": reserved})
    write("segment/0", None)
    conversation.files_changed(0, {f"{NAMESPACE}/Yw/000000000000.json": b'["a"]'})
    assert judgement.violations == []
    write("segment/1", {"messages": ["c"]})
    conversation.files_changed(0, {f"{NAMESPACE}/Yw/000000000000.json": b"[]"})
    assert [v.invariant for v in judgement.violations] == [
        "sealed-reservation",
        "archive-immutable",
    ]
