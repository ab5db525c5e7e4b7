"""The S3 archive, against a mock: its errors, and where its credentials go."""

import asyncio
import json
import traceback

import pytest

from tests.listening import listening, set_only
from wavetank.errors import BadInput
from wavetank.systems.live.ingress import RealArchive
from wavetank_impl.objects import S3Objects
from wavetank_impl.offload import DamagedArchive, read_conversation

BUCKET = "s3://archive/prefix"
KEYS = {"AWS_ACCESS_KEY_ID": "id", "AWS_SECRET_ACCESS_KEY": "key", "AWS_SESSION_TOKEN": "hunter2"}
VIEW = {"archive": {"directory": "chat", "messageCount": 1}, "recent": []}
OBJECT = 200, {"etag": '"1"', "last-modified": "Tue, 01 Jan 2030 00:00:00 GMT"}, b'["a"]'
PROXIES = "HTTP_PROXY", "http_proxy", "HTTPS_PROXY", "ALL_PROXY", "all_proxy", "AWS_PROXY_URL"


def at(s3):
    return {"AWS_ENDPOINT": s3.url, "AWS_ALLOW_HTTP": "true"}


def refusing(status, code):
    body = f"<Error><Code>{code}</Code><Message>No.</Message><Token-0>hunter2</Token-0></Error>"
    return listening(lambda _: (status, {}, body.encode()))


def read():
    return asyncio.run(read_conversation(VIEW, S3Objects.from_url(BUCKET)))


def write():
    asyncio.run(S3Objects.from_url(BUCKET).put("chat/0.json", b"[]"))


@pytest.mark.parametrize(
    ("status", "code", "kind"),
    [
        (404, "NoSuchBucket", OSError),
        (403, "AccessDenied", PermissionError),
        (401, "Unauthorized", PermissionError),
        (400, "InvalidToken", OSError),
    ],
)
def test_a_refusal_names_its_cause_and_is_no_damage(monkeypatch, status, code, kind):
    with refusing(status, code) as s3:
        set_only(monkeypatch, **KEYS, **at(s3))
        for call in read, write:
            with pytest.raises(OSError, match=f"archive.*: {code} No") as raised:
                call()
            assert type(raised.value) is kind
            assert "hunter2" not in "".join(traceback.format_exception(raised.value))
        for call in RealArchive(BUCKET).peek, RealArchive(BUCKET).peek_names:
            with pytest.raises(BadInput, match=f"--archive: .*{BUCKET}: {code}"):
                call("chat")


def test_only_a_missing_object_is_damage(monkeypatch):
    with refusing(404, "NoSuchKey") as s3:
        set_only(monkeypatch, **KEYS, **at(s3))
        with pytest.raises(DamagedArchive, match="is missing"):
            read()
        assert RealArchive(BUCKET).peek("chat/0.json") is None


def test_a_url_with_no_bucket_is_an_os_error(monkeypatch):
    set_only(monkeypatch, **KEYS)
    with pytest.raises(OSError, match="cannot open s3://"):
        S3Objects.from_url("s3://")


@pytest.mark.parametrize("variable", PROXIES)
@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_a_plain_endpoint_is_reached_past_the_proxy(monkeypatch, variable, host):
    with listening() as proxy, listening(lambda _: OBJECT) as s3:
        s3.url = s3.url.replace("127.0.0.1", host)
        set_only(monkeypatch, **KEYS, **at(s3), **{variable: proxy.url})
        assert read() == ["a"]
        assert RealArchive(BUCKET).peek("chat/0.json") == b'["a"]'
    assert [each.headers["x-amz-security-token"] for each in s3.requests] == ["hunter2"] * 2
    assert proxy.requests == []


def test_credentials_are_fetched_past_the_proxy_and_https_is_tunnelled(monkeypatch):
    fresh = {"AccessKeyId": "id", "SecretAccessKey": "key", "Token": "hunter2"}
    body = json.dumps(fresh | {"Expiration": "2099-01-01T00:00:00Z"}).encode()

    async def until_the_proxy_is_asked():
        reading = asyncio.create_task(S3Objects.from_url(BUCKET).read("chat/0.json"))
        async with asyncio.timeout(60):
            while not (proxy.requests or reading.done()):
                await asyncio.sleep(0.01)
        reading.cancel()  # it would retry for long

    with (
        listening(lambda _: (403, {}, b"")) as proxy,
        listening(lambda request: (200, {}, body if request.target.endswith("/r") else b"r")) as vm,
        listening() as s3,
    ):
        authority = s3.url.replace("http://127.0.0.1", "localhost")
        places = {"AWS_METADATA_ENDPOINT": vm.url, "AWS_ENDPOINT": f"https://{authority}"}
        set_only(monkeypatch, **places, ALL_PROXY=proxy.url)
        asyncio.run(until_the_proxy_is_asked())
    assert vm.requests
    assert {(each.method, each.target) for each in proxy.requests} == {("CONNECT", authority)}
