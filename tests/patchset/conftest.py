import hypothesis
import pytest

from fake_vllm import MODEL, FakeIndex, source_files
from tiny_models import add_test_tools, equip
from workbench import FASTER_DIFF, Workbench, diff, use_only
from zoo import Zoo

collect_ignore = ["fakes"]

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(hypothesis.HealthCheck)
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture
def index(tmp_path, monkeypatch):
    """A loopback index with vllm 1.0, and nothing of this machine's configuration."""
    fake = FakeIndex(tmp_path / "index")
    fake.release("1.0")
    use_only(fake, monkeypatch, tmp_path / "cache")
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "uv"))
    yield fake
    fake.close()


@pytest.fixture
def bench(tmp_path, index):
    """A project with a pin of vllm 1.0 and an empty series."""
    workbench = Workbench(tmp_path / "my prøject")
    workbench.run("pin", "1.0")
    return workbench


@pytest.fixture
def patched(bench):
    """The same with two patches, which change, add and remove a file."""
    bench.add("faster.patch", FASTER_DIFF + diff("vllm/a,b.py", None, b"X = 1\n"))
    bench.add("drop.patch", diff("vllm/windows.py", source_files("1.0")["vllm/windows.py"], None))
    return bench


@pytest.fixture
def tools_on_index(tmp_path, index, request):
    """The tests share bytecode and environments, since making those would take most of their time."""
    add_test_tools(index, tmp_path.parent / "test-tools")
    (tmp_path / "cache").mkdir(exist_ok=True)
    for name in ("bytecode",) if request.node.get_closest_marker("own_environment") else ("bytecode", "environments"):
        (shared := tmp_path.parent / name).mkdir(exist_ok=True)
        (tmp_path / "cache" / name).symlink_to(shared)


@pytest.fixture
def zoo(index, tmp_path, tools_on_index):
    """`zoo(files)` gives a locked project on a release that no adapter serves, with an empty series."""
    return lambda files=(): Zoo(tmp_path / "my zøo", index, dict(files))


@pytest.fixture
def proven(bench, tools_on_index):
    """The project with model tests, and two patches that remove both syncs, each with its proof."""
    equip(bench)
    first = MODEL.replace(b"x.tolist()", b"x.shape", 1)
    bench.add("image.patch", diff("vllm/model.py", MODEL, first), proof="test_image")
    bench.add("video.patch", diff("vllm/model.py", first, first.replace(b"x.tolist()", b"x.shape")), proof="test_video")
    return bench


@pytest.fixture
def locked(proven):
    proven.run("lock")
    return proven
