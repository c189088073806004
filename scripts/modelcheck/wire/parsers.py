"""Parsing data files with the libraries that vLLM uses."""

import importlib
import json
import re
import tomllib
from collections.abc import Callable
from pathlib import Path
from xml.etree import ElementTree


def _yaml(text: str) -> object:
    yaml = importlib.import_module("yaml")
    return list(yaml.compose_all(text, yaml.SafeLoader))  # Building the values could need the reader's own tags.


def _template(text: str) -> object:
    """transformers renders chat templates with loop controls, and with a block of its own that marks the answer."""
    plain = re.sub(r"(\{%[-+]?\s*(?:end)?)generation\b", r"\1with", text)
    return importlib.import_module("jinja2").Environment(extensions=["jinja2.ext.loopcontrols"]).parse(plain)


PARSERS: dict[str, Callable[[str], object]] = {
    ".json": json.loads,
    ".jsonl": lambda text: [json.loads(line) for line in text.split("\n") if line.strip()],
    ".toml": tomllib.loads,
    ".xml": ElementTree.fromstring,
    ".yaml": _yaml,
    ".yml": _yaml,
    ".jinja": _template,
    ".j2": _template,
}


def parse_error(file: Path) -> str | None:
    """Empty if it parses, and None if this environment has no parser for it."""
    try:
        PARSERS[file.suffix](file.read_text(encoding="utf-8"))
    except ModuleNotFoundError:
        return None
    except Exception as error:
        line = getattr(error, "lineno", None)
        text = " ".join(f"{type(error).__name__}: {error}".split())
        return f"{text} (line {line})" if line and "line" not in text else text
    return ""
