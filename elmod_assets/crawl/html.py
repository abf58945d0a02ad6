"""From a page's bytes to its main text."""

import numpy as np
from resiliparse.extract.html2text import extract_plain_text
from resiliparse.parse.encoding import detect_encoding
from resiliparse.parse.html import HTMLTree

from elmod_assets.crawl import optout, prescan
from elmod_assets.crawl.boilerplate import Trimmer
from elmod_assets.crawl.markup import tidy
from elmod_assets.crawl.record import Record
from elmod_assets.recipe.curation import Extract
from elmod_assets.recipe.language import Language


class Extractor:
    def __init__(self, settings: Extract, language: Language) -> None:
        self._settings, self._trimmer = settings, Trimmer(language)
        self._markers = prescan.pack(language.markers)
        self._min_markers = min(settings.min_markers, len(language.markers))

    def extract(self, record: Record) -> Record:
        """Replaces the record's HTML by its text, or drops it."""
        settings, page = self._settings, record.html or b""
        # Without its zero bytes, UTF-16 shows the same words as the other encodings.
        narrow = np.frombuffer(page.replace(b"\0", b""), np.uint8)
        markers = prescan.count_markers(narrow, self._markers, self._min_markers)
        if markers < self._min_markers:
            record.stage = "language"
            return record.drop("few_marker_words", markers, self._min_markers)
        # Servers declare a wrong encoding more often than the detector guesses one, but it can tell
        # UTF-16 only by a byte-order mark.
        is_wide = (record.charset or "").startswith("utf-16") and b"\0" in page[:16]
        html = page.decode((is_wide and record.charset) or detect_encoding(page, max_len=0), "replace")
        tidied = tidy(html.encode().replace(b"\0", b""), self._trimmer.furniture)
        if tidied.nesting > settings.max_nesting:
            return record.drop("too_deep", tidied.nesting, settings.max_nesting)
        if tidied.attributes > settings.max_attributes:
            return record.drop("too_many_attributes", tidied.attributes, settings.max_attributes)
        tree = HTMLTree.parse(tidied.html.decode() if settings.trim_boilerplate else html)
        record.opt_out = record.opt_out or optout.in_markup(tree)
        trimmed = settings.trim_boilerplate
        record.html = None
        record.text = (
            self._trimmer.main_text(tree) if trimmed else extract_plain_text(tree, main_content=True)
        )
        return record
