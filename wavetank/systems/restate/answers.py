"""What the ingress answers over HTTP, in the forms of the real server."""

from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

import msgspec

from wavetank.sim.process import WALL_CLOCK_START
from wavetank.systems.restate.invocation import Failure, Invocation, Outcome

_JSON = "application/json"


class Answer(NamedTuple):
    status: int
    headers: dict[str, str]
    body: bytes = b""


class Rejected(Exception):
    """The ingress turns a request down, and no handler hears of it."""

    def __init__(self, status: int, message: str) -> None:
        self.answer = error(Failure(status, message), source="ingress")


def as_json(status: int, content: Any) -> Answer:
    return Answer(status, {"content-type": _JSON}, msgspec.json.encode(content))


def error(failure: Failure, source: str = "invocation") -> Answer:
    content: dict[str, Any] = {"code": failure.code, "message": failure.message}
    if failure.metadata:
        content["metadata"] = dict(failure.metadata)
    is_a_status = 100 <= failure.code <= 999
    answer = as_json(failure.code if is_a_status else 500, content | {"source": source})
    answer.headers["x-restate-error-source"] = source
    return answer


def ended(invocation: Invocation, outcome: Outcome) -> Answer:
    if isinstance(outcome, Failure):
        answer = error(outcome)
    else:
        answer = Answer(200, {}, outcome)
        declared = invocation.handler.output
        if declared is None:
            declared = {"contentType": _JSON}
        if declared.get("contentType") and (outcome or declared.get("setContentTypeIfEmpty")):
            answer.headers["content-type"] = declared["contentType"]
    answer.headers["x-restate-id"] = invocation.id
    return answer


def kept(invocation: Invocation) -> Answer:
    """Returns the stored answer of an invocation that had ended before the request came."""
    assert invocation.outcome is not None
    answer = ended(invocation, invocation.outcome)
    expiry = _wall_time(invocation.expires_at_us)
    answer.headers["idempotency-expires"] = expiry.isoformat(timespec="milliseconds")
    return answer


def accepted(invocation: Invocation, is_new: bool) -> Answer:
    content = {"invocationId": invocation.id}
    if invocation.due_at_us:
        due = _wall_time(invocation.due_at_us)
        content["executionTime"] = f"{due:%Y-%m-%dT%H:%M:%S}.{due.microsecond // 1000:03}000000Z"
    content["status"] = "Accepted" if is_new else "PreviouslyAccepted"
    answer = as_json(202, content)
    answer.headers["x-restate-id"] = invocation.id
    return answer


def _wall_time(at_us: int) -> datetime:
    return datetime.fromtimestamp(WALL_CLOCK_START, UTC) + timedelta(microseconds=at_us)
