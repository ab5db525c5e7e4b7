"""The headers that an answer must carry, whatever the state of the stream."""

from collections.abc import Iterable, Iterator

from wavetank_model.streams import invariants as rules
from wavetank_model.streams.calls import Call, is_true
from wavetank_model.streams.tally import Tally
from wavetank_model.verdict import Violation


def check_form(calls: Iterable[Call], tally: Tally) -> Iterator[Violation]:
    cases = 0
    for call in calls:
        if call.status in (200, 201, 204) and call.method not in ("DELETE", "OPTIONS"):
            cases += "live=sse" not in call.exchange.query
        if call.status and (missing := _missing(call)):
            headline = f"A {call.status} to a {call.method} lacks {missing}."
            yield rules.COMPLETE_ANSWERS.broken(call.end, headline, str(call), call.name)
    tally.count(rules.COMPLETE_ANSWERS, cases)


def _missing(call: Call) -> str | None:
    reply, query = call.reply_headers, call.exchange.query
    is_close = is_true(call.headers, "stream-closed")
    is_fresh = call.appended or call.status == 201 or (call.status == 204 and not call.producer)
    if is_close and is_fresh and not call.says_closed:
        return "the Stream-Closed that was asked for"
    if call.method == "POST":
        if call.succeeded and call.producer and call.body and not call.says_closed:
            stated = "producer-epoch" in reply and "producer-seq" in reply
            return None if stated else "Producer-Epoch and Producer-Seq"
        needs_offset = call.appended or (call.status == 409 and call.says_closed)
    else:
        needs_offset = call.method != "DELETE" and call.status in (200, 201, 204)
        needs_offset &= "live=sse" not in query and call.method != "OPTIONS"
    if needs_offset and not call.offset:
        return "Stream-Next-Offset"
    if needs_offset and "live=long-poll" in query and not call.says_closed:
        if call.status == 204 and not is_true(reply, "stream-up-to-date"):
            return "Stream-Up-To-Date"
        if "stream-cursor" not in reply:
            return "Stream-Cursor"
    return None
