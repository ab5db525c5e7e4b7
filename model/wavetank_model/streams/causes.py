"""A failure needs a cause. Without these rules, a system that refused everything would pass."""

from collections.abc import Iterable, Iterator

from wavetank_model.streams import gaps
from wavetank_model.streams.calls import NOW, START, Call, is_true, number
from wavetank_model.streams.diagnosis import Context
from wavetank_model.streams.history import Consumed, Written
from wavetank_model.streams.invariants import FAILS_ONLY_FOR_CAUSE
from wavetank_model.streams.spec import answered, expiry, is_ordinary
from wavetank_model.streams.tally import Tally
from wavetank_model.verdict import Violation

# Besides the protocol's own, those of authentication, of limits and of a proxy's patience.
_ANYWHERE = {400, 401, 403, 404, 408, 410, 413, 429}
_REFUSALS = {"PUT": {409}, "POST": {405, 409}, "DELETE": {405}}
_YEAR = 365 * 24 * 3600


def check_refusals(calls: Iterable[Call], context: Context) -> Iterator[Violation]:
    cases = 0
    for call in calls:
        status = call.exchange.status or 0
        if status >= 400 and (problem := _uncalled_for(call, status, context)):
            headline = f"{problem} is answered {status}."
            evidence = f"{call.name}: {call.method} {call.path}"
            yield FAILS_ONLY_FOR_CAUSE.broken(call.exchange.end, headline, evidence, call.name)
        elif gap := hidden_cause(call):
            context.tally.skip(gap, call)
            continue
        if status:
            cases += 1
    context.tally.count(FAILS_ONLY_FOR_CAUSE, cases)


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
    """For a run with no fault, in which a library's last answer is all that can make it fail."""
    tally.count(FAILS_ONLY_FOR_CAUSE, len(operations))
    for each in (each for each in operations if each.error):
        own = [c for c in calls if c.name == each.name and each.start < c.exchange.start < each.end]
        if not own or not (_is_a_reason(own[-1]) or _lost_its_stream(own[-1], calls)):
            evidence = f"{each.name} raised {each.error}, after {own[-1] if own else 'no request'}"
            headline = "A client fails, though nothing went wrong."
            yield FAILS_ONLY_FOR_CAUSE.broken(each.end, headline, evidence, each.name)


def _uncalled_for(call: Call, status: int, context: Context) -> str | None:
    if status >= 500:
        is_crash = context.declared.faultless and status not in (501, 503)
        return "With no fault, a request" if is_crash else None
    if status not in _ANYWHERE and status not in _REFUSALS.get(call.method, ()):
        return f"A {call.method}"
    if status == 413 and len(call.body) <= context.declared.least_body_limit and not call.source:
        return f"A body of {len(call.body)} bytes"
    if status != 400:
        return None
    if call.method == "GET":
        is_sound = call.exchange.query in _sound_queries(call.asked_offset)
        return "A read from the start or from now" if is_sound else None
    return "A sound PUT" if call.method == "PUT" and _is_sound_put(call, context) else None


def _sound_queries(offset: str) -> list[str]:
    modes = ("", "live=long-poll&", "live=sse&") if offset in (START, NOW) else ()
    return [f"{mode}offset={offset}" for mode in modes]


def _is_sound_put(call: Call, context: Context) -> bool:
    (ttl, deadline), epoch = expiry(call), context.declared.epoch
    special = {name for name in call.headers if name.startswith("stream-")} - {"stream-closed"}
    if ttl and ttl < _YEAR and call.headers["stream-ttl"] == str(ttl):
        special.discard("stream-ttl")
    elif deadline and epoch and call.end < deadline - epoch < _YEAR and context.declared.faultless:
        special.discard("stream-expires-at")
    is_valid = context.payload(call.body, call.media == "application/json") is not None
    return not special and is_valid and is_ordinary(call)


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
        or (each.method == "PUT" and expiry(each) != (None, None))  # forks and slots inherit it
        for each in calls
        if each.start <= last.end
    )
