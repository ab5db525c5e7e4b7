"""What one live stream may answer to a write: sections 5.1 to 5.3, with every reading they allow.

`machine` builds the whole server on this, and the fast check asks the same questions.
"""

from typing import Literal, NamedTuple

from wavetank_model.streams import rules
from wavetank_model.streams.calls import START, Call, Producer, media_type, number
from wavetank_model.streams.expiry import NEVER, Expiry, expiry_in
from wavetank_model.streams.grammar import flaw_of, is_ordinary
from wavetank_model.streams.history import Declared
from wavetank_model.verdict import Rule, quote

# `taken` writes the body and the close. `repeat` is a 204 that changes nothing.
Verdict = Literal["taken", "repeat", "closed", "fenced", "gap", "conflict", "invalid"]


class Ground(NamedTuple):
    """Why an answer is right."""

    rule: Rule
    why: str
    stated: int | None = None  # the number that the answer must state, if it states one


Permitted = dict[Verdict, Ground]


class State(NamedTuple):
    """The part of a stream's state that decides the answer to one POST."""

    media: str
    closed: bool
    closer: Producer | None  # the tuple that closed it
    last: Producer | None  # the last tuple that the same producer wrote
    stream_seq: str | None  # the highest of any writer
    own_stream_seq: str | None


_TAKEN = Ground(rules.APPEND_IS_TAKEN, "nothing stands against it")


def permitted(state: State, call: Call, data: bytes | None, declared: Declared) -> Permitted:
    """`data` is what the body would add to the stream, or None if it is not valid there.

    The protocol only recommends an order among refusals, so any that applies is permitted.
    The first is the one that a story gives as the reason.
    """
    answers = _by_producer(state.last, call, declared) | _by_body(state, call, data)
    # A repeat is exempt, or no retry that carries a Stream-Seq could succeed.
    if "stream-seq" in call.headers and "repeat" not in answers:
        answers |= _by_stream_seq(state, call, declared)
    if state.closed:
        answers = _when_closed(state, call, answers, declared)
    # `form` reports a malformed request that was taken, and it should break no other rule.
    flaw = None if call.succeeded else flaw_of(call)
    if flaw:
        answers["invalid"] = Ground(flaw.rule, f"it has {flaw.what}")
    if not answers or (answers.keys() == {"repeat"} and not call.body and not state.closed):
        answers["taken"] = _TAKEN  # a close may act although its tuple is a duplicate
    for verdict, ground in _optional_refusals(state, call, declared).items():
        answers.setdefault(verdict, ground)
    if state.last and declared.forgets_producers:
        return answers | permitted(state._replace(last=None), call, data, declared)
    return answers


def answered(call: Call) -> tuple[Verdict, int | None] | None:
    """Returns the verdict in the answer to a POST, and the number that it states, if any.

    Returns None if the answer says nothing of the stream, such as 429, or 400 for a limit.
    """
    reply = call.reply_headers
    if call.appended:
        return "taken", None
    if call.succeeded:
        return "repeat", None if call.says_closed else number(reply, "producer-seq")
    if call.is_fenced:
        return "fenced", number(reply, "producer-epoch")
    if call.status == 400 and is_ordinary(call) and not flaw_of(call):
        return "invalid", None
    if call.status != 409:
        return None
    if call.says_closed:
        return "closed", None
    if "producer-expected-seq" in reply:
        return "gap", number(reply, "producer-expected-seq")
    return "conflict", None


def fits(call: Call, answers: Permitted) -> bool:
    answer = answered(call)
    assert answer
    verdict, stated = answer
    if verdict not in answers:
        return False
    return stated is None or answers[verdict].stated in (None, stated)


def difference(created: Call, media: str, expiry: Expiry, put: Call) -> str | None:
    """Names what a PUT asks for that differs from the stream that `created` made.

    Returns None if they agree. Whether the stream is closed is not compared.
    """
    if put.source != created.source:
        return "source"
    if put.media and put.media != media:
        return "content type"
    cuts = {call.headers.get("stream-fork-offset") for call in (created, put)}
    if len(cuts - {None, START}) > 1 or sub_offset(put) != sub_offset(created):
        return "cut"
    asked = expiry_in(put.headers)
    is_inherited = put.source and asked == NEVER
    has_both = None not in asked or None not in expiry  # of which the server may keep either
    return None if is_inherited or has_both or asked == expiry else "expiry"


def is_exact_repeat(created: Call, put: Call, declared: Declared) -> bool:
    """Whether no server can find a difference between two PUTs, their closure apart."""
    if put.source and "stream-fork-offset" not in put.headers:
        return False  # it means the source's tail, which may have moved
    if None not in expiry_in(put.headers):
        return False
    names = "stream-forked-from", "stream-fork-offset", "stream-ttl", "stream-expires-at"
    if any(put.headers.get(name) != created.headers.get(name) for name in names):
        return False
    types = [call.headers.get("content-type", "") for call in (created, put)]
    if declared.choices.get("charset") == "ignored":
        types = list(map(media_type, types))
    return types[0] == types[1] and sub_offset(put) == sub_offset(created)


