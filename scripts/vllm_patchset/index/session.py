"""Talking to a package index that may be busy, slow, or behind a password, a proxy or a private authority."""

import re
import ssl
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import httpx2
from unearth.auth import MultiDomainBasicAuth, get_keyring_provider
from unearth.collector import LinkCollectError
from unearth.fetchers import PyPIClient

from vllm_patchset.index.certificates import rejected_advice, untrusted_advice
from vllm_patchset.index.settings import Network, Source
from vllm_patchset.index.transport import Router
from vllm_patchset.system.errors import MachineError
from vllm_patchset.system.progress import note
from vllm_patchset.system.redaction import redact, shown_url

Result = TypeVar("Result")

PAUSES = (0.5, 1.0, 2.0)
"""The seconds before each further try, unless the index asks for more."""
_LONGEST_PAUSE = 30
_EXTRA_CONNECT_SECONDS = 15
"""pip's default. A firewall that drops an extra index's packets must not hold a run for minutes."""
_TEMPORARY_STATUSES = (408, 429, 500, 502, 503, 504)
_TEMPORARY_ERRORS = (httpx2.TimeoutException, httpx2.NetworkError, httpx2.RemoteProtocolError)


class Refused(MachineError):
    """The index answered with an error's `status`."""

    def __init__(self, message: str, answer: httpx2.Response) -> None:
        super().__init__(message)
        self.status = answer.status_code
        self.had_password = "Authorization" in answer.request.headers


class Unreachable(MachineError):
    """No connection to the index could be made."""


@dataclass(frozen=True)
class _Failure:
    what: str
    advice: str
    is_temporary: bool = False
    kind: type[MachineError] = MachineError


def _refusal(answer: httpx2.Response, source: Source) -> _Failure:
    phrase = httpx2.codes.get_reason_phrase(answer.status_code)  # The server's own might repeat the password.
    what = f"answered {answer.status_code} {phrase} for {shown_url(str(answer.url))}"
    if answer.status_code in _TEMPORARY_STATUSES:
        return _Failure(what, "Try again later.", is_temporary=True)
    if answer.status_code == 407:
        return _Failure(what, "The proxy needs a user name and password that it accepts. Put them in its URL.")
    if answer.status_code in (401, 403):
        named = f", in {' and '.join(names)}," if (names := source.credential_variables) else ""
        places = f"Put them in the index's URL{named} or in ~/.netrc; what `uv auth login` stores is not read."
        return _Failure(what, f"It needs a user name and password that it accepts. {places}")
    return _Failure(what, "Check the index's URL, or pass --index-url.")


def _breakdown(error: Exception, network: Network, timeout: float) -> _Failure:
    cause: BaseException | None = error
    while cause and not isinstance(cause, ssl.SSLError):
        cause = cause.__cause__ or cause.__context__
    if isinstance(cause, ssl.SSLCertVerificationError):
        return _Failure(f"showed a certificate that is not trusted: {cause.verify_message}", untrusted_advice(network))
    if cause and re.search(r"ALERT_(\w*CERTIFICATE|UNKNOWN_CA|HANDSHAKE_FAILURE)", str(cause)):
        return _Failure(f"refused the connection: {cause}", rejected_advice(network))
    advice = "Check the network and that setting, or pass --index-url."
    if not cause and isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout):
        return _Failure(f"cannot be reached: {error}", advice, is_temporary=True, kind=Unreachable)
    if isinstance(error, httpx2.TimeoutException):
        return _Failure(f"sent nothing for {timeout:g} s", "Try again later, or raise VLLM_PATCHSET_TIMEOUT.", True)
    if isinstance(error, httpx2.InvalidURL):  # Its message may quote a part of the password.
        return _Failure("is not a valid URL", "Percent-encode any / ? # or @ in its password.")
    if isinstance(error, LinkCollectError):  # Its message quotes the URL to which the index may have redirected.
        return _Failure("sent something else than a page of links", "Check the index's URL, or pass --index-url.")
    if isinstance(error, httpx2.ProxyError):
        return _Failure(f"was refused: {error}", "Check the proxy's URL and password, and NO_PROXY.", kind=Unreachable)
    return _Failure(f"failed: {error}", advice, isinstance(error, _TEMPORARY_ERRORS))


def _authentication(network: Network, source: Source) -> MultiDomainBasicAuth:
    urls = [each.url_with_credentials() for each in (source, *network.indexes) if not each.path]
    if any(re.match(r"\w+://[^/:]+@", url) for url in urls) and not get_keyring_provider():
        # A user name alone is then a token, which pip and uv send and unearth does not.
        urls = [re.sub(r"^(\w+://[^/:]+)@", r"\1:@", url) for url in urls]
    return MultiDomainBasicAuth(prompting=False, index_urls=urls)


def ask(network: Network, source: Source, timeout: float, request: Callable[[PyPIClient], Result]) -> Result:
    """`request(client)`, tried again after a failure that may pass."""
    pauses = list(PAUSES)
    connect = min(timeout, _EXTRA_CONNECT_SECONDS) if source in network.beside_main else timeout
    limits = httpx2.Timeout(timeout, connect=connect)
    while True:
        answers: list[httpx2.Response] = []  # unearth's errors do not carry the response.
        hooks, router = {"response": [answers.append]}, Router(network)
        try:
            with PyPIClient(timeout=limits, follow_redirects=True, transport=router, event_hooks=hooks) as client:
                client.auth = _authentication(network, source)
                return request(client)
        except (httpx2.HTTPError, httpx2.InvalidURL, LinkCollectError, ssl.SSLError) as error:
            refusal = answers[-1] if answers and answers[-1].is_error else None
            failure = _refusal(refusal, source) if refusal else _breakdown(error, network, timeout)
        through = f", through the proxy {router.last_proxy}," if router.last_proxy else ""
        problem = f"The package index {source}{through} {redact(failure.what)}"
        if not (failure.is_temporary and pauses):
            tries = f" ({len(PAUSES) + 1} tries)" if failure.is_temporary else ""
            message = f"{problem}{tries}.\n{failure.advice}"
            raise Refused(message, refusal) if refusal else failure.kind(message)
        asked = refusal.headers.get("Retry-After", "") if refusal else ""
        pause = max(pauses.pop(0), min(int(asked), _LONGEST_PAUSE) if asked.isdecimal() else 0)
        note(f"{problem}; trying again in {pause:g} s")
        time.sleep(pause)
