"""A default configuration, cut down to a tiny model."""

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import transformers

from modelcheck.defaults.shrink import LAYERS

if TYPE_CHECKING:
    from modelcheck.defaults import FromDefaults

WIDTH, HEAD = 128, 64
_POSITIONS = 8192
_AT_MOST = (
    (r"(num_hidden|encoder|decoder|num)_layers|depth", LAYERS),
    (r"(moe|shared_expert)_intermediate_size|downsample_hidden_size", 64),
    (r"(out_|text_|mm_|projector_)?hidden_size|(embed|output|projection|projector_(in|out)put)_dim", WIDTH),
    (r"d_model|output_proj_dims|projection_intermediate_size", WIDTH),
    (r"intermediate_size(_mlp)?|(en|de)coder_ffn_dim", 2 * WIDTH),
    (r"(\w+_attention|num|\w*num_(key|value|key_value))_heads|num_experts_per_tok", WIDTH // HEAD),
    (r"(num|num_local|n_routed)_experts", 4),
    (r"n_group|topk_group", 1),
    (r"(global_)?head_dim", HEAD),
)


def _cut(name: str, value: Any, part: Mapping[str, Any], ids: Mapping[str, int], vocabulary: int) -> Any:
    if isinstance(value, dict):
        return {key: _cut(str(key), each, value, ids, vocabulary) for key, each in value.items()}
    if token := re.fullmatch(r"(\w+_token)_(id|index)", name):
        return ids.get(token[1], None if value is None else 0)
    if name.endswith("suppress_tokens"):
        return None
    if isinstance(value, list) and name.endswith("_indexes"):  # Layers that do something extra.
        return [1]
    if isinstance(value, list) and len(value) == (part.get("num_hidden_layers") or part.get("depth")):
        return value[: LAYERS - 1] + value[-1:]  # The last layer is often of another kind.
    if type(value) is not int:
        return value
    if name.startswith("vocab_size"):
        return vocabulary
    if name == "max_position_embeddings" and "vocab_size" in part:
        return _POSITIONS
    return min([value, *(most for names, most in _AT_MOST if re.fullmatch(names, name))])


def merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    def one(old: Any, new: Any) -> Any:
        return merged(old, new) if isinstance(old, Mapping) and isinstance(new, Mapping) and new else new

    return {**base, **{name: one(base.get(name), value) for name, value in changes.items()}}


def _default(model_type: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
    from vllm.transformers_utils.config import _CONFIG_REGISTRY

    # vLLM reads some model types with a class of its own.
    classes = _CONFIG_REGISTRY if model_type in _CONFIG_REGISTRY else transformers.CONFIG_MAPPING
    return dict(classes[model_type](**merged({}, arguments)).to_dict())


def tiny_config(family: "FromDefaults", network: type, ids: Mapping[str, int], vocabulary: int) -> dict[str, Any]:
    """The content of config.json."""
    config = _cut("", _default(family.model_type, family.config_arguments), {}, ids, vocabulary)
    config = merged(config, family.config) | {"architectures": [family.architectures[0]]}
    for part in (config, config.get("text_config") or {}):
        rope = part.get("rope_parameters") or {}
        if "rope_type" in rope and hasattr(network, "get_mrope_input_positions"):
            pairs = int(HEAD // 2 * rope.get("partial_rotary_factor", 1))
            part["rope_parameters"] = rope | {"mrope_section": [pairs // 2, pairs // 4, pairs // 4]}
    return merged(config, family.config)
