"""Checking that each refusal, and each error of a client, has a cause.

Without these rules, a system that refused everything would pass.
"""

from bisect import bisect_left
from collections.abc import Iterator

from wavetank_model.streams import gaps, rules
from wavetank_model.streams.calls import JSON, NOW, START, Call, is_true, number
from wavetank_model.streams.context import Context
from wavetank_model.streams.expiry import NEVER, expiry_in
from wavetank_model.streams.grammar import flaw_of, is_ordinary, is_plain_read
from wavetank_model.streams.history import Consumed, Declared, Limits, Written
from wavetank_model.streams.invariants import FAILS_ONLY_FOR_CAUSE, REFUSES_BAD_REQUESTS
from wavetank_model.streams.spec import answered
from wavetank_model.streams.tally import Tally
from wavetank_model.verdict import Contrast, Violation

# Besides the protocol's own, those of authentication, of limits and of a proxy's patience.
_ANYWHERE = {400, 401, 403, 404, 408, 410, 413, 429}
_REFUSALS = {"PUT": {409}, "POST": {405, 409}, "DELETE": {405}}
_YEAR = 365 * 24 * 3600


def check_refusals(calls: list[Call], context: Context) -> Iterator[Violation]:
    """Yields a violation for each refusal that had no cause.

    `calls` are those of one path, in the order of their starts.
    """
    cases, declared = 0, context.declared
    for call in calls:
        status = call.exchange.status or 0
        if status < 300:
            cases += status >= 200
        elif problem := _uncalled_for(call, status, context):
            yield _broken(call, f"{problem} is answered {status}.")
        elif status in (413, 429) and declared.limits and call.exchange.undisturbed:
            cases += 1
            if not _may_pass_limit(call, calls, declared.limits):
                yield _broken(call, f"A request within the server's limits is answered {status}.")
        elif _follows_a_fault(call, declared):
            continue  # it is no more of an answer than a dropped connection is
        elif status == 400 and _may_be_refused(call, context):
            cases += 1
        elif gap := hidden_cause(call):
            context.tally.skip(gap, call)
        else:
            cases += 1
    context.tally.count(FAILS_ONLY_FOR_CAUSE, cases)


def _broken(call: Call, headline: str) -> Violation:
    expected = f"{call.method} {call.path} to be served, or refused as the protocol says"
    contrast = Contrast(expected, call.answer)
    return rules.SERVES_SOUND_REQUESTS.broken(call.exchange.end, headline, contrast, call.name)


def _follows_a_fault(call: Call, declared: Declared) -> bool:
    """Whether the history is known to hold a fault that may have caused this error."""
    status = call.exchange.status or 0
    is_transient = status >= 500 or status in (408, 429)
    return is_transient and declared.prompt_seconds is not None and not call.exchange.undisturbed


def _may_pass_limit(call: Call, calls: list[Call], limits: Limits) -> bool:
    """A server may count in any window, and may not notice that a reader has left."""
    if call.exchange.status == 413:
        return len(call.body) > limits.body_bytes or bool(call.source)
    earlier = calls[: bisect_left(calls, call.exchange.end, key=lambda each: each.exchange.start)]
    if call.live:
        return sum(each.live is not None for each in earlier) > limits.live_readers
    if call.method != "POST" or not limits.appends_per_second:
        return False
    recent = [each for each in earlier if each.method == "POST" and each.end > call.start - 2]
    return len(recent) > 1


def _may_be_refused(call: Call, context: Context) -> bool:
    """Whether the protocol names a reason for a 400 that this request has."""
    if flaw_of(call):
        return True
    if call.method == "PUT" and None not in expiry_in(call.headers):
        return context.declared.choices.get("ttl_with_deadline") != "accepted"
    if call.method == "PUT" and (expiry_in(call.headers).ttl or 0) >= _YEAR:
        return True  # no server can be asked to count so far
    if call.method != "PUT" or context.payload(call.body, call.media == JSON) is not None:
        return False
    context.tally.count(REFUSES_BAD_REQUESTS)
    return True


