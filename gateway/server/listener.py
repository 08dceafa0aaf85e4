"""The listening socket."""

import resource
import socket
from contextlib import suppress

from django.core.management import CommandError

BACKLOG = 4096
_DESCRIPTORS = (1_048_576, 65_536, 10_240)  # macOS refuses far less than its own hard limit


def listen(host: str, port: int) -> socket.socket:
    host = host.strip("[]")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=BACKLOG)
    except (OSError, OverflowError) as error:
        cause = str(error.args[-1]).partition(" (while")[0].rstrip(".")
        raise CommandError(f"Cannot listen on {host} port {port}: {cause}. See --host and --port.") from None


def local_url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def raise_descriptor_limit() -> None:
    """Raises the limit on open files, usually 1,024, as far as it goes. Each stream takes two."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    for wanted in (hard, *_DESCRIPTORS):
        with suppress(ValueError, OSError):
            return resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
    return None
