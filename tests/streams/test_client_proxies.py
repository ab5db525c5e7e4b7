"""Where a secret goes, over real connections on loopback."""

import asyncio

import httpx
import pytest

from tests.listening import listening, set_only
from wavetank_impl.http import HttpxTransport
from wavetank_impl.streams import ByteWriter, DurableStreamError, Retry, Secret

ACK = 200, {"producer-epoch": "0", "producer-seq": "0"}, b""
PROXIES = "HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"
SECRET = Secret("hunter2")


def append(url, auth=SECRET, client=None):
    async def main():
        transport = client and HttpxTransport(client)
        try:
            async with ByteWriter(url, auth=auth, retry=Retry(0), transport=transport) as writer:
                await writer.append(b"x")
        finally:
            if transport:
                await transport.aclose()

    asyncio.run(main())


@pytest.mark.parametrize("variable", PROXIES)
@pytest.mark.parametrize("scheme", ["http", "socks5"])
def test_plain_http_goes_past_the_proxy(monkeypatch, variable, scheme):
    with listening() as proxy, listening(lambda _: ACK) as server:
        set_only(monkeypatch, **{variable: proxy.url.replace("http", scheme)})
        append(f"{server.url}/s")
    assert [each.headers["authorization"] for each in server.requests] == ["Bearer hunter2"]
    assert proxy.requests == []


def test_https_is_tunnelled_and_the_proxy_sees_no_secret(monkeypatch):
    with listening(lambda _: (403, {}, b"")) as proxy, listening() as server:
        set_only(monkeypatch, HTTPS_PROXY=proxy.url)
        with pytest.raises(DurableStreamError, match="transport"):
            append(server.url.replace("http", "https"))
    [request] = proxy.requests
    assert (request.method, request.headers["authorization"]) == ("CONNECT", None)


def test_a_malformed_proxy_is_named_without_its_password(monkeypatch):
    with listening() as proxy, listening() as server:
        set_only(monkeypatch, HTTPS_PROXY=proxy.url.replace("http://", "ftp://user:hunter2@"))
        with pytest.raises(DurableStreamError, match="invalid-request: a proxy variable") as raised:
            append(server.url.replace("http", "https"))
    assert "hunter2" not in repr(raised.value)


@pytest.mark.parametrize("way", ["environment", "option", "transport"])
def test_a_given_client_may_use_a_proxy_only_without_a_secret(monkeypatch, way):
    def client():
        if way == "transport":
            return httpx.AsyncClient(transport=httpx.AsyncHTTPTransport(proxy=proxy.url))
        return httpx.AsyncClient(proxy=proxy.url if way == "option" else None)

    with listening(lambda _: ACK) as proxy, listening() as server:
        set_only(monkeypatch, HTTP_PROXY=proxy.url)
        with pytest.raises(DurableStreamError, match=r"invalid-request: .* proxy in clear"):
            append(f"{server.url}/s", client=client())
        assert proxy.requests == []
        append(f"{server.url}/s", auth=None, client=client())
    assert (len(proxy.requests), server.requests) == (1, [])


def test_no_redirect_is_followed_even_if_the_given_client_would(monkeypatch):
    set_only(monkeypatch)
    with listening() as other, listening(lambda _: (307, {"location": other.url}, b"")) as server:
        for client in None, httpx.AsyncClient(follow_redirects=True):
            with pytest.raises(DurableStreamError, match="redirects are not followed"):
                append(f"{server.url}/s", client=client)
    assert (len(server.requests), other.requests) == (2, [])
