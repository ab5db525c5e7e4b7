"""Judging a client library by the history of a stream that it shares with others."""

from collections.abc import Iterable, Iterator

from wavetank_model.streams import client_rules, gaps
from wavetank_model.streams import invariants as rules
from wavetank_model.streams.calls import NOW, Call, is_true, number, spans
from wavetank_model.streams.content import Content
from wavetank_model.streams.history import Consumed, Written
from wavetank_model.streams.tally import Tally
from wavetank_model.streams.timeline import Timeline
from wavetank_model.streams.values import show_bytes, without_whitespace
from wavetank_model.verdict import Contrast, Violation


def check_requests(calls: Iterable[Call], tally: Tally) -> Iterator[Violation]:
    """Yields a violation for each request that a library should not have sent, or not yet.

    `calls` must be in the order of their starts.
    """
    previous: dict[tuple[str, str], Call] = {}
    uncertain: dict[tuple[str, str], Call] = {}
    highest: dict[tuple[str, str, str, int], int] = {}
    for call in calls:
        exchange = call.exchange
        if not exchange.by_library:
            continue
        sender = exchange.client, call.path
        before, previous[sender] = previous.get(sender), call
        if before and before.exchange.status in (429, 503):
            asked, waited = (
                number(before.reply_headers, "retry-after"),
                exchange.start - before.exchange.end,
            )
            if asked:
                tally.count(rules.HONOURS_RETRY_AFTER)
            elif asked is None and "retry-after" in before.reply_headers:
                tally.skip(gaps.RETRY_DATE, call)
            if asked and waited < asked - 0.002:
                headline = "A client retries sooner than the server asked."
                got = f"{call.name} went out after {waited:.2f} s"
                evidence = Contrast(f"a pause of {asked} s, as Retry-After asked", got)
                yield client_rules.WAITS_AS_ASKED.broken(call.start, headline, evidence, call.name)
        if call.method != "POST":
            continue
        if call.producer:
            key = *sender, call.producer.id, call.producer.epoch
            if call.producer.seq > highest.get(key, call.producer.seq) + 1:
                headline = "A writer skips a sequence number."
                evidence = Contrast(f"seq {highest[key] + 1}", f"{call.name} sends {call.producer}")
                yield client_rules.NUMBERS_IN_TURN.broken(call.start, headline, evidence, call.name)
            highest[key] = max(call.producer.seq, highest.get(key, -1))
        if pending := uncertain.get(sender):
            tally.count(rules.PENDING_APPEND_UNCHANGED)
            if change := _change(pending, call):
                headline = f"An append with no answer is followed by one with {change}."
                expected = f"{_request(pending)} again, as in {pending}"
                if not pending.producer:
                    expected = f"producer headers, or no repeat of {pending}"
                evidence = Contrast(expected, _request(call))
                yield client_rules.RESENDS_UNCHANGED.broken(
                    call.start, headline, evidence, pending.name, call.name
                )
        if call.status is None and exchange.outcome != "fail":
            uncertain[sender] = call
        elif call.status and call.status != 429:
            uncertain.pop(sender, None)


def check_written(written: Written, content: Content) -> Iterator[Violation]:
    data = content.context.payload(written.data, content.is_json) or b""
    write = content.writes.get(data)
    if write and (write.places or any(call in content.floating for call in write.possible)):
        return
    if data in content.data:
        return
    show, rule = content.diagnosis.show, client_rules.RETURNS_WHEN_WRITTEN
    headline = f"{show(data)} was acknowledged, and is not in the stream."
    got = "no request of it appended that"
    for call in content.life.calls:
        sent = content.context.payload(call.body, content.is_json)
        is_own = call.name == written.name and written.start <= call.start <= written.end
        if sent and call.appended and is_own:
            got = f"it appended {show(sent)}"
            if sent not in data:
                rule, headline = client_rules.WRITES_AS_GIVEN, "A writer changes what it was given."
    evidence = Contrast(f"{show(data)} in the stream, as {written.name} returned", got)
    yield rule.broken(written.end, headline, evidence, written.name)


