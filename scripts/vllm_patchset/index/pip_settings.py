"""pip's network settings, found as `pip install` finds them. pip has no interface for that, and may be absent."""

import configparser
import os
import sys
from pathlib import Path

from vllm_patchset.index.settings import FLAT, Setting, Source, ToolSettings, config_folders
from vllm_patchset.system.errors import BadInput
from vllm_patchset.system.files import read_text

_ALIASES = {"pypi-url": "index-url", "default-timeout": "timeout"}
_TRUE, _FALSE = ("y", "yes", "t", "true", "on", "1"), ("n", "no", "f", "false", "off", "0")


def _files() -> list[Path]:
    """Later ones win."""
    chosen = os.environ.get("PIP_CONFIG_FILE")
    if chosen == os.devnull:
        return []
    own, shared = config_folders()
    # A file named by PIP_CONFIG_FILE takes the place of the user's own.
    users = [] if chosen and Path(chosen).exists() else [Path.home() / ".pip/pip.conf", own / "pip/pip.conf"]
    # The user's pip is that of the active environment, which need not be the tool's.
    active = os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX") or sys.base_prefix
    sites = [Path(prefix, "pip.conf") for prefix in (active, sys.prefix)]
    machine = [*(folder / "pip/pip.conf" for folder in shared), Path("/etc/pip.conf")]
    return [*machine, *users, *sites, *([Path(chosen)] if chosen else [])]


def _key(name: str) -> str:
    name = name.lower().replace("_", "-").removeprefix("--")
    return _ALIASES.get(name, name)


def read_options() -> dict[str, Setting]:
    """By long option. A variable beats `[install]` in any file, which beats `[global]` in any file."""
    sections: dict[str, dict[str, Setting]] = {"global": {}, "install": {}}
    for path in (path for path in _files() if os.access(path, os.R_OK) and path.is_file()):
        parser = configparser.RawConfigParser(strict=False)
        try:
            parser.read_string(read_text(path), str(path))
        except configparser.ParsingError as error:  # Its message quotes the line, which may hold a password.
            line = getattr(error, "lineno", None) or error.errors[0][0]
            raise BadInput(
                f"Cannot read pip's configuration: {path}:{line} is not `key = value` below a heading such as [global]."
            ) from None
        for section in filter(parser.has_section, sections):
            sections[section] |= {_key(key): Setting(text, f"{key} in {path}") for key, text in parser.items(section)}
    variables = {_key(name[4:]): Setting(text, name) for name, text in os.environ.items() if name.startswith("PIP_")}
    return {key: each for layer in (*sections.values(), variables) for key, each in layer.items() if each.value}


def pip_settings(options: dict[str, Setting]) -> ToolSettings:
    def listed(key: str) -> list[Setting]:
        return options[key].words() if key in options else []

    switch = options.get("no-index")
    if switch and switch.value.lower() not in (*_TRUE, *_FALSE):
        raise BadInput(f"{switch.origin} is {switch.value!r}; it must be true or false.")
    no_index = switch.origin if switch and switch.value.lower() in _TRUE else None
    return ToolSettings(
        main=Source.at(options["index-url"]) if "index-url" in options and not no_index else None,
        extras=[] if no_index else [Source.at(each) for each in listed("extra-index-url")],
        links=[Source.at(each, FLAT) for each in listed("find-links")],
        no_index=no_index,
        insecure_hosts=listed("trusted-host"),
        client_certificate=options.get("client-cert"),
        proxies=dict.fromkeys(("http", "https"), options["proxy"]) if "proxy" in options else {},
    )
