"""Finding documents by their site, or by a phrase of their masked text."""

import re
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from elmod_assets.crawl.extract import EXTRACTED
from elmod_assets.crawl.urls import covering, host_and_path
from elmod_assets.curate.masking.stage import masker_of
from elmod_assets.errors import BadRequest
from elmod_assets.lineage.withholding import without_taken
from elmod_assets.store.shard import Shard
from elmod_assets.store.stage import Catalog, Stage
from elmod_assets.text.normalize import normalized
from elmod_assets.tokens.sources import DERIVED

Row = dict[str, Any]
MAX_PHRASE = 2000  # characters
# A scan's position is one number: the shard's place times this, plus the rows of it that are behind.
SHARD_STRIDE = 10**9
_AROUND = 80  # characters of an excerpt on either side of the phrase
_QUOTED = re.compile(r"""["'„“”«»‚‘’](.*\S.*)["'“”«»‘’]""", re.DOTALL)
# A placeholder such as <EMAIL>, or what is left of one at either end of a phrase.
_PLACEHOLDER = re.compile(r"<[\w -]{1,40}>|^[\w -]{0,40}>|<[\w -]{0,40}$", re.ASCII)
_TRACKING = re.compile(
    r"(?i)(utm_\w*|(fb|g|d|ms|tw|tt|y)cl(k?id)|[gw]braid|gad_source|igshid|mc_[ce]id|(pk|mtm)_\w+|_ga|_gl)(=|$)"
)


@dataclass
class Found:
    rows: list[Row] = field(default_factory=list)
    resume: int | None = None  # where to go on, if it stopped before the last shard


def scan(
    shards: list[tuple[str, Shard]],
    look: Callable[[str, Shard], list[Row]],
    start: int,
    limit: int,
    seconds: float | None,
) -> Found:
    """Collects up to `limit` rows that `look` finds in the shards, and gives up after `seconds`.

    `start` is 0, or the `resume` of the scan before.
    """
    first, skip = divmod(start, SHARD_STRIDE)
    began = time.monotonic()
    found: list[Row] = []
    for place in range(first, len(shards)):
        if place > first and seconds and time.monotonic() - began > seconds:
            return Found(found, place * SHARD_STRIDE)
        rows = look(*shards[place])[skip:]
        room = limit - len(found)
        found += rows[:room]
        if len(rows) > room:
            return Found(found, place * SHARD_STRIDE + skip + room)
        skip = 0
    return Found(found)


def shards_of(catalog: Catalog, sources: list[str], *stages: Stage) -> list[tuple[str, Shard]]:
    """Returns the shards that the stages have built for the sources, each after the name of its source."""
    manifests = ((source, catalog.find(stage, source)) for stage in stages for source in sources)
    return [(source, shard) for source, manifest in manifests if manifest for shard in manifest.shards()]


def without_tracking(url: str) -> str:
    """Leaves out the parameters that a newsletter, an advert or a social network adds to a link."""
    address, _, query = url.partition("#")[0].partition("?")
    kept = [parameter for parameter in query.split("&") if parameter and not _TRACKING.match(parameter)]
    return f"{address}?{'&'.join(kept)}" if kept else address


def by_site(
    catalog: Catalog, site: str, start: int = 0, limit: int = 100, seconds: float | None = None
) -> Found:
    """Finds the documents of a domain with its subdomains, or those under a path of it."""
    host, path = host_and_path(without_tracking(site))

    def look(source: str, shard: Shard) -> list[Row]:
        # A quick first test. It would miss the Unicode spelling of a Punycode name, so that skips it.
        may_match = pl.col("url").str.contains(f"(?i){re.escape(host)}") | ("xn--" in host)
        rows = shard.read("doc_id", "url").drop_nulls().filter(may_match).iter_rows()
        return [{"doc_id": doc_id} for doc_id, url in rows if host + path in covering(url)]

    return scan(shards_of(catalog, catalog.sources, EXTRACTED), look, start, limit, seconds)


def _pattern(phrase: str) -> str:
    """Returns a regular expression for the phrase in any case, and with any white space between words."""
    return "(?i)" + r"\s+".join(map(pl.escape_regex, phrase.split()))


def _excerpts(texts: pl.Series, phrase: str) -> Iterator[str | None]:
    """Yields for each text the phrase with what stands around it, or None if the text lacks the phrase."""
    starts = texts.str.extract(f"(?s)^(.*?){_pattern(phrase)}").str.len_chars()
    for text, start in zip(texts, starts, strict=True):
        if start is None:
            yield None
        else:
            yield " ".join(text[max(0, start - _AROUND) : start + len(phrase) + _AROUND].split())


def by_text(
    catalog: Catalog, phrase: str, start: int = 0, limit: int = 100, seconds: float | None = None
) -> Found:
    """Finds the documents that hold a phrase, in any case and wrapping. Quotes around it are ignored.

    Dropped and derived documents are searched too. What is masked cannot be found.
    """
    if in_quotes := _QUOTED.fullmatch(phrase.strip()):
        phrase = in_quotes[1]
    # Spelt as stored text is: a pasted one may have soft hyphens, or an umlaut in two code points.
    phrase = pl.select(normalized(pl.lit(phrase.encode("utf-8", "replace").decode()))).item()
    if not phrase.strip() or len(phrase) > MAX_PHRASE:
        raise BadRequest(f"A phrase must have between 1 and {MAX_PHRASE:,} characters.")
    # Stored text has no placeholders yet, so the longest stretch between them picks the candidates.
    stretch = max(_PLACEHOLDER.split(" ".join(phrase.split())), key=len)

    def look(source: str, shard: Shard) -> list[Row]:
        rows = []
        for batch in shard.batches("doc_id", "text"):
            candidates = batch.filter(pl.col("text").str.contains(_pattern(stretch)))
            if candidates.is_empty():
                continue
            masked = masker_of(catalog, source).masked(without_taken(catalog, source, candidates["text"]))
            for doc_id, excerpt in zip(candidates["doc_id"], _excerpts(masked, phrase), strict=True):
                if excerpt:
                    rows.append({"doc_id": doc_id, "excerpt": excerpt})
        return rows

    return scan(shards_of(catalog, catalog.sources, EXTRACTED, *DERIVED), look, start, limit, seconds)
