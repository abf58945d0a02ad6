"""Common Crawl's layout: the index of crawls, and each crawl's list of files."""

import json
import re
from contextlib import suppress

from elmod_assets.crawl.locations import Opener, required
from elmod_assets.errors import BadFile, ElmodError, NotFound
from elmod_assets.recipe.curation import Crawl
from elmod_assets.recipe.fields import NAME_PATTERN

ARC_CRAWLS = ("CC-MAIN-2008-2009", "CC-MAIN-2009-2010", "CC-MAIN-2012")
ARC_REASON = "is stored as ARC, the format before WARC, which ELMOD does not read"


def listed_crawls(settings: Crawl, opener: Opener) -> list[str]:
    """Returns the ids of the index's crawls, oldest first, up to `settings.last`."""
    with required(settings.index_url, "crawl.index_url"), opener.open_text(settings.index_url) as text:
        try:
            names = [entry["id"] for entry in reversed(json.load(text))]
            valid = [name for name in names if re.fullmatch(NAME_PATTERN, name)]
        except ValueError, TypeError, KeyError:
            raise BadFile("is not a list of crawls like collinfo.json") from None
    return [name for name in valid if not settings.last or name <= settings.last]


def _paths_url(crawl: str, settings: Crawl, kind: str = "warc") -> str:
    return f"{settings.data_url.rstrip('/')}/crawl-data/{crawl}/{kind}.paths.gz"


def is_published(crawl: str, settings: Crawl, opener: Opener) -> bool:
    """Returns whether the crawl's files are there. It can be in the index days before they are."""
    url = _paths_url(crawl, settings)
    try:
        with opener.open(url) as stream:
            return bool(stream.read(1))
    except NotFound:
        return False
    except BadFile as error:
        raise ElmodError(
            f"{url} {error}, so it is unknown whether {crawl} is published; try later."
        ) from None


def warc_files(crawl: str, settings: Crawl, opener: Opener) -> dict[str, str]:
    """Returns a mapping from each WARC file's path in the crawl to its location."""
    if crawl in ARC_CRAWLS:
        raise ElmodError(f"{crawl} {ARC_REASON}; choose a crawl from 2013 or later.")
    url = _paths_url(crawl, settings)
    try:
        with opener.open_text(url) as text:
            paths = text.read().split()
    except BadFile as error:
        raise ElmodError(
            f"The file list of {crawl}, {url}, {error}; check the crawl's id and crawl.data_url, "
            "or try later if the crawl is new."
        ) from None
    return _located(paths, url, settings)


def robots_files(crawl: str, settings: Crawl, opener: Opener) -> dict[str, str]:
    """Like `warc_files`, for the answers to requests for robots.txt. Early crawls have none."""
    url = _paths_url(crawl, settings, "robotstxt")
    with required(url, "lists.robots.published"), suppress(NotFound), opener.open_text(url) as text:
        return _located(text.read().split(), url, settings)
    return {}


def _located(paths: list[str], url: str, settings: Crawl) -> dict[str, str]:
    """Returns a mapping from each path in the file list at `url` to its location."""
    if not paths or any(".." in path.split("/") for path in paths):
        raise ElmodError(f"{url} is not a list of the crawl's files; check crawl.data_url.")
    return {path: f"{settings.data_url.rstrip('/')}/{path}" for path in paths}


def expand(names: list[str], settings: Crawl, opener: Opener) -> list[str]:
    """Replaces `latest` and `all` by crawl ids."""
    crawls: list[str] = []
    for name in names:
        if name not in ("latest", "all"):
            crawls.append(name)
            continue
        listed = [crawl for crawl in listed_crawls(settings, opener) if crawl not in ARC_CRAWLS]
        while listed and not is_published(listed[-1], settings, opener):
            listed.pop()
        if not listed:
            limit = f" up to crawl.last, {settings.last}," if settings.last else ""
            raise ElmodError(
                f"No crawl of {settings.index_url}{limit} has its files at {settings.data_url} yet."
            )
        crawls += listed if name == "all" else listed[-1:]
    return crawls
