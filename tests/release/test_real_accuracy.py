"""`bench accuracy` with the real lm-eval and SmolVLM's weights, on questions in MMMU's form."""

import json

import PIL.Image

from real_tool import run, tool
from vllm_patchset.index.client import Index
from vllm_patchset.upstream.environment import interpreter

MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
ONE_TILE = {"mm_processor_kwargs": {"size": {"longest_edge": 512}, "do_image_splitting": False}}
# The engine would start with a step of the greatest size, pictures included.
SHORT = {"max_model_len": 256, "max_num_batched_tokens": 256, "skip_mm_profiling": True}
# All but the data and the length of an answer is lm-eval's own for MMMU.
TASK = """\
task: colours
dataset_path: imagefolder
dataset_kwargs: {data_dir: pictures}
validation_split: validation
output_type: generate_until
doc_to_image: !function lm_eval.tasks.mmmu.utils.doc_to_image
doc_to_text: !function lm_eval.tasks.mmmu.utils.doc_to_text
doc_to_target: answer
process_results: !function lm_eval.tasks.mmmu.utils.process_results
generation_kwargs: {until: ["<|endoftext|>"], do_sample: false, max_gen_toks: 4}
metric_list: [{metric: acc, aggregation: mean, higher_is_better: true}]
"""


def write_task(folder):
    """The same question about two pictures, so that only a model that sees them gets both right."""
    (pictures := folder / "pictures/validation").mkdir(parents=True)
    question = {"question": "<image 1> What colour is this?", "question_type": "open", "options": "[]"}
    with (pictures / "metadata.jsonl").open("w") as rows:
        for colour in ("red", "blue"):
            PIL.Image.new("RGB", (96, 64), colour).save(pictures / f"{colour}.png")
            row = {"image_1_file_name": f"{colour}.png", "answer": colour}
            print(json.dumps(question | row), file=rows)
    (folder / "colours.yaml").write_text(TASK)
    return folder / "colours.yaml"


def test_smolvlm_is_scored_on_both_builds(project, series_copy, monkeypatch):
    """On the pin whose engine is the quicker without a GPU."""
    monkeypatch.setenv("HF_DATASETS_CACHE", str(series_copy / "datasets"))
    files = ["*.json", "*.safetensors"]
    download = f"import huggingface_hub as h; h.snapshot_download({MODEL!r}, allow_patterns={files}, local_dir='model')"
    run(interpreter(project.pin("0.11.0"), Index()), "-B", "-c", download, folder=series_copy)
    task = write_task(series_copy / "task")
    options = ("--model=model", f"--task={task}", f"--engine-args={json.dumps(ONE_TILE | SHORT)}")
    result = json.loads(tool(series_copy, "bench", "accuracy", "--device=cpu", "--pin=0.11.0", "--json", *options).out)
    assert result["scores"] == [{"task": "colours", "metric": "acc", "stock": 1, "patched": 1}]
    assert (result["questions"], result["differing"]) == (2, [])
