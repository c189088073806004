"""A tokenizer with the special tokens that a processor's and a model's source speak of."""

import ast
import functools
import inspect
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import transformers

from modelcheck.tiny import character_tokenizer

_SPECIAL = re.compile(r"<\|[\w▁.]+\|?>|<\w+\|>|</?[A-Za-z_][\w-]*>|\[/?[A-Z_]{3,}\]")
_USUAL = ("pad_token", "eos_token", "bos_token", "unk_token")
_GENERAL_MODULES = ("builtins", "typing", "torch.", "vllm.model_executor.models.interfaces")


def _tokens_in(node: ast.AST) -> Iterator[str]:
    for each in ast.walk(node):
        if isinstance(each, ast.Constant) and isinstance(each.value, str) and "\n\n" not in each.value:
            yield from _SPECIAL.findall(each.value)


def _named_in(tree: ast.AST) -> Iterator[tuple[str, str]]:
    """As in `self.image_token = "<image>"`, and in a parameter's default."""
    for node in ast.walk(tree):
        pairs: Iterable[tuple[str, ast.AST]] = ()
        if isinstance(node, ast.Assign):
            pairs = [(ast.unparse(node.targets[0]).rpartition(".")[2], node.value)]
        elif isinstance(node, ast.arguments):
            pairs = zip((each.arg for each in reversed(node.args)), reversed(node.defaults), strict=False)
        for name, value in pairs:
            if name.endswith("_token") and (token := next(_tokens_in(value), None)):
                yield name, token


def _likely_name(token: str) -> str:
    """<|begin_of_image|> is `image_start_token`."""
    word = re.sub(r"\W", "", token)
    return re.sub(r"^end_of_(.*)", r"\1_end", re.sub(r"^begin_of_(.*)", r"\1_start", word)) + "_token"


class _Mentions(NamedTuple):
    asked_for: list[str]
    named: list[tuple[str, str]]
    tokens: list[str]


@functools.cache
def _mentions(module: str) -> _Mentions:
    """Most families share their base classes' modules, which are long."""
    tree = ast.parse(source := inspect.getsource(sys.modules[module]))
    asked_for = re.findall(r"tokenizer\.(\w+_token)(?:_id)?\b", source)
    return _Mentions(asked_for, list(_named_in(tree)), list(_tokens_in(tree)))


def tokenizer_for(classes: Iterable[type], given: Mapping[str, str]) -> tuple[Any, dict[str, int]]:
    """Also the tokens' ids, by the names under which a configuration may ask for them."""
    modules = dict.fromkeys(each.__module__ for each in classes if not each.__module__.startswith(_GENERAL_MODULES))
    found = list(map(_mentions, modules))
    asked_for = [name for each in found for name in each.asked_for]
    named = {name: f"<|{name}|>" for name in (*_USUAL, *asked_for) if not name.startswith("add_")}
    named |= dict(reversed([pair for each in found for pair in each.named])) | dict(given)
    special = list(dict.fromkeys([*named.values(), *(token for each in found for token in each.tokens)]))
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=character_tokenizer(special),
        extra_special_tokens={name: token for name, token in named.items() if name not in _USUAL},
        **{name: named[name] for name in _USUAL},
    )
    named = {_likely_name(token): token for token in special} | named
    return tokenizer, {name: special.index(token) for name, token in named.items()}
