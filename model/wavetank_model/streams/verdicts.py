"""Saying what is wrong with an answer, in the same words for the fast check and for the search."""

from typing import NamedTuple

from wavetank_model.streams import invariants, rules, spec
from wavetank_model.streams.calls import Call
from wavetank_model.streams.grammar import flaw_of
from wavetank_model.verdict import Rule, quote

_WORDS: dict[spec.Verdict, str] = {
    "taken": "accepted",
    "repeat": "called a duplicate",
    "closed": "refused as closed",
    "fenced": "refused as an old epoch",
    "gap": "refused as a gap",
    "conflict": "refused as a conflict",
    "invalid": "refused as invalid",
}
_NUMBERS: dict[spec.Verdict, str] = {
    "repeat": "Producer-Seq",
    "fenced": "Producer-Epoch",
    "gap": "Producer-Expected-Seq",
}


class Objection(NamedTuple):
    rule: Rule
    headline: str
    expected: str
    got: str
    why: str


def wrong_answer(
    call: Call, state: spec.State, answers: spec.Permitted, is_fork: bool
) -> Objection:
    answer = spec.answered(call)
    assert answer
    verdict, stated = answer
    if verdict in answers:  # only its number is wrong
        answers = {verdict: answers[verdict]}
    right, ground = next(iter(answers.items()))
    expected = f"{call.name} to be {in_words(right, ground.stated)}"
    got = f"{call.status}: it is {in_words(verdict, stated)}"
    if right == "taken" or (right == "repeat" and not call.body and state.closed):
        flaw = flaw_of(call) if call.succeeded else None
        if flaw:
            headline = f"A malformed POST is answered {call.status}."
            return Objection(flaw.rule, headline, "400", call.answer, f"it has {flaw.what}")
        rule, why = _needless_refusal(call, verdict, state, is_fork)
        headline = f"{call.name} is {_WORDS[verdict]} for no reason."
        if verdict == "repeat" and call.body:
            rule = rule.doing("lost-data")
            headline = f"{call.name} is called a duplicate and dropped, though it is new."
        return Objection(rule, headline, f"{call.name} to be accepted", got, why)
    rule, headline = (
        ground.rule,
        f"{call.name} is {_WORDS[verdict]}, and should be {_WORDS[right]}.",
    )
    if verdict == right:
        headline = f"{call.name} is {_WORDS[verdict]}, with the wrong {_NUMBERS[verdict]}."
    spelled = call.headers.get("content-type", state.media)
    if (
        verdict == "conflict"
        and call.media == state.media != spelled
        and "stream-seq" not in call.headers
    ):
        why = f"its Content-Type {quote(spelled)} is the stream's, spelled in another way"
        return Objection(rules.APPEND_IS_TAKEN, headline, expected, got, why)
    if right == "repeat":
        rule = rule.doing("wrong-result")  # nothing was written twice
    return Objection(rule, headline, expected, got, ground.why)


def vanished(
    path: str, call: Call, first_term_end: float | None, is_orphan: bool
) -> tuple[Rule, str]:
    """Returns the broken rule and a headline, for a call that misses a stream which must exist.

    `first_term_end` is when the stream would expire if nothing renewed it, and `is_orphan` says
    that it is a fork whose source may be gone.
    """
    if first_term_end is None:
        rule = rules.FORK_OUTLIVES_SOURCE if is_orphan else rules.DURABLE
        return rule, f"{path} is gone, though nobody deleted it."
    if call.end >= first_term_end:
        return rules.TTL_SLIDES, f"{path} expires early, although it is in use."
    rule = rules.TTL_SLIDES.under(invariants.NO_LOST_MESSAGE)
    return rule, f"{path} is gone before its expiry, though nobody deleted it."


def _needless_refusal(
    call: Call, verdict: spec.Verdict, state: spec.State, is_fork: bool
) -> tuple[Rule, str]:
    headers = call.headers
    if verdict == "closed":
        return rules.ONE_ORDER, "nobody had closed the stream"
    if call.producer and verdict in ("repeat", "fenced", "gap"):
        why = f"it sent {call.producer}, and the stream held {state.last or 'nothing of that id'}"
        if is_fork and state.last is None:
            return rules.FORK_HAS_NO_PRODUCERS, why
        if verdict == "fenced":
            return rules.OLD_EPOCH, why
        return rules.DUPLICATE if verdict == "repeat" else rules.SEQUENCE_GAP, why
    if verdict == "conflict" and "stream-seq" in headers:
        last = "there was none before"
        if state.stream_seq is not None:
            last = f"the last was {quote(state.stream_seq)}"
        is_inherited = is_fork and state.stream_seq is None
        rule = rules.FORK_HAS_NO_STREAM_SEQ if is_inherited else rules.STREAM_SEQ_GROWS
        why = f"its Stream-Seq is {quote(headers['stream-seq'])}, and {last}"
        return rule.under(invariants.FAILS_ONLY_FOR_CAUSE), why
    is_mistyped = not call.body and call.media != state.media
    is_spelled_oddly = not call.body and headers.get("stream-closed") != "true"
    if is_spelled_oddly and not (is_mistyped and verdict == "conflict"):
        return rules.TRUE_CLOSES, f"it has Stream-Closed: {quote(headers.get('stream-closed'))}"
    if is_mistyped:
        return rules.CLOSE_IGNORES_TYPE, f"it is a close, with the Content-Type {quote(call.media)}"
    return rules.APPEND_IS_TAKEN, "the stream is open, and the request is valid and fits it"


def in_words(verdict: spec.Verdict, number: int | None) -> str:
    words = _WORDS[verdict]
    return words if number is None else f"{words}, with {_NUMBERS[verdict]}: {number}"
