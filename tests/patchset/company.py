"""A company's network on loopback: a certificate authority, indexes behind it, and a proxy."""

import http.server
import selectors
import socket
import ssl
import subprocess
import sys
import threading
from urllib.parse import urlsplit

import pytest

from fake_vllm import FakeIndex, wheel
from vllm_patchset.index.client import Index
from vllm_patchset.index.uv_tool import run_uv
from vllm_patchset.system import cache

TOKEN = "k3Jd9sL"
MAIN = '[[index]]\nurl = "{main}"\ndefault = true\n'
EXTRA = '[[index]]\nname = "our-own"\nurl = "{extra}"\n'


def make_certificates(folder):
    """ca.pem signs server.pem and client.pem, which hold their keys too. other.pem signs nothing."""

    def make(name, *options):
        command = ("openssl", "req", "-x509", "-nodes", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1")
        files = ("-keyout", f"{name}.key", "-out", f"{name}.pem", "-subj", f"/CN={name}")
        subprocess.run([*command, *files, *options], cwd=folder, check=True, capture_output=True)

    for name in ("ca", "other"):
        make(name, "-addext", "keyUsage=keyCertSign")
    for name in ("server", "client"):
        leaf = ("-addext", "basicConstraints=CA:FALSE", "-addext", "subjectAltName=IP:127.0.0.1")
        make(name, "-CA", "ca.pem", "-CAkey", "ca.key", *leaf)
        with (folder / f"{name}.pem").open("a") as file:
            file.write((folder / f"{name}.key").read_text())
    return folder


def add(index, name, version, requires=()):
    index.add(f"{name}-{version}-py3-none-any.whl", wheel(name, version, {}, requires))


class SecureIndex(FakeIndex):
    def __init__(self, folder, certificates):
        super().__init__(folder)
        self.url = self.url.replace("http:", "https:")
        self.connections = 0
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(certificates / "server.pem")
        self.tls.load_verify_locations(certificates / "ca.pem")
        self.server.get_request = self._accept

    def _accept(self):
        plain, address = self.server.socket.accept()
        self.connections += 1
        connection = self.tls.wrap_socket(plain, server_side=True, do_handshake_on_connect=False)
        try:
            connection.do_handshake()
        except OSError:
            # Closing with bytes unread would reset the connection, and the client might miss the alert.
            with connection:
                while socket.socket.recv(connection, 4096):
                    pass
            raise
        return connection, address


class _Relay(http.server.BaseHTTPRequestHandler):
    rbufsize = 0

    def _relay(self, target, greeting=b"", request=b""):
        self.server.asked.append((target.netloc, self.headers["Proxy-Authorization"]))
        if target.hostname != "127.0.0.1":
            self.send_error(403)
            return
        with socket.create_connection(("127.0.0.1", target.port)) as far, selectors.DefaultSelector() as ready:
            self.connection.sendall(greeting)
            far.sendall(request)
            ready.register(far, selectors.EVENT_READ, self.connection)
            ready.register(self.connection, selectors.EVENT_READ, far)
            while data := (end := ready.select()[0][0]).fileobj.recv(1 << 16):
                end.data.sendall(data)

    def do_CONNECT(self):
        self._relay(urlsplit(f"//{self.path}"), greeting=b"HTTP/1.1 200 OK\r\n\r\n")

    def do_GET(self):
        target = urlsplit(self.path)
        self._relay(target, request=f"{self.command} {target.path} HTTP/1.0\r\n\r\n".encode())

    do_HEAD = do_GET

    def log_message(self, *args):
        pass


class Proxy(http.server.ThreadingHTTPServer):
    """Relays to loopback alone. Any other host is noted and refused, so it stands in for the public index too."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.asked = []
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()

    def handle_error(self, *args):
        """A client that hangs up is no fault of the test."""

    def close(self):
        self.shutdown()
        self.server_close()


def by_the_tool(index=None):
    """The versions of vLLM that the tool's own client finds. It downloads the last file."""
    index = index or Index()
    listings = index.listings()
    with cache.scratch() as folder:
        index.download(listings[-1], folder / "download")
    return sorted({each.version for each in listings})


def by_its_uv(requirement="vllm", index=None):
    """The version that the tool's uv chooses."""
    options = ("--no-deps", "--no-header", "--no-annotate", "--python", sys.executable)
    return run_uv(index or Index(), "pip", "compile", "-", *options, stdin=requirement).strip().partition("==")[2]


BOTH = pytest.mark.parametrize("client", [by_the_tool, by_its_uv])


def cases(*settings):
    return pytest.mark.parametrize("settings", settings, ids=["+".join(each) for each in settings])
