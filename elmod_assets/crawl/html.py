"""From a page's bytes to its main text."""

import re

import numpy as np
from resiliparse.extract.html2text import extract_plain_text
from resiliparse.parse.html import HTMLTree

from elmod_assets.crawl import optout, prescan
from elmod_assets.crawl.page.blocks import Block, all_blocks, main_text
from elmod_assets.crawl.page.encoding import to_utf8
from elmod_assets.crawl.page.layout import read_layout
from elmod_assets.crawl.page.model import load_model
from elmod_assets.crawl.page.tidy import Tidied, tidy
from elmod_assets.crawl.record import Record
from elmod_assets.recipe.curation import Extract
from elmod_assets.recipe.language import Language

# The parser goes through all the options of a list for each new one, and main content has none of them.
_OPTION = re.compile(rb"<option\b[^<>]*>", re.IGNORECASE)


class Extractor:
    def __init__(self, settings: Extract, language: Language) -> None:
        self._settings = settings
        self._markers = prescan.pack(language.markers)
        self._min_markers = min(settings.min_markers, len(language.markers))

    def extract(self, record: Record) -> Record:
        """Replaces the record's HTML by its text, or drops it."""
        page = record.html or b""
        # Without its zero bytes, UTF-16 shows the same words as the other encodings.
        narrow = np.frombuffer(page.replace(b"\0", b""), np.uint8)
        markers = prescan.count_markers(narrow, self._markers, self._min_markers)
        if markers < self._min_markers:
            record.stage = "language"
            return record.drop("few_marker_words", markers, self._min_markers)
        page = to_utf8(page, record.charset)
        tidied = tidy(page)
        if excess := self._excess(tidied):
            return record.drop(*excess)
        if self._settings.trim_boilerplate:
            tree = HTMLTree.parse_from_bytes(tidied.html)
            text = main_text(read_layout(tree, tidied.has_formulas), load_model(self._settings.model))
        else:
            tree = HTMLTree.parse_from_bytes(_OPTION.sub(b"", page))
            text = extract_plain_text(tree, main_content=True)
        if tidied.may_opt_out:
            record.opt_out = record.opt_out or optout.in_markup(tree)
        record.html, record.text = None, text
        return record

    def blocks(self, record: Record) -> list[Block]:
        """Returns the blocks of the record's HTML in their order, and leaves the record as it is.

        There are none without `trim_boilerplate`, or if the page is past the limits.
        """
        tidied = tidy(to_utf8(record.html or b"", record.charset))
        if self._excess(tidied) or not self._settings.trim_boilerplate:
            return []
        layout = read_layout(HTMLTree.parse_from_bytes(tidied.html), tidied.has_formulas)
        return all_blocks(layout, load_model(self._settings.model))

    def _excess(self, tidied: Tidied) -> tuple[str, int, int] | None:
        """Returns the reason, the value and the limit, if the page would take too long to parse."""
        if tidied.nesting > self._settings.max_nesting:
            return "too_deep", tidied.nesting, self._settings.max_nesting
        if tidied.attributes > self._settings.max_attributes:
            return "too_many_attributes", tidied.attributes, self._settings.max_attributes
        return None
