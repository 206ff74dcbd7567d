from contextlib import suppress

import pytest

from qubitune.model.errors import ConflictError
from tests.api.rest.harness import Server, ok


def pytest_configure(config):
    # The server sets this filter too, but pytest resets all filters for each test.
    config.addinivalue_line("filterwarnings", "ignore:The 'alias' attribute")


@pytest.fixture(scope="package")
def _shared_server(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("served"))
    yield server
    server.stop()


@pytest.fixture
def server(_shared_server, script):
    """One server on a scripted chip for all tests, tidied after each."""
    server = _shared_server
    yield server
    script.gate.set()
    for campaign in server.client.campaigns(50):
        if not campaign.ended:
            with suppress(ConflictError):  # It may have just finished.
                server.client.cancel(campaign.campaign_id)
            server.finish(campaign.campaign_id)
    for qubit in range(3):
        values = {"qubit_frequency": 5.0, "control_amplitude": 0.1}
        ok(server.post(f"{server.chip}/qubits/{qubit}/values", {"values": values}))


@pytest.fixture
def make_server(tmp_path, script):
    servers = []

    def make(*chip, **options):
        servers.append(Server(tmp_path / "state", *chip, **options))
        return servers[-1]

    yield make
    script.gate.set()
    for server in servers:
        server.stop()


@pytest.fixture(scope="package")
def twin_server(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("twin"), "twin-16", setup={"task_folders": []})
    yield server
    server.stop()
