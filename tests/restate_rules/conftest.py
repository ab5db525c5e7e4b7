import pytest

from tests.peers.restate_server import restate_server
from tests.restate_rules import typescript
from tests.restate_rules.driver import EAGER_STATE_BYTES
from tests.restate_rules.real import Real
from tests.restate_rules.simulated import Simulated


@pytest.fixture(scope="session")
def real_server(tmp_path_factory):
    settings = {
        "RESTATE_WORKER__INVOKER__EAGER_STATE_SIZE_LIMIT": f"{EAGER_STATE_BYTES} B",
        "RESTATE_WORKER__CLEANUP_INTERVAL": "1s",  # how often expired results go; 1 h by default
    }
    with restate_server(tmp_path_factory.mktemp("restate"), **settings) as server:
        yield server


@pytest.fixture(scope="session")
def real_endpoint(tmp_path_factory):
    with typescript.real_endpoint(tmp_path_factory.mktemp("twins")) as endpoint:
        yield endpoint


@pytest.fixture(params=["simulated", pytest.param("real", marks=pytest.mark.peers)])
def runtime(request):
    """Each test gets services of its own, named after it. `expects` adds the TypeScript two."""
    name = request.function.__name__
    if request.param == "simulated":
        return Simulated(name)
    if request.param == "simulated-typescript":
        return typescript.SimulatedTypeScript(name)
    server = request.getfixturevalue("real_server")
    if request.param == "real":
        return Real(name, server)
    return typescript.RealTypeScript(name, server, request.getfixturevalue("real_endpoint"))
