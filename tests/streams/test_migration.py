"""Logs of format 1, as release f961796 wrote them."""

import shutil
from itertools import count
from pathlib import Path

import pytest

from tests.streams.folders import Watched, as_if_killed, contents
from wavetank_impl.files import LocalFiles
from wavetank_impl.streams.frames import NAME, UnusableLog

FIXTURES = Path(__file__).parent / "format-1"
JSON = {"content_type": "application/json"}
TUPLE = {"producer_id": "p", "producer_epoch": 0, "producer_seq": 0}


@pytest.fixture
def log(tmp_path):
    (tmp_path / "data").mkdir()
    return tmp_path / "data/streams.log"


def test_a_log_of_format_1_opens(serve, log):
    shutil.copy(FIXTURES / "streams.log", log)
    http = serve(files=LocalFiles(log.parent))
    assert http("GET", "/fork").content == b'[1,{"a":2},"own"]'
    assert http("HEAD", "/fork").headers["stream-ttl"] == "3600"
    assert http("HEAD", "/source").status_code == 410
    again = http("POST", "/fork", b'"own"', content_type="application/json", **TUPLE)
    assert (again.status_code, again.headers["stream-closed"]) == (204, "true")


def check_mixed(http):
    assert http("GET", "/fork").json() == [*range(100), *(f"m{seq}" for seq in range(8))]
    assert http("GET", "/bytes").content == bytes(range(256)) * 3
    assert [http("GET", path).status_code for path in ("/source", "/deleted")] == [410, 404]
    assert http("POST", "/fork", b"0", **JSON, **TUPLE | {"producer_seq": 7}).status_code == 204


def test_a_migration_survives_a_kill_before_each_change(serve, log, tmp_path):
    shutil.copy(FIXTURES / "mixed.log", log)
    numbers, killed = count(), []

    def kill():
        killed.append(as_if_killed(log.parent, tmp_path / f"killed-{next(numbers)}"))

    serve(files=Watched(log.parent, before_change=kill), memory_bytes=300).stop()
    assert {(each / log.name).read_bytes().startswith(NAME) for each in killed} == {False, True}
    assert any(len(list(each.glob("streams.data/*"))) > 1 for each in killed)
    for folder in *killed, log.parent:
        check_mixed(http := serve(files=LocalFiles(folder), memory_bytes=500))
        http.restart()
        check_mixed(http)
        http.stop()
        assert not any(b"secret" in content for content in contents(folder).values())


class PortOfTheRelease:
    """Neither it nor its files have a method that the port of that release did not."""

    def __init__(self, inner):
        self.inner = inner

    def __getattr__(self, name):
        if name in ("read_at", "write_now"):
            raise AttributeError(name)
        return getattr(self.inner, name)

    async def open(self, path, *, truncate=False):
        return PortOfTheRelease(await self.inner.open(path, truncate=truncate))


def test_a_port_that_a_user_wrote_for_that_release_still_serves(serve, log):
    shutil.copy(FIXTURES / "mixed.log", log)
    http = serve(files=PortOfTheRelease(LocalFiles(log.parent)), memory_bytes=300)
    check_mixed(http)
    http("PUT", "/new", **JSON)
    for number in range(100):
        http("POST", "/new", b"%d" % number, **JSON)
    assert http("GET", "/new").json() == list(range(100))
    http.restart()
    check_mixed(http)
    assert http("GET", "/new").json() == list(range(100))
    assert len(list(log.parent.glob("streams.data/*"))) > 2


def test_a_migration_that_finds_no_space_leaves_the_log_as_it_was(serve, log):
    shutil.copy(FIXTURES / "mixed.log", log)
    before = contents(log.parent)
    with pytest.raises(OSError, match="No space"):
        serve(files=Watched(log.parent, capacity=4_000), memory_bytes=300)
    assert contents(log.parent) == before


@pytest.mark.parametrize(
    "damage",
    [lambda log: log[:-300] + bytes(300), lambda log: log[:200] + b"?" + log[201:]],
    ids=["zeroed end", "one byte"],
)
def test_a_damaged_one_is_refused_and_nothing_changes(serve, log, damage):
    log.write_bytes(damage((FIXTURES / "ten-appends.log").read_bytes()))
    before = contents(log.parent)
    with pytest.raises(UnusableLog, match=r"damaged at byte.*wavetank salvage"):
        serve(files=LocalFiles(log.parent), memory_bytes=1)
    assert contents(log.parent) == before


@pytest.mark.parametrize("filler", [b"", bytes(5)], ids=["short", "zeros"])
def test_a_torn_one_opens(serve, log, filler):
    killed = (FIXTURES / "ten-appends.log").read_bytes()[:-17]  # a stop adds an empty frame
    log.write_bytes(killed[:-5] + filler)
    http = serve(files=LocalFiles(log.parent))
    assert http("GET", "/s").json() == [f"m{number}" for number in range(9)]
