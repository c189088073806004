"""vLLM 0.11.0's own build. CUDA builds are not tested."""

import shutil
import subprocess
import zipfile

import pytest
from installer.sources import WheelFile

from real_tool import commit_all, tool
from vllm_patchset.index.client import Index
from vllm_patchset.upstream.environment import install_wheel, interpreter

PIN = ("--pin", "0.11.0")

pytestmark = pytest.mark.usefixtures("any_index")


def test_the_empty_target(series_copy, monkeypatch):
    monkeypatch.setenv("VLLM_TARGET_DEVICE", "empty")
    wheel = tool(series_copy, "build", *PIN, "--from-source").path
    checkout = tool(series_copy, "apply", *PIN).path
    version = wheel.name.split("-")[1]
    assert wheel.match("vllm-0.11.0+patchset.*.g????????.empty-py3-none-any.whl")
    with WheelFile.open(wheel) as source:
        source.validate_record()
        assert "sboms/vllm-patchset.cdx.json" in source.dist_info_filenames
    with zipfile.ZipFile(wheel) as archive:
        assert archive.read("vllm/v1/worker/utils.py") == (checkout / "vllm/v1/worker/utils.py").read_bytes()
        assert f"version = '{version.removesuffix('.empty')}'" in archive.read("vllm/_version.py").decode()
        assert "vllm/transformers_utils/chat_templates/template_basic.jinja" in archive.namelist()


def test_the_cpu_back_end_with_a_patch_to_cpp(project, series_copy, monkeypatch, pytestconfig):
    if not pytestconfig.getoption("--compile"):
        pytest.skip("a long compile: pass --compile, with g++ and libnuma-dev installed")
    monkeypatch.setenv("VLLM_TARGET_DEVICE", "cpu")
    monkeypatch.setenv("VLLM_CPU_DISABLE_AVX512", "true")  # That build fetches oneDNN from GitHub.
    bindings = tool(series_copy, "apply", *PIN).path / "csrc/cpu/torch_bindings.cpp"
    stock, python = bindings.read_text(), interpreter(project.pin("0.11.0"), Index())

    for answer in (41, 42):
        operator = f'  utils.def("patched_answer() -> int", []() -> int64_t {{ return {answer}; }});\n'
        bindings.write_text(stock.replace("  // CPU utils\n", operator))
        commit_all(bindings.parent, f"Answer {answer}")
        tool(series_copy, "export", *PIN)
        wheel = tool(series_copy, "build", *PIN, "--from-source", "--jobs=2").path
        install_wheel(wheel, python, site := series_copy / "site", Index())
        (library,) = site.glob("vllm/_C.*so")
        script = f"import torch; torch.ops.load_library({str(library)!r}); print(torch.ops._C_utils.patched_answer())"
        assert subprocess.check_output([python, "-c", script], text=True) == f"{answer}\n"
        shutil.rmtree(site)
    compiled = [line for line in (series_copy / ".work/logs/0.11.0/build-cpu.log").open() if "Building CXX" in line]
    assert [line.split("/")[-1].strip() for line in compiled] == ["torch_bindings.cpp.o"]
