"""The text that a processor is given beside the media is not expanded, unless the model reads the result."""

import ast
from contextlib import nullcontext
from pathlib import Path
from unittest import mock

import pytest
import transformers
import vllm

from modelcheck.chats import folder_of, new_front_end, outcome, sent, small_file, switched_off
from modelcheck.checkpoints import checkpoint
from modelcheck.front_ends import question
from modelcheck.media import Image
from modelcheck.official import on_stock
from modelcheck.pixels import PixelPath

RELEASES = ">=0.36.dev0"
TEXT_OUTPUTS = {"input_ids", "attention_mask", "token_type_ids", "mm_token_type_ids"}
READ_ELSEWHERE = {"CanaryMultiModalProcessor", "FunAudioChatMultiModalProcessor", "Phi3VMultiModalProcessor"}
"""They read what a tokenizer or a feature extractor gives, and not the HF processor."""


def most_marks(mark, work):
    """In any one call of a tokenizer."""
    base = transformers.PreTrainedTokenizerBase
    with mock.patch.object(base, "__call__", autospec=True, side_effect=base.__call__) as calls:
        work()
    return max(repr((call.args[1:], call.kwargs)).count(mark) for call in calls.call_args_list)


@pytest.mark.proof
@pytest.mark.parametrize(
    ("model", "modality", "mark"),
    [
        ("qwen3-vl", "image", "<|image_pad|>"),
        ("qwen3-vl", "video", "<|video_pad|>"),
        ("gemma3", "image", "<image_soft_token>"),
        ("qwen2-audio", "audio", "<|AUDIO|>"),
    ],
)
def test_placeholders_are_not_expanded_for_the_tokenizer(model, modality, mark):
    front_end, messages = new_front_end(model), question([sent(modality, small_file(modality))])
    assert most_marks(mark, lambda: front_end.request(messages)) <= 1


@pytest.mark.parametrize("is_plugin", [True, False])
def test_a_plugins_processor_and_the_switch_keep_the_whole_text(is_plugin):
    path = PixelPath("qwen3-vl", checkpoint("qwen3-vl"), subclassed=is_plugin)
    with nullcontext() if is_plugin else switched_off():
        assert most_marks("<|image_pad|>", lambda: path.items("image", [Image().render()])) > 4


def truncated(folder):
    messages = question([sent("image", small_file("image"))])
    settings = {"truncation": True, "max_length": 3}
    return outcome(new_front_end("qwen3-vl", folder), messages, mm_processor_kwargs=settings).partition(" on data")[0]


def test_truncation_into_a_placeholder_is_stocks_error():
    folder = folder_of("qwen3-vl")
    assert "Mismatch in `image` token count" in truncated(folder) == on_stock(truncated, folder)


def reads(node):
    """`pop(key, None)` as a statement only drops it."""
    dropped = {id(each.value) for each in ast.walk(node) if isinstance(each, ast.Expr)}
    for each in ast.walk(node):
        if isinstance(each, ast.Subscript) and isinstance(each.ctx, ast.Load):
            yield getattr(each.slice, "value", None)
        elif isinstance(each, ast.Compare):
            yield getattr(each.left, "value", None)
        elif isinstance(each, ast.Attribute):
            yield each.attr
        elif isinstance(each, ast.Call) and not (id(each) in dropped and len(each.args) == 2):
            yield from (getattr(argument, "value", None) for argument in each.args[:1])
            yield from (word.arg for word in each.keywords if "MultiModalFieldConfig" in ast.unparse(word.value))


@pytest.mark.needs_patch("unexpanded-dummy-text")
def test_each_processor_that_reads_the_ids_says_so():
    """A later release's new model is found here."""
    root, readers = Path(vllm.__file__).parent, []
    for file in (*root.glob("model_executor/models/**/*.py"), *root.glob("models/**/*.py")):
        if "MultiModalProcessor" not in (text := file.read_text()) or not any(key in text for key in TEXT_OUTPUTS):
            continue
        for node in ast.parse(text).body:
            is_processor = isinstance(node, ast.ClassDef) and any(
                "MultiModalProcessor" in name for name in (node.name, *map(ast.unparse, node.bases))
            )
            if is_processor and any(key in TEXT_OUTPUTS for key in reads(node) if isinstance(key, str)):
                readers.append((file, node.name, "reads_hf_token_ids = True" in ast.unparse(node)))
    assert len(readers) > len(READ_ELSEWHERE)
    assert {name for _, name, says in readers if not says} <= READ_ELSEWHERE
