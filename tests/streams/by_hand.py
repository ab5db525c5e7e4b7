"""Writing small histories by hand."""

from wavetank_model.streams.check import check
from wavetank_model.streams.history import Declared, Exchange

CLOSED = {"stream-closed": "true"}


def call(method, status, at=None, body=b"", reply=b"", headers=None, says=None, **fields):
    says = dict(says or {}) | ({} if at is None else {"stream-next-offset": f"{at:03}"})
    headers = {"content-type": "text/plain", **(headers or {})}
    return {
        "method": method, "status": status, "body": body, "reply": reply, "path": "/s",
        "headers": headers, "reply_headers": says, **fields,
    }  # fmt: skip


def put(status=201, **fields):
    return call("PUT", status, 0, **fields)


def post(body, status, at=None, **fields):
    return call("POST", status, at, body, **fields)


def produce(body, epoch, seq, status, at=None, says=None, **fields):
    tuple_ = {"producer-epoch": str(epoch), "producer-seq": str(seq)}
    says = (tuple_ if status in (200, 204) else {}) | (says or {})
    return post(body, status, at, headers={"producer-id": "p", **tuple_}, says=says, **fields)


def get(reply, at, after=None, says=None, fresh=True, status=200, query="", **fields):
    says = (says or {}) | ({"stream-up-to-date": "true"} if fresh else {})
    query += "" if after is None else f"offset={after:03}"
    return call("GET", status, at, reply=reply, says=says, query=query, **fields)


def close(at):
    return post(b"", 204, at, headers=CLOSED, says=CLOSED)


def events(text, at, closed=""):
    control = f'event: control\ndata: {{"streamNextOffset":"{at:03}"{closed}}}\n\n'
    reply = f"event: data\ndata:{text}\n\n{control}".encode()
    return call("GET", 200, reply=reply, query="live=sse&offset=-1", arrivals=[(99, len(reply))])


def judge(calls, *outages, **declared):
    """Each call follows the one before it, unless it has times of its own."""
    history = [
        Exchange(**{"name": f"call {i}", "start": i, "end": i + 0.5, **each})
        for i, each in enumerate(calls)
    ]
    return check([*history, *outages], Declared(**declared))


def assert_clean(judgement):
    assert (judgement.violations, judgement.undecided) == ([], [])
