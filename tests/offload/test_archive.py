import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st
from obstore.store import MemoryStore

from wavetank_impl.files import LocalFiles
from wavetank_impl.objects import S3Objects
from wavetank_impl.offload import DamagedArchive, Hardened, Original, read_conversation
from wavetank_impl.offload.archive import NAMESPACE, encode_segment, segment_path

MESSAGES = ["plain", " two\nlines ", "🧳", "lone \ud83d surrogate", '"quoted"']


@pytest.fixture(params=["files", "objects"])
def storage(request, tmp_path):
    return LocalFiles(tmp_path) if request.param == "files" else S3Objects(MemoryStore())


def archive_and_read(version, segments, count):
    async def main():
        directory = version.directory("chat")
        for index, content in segments.items():
            await version.put_segment(segment_path(directory, index), content)
        view = {"archive": {"directory": directory, "messageCount": count}, "recent": ["hot"]}
        return await read_conversation(view, version.storage)

    return asyncio.run(main())


@pytest.mark.parametrize("version", [Original, Hardened])
def test_a_conversation_is_rebuilt_up_to_the_count(version, storage):
    segments = {0: encode_segment(MESSAGES), 1: encode_segment(["x", "not yet cold"])}
    assert archive_and_read(version(storage), segments, 6) == [*MESSAGES, "x", "hot"]


@pytest.mark.parametrize(
    ("second", "problem"),
    [({}, "is missing"), ({1: b'["b'}, "not JSON"), ({1: b"7"}, "not a list")],
)
def test_a_damaged_archive_is_an_error_and_never_a_gap(storage, second, problem):
    with pytest.raises(DamagedArchive, match=f"000000000001.json.*{problem}.*1 of 2"):
        archive_and_read(Hardened(storage), {0: b'["a"]'} | second, 2)


def test_the_empty_key_writes_into_the_namespace_only_in_the_original():
    assert Original.directory("") == NAMESPACE
    assert Hardened.directory("").startswith(f"{NAMESPACE}/sha256.")


@given(st.text(min_size=1, max_size=300))
def test_hardened_keeps_every_directory_that_was_usable(key):
    name = Hardened.directory(key).removeprefix(f"{NAMESPACE}/")
    assert 0 < len(name) <= 255
    assert "/" not in name
    assert (Hardened.directory(key) == Original.directory(key)) == (len(key.encode()) < 192)


def test_sizes_must_be_positive(storage):
    with pytest.raises(ValueError, match="at least 1"):
        Hardened(storage, keep_segments=0)
