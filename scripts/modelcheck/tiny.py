"""Parts from which families build their tiny models."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import safetensors.torch
import tokenizers

TEXT_SIZES = {
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "max_position_embeddings": 2048,
}
REAL_LENGTH = 32768
"""The positions that a checkpoint of real size needs for eight pictures or a video."""
TOWER_SIZES = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2, "num_attention_heads": 2}


def character_tokenizer(special: Sequence[str], length: int = 0) -> Any:
    """A `tokenizers.Tokenizer` with these special tokens first, and then one token for each ASCII character.

    Made-up words, which a model can write and no text is split into, fill it up to `length`.
    """
    # Some of vLLM's processors look up runs of one to four newlines as single tokens.
    runs = ["\n" * length for length in range(1, 5)]
    vocabulary = {token: index for index, token in enumerate([*special, *map(chr, range(32, 127)), *runs])}
    vocabulary |= {f" w{index}": index for index in range(len(vocabulary), length)}
    merges = [(runs[0], runs[0]), (runs[1], runs[1]), (runs[1], runs[0])]
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, merges))
    tokenizer.decoder = tokenizers.decoders.Fuse()
    tokenizer.add_special_tokens(list(special))
    return tokenizer


def restore_tower_names(folder: Path) -> None:
    """transformers 5 saves a CLIP or SigLIP tower without the `vision_model` level that vLLM loads it by."""
    weights = safetensors.torch.load_file(file := folder / "model.safetensors")
    renamed = {
        re.sub(r"vision_tower\.(?!vision_model)", "vision_tower.vision_model.", name): tensor.clone()
        for name, tensor in weights.items()
    }
    safetensors.torch.save_file(renamed, file, {"format": "pt"})
