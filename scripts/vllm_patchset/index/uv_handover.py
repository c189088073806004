"""The merged settings, in the form in which uv takes them."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import tomlkit

from vllm_patchset.index.certificates import authorities_for_uv
from vllm_patchset.index.settings import Network
from vllm_patchset.index.uv_settings import RESOLVED_VARIABLES

_PROXY_VARIABLES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY")


def _configuration(network: Network, prefer_main: bool) -> dict[str, Any]:
    indexes = sorted(network.indexes, key=lambda each: prefer_main and each in network.beside_main)
    return network.for_uv | {
        # uv asks the default index last, and adds the public one if no other is the default.
        "index": [{**each.options, "url": each.url, "default": each is indexes[-1]} for each in indexes],
        "no-index": not indexes,
        "allow-insecure-host": [each.value for each in network.insecure_hosts],
    }


@contextmanager
def handed_over(network: Network, *, prefer_main: bool) -> Iterator[tuple[dict[str, str], list[int]]]:
    """uv's variables, and the open files that they name.

    With `prefer_main`, the indexes beside the main one serve only what the main one cannot.
    The files have no name on the disk and nothing is an argument, so a password is left nowhere and `ps` shows none.
    """
    resolved = (*RESOLVED_VARIABLES, *_PROXY_VARIABLES, "SSL_CERT_FILE", "SSL_CERT_DIR")
    variables = {name: value for name, value in os.environ.items() if name.upper() not in resolved}
    variables |= {f"{scheme.upper()}_PROXY": proxy.value for scheme, proxy in network.proxies.items()}
    variables["NO_PROXY"] = ",".join(network.no_proxy)
    if network.client_certificate:
        variables["SSL_CLIENT_CERT"] = network.client_certificate.value
    if network.beside_main:
        variables["UV_INDEX_STRATEGY"] = (not prefer_main and network.chosen_strategy) or "unsafe-first-match"
    bundle, folders = authorities_for_uv(network)
    if folders:
        variables["SSL_CERT_DIR"] = os.pathsep.join(map(str, folders))
    contents = {"UV_CONFIG_FILE": tomlkit.dumps(_configuration(network, prefer_main)).encode(), "SSL_CERT_FILE": bundle}
    with ExitStack() as stack:
        descriptors = []
        for name, data in contents.items():
            if data:
                file = stack.enter_context(tempfile.TemporaryFile())
                file.write(data)
                file.flush()
                descriptors.append(file.fileno())
                variables[name] = f"/dev/fd/{file.fileno()}"
        yield variables, descriptors
