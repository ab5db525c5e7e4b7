"""Each finding in rakaia again, with no part of wavetank."""

import asyncio

import httpx
from rakaia import create_app

TEXT, JSON = {"content-type": "text/plain"}, {"content-type": "application/json"}


def answers_to(*requests):
    async def send():
        transport = httpx.ASGITransport(create_app())
        async with httpx.AsyncClient(transport=transport, base_url="http://rakaia.test") as http:
            return [
                await http.request(method, url, headers=headers, content=body)
                for method, url, headers, body in requests
            ]

    return asyncio.run(send())


def test_a_close_in_capitals_is_not_one():
    _, close, put = answers_to(
        ("PUT", "/s", TEXT, ""),
        ("POST", "/s", {"stream-closed": "TRUE"}, ""),
        ("PUT", "/s", TEXT | {"stream-closed": "True"}, ""),
    )
    assert (close.status_code, put.status_code) == (400, 200)


def test_an_epoch_past_the_greatest_is_taken():
    producer = {"producer-id": "p", "producer-epoch": str(2**53), "producer-seq": "0"}
    _, append = answers_to(("PUT", "/s", TEXT, ""), ("POST", "/s", TEXT | producer, "x"))
    assert append.status_code == 200


def test_a_deadline_with_no_zone_is_taken():
    [put] = answers_to(("PUT", "/s", TEXT | {"stream-expires-at": "2099-01-31T12:00:00"}, ""))
    assert put.status_code == 201


def test_nan_is_taken_for_json_and_spoils_the_page():
    put, read = answers_to(("PUT", "/s", JSON, "NaN"), ("GET", "/s?offset=-1", {}, ""))
    assert (put.status_code, read.text) == (201, "[NaN]")


def test_a_poll_from_the_start_of_an_empty_stream_does_not_wait():
    _, poll = answers_to(("PUT", "/s", TEXT, ""), ("GET", "/s?offset=-1&live=long-poll", {}, ""))
    assert (poll.status_code, poll.content) == (200, b"")
