"""Which index a package comes from, for the tool's own downloads and for the uv that it runs."""

import subprocess
import sys
from contextlib import closing

import pytest

from company import BOTH, EXTRA, MAIN, add, by_its_uv, by_the_tool, cases
from fake_vllm import FakeIndex
from vllm_patchset.index.client import Index
from vllm_patchset.index.uv_tool import uv_binary
from vllm_patchset.system.errors import MachineError
from vllm_patchset.upstream import environment
from vllm_patchset.upstream.pin import load_pin

pytestmark = pytest.mark.usefixtures("outside")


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
    assert any(
        line.startswith("warning: ") and next(iter(settings)) in line for line in capsys.readouterr().err.splitlines()
    )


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
