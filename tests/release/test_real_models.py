"""`syncs --model` on published checkpoints, which come from the Hugging Face hub."""

import json

from real_tool import run, tool
from vllm_patchset.index.client import Index
from vllm_patchset.upstream.environment import interpreter

ONE_TILE = json.dumps({"mm_processor_kwargs": {"size": {"longest_edge": 512}}})


def examine(folder, pin, model, *options):
    result = json.loads(tool(folder, "syncs", "--json", "--pin", pin, "--model", model, *options).out)
    assert (result["not_run"], result["broken"]) == ({}, {})
    return {
        each["name"]: [each[build]["syncs"] for build in ("stock", "patched")] for each in result["scenarios"]
    }, result["findings"]["stock"]


def test_smolvlm_from_a_folder_without_its_weights(project, series_copy):
    """By name, vLLM 0.36 would list the files of one commit, which not every mirror of the hub does."""
    model, name = series_copy / "SmolVLM", "HuggingFaceTB/SmolVLM-256M-Instruct"
    download = (
        f"import huggingface_hub as h; h.snapshot_download({name!r}, allow_patterns='*.json', local_dir='SmolVLM')"
    )
    run(interpreter(project.pin("0.36.0"), Index()), "-B", "-c", download, folder=series_copy)
    counts, findings = examine(series_copy, "0.36.0", model, "--dummy-weights", "--engine-args", ONE_TILE)
    assert counts == {"text": [0, 0], "1-image": [2, 0], "2-images": [2, 0]}
    assert {(each["file"].rpartition("/")[2], each["excused"], *each["repeats"]) for each in findings} == {
        ("idefics3.py", True)
    }
    assert "real_images_inds" in findings[0]["source"]


def test_whisper_with_its_weights(series_copy):
    counts, (finding,) = examine(series_copy, "0.11.0", "openai/whisper-tiny", "--device=simulated")
    assert (counts, finding["repeats"], finding["excused"]) == ({"1-audio": [8, 8]}, ["layer"], None)
    assert "isinf" in finding["source"]
