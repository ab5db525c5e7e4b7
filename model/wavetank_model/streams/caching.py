"""What a cache relies on: ETags, cursors and `Cache-Control`. Section 10.1."""

import math
from collections.abc import Iterable, Iterator

from wavetank_model.streams import invariants, rules
from wavetank_model.streams.calls import NOW, Call, Span, is_cacheable
from wavetank_model.streams.history import Declared
from wavetank_model.streams.tally import Tally
from wavetank_model.verdict import Contrast, Violation, quote


def date_cached_copies(calls: list[Call]) -> None:
    """Moves the start of each cached read back to that of the read whose answer it repeats.

    The copy is as old as the original, whatever its `Age` says.
    """
    if not any(call.cached for call in calls):
        return
    originals: dict[tuple[object, ...], Call] = {}
    for call in calls:
        if call.method != "GET" or call.status != 200:
            continue
        exchange, reply = call.exchange, call.reply_headers
        key = call.path, exchange.query, call.offset, reply.get("etag"), call.says_closed
        if not call.cached:
            if is_cacheable(reply) and exchange.complete:
                originals.setdefault((*key, exchange.reply), call)
        elif original := originals.get((*key, exchange.reply)):
            call.start = min(call.start, original.start)


def revalidated(calls: list[Call]) -> dict[Call, Span]:
    """The page that each 304 repeats, as far as the history has it."""
    repeats: dict[Call, Span] = {}
    if not any(call.status == 304 for call in calls):
        return repeats
    pages: dict[tuple[str, str, str | None], Span] = {}
    for call in sorted(calls, key=lambda call: call.end):
        url = call.path, call.exchange.query
        if call.status == 200 and "etag" in call.reply_headers and call.live != "sse":
            pages.update({(*url, call.reply_headers["etag"]): span for span in call.spans})
        elif call.status == 304:
            etag = call.headers.get("if-none-match")
            if page := pages.get((*url, etag)):
                repeats[call] = page
    return repeats


def check_caching(
    calls: list[Call], declared: Declared, outage_at: float, tally: Tally
) -> Iterator[Violation]:
    """Yields the violations in the cache lifetimes, ETags and cursors of reads.

    `calls` are those of one path, in the order of their starts.
    """
    reads = [call for call in calls if call.method in ("GET", "HEAD") and call.succeeded]
    for call in reads:
        yield from _check_lifetime(call, tally)
        if call.method == "GET" and call.live != "sse":
            yield from _check_etag(call, declared, tally)
    live = [call for call in reads if call.live and not call.cached]
    yield from _check_cursors(live, outage_at, tally)


def check_etags_vary(calls: Iterable[Call]) -> Iterator[Violation]:
    """Yields a violation where two different pages at one URL have the same ETag.

    `calls` must all have met one stream. A cache keeps each URL apart.
    """
    first_with: dict[tuple[str, str], Call] = {}
    for call in calls:
        if call.method != "GET" or call.status != 200 or "etag" not in call.reply_headers:
            continue
        etag = call.reply_headers["etag"]
        first = first_with.setdefault((call.exchange.query, etag), call)
        if first.offset != call.offset and not etag.startswith("W/"):
            change = f"{first} ends at {first.offset}, and {call} at {call.offset}"
        elif first.says_closed != call.says_closed:
            change = f"{first} and {call} differ in Stream-Closed"
        else:
            continue
        headline = f"Two different pages have the ETag {etag}."
        evidence = Contrast("two different ETags", f"{etag} for both", change)
        time = max(first.end, call.end)
        yield rules.ETAG_VARIES.broken(time, headline, evidence, first.name, call.name)


def _check_lifetime(call: Call, tally: Tally) -> Iterator[Violation]:
    if call.method == "HEAD":
        what = "A HEAD"
    elif call.asked_offset == NOW:
        what = "A read from now"
    elif call.status == 204 and call.live and not call.says_closed:
        what = "A long-poll that timed out"
    else:
        return
    tally.count(invariants.TAIL_NOT_CACHED)
    if is_cacheable(call.reply_headers):
        evidence = Contrast(
            "Cache-Control: no-store", f"Cache-Control: {call.reply_headers['cache-control']}"
        )
        yield rules.TAIL_NOT_CACHED.broken(call.end, f"{what} may be cached.", evidence, call.name)


