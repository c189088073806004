"""A tiny package named vllm, with the quirks of the real one, and a loopback index that serves it."""

import base64
import csv
import functools
import hashlib
import http.server
import io
import tarfile
import threading
import zipfile

MODEL = b"""\
import math


def process_image(x):
    check(x)
    size = x.tolist()
    x = x + 1
    log(x)
    return size


def process_video(x):
    check(x)
    size = x.tolist()
    x = x + 1
    log(x)
    return size


def area(radius):
    squared = radius * radius
    return math.pi * squared


LIMIT = 1
"""


def source_files(version):
    parts = tuple(int(part) for part in version.split("rc")[0].split("."))
    return {
        ".gitignore": b"_version.py\n*.log\n",
        ".gitattributes": b"* text=auto\n",
        "setup.py": b"raise SystemExit('build code must never run')\n",
        "csrc/kernel.cu": b"int kernel() { return 1; }\n",
        "docs/index.md": b"# Docs\n",
        "tests/test_limit.py": b"from vllm.model import LIMIT\ndef test_limit(): assert LIMIT == 1\n",
        "vllm/__init__.py": b"from vllm._version import __version__, __version_tuple__\n",
        "vllm/_version.py": (
            f"__version__ = version = '{version}'\n__version_tuple__ = version_tuple = {parts}\n\n"
            "__commit_id__ = commit_id = 'gabc123def'\n"
        ).encode(),
        "vllm/model.py": MODEL,
        "vllm/windows.py": b"A = 1\r\nB = 2\r\nC = 3\r\n",
        "vllm/configs/E=8,N=1.json": b"{}\n",
        "vllm/generated.py": b"FROM = 'sdist'\n",
    }


def sdist(version, files):
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w:gz") as archive:
        for name, data in files.items():
            info = tarfile.TarInfo(f"vllm-{version}/{name}")
            info.size, info.mode = len(data), 0o600
            archive.addfile(info, io.BytesIO(data))
    return stream.getvalue()


def wheel(name, version, files, requires=(), dist_info=None, tag="py3-none-any"):
    info = f"{name}-{version}.dist-info"
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    members = files | {
        f"{info}/METADATA": (metadata + "".join(f"Requires-Dist: {each}\n" for each in requires)).encode(),
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tag}\n".encode(),
        f"{info}/licenses/LICENSE": b"Apache\n",
    }
    members |= {path: data for path, data in (dist_info or {}).items() if not path.endswith("/RECORD")}
    record = io.StringIO()
    for path, data in members.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
        csv.writer(record).writerow([path, f"sha256={digest}", len(data)])
    members[f"{info}/RECORD"] = f"{record.getvalue()}{info}/RECORD,,\n".encode()
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for path, data in members.items():
            member = zipfile.ZipInfo(path, (2025, 1, 2, 3, 4, 6))
            member.external_attr = (0o100755 if path.endswith("-rs") else 0o100644) << 16
            archive.writestr(member, data, zipfile.ZIP_DEFLATED, 1)
    return stream.getvalue()


class _Handler(http.server.SimpleHTTPRequestHandler):
    def do_GET(self):
        if self.server.authorization not in (None, self.headers["Authorization"]):
            self._answer(401, {"WWW-Authenticate": "Basic"})
        elif faults := self.server.faults.get(self.path):
            self._misbehave(faults.pop(0))
        elif self.path.startswith("/moved/"):
            self._answer(302, {"Location": self.path.removeprefix("/moved")})
        else:
            super().do_GET()

    def _answer(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def _misbehave(self, fault):
        """A status, or "close" without a word, or a body that is "cut" short or begins to "stall"."""
        if isinstance(fault, int):
            self._answer(fault, {"Retry-After": 7} if fault == 429 else {})
        elif fault != "close":
            self._answer(200, {"Content-Type": "text/html", "Content-Length": 1000})
            self.wfile.write(b"The start")
            if fault == "stall":
                self.rfile.read()  # Until the client gives up.

    def log_message(self, *args):
        self.server.requests.append(self.path)


class FakeIndex:
    def __init__(self, folder):
        self.folder = folder
        self.server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(_Handler, directory=folder))
        self.requests = self.server.requests = []
        self.faults = self.server.faults = {}
        """By path, what to do instead of answering its next requests."""
        self.server.authorization = None
        self.url = f"http://127.0.0.1:{self.server.server_port}/simple"
        threading.Thread(target=self.server.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()

    def close(self):
        self.server.shutdown()
        self.server.server_close()

    def require_password(self, user, password):
        self.server.authorization = "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()

    def add(self, file, data, attributes=""):
        folder = self.folder / "simple" / file.split("-")[0]
        folder.mkdir(parents=True, exist_ok=True)
        (folder / file).write_bytes(data)
        with (folder / "index.html").open("a") as page:
            page.write(f'<a href="{file}#sha256={hashlib.sha256(data).hexdigest()}" {attributes}>{file}</a>\n')

    def release(self, version, changes=None, *, with_sdist=True, attributes="", tags=("py3-none-any",)):
        """Publish vllm `version`. `changes` replaces source files, or with None removes them."""
        files = {path: data for path, data in (source_files(version) | (changes or {})).items() if data is not None}
        shipped = {path: data for path, data in files.items() if path.startswith("vllm/")}
        shipped |= {"vllm/_C.so": bytes(range(256)) * 400, "vllm/vllm-rs": b"\x7fELF", "vllm/generated.py": b"W = 1\n"}
        if with_sdist:
            self.add(f"vllm-{version}.tar.gz", sdist(version, files), attributes)
        for tag in tags:
            self.add(f"vllm-{version}-{tag}.whl", wheel("vllm", version, shipped, ["helper"], tag=tag), attributes)

    def file(self, name):
        return self.folder / "simple/vllm" / name
