"""The ingress's routes. Each probe runs on the simulated server and on the real one."""

import asyncio
import re
import threading
from datetime import datetime, timedelta

import httpx
import hypercorn.asyncio
import pytest
import restate
from restate.client import Client

from tests.peers.restate_server import wait_for
from tests.restate_rules import ingress_app as app
from wavetank.cli import listening
from wavetank.systems.restate.system import Restate

JSON = {"content-type": "application/json"}
GIF = {"content-type": "image/gif"}
UNKNOWN_ID = "inv_1gdJBtdVEcM942bjcDmb1c1khoaJe11Hbz"


def on_simulated(probe):
    system = Restate(app.SERVICES)

    async def look():
        async with httpx.AsyncClient(base_url=system.url) as http:
            return await probe(http)

    return system.probe(look)


@pytest.fixture(scope="module")
def on_real(real_server):
    listener = listening.listen("127.0.0.1", 0)
    url = listening.url_of(listener)
    config = listening.endpoint_config(*listener.getsockname())
    config.bind, config.graceful_timeout = [f"fd://{listener.detach()}"], 0.1
    stop = threading.Event()
    serving = hypercorn.asyncio.serve(
        restate.app(app.SERVICES), config, shutdown_trigger=lambda: asyncio.to_thread(stop.wait)
    )
    endpoint = threading.Thread(target=asyncio.run, args=[serving])
    endpoint.start()

    async def look(probe):
        ingress = real_server.ingress.base_url
        async with httpx.AsyncClient(base_url=ingress, trust_env=False, timeout=30) as http:
            return await probe(http)

    try:
        real_server.register(url)
        wait_for(lambda: real_server.ingress.post("/Desk/nothing").is_success, "the ingress")
        yield lambda probe: asyncio.run(look(probe))
    finally:
        stop.set()
        endpoint.join()


@pytest.fixture(params=["simulated", pytest.param("real", marks=pytest.mark.peers)])
def run(request):
    return on_simulated if request.param == "simulated" else request.getfixturevalue("on_real")


def on_both(probe):
    def test(run):
        run(probe)

    return test


def key(name):
    return {"idempotency-key": name}


def seen(answer):
    return answer.status_code, answer.json()


async def awakeable_of(http, box):
    for _ in range(200):
        if (answer := await http.post(f"/Box/{box}/awakeable")).content:
            return answer.json()
        await asyncio.sleep(0.05)
    raise TimeoutError


