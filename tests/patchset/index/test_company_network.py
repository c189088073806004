"""pip's and uv's settings hold both for the tool's own downloads and for the uv that it runs."""

import base64
import importlib.util
import os
import re
import shutil
import ssl
import subprocess
import sys
from collections import defaultdict
from contextlib import closing
from pathlib import Path

import pytest

from company import Proxy, SecureIndex, add, by_its_uv, by_the_tool, make_certificates
from fake_vllm import FakeIndex
from vllm_patchset.index import session
from vllm_patchset.index.client import Index
from vllm_patchset.index.uv_tool import uv_binary
from vllm_patchset.system import redaction
from vllm_patchset.system.errors import BadInput, MachineError
from vllm_patchset.upstream import environment
from vllm_patchset.upstream.pin import load_pin

ROOT = Path(__file__).parents[3]
TOKEN = "k3Jd9sL"
BOTH = pytest.mark.parametrize("client", [by_the_tool, by_its_uv])


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    return make_certificates(tmp_path_factory.mktemp("certificates"))


@pytest.fixture(scope="module")
def uv_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("uv")


@pytest.fixture
def proxy():
    server = Proxy()
    yield server
    server.close()


@pytest.fixture(autouse=True)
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
def secure(tmp_path, certificates, monkeypatch):
    server = SecureIndex(tmp_path / "secure", certificates)
    server.release("2.0")
    monkeypatch.setenv("PIP_INDEX_URL", server.url)
    yield server
    server.close()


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


def cases(*settings):
    return pytest.mark.parametrize("settings", settings, ids=["+".join(each) for each in settings])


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


@pytest.mark.parametrize("command", ["lock", "build"])
@cases(
    {"PIP_INDEX_URL": "http://{host}/{token}/team/simple"},
    {"PIP_INDEX_URL": "http://{host}/simple/{token}"},
    {"PIP_INDEX_URL": "http://{host}/simple?key={token}"},
    {"PIP_INDEX_URL": "http://{token}@{host}/simple"},
    {"PIP_INDEX_URL": "http://me:{token} {token}@{host}/simple"},
    {"PIP_INDEX_URL": "me:{token}@{host}/simple"},
    {"PIP_INDEX_URL": "{host}/{token}/simple"},
    {"PIP_INDEX_URL": "http://127.0.0.1:1/{token}/simple"},
    {"PIP_INDEX_URL": "http://{host}/{token}/simple", "UV_OFFLINE": "1"},
    {"PIP_EXTRA_INDEX_URL": "http://me:{token} {token}@{host}/simple"},
    {"PIP_FIND_LINKS": "http://{host}/{token}"},
    {"PIP_PROXY": "me:{token} {token}@127.0.0.1:1"},
    {"NETRC": "my.netrc", "my.netrc": "machine 127.0.0.1 login me password two {token}"},
    {"pip.conf": "[global]\nindex-url = http://me:\n{token}@localhost"},
    {"pip.conf": "index-url = http://{host}/{token}/simple"},
    {"uv.toml": 'index-url = ["http://{host}/{token}/simple"]'},
)
def test_no_credential_is_shown_wherever_it_stands(bench, index, configure, caplog, monkeypatch, command, settings):
    """`lock` fails in uv, and `build` in the tool's own client."""
    for store, empty in (("_urls", {}), ("_segments", defaultdict(set)), ("_secrets", set())):
        monkeypatch.setattr(redaction, store, empty)  # As in a new process.
    index.require_password("me", "another")
    configure(settings | {"UV_HTTP_RETRIES": "0"}, host=index.url.split("/")[2], token=TOKEN)
    result = bench.run(command, code=(2, 3))
    assert TOKEN not in result.out + result.err + caplog.text


MAIN = '[[index]]\nurl = "{main}"\ndefault = true\n'
EXTRA = '[[index]]\nname = "our-own"\nurl = "{extra}"\n'


