"""Revision 2's Gemma 4 patch broke two models that borrow its methods, and tower LoRA.

The checks that follow the patch must show that with no test or scenario that was written for it.
"""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from vllm_patchset import errors
from vllm_patchset.checks.footprint import footprint
from vllm_patchset.checks.loading import check_loading
from vllm_patchset.checks.measurements import measure
from vllm_patchset.checks.reach import reach
from vllm_patchset.checks.rig import Rig, lab_for
from vllm_patchset.checks.suite import index_sources
from vllm_patchset.checks.trace import read_trace, traced
from vllm_patchset.checks.upstream_tests import run_upstream_tests
from vllm_patchset.index import Index
from vllm_patchset.pin import Checks
from vllm_patchset.project import Project


def test_the_borrowers_fail_and_the_lora_branch_is_unreached(series_copy):
    project = Project(series_copy)
    pin = replace(project.pin("0.35.0"), checks=Checks(upstream_seconds=30))
    shutil.copy(Path(__file__).with_name("data") / "gemma4-revision-2.patch", pin.folder)
    (pin.folder / "series").write_text("gemma4-revision-2.patch\n")
    with lab_for(project, pin, Index(), Rig()) as plain:
        touched, index = footprint(plain.series), index_sources(plain)
        lab = traced(plain, touched)
        loading = check_loading(lab, touched, index)
        measure(lab, ["gemma4-1-image"], with_answers=False)
        unreached = reach(touched, read_trace(lab), loading, index, {}).unreached
        with pytest.raises(errors.TestsFailed) as upstream:
            run_upstream_tests(plain, touched, index)

    borrowers = ("diffusion_gemma.DiffusionGemmaForConditionalGeneration", "embedding_gemma2.EmbeddingGemma2Model")
    assert sorted(problem.split(": ", 1)[1] for problem in loading.problems.values()) == [
        f"vllm.model_executor.models.{name} runs this line, and has no attribute `_encode_patches`"
        for name in borrowers
    ]
    assert upstream.value.tests == {"tests/models/multimodal/pooling/test_embedding_gemma2.py::test_encoder_contract"}
    listed = {each.what for each in unreached if each.function.endswith("._process_image_input_local")}
    assert {
        "if self._enable_mm_lora: true",
        *(f"class vllm.model_executor.models.{name}" for name in borrowers),
    } <= listed
    assert not listed & {"any call", "if self._enable_mm_lora: false"}
