from dataclasses import dataclass

from tests.sessions.calls import BASE, CLOSE, INBOX, JSON, OUTBOX, SESSION, to_the_end
from wavetank_impl.sessions import Agent, Slot, Stream

tools = Agent("/tools/{name}")


@dataclass
class Halves:
    even: Stream[int]
    odd: Stream[bytes]


@tools.method("/count?to={last}", slots={"odd": Slot("picture", "image/png")})
async def count(last: int) -> Halves:
    async def numbers(first, convert):
        for number in range(first, last + 1, 2):
            yield convert(number)

    return Halves(numbers(0, int), numbers(1, lambda number: bytes([number])))


@tools.method("/sum", allow_stream_delete=False, allow_invocation_delete=False)
async def total(name: str, rows: Stream[list[int]], start: int) -> str:
    return f"{name} {start + sum([sum(row) async for row in rows])}"


@tools.method("/locked", allow_external_writes=False)
async def locked(input: Stream[bytes]) -> None:
    async for _ in input:
        pass


def test_a_public_name_replaces_the_canonical_one(host):
    http = host()
    assert http("POST", INBOX, b'["a","b"]', **JSON, **CLOSE).status_code == 204
    assert to_the_end(http, OUTBOX).json() == ["A", "B"]
    for slot in "input", "$result":
        assert http("GET", f"{SESSION}/streams/{slot}").status_code == 404


def test_a_record_gives_a_slot_for_each_field(host):
    http, session = host(tools), "/tools/t/count/invocations/s"
    assert http("PUT", f"{session}/streams/even?to=five").status_code == 400
    assert http("PUT", f"{session}/streams/even?to=5").status_code == 201
    assert to_the_end(http, f"{session}/streams/even").json() == [0, 2, 4]
    picture = to_the_end(http, f"{session}/streams/picture")
    assert (picture.content, picture.headers["content-type"]) == (b"\1\3\5", "image/png")


def test_a_scalar_result_and_arguments_outside_the_url(host):
    http, session = host(tools), "/tools/t/sum/invocations/s"
    rows = f"{session}/streams/rows"
    assert http("PUT", rows).status_code == 400
    assert http("POST", rows, b"[[1]]", **JSON).status_code == 404
    bodies = b"", b'{"start":"x"}', b'{"start":10}', b'{ "start": 10 }', b'{"start":11}'
    assert [http("PUT", session, body).status_code for body in bodies] == [400, 400, 201, 200, 409]
    assert http("POST", rows, b"[1,2]", **JSON).status_code == 400
    http("POST", rows, b"[[1,2],[3]]", **JSON, **CLOSE)
    assert to_the_end(http, f"{session}/streams/%24result").json() == ["t 16"]


def test_each_switch_gives_405_with_what_is_allowed(host):
    http = host(tools)
    refusals = {
        ("DELETE", "/tools/t/sum/invocations/s"): "GET, HEAD, PUT",
        ("DELETE", "/tools/t/sum/invocations/s/streams/rows"): "GET, HEAD, PUT, POST",
        ("POST", "/tools/t/sum/invocations/s/streams/$result"): "GET, HEAD, PUT",
        ("POST", "/tools/t/locked/invocations/s/streams/input"): "GET, HEAD, PUT, DELETE",
        ("GET", "/tools/t/locked"): "PUT",
    }
    for request, allow in refusals.items():
        assert (http(*request).status_code, http(*request).headers["allow"]) == (405, allow)


def test_the_base_makes_a_session_and_the_manifest_describes_it(host):
    http = host()
    created = http("PUT", BASE)
    manifest = http("GET", created.headers["location"]).json()
    assert created.status_code == 201
    assert created.headers["location"].endswith(f"{BASE}/invocations/{manifest.pop('session')}")
    slot = {"contentType": "application/json", "nextOffset": "0" * 16 + "_" + "0" * 16}
    slot |= {"closed": False, "cancelled": False, "deleted": False}
    streams = [{"name": name, **slot} for name in ("inbox", "outbox")]
    assert manifest == {"streams": streams, "closed": False, "fork": None}


def test_unknown_and_malformed_ids_give_404(host):
    http = host()
    assert [http(method, SESSION).status_code for method in ("GET", "HEAD", "DELETE")] == [404] * 3
    for bad in "a%20b", "x" * 129, "%C3%A9", "s%0A":
        assert http("PUT", f"{BASE}/invocations/{bad}").status_code == 404


def test_a_tombstone_lasts(host):
    http = host()
    assert [http("PUT", INBOX).status_code for _ in range(2)] == [201, 200]
    assert http("PUT", INBOX, content_type="text/plain").status_code == 409
    assert http("DELETE", INBOX).status_code == 204
    http.restart()
    methods = "GET", "HEAD", "POST", "DELETE", "PUT"
    assert [http(method, INBOX).status_code for method in methods] == [410, 410, 410, 410, 409]
    assert to_the_end(http, OUTBOX).headers["stream-cancelled"] == "true"


def test_limits_come_before_the_closed_and_tombstone_checks(host):
    http = host(messages=3, body_bytes=100)
    assert http("POST", INBOX, b'["a","b","c","d"]', **JSON).status_code == 413
    assert http("POST", INBOX, b" " * 101, **JSON).status_code == 413
    assert http("HEAD", SESSION).status_code == 404
    http("PUT", SESSION)
    http("DELETE", INBOX)
    assert {http("POST", INBOX).status_code for _ in range(300)} == {410, 429}


def test_an_expired_session_returns_only_by_a_put(host):
    http = host()
    assert http("PUT", SESSION, stream_expires_at="2020-01-01T00:00:00Z").status_code == 400
    assert http("PUT", SESSION, stream_ttl=0).status_code == 201
    assert http("HEAD", OUTBOX).status_code == 404
    http.restart()
    assert http("POST", INBOX, b'"a"', **JSON).status_code == 404
    assert [http("PUT", SESSION, stream_ttl=ttl).status_code for ttl in (90, 91)] == [201, 409]
    assert http("HEAD", OUTBOX).headers["stream-ttl"] == "90"


def test_a_slot_never_reads_stream_seq(host):
    http = host()
    for item, seq in (b'"a"', "5"), (b'"b"', "5"), (b'"c"', "1"):
        assert http("POST", INBOX, item, **JSON, stream_seq=seq).status_code == 204
    assert http("GET", INBOX).json() == ["a", "b", "c"]


def test_the_put_of_a_slot_must_state_the_expiry_of_its_session(host):
    http = host()
    assert http("PUT", INBOX, stream_ttl=90).status_code == 201
    others = {"stream_ttl": 91}, {"stream_expires_at": "2099-01-01T00:00:00Z"}, {}
    assert [http("PUT", OUTBOX, **each).status_code for each in others] == [409] * 3
    assert http("PUT", OUTBOX, stream_ttl=90).status_code == 200


def test_an_append_that_is_refused_for_its_form_creates_no_session(host):
    http = host()
    assert http("POST", INBOX, b"[]", **JSON).status_code == 400
    assert http("POST", INBOX, b'"a"', content_type="text/plain").status_code == 409
    assert http("HEAD", SESSION).status_code == 404