def _check_etag(call: Call, declared: Declared, tally: Tally) -> Iterator[Violation]:
    etag, asked = call.reply_headers.get("etag"), call.headers.get("if-none-match")
    if call.status == 304:
        tally.count(invariants.CACHES_MOVE_ON)
        is_wrong = not asked or (etag and asked != "*" and _bare(etag) not in asked)
        if is_wrong or call.exchange.reply:
            headline = f"A 304 {'does not match its request' if is_wrong else 'has a body'}."
            got = (
                f"304 with ETag: {etag}"
                if is_wrong
                else f"{len(call.exchange.reply)} bytes of body"
            )
            note = f"{call.name} sent If-None-Match: {asked}"
            evidence = Contrast("200" if is_wrong else "no body", got, note)
            yield rules.NOT_MODIFIED.broken(call.end, headline, evidence, call.name)
    elif call.status != 200 or call.asked_offset == NOW:
        return
    elif etag:
        tally.count(invariants.CACHES_MOVE_ON)
        if etag == asked and not call.live and not call.cached:
            headline = "A page is sent again to a reader who has it."
            note = f"it sent If-None-Match: {asked}, and got the same ETag"
            evidence = Contrast("304", call.answer, note)
            yield rules.NOT_MODIFIED.broken(call.end, headline, evidence, call.name)
    elif declared.all_headers and "etag" not in declared.lacks:
        evidence = Contrast("an ETag header", f"no such header, in the answer to {call.name}")
        yield rules.HAS_ETAG.broken(call.end, "A page has no ETag.", evidence, call.name)


def _check_cursors(calls: list[Call], outage_at: float, tally: Tally) -> Iterator[Violation]:
    """A cursor that answers no other counts intervals of time, so only an outage sets it back."""
    unprompted: list[tuple[Call, int]] = []
    for call in calls:
        cursors, sent = _cursors(call), call.parameter("cursor")
        if not cursors:
            continue
        tally.count(invariants.CACHES_MOVE_ON)
        if sent:
            stuck = [each for each in cursors if not _is_past(each, sent)]
            if stuck:
                evidence = Contrast(
                    f"a cursor past {quote(sent)}, which {call.name} sent", quote(stuck[0])
                )
                headline = "A cursor does not advance."
                yield rules.CURSOR_ADVANCES.broken(call.end, headline, evidence, call.name)
        elif _is_number(cursors[0]) and call.exchange.last_heard < outage_at:
            unprompted.append((call, int(cursors[0])))
            if _is_number(cursors[-1]) and int(cursors[-1]) < int(cursors[0]):
                evidence = Contrast(
                    f"at least {cursors[0]}, which {call.name} got first", cursors[-1]
                )
                time = call.exchange.last_heard
                yield rules.CURSOR_ADVANCES.broken(time, "A cursor goes back.", evidence, call.name)
    yield from _check_cursors_grow(unprompted)


def _check_cursors_grow(cursors: list[tuple[Call, int]]) -> Iterator[Violation]:
    ended = sorted(cursors, key=lambda each: each[0].exchange.last_heard, reverse=True)
    highest, given_to = -math.inf, None
    for call, cursor in cursors:
        while ended and ended[-1][0].exchange.last_heard < call.start:
            earlier, its_cursor = ended.pop()
            if its_cursor > highest:
                highest, given_to = its_cursor, earlier
        if given_to and cursor < highest:
            evidence = Contrast(f"at least {highest}, which {given_to.name} had got", str(cursor))
            names = given_to.name, call.name
            yield rules.CURSOR_ADVANCES.broken(call.end, "A cursor goes back.", evidence, *names)
            return


def _cursors(call: Call) -> list[str]:
    controls = (event.control for event in call.events if event.kind == b"control")
    given = [call.reply_headers.get("stream-cursor"), *(c.get("streamCursor") for c in controls)]
    return [str(each) for each in given if each is not None]


def _is_past(cursor: str, sent: str) -> bool:
    if _is_number(cursor) and _is_number(sent):
        return int(cursor) > int(sent)
    return cursor != sent


def _is_number(text: str) -> bool:
    return text.isdecimal() and len(text) < 16


def _bare(etag: str) -> str:
    return etag.removeprefix("W/")