@pytest.mark.parametrize(
    ("settings", "version"),
    [
        ({"UV_DEFAULT_INDEX": "{main}", "UV_INDEX": "ours={extra}"}, "0.5"),
        ({"UV_INDEX_URL": "{main}", "UV_EXTRA_INDEX_URL": "{extra}", "UV_INDEX_STRATEGY": "unsafe-best-match"}, "1.0"),
        ({"uv.toml": MAIN + EXTRA}, "0.5"),
        ({"uv.toml": MAIN + EXTRA + "explicit = true"}, "1.0"),
        ({"uv.toml": EXTRA, "config/uv/uv.toml": MAIN}, "0.5"),
        ({"uv.toml": 'index-url = "{main}"\n[pip]\nindex-url = "{extra}"'}, "0.5"),
        ({"uv.toml": MAIN + '[pip]\nindex-url = "{extra}"'}, "1.0"),
        ({"pyproject.toml": '[[tool.uv.index]]\nurl = "{extra}"\ndefault = true', "config/uv/uv.toml": MAIN}, "0.5"),
        ({"uv.toml": MAIN, "UV_INDEX_URL": "{extra}"}, "0.5"),
        ({"uv.toml": 'no-index = true\nfind-links = ["extra/simple/vllm"]\n' + MAIN}, "0.5"),
    ],
)
def test_the_tool_chooses_as_uv_itself_does(index, extra, configure, monkeypatch, settings, version):
    monkeypatch.delenv("PIP_INDEX_URL")
    configure(settings, main=index.url, extra=extra.url)
    command = [uv_binary(), "pip", "compile", "-", "--no-deps", "--python", sys.executable]
    assert f"vllm=={version}\n" in subprocess.check_output(command, input="vllm", text=True)
    assert by_the_tool()[-1] == by_its_uv() == version


@pytest.mark.parametrize(
    ("settings", "version"),
    [
        ({"pip.conf": "[global]\nindex-url = {extra}\nextra-index-url =\n  {main}/nothing\n  {main}"}, "1.0"),
        ({"pip.conf": "[install]\nindex-url = {extra}\n[global]\nindex-url = {main}"}, "0.5"),
        ({"pip.conf": "[global]\nindex-url = {main}\nno-index = yes", "PIP_FIND_LINKS": "extra/simple/vllm"}, "0.5"),
    ],
)
def test_the_tool_chooses_as_pip_itself_does(index, extra, configure, monkeypatch, settings, version):
    monkeypatch.delenv("PIP_INDEX_URL")
    configure(settings, main=index.url, extra=extra.url)
    options = ("--dry-run", "--no-deps", "--ignore-installed", "--no-cache-dir", "--disable-pip-version-check")
    command = [sys.executable, "-m", "pip", "install", *options, "vllm"]
    assert f"Would install vllm-{version}\n" in subprocess.check_output(command, text=True)
    assert by_the_tool()[-1] == by_its_uv() == version


def test_the_projects_uv_settings_are_found_from_another_folder(extra, configure, tmp_path):
    configure({"project/uv.toml": EXTRA}, extra=extra.url)
    index = Index(folder=tmp_path / "project")
    assert (by_the_tool(index), by_its_uv(index=index)) == (["0.5"], "0.5")


@cases({"UV_INDEX": "our-own={extra}"}, {"uv.toml": EXTRA})
def test_named_credentials_and_no_way_round_a_refusal(index, extra, configure, settings):
    extra.require_password("me", "s3cr/et")
    configure(settings | {"UV_INDEX_OUR_OWN_USERNAME": "me", "UV_INDEX_OUR_OWN_PASSWORD": "wrong"}, extra=extra.url)
    with pytest.raises(MachineError, match="UV_INDEX_OUR_OWN_PASSWORD"):
        by_the_tool()
    with pytest.raises(MachineError):
        by_its_uv()
    configure({"UV_INDEX_OUR_OWN_PASSWORD": "s3cr/et"})
    assert (by_the_tool(), by_its_uv()) == (["0.5"], "0.5")
    assert index.requests == []


@BOTH
def test_an_extra_index_that_refuses_the_password_is_not_passed_over(extra, configure, client):
    extra.require_password("me", "s3cret")
    configure({"PIP_EXTRA_INDEX_URL": extra.url})
    with pytest.raises(MachineError, match=r"\(PIP_EXTRA_INDEX_URL\) answered 401"):
        client()


GONE = cases({"PIP_EXTRA_INDEX_URL": "http://127.0.0.1:1/simple"}, {"PIP_FIND_LINKS": "missing"})


@BOTH
@GONE
def test_no_package_is_chosen_while_an_extra_source_is_gone(configure, capsys, client, settings):
    configure(settings)
    with pytest.raises(MachineError, match=rf"(?s){next(iter(settings))}.*a public package could take the place"):
        client()
    configure({"UV_INDEX_STRATEGY": "unsafe-best-match"})
    assert "1.0" in client()
    assert any(line.startswith("warning: ") and next(iter(settings)) in line for line in errors(capsys))


