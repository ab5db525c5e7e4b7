import pytest

from wavetank_impl.files import LocalFiles
from wavetank_impl.sessions import SessionLimits, SessionServer
from wavetank_impl.sessions.example import pipe


@pytest.fixture
def host(in_process, tmp_path):
    def start(agent=pipe, secrets=None, transport=None, **limits):
        files, limits = LocalFiles(tmp_path), SessionLimits(**limits)
        return in_process(lambda: SessionServer([agent], files, limits, secrets, transport))

    return start