# The status, the start of the body or of the error's message, and the request.
ANSWERS = [
    (200, '"a"', "POST /Desk/echo", {"json": "a"}),
    (200, '"a"', "POST /restate/call/Desk/echo", {"json": "a"}),
    (200, '"a"', "POST /Desk/untyped", {"json": "a"}),
    (200, "GIF", "POST /Desk/picture", {"content": b"GIF", "headers": GIF}),
    (400, "input validation error: Empty body", "POST /Desk/picture", {"headers": GIF}),
    (200, "", "POST /Desk/echo", {}),
    (200, "", "GET /Desk/nothing", {}),
    (200, "", "POST /Desk/nothing/", {}),
    (
        200,
        "1",
        "POST /Desk/echo",
        {"content": "1", "headers": {"content-type": "application/json; a=b"}},
    ),
    (202, '{"invocationId"', "POST /Desk/nothing/send", {}),
    (202, '{"invocationId"', "POST /restate/send/Desk/nothing?delay=0", {}),
    (400, "bad path: /", "POST /", {}),
    (400, "bad path: /Desk", "POST /Desk", {}),
    (400, "bad path, expected either /:service-name", "POST /Box/add", {}),
    (400, "bad path, expected either /:service-name", "POST /Desk/echo/x", {}),
    (400, "bad path, expected either /:service-name", "POST /Desk/echo/send/x", {}),
    (400, "bad path, expected /restate/call", "POST /restate/call/Box/k", {}),
    (400, "bad path, expected /restate/call", "GET /restate/attach/a/b", {}),
    (400, "bad path, expected either /restate/awakeables", "POST /restate/awakeables/x", {}),
    (400, "bad path, expected either /restate/invocation", "GET /restate/invocation/x", {}),
    (400, "bad path, expected either", "GET /restate/invocation/Box/k/add/output", {}),
    (400, "bad path, expected either /restate/workflow", "GET /restate/workflow/Flow", {}),
    (400, "bad awakeable id 'x'", "POST /restate/awakeables/x/resolve", {}),
    (400, "bad invocation id 'x'", "GET /restate/invocation/x/output", {}),
    (400, "the invoked service is not public", "POST /Desk/private", {}),
    (400, "cannot use the delay", "POST /Desk/nothing?delay=1s", {}),
    (400, "cannot use the idempotency key", "POST /Flow/k/run", {"headers": key("k")}),
    (400, "limit-key requires a scope", "POST /Desk/nothing?limit-key=a", {}),
    (400, "input validation error: Expected body", "POST /Desk/nothing", {"json": 1}),
    (400, "input validation error: Expected body", "POST /Desk/nothing", {"content": "1"}),
    (400, "input validation error: Empty body", "POST /Desk/echo", {"headers": JSON}),
    (400, "input validation error: Empty body", "POST /Desk/untyped", {"headers": JSON}),
    (400, "input validation error: Empty content-type", "POST /Desk/echo", {"content": "1"}),
    (400, "input validation error: Content-type", "POST /Desk/echo", {"headers": GIF}),
    (400, "input validation error: Content-type", "POST /Desk/picture", {"json": 1}),
    (404, "service 'Nope' not found", "POST /Nope/x", {}),
    (404, "service 'Nope' not found", "GET /restate/invocation/Nope/a/b/output", {}),
    (404, "the service 'Desk' exists", "POST /Desk/nope", {}),
    (404, "not found", "POST /restate/nope", {}),
    (404, "not found", "GET /openapi/x", {}),
    (404, "not found", "POST /restate/awakeables/x/y", {}),
    (404, "not found", "GET /restate/workflow/Flow/none/x", {}),
    (404, "invocation not found", "GET /restate/workflow/Flow/none/output", {}),
    (404, "invocation not found", "GET /restate/invocation/Box/k/add/none/output", {}),
    (404, "invocation not found", f"GET /restate/output/{UNKNOWN_ID}", {}),
    (405, "method not allowed", "PUT /Desk/nothing", {}),
    (405, "method not allowed", "POST /restate/health", {}),
    (405, "method not allowed", "GET /restate/attach", {}),
    (405, "method not allowed", "GET /restate/awakeables/x/resolve", {}),
    (405, "method not allowed", f"POST /restate/invocation/{UNKNOWN_ID}/attach", {}),
    (409, "no", "POST /Desk/fail", {"json": 409}),
    (422, "no", "POST /Desk/fail", {"json": 422}),
    (500, "no", "POST /Desk/fail", {"json": 13}),
    (500, "no", "POST /Desk/fail", {"json": 1001}),
    (500, "Unable to parse an input", "POST /Desk/echo", {"content": "{", "headers": JSON}),
]
# After these first words, the real server quotes one of its libraries.
IN_OTHER_WORDS = [
    (400, "bad path, cannot decode key: ", "POST /Box/%ff/add", {}),
    (400, "bad header x-a: ", "POST /Desk/headers", {"headers": {"x-a": "é".encode()}}),
    (400, "invalid request body: ", "POST /restate/attach", {"json": {"target": "workflow"}}),
    *(
        (400, "bad delay query parameter", "POST /Desk/nothing/send", {"params": {"delay": text}})
        for text in ("1000", "", "soon", "-1s", "1M", "1S", "1h,30m", "30m 1h", "-PT1S")
    ),
]


@on_both
async def test_statuses_and_messages(http):
    for status, start, request, options in ANSWERS + IN_OTHER_WORDS:
        answer = await http.request(*request.split(), **options)
        text = answer.json()["message"] if answer.is_error else answer.text
        assert (answer.status_code, text[: len(start)]) == (status, start), (request, options)


@pytest.mark.peers
def test_whole_answers_are_the_real_ones(on_real):
    def steady(text):
        return re.sub(r"inv_\w+|\d{4}-\d\d-\d\dT[\d:]+\.\d{3}", "…", text)

    async def transcript(http):
        lines = []
        for _, _, request, options in ANSWERS:
            answer = await http.request(*request.split(), **options)
            headers = {
                name: steady(value)
                for name, value in answer.headers.items()
                if name == "content-type" or name.startswith(("x-", "idempotency"))
            }
            lines.append((request, answer.status_code, headers, steady(answer.text)))
        return lines

    assert on_simulated(transcript) == on_real(transcript)


@on_both
async def test_health(http):
    assert {"Box", "Desk", "Flow"} <= set((await http.get("/restate/health")).json()["services"])


@on_both
async def test_a_key_is_one_segment(http):
    assert (await http.post("/Box/a%2Fb%20é/add")).json() == ["a/b é", 1]
    assert (await http.post("/Box//add")).json() == ["", 1]


@on_both
async def test_the_headers_that_a_handler_gets(http):
    sent = {"X-Mine": "1", "x-restate-mine": "2", **key("headers")}
    got = (await http.post("/Desk/headers?a=b", headers=sent)).json()
    assert got["x-mine"] == "1"
    assert got["x-restate-ingress-path"] == "/Desk/headers?a=b"
    assert not got.keys() & {"x-restate-mine", "idempotency-key", "host", "connection"}


@on_both
async def test_a_terminal_error(http):
    answer = await http.post("/Desk/fail", json=422)
    body = {"code": 422, "message": "no", "metadata": {"why": "asked"}, "source": "invocation"}
    assert seen(answer) == (422, body)
    assert answer.headers["x-restate-error-source"] == "invocation"


