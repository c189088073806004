"""Tiny random checkpoints of the real architectures. Seeded, so every process makes the same ones."""

import functools
import json
import tempfile
from collections.abc import Mapping
from pathlib import Path

import torch
import transformers

from modelcheck.defaults.registry import any_family
from modelcheck.family import Family, family
from modelcheck.wire.definitions import BadDefinition

_FOLDER = tempfile.TemporaryDirectory(prefix="checkpoints-")
_CHAT = (
    "{% for message in messages %}{% for part in message['content'] %}"
    "{% if part['type'] == 'text' %}{{ part['text'] }}"
    "{% elif 'video' in part['type'] %}{{ @video@ }}"
    "{% elif 'audio' in part['type'] %}{{ @audio@ }}{% else %}{{ @image@ }}{% endif %}"
    "{% endfor %}{% endfor %}"
)


def _randomise(model: torch.nn.Module) -> None:
    """Weights under which the image moves the output. transformers' own leave some projectors at zero."""
    generator = torch.Generator().manual_seed(0)
    for name, parameter in sorted(model.named_parameters()):
        if parameter.ndim > 1:
            fan_in = parameter.shape[1] if ".experts." in name else parameter[0].numel()
            scale = 1.0 if "pos" in name else 0.03 if "embed_tokens" in name else 1.5 * fan_in**-0.5
            parameter.data.normal_(0, scale, generator=generator)
        elif name.endswith("bias"):
            parameter.data.normal_(0, 0.02, generator=generator)


def _write(own: Family, folder: Path) -> None:
    if own.auto_class is None:
        own.write_without_weights(folder)
    else:
        config, processor = own.tiny()
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)  # For what `_randomise` leaves as it is, such as a class embedding.
            network = getattr(transformers, own.auto_class).from_config(config)
        _randomise(network)
        network.save_pretrained(folder)
        processor.save_pretrained(folder)
    own.finish_checkpoint(folder)


def checkpoint_of(own: Family) -> Path:
    """A new folder, which no other fork writes to."""
    _write(own, folder := Path(tempfile.mkdtemp(dir=_FOLDER.name), own.name))
    return folder


@functools.cache
def checkpoint(model: str) -> Path:
    """The folder of the family `model`."""
    return checkpoint_of(any_family(model))


def chat_template(marks: Mapping[str, str | None]) -> str:
    """With these marks by modality."""
    text = _CHAT
    for modality in ("image", "video", "audio"):
        text = text.replace(f"@{modality}@", json.dumps(marks.get(modality) or "", ensure_ascii=False))
    return text


def chat_checkpoint(model: str, *, real_size: bool = False) -> Path:
    """The scenarios' checkpoints have no chat template: given one, vLLM may leave the first token to it."""
    own = family(model)
    if own.auto_class is None:
        raise BadDefinition(f"The family {model} has no weight file. `syncs --census --family {model}` examines it.")
    if real_size and not own.has_real_size:
        raise BadDefinition(f"The family {model} has no checkpoint of real size.")
    folder = checkpoint_of(own.at_real_size() if real_size else own)
    (folder / "chat_template.jinja").write_text(chat_template(own.marks))
    return folder
