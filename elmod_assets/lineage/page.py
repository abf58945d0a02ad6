"""A document's page as the extractor sees it: which blocks are kept, and which are left out."""

from itertools import accumulate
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
from elmod_assets.lineage.withholding import taken_spans
from elmod_assets.store.stage import Catalog
from elmod_assets.text.normalize import normalized
from elmod_assets.text.spans import apply

Row = dict[str, Any]


def _masked(catalog: Catalog, source: str, texts: list[str]) -> list[str]:
    """As one text, since a label such as "Telefon:" may be a block of its own."""
    texts = pl.DataFrame({"text": texts}).select(normalized(pl.col("text")))["text"].to_list()
    whole = pl.Series(["\n".join(texts)])
    spans = masker_of(catalog, source).spans(whole)[0].to_list()
    spans += [{"start": a, "end": b, "rule": rule} for a, b, rule in taken_spans(catalog, source, whole)[0]]
    starts = accumulate((len(text) + 1 for text in texts), initial=0)
    return [
        apply(
            text,
            [
                (max(0, s["start"] - at), s["end"] - at, s["rule"])
                for s in spans
                if at < s["end"] and s["start"] < at + len(text)
            ],
        )
        for text, at in zip(texts, starts, strict=False)
    ]


def blocks_of(catalog: Catalog, history: Row) -> list[Row]:
    """For a row of `explain`. The page is read from its input file again, and nothing of it is stored."""
    location, profile = history["location"], catalog.profile(history["crawl"])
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
    if not (blocks := Extractor(profile.extract, profile.language).blocks(record) if record.html else []):
        raise ElmodError("This record has no HTML that could be split into blocks.")
    texts = _masked(catalog, history["crawl"], [block.text for block in blocks])
    return [block._replace(text=text)._asdict() for block, text in zip(blocks, texts, strict=True)]
