"""A real process reaches an official URL through HTTPS_PROXY. The proxy is on loopback and answers the TLS itself."""

import select
import socket
import ssl
import threading
from datetime import UTC, datetime, timedelta
from socketserver import StreamRequestHandler, ThreadingTCPServer

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support.clients import Client
from tests.support.gateway import KEY
from tests.support.process import GatewayProcess
from tests.support.upstream import Reply, Upstream

HOSTS = ("api.openai.com", "api.deepseek.com")


def write_certificates(folder):
    """A CA, and a server certificate that it signed for HOSTS."""
    ca_key, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    ca_name, now = x509.Name.from_rfc4514_string("CN=Test CA"), datetime.now(UTC)

    def issue(name, public_key, *extensions):
        builder = x509.CertificateBuilder(
            ca_name, name, public_key, x509.random_serial_number(), now - timedelta(days=1), now + timedelta(days=1)
        )
        for extension in (*extensions, x509.AuthorityKeyIdentifier.from_issuer_public_key(ca_key.public_key())):
            builder = builder.add_extension(extension, critical=isinstance(extension, x509.BasicConstraints))
        return builder.sign(ca_key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)

    signs = x509.KeyUsage(*[False] * 5, True, *[False] * 3)
    identity = x509.SubjectKeyIdentifier.from_public_key(ca_key.public_key())
    (folder / "ca.pem").write_bytes(
        issue(ca_name, ca_key.public_key(), x509.BasicConstraints(True, 0), signs, identity)
    )
    names = x509.SubjectAlternativeName(map(x509.DNSName, HOSTS))
    private = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    (folder / "server.pem").write_bytes(
        private + issue(x509.Name.from_rfc4514_string("CN=Test"), key.public_key(), names)
    )


class Tunnel(StreamRequestHandler):
    def handle(self):
        self.server.asked_for.append(self.rfile.readline().split()[1].decode())
        while self.rfile.readline().strip():
            pass
        with socket.create_connection(("127.0.0.1", self.server.upstream.port)) as far:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            other = {self.connection: far, far: self.connection}
            while data := (source := select.select(other, [], [])[0][0]).recv(65536):
                other[source].sendall(data)


@pytest.fixture
def proxy(tmp_path):
    write_certificates(tmp_path)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "server.pem")
    with Upstream(ssl=context) as upstream, ThreadingTCPServer(("127.0.0.1", 0), Tunnel) as proxy:
        proxy.upstream, proxy.asked_for, proxy.daemon_threads = upstream, [], True
        threading.Thread(target=proxy.serve_forever, args=[0.02], daemon=True).start()
        yield proxy
        proxy.shutdown()


def test_the_url_that_was_really_called_decides(tmp_path, proxy):
    config = {
        "connections": [{"name": name, "provider": name, "api_key": "made-up-key"} for name in ("openai", "deepseek")],
        "combos": [{"name": "smart", "targets": ["deepseek/guarded", "openai/valid", "deepseek/never"]}],
        "keys": [{"name": "tests", "secret": KEY}],
    }
    env = {
        "HTTPS_PROXY": f"http://127.0.0.1:{proxy.server_address[1]}",
        "NO_PROXY": "localhost,[::1]",
        "SSL_CERT_FILE": str(tmp_path / "ca.pem"),
    }
    proxy.upstream.script(Reply())
    with GatewayProcess(tmp_path, config=config, env=env) as process:
        for stream in (False, True):
            result = Client("chat", process.url, KEY).say("smart", stream=stream)
            assert (result.text, result.finish, result.headers["x-turnout-target"]) == ("", "stop", "openai/valid")
    assert [request.model for request in proxy.upstream.requests] == ["guarded", "valid"] * 2
    assert set(proxy.asked_for) == {f"{host}:443" for host in HOSTS}
