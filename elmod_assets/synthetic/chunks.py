"""Cutting a document into what is translated and what passes through. The pieces add up to it exactly."""

import math
import re
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple

from elmod_assets.llm.messages import CHARACTERS_PER_TOKEN, estimate_tokens
from elmod_assets.recipe.learning import Translation

# Fenced code, to its end or the document's, and indented code after a blank line.
_CODE = re.compile(
    r"(?ms)^[ ]{0,3}(```|~~~).*?(?:^[ ]{0,3}\1[^\n]*$|\Z)|(?:\A|(?<=\n\n))(?:(?:[ ]{4}|\t)[^\n]*(?:\n|\Z))+"
)
_LETTERS = re.compile(r"[^\W\d_]{2}")


class Piece(NamedTuple):
    text: str
    translate: bool


def route(text: str, settings: Translation) -> str:
    """Returns the text's class of length: short, medium, long or overflow."""
    bounds = {"short": settings.short_tokens, "medium": settings.chunk_tokens, "long": settings.long_tokens}
    return next((name for name, bound in bounds.items() if estimate_tokens(len(text)) <= bound), "overflow")


def output_budget(text: str, settings: Translation) -> int:
    return min(
        settings.max_output_tokens, math.ceil(settings.alpha * estimate_tokens(len(text)) + settings.beta)
    )


@cache
def _splitter(language: str) -> Any:
    import spacy

    try:
        pipeline = spacy.blank(language)
    except ImportError:  # spaCy has no rules for it
        pipeline = spacy.blank("xx")
    pipeline.add_pipe("sentencizer")
    pipeline.max_length = 1 << 30
    return pipeline


def _sentences(prose: str, language: str, limit: int) -> Iterator[str]:
    """Yields each sentence with the white space after it. One of more than `limit` characters is cut."""
    for line in re.findall(r"[^\n]*\n+|[^\n]+", prose):
        # spaCy lets an opening quote or bracket end the sentence before it.
        found = (sentence.start_char for sentence in _splitter(language)(line).sents)
        starts = {0, *(line.rfind(" ", 0, start) + 1 for start in found)}
        for start, end in pairwise([*sorted(starts), len(line)]):
            while end - start > limit:
                cut = line.rfind(" ", start, start + limit) + 1 or start + limit
                yield line[start:cut]
                start = cut
            yield line[start:end]


def _packed(prose: str, settings: Translation, language: str) -> Iterator[str]:
    """Yields chunks of whole sentences. A sequence-to-sequence model gets one sentence in each."""
    limit = CHARACTERS_PER_TOKEN * settings.chunk_tokens - 1
    one_by_one = settings.sentence_prefix is not None
    if not one_by_one and len(prose) <= limit:
        yield prose
        return
    chunk = ""
    for sentence in _sentences(prose, language, limit):
        if chunk and (one_by_one or len(chunk) + len(sentence) > limit):
            yield chunk
            chunk = ""
        chunk += sentence
    yield chunk


def pieces_of(text: str, settings: Translation, language: str) -> list[Piece]:
    pieces, done = list[Piece](), 0
    for start, end in [*(code.span() for code in _CODE.finditer(text)), (len(text), len(text))]:
        for chunk in _packed(text[done:start], settings, language):
            before, core = chunk[: len(chunk) - len(chunk.lstrip())], chunk.strip()
            after = chunk[len(before) + len(core) :]
            pieces += Piece(before, False), Piece(core, bool(_LETTERS.search(core))), Piece(after, False)
        pieces.append(Piece(text[start:end], False))
        done = end
    return [piece for piece in pieces if piece.text]


def sections(pieces: list[Piece], settings: Translation) -> Iterator[list[int]]:
    """Yields the chunks' places, in sections. Within one, each chunk gets context from the one before."""
    section: list[int] = []
    size = 0
    for place, piece in enumerate(pieces):
        if piece.translate:
            size += estimate_tokens(len(piece.text))
            if section and (size > settings.long_tokens or settings.sentence_prefix is not None):
                yield section
                section, size = [], estimate_tokens(len(piece.text))
            section.append(place)
    if section:
        yield section
