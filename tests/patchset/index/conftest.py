"""A company's network, with none of this machine's settings."""

import pytest

from company import Proxy, make_certificates
from fake_vllm import FakeIndex
from vllm_patchset.index import session


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    return make_certificates(tmp_path_factory.mktemp("certificates"))


@pytest.fixture(scope="module")
def uv_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("uv")


@pytest.fixture
def outside(index, tmp_path, monkeypatch, certificates, uv_cache):
    """Catches every request for a host that is not on loopback. There must be none."""
    guard = Proxy()
    for name in ("SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CLIENT_CERT", "VIRTUAL_ENV"):
        monkeypatch.delenv(name, raising=False)
    for name, value in {
        **dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY"), guard.url),
        "NO_PROXY": "127.0.0.0/8",
        "SSL_CERT_FILE": certificates / "other.pem",
        "XDG_CONFIG_HOME": tmp_path / "config",
        "UV_NO_SYSTEM_CONFIG": 1,
        "UV_CACHE_DIR": uv_cache,
    }.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setattr(session, "PAUSES", (0, 0, 0))
    monkeypatch.chdir(tmp_path)
    yield guard
    guard.close()
    assert guard.asked == []


@pytest.fixture
def extra(tmp_path):
    server = FakeIndex(tmp_path / "extra")
    server.release("0.5")
    yield server
    server.close()


@pytest.fixture
def configure(tmp_path, monkeypatch):
    """Takes variables and files by name, and fills in their {places}."""

    def run(settings, **places):
        for name, text in settings.items():
            text = text.format(**places)
            if "." not in name:
                monkeypatch.setenv(name, text)
                continue
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
            if name == "pip.conf":
                monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / name))

    return run
