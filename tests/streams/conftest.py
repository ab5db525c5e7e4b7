import pytest

from wavetank_impl.files import LocalFiles
from wavetank_impl.streams import Limits, StreamServer


@pytest.fixture
def serve(in_process, tmp_path):
    def start(on_disk=False, files=None, **limits):
        files = files or (LocalFiles(tmp_path) if on_disk else None)
        return in_process(lambda: StreamServer(files, Limits(**limits)))

    return start
