"""Bare sockets to the gateway, for callers that stall.

with begin_post(gateway, 1000) as upload:       # the headers are sent, and none of the body
    assert status_of(upload) == 408
"""

import socket

from tests.support.gateway import KEY


def connect(gateway):
    return socket.create_connection(("127.0.0.1", int(gateway.url.rpartition(":")[2])), timeout=10)


def begin_post(gateway, length, path="/v1/chat/completions", key=KEY, **headers):
    fields = {"host": "localhost", "x-api-key": key, "content-length": length, **headers}
    connection = connect(gateway)
    lines = [f"POST {path} HTTP/1.1", *(f"{name}: {value}" for name, value in fields.items()), "", ""]
    connection.sendall("\r\n".join(lines).encode())
    return connection


def status_of(connection):
    return int(connection.recv(4096).split()[1])


def read_until_closed(connection):
    received = b""
    try:
        while data := connection.recv(65536):
            received += data
    except ConnectionResetError:
        pass
    return received
