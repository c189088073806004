"""A real `vllm.LLM` on a tiny checkpoint, stepped by hand so that a stuck request cannot hang a test."""

import functools
import itertools
from contextlib import nullcontext
from dataclasses import dataclass
from unittest import mock

import torch

from modelcheck.adapters import adapter, collecting_no_garbage
from modelcheck.checkpoints import checkpoint
from modelcheck.lora import tower_adapter
from modelcheck.requests import EmbeddedImage, Request

NEW_TOKENS = 2
_MOST_STEPS = 200
_ids = itertools.count()


@dataclass(frozen=True)
class Setup:
    model: str
    vision_attention: str = "flash"
    """"flash" or "sdpa"."""
    batch_tokens: int = 512
    pan_and_scan: bool = False
    pruning: float = 0
    """The share of video tokens to drop."""
    tower_lora: bool = False
    """Whether every request uses a LoRA adapter for the vision tower."""
    embeddings: bool = False
    """Whether requests may hold an `EmbeddedImage`."""
    low_memory: bool = False
    """Whether the GPU says that it is full, so that an encoder which asks takes its items one at a time."""

    @property
    def processor_kwargs(self) -> dict:
        return {"do_pan_and_scan": self.pan_and_scan} if self.model == "gemma3" else {}


@dataclass(frozen=True)
class Answer:
    prompt_tokens: list[int]
    tokens: list[int]
    logprobs: list[list[float]]
    """For each new token, over the whole vocabulary; empty unless asked for."""
    finished: bool


def embeddings(images: list[EmbeddedImage], tower) -> dict[str, torch.Tensor]:
    """Random rows in the form that Qwen-VL takes in place of pictures."""
    grids = torch.tensor([[1, image.height // tower.patch_size, image.width // tower.patch_size] for image in images])
    width = tower.out_hidden_size * (1 + len(getattr(tower, "deepstack_visual_indexes", ())))
    rows = [
        torch.randn(
            int(grid.prod()) // tower.spatial_merge_size**2, width, generator=torch.Generator().manual_seed(image.seed)
        )
        for image, grid in zip(images, grids, strict=True)
    ]
    return {"image_embeds": torch.cat(rows), "image_grid_thw": grids}


class Engine:
    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self.llm = adapter().start(setup, checkpoint(setup.model))
        self.runner = adapter().runner_of(self.llm)
        self.model = self.runner.get_model()
        self.encoder_method = adapter().ENCODER_METHOD

    def _prompt(self, request: Request) -> dict:
        media = {
            "image": [image.render() for image in request.images],
            "video": [(video.render(), video.metadata | {"do_sample_frames": False}) for video in request.videos],
        }
        media = {kind: items for kind, items in media.items() if items}
        counts = {kind: len(items) for kind, items in media.items()}
        if any(isinstance(image, EmbeddedImage) for image in request.images):
            media["image"] = embeddings(request.images, self.model.config.vision_config)
        prompt = {"prompt": adapter().prompt(self.setup, request)}
        if media:
            # A new identity for each item, or vLLM's caches would skip the very code under test.
            uuids = {kind: [f"item-{next(_ids)}" for _ in range(count)] for kind, count in counts.items()}
            prompt |= {"multi_modal_data": media, "multi_modal_uuids": uuids}
            prompt["mm_processor_kwargs"] = request.processor_kwargs
        return prompt

    def generate(self, *requests: Request, logprobs: bool = False) -> list[Answer]:
        """Run the requests as one batch, greedily. Asking for log-probabilities adds read-backs."""
        return self.run([self._prompt(request) for request in requests], logprobs=logprobs)

    def run(self, prompts: list[dict], *, logprobs: bool = False) -> list[Answer]:
        """As `generate`, for prompts in vLLM's own form."""
        from vllm import SamplingParams
        from vllm.lora.request import LoRARequest

        lora = LoRARequest("tower", 1, str(tower_adapter(self.setup.model))) if self.setup.tower_lora else None
        full = mock.patch.object(torch.accelerator, "get_memory_info", return_value=(0, 1 << 36))
        core = self.llm.llm_engine
        sampling = SamplingParams(
            temperature=0, max_tokens=NEW_TOKENS, ignore_eos=True, logprobs=-1 if logprobs else None
        )
        names, outputs = [f"request-{next(_ids)}" for _ in prompts], {}
        try:
            for name, prompt in zip(names, prompts, strict=True):
                core.add_request(name, prompt, sampling, lora_request=lora)
            with full if self.setup.low_memory else nullcontext():
                for _ in range(_MOST_STEPS):
                    if not core.has_unfinished_requests():
                        break
                    outputs |= {output.request_id: output for output in core.step()}
        finally:
            core.abort_request(names)
        return [_answer(outputs.get(name)) for name in names]


def _answer(output) -> Answer:
    if output is None:
        return Answer([], [], [], finished=False)
    completion = output.outputs[0]
    logprobs = [[step[token].logprob for token in sorted(step)] for step in completion.logprobs or ()]
    return Answer(list(output.prompt_token_ids), list(completion.token_ids), logprobs, output.finished)


@functools.cache
def engine_for(setup: Setup) -> Engine:
    """The engine for `setup`, started once per process. The simulated device must be open."""
    with collecting_no_garbage():
        return Engine(setup)
