"""A real `vllm.LLM` on a tiny checkpoint, stepped by hand so that a stuck request cannot hang a test."""

import functools
import itertools
from dataclasses import dataclass

from modelcheck.adapters import adapter
from modelcheck.checkpoints import checkpoint
from modelcheck.requests import Request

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
        prompt = {"prompt": request.prompt(self.setup.model)}
        if media:
            # A new identity for each item, or vLLM's caches would skip the very code under test.
            uuids = {kind: [f"item-{next(_ids)}" for _ in items] for kind, items in media.items()}
            prompt |= {"multi_modal_data": media, "multi_modal_uuids": uuids}
            prompt["mm_processor_kwargs"] = request.processor_kwargs
        return prompt

    def generate(self, *requests: Request, logprobs: bool = False) -> list[Answer]:
        """Run the requests as one batch, greedily. Asking for log-probabilities adds read-backs."""
        return self.run([self._prompt(request) for request in requests], logprobs=logprobs)

    def run(self, prompts: list[dict], *, logprobs: bool = False) -> list[Answer]:
        """As `generate`, for prompts in vLLM's own form."""
        from vllm import SamplingParams

        core = self.llm.llm_engine
        sampling = SamplingParams(
            temperature=0, max_tokens=NEW_TOKENS, ignore_eos=True, logprobs=-1 if logprobs else None
        )
        names, outputs = [f"request-{next(_ids)}" for _ in prompts], {}
        try:
            for name, prompt in zip(names, prompts, strict=True):
                core.add_request(name, prompt, sampling)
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
    return Engine(setup)
