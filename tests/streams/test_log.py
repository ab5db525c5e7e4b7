import os

import pytest

from tests.streams.folders import as_if_killed, contents
from wavetank.cli.listening import listen
from wavetank_impl.files import LocalFiles
from wavetank_impl.streams import Limits, StreamServer
from wavetank_impl.streams.frames import FIRST_IN_LOG, NAME, UnusableLog

TEXT = {"content_type": "text/plain"}
TUPLE = {"producer_id": "p", "producer_epoch": 0, "producer_seq": 0}
NOTE = range(len(NAME), FIRST_IN_LOG)  # where the header says how far the log is synced


@pytest.fixture
def log(tmp_path):
    return tmp_path / "streams.log"


def test_a_torn_tail_is_dropped_at_every_byte(serve, log):
    http = serve(on_disk=True)
    http("PUT", "/s", b"kept;", **TEXT)
    whole = log.read_bytes()
    http("POST", "/s", b"torn;", **TEXT, **TUPLE)
    content = whole + log.read_bytes()[len(whole) :]
    for cut in range(len(whole), len(content)):
        http.stop()
        log.write_bytes(content[:cut] + bytes(cut % 2 * 100))
        http.start()
        assert http("POST", "/s", b"again;", **TEXT, **TUPLE).status_code == 200
        http.restart()
        assert http("GET", "/s").text == "kept;again;"


def test_damage_to_any_stored_byte_is_refused_and_nothing_changes(serve, log):
    http = serve(on_disk=True)
    http("PUT", "/s", b"one;", **TEXT)
    http("POST", "/s", b"two;", **TEXT)
    http.stop()
    content = log.read_bytes()
    for index in {*range(len(content))} - {*NOTE}:
        damaged = content[:index] + bytes([content[index] ^ 4]) + content[index + 1 :]
        log.write_bytes(damaged)
        with pytest.raises(UnusableLog, match=r"damaged at byte|not a wavetank|has format"):
            http.start()
        assert log.read_bytes() == damaged


@pytest.mark.parametrize("is_killed", [False, True], ids=["stopped", "killed"])
def test_an_end_that_is_zeroed_or_cut_off_is_refused(serve, tmp_path, is_killed):
    (folder := tmp_path / "data").mkdir()
    http = serve(files=LocalFiles(folder))
    http("PUT", "/s", **TEXT)
    for number in range(10):
        http("POST", "/s", b"m%d" % number, **TEXT)
    if is_killed:
        folder = as_if_killed(folder, tmp_path / "killed")
    http.stop()
    content = (log := folder / "streams.log").read_bytes()
    for lost in range(5, len(content) - FIRST_IN_LOG + 1, 5):
        for filler in b"", bytes(lost):
            log.write_bytes(content[:-lost] + filler)
            before = contents(folder)
            with pytest.raises(UnusableLog, match=r"was synced up to.*`wavetank salvage DIR NEW"):
                serve(files=LocalFiles(folder))
            assert contents(folder) == before


def test_a_torn_note_of_the_synced_size_loses_nothing(serve, log):
    http = serve(on_disk=True)
    http("PUT", "/s", b"one;", **TEXT)
    for index in NOTE:
        http.stop()
        content = bytearray(log.read_bytes())
        content[index] ^= 4
        log.write_bytes(content)
        assert http.start()("GET", "/s").text == "one;"


@pytest.mark.parametrize("left", [None, b""], ids=["removed", "emptied"])
def test_a_log_that_is_gone_is_refused(serve, log, left):
    http = serve(on_disk=True)
    http("PUT", "/s", b"one;", **TEXT)
    http.stop()
    log.unlink() if left is None else log.write_bytes(left)
    before = contents(log.parent)
    with pytest.raises(UnusableLog, match="wavetank salvage"):
        http.start()
    assert contents(log.parent) == before


def test_the_same_server_starts_again(in_process, tmp_path):
    server = StreamServer(LocalFiles(tmp_path), Limits(memory_bytes=1))
    http = in_process(lambda: server)
    http("PUT", "/s", b"one;", **TEXT)
    http.restart()
    http("POST", "/s", b"two;", **TEXT)
    assert http("GET", "/s").text == "one;two;"


def test_a_log_stored_in_a_stream_does_not_pass_for_frames(serve, log):
    http = serve(on_disk=True)
    http("PUT", "/s", b"x")
    whole = log.read_bytes()
    http("POST", "/s", whole + b"padding", content_type="application/octet-stream")
    torn = whole + log.read_bytes()[len(whole) : -3]
    http.stop()
    log.write_bytes(torn)
    assert http.start()("GET", "/s").content == b"x"


def test_a_second_server_is_refused(serve):
    serve(on_disk=True)
    with pytest.raises(UnusableLog, match="another server is using it"):
        serve(on_disk=True)


def test_deleted_data_gives_its_space_back_and_the_rest_survives(serve, log):
    http = serve(on_disk=True)
    http("PUT", "/big", b"x" * 1_000_000)
    http("PUT", "/source", b"abc", **TEXT)
    http("PUT", "/fork", stream_forked_from="/source")
    http("POST", "/fork", b"d", stream_closed="true", **TEXT, **TUPLE)
    http("DELETE", "/source")
    http("DELETE", "/big")
    assert log.stat().st_size < 1_000
    http.restart()
    assert [http("GET", path).status_code for path in ("/big", "/source")] == [404, 410]
    assert http("GET", "/fork").text == "abcd"
    assert http("POST", "/fork", b"d", **TEXT, **TUPLE).status_code == 204


def test_the_command_says_why_it_cannot_start(cli, log):
    log.write_text("my notes")
    refused = cli("serve", "streams", "--port", 0, "--data", log.parent)
    assert (refused.status, "it is not a wavetank stream log" in refused.err) == (2, True)
    assert log.read_text() == "my notes"


@pytest.mark.parametrize("what", ["streams", "sessions", "offload"])
def test_the_command_syncs_the_folders_above_a_new_one(cli, tmp_path, monkeypatch, what):
    synced = set()
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.add(os.fstat(descriptor).st_ino))
    with listen("127.0.0.1", 0) as taken:  # so that it ends there
        assert cli("serve", what, "--port", taken.getsockname()[1], "--data", "a/b/c").status == 2
    assert {(tmp_path / name).stat().st_ino for name in (".", "a", "a/b")} <= synced
