"""What stands in for the models that 0.35's own tests would download."""

from pathlib import Path

from modelcheck.checkpoints import checkpoint

_MODELS = {"google/gemma-4-E2B-it": "gemma4"}


def upstream_models(folder: Path) -> dict[str, str]:
    return {name: str(checkpoint(tiny)) for name, tiny in _MODELS.items()}
