"""Judging one reader or writer by Golem's contract: its errors, retries, timeouts and secrets."""

from collections.abc import Iterator
from email.utils import parsedate_to_datetime
from itertools import pairwise

from wavetank_model.streams import client_rules as rules
from wavetank_model.streams.dialogue import Dialogue, Heard, Terms, Use
from wavetank_model.verdict import Contrast, Rule, Violation

FIRST_DELAY = IDLE_DELAY = 0.1
LONGEST_DELAY = 30
LIVE_SECONDS = 60  # by so much a live read may outlast the timeout

_EARLY, _LATE = 0.002, 0.01  # by so much a timer may be off
_RETRIED = ("timeout", "transport", "rate-limited", "unavailable")
_KINDS = {401: "permission-denied", 403: "permission-denied", 404: "not-found", 410: "gone"}
_KINDS |= {413: "payload-too-large", 429: "rate-limited"}


def violations(dialogue: Dialogue, terms: Terms) -> Iterator[Violation]:
    for request in dialogue.requests:
        yield from _check_access(request, terms)
    for use in dialogue.uses:
        if use.due and not dialogue.met_fault:
            yield from _Call(use, dialogue.during(use), terms).check_due()
        if use.is_alone:
            yield from _Call(use, dialogue.during(use), terms).violations()
    if dialogue.offset is not None:
        yield from _check_resumption(dialogue.requests, terms)
        return
    for before, request in pairwise(dialogue.requests):
        if request.start < min(before.left, before.last_heard):
            evidence = Contrast(
                "one request at a time", "an append is sent before the last one has been answered"
            )
            headline = "A writer has two requests under way."
            yield rules.ONE_AT_A_TIME.broken(request.start, headline, evidence, request.name)


def failure_of(request: Heard) -> str | None:
    """The kind of error that a request is, as far as its status and its connection tell."""
    status, reply = request.status or 0, request.reply_headers
    if status == 403 and "producer-epoch" in reply:
        return "fenced"
    if status == 409 and request.says("stream-closed"):
        return "closed"
    if status == 409 and "producer-expected-seq" in reply:
        return "sequence-conflict"
    if status >= 300:
        return _KINDS.get(status, "unavailable" if status >= 500 else "protocol-error")
    if request.broke or (request.complete and request.is_event_stream):
        return "transport"
    has_hung_up = request.status and request.left < request.last_heard + _EARLY
    return None if request.complete or has_hung_up else "timeout"


