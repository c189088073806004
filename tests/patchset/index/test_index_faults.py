"""An index that refuses, breaks off, stalls or wants a password, and archives that must not be unpacked."""

import io
import stat
import tarfile
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fake_vllm import wheel
from vllm_patchset.index import session as index_session
from vllm_patchset.system.errors import BadInput
from vllm_patchset.system.redaction import redact, shown_url
from vllm_patchset.upstream import archives

WHEEL, PAGE = "/simple/vllm/vllm-1.0-py3-none-any.whl", "/simple/vllm/"


@pytest.fixture
def pauses(monkeypatch):
    """The pauses between tries, which are noted and not waited for."""
    taken = []
    monkeypatch.setattr(index_session, "time", type("Clock", (), {"sleep": taken.append}))
    monkeypatch.setenv("VLLM_PATCHSET_TIMEOUT", "1")
    return taken


@pytest.mark.parametrize("path", [PAGE, WHEEL])
@pytest.mark.parametrize("fault", [429, 503, "cut", "close", "stall"])
def test_a_fault_that_passes_is_tried_again(bench, index, pauses, path, fault):
    index.faults[path] = [fault]
    bench.run("verify", bench.run("build").path)
    assert pauses == [7 if fault == 429 else 0.5]  # The 429 has a Retry-After.


@pytest.mark.parametrize("path", [PAGE, WHEEL])
@pytest.mark.parametrize(
    ("fault", "tries", "message"),
    [(404, 1, "answered 404"), (429, 4, "answered 429"), (503, 4, "answered 503"), ("cut", 4, "(4 tries)")],
)
def test_a_fault_that_stays_is_exit_3(bench, index, pauses, tmp_path, path, fault, tries, message):
    index.faults[path] = [fault] * 9
    assert message in bench.run("build", code=3).err.rpartition("error: ")[2]
    assert len(index.faults[path]) == 9 - tries
    assert list(tmp_path.glob("cache/**/*.whl")) == list(tmp_path.glob("cache/**/.partial-*")) == []


def test_an_index_that_stalls_for_good(bench, index, pauses):
    index.faults[WHEEL] = ["stall"] * 9
    assert "sent nothing for 1 s (4 tries)" in bench.run("build", code=3).err


def test_an_index_that_no_longer_lists_the_wheel(bench, index):
    index.file("index.html").write_text("")
    index.release("2.0")
    assert "The package index has no vllm-1.0-py3-none-any.whl" in bench.run("build", code=3).err


def test_a_page_that_cannot_be_read_is_exit_3(bench, index):
    index.file("index.html").write_text('<a href="http://[broken/vllm-2.0.tar.gz">vllm-2.0.tar.gz</a>')
    assert "sent a page that cannot be read" in bench.run("pin", "2.0", code=3).err


@pytest.mark.own_environment
def test_no_password_reaches_a_log_a_report_or_a_wheel(proven, index, tmp_path, monkeypatch):
    index.require_password("user", "s3cr/et")
    assert "needs a user name and password" in proven.run("build", code=3).err
    (proven.root / "tests/models/test_talk.py").write_text(
        "import os\ndef test_talk(capsys):\n    with capsys.disabled():\n        print(os.environ)\n"
    )
    results = []
    for password, code in (("s3cr-wrong", 3), ("s3cr/et", (2, 3)), ("s3cr%2Fet", 0)):
        monkeypatch.setenv("PIP_INDEX_URL", index.url.replace("//", f"//user:{password}@"))
        results += [proven.run(command, code=code) for command in ("build", "lock")]
    results.append(proven.run("release"))
    texts = [f"{result.out}{result.err}".encode() for result in results]
    texts += [path.read_bytes() for path in proven.root.rglob("*") if path.is_file()]
    with zipfile.ZipFile(results[-1].path) as archive:
        texts += map(archive.read, archive.namelist())
    assert any(b"MODELCHECK_VERSION" in text for text in texts)
    assert [text for text in texts if b"s3cr" in text] == []


@given(st.text("abc%:@/!+", min_size=1), st.sampled_from(["http://user:Z{}Z@host:1/a", "https://host/a?token=Z{}Z"]))
def test_redact(secret, url):
    shown = redact(f"failed for '{url.format(secret)}' today")
    assert "Z" not in shown
    assert "host" in shown
    assert shown.endswith("' today")


