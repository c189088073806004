"""The families of a census: those that have a file, and a guess for each other multimodal architecture of vLLM's."""

import functools
import re

import transformers

from modelcheck.defaults import FromDefaults
from modelcheck.defaults.processors import class_names
from modelcheck.family import Family, all_families, family
from modelcheck.wire.definitions import BadDefinition
from modelcheck.wire.releases import is_among


def _bare(name: str) -> str:
    return re.sub(r"(For[A-Z]\w+|Model|Config)$|_", "", name).lower()


def census_families() -> tuple[list[Family], list[str]]:
    """Also the architectures for which there is nothing to guess from."""
    from vllm.model_executor.models.registry import _MULTIMODAL_MODELS

    families, others = all_families(), []
    configs = transformers.models.auto.configuration_auto.CONFIG_MAPPING_NAMES
    model_types = {_bare(configs[kind]): kind for kind in class_names("processor") if kind in configs}
    for architecture in _MULTIMODAL_MODELS:
        if any(each.architectures[0] == architecture for each in families):
            continue
        kind = model_types.get(_bare(architecture))
        # The model type is another architecture's, as GLM-4.1V's is not that of ChatGLM's GLM4VForCausalLM.
        is_taken = any(_bare(each.architectures[0]) == _bare(architecture) for each in families)
        if kind is None or is_taken or any(each.name == kind.replace("_", "-") for each in families):
            others.append(architecture)
            continue
        own = {"name": kind.replace("_", "-"), "architectures": (architecture,), "model_type": kind}
        families.append(type("Guessed", (FromDefaults,), own)())
    return sorted(families, key=lambda each: each.name), others


@functools.cache
def families_by_name() -> dict[str, Family]:
    """With the guesses, on the releases that have a census."""
    return {each.name: each for each in (census_families()[0] if is_among(FromDefaults.releases) else all_families())}


def any_family(name: str) -> Family:
    """The one that has a file, or else the census' guess."""
    try:
        return family(name)
    except BadDefinition:
        if name not in families_by_name():
            raise
        return families_by_name()[name]
