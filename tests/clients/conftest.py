import socket

import pytest


@pytest.fixture(scope="session", autouse=True)
def only_loopback():
    interfaces = [name for _, name in socket.if_nameindex()]
    assert interfaces == ["lo"], "run this through `make clients`, which cuts the clients off from the network"
