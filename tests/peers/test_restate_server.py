"""The launcher's guard. It needs no server, so it runs with the ordinary tests."""

import pytest

from tests.peers import restate_server as launcher


def test_the_server_is_not_started_beside_a_network(monkeypatch, tmp_path):
    monkeypatch.setattr(launcher, "outward_interfaces", lambda: ["eth0"])
    monkeypatch.setattr(launcher, "running", lambda *_, **__: pytest.fail("it was started"))
    with pytest.raises(RuntimeError, match="eth0 is up"), launcher.restate_server(tmp_path):
        pass
