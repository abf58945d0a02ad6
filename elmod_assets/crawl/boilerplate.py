"""Leaving out what surrounds an article: first elements by their names, then lines by their shape."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from resiliparse.extract.html2text import extract_plain_text
from resiliparse.parse.html import DOMNode, HTMLTree

from elmod_assets.crawl.markup import FURNITURE, HEADING, LINK_END, LINK_START, TITLE, furniture_table
from elmod_assets.recipe.language import Language

# What web authors of any language call the parts of a page that are not its text.
_FURNITURE_WORDS = """
    ad address ads advert advertisement aside author avatar banner bio breadcrumb byline caption comment
    comments consent contact cookie cookies copyright credit credits cta disclaimer disqus figcaption follow
    footer login menu meta modal nav navbar navigation newsletter noprint pager pagination paywall popular
    popup promo rating recommendation related reply respond share sharedaddy sharing shariff sidebar signup
    social sponsor sponsored subscribe subscription tags teaser toolbar trending widget
"""
_COMMENTS = '[class*="comment" i]:not(body, article), [id*="comment" i]'
_LINK = re.compile(f"{LINK_START}[^{LINK_START}{LINK_END}]*{LINK_END}")
_MARKS = re.compile(f"[{LINK_START}-{TITLE}]")
_SERVER_ERROR = re.compile(r"\s*(?:Warning|Notice|Deprecated|Strict Standards): .* in /\S+ on line \d+")
_SENTENCE_END = re.compile(r"[.!?…][\"'“”»«’)\]]*$")
_INNER_SPACES = re.compile(r"  (?<=\S  ) *")  # a pattern that begins with a literal is searched for faster
_EDGE_LINES = 12
# All in characters.
_SENTENCE, _PARAGRAPH, _ARTICLE = 30, 100, 400


@dataclass(slots=True)
class _Line:
    text: str
    size: int
    unlinked: int  # characters outside links
    heading: bool
    title: bool
    prose: bool


def _starts(phrases: list[str]) -> re.Pattern[str]:
    choices = "|".join(re.escape(p) + r"\b" * p[-1].isalnum() for p in phrases if p) or "(?!)"
    return re.compile(rf"[\s•>»(\[-]*(?:{choices})", re.IGNORECASE)


def _article(body: DOMNode) -> DOMNode | None:
    """The element with the most text in paragraphs, readers' comments aside."""
    sizes: Counter[DOMNode] = Counter()
    # Without the slice, Resiliparse builds the whole list again for each element.
    for paragraph in body.get_elements_by_tag_name("p")[:]:
        if (size := len(paragraph.text.strip())) >= _PARAGRAPH:
            sizes[paragraph.parent] += size
    large = (node for node, size in sizes.most_common(20) if size >= _ARTICLE)
    return next((node for node in large if not node.closest(_COMMENTS)), None)


def _and_ancestors(node: DOMNode | None) -> Iterator[DOMNode]:
    while node is not None and node.tag != "html":
        yield node
        node = node.parent


def _clear(node: DOMNode, *attributes: str) -> None:
    for name in attributes:
        if node.hasattr(name):
            node.delattr(name)


def _protect(body: DOMNode) -> None:
    """Takes the flag off what holds the text, whatever it is called."""
    for node in _and_ancestors(_article(body)):
        # Resiliparse would skip an article inside, say, `<div class="has-sidebar">`. It also reads only
        # the element called article-body if there is just one, and so loses the title and the lead.
        _clear(node, FURNITURE, "id")
        node.setattr("class", "article-body")
    for node in _and_ancestors(body.query_selector("h1")):
        _clear(node, FURNITURE)
    for node in body.query_selector_all(f'[{FURNITURE}][class*="teaser" i]:not(a):not(:has(a))')[:]:
        _clear(node, FURNITURE)  # a teaser that leads nowhere is the article's own lead


def _lines(marked: str) -> Iterator[_Line]:
    unlinked = _MARKS.sub("", _LINK.sub(lambda link: "\n" * link[0].count("\n"), marked)).split("\n")
    for raw, text, rest in zip(marked.split("\n"), _MARKS.sub("", marked).split("\n"), unlinked, strict=True):
        size, own = len(text.strip(" •")), len(rest.strip(" •|,"))
        heading = HEADING in raw or TITLE in raw
        prose = own >= _PARAGRAPH or (own >= _SENTENCE and bool(_SENTENCE_END.search(text.rstrip()[-4:])))
        if (size or not text.strip()) and not _SERVER_ERROR.match(text[:1000]):
            yield _Line(text, size, own, heading, TITLE in raw, prose and not heading)


def _prose(lines: list[_Line]) -> int:
    return sum(line.size for line in lines if line.prose)


def _dangles(last: _Line, before: _Line) -> bool:
    """A heading with nothing under it, or a few words by themselves, such as a button's."""
    text = last.text.strip()
    label = (
        last.size < _SENTENCE and not before.size and text[:1].isalpha() and not _SENTENCE_END.search(text)
    )
    return last.heading or not last.size or text.endswith(":") or label


class Trimmer:
    def __init__(self, language: Language) -> None:
        self.furniture = furniture_table([*_FURNITURE_WORDS.split(), *language.furniture])
        self._boilerplate, self._end = _starts(language.boilerplate), _starts(language.end_of_article)
        # For lines in lower case. Ignoring case makes a search several times slower.
        self._notices = [
            re.compile(n.pattern, 0 if n.pattern.islower() else re.IGNORECASE) for n in language.notices
        ]

    def _is_notice(self, line: _Line) -> bool:
        lowered = line.text.lower()
        return 0 < line.size < 6 * _PARAGRAPH and any(notice.search(lowered) for notice in self._notices)

    def main_text(self, tree: HTMLTree) -> str:
        """`tree` is a parse of tidied markup."""
        if tree.body is None:
            return ""
        _protect(tree.body)
        lines = self._extract(tree, comments=False, post_meta=False, skip_elements=[f"[{FURNITURE}]"])
        if _prose(lines) < _ARTICLE:
            # In a forum, say, the text is what other pages call furniture.
            everything = self._extract(tree)
            lines = (
                everything if _prose(everything) >= max(_ARTICLE, 3 * _prose(lines)) or not lines else lines
            )
        return _INNER_SPACES.sub(" ", "\n".join(line.text for line in lines))

    def _extract(self, tree: HTMLTree, **options: object) -> list[_Line]:
        lines = list(_lines(extract_plain_text(tree, main_content=True, alt_texts=False, **options)))
        kept: list[_Line] = []
        total, seen = _prose(lines), 0
        for line in lines:
            if 0 < line.size < _PARAGRAPH and seen > 0.6 * total and self._end.match(line.text):
                break
            if line.title and not seen:
                kept.clear()
            is_link = line.unlinked < 0.2 * line.size and not line.title and line.size < 2 * _PARAGRAPH
            if not is_link and not (line.size < 2 * _PARAGRAPH and self._boilerplate.match(line.text)):
                kept.append(line)
            seen += line.size * line.prose
        # Notices stand before or after the text. In its middle, such words are what it is about.
        edges = {*range(_EDGE_LINES), *range(len(kept) - _EDGE_LINES, len(kept))}
        kept = [line for at, line in enumerate(kept) if not (at in edges and self._is_notice(line))]
        while len(kept) > 1 and _dangles(kept[-1], kept[-2]):
            kept.pop()
        return kept
