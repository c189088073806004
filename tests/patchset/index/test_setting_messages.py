"""A network setting that is not used, or cannot be, is named without its credentials."""

import re
import sys
from collections import defaultdict

import pytest

from company import EXTRA, TOKEN, by_its_uv, by_the_tool, cases
from vllm_patchset.index.client import Index
from vllm_patchset.system import redaction
from vllm_patchset.system.errors import BadInput

pytestmark = pytest.mark.usefixtures("outside")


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
    (warning,) = capsys.readouterr().err.splitlines()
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
    assert capsys.readouterr().err.splitlines() == []
