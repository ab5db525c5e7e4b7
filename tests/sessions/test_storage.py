"""Sessions whose journals and slots have left memory."""

import json

from tests.sessions.calls import CLOSE, INBOX, JSON, OUTBOX, SESSION, in_fork, to_the_end
from tests.streams.folders import Watched, until
from wavetank_impl.files import LocalFiles
from wavetank_impl.sessions import SessionLimits, SessionServer
from wavetank_impl.sessions.example import pipe

ITEMS = [letter * 20_000 for letter in "abcdefghij"]


def hosted(in_process, files):
    limits = SessionLimits(memory_bytes=1_000, compact_bytes=1)
    return in_process(lambda: SessionServer([pipe], files, limits))


def test_an_agent_replays_and_forks_from_files(in_process, tmp_path):
    http = hosted(in_process, LocalFiles(tmp_path))
    posted = [http("POST", INBOX, json.dumps(item), **JSON) for item in ITEMS]
    http.restart()
    cut = posted[2].headers["stream-next-offset"]
    http("PUT", in_fork(INBOX), stream_forked_from=INBOX, stream_fork_offset=cut)
    for inbox, outbox, items in (
        (INBOX, OUTBOX, ITEMS),
        (in_fork(INBOX), in_fork(OUTBOX), ITEMS[:3]),
    ):
        http("POST", inbox, b'"z"', **JSON, **CLOSE)
        assert to_the_end(http, outbox).json() == [item.upper() for item in [*items, "z"]]


def test_a_start_does_not_read_a_session_that_has_finished(in_process, tmp_path):
    http = hosted(in_process, files := Watched(tmp_path))
    http("POST", INBOX, json.dumps(["a"] * 300), **JSON, **CLOSE)
    to_the_end(http, OUTBOX)
    until(http, lambda: http.app.store.sessions[SESSION].finished)
    http.stop()
    files.read_from_data_files = 0
    http.start().wait(0)
    assert files.read_from_data_files <= 3  # the last byte of each
    assert http("GET", SESSION).json()["closed"]
    assert files.read_from_data_files > 5_000


def test_a_session_that_a_salvage_has_cut_is_refused(in_process, tmp_path, cli):
    (folder := tmp_path / "data").mkdir()
    http = hosted(in_process, LocalFiles(folder))
    for item in ITEMS:
        http("POST", INBOX, json.dumps(item), **JSON)
    http.stop()
    for file in folder.glob("streams.data/*"):
        file.write_bytes(file.read_bytes().replace(b"bbb", b"???"))
    assert f"{INBOX}: ends early" in cli("salvage", folder, "new").out
    refused = hosted(in_process, LocalFiles("new"))("POST", INBOX, b'"z"', **JSON)
    assert (refused.status_code, "only part of this session" in refused.text) == (500, True)