@on_both
async def test_an_idempotency_key(http):
    first, again = [await http.post("/Box/once/add", headers=key("k")) for _ in range(2)]
    assert first.json() == again.json() == ["once", 1]
    assert "idempotency-expires" not in first.headers
    assert datetime.fromisoformat(again.headers["idempotency-expires"]).tzinfo
    sent = await http.post("/Box/once/add/send", headers=key("k"))
    name = first.headers["x-restate-id"]
    assert seen(sent) == (202, {"invocationId": name, "status": "PreviouslyAccepted"})
    target = {"service": "Box", "key": "once", "handler": "add", "idempotencyKey": "k"}
    for action in "attach", "output":
        for answer in (
            await http.get(f"/restate/invocation/Box/once/add/k/{action}"),
            await http.get(f"/restate/invocation/{name}/{action}"),
            await http.get(f"/restate/{action}/{name}"),
            await http.post(
                f"/restate/{action}", json={"target": "idempotentInvocation", **target}
            ),
            await http.post(
                f"/restate/{action}", json={"target": "invocation", "invocationId": name}
            ),
        ):
            assert (answer.json(), answer.headers["x-restate-id"]) == (["once", 1], name)


@on_both
async def test_an_empty_idempotency_key_is_a_key(http):
    counts = [(await http.post("/Box/empty/add", headers=key(""))).json() for _ in range(2)]
    assert counts == [["empty", 1], ["empty", 1]]


@on_both
async def test_what_is_not_retained_is_not_found(http):
    name = (await http.post("/Desk/forgetful")).headers["x-restate-id"]
    body = {"code": 404, "message": "not found", "source": "invocation"}
    assert seen(await http.get(f"/restate/attach/{name}")) == (404, body)


@on_both
async def test_a_delayed_send(http):
    sent = await http.post("/Box/late/add/send?delay=700ms")
    path = f"/restate/invocation/{sent.json()['invocationId']}"
    assert (await http.post("/Box/late/add")).json() == ["late", 1]
    assert (await http.get(f"{path}/attach")).json() == ["late", 2]


@on_both
async def test_the_forms_of_a_delay(http):
    async def due(delay):
        sent = await http.post("/Desk/nothing/send", params={"delay": delay})
        return datetime.fromisoformat(sent.json()["executionTime"])

    minutes = {"1h 30m": 90, "1.5h": 90, "PT2M": 2, "P1D": 1440, "2 days, 1min": 2881}
    minutes |= {"1w": 10_080, "01:05:00": 65, "180000ms": 3, "120 sec": 2}
    now = await due("0")
    assert {text: (await due(text) - now) // timedelta(minutes=1) for text in minutes} == minutes


@on_both
async def test_awakeables(http):
    failure = {"code": 500, "message": "7", "source": "invocation"}
    for action, ending in {"resolve": (200, 7), "reject": (500, failure)}.items():
        name = (await http.post(f"/Box/{action}/wait/send")).json()["invocationId"]
        awakeable = await awakeable_of(http, action)
        assert (await http.get(f"/restate/output/{name}")).status_code == 470
        for value in 7, 8:  # the first counts
            answer = await http.post(f"/restate/awakeables/{awakeable}/{action}", json=value)
            assert (answer.status_code, answer.content) == (202, b"")
            assert seen(await http.get(f"/restate/attach/{name}")) == ending


@on_both
async def test_a_workflow(http):
    statuses = [(await http.post("/Flow/a/run/send")).json()["status"] for _ in range(2)]
    assert statuses == ["Accepted", "PreviouslyAccepted"]
    assert (await http.get("/restate/workflow/Flow/a/output")).status_code == 470
    attached = asyncio.create_task(http.get("/restate/workflow/Flow/a/attach"))
    await http.post("/Flow/a/go", json="done")
    assert seen(await attached) == (200, "done")
    target = {"target": "workflow", "workflowName": "Flow", "workflowKey": "a"}
    assert seen(await http.post("/restate/output", json=target)) == (200, "done")
    again = {"code": 409, "message": "the workflow method was already invoked"}
    assert seen(await http.post("/Flow/a/run")) == (409, again | {"source": "invocation"})
    assert (await http.get("/restate/workflow/Flow/b/attach")).status_code == 404


@on_both
async def test_the_client_of_the_sdk(http):
    client = Client(http)
    assert await client.service_call(app.echo, "hello") == "hello"
    sent = await client.object_send(app.add, "s/d?k", None, idempotency_key="k")
    assert (await http.get(f"/restate/attach/{sent.invocation_id}")).json() == ["s/d?k", 1]
    with pytest.raises(restate.HttpError, match="409"):
        await client.service_call(app.fail, 409)
    # It writes a delay as a bare number, which the server does not take.
    with pytest.raises(restate.HttpError, match="400") as raised:
        await client.service_send(app.echo, "late", send_delay=timedelta(seconds=1))
    assert "bad delay" in raised.value.body
