"""Translating a batch of documents, chunk by chunk, and checking each chunk."""

import re
from dataclasses import dataclass, field, replace

import polars as pl

from elmod_assets.llm.client import LanguageModel
from elmod_assets.llm.messages import CUT_OFF, Reply, Request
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
    written: dict[int, str] = field(default_factory=dict)
    failures: dict[int, str] = field(default_factory=dict)  # a chunk's place -> why

    @property
    def text(self) -> str:
        """A chunk that failed stands as it was."""
        return "".join(self.written.get(place, piece.text) for place, piece in enumerate(self.pieces))

    def characters(self, places: dict[int, str]) -> int:
        return sum(len(self.pieces[place].text) for place in places)


def _lines(text: str) -> int:
    return sum(bool(line.strip()) for line in text.split("\n"))


def _paragraphs(text: str) -> int:
    return len(re.split(r"\n\s*\n", text))


def fault(source: str, text: str, language: Language) -> str | None:
    if not text:
        return "empty"
    if checks.is_refusal(text, language.prompts) and not checks.is_refusal(source, language.prompts):
        return "refusal"
    if _paragraphs(text) < _paragraphs(source) and _lines(text) < _lines(source):
        return "paragraph_missing"
    own, theirs = checks.loop_shares(pl.Series([text, source]))
    if own - theirs > _MAX_NEW_LOOPS:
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
    return (
        "untranslated"
        if copied or (is_long and checks.foreign_share(text, language) > _MAX_FOREIGN)
        else None
    )


@dataclass(frozen=True)
class Translator:
    settings: Translation
    source_language: str
    language: Language
    model: LanguageModel

    def _request(self, document: Document, section: list[int], step: int) -> Request:
        settings, prompts, text = self.settings, self.language.prompts, document.pieces[section[step]].text
        instruction = prompts.translate if settings.sentence_prefix is None else settings.sentence_prefix
        before = document.written.get(section[step - 1], "") if step and settings.context_words else ""
        if before:
            instruction += " " + prompts.translate_on.replace(
                "{context}", " ".join(before.split()[-settings.context_words :])
            )
        return Request(
            document.doc_id, instruction, text, chunks.output_budget(text, settings), temperature=0
        )

    def _replies(self, requests: list[Request]) -> list[Reply]:
        """One that is cut off gets a second try, with twice the room."""
        replies = [reply for _, reply in self.model.replies(requests)]
        again = {
            place: replace(request, max_tokens=min(2 * request.max_tokens, self.settings.max_output_tokens))
            for place, request in enumerate(requests)
            if replies[place].failure == CUT_OFF and request.max_tokens < self.settings.max_output_tokens
        }
        for place, (_, reply) in zip(again, self.model.replies(again.values()), strict=True):
            replies[place] = reply
        return replies

    def translate(self, texts: dict[str, str]) -> tuple[list[Document], int]:
        """With the tokens that it took. Each round sends the next chunk of every section."""
        settings, prompts, tokens, step = self.settings, self.language.prompts, 0, 0
        documents = [
            Document(i, chunks.pieces_of(text, settings, self.source_language)) for i, text in texts.items()
        ]
        waiting = [
            (document, section)
            for document in documents
            for section in chunks.sections(document.pieces, settings)
        ]
        while waiting:
            waiting.sort(
                key=lambda own: len(own[0].pieces[own[1][step]].text)
            )  # alike in length, they batch well
            replies = self._replies([self._request(document, section, step) for document, section in waiting])
            for (document, section), reply in zip(waiting, replies, strict=True):
                source, text = document.pieces[section[step]].text, reply.answer
                # The source's own first line may well be "Here is the list:".
                text = checks.without_preamble(text, prompts) if _lines(text) > _lines(source) else text
                if failure := reply.failure or fault(source, text, self.language):
                    document.failures[section[step]] = failure
                else:
                    document.written[section[step]] = text
                tokens += reply.tokens
            step += 1
            # Nothing more is paid for a document that is lost already.
            waiting = [
                (d, s)
                for d, s in waiting
                if step < len(s) and (settings.max_untranslated_share or not d.failures)
            ]
        return documents, tokens
