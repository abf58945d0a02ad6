"""From a page's bytes to its main text."""

from resiliparse.extract.html2text import extract_plain_text
from resiliparse.parse.encoding import detect_encoding
from resiliparse.parse.html import HTMLTree

from elmod_assets.crawl import optout, prescan
from elmod_assets.crawl.record import Record
from elmod_assets.recipe.curation import Extract
from elmod_assets.recipe.language import Language


class Extractor:
    def __init__(self, settings: Extract, language: Language) -> None:
        self._settings, self._language = settings, language
        self._markers = prescan.pack(language.markers)
        self._min_markers = min(settings.min_markers, len(language.markers))

    def extract(self, record: Record) -> Record:
        """Replaces the record's HTML by its text, or drops it."""
        settings, page = self._settings, record.html or b""
        encoding = record.charset or detect_encoding(page, from_html_meta=True) or "utf-8"
        tree = HTMLTree.parse_from_bytes(page, encoding)
        record.opt_out = record.opt_out or optout.in_markup(tree)
        record.html, record.text = None, extract_plain_text(tree, main_content=True)
        return record
