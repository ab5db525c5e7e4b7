import pytest

from tests.peers.restate_server import restate_server
from tests.restate_rules.driver import EAGER_STATE_BYTES
from tests.restate_rules.real import Real
from tests.restate_rules.simulated import Simulated


@pytest.fixture(scope="session")
def real_server(tmp_path_factory):
    limit = {"RESTATE_WORKER__INVOKER__EAGER_STATE_SIZE_LIMIT": f"{EAGER_STATE_BYTES} B"}
    with restate_server(tmp_path_factory.mktemp("restate"), **limit) as server:
        yield server


@pytest.fixture(params=["simulated", pytest.param("real", marks=pytest.mark.peers)])
def runtime(request):
    """Each test gets a virtual object of its own, named after it."""
    name = request.function.__name__
    if request.param == "simulated":
        return Simulated(name)
    return Real(name, request.getfixturevalue("real_server"))
