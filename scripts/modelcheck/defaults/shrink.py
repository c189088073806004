"""Making a model small enough for a laptop, by its configuration alone."""

import re
from collections.abc import Iterator
from typing import Any

LAYERS, _HEADS, _EXPERTS, _INNER = 3, 2, 8, 256
CHANGES = (
    f"the weights are random and not quantised, every stack has at most {LAYERS} layers, and the language model is "
    f"{_HEADS} heads wide with at most {_EXPERTS} experts. So a sync in each layer happens more often in the real "
    "model, and one that depends on the weights' values or on a quantised kernel may be missing"
)
_DEPTHS = ("num_hidden_layers", "depth", "num_layers", "n_layer", "encoder_layers", "decoder_layers")
_WIDTH_OF_TEXT = re.compile(r"(out|text|llm)_hidden_size|(output|projection|projector_output)_dim")


def _parts(config: Any) -> Iterator[Any]:
    yield config
    for value in list(vars(config).values()):
        if hasattr(value, "to_dict") and hasattr(value, "model_type"):
            yield from _parts(value)


def _shorten(part: Any) -> None:
    own = vars(part)
    depths = {name: own[name] for name in _DEPTHS if type(own.get(name)) is int and own[name] > LAYERS}
    for name, value in list(own.items()):
        if not (depths and isinstance(value, list | tuple)):
            continue
        if name.endswith("_indexes"):  # Layers that do something extra.
            setattr(part, name, list(range(min(len(value), LAYERS - 1))))
        elif len(value) in depths.values() and "layer" in name:  # One entry for each layer. Each kind stays.
            kinds = list(dict.fromkeys(value))[:LAYERS]
            setattr(part, name, [kinds[0]] * (LAYERS - len(kinds)) + kinds)
    for name in depths:
        setattr(part, name, LAYERS)
    for name in ("num_kv_shared_layers", "first_k_dense_replace"):
        if depths and own.get(name):
            setattr(part, name, int(name == "first_k_dense_replace"))


def _narrow(config: Any) -> None:
    """The heads keep their size, which rotary embeddings depend on. Towers keep their width."""
    text = config.get_text_config()
    own = vars(text)
    for name, most in (
        *((f"{kind}intermediate_size", _INNER) for kind in ("", "moe_", "shared_expert_")),
        *((name, max(_EXPERTS, own.get("n_group") or 1)) for name in ("num_experts", "num_local_experts")),
        ("num_experts_per_tok", _EXPERTS),
    ):
        if type(own.get(name)) is int:
            setattr(text, name, min(own[name], most))
    if not {"hidden_size", "num_attention_heads"} <= own.keys() or (heads := own["num_attention_heads"]) <= _HEADS:
        return
    old = text.hidden_size
    text.hidden_size, text.num_attention_heads = old // heads * _HEADS, _HEADS
    if own.get("num_key_value_heads"):
        text.num_key_value_heads = min(own["num_key_value_heads"], _HEADS)
    for part in _parts(config):
        for name, value in list(vars(part).items()):
            if value == old and (_WIDTH_OF_TEXT.fullmatch(name) or (part is config and name == "hidden_size")):
                setattr(part, name, text.hidden_size)


def shrink(config: Any) -> Any:
    """For vLLM's `hf_overrides`."""
    for part in _parts(config):
        vars(part).pop("quantization_config", None)
        _shorten(part)
    _narrow(config)
    return config
