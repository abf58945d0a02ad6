"""Translating a batch of documents, chunk by chunk, and checking each chunk."""

import re
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import polars as pl

from elmod_assets.llm.messages import CUT_OFF, Replier, Reply, Request
from elmod_assets.recipe.language import Language
from elmod_assets.recipe.learning import Translation
from elmod_assets.synthetic import checks, chunks
from elmod_assets.synthetic.chunks import Piece
from elmod_assets.text.words import Words

_JUDGED_CHARACTERS = 80  # of anything shorter, such as a heading, neither length nor language says much
_MIN_RATIO, _MAX_RATIO = 0.6, 2.5
_MAX_NEW_LOOPS, _MAX_COPIED, _MAX_FOREIGN = 0.2, 0.7, 0.1


@dataclass
class Document:
    doc_id: str
    pieces: list[Piece]
    written: dict[int, str] = field(default_factory=dict)  # a chunk's place -> its translation
    failures: dict[int, str] = field(default_factory=dict)  # a chunk's place -> why

    @property
    def text(self) -> str:
        """Returns the translation, in which a chunk that failed stands as it was."""
        return "".join(self.written.get(place, piece.text) for place, piece in enumerate(self.pieces))

    def characters(self, places: dict[int, str]) -> int:
        return sum(len(self.pieces[place].text) for place in places)


class _Section(NamedTuple):
    document: Document
    places: list[int]  # of its chunks among the document's pieces

    def chunk(self, step: int) -> str:
        return self.document.pieces[self.places[step]].text


def _lines(text: str) -> int:
    return sum(bool(line.strip()) for line in text.split("\n"))


def _paragraphs(text: str) -> int:
    return len(re.split(r"\n\s*\n", text))


def fault(source: str, text: str, language: Language) -> str | None:
    """Returns the reason why the text is no translation of the source, if there is one."""
    if not text:
        return "empty"
    if checks.is_refusal(text, language.prompts) and not checks.is_refusal(source, language.prompts):
        return "refusal"
    if _paragraphs(text) < _paragraphs(source) and _lines(text) < _lines(source):
        return "paragraph_missing"
    loops_in_text, loops_in_source = checks.loop_shares(pl.Series([text, source]))
    if loops_in_text - loops_in_source > _MAX_NEW_LOOPS:
        return "loop"
    if len(text) > _MAX_RATIO * len(source) + _JUDGED_CHARACTERS:
        return "much_longer"
    if len(source) < _JUDGED_CHARACTERS:
        return None
    if len(text) < _MIN_RATIO * len(source):
        return "much_shorter"
    copied = checks.copied_shares(pl.Series([text]), pl.Series([source]), 3)[0] > _MAX_COPIED
    # The language of one sentence is too often mistaken.
    is_long = Words.of([text]).lengths[0] >= 50
    if copied or (is_long and checks.foreign_share(text, language) > _MAX_FOREIGN):
        return "untranslated"
    return None


@dataclass(frozen=True)
class Translator:
    settings: Translation
    source_language: str
    language: Language
    model: Replier

    def _request(self, section: _Section, step: int) -> Request:
        settings, prompts = self.settings, self.language.prompts
        document, text = section.document, section.chunk(step)
        instruction = prompts.translate if settings.sentence_prefix is None else settings.sentence_prefix
        if step and settings.context_words and (before := document.written.get(section.places[step - 1])):
            context = " ".join(before.split()[-settings.context_words :])
            instruction += " " + prompts.translate_on.replace("{context}", context)
        return Request(
            document.doc_id, instruction, text, chunks.output_budget(text, settings), temperature=0
        )

    def _replies(self, requests: list[Request]) -> list[Reply]:
        """Returns a reply to each. One that is cut off gets a second try, with twice the room."""
        replies = list(self.model.replies(requests))
        again = {
            place: replace(request, max_tokens=min(2 * request.max_tokens, self.settings.max_output_tokens))
            for place, request in enumerate(requests)
            if replies[place].failure == CUT_OFF and request.max_tokens < self.settings.max_output_tokens
        }
        for place, reply in zip(again, self.model.replies(again.values()), strict=True):
            replies[place] = reply
        return replies

    def _take(self, document: Document, place: int, reply: Reply) -> None:
        """Notes the reply as the translation of the chunk at this place, or why it is none."""
        source, text = document.pieces[place].text, reply.answer
        if _lines(text) > _lines(source):  # the source's own first line may well be "Here is the list:"
            text = checks.without_preamble(text, self.language.prompts)
        if failure := reply.failure or fault(source, text, self.language):
            document.failures[place] = failure
        else:
            document.written[place] = text

    def translate(self, texts: dict[str, str]) -> tuple[list[Document], int]:
        """Returns the documents and the tokens that they took. Each step sends a chunk of every section."""
        settings, tokens, step = self.settings, 0, 0
        documents = [
            Document(doc_id, chunks.pieces_of(text, settings, self.source_language))
            for doc_id, text in texts.items()
        ]
        waiting = [
            _Section(document, places)
            for document in documents
            for places in chunks.sections(document.pieces, settings)
        ]
        while waiting:
            # Chunks of about one length batch well.
            waiting.sort(key=lambda section: len(section.chunk(step)))
            replies = self._replies([self._request(section, step) for section in waiting])
            for section, reply in zip(waiting, replies, strict=True):
                self._take(section.document, section.places[step], reply)
                tokens += reply.tokens
            step += 1
            waiting = [section for section in waiting if step < len(section.places)]
            if not settings.max_untranslated_share:  # nothing more is paid for a document that is lost
                waiting = [section for section in waiting if not section.document.failures]
        return documents, tokens
