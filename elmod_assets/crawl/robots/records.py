"""Reading what each host's robots.txt said, and when, from WARC files and tables."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple
from urllib.parse import urljoin, urlsplit

import polars as pl
from fastwarc.warc import WarcRecord, WarcRecordType

from elmod_assets.crawl import responses
from elmod_assets.crawl.locations import Opener
from elmod_assets.crawl.tables import column, encodable, is_table, read_rows
from elmod_assets.crawl.warc import records_in
from elmod_assets.errors import BadFile

SCHEMA = pl.Schema({"host": pl.String, "time": pl.Int64, "rules": pl.String})
UNDATED = 1 << 62  # later than any date
_MAX_BYTES = 512 << 10  # RFC 9309 asks that 500 KiB are read
_MAX_REDIRECTS = 5
_NO_FILE = (404, 410)
_VERSION = re.compile(r"(?i)^(user-agent\s*:\s*[\w-]+)/[\d.]+$")  # Protego does not take CCBot/2.0 for CCBot


class Robots(NamedTuple):
    host: str
    time: int  # in seconds
    rules: str  # empty if everything is allowed


class _Response(NamedTuple):
    time: int
    rules: str | None  # None if it says nothing, as a server's error does
    redirect: str | None = None


def host_in(url: str) -> str | None:
    """Returns the host of a URL or a bare name, in lower-case ASCII. `www.` is part of it."""
    with suppress(ValueError):
        host = (urlsplit(url.strip() if "://" in url else f"//{url.strip()}").hostname or "").rstrip(".")
        return (host if host.isascii() else host.encode("idna").decode()) or None
    return None


def _rules_in(text: str) -> str:
    """Returns a robots.txt's rules, or "" if it bars nothing.

    It leaves out comments, which can name people, and sitemaps, which make most files unique.
    """
    lines = (line.partition("#")[0].strip() for line in re.split(r"[\r\n]+", text.lstrip("\ufeff")))
    rules = [_VERSION.sub(r"\1", line) for line in lines if re.match(r"(?i)user|allow|dis|crawl", line)]
    return "\n".join(rules) if any(line[:3].lower() == "dis" for line in rules) else ""


def _seconds(date: str) -> int:
    moment = datetime.fromisoformat(date.strip())
    return max(0, int(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()))


def _response(warc: WarcRecord, url: str) -> _Response:
    time = _seconds(warc.headers.get("WARC-Date") or "")
    status, http = responses.final_head(warc)
    if status == 200:
        body = responses.decoded(warc.reader.read(_MAX_BYTES), responses.codings(http), _MAX_BYTES)
        codec = "utf-16" if body.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8"
        return _Response(time, _rules_in(body[:_MAX_BYTES].decode(codec, "replace")))
    if status and 300 <= status < 400 and (target := http.get("Location")):
        return _Response(time, None, urljoin(url, target.strip()))
    return _Response(time, "" if status in _NO_FILE else None)


def _in_warc(location: str, opener: Opener) -> Iterator[Robots]:
    """Yields the robots.txt of each host. It follows a redirect whose target is in the same file."""
    by_url: dict[str, _Response] = {}
    asked: list[tuple[str, _Response]] = []
    with opener.open(location) as file:
        for warc, _ in records_in(file):
            url = (warc.headers.get("WARC-Target-URI") or "").strip("<>")
            if warc.record_type == WarcRecordType.response and warc.is_http:
                with suppress(OSError, ValueError):  # a damaged body, date or URL
                    by_url[url] = _response(warc, url)
                    if urlsplit(url).path == "/robots.txt" and (host := host_in(url)):
                        asked.append((host, by_url[url]))
    for host, first in asked:
        last = first
        for _ in range(_MAX_REDIRECTS):
            last = by_url.get(last.redirect or "", last)
        if last.rules is not None:
            yield Robots(host, first.time, last.rules)


def _in_table(location: str, opener: Opener) -> Iterator[Robots]:
    for number, row in read_rows(location, opener):
        place = row.get("host") or row.get("domain") or column(row, "url", number)
        if not (host := host_in(str(place or ""))):
            raise BadFile(f"has no host in the url of row {number}")
        try:
            time = _seconds(str(row["date"])) if row.get("date") else UNDATED
        except ValueError:
            raise BadFile(f"has a date in row {number} that is not like 2025-03-31") from None
        # People type a line break in a cell as a backslash and an n.
        text = str(column(row, "text", number) or "").replace("\\n", "\n")
        yield Robots(host, time, _rules_in(encodable(text)))


def read_robots(location: str, opener: Opener) -> pl.DataFrame:
    """Returns a row for each record that says what its host allows."""
    if location.lower().endswith("robots.txt"):
        raise BadFile("does not say which site it is for; give a table with the columns `url` and `text`")
    read = _in_table if is_table(location) else _in_warc
    return pl.DataFrame(list(read(location, opener)), SCHEMA, orient="row")
