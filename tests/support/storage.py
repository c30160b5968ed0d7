"""A certificate for loopback, and a storage account that misbehaves as Azurite cannot."""

import ssl
import threading
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

REFUSALS = {
    "no-role": (403, "AuthorizationPermissionMismatch"),
    "firewall": (403, "AuthorizationFailure"),
    "busy": (503, "ServerBusy"),
}


def write_certificate(path):
    """Self-signed, with its key."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name, day = x509.Name.from_rfc4514_string("CN=loopback"), timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(
            x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), False
        )
        .sign(key, hashes.SHA256())
    )
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain)
    path.write_bytes(certificate.public_bytes(pem) + secret)
    return str(path)


class _Handler(BaseHTTPRequestHandler):
    """A blob's name says what goes wrong."""

    def do_HEAD(self):
        server, name = self.server, self.path.partition("?")[0].rpartition("/")[2]
        server.seen.append((self.command, name, "Authorization" in self.headers))
        size = {"huge": 10**12, "large": 5_000_000}.get(name, 1000)
        if name in REFUSALS:
            self._start(REFUSALS[name][0], {"x-ms-error-code": REFUSALS[name][1]})
        elif name == "redirect" or (name, self.command) == ("late-redirect", "GET"):
            self._start(307, {"Location": server.elsewhere})
        elif name == "silent":
            server.closing.wait(60)
        elif self.command == "HEAD":
            self._start(200, {"Content-Length": size, "ETag": '"1"'})
        elif name == "overwritten" and self.headers["If-Match"] == '"1"':
            self._start(412, {"x-ms-error-code": "ConditionNotMet"})
        else:
            self._start(
                206, {"Content-Length": size, "Content-Range": f"bytes 0-{size - 1}/{size}"}
            )
            with suppress(OSError):
                for _ in range(300 if name in ("dripping", "stalled") else 0):
                    self.wfile.write(b"x" * (name == "dripping"))
                    if server.closing.wait(0.2):
                        break

    do_GET = do_HEAD

    def _start(self, status, headers):
        self.send_response(status)
        for name, value in ({"Content-Length": 0, "x-ms-blob-type": "BlockBlob"} | headers).items():
            self.send_header(name, str(value))
        self.end_headers()

    def log_message(self, *_):
        pass


class FaultyStorage(ThreadingHTTPServer):
    def __init__(self, certificate, elsewhere=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate)
        self.socket = context.wrap_socket(self.socket, server_side=True)
        self.url = f"https://127.0.0.1:{self.server_port}"
        self.elsewhere, self.closing = elsewhere, threading.Event()
        self.seen = []  # each request's method, its blob, and whether it had a token
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()