@GONE
def test_a_download_by_hash_does_without_an_extra_source_that_is_gone(bench, index, configure, settings):
    for name in ("helper", "pytest"):
        add(index, name, "1.0")
    bench.run("lock")
    configure(settings)
    bench.run("build")
    assert installed(environment.interpreter(load_pin(bench.folder), Index())) == {"helper-1.0", "pytest-1.0"}


def installed(python):
    return {path.stem for path in python.parents[1].glob("lib/*/site-packages/*.dist-info")}


@cases(
    {"PIP_EXTRA_INDEX_URL": "{extra}"},
    {"PIP_EXTRA_INDEX_URL": "{extra}", "UV_INDEX": "{extra}/empty"},
    {"PIP_FIND_LINKS": "extra/simple/ours"},
    {"UV_FIND_LINKS": "extra/simple/ours"},
)
def test_a_public_package_does_not_displace_a_private_one(index, extra, configure, settings):
    add(extra, "ours", "1.0")
    add(index, "ours", "99.0")
    configure(settings, extra=extra.url)
    assert by_its_uv("ours") == "1.0"
    with pytest.raises(MachineError, match=r"ours 99\.0, where .* has 1\.0"):
        by_its_uv("ours>1")
    configure({"UV_INDEX_STRATEGY": "unsafe-best-match"})
    assert by_its_uv("ours") == "99.0"


def test_a_private_main_index_comes_before_an_extra_that_mirrors_the_public_one(index, configure, tmp_path):
    private = FakeIndex(tmp_path / "private")
    for name, version in (("ours", "1.0"), ("vllm", "1.0+patchset.1.g0")):
        add(private, name, version)
    add(index, "ours", "99.0")
    configure({"PIP_INDEX_URL": private.url, "PIP_EXTRA_INDEX_URL": index.url})
    with closing(private):
        assert (by_its_uv("ours"), by_its_uv("vllm===1.0")) == ("1.0", "1.0")
        with pytest.raises(MachineError, match=r"ours 99\.0, where .*PIP_INDEX_URL"):
            by_its_uv("ours>1")


def test_a_build_takes_private_tools_and_the_usual_torch(bench, index, extra, configure, monkeypatch):
    for name, private, public in (("ours", "1.0", "99.0"), ("torch", "2.8.0+cpu", "2.8.0")):
        add(extra, name, private)
        add(index, name, public)
    configure({"PIP_EXTRA_INDEX_URL": extra.url})
    monkeypatch.setattr(environment, "_CUDA_TORCH_BYTES", 0)
    pin = load_pin(bench.folder)
    assert installed(environment.build_interpreter(pin, ["ours", "torch == 2.8.0"], Index())) == {
        "ours-1.0",
        "torch-2.8.0",
    }
    with pytest.raises(MachineError, match=r"ours 99\.0, where"):
        environment.build_interpreter(pin, ["ours>1"], Index())


@pytest.mark.parametrize("name", ["PIP_EXTRA_INDEX_URL", "UV_EXTRA_INDEX_URL"])
def test_the_public_index_comes_last_even_as_an_extra(index, configure, monkeypatch, name):
    """Settings are only read here. Nothing is asked."""
    monkeypatch.delenv("PIP_INDEX_URL")
    public = Index().network.main.url
    configure({"PIP_INDEX_URL": index.url, name: public})
    assert [each.url for each in Index().network.indexes] == [index.url, public]


def test_a_403_for_a_password_is_no_absence(extra, configure):
    extra.faults["/simple/vllm/"] = [403]
    configure({"PIP_EXTRA_INDEX_URL": extra.url.replace("//", "//me:expired@")})
    with pytest.raises(MachineError, match="answered 403"):
        by_its_uv()


def test_an_extra_index_in_a_bucket_may_answer_403_for_what_it_lacks(extra, configure):
    extra.faults["/simple/vllm/"] = [403] * 9
    configure({"PIP_EXTRA_INDEX_URL": extra.url})
    assert (by_the_tool(), by_its_uv()) == (["1.0"], "1.0")


def errors(capsys):
    return capsys.readouterr().err.splitlines()


