"""From a page's bytes to its main text."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from elmod_assets.crawl import prescan
from elmod_assets.crawl.page import parsing
from elmod_assets.crawl.page.blocks import Block, all_blocks, main_text
from elmod_assets.crawl.page.encoding import guess_encoding, to_utf8
from elmod_assets.crawl.page.layout import read_layout
from elmod_assets.crawl.page.model import load_model
from elmod_assets.crawl.page.tidy import Tidied, tidy
from elmod_assets.crawl.record import Record
from elmod_assets.recipe.curation import Extract
from elmod_assets.recipe.language import Language


class Extractor:
    """`call_parser` runs each function that hands a page to Resiliparse, by default in this process."""

    def __init__(
        self, settings: Extract, language: Language, call_parser: Callable[..., Any] = operator.call
    ) -> None:
        self._settings, self._call_parser = settings, call_parser
        self._markers = prescan.marker_table(language.markers)
        self._min_markers = min(settings.min_markers, len(language.markers))

    def extract(self, record: Record) -> Record:
        """Replaces the record's HTML by its text, or drops it."""
        # Without its zero bytes, UTF-16 shows the same words as the other encodings.
        without_zeros = np.frombuffer((record.html or b"").replace(b"\0", b""), np.uint8)
        markers = prescan.count_markers(without_zeros, self._markers, self._min_markers)
        if markers < self._min_markers:
            record.stage = "language"
            return record.drop("few_marker_words", markers, self._min_markers)
        page = self._as_utf8(record)
        tidied = tidy(page)
        if exceeded := self._exceeded_limit(tidied):
            return record.drop(*exceeded)
        if self._settings.trim_boilerplate:
            parsed = self._parse(tidied)
            text, opt_out = main_text(read_layout(parsed), load_model(self._settings.model)), parsed.opt_out
        else:
            text, opt_out = self._call_parser(parsing.plain_text, page, tidied.may_opt_out)
        record.html, record.text, record.opt_out = None, text, record.opt_out or opt_out
        return record

    def blocks(self, record: Record) -> list[Block]:
        """Returns the blocks of the record's HTML in their order, and leaves the record as it is.

        There are none without `trim_boilerplate`, or if the page is past the limits.
        """
        tidied = tidy(self._as_utf8(record))
        if self._exceeded_limit(tidied) or not self._settings.trim_boilerplate:
            return []
        return all_blocks(read_layout(self._parse(tidied)), load_model(self._settings.model))

    def _as_utf8(self, record: Record) -> bytes:
        return to_utf8(record.html or b"", record.charset, partial(self._call_parser, guess_encoding))

    def _parse(self, tidied: Tidied) -> parsing.Parsed:
        return self._call_parser(parsing.parse, tidied.html, tidied.has_formulas, tidied.may_opt_out)

    def _exceeded_limit(self, tidied: Tidied) -> tuple[str, int, int] | None:
        """Returns the reason, the value and the limit, if the page would take too long to parse."""
        if tidied.nesting > self._settings.max_nesting:
            return "too_deep", tidied.nesting, self._settings.max_nesting
        if tidied.attributes > self._settings.max_attributes:
            return "too_many_attributes", tidied.attributes, self._settings.max_attributes
        return None
