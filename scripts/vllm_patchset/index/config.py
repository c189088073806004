"""Merging pip's and uv's network settings, and naming those that lose."""

from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

from vllm_patchset.index.netrc_file import check_netrc
from vllm_patchset.index.pip_settings import pip_settings, read_options
from vllm_patchset.index.settings import Network, Setting, Source, ToolSettings, variable
from vllm_patchset.index.uv_files import UvFiles, is_on
from vllm_patchset.index.uv_settings import explicit_indexes, proxy_index, uv_settings
from vllm_patchset.system.errors import BadInput
from vllm_patchset.system.progress import note
from vllm_patchset.system.redaction import keep_url_secret, shown_url


def _unused(what: object, why: str) -> None:
    note(f"warning: {what} is not used: {why}.")


def _named_main(url: str | None, pip: ToolSettings, uv: ToolSettings) -> Source | None:
    """The option beats variables, which beat files. Of two alike, pip's wins."""
    named = sorted(filter(None, (pip.main, uv.main)), key=lambda each: not each.origin.startswith(("PIP_", "UV_")))
    if url:
        named = [Source.at(Setting(url, "--index-url"))]
    if not named:
        return None
    if not named[0].is_at(named[-1]):
        _unused(named[-1], f"{named[0].origin} names the main index")
    # uv's entry for the same index may bring credentials with its name.
    return next((each for each in (uv.main, *uv.extras) if each and each.is_at(named[0])), named[0])


def _public_index() -> Source:
    from unearth import PackageFinder  # Imported here, because it is slow to import.

    return Source(PackageFinder().sources[0]["url"].rstrip("/"), "the default of pip and uv", is_public=True)


def _marked(source: Source) -> Source:
    """The public index and PyTorch's are known. A mirror of one cannot be told from a private index."""
    host, public = (urlsplit(shown_url(each.url)).hostname or "" for each in (source, _public_index()))
    return replace(source, is_public=f".{host}".endswith((f".{public}", ".pytorch.org")))


def _beside_main(main: Source | None, pip: ToolSettings, uv: ToolSettings) -> list[Source]:
    distinct: list[Source] = []
    for source in (*pip.links, *uv.links, *pip.extras):
        if not any(each and source.is_at(each) for each in (main, *uv.extras, *distinct)):
            distinct.append(source)
    return distinct


def _exists(source: Source) -> bool:
    return not source.path or source.path.is_dir() or (source.path.is_file() and source.path.suffix == ".html")


def _absolute(file: Setting) -> Setting:
    return replace(file, value=str(Path(file.value).expanduser().absolute()))


def _authorities(cert: Setting | None) -> list[Setting]:
    found = [_absolute(cert)] if cert else []
    files = filter(None, (variable("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"), variable("SSL_CERT_FILE")))
    folders = setting.words(":") if (setting := variable("SSL_CERT_DIR")) else []
    for each in map(_absolute, (*files, *folders)):
        if Path(each.value).exists():
            found.append(each)
        else:  # Many programs share these variables, so a stale one is no error of this run.
            _unused(each, "it does not exist")
    return found


def _one_of(first: Setting | None, second: Setting | None) -> Setting | None:
    if first and second and first.value != second.value:
        _unused(second.origin, f"{first.origin} takes its place")
    return first or second


def _proxies(pip: ToolSettings, uv: ToolSettings) -> dict[str, Setting]:
    proxies = {}
    for scheme in ("http", "https"):
        usual = variable(f"{scheme}_proxy", f"{scheme.upper()}_PROXY", "all_proxy", "ALL_PROXY")
        if proxy := _one_of(pip.proxies.get(scheme), uv.proxies.get(scheme)) or usual:
            proxies[scheme] = proxy if "://" in proxy.value else replace(proxy, value=f"http://{proxy.value}")
            keep_url_secret(proxies[scheme].value)
    return proxies


def _no_proxy(pip: ToolSettings, files: UvFiles) -> list[str]:
    if pip.proxies:  # pip sends everything through a proxy of its own.
        return []
    usual = setting.words(",") if (setting := variable("no_proxy", "NO_PROXY")) else []
    return [each.value for each in (*usual, *(each for each, _ in files.lists("no-proxy")))]


def resolve(url: str | None, folder: Path | None) -> Network:
    """The user's settings, with `url` as the main index if it is given. Connects to nothing."""
    options, files = read_options(), UvFiles.find(folder)
    pip, uv = pip_settings(options), uv_settings(files)
    main, no_index = _named_main(url, pip, uv), pip.no_index or uv.no_index
    if main and no_index:
        _unused(no_index, f"{main.origin} names an index")
    if mirror := proxy_index(files):
        if not (main or no_index):
            raise BadInput(f"{mirror} is not supported. Name that index with --index-url or UV_DEFAULT_INDEX.")
        _unused(mirror, "it is not supported")
    for source in explicit_indexes(files):
        if not (main and main.is_at(source)):
            _unused(source, "it is explicit, and `[tool.uv.sources]` is not read")
    check_netrc()
    before_main = [each for each in uv.extras if each is not main]
    others = _beside_main(main, pip, uv)
    if before_main or others:
        main, before_main, others = main and _marked(main), list(map(_marked, before_main)), list(map(_marked, others))
    beside_main = list(filter(_exists, others))
    strategy = variable("UV_INDEX_STRATEGY") or next((each for each, _ in files.texts("index-strategy")), None)
    chosen_strategy = strategy.value if strategy and strategy.value != "first-index" else None
    client_certificate = _one_of(pip.client_certificate, uv.client_certificate)
    keyring = options.get("keyring-provider")
    # uv can only run keyring as a program.
    from_pip = {"keyring-provider": "subprocess"} if keyring and keyring.value in ("import", "subprocess") else {}
    return Network(
        main=main or (None if no_index else _public_index()),
        before_main=before_main,
        beside_main=beside_main,
        missing=[each for each in others if each not in beside_main],
        chosen_strategy=chosen_strategy,
        stops_at_first=not (beside_main or chosen_strategy),
        no_index=None if main else no_index,
        offline="UV_OFFLINE" if is_on("UV_OFFLINE") else files.switch("offline"),
        authorities=_authorities(options.get("cert")),
        client_certificate=client_certificate and _absolute(client_certificate),
        insecure_hosts=pip.insecure_hosts + uv.insecure_hosts,
        proxies=_proxies(pip, uv),
        no_proxy=_no_proxy(pip, files),
        timeout=variable("VLLM_PATCHSET_TIMEOUT") or options.get("timeout"),
        for_uv=from_pip | files.rest(),
    )