def differs_in_charset(created: Call, put: Call, declared: Declared) -> bool:
    """Whether the server has declared that it tells these content types apart."""
    if declared.choices.get("charset") != "compared" or not (created.media and put.media):
        return False
    return (";" in created.headers["content-type"]) != (";" in put.headers["content-type"])


def is_cut_at_tail(fork: Call) -> bool:
    """Whether a fork took all of its source, so that its answer gives the source's tail."""
    return fork.status == 201 and not fork.body and "stream-fork-offset" not in fork.headers


def sub_offset(put: Call) -> int:
    return number(put.headers, "stream-fork-sub-offset") or 0


def _by_producer(last: Producer | None, call: Call, declared: Declared) -> Permitted:
    sent = call.producer
    if sent is None:
        return {}
    if last is None:
        if sent.seq and declared.choices.get("unknown_producer") == "refused":
            return {"gap": Ground(rules.SEQUENCE_GAP, f"it sent {sent} as its first tuple", 0)}
        return {}
    if sent.epoch == last.epoch and sent.seq == last.seq + 1:
        return {}
    why = f"it sent {sent}, and the stream held {last}"
    if sent.epoch < last.epoch:
        return {"fenced": Ground(rules.OLD_EPOCH, why, last.epoch)}
    if sent.epoch > last.epoch:
        return {"invalid": Ground(rules.NEW_EPOCH, why)} if sent.seq else {}
    if _is_duplicate(sent, last):
        return {"repeat": Ground(rules.DUPLICATE, why, last.seq)}
    return {"gap": Ground(rules.SEQUENCE_GAP, why, last.seq + 1)}


def _is_duplicate(sent: Producer | None, last: Producer | None) -> bool:
    if sent is None or last is None:
        return False
    return sent.epoch == last.epoch and sent.seq <= last.seq


def _by_body(state: State, call: Call, data: bytes | None) -> Permitted:
    answers: Permitted = {}
    if not call.body:
        return answers
    if call.media and call.media != state.media:
        why = f"its Content-Type is {quote(call.media)}, and the stream's is {quote(state.media)}"
        answers["conflict"] = Ground(rules.APPEND_TYPE, why)
    if data is None:
        answers["invalid"] = Ground(rules.VALID_JSON, "its body is not JSON")
    elif not data:
        answers["invalid"] = Ground(rules.EMPTY_ARRAY, "its body is an empty array")
    return answers


def _by_stream_seq(state: State, call: Call, declared: Declared) -> Permitted:
    if not call.body or "stream-seq" in declared.lacks:
        return {}
    is_shared = declared.choices.get("stream_seq") == "stream"
    return _if_stale(call, state.stream_seq if is_shared else state.own_stream_seq)


def _if_stale(call: Call, last: str | None) -> Permitted:
    sent = call.headers.get("stream-seq")
    if sent is None or last is None or sent > last:
        return {}
    why = f"its Stream-Seq is {quote(sent)}, and the last was {quote(last)}"
    return {"conflict": Ground(rules.STREAM_SEQ_GROWS, why)}


def _when_closed(state: State, call: Call, others: Permitted, declared: Declared) -> Permitted:
    closed = Ground(rules.CLOSE_IS_FINAL, "the stream is closed")
    is_retry = call.producer is not None and call.producer == state.closer
    retry_gets = declared.choices.get("closing_retry")
    if is_retry and retry_gets == "refused":
        return {"closed": closed}
    if is_retry and retry_gets == "duplicate":
        return others | {"repeat": Ground(rules.DUPLICATE, "its tuple closed the stream")}
    answers: Permitted = {"closed": closed}
    if is_retry or not call.body:
        answers["repeat"] = closed
    order = declared.choices.get("closed_stream")
    if order == "checked-first":
        return answers
    if order == "checked-last" and others and not is_retry:
        return others
    return answers | others


def _optional_refusals(state: State, call: Call, declared: Declared) -> Permitted:
    """Those that a server may give, and need not."""
    answers: Permitted = {}
    if call.body and not call.media:
        answers["conflict"] = Ground(rules.APPEND_NEEDS_TYPE, "it has no Content-Type")
    is_duplicate = _is_duplicate(call.producer, state.last)
    if "stream-seq" in call.headers and not (is_duplicate and call.body):
        # Clients that the harness plays have no identity, so a server sees one writer in them.
        is_own = declared.choices.get("stream_seq") == "writer" and not declared.all_headers
        answers |= _if_stale(call, state.own_stream_seq if is_own else state.stream_seq)
    is_unknown = call.producer and call.producer.seq and state.last is None
    if is_unknown and declared.choices.get("unknown_producer") != "accepted":
        unknown = Ground(rules.SEQUENCE_GAP, "its producer is new")
        answers |= {"gap": unknown, "conflict": unknown, "invalid": unknown}
    return answers
