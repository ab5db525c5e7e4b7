"""Appends that have left memory: reading them, damage to them, and getting their space back."""

import random
import re
import tracemalloc

import pytest

from tests.streams.folders import Watched, as_if_killed, contents, size_of, until
from wavetank_impl.files import LocalFiles
from wavetank_impl.streams import wire
from wavetank_impl.streams.frames import UnusableLog
from wavetank_impl.streams.log import Log

BYTES = {"content_type": "application/octet-stream"}


def read_all(http, path):
    data, offset = b"", "-1"
    for _ in range(1_000):
        page = http("GET", f"{path}?offset={offset}").raise_for_status()
        data, offset = data + page.content, page.headers["stream-next-offset"]
        if "stream-up-to-date" in page.headers:
            return data
    raise AssertionError("the pages do not end")


@pytest.mark.parametrize("kind", ["application/json", "text/plain", "application/octet-stream"])
def test_reads_from_files_and_in_pieces_match_those_from_memory(serve, kind):
    chance = random.Random(kind)
    plain, filed = serve(page_bytes=700), serve(on_disk=True, page_bytes=700, memory_bytes=900)

    def both(*request, **headers):
        answers = [http(*request, **headers) for http in (plain, filed)]
        first, second = (
            (
                each.status_code,
                each.headers.get("stream-next-offset"),
                each.headers.get("content-length"),
                re.sub(rb'"streamCursor":"\d+"', b"", each.content),
            )
            for each in answers
        )
        assert first == second
        return answers[0]

    offsets = {"/0": [both("PUT", "/0", content_type=kind).headers["stream-next-offset"]]}
    for number in range(1, 60):
        path = chance.choice(list(offsets))
        text = "".join(chance.choices("ab \r\n", k=chance.choice([1, 5, 90, 1_000])))
        body = f"[1, {text!r}]".replace("'", '"') if "json" in kind else text
        answer = both("POST", path, body.encode(), content_type=kind)
        offsets[path].append(answer.headers["stream-next-offset"])
        if number % 15 == 0:
            cut = chance.randrange(len(offsets[path]) - 1)
            fork = {"stream_fork_offset": offsets[path][cut], "stream_fork_sub_offset": 1}
            answer = both("PUT", f"/{number}", stream_forked_from=path, **fork)
            offsets[f"/{number}"] = [
                *offsets[path][: cut + 1],
                answer.headers["stream-next-offset"],
            ]
            filed.restart()
    assert filed.app.store.by_path["/0"].filed.tail > 1_000
    for path, given in offsets.items():
        both("POST", path, stream_closed="true")
        both("GET", f"{path}?offset=-1&live=sse")
        for offset in given:
            assert both("GET", f"{path}?offset={offset}").status_code == 200
            both("GET", f"{path}?offset={wire.offset(wire.position(offset) + 1)}")


def test_memory_and_a_start_do_not_grow_with_what_is_stored(serve, tmp_path):
    files, block = Watched(tmp_path), random.Random(0).randbytes(100_000)
    http = serve(files=files, memory_bytes=400_000)
    http("PUT", "/s")
    for _ in range(100):
        http("POST", "/s", block, **BYTES)
        assert http.app.store.by_path["/s"].held_bytes < 1_000_000
    http.stop()
    files.read_bytes = 0
    tracemalloc.start()
    try:
        http.start()
        assert tracemalloc.get_traced_memory()[1] < 5_000_000
    finally:
        tracemalloc.stop()
    assert files.read_bytes < 2_000_000
    assert read_all(http, "/s") == block * 100


@pytest.fixture
def filed(serve, tmp_path):
    """A stopped server whose stream /s has its first appends in the file that comes with it."""
    (folder := tmp_path / "data").mkdir()
    http = serve(files=LocalFiles(folder), memory_bytes=300, compact_bytes=1)
    http("PUT", "/s")
    for letter in b"abcd":
        http("POST", "/s", bytes([letter]) * 200, **BYTES)
    until(http, lambda: not http.app.store.by_path["/s"].chunks)
    http("PUT", "/other", b"whole")
    http.stop()
    [file] = folder.glob("streams.data/*")
    return http, file


@pytest.mark.parametrize("live", ["", "&live=sse"])
def test_damage_to_a_data_file_is_never_served(filed, live):
    http, file = filed
    content = file.read_bytes()
    for index in range(20, len(content), 23):
        damaged = content[:index] + bytes([content[index] ^ 4]) + content[index + 1 :]
        file.write_bytes(damaged)
        refused = http.start()("GET", f"/s?offset=-1{live}")
        assert (refused.status_code, "wavetank salvage" in refused.text) == (500, True), index
        assert (http("GET", "/other").text, file.read_bytes()) == ("whole", damaged)
        http.stop()


@pytest.mark.parametrize("is_removed", [False, True])
def test_a_data_file_that_is_short_or_missing_is_refused_at_the_start(filed, is_removed):
    http, file = filed
    file.unlink() if is_removed else file.write_bytes(file.read_bytes()[:-1])
    before = contents(file.parent.parent)
    with pytest.raises(UnusableLog, match=r"holds /s, is missing or shorter.*wavetank salvage"):
        http.start()
    assert contents(file.parent.parent) == before


