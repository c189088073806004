"""Sending each request by the proxy, and with the certificates, that its host calls for."""

import contextlib
import ipaddress
from urllib.parse import urlsplit

import httpx2

from vllm_patchset.index.certificates import tls_context
from vllm_patchset.index.settings import Network, Setting
from vllm_patchset.system.errors import BadInput, MachineError
from vllm_patchset.system.redaction import shown_url


def _port(url: httpx2.URL) -> int:
    return url.port or (443 if url.scheme == "https" else 80)


def _is_exempt(url: httpx2.URL, entry: str) -> bool:
    """Whether an entry of NO_PROXY covers the URL. The standard library knows no address ranges; pip and uv do."""
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(url.host) in ipaddress.ip_network(entry, strict=False)
    names = f".{url.host}", f".{url.host}:{_port(url)}"
    return entry == "*" or any(name.endswith(f".{entry.lower().lstrip('.')}") for name in names)


def proxy_for(network: Network, url: httpx2.URL) -> Setting | None:
    return None if any(_is_exempt(url, entry) for entry in network.no_proxy) else network.proxies.get(url.scheme)


def _is_unchecked(url: httpx2.URL, host: Setting) -> bool:
    try:
        named = urlsplit(host.value if "://" in host.value else f"//{host.value}")
        is_same = named.hostname == url.host and named.port in (None, _port(url)) and named.scheme in ("", url.scheme)
    except ValueError:
        raise BadInput(f"{host} is not a host or host:port.") from None
    return is_same or host.value == "*"


class Router(httpx2.BaseTransport):
    """unearth's own transport for a trusted host would go round the proxy and leave out the client certificate."""

    def __init__(self, network: Network) -> None:
        self.network = network
        self.last_proxy: Setting | None = None
        self._transports: dict[tuple[Setting | None, bool, bool], httpx2.HTTPTransport] = {}

    def _open(self, proxy: Setting | None, is_tls: bool, verify: bool) -> httpx2.HTTPTransport:
        context = is_tls and tls_context(self.network, verify=verify)
        proxy_context = tls_context(self.network) if proxy and proxy.value.startswith("https:") else None
        try:
            through = httpx2.Proxy(proxy.value, ssl_context=proxy_context) if proxy else None
            return httpx2.HTTPTransport(verify=context, proxy=through)
        except (ValueError, httpx2.InvalidURL):  # Their messages may quote the password.
            raise BadInput(f"The proxy {proxy} is not an http or https URL.") from None
        except ImportError:
            raise BadInput(f"The proxy {proxy} needs the package socksio. Install it beside this tool.") from None

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        url = request.url
        if self.network.offline:
            raise MachineError(f"{shown_url(str(url))} cannot be fetched, because {self.network.offline} is set.")
        self.last_proxy = proxy_for(self.network, url)
        verify = not any(_is_unchecked(url, host) for host in self.network.insecure_hosts)
        key = self.last_proxy, url.scheme == "https", verify
        if key not in self._transports:
            self._transports[key] = self._open(*key)
        return self._transports[key].handle_request(request)

    def close(self) -> None:
        while self._transports:
            self._transports.popitem()[1].close()