def check_consumed(read: Consumed, requests: list[Call], timeline: Timeline) -> Iterator[Violation]:
    """Yields a violation if what a library's reader gave is not what its stream held.

    `requests` are those that the reader sent, in order.
    """
    content, name = timeline.content, read.name
    diagnosis, first = content.diagnosis, content.index_of(read.offset)
    tally = content.context.tally
    if read.offset != NOW:
        if gap := content.why_untrusted(read.offset, read.start):
            tally.skip(gap, read)
            return
        if first is None:
            tally.skip(gaps.UNPLACED_READ, read)
            return
    seen = diagnosis.decode_array(name, read.end, read.data) if content.is_json else read.data
    expected = bytes(content.data[first or 0 : content.exact_end])
    lossy = read.by_sse and not content.is_json
    if content.floating and (first is None or len(seen) >= len(_as_read(expected, lossy))):
        tally.skip(gaps.READ_AHEAD, read)
        return
    if expected or seen:
        tally.count(rules.GAPLESS_READ)
    if not diagnosis.compare(
        name, read.end, expected, seen, "inside" if first is None else "prefix", lossy
    ):
        return
    expected, seen = _as_read(expected, lossy), _as_read(seen, lossy)
    unread = expected[(expected.rfind(seen) if first is None else 0) + len(seen) :]
    if read.ending == "end":
        tally.count(rules.TRUE_EOF)
    if read.ending == "end" and (unread or timeline.closed_from > timeline.last):
        headline = "A reader ends cleanly before the stream does."
        evidence = Contrast(f"{name} to go on, as nobody closed the stream", "a clean end")
        harmed = []
        if unread:
            evidence = diagnosis.contrast(expected, expected[: -len(unread)], read.end)
            if evidence.expected == evidence.got:  # the rest was appended only later
                evidence = Contrast(f"{name} to go on, as the stream was open", "a clean end")
            else:
                harmed = [
                    call.name for call in diagnosis.writers_at(content.exact_end - len(unread))
                ]
        yield client_rules.ENDS_WHEN_CLOSED.broken(read.end, headline, evidence, *harmed, name)
    if read.ending == "caught-up" and first is not None:  # from `now`, nothing is due
        yield from _check_caught_up(read, requests, timeline, first, first + len(seen))
    checkpoint = content.index_of(read.checkpoint)
    if first is not None and checkpoint is not None:
        passed = _as_read(bytes(content.data[first:checkpoint]), lossy)
        if len(passed) > len(seen):
            headline = "A reader's checkpoint has passed data that it never gave."
            got = f"resuming {name} would skip {diagnosis.show(passed[len(seen) :])}"
            evidence = Contrast("a checkpoint just after the last item that it gave", got)
            harmed = [call.name for call in diagnosis.writers_at(first + len(seen))]
            yield client_rules.DRAINS_FIRST.broken(read.end, headline, evidence, *harmed, name)


def _check_caught_up(
    read: Consumed, requests: list[Call], timeline: Timeline, first: int, reached: int
) -> Iterator[Violation]:
    """Yields a violation if a catch-up read stops short of data acknowledged before it began.

    The read gave the stream's data from the index `first` up to `reached`.
    """
    content, tally = timeline.content, timeline.content.context.tally
    due = timeline.acknowledged_before(read.start)
    if due is None or due.at <= first:
        return
    gap = _why_excused(read, requests, content, reached) if reached < due.at else None
    if gap:
        tally.skip(gap, read)
        return
    tally.count(rules.COMPLETE_CATCH_UP)
    if reached < due.at:
        missed = content.diagnosis.show(content.data[reached : due.at])
        headline = "A catch-up read ends before the data does."
        data = bytes(content.data[first : due.at])
        evidence = content.diagnosis.contrast(data, data[: reached - first], read.end).noting(
            f"{read.name} never gave {missed}, though {due.call} had been acknowledged "
            f"before it began; {_last_answer(requests)}"
        )
        names = [call.name for call in content.diagnosis.writers_at(reached) or [due.call]]
        yield client_rules.READS_EVERY_PAGE.broken(read.end, headline, evidence, *names, read.name)


def _why_excused(
    read: Consumed, requests: list[Call], content: Content, reached: int
) -> gaps.Gap | None:
    """Why a catch-up read may have been right to stop short."""
    # A cache may keep a page that once reached the tail (10.1), and a client may believe it (5.6).
    for call in requests:
        for span in spans(call):
            is_tail = span.says_up_to_date or span.after == span.until
            if call.cached and is_tail and content.index_of(span.until) == reached:
                return gaps.STALE_TAIL
    # A stream that has gone holds nothing. But to end cleanly after some of its pages hides a loss.
    statuses = {call.status for call in requests if call.status}
    if statuses and statuses <= {404, 410} and content.life.removable_from < read.end:
        return gaps.ALREADY_GONE
    return None


def _last_answer(requests: list[Call]) -> str:
    answers = [call for call in requests if call.exchange.status]
    if not answers:
        return "it got no answer"
    last = answers[-1]
    if not last.succeeded:
        return f"its last answer was a {last.exchange.status}"
    if not is_true(last.reply_headers, "stream-up-to-date"):
        return "its last answer lacked Stream-Up-To-Date"
    if not last.exchange.complete:
        return "its last answer was not read to the end"
    return "its last answer had Stream-Up-To-Date, and it did not give all that it was sent"


def _as_read(data: bytes, lossy: bool) -> bytes:
    """Whitespace that events lose is another rule's matter."""
    return without_whitespace(data) if lossy else data


def _request(call: Call) -> str:
    close = ", and a close" if _asks_to_close(call) else ""
    return f"{show_bytes(call.body)} with {call.producer or 'no producer headers'}{close}"


def _change(pending: Call, call: Call) -> str | None:
    if call.producer != pending.producer:
        return "other producer headers"
    if call.producer is None:
        return "the same body and no producer headers" if call.body == pending.body else None
    if call.body != pending.body:
        return "the same producer headers and another body"
    return "another close flag" if _asks_to_close(call) != _asks_to_close(pending) else None


def _asks_to_close(call: Call) -> bool:
    """`Call.closes` also depends on the answer, for which a client is not to blame."""
    return is_true(call.headers, "stream-closed")