def salvaged(cli, serve, folder):
    before, done = contents(folder), cli("salvage", folder, "new")
    assert (done.status, contents(folder)) == (0, before)
    return done.out, serve(files=LocalFiles("new"))


def test_a_salvage_ends_a_stream_at_the_damage_in_its_file(filed, cli, serve):
    _, file = filed
    file.write_bytes(file.read_bytes().replace(b"ccc", b"xxx"))
    told, http = salvaged(cli, serve, file.parent.parent)
    assert told == "/s: ends early, after 400 of 800 bytes\n1 of 2 streams are whole in new\n"
    assert (http("GET", "/s").text, http("GET", "/other").text) == ("a" * 200 + "b" * 200, "whole")


def test_a_salvage_needs_no_log_for_what_is_in_data_files(filed, cli, serve):
    folder = filed[1].parent.parent
    (folder / "streams.log").unlink()
    told, http = salvaged(cli, serve, folder)
    assert "/s: has 800 bytes, and may have had more\nPart of the log is lost" in told
    assert http("GET", "/s").text == "".join(letter * 200 for letter in "abcd")


def test_a_salvage_leaves_no_gap_in_a_stream_and_keeps_what_began_later(cli, serve, tmp_path):
    (folder := tmp_path / "data").mkdir()
    http = serve(files=LocalFiles(folder))
    http("PUT", "/deleted", b"x")
    http("PUT", "/s")
    for seq, body in enumerate([b"one;", b"two;", b"three;"]):
        http("POST", "/s", body, producer_id="p", producer_epoch=0, producer_seq=seq, **BYTES)
    http("PUT", "/late-fork", stream_forked_from="/s")
    http("PUT", "/early-fork", b"own", stream_forked_from="/s", stream_fork_offset=wire.offset(4))
    http("DELETE", "/deleted")
    log = as_if_killed(folder, tmp_path / "damaged") / "streams.log"
    log.write_bytes(log.read_bytes().replace(b"two;", b"2wo;"))
    told, http = salvaged(cli, serve, log.parent)
    assert told.startswith("/s: has 4 bytes, and may have had more\n/late-fork: lost\n")
    assert [http("GET", path).text for path in ("/s", "/early-fork")] == ["one;", "one;own"]
    assert http("GET", "/deleted").status_code == 404
    retry = http("POST", "/s", b"two;", producer_id="p", producer_epoch=0, producer_seq=1, **BYTES)
    assert retry.status_code == 200


def test_a_salvage_takes_only_a_data_folder_and_an_empty_target(filed, cli, tmp_path):
    http, file = filed
    assert "is no data folder" in cli("salvage", "nowhere", "new").err
    assert "is not empty" in cli("salvage", file.parent.parent, tmp_path).err
    http.start()
    assert "another server is using it" in cli("salvage", file.parent.parent, "new").err


@pytest.mark.parametrize("memory_bytes", [20_000, 4_000_000], ids=["in files", "in the log"])
def test_a_delete_empties_a_full_disk(serve, tmp_path, memory_bytes):
    (folder := tmp_path / "data").mkdir()
    files, block = Watched(folder, capacity=700_000), b"x" * 10_000
    http = serve(files=files, memory_bytes=memory_bytes)
    http("PUT", "/kept", b"k" * 100_000)
    http("PUT", "/large", b"l" * 120_000)
    http("PUT", "/tiny", b"t")
    http("PUT", "/growing")
    statuses = (http("POST", "/growing", block, **BYTES).status_code for _ in range(100))
    assert 503 in statuses
    files.capacity = size_of(folder)
    assert http("DELETE", "/tiny").status_code == 204
    assert http("GET", "/tiny").status_code == 404
    killed = as_if_killed(folder, tmp_path / "killed")
    after_a_kill = serve(files=Watched(killed, size_of(killed)), memory_bytes=memory_bytes)
    assert after_a_kill("GET", "/tiny").status_code == 404
    for server in http, after_a_kill:
        assert server("DELETE", "/large").status_code == 204
        until(server, lambda: server("POST", "/kept", b"more", **BYTES).is_success)  # noqa: B023
        server.restart()
        assert read_all(server, "/kept").startswith(b"k" * 100_000 + b"more")
        assert server("GET", "/large").status_code == 404


@pytest.mark.parametrize("by", ["time", "a stop", "expiry"])
def test_deleted_data_leaves_the_disk(serve, tmp_path, monkeypatch, by):
    monkeypatch.setattr(Log, "purge_seconds", 3_600 if by == "a stop" else 0.05)
    http = serve(on_disk=True, memory_bytes=5_000)
    http("PUT", "/kept", bytes(1_000))
    http("PUT", "/s", b"secret" * 1_000, **({"stream_ttl": 1} if by == "expiry" else {}))
    until(http, lambda: not http.app.store.by_path["/s"].chunks)
    http("POST", "/s", b"secret", **BYTES)
    if by != "expiry":
        http("DELETE", "/s")
        assert list(tmp_path.glob("streams.data/*")) == []
    if by == "a stop":
        http.stop()

    def is_gone():
        try:
            return not any(b"secret" in content for content in contents(tmp_path).values())
        except FileNotFoundError:  # it went between the listing and the read
            return False

    until(http, is_gone)
