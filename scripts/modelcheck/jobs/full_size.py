"""Checkpoints with a published model's sizes and processor, and no weight file: `full_size_weights` draws those.

`python -m modelcheck.jobs.full_size NAME FOLDER [--shrunk]` writes one, and describes it in FOLDER.json.
"""

import sys
from pathlib import Path
from typing import Any

import torch
import transformers

from modelcheck.checkpoints import chat_template
from modelcheck.family import Family, all_families
from modelcheck.wire.bench_messages import FullSize
from modelcheck.wire.definitions import BadDefinition
from modelcheck.wire.protocol import dumps


def full_size_families() -> dict[str, Family]:
    """A family that only inherits another's full size has none."""
    return {each.name: each for each in all_families() if vars(type(each)).get("full_size_of")}


def count_parameters(own: Family, config: Any) -> int:
    """As transformers builds the network, without taking memory for it."""
    with torch.device("meta"):
        network = getattr(transformers, str(own.auto_class)).from_config(config)
    return sum(parameter.numel() for parameter in network.parameters())


def write(name: str, folder: Path, shrunk: bool) -> FullSize:
    families = full_size_families()
    if not ((own := families.get(name)) and own.full_size_of):
        raise BadDefinition(f"{name} has no full size on this vLLM. Those that have: {', '.join(families)}.")
    published, expected = own.full_size_of
    config, processor = own.full_size(shrunk)
    config.architectures, config.dtype = [own.architectures[0]], "bfloat16"
    config.save_pretrained(folder)
    processor.save_pretrained(folder)
    (folder / "chat_template.jinja").write_text(chat_template(own.marks))
    parameters = count_parameters(own, transformers.AutoConfig.from_pretrained(folder))
    if not shrunk and parameters != expected:  # The sizes that a family leaves out are transformers' defaults.
        raise BadDefinition(
            f"With transformers {transformers.__version__} the network has {parameters:,} parameters, "
            f"and {published} has {expected:,}."
        )
    return FullSize(published, parameters, shrunk)


if __name__ == "__main__":
    try:
        Path(f"{sys.argv[2]}.json").write_text(dumps(write(sys.argv[1], Path(sys.argv[2]), "--shrunk" in sys.argv)))
    except BadDefinition as error:
        sys.exit(str(error))
