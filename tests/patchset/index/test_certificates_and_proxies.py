"""Certificates and proxies hold both for the tool's own downloads and for the uv that it runs."""

import base64
import shutil
import ssl

import pytest

from company import BOTH, Proxy, SecureIndex, by_its_uv, by_the_tool, cases
from vllm_patchset.system.errors import BadInput, MachineError

pytestmark = pytest.mark.usefixtures("outside")


@pytest.fixture
def proxy():
    server = Proxy()
    yield server
    server.close()


@pytest.fixture
def secure(tmp_path, certificates, monkeypatch):
    server = SecureIndex(tmp_path / "secure", certificates)
    server.release("2.0")
    monkeypatch.setenv("PIP_INDEX_URL", server.url)
    yield server
    server.close()


@cases(
    {"pip.conf": "[global]\ncert = {ca}"},
    {"pip.conf": "\ufeff[install]\r\ntrusted_host =\r\n  other.invalid\r\n  127.0.0.1\r\n"},
    {"PIP_CERT": "{ca}"},
    {"REQUESTS_CA_BUNDLE": "{ca}"},
    {"CURL_CA_BUNDLE": "{ca}"},
    {"SSL_CERT_FILE": "{ca}"},
    {"SSL_CERT_DIR": "{folder}"},
    {"UV_INSECURE_HOST": "{host}"},
    {"uv.toml": 'allow-insecure-host = ["https://{host}"]'},
)
def test_a_private_authority(secure, certificates, configure, tmp_path, settings):
    (folder := tmp_path / "authorities").mkdir()
    configure(settings, ca=shutil.copy(certificates / "ca.pem", folder), folder=folder, host=secure.url.split("/")[2])
    assert (by_the_tool(), by_its_uv()) == (["2.0"], "2.0")


@BOTH
def test_a_certificate_error_is_not_retried_and_names_the_file(secure, certificates, configure, tmp_path, client):
    wrong = shutil.copy(certificates / "other.pem", tmp_path / "wrong.pem")
    configure({"pip.conf": f"[global]\ncert = {wrong}\ntrusted-host = 127.0.0.1:1"})
    with pytest.raises(MachineError) as caught:
        client()
    assert f"{wrong} (cert in {tmp_path}/pip.conf)" in str(caught.value)
    assert secure.connections == 1


@BOTH
@pytest.mark.parametrize("name", ["PIP_CERT", "PIP_CLIENT_CERT"])
@pytest.mark.parametrize("file", ["missing.pem", "text.pem"])
def test_a_file_that_holds_no_certificate_is_named(secure, configure, client, name, file):
    configure({name: file, "text.pem": "Not a certificate"})
    with pytest.raises(BadInput, match=rf"Cannot use \S+/{file} \({name}\)"):
        client()
    assert secure.connections == 0


@cases(
    {"pip.conf": "[global]\nclient-cert = {own}\ncert = {ca}"},
    {"SSL_CLIENT_CERT": "{own}", "PIP_TRUSTED_HOST": "127.0.0.1"},
)
def test_a_client_certificate(secure, certificates, configure, settings):
    secure.tls.verify_mode = ssl.CERT_REQUIRED
    configure(settings, own=certificates / "client.pem", ca=certificates / "ca.pem")
    assert (by_the_tool(), by_its_uv()) == (["2.0"], "2.0")


@BOTH
def test_a_missing_client_certificate_is_not_retried(secure, certificates, configure, client):
    secure.tls.verify_mode = ssl.CERT_REQUIRED
    configure({"PIP_CERT": str(certificates / "ca.pem")})
    with pytest.raises(MachineError, match="`client-cert`"):
        client()
    assert secure.connections == 1


@cases(
    {"pip.conf": "[global]\nproxy = {proxy}"},
    {"https_proxy": "{proxy}", "NO_PROXY": "other.invalid"},
    {"uv.toml": 'https-proxy = "{proxy}"', "NO_PROXY": ""},
)
def test_a_proxy_with_a_password(secure, certificates, proxy, configure, settings):
    configure(settings | {"PIP_CERT": str(certificates / "ca.pem")}, proxy=proxy.url.replace("//", "//me:s3cret@"))
    assert (by_the_tool(), by_its_uv()) == (["2.0"], "2.0")
    password = "Basic " + base64.b64encode(b"me:s3cret").decode()
    assert proxy.asked == [(secure.url.split("/")[2], password)] * secure.connections


@BOTH
def test_a_proxy_that_is_down_is_named_without_its_password(configure, client):
    configure({"PIP_PROXY": "me:s3cret@127.0.0.1:1", "UV_HTTP_RETRIES": "0"})
    with pytest.raises(MachineError, match=r"127\.0\.0\.1:1 \(PIP_PROXY\)") as caught:
        client()
    assert "s3cret" not in str(caught.value)
