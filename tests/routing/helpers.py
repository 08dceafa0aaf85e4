import json
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from tests.support.clients import ClientError
from tests.support.upstream import wait_until

TWO = ["a/first", "b/second"]
both_ways = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


def called(upstream):
    return [request.model for request in upstream.requests]


def refusal(sdk, model="smart", *args, **options):
    with pytest.raises(ClientError) as caught:
        sdk.say(model, *args, **options)
    return caught.value


def whys(row):
    return [attempt["why"] for attempt in row.attempts]


@contextmanager
def raw_request(sdk, **fields):
    """A socket that has sent its request and reads nothing by itself."""
    request = sdk.request("smart", **fields)
    body = json.dumps(request["json"], separators=(",", ":")).encode()
    headers = "".join(f"{name}: {value}\r\n" for name, value in request["headers"].items())
    head = f"POST {request['url'].removeprefix(sdk.base_url)} HTTP/1.1\r\nhost: x\r\ncontent-length: {len(body)}\r\n"
    with socket.create_connection(("127.0.0.1", int(sdk.base_url.rpartition(":")[2]))) as connection:
        connection.sendall(f"{head}{headers}\r\n".encode() + body)
        yield connection


def together(gateway, gate, *requests):
    """Opens the gate once all the requests are in the gateway."""
    with ThreadPoolExecutor(len(requests)) as pool:
        futures = [pool.submit(request) for request in requests]
        try:
            wait_until(lambda: gateway.requests_read() == len(requests), timeout=20)
        finally:
            gate.set()
    return [future.result() for future in futures]
