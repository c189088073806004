"""Every family's front end sends the engine what the official wheel's does, for new media and for media seen before."""

import pytest

from modelcheck.chats import folder_of, new_front_end, outcome, sent, small_file
from modelcheck.defaults.registry import families_by_name
from modelcheck.encoded import picture_file, scene
from modelcheck.family import all_families
from modelcheck.front_ends import question
from modelcheck.official import on_stock, start_on_stock
from modelcheck.wire.settings import SETTINGS

RELEASES = ">=0.36.dev0"


def is_guess(model):
    return model not in {each.name for each in all_families()}


def outcomes(model, folder, requests):
    """None if the family is a guess, and its front end does not start."""
    try:
        families_by_name()[model].tiny()  # That of Ovis tells vLLM the tiny vocabulary's ids, which each process needs.
        front_end = new_front_end(model, folder)
    except Exception:
        if is_guess(model):
            return None
        raise
    taken = {
        name: [sent(modality, file) for modality, file in items]
        for name, items in requests.items()
        if all(front_end.takes(modality, sum(kind == modality for kind, _ in items)) for modality, _ in items)
    }
    found = {name: outcome(front_end, question(parts)) for name, parts in taken.items()}
    front_end.close()
    return found


@pytest.fixture(scope="module")
def requests():
    # Large enough to be processed apart from their prompts.
    large = [("image", picture_file(scene(840, 600 + 120 * seed, seed), "JPEG")) for seed in range(2)]
    found = {"two large": large, "two large again": large}
    for modality in ("image", "video", "audio"):
        first, second, third = ((modality, small_file(modality, seed)) for seed in range(3))
        found[f"new {modality}"] = found[f"seen {modality}"] = [first]
        found[f"two new {modality}s"] = [second, third]
        found[f"{modality}s, new and seen"] = [(modality, small_file(modality, 3)), second]
    for other in ("video", "audio"):
        found[f"{other} and image"] = [(other, small_file(other, 4)), ("image", small_file("image", 4))]
    return found


@pytest.mark.parametrize("model", SETTINGS.families or list(families_by_name()))
def test_the_engine_gets_what_stock_sends_it(model, requests):
    try:
        case = (model, folder_of(model), requests)
    except Exception:
        if not is_guess(model):
            raise
        assert on_stock(outcomes, model, None, {}) is None  # Stock then makes the folder itself.
        return
    with start_on_stock(outcomes, *case) as stocks:
        ours = outcomes(*case)
    assert ours == stocks.result()
    if not is_guess(model):
        firsts = [found for name, found in ours.items() if name.startswith("new ")]
        assert any(not isinstance(found, str) and all(found["items"]) for found in firsts), firsts
