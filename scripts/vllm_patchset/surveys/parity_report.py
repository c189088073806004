"""What `test --model` prints."""

from vllm_patchset.surveys.parity import Parity


def describe(result: Parity) -> str:
    """Every prompt that differs, and those whose text parts ways at a near tie."""
    sections = []
    for prompt in result.prompts:
        if (differs := prompt in result.differing) or prompt.stock.tokens != prompt.patched.tokens:
            verdict = "DIFFERS" if differs else "a near tie, within the tolerance"
            sections.append(
                f"{prompt.name}: {verdict} (distance {prompt.distance:.2g})\n  prompt   {prompt.question!r}\n"
                f"  stock    {prompt.stock.text!r}\n  patched  {prompt.patched.text!r}"
            )
    agreeing, largest = len(result.prompts) - len(result.differing), max(each.distance for each in result.prompts)
    sections.append(
        f"{result.model} in {result.dtype}, on {result.label}: {agreeing} of {len(result.prompts)} prompts agree.\n"
        f"Log-probabilities differ by {largest:.2g} at most; the tolerance is {result.tolerance:g}."
    )
    return "\n\n".join(sections)
