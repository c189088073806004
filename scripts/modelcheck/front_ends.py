"""Any family's front end, which needs no weights: from a chat request to what the engine is sent."""

import base64
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from modelcheck.adapters import chosen_adapter, collecting_no_garbage
from modelcheck.adapters.base import FrontEnd
from modelcheck.checkpoints import chat_template, checkpoint_of
from modelcheck.defaults.registry import families_by_name
from modelcheck.family import Family
from modelcheck.wire.messages import REAL_SIZE, TINY


def _marks(family: Family, folder: Path) -> dict[str, str | None]:
    """Where the family names none, those that vLLM profiles the model with."""
    from vllm.config import ModelConfig
    from vllm.multimodal import MULTIMODAL_REGISTRY

    if family.auto_class:
        return family.marks
    chosen_adapter().register(family.architectures)
    options = _options(family)
    config = ModelConfig(str(folder), **{name: options[name] for name in options.keys() & {"hf_overrides"}})
    processor = MULTIMODAL_REGISTRY.create_processor(config)
    taken = family.marks.keys() & processor.info.get_supported_mm_limits().keys()
    return {each: family.marks[each] or processor.dummy_inputs.get_dummy_text({each: 1}) for each in taken}


def _options(family: Family) -> dict[str, Any]:
    lengths = ("max_model_len", "max_num_batched_tokens")  # A front end can afford the model's own.
    own = {name: value for name, value in family.engine_options().items() if name not in lengths}
    return own if family.auto_class else own | {"mm_processor_kwargs": dict(family.processor_options)}


def chat_folder(family: Family) -> Path:
    """A checkpoint with a chat template."""
    plain = checkpoint_of(family)
    template = chat_template(_marks(family, plain))
    # vLLM has cached the tokenizer of that folder, which has no template. Its Rust front end picks parsers by name.
    folder = shutil.copytree(plain, plain.with_name("chat"))
    (folder / "chat_template.jinja").write_text(template)
    return folder


def front_end_of(family: Family, folder: Path, **options: Any) -> FrontEnd:
    chosen_adapter().register(family.architectures)
    return chosen_adapter().front_end(str(folder), _options(family) | options)


def open_front_end(model: str, options: Mapping[str, Any]) -> tuple[FrontEnd, str]:
    """Of a user's model, `tiny:NAME` or `real-size:NAME`. Also what vLLM was given as the model."""
    with collecting_no_garbage():
        if not model.startswith((REAL_SIZE, TINY)):
            return chosen_adapter().front_end(model, options), model
        own = families_by_name()[model.partition(":")[2]]
        folder = chat_folder(own.at_real_size() if model.startswith(REAL_SIZE) else own)
        return front_end_of(own, folder, **options), str(folder)


def data_url(media_type: str, file: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(file).decode()}"


def part(modality: str, url: str) -> dict[str, Any]:
    return {"type": f"{modality}_url", f"{modality}_url": {"url": url}}


def question(parts: Iterable[dict[str, Any]], text: str = "What is this?") -> list[dict[str, Any]]:
    return [{"role": "user", "content": [*parts, {"type": "text", "text": text}]}]