@given(
    st.text("ab1.%:@/?#!+ ", min_size=1),
    st.sampled_from(["https://me:Z{}Z@a.test/simple", "https://a.test/Z{}Z/simple", "https://a.test/simple?key=Z{}Z"]),
)
def test_an_index_is_shown_without_its_secret(secret, url):
    assert "Z" not in shown_url(url.format(secret))


def test_an_index_is_shown_with_its_host():
    assert shown_url("https://me:pw@a.test:8443/team/simple/vllm/") == "https://****@a.test:8443/****/simple/vllm/"


def entry(name, kind=tarfile.REGTYPE, target="", size=0):
    info = tarfile.TarInfo(name)
    info.type, info.linkname, info.size = kind, target, size
    return info


def link(name, target):
    return entry(f"top/{name}", tarfile.SYMTYPE, target)


def tar(*members):
    """Headers alone: a member's size is a claim that must be refused before anything is read."""
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w:gz") as archive:
        archive.fileobj.write(b"".join(member.tobuf() for member in members))
    return stream.getvalue()


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ([entry("/etc/passwd")], "outside its folder"),
        ([entry("top/../../x")], "outside its folder"),
        ([entry("top/../../x", tarfile.DIRTYPE)], "outside its folder"),
        ([entry("top/.git/config")], "outside its folder"),
        ([link("a", "/etc/passwd")], "link to outside"),
        ([link("a/b", "../../x")], "link to outside"),
        ([link("a/up", ".."), link("b", "a/up/..")], "link to outside"),
        ([link("a", ".git/hooks")], "link to outside"),
        ([link("a", "b"), entry("top/a/file")], "through a link"),
        ([entry("top/a", tarfile.LNKTYPE, "../../etc/passwd")], "link to outside"),
        ([entry("top/huge", size=archives.SOURCE_BYTES + 1)], "past the limit of 1 GB"),
        ([entry("top/large", size=archives.SOURCE_FILE_BYTES + 1)], "past the limit of 100 MB: large"),
        ([entry("top/name", tarfile.GNUTYPE_LONGNAME, size=2**32)], "one of its headers has 4,294,967,296 bytes"),
    ],
)
def test_a_hostile_sdist_is_refused(bench, index, members, message):
    index.add("vllm-2.0.tar.gz", tar(*members))
    assert message in bench.run("pin", "2.0", code=2).err
    assert not (bench.root / "patches/2.0").exists()


def with_long_link():
    with zipfile.ZipFile(stream := io.BytesIO(wheel("vllm", "2.0", {})), "a") as archive:
        (member := zipfile.ZipInfo("vllm/link")).external_attr = (stat.S_IFLNK | 0o777) << 16
        archive.writestr(member, "a" * 5000)
    return stream.getvalue()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"<html>Please log in</html>", "vllm-2.0-py3-none-any.whl is not a wheel: "),
        (wheel("other", "2.0", {}), "is not a wheel of vLLM 2.0"),
        (with_long_link(), "has a link that is longer than any path: vllm/link"),
    ],
    ids=["no zip", "another package", "long link"],
)
def test_an_official_wheel_that_is_not_sound_is_refused(bench, index, data, message):
    index.release("2.0", tags=[])
    index.add("vllm-2.0-py3-none-any.whl", data)
    bench.run("pin", "2.0")
    assert message in bench.run("build", "--pin=2.0", code=2).err
    assert not (bench.root / "dist").exists()


def test_links_that_stay_inside_are_kept(tmp_path):
    members = entry("top/a/file"), link("b/near", "../a/file"), entry("top/twin", tarfile.LNKTYPE, "top/a/file")
    (tmp_path / "s.tar.gz").write_bytes(tar(entry("top", tarfile.DIRTYPE), *members))
    assert list(archives.read_sdist(tmp_path / "s.tar.gz", io.BytesIO())) == ["a/file", "b/near", "twin"]


def test_too_many_files(tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "MOST_FILES", 2)
    (tmp_path / "s.tar.gz").write_bytes(tar(*(entry(f"top/{name}") for name in "abc")))
    with pytest.raises(BadInput, match="past the limit"):
        archives.read_sdist(tmp_path / "s.tar.gz", io.BytesIO())