def hidden_cause(call: Call) -> gaps.Gap | None:
    """Why an answer can be called neither right nor wrong, if that is so."""
    status = call.exchange.status
    if not status or 200 <= status < 300 or status in (304, 404, 409, 410) or call.is_fenced:
        return None
    if status < 400:
        return gaps.REDIRECTED
    if status in (401, 403):
        return gaps.NOT_AUTHORIZED
    if status in (413, 429):
        return gaps.LIMITED
    if status >= 500 or status == 408:
        return gaps.SERVER_ERROR
    return None if call.method == "POST" and answered(call) else gaps.MALFORMED


def check_errors(
    operations: list[Written | Consumed], calls: list[Call], tally: Tally
) -> Iterator[Violation]:
    """Yields a violation for each call of a library that fails without a cause.

    Use it only on a run with no fault, where nothing but its last answer can make a call fail.
    """
    tally.count(FAILS_ONLY_FOR_CAUSE, len(operations))
    for each in (each for each in operations if each.error):
        own = [c for c in calls if c.name == each.name and each.start < c.exchange.start < each.end]
        if not own or not (_is_a_reason(own[-1]) or _lost_its_stream(own[-1], calls)):
            got = f"it raised {each.error}, after {own[-1] if own else 'no request'}"
            evidence = Contrast(f"{each.name} to succeed", got)
            headline = "A client fails, though nothing went wrong."
            yield FAILS_ONLY_FOR_CAUSE.broken(each.end, headline, evidence, each.name)


def _uncalled_for(call: Call, status: int, context: Context) -> str | None:
    if status < 400:
        leads_nowhere = context.declared.all_headers and "location" not in call.reply_headers
        return f"With no Location, a {call.method}" if leads_nowhere and status != 304 else None
    if status == 408 and call.exchange.undisturbed and not call.live:
        return f"A {call.method} that arrived whole and at once"
    if status >= 500:
        is_crash = context.declared.faultless and status not in (501, 503)
        return "With no fault, a request" if is_crash else None
    if status not in _ANYWHERE and status not in _REFUSALS.get(call.method, ()):
        return f"A {call.method}"
    if status == 413 and len(call.body) <= context.declared.least_body_limit and not call.source:
        return f"A body of {len(call.body)} bytes"
    if status == 401 or (status == 403 and not call.producer):
        is_open = context.declared.choices.get("access") == "open"
        return f"On a server that declares open access, a {call.method}" if is_open else None
    if status != 400:
        return None
    if call.method in ("DELETE", "HEAD"):
        # Only a probed server is known to have the method. Another may lack it, and say so.
        is_probed = context.declared.prompt_seconds is not None
        return f"A {call.method}" if is_probed else None
    if call.method == "GET":
        is_sound = call.asked_offset in (START, NOW) and (
            is_plain_read(call) or not call.exchange.query
        )
        return "A read from the start or from now" if is_sound else None
    return "A valid PUT" if call.method == "PUT" and _is_sound_put(call, context) else None


def _is_sound_put(call: Call, context: Context) -> bool:
    (ttl, deadline), epoch = expiry_in(call.headers), context.declared.epoch
    special = {name for name in call.headers if name.startswith("stream-")} - {"stream-closed"}
    if ttl and ttl < _YEAR and call.headers["stream-ttl"] == str(ttl):
        special.discard("stream-ttl")
    elif deadline and epoch and call.end < deadline - epoch < _YEAR and context.declared.faultless:
        special.discard("stream-expires-at")
    is_valid = context.payload(call.body, call.media == JSON) is not None
    return not special and is_valid and bool(call.media) and is_ordinary(call)


def _is_a_reason(last: Call) -> bool:
    stated = number(last.reply_headers, "producer-seq") or 0
    has_diverged = last.producer is not None and stated > last.producer.seq
    is_refusal = (last.exchange.status or 0) >= 300
    return is_refusal or has_diverged or is_true(last.reply_headers, "stream-cancelled")


def _lost_its_stream(last: Call, calls: list[Call]) -> bool:
    """A delete or an expiry can end an event stream after its 200 and before its first event."""
    if "live=sse" not in last.exchange.query or last.exchange.reply:
        return False
    return any(
        (each.method == "DELETE" and each.path == last.path and each.end >= last.start)
        or (each.method == "PUT" and expiry_in(each.headers) != NEVER)  # forks and slots inherit it
        for each in calls
        if each.start <= last.end
    )
