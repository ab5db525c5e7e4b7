"""What each answer says of the state of its stream.

For example, the answer to a HEAD claims that the tail was at some offset. `order` then looks for a
state of the stream in which each claim was true.
"""

from collections.abc import Iterator
from typing import NamedTuple

from wavetank_model.streams import spec
from wavetank_model.streams.caching import revalidated
from wavetank_model.streams.calls import NOW, START, Call, Span
from wavetank_model.streams.content import Content
from wavetank_model.streams.expiry import expiry_in
from wavetank_model.streams.grammar import flaw_of


class Claim(NamedTuple):
    """What one answer says of its stream.

    It must have been true at some moment between the start of its call and `end`.
    """

    call: Call
    end: float
    offset: str | None = None
    is_tail: bool = True  # or else the stream reached at least this far
    closed: bool | None = None
    has_more: bool = False  # the stream went past the offset
    place: int | None = None  # of the tail, where no offset names it


def claims_of(content: Content, forked_at_tail: list[Call]) -> list[Claim]:
    """Returns all that answers claim about one stream, in the order in which their calls began."""
    of_calls = [_of_call(call, content) for call in content.life.calls]
    claims = [claim for claim in of_calls if claim]
    claims += [_of_read(span, content) for span in content.spans]
    claims += [_of_read(span, content) for span in content.cut_spans if span.at_tail]
    claims += _of_subscriptions(content)
    claims += _of_revalidations(content)
    claims += [Claim(put, put.end, put.offset) for put in forked_at_tail]
    if content.birth.offset and not content.life.first_offset:
        claims.append(Claim(content.birth, content.birth.end, content.birth.offset))
    return sorted(claims, key=lambda claim: claim.call.start)


def _of_call(call: Call, content: Content) -> Claim | None:
    if call.method == "HEAD" and call.succeeded:
        return Claim(call, call.end, call.offset, closed=call.says_closed)
    if call.method == "PUT":
        return _of_put(call, content)
    if call.method != "POST" or not spec.answered(call):
        return None
    if call.succeeded and not call.body and not call.closes:
        return None  # `form` reports it
    # A duplicate may state the offset of the original, or the tail, or none.
    is_exact = call.appended or (call.says_closed and not (call.succeeded and call.body))
    closed = True if call.says_closed and not call.appended else None
    return Claim(call, call.end, call.offset if is_exact else None, closed=closed)


def _of_put(put: Call, content: Content) -> Claim | None:
    birth, declared = content.birth, content.context.declared
    if put.status == 200:
        gives = declared.choices.get("repeated_put")
        is_initial = content.index_of(put.offset) in (content.initial_end, None)
        is_tail = gives == "tail" or (gives is None and not is_initial)
        return Claim(put, put.end, put.offset if is_tail else None, closed=put.closes)
    is_alive = birth.end < put.start and put.end < content.life.removable_from
    if put.status != 409 or not is_alive or put.source or flaw_of(put):
        return None
    if spec.difference(birth, content.media, expiry_in(birth.headers), put):
        return None
    is_repeat = spec.is_exact_repeat(birth, put, declared)
    return Claim(put, put.end, closed=not put.closes) if is_repeat else None


def _of_read(span: Span, content: Content) -> Claim:
    offset = None if span.until in (START, NOW) else span.until
    closed = span.closed if span.at_tail else None
    if content.floating or span.at_tail:
        return Claim(span.call, span.end, offset, span.at_tail, closed)
    place = content.index_of(offset)
    if span.says_up_to_date and place == len(content.data):
        closed = False  # a control event at the very end
    has_more = place is not None and not span.says_up_to_date
    return Claim(span.call, span.end, offset, False, closed, has_more)


def _of_subscriptions(content: Content) -> Iterator[Claim]:
    """A live read from `now` began at what was the tail."""
    if content.floating:
        return
    for span in content.spans:
        if span.after == NOW and span.call.live and span.call in content.began_at:
            yield Claim(span.call, span.end, place=content.began_at[span.call])


def _of_revalidations(content: Content) -> Iterator[Claim]:
    """A 304 repeats an earlier read. A page that is not empty may since have more behind it."""
    for call, page in revalidated(content.life.calls).items():
        is_last = not content.floating and content.index_of(page.until) == len(content.data)
        is_trusted = not content.why_untrusted(page.after, page.call.start)
        if page.at_tail and is_trusted and (is_last or page.after == page.until):
            yield Claim(call, call.end, page.until, closed=page.closed)
