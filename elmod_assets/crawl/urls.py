"""One spelling for the many ways of writing an address."""

import re
from contextlib import suppress
from urllib.parse import unquote

import polars as pl

from elmod_assets.crawl.url_masking import masked_url
from elmod_assets.errors import ElmodError
from elmod_assets.text.spans import PLACEHOLDER, PLACEHOLDERS

_PARTS = re.compile(
    r"(?:[a-z][a-z0-9+.-]*://)?(?:[^/?#@]*@)?(?:www\d?\.|\*?\.)?([^/?#]*?)\.?(?::\d*)?([/?][^#]*)?(?:#.*)?",
    re.DOTALL,
)
HOST = r"(?i)^\w+://(?:[^/?#]*@)?(?:www\d?\.)?([^/?#:]+)"  # Polars and DuckDB read it
_BOUNDARY = re.compile(r"[/?&.]")
_MAX_PARTS = 32


def host_and_path(url: str) -> tuple[str, str]:
    """Returns both in lower case and masked, without scheme, `www.`, port, fragment or last slash."""
    return _split(masked_url(url.strip()))


def _split(url: str) -> tuple[str, str]:
    parts = _PARTS.fullmatch(url.lower())
    assert parts, "the pattern matches any text"
    host, path = parts[1], parts[2] or ""
    if not host.isascii():
        with suppress(UnicodeError):
            host = host.encode("idna").decode()
    return host, unquote(path).lower().rstrip("/")


def canonical(url: str) -> str:
    return "".join(host_and_path(url))


def check_findable(url: str) -> None:
    """Refuses a URL that was copied with a placeholder of `masking.own`: it is stored without one."""
    for placeholder in PLACEHOLDER.findall(unquote(url)):
        if placeholder not in PLACEHOLDERS.values():
            raise ElmodError(
                f"{placeholder} hides a part of {url}; give the whole URL, or the page's doc_id."
            )


def covering(url: str) -> list[str]:
    """Returns every list entry that would cover the URL: its domains, and its beginnings to a separator."""
    host, path = host_and_path(url)
    labels = host.split(".")[-_MAX_PARTS:]
    domains = [".".join(labels[first:]) for first in range(len(labels))]
    ends = [found.start() for found in _BOUNDARY.finditer(path, 1)][:_MAX_PARTS]
    beginnings = [path[:end] for end in (*ends, len(path)) if end]
    return domains + [domain + beginning for domain in domains[:-1] for beginning in beginnings]


def host_of(urls: pl.Expr) -> pl.Expr:
    return urls.str.extract(HOST).str.to_lowercase()
