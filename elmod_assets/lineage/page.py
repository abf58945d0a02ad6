"""A document's page as the extractor sees it: which blocks are kept, and which are left out."""

from typing import Any

import polars as pl

from elmod_assets.crawl.html import Extractor
from elmod_assets.crawl.locations import Opener
from elmod_assets.crawl.reading import has_pages
from elmod_assets.crawl.saved_pages import read_page_at
from elmod_assets.crawl.urls import canonical
from elmod_assets.curate.masking.stage import masker_of
from elmod_assets.curate.screening import TAKEDOWN_COPY
from elmod_assets.errors import BadFile, ElmodError
from elmod_assets.lineage.withholding import as_spans, taken_spans
from elmod_assets.store.stage import Catalog
from elmod_assets.text.normalize import normalized
from elmod_assets.text.spans import apply

Row = dict[str, Any]


def _masked(catalog: Catalog, source: str, texts: list[str]) -> list[str]:
    """Masks a page's blocks as one text, since a label such as "Telefon:" may be a block of its own."""
    texts = pl.DataFrame({"text": texts}).select(normalized(pl.col("text")))["text"].to_list()
    whole = pl.Series(["\n".join(texts)])
    spans = as_spans(masker_of(catalog, source).spans(whole)[0]) + taken_spans(catalog, source, whole)[0]
    masked = []
    offset = 0
    for text in texts:
        within = [
            (max(0, start - offset), end - offset, rule)
            for start, end, rule in spans
            if offset < end and start < offset + len(text)
        ]
        masked.append(apply(text, within))
        offset += len(text) + 1
    return masked


def blocks_of(catalog: Catalog, history: Row) -> list[Row]:
    """Returns the masked blocks of the page that a row of `explain` describes.

    The page is read from its input file again, and nothing of it is stored.
    """
    location = history["location"]
    profile = catalog.profile(history["crawl"])
    if history["taken_down"] or any(rule == TAKEDOWN_COPY for _, rule in history["pieces"]):
        raise ElmodError("This text was taken down, so it is not shown.")
    if not profile.extract.trim_boilerplate:
        raise ElmodError("Without extract.trim_boilerplate, a page is not split into blocks.")
    if not has_pages(location, profile.language.code is None):
        raise ElmodError(f"{location} holds text, and no pages.")
    try:
        record = read_page_at(location, history["offset"], Opener(catalog.recipe.download), profile.extract)
    except BadFile as error:
        raise ElmodError(f"The page is read from its input again, but {location} {error}.") from None
    if canonical(record.url or "") != canonical(history["url"] or ""):
        raise ElmodError(f"{location} has changed since it was read; use `elmod run` first.")
    blocks = Extractor(profile.extract, profile.language).blocks(record) if record.html else []
    if not blocks:
        raise ElmodError("This record has no HTML that could be split into blocks.")
    texts = _masked(catalog, history["crawl"], [block.text for block in blocks])
    return [block._replace(text=text)._asdict() for block, text in zip(blocks, texts, strict=True)]
