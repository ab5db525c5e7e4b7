"""Saying why the answer to a POST is not one that `spec` permits."""

from typing import NamedTuple

from wavetank_model.streams import rules, spec
from wavetank_model.streams.calls import Call
from wavetank_model.verdict import Rule, quote

_WORDS: dict[spec.Verdict, str] = {
    "taken": "accepted",
    "repeat": "called a duplicate",
    "closed": "refused as closed",
    "fenced": "fenced",
    "gap": "refused as a gap",
    "conflict": "refused as a conflict",
    "invalid": "refused as invalid",
}


class Objection(NamedTuple):
    rule: Rule
    headline: str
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
    if right == "taken" or (right == "repeat" and not call.body and state.closed):
        rule, why = _needless_refusal(call, verdict, state, is_fork)
        return Objection(rule, f"{call.name} is {_words(verdict, stated)} for no reason.", why)
    headline = (
        f"{call.name} is {_words(verdict, stated)}, and should be {_words(right, ground.stated)}."
    )
    return Objection(ground.rule, headline, ground.why)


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
        return rule, f"its Stream-Seq is {quote(headers['stream-seq'])}, and {last}"
    if not call.body and headers.get("stream-closed") != "true":
        return rules.TRUE_CLOSES, f"it has Stream-Closed: {quote(headers.get('stream-closed'))}"
    if not call.body and call.media != state.media:
        return rules.CLOSE_IGNORES_TYPE, f"it is a close, with the Content-Type {quote(call.media)}"
    return rules.APPEND_IS_TAKEN, "the stream is open, and the request is sound and fits it"


def _words(verdict: spec.Verdict, number: int | None) -> str:
    return _WORDS[verdict] if number is None else f"{_WORDS[verdict]} ({number})"