class _Call:
    def __init__(self, use: Use, requests: list[Heard], terms: Terms) -> None:
        self._use, self._requests, self._terms = use, requests, terms

    def violations(self) -> Iterator[Violation]:
        use, terms = self._use, self._terms
        if terms.token and terms.token in use.error:
            headline = "An error shows the token."
            yield self._broken(
                rules.SECRETS, headline, "an error without it", "raises with the token"
            )
        if terms.deadline is None:
            yield from self._check_tries()
        else:
            yield from self._check_deadline(use.start + terms.deadline)
        for before, request in pairwise(self._requests):
            yield from self._check_idle_delay(before, request)

    def check_due(self) -> Iterator[Violation]:
        use, sent = self._use, len(self._requests)
        assert use.due
        rule, kinds, most = use.due
        if not use.has_ended or use.kind not in (kinds or (None,)):
            due = f"the error {' or '.join(kinds)}" if kinds else "no error"
            yield self._broken(rule, f"A call should end with {due}.", due, self._ending())
        elif most is not None and sent > most:
            headline = "A call sends a request that it should not."
            yield self._broken(rule, headline, f"at most {most} requests", f"sends {sent}")

    def _check_deadline(self, deadline: float) -> Iterator[Violation]:
        use = self._use
        is_early = use.kind == "timeout" and use.end < deadline - _EARLY
        if is_early or use.end > deadline + _LATE:
            expected = f"an end at the deadline of {self._terms.deadline} s"
            got = f"ends after {use.end - use.start:.3f} s"
            yield self._broken(rules.TIMEOUTS, "A reader misses its deadline.", expected, got)

    def _check_tries(self) -> Iterator[Violation]:
        """`least` and `most` bound the failures in a row so far."""
        least = most = 0
        for request, following in pairwise([*self._requests, None]):
            assert request
            if request.is_event_stream and request.checkpoints(with_unended=True):
                least, most = 0, 1  # whether its end counts as a failure is left open
            elif following is None and not self._use.has_ended:
                return
            elif (kind := failure_of(request)) is None:
                least = most = 0
            else:
                least, most = least + 1, most + 1
                if kind == "timeout":
                    yield from self._check_timeout(request)
                if following:
                    yield from self._check_retry(request, kind, following, least, most)
                else:
                    yield from self._check_last_try(request, kind, most)

    def _check_timeout(self, request: Heard) -> Iterator[Violation]:
        timeout, waited = self._terms.timeout, request.left - request.start
        longest = timeout + _LATE
        if request.parameter("live"):
            longest += LIVE_SECONDS
        if not timeout - _EARLY <= waited <= longest:
            headline, got = "A client does not keep its timeout.", f"gives up after {waited:.3f} s"
            yield self._broken(rules.TIMEOUTS, headline, f"a timeout of {timeout} s", got)

    def _check_retry(
        self, failed: Heard, kind: str, retry: Heard, least: int, most: int
    ) -> Iterator[Violation]:
        terms = self._terms
        if kind not in _RETRIED or least > terms.retries:
            got = f"tries again after {_told(failed)}, {self._count(least)}"
            headline = "A client retries when it should not."
            yield self._broken(rules.RETRIES, headline, f"the error {kind}", got)
            return
        waited = retry.start - (failed.left if kind == "timeout" else failed.last_heard)
        asked, slack = _retry_after(failed)
        shortest = max(self._backoff(least), asked - slack)
        longest = max(self._backoff(most), asked)
        if not shortest - _EARLY <= waited <= longest + _LATE:
            expected = f"a pause of {longest:g} s after {_told(failed)}"
            headline = "A client retries at the wrong time."
            yield self._broken(rules.BACKOFF, headline, expected, f"waits {waited:.3f} s")

    def _check_last_try(self, request: Heard, kind: str, most: int) -> Iterator[Violation]:
        if self._use.due:
            return
        if self._use.kind != kind:
            headline = f"A call should end with {kind}."
            expected = f"the error {kind}, after {_told(request)}"
            yield self._broken(rules.ERROR_KINDS, headline, expected, self._ending())
        elif kind in _RETRIED and most <= self._terms.retries:
            got = f"gives up after {_told(request)}, {self._count(most)}"
            yield self._broken(rules.RETRIES, "A client gives up too soon.", "another try", got)

    def _check_idle_delay(self, before: Heard, request: Heard) -> Iterator[Violation]:
        if before.method != "GET" or before.is_event_stream or failure_of(before):
            return
        waited = request.start - before.last_heard
        has_moved = before.reply_headers.get("stream-next-offset") != before.parameter("offset")
        if has_moved:
            is_wrong = waited > _LATE
        elif before.parameter("live"):
            is_wrong = not IDLE_DELAY - _EARLY <= waited <= IDLE_DELAY + _LATE
        else:
            return
        if is_wrong:
            expected = f"a pause of {IDLE_DELAY} s after an answer that brought nothing"
            if has_moved:
                expected = "no pause after an answer that brought a new offset"
            headline = "A reader asks at the wrong time."
            if before.says("stream-closed") and request.parameter("live"):
                headline = "A reader asks again, though it was told that its stream is closed."
                expected = "no more live reads after Stream-Closed: true"
            yield self._broken(rules.IDLE_DELAY, headline, expected, f"asks after {waited:.3f} s")

    def _backoff(self, failures: int) -> float:
        return min(FIRST_DELAY * 2.0 ** min(failures - 1, 64), LONGEST_DELAY)

    def _count(self, failures: int) -> str:
        return f"which is failure {failures} in a row, with {self._terms.retries} retries"

    def _ending(self) -> str:
        use = self._use
        if not use.has_ended:
            return "does not end"
        return "returns" if use.kind is None else f"raises {use.kind or use.error[:80]}"

    def _broken(self, rule: Rule, headline: str, expected: str, does: str) -> Violation:
        use = self._use
        contrast = Contrast(expected, f"the {use.method} of {use.name} {does}")
        return rule.broken(use.end, headline, contrast, use.name)


def _check_access(request: Heard, terms: Terms) -> Iterator[Violation]:
    name, due = request.name, terms.token and f"Bearer {terms.token}"
    if request.headers.get("authorization") != due:
        headline = "A request has the wrong credentials."
        sent = request.headers.get("authorization")
        evidence = Contrast(f"Authorization: {due or 'none'}", f"Authorization: {sent or 'none'}")
        yield rules.SECRETS.broken(request.start, headline, evidence, name)
    if not f"{request.url}?".startswith((f"{terms.url}?", f"{terms.url}&")):
        evidence = Contrast(terms.url, request.url)
        yield rules.SAFE_URLS.broken(request.start, "A request goes elsewhere.", evidence, name)


def _check_resumption(requests: list[Heard], terms: Terms) -> Iterator[Violation]:
    """The cursor that a reader was given stands until an answer brings another."""
    if not terms.cursor:
        return
    for request in requests:
        if request.parameter("live") and request.parameter("cursor") != terms.cursor:
            evidence = Contrast(f"a request with cursor={terms.cursor}", request.url)
            rule = rules.ECHOES_CURSOR.under(rules.GOLEM_CONTRACT)
            yield rule.broken(request.start, "A reader drops its cursor.", evidence, request.name)
        if any(checkpoint.cursor for checkpoint in request.checkpoints()):
            return


def _retry_after(request: Heard) -> tuple[float, float]:
    """The seconds that an answer asks for, and how many of them may have passed already."""
    text = request.reply_headers.get("retry-after", "")
    if text.isdecimal():
        return float(text), 0
    try:
        until, now = map(parsedate_to_datetime, (text, request.reply_headers.get("date", "")))
    except ValueError:
        return 0, 0
    # A date is rounded to a second, and comes nearer while the answer is on its way.
    return (until - now).total_seconds(), 1 + request.last_heard - request.start


def _told(request: Heard) -> str:
    if (request.status or 0) >= 300:
        return f"a {request.status}"
    return "a broken connection" if failure_of(request) == "transport" else "no answer in time"
