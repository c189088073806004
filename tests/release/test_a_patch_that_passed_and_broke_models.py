"""The 0.35.0 series' second Gemma 4 patch broke two models that borrow its methods, and tower LoRA.

Here its change to the encoder is carried to 0.36.0.
The checks that follow the patch must show that with no test or scenario that was written for it.
"""

import shutil
from pathlib import Path

import pytest

from vllm_patchset.checks.footprint import footprint
from vllm_patchset.checks.loading import check_loading
from vllm_patchset.checks.nearby_tests import nearby_tests
from vllm_patchset.checks.reach import reach
from vllm_patchset.checks.stages import index_sources
from vllm_patchset.checks.upstream_tests import run_upstream_tests
from vllm_patchset.index.client import Index
from vllm_patchset.runner.install import runner_for
from vllm_patchset.runner.measurements import measure
from vllm_patchset.runner.options import RunOptions
from vllm_patchset.runner.trace import read_trace, traced
from vllm_patchset.series.project import Project
from vllm_patchset.system import errors

CONTRACT = "tests/models/multimodal/pooling/test_embedding_gemma2.py"


def test_the_borrowers_fail_and_the_lora_branch_is_unreached(series_copy):
    project = Project(series_copy)
    pin = project.pin("0.36.0")
    shutil.copy(Path(__file__).with_name("data") / "gemma4-revision-2.patch", pin.folder)
    (pin.folder / "series").write_text("gemma4-revision-2.patch\n")
    with runner_for(project, pin, Index(), RunOptions()) as plain:
        touched, index = footprint(plain.series), index_sources(plain)
        runner = traced(plain, touched.spans)
        loading = check_loading(runner, touched, index)
        measure(runner, ["gemma4-1-image"], with_answers=False)
        unreached = reach(runner.series, touched, read_trace(runner), loading, index, {}).unreached
        assert CONTRACT in nearby_tests(touched, index)[:3]  # So it runs within any usual time bound.
        with pytest.raises(errors.TestsFailed) as upstream:
            run_upstream_tests(plain, touched, index, only=[f"{CONTRACT}::test_encoder_contract"])

    borrowers = ("diffusion_gemma.DiffusionGemmaForConditionalGeneration", "embedding_gemma2.EmbeddingGemma2Model")
    assert sorted(problem.split(": ", 1)[1] for problem in loading.problems.values()) == [
        f"vllm.model_executor.models.{name} runs this line, and has no attribute `_encode_patches`"
        for name in borrowers
    ]
    assert upstream.value.tests == {f"{CONTRACT}::test_encoder_contract"}
    listed = {each.what for each in unreached if each.function.endswith("._process_image_input_local")}
    assert {
        "if self._enable_mm_lora: true",
        *(f"class vllm.model_executor.models.{name}" for name in borrowers),
    } <= listed
    assert not listed & {"any call", "if self._enable_mm_lora: false"}
