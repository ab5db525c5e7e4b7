import shutil
from pathlib import Path

import pytest

from wavetank_impl.streams.frames import UnusableLog

TEXT = {"content_type": "text/plain"}
TUPLE = {"producer_id": "p", "producer_epoch": 0, "producer_seq": 0}


@pytest.fixture
def log(tmp_path):
    return tmp_path / "streams.log"


def test_a_torn_tail_is_dropped_at_every_byte(serve, log):
    http = serve(on_disk=True)
    http("PUT", "/s", b"kept;", **TEXT)
    whole = len(log.read_bytes())
    http("POST", "/s", b"torn;", **TEXT, **TUPLE)
    content = log.read_bytes()
    for cut in range(whole, len(content)):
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
    stored = len(log.read_bytes())
    http.stop()
    content = log.read_bytes()
    for index in range(stored):
        damaged = content[:index] + bytes([content[index] ^ 4]) + content[index + 1 :]
        log.write_bytes(damaged)
        with pytest.raises(UnusableLog, match=r"damaged at byte|not a wavetank|has format"):
            http.start()
        assert log.read_bytes() == damaged


def test_a_log_stored_in_a_stream_does_not_pass_for_frames(serve, log):
    http = serve(on_disk=True)
    http("PUT", "/s", b"x")
    whole = log.read_bytes()
    http("POST", "/s", whole + b"padding", content_type="application/octet-stream")
    torn = log.read_bytes()[:-3]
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


def test_a_log_of_format_1_opens(serve, log):
    shutil.copy(Path(__file__).parent / "format-1/streams.log", log)
    http = serve(on_disk=True)
    assert http("GET", "/fork").content == b'[1,{"a":2},"own"]'
    assert http("HEAD", "/fork").headers["stream-ttl"] == "3600"
    assert http("HEAD", "/source").status_code == 410
    again = http("POST", "/fork", b'"own"', content_type="application/json", **TUPLE)
    assert (again.status_code, again.headers["stream-closed"]) == (204, "true")


def test_the_command_says_why_it_cannot_start(cli, log):
    log.write_text("my notes")
    refused = cli("serve", "streams", "--port", 0, "--data", log.parent)
    assert (refused.status, "it is not a wavetank stream log" in refused.err) == (2, True)
    assert log.read_text() == "my notes"