@BOTH
@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"PIP_NO_INDEX": "1"}, "PIP_NO_INDEX"),
        ({"pip.conf": "[global]\nno-index = true\nindex-url = {main}"}, "no-index in"),
        ({"uv.toml": "[pip]\nno-index = true"}, "no-index in"),
        ({"uv.toml": MAIN + 'name = "ours"\nexplicit = true'}, "explicit default"),
        ({"config/uv/uv.toml": MAIN.replace("}", "}/nothing")}, r"\[\[index\]\] in"),
        ({"UV_OFFLINE": "1"}, "because UV_OFFLINE is set"),
    ],
)
def test_the_public_index_is_no_fallback(index, configure, monkeypatch, client, settings, named):
    monkeypatch.delenv("PIP_INDEX_URL")
    configure(settings, main=index.url)
    with pytest.raises(MachineError, match=named):
        client()
    assert not any(path.startswith("/simple/vllm") for path in index.requests)


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"UV_DEFAULT_INDEX": "http://me:s3cret@127.0.0.1:1"}, "(UV_DEFAULT_INDEX) is not used: PIP_INDEX_URL"),
        ({"uv.toml": "no-index = true"}, "uv.toml is not used: PIP_INDEX_URL"),
        ({"uv.toml": EXTRA + "explicit = true"}, "uv.toml) is not used: it is explicit"),
        ({"REQUESTS_CA_BUNDLE": "missing.pem"}, "(REQUESTS_CA_BUNDLE) is not used"),
    ],
)
def test_a_setting_that_is_not_honoured_is_named(configure, capsys, settings, named):
    configure(settings, extra="http://127.0.0.1:1")
    assert Index().network.main.origin == "PIP_INDEX_URL"
    (warning,) = errors(capsys)
    assert named in warning
    assert "s3cret" not in warning


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"VLLM_PATCHSET_TIMEOUT": "soon"}, "VLLM_PATCHSET_TIMEOUT is 'soon'; it must be 1 or more"),
        ({"VLLM_PATCHSET_TIMEOUT": "0.5"}, "VLLM_PATCHSET_TIMEOUT is '0.5'; it must be 1 or more"),
        ({"PIP_NO_INDEX": "perhaps"}, "PIP_NO_INDEX is 'perhaps'; it must be true or false"),
        ({"PIP_INDEX_URL": "/no/folder"}, "is neither a URL nor a folder"),
        ({"PIP_INDEX_URL": "https://127.0.0.1:1", "PIP_TRUSTED_HOST": "127.0.0.1:port"}, "is not a host or host:port"),
        ({"PIP_PROXY": "ftp://me:s3cret@127.0.0.1:1"}, "(PIP_PROXY) is not an http or https URL"),
        ({"PIP_PROXY": "socks5://me:s3cret@127.0.0.1:1"}, "(PIP_PROXY) needs the package socksio"),
        ({"pip.conf": "[global]\ns3cret"}, "pip.conf:2 is not `key = value`"),
        ({"UV_CONFIG_FILE": "missing.toml"}, "UV_CONFIG_FILE: missing.toml: No such file"),
    ],
)
def test_a_setting_that_cannot_be_used_is_named(index, configure, monkeypatch, settings, message):
    monkeypatch.setitem(sys.modules, "socksio", None)
    configure(settings)
    with pytest.raises(BadInput, match=re.escape(message)) as caught:
        by_the_tool()
    assert ("s3cret" in str(caught.value), index.requests) == (False, [])


def test_a_netrc_that_is_not_utf_8_is_named(configure, tmp_path):
    (tmp_path / "my.netrc").write_text("machine 127.0.0.1 login me password s3cret", encoding="utf-16")
    configure({"NETRC": "my.netrc"})
    with pytest.raises(BadInput, match=r"my\.netrc is not UTF-8"):
        by_the_tool()


def test_the_public_index_does_not_take_the_place_of_uvs_proxy_for_it(index, configure, monkeypatch):
    """Settings are only read here. Nothing is asked."""
    monkeypatch.delenv("PIP_INDEX_URL")
    configure({"UV_PROXY_INDEX": index.url})
    with pytest.raises(BadInput, match="UV_PROXY_INDEX is not supported"):
        Index().network.describe()


def test_pip_and_uv_set_up_alike_cause_no_warning(index, extra, configure, capsys):
    configure({"UV_DEFAULT_INDEX": f"{index.url}/", "UV_INDEX": extra.url, "PIP_EXTRA_INDEX_URL": extra.url})
    assert by_its_uv() == "0.5"
    assert errors(capsys) == []


