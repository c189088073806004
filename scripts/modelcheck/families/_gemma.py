"""What Gemma's generations share."""

from typing import Any

import tokenizers
import transformers

from modelcheck.tiny import character_tokenizer


def gemma_tokenizer(marks: dict[str, str], length: int = 0) -> Any:
    special = {f"{name}_token": f"<{name}>" for name in ("pad", "eos", "bos", "unk")}
    characters = character_tokenizer([*special.values(), *marks.values()], length)
    characters.post_processor = tokenizers.processors.TemplateProcessing("<bos> $A", special_tokens=[("<bos>", 2)])
    return transformers.PreTrainedTokenizerFast(tokenizer_object=characters, extra_special_tokens=marks, **special)