def test_a_lock_takes_private_packages_but_no_build_for_another_device(bench, index, extra, configure):
    add(index, "helper", "1.0", ["torch==2.8.0; sys_platform == 'linux'"])
    add(index, "torch", "2.8.0")
    add(index, "pytest", "1.0")
    bench.run("lock")
    alone = (bench.folder / "requirements.txt").read_text()
    for name, version in (("torch", "2.8.0+cpu"), ("torch", "2.8.0+cu118"), ("vllm", "1.0+ours")):
        add(extra, name, version)
    configure({"PIP_EXTRA_INDEX_URL": extra.url, "PIP_FIND_LINKS": str(extra.folder / "simple/torch")})
    bench.run("lock")
    assert (bench.folder / "requirements.txt").read_text() == alone

    add(extra, "pytest", "2.0")
    add(extra, "helper", "1.0", ["torch==2.8.0"])  # The same name as on the main index, and another hash.
    bench.run("lock")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(environment, "_CUDA_TORCH_BYTES", 0)
        python = environment.interpreter(load_pin(bench.folder), Index())
    assert installed(python) == {"helper-1.0", "torch-2.8.0", "pytest-2.0"}


def test_a_lock_says_when_only_a_build_for_one_device_is_there(bench, index, extra, configure):
    add(index, "pytest", "1.0")
    add(extra, "helper", "1.0+cpu")
    configure({"PIP_EXTRA_INDEX_URL": extra.url})
    assert "warning: the lock has helper 1.0+cpu" in bench.run("lock").err


@pytest.fixture
def set_up(tmp_path, extra):
    """Sources scripts/setup.sh in a repository whose tool is `ours`, which only the extra index has."""
    add(extra, "ours", "1.0")
    for folder in ("scripts", "bin", "site"):
        (tmp_path / folder).mkdir()
    shutil.copy(ROOT / "scripts/setup.sh", tmp_path / "scripts")
    (tmp_path / "scripts/tool.txt").write_text("ours\n")
    # Installing pip into each environment would take seconds.
    (tmp_path / "site/pip").symlink_to(Path(importlib.util.find_spec("pip").origin).parent)
    (tmp_path / "bin/python3").write_text(f'#!/bin/sh\nexec "{sys.executable}" "$@" --without-pip\n')
    (tmp_path / "bin/python3").chmod(0o755)
    for program in ("git", "grep", "cat", "dirname", "realpath", "touch"):
        (tmp_path / "bin" / program).symlink_to(shutil.which(program))

    def run(*, with_uv):
        if with_uv:
            (tmp_path / "bin/uv").symlink_to(uv_binary())
        variables = os.environ | {"PATH": str(tmp_path / "bin"), "PYTHONPATH": str(tmp_path / "site"), "PYTHON": ""}
        del variables["PIP_INDEX_URL"]
        command = [shutil.which("bash"), "-euo", "pipefail", "-c", "extras=; source scripts/setup.sh"]
        done = subprocess.run(command, env=variables, capture_output=True, text=True)
        assert done.returncode == (0 if any(tmp_path.glob(".venv/lib/*/site-packages/ours-*")) else 3), done.stderr
        return done

    return run


@pytest.mark.parametrize(
    ("settings", "with_uv"),
    [({"config/uv/uv.toml": EXTRA}, True), ({"UV_DEFAULT_INDEX": "our-own={extra}"}, False)],
)
def test_the_scripts_set_up_from_uvs_index(set_up, extra, configure, settings, with_uv):
    extra.require_password("me", "s3cr/et")
    configure(settings | {"UV_INDEX_OUR_OWN_USERNAME": "me", "UV_INDEX_OUR_OWN_PASSWORD": "s3cr/et"}, extra=extra.url)
    assert set_up(with_uv=with_uv).returncode == 0


@pytest.mark.parametrize(("name", "with_uv"), [("pip.conf", False), ("UV_DEFAULT_INDEX", True)])
def test_the_scripts_show_no_token(set_up, configure, name, with_uv):
    url = f"http://me:s3cret@127.0.0.1:1/{TOKEN}/simple"
    configure({name: url if with_uv else f"[global]\nretries = 1\nindex-url = {url}", "UV_HTTP_RETRIES": "0"})
    printed = set_up(with_uv=with_uv).stderr
    assert "/****" in printed
    assert not re.search(f"{TOKEN}|s3cret", printed)


def test_the_scripts_do_not_take_the_public_index_for_want_of_uv(set_up, extra, configure):
    configure({"UV_INDEX": extra.url})
    assert "UV_INDEX names an index for uv, which is not on PATH" in set_up(with_uv=False).stderr


def test_the_scripts_say_when_pips_index_wins(set_up, index, extra, configure):
    configure({"pip.conf": f"[global]\nindex-url = {extra.url}", "uv.toml": MAIN}, main=index.url)
    done = set_up(with_uv=True)
    assert (done.returncode, index.requests) == (0, [])
    assert "uv.toml is not used" in done.stderr
