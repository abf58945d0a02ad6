"""The calls of Resiliparse on a page. The parser's process imports this module, so it loads little else."""

import re
from typing import NamedTuple

from resiliparse.extract.html2text import extract_plain_text
from resiliparse.parse.html import HTMLTree

from elmod_assets.crawl import optout
from elmod_assets.crawl.page.formulas import rewrite_formulas

# The parser goes through all the options of a list for each new one, and main content has none of them.
_OPTION = re.compile(rb"<option\b[^<>]*>", re.IGNORECASE)


class Parsed(NamedTuple):
    title: str
    body: bytes  # the <body> element as well-formed HTML
    opt_out: str | None


def parse(html: bytes, has_formulas: bool = False, may_opt_out: bool = False) -> Parsed:
    """Parses tidied markup, and rewrites its formulas as LaTeX."""
    tree = HTMLTree.parse_from_bytes(html)
    if has_formulas:
        rewrite_formulas(tree)
    body = tree.document.query_selector("body")  # a frameset has none
    return Parsed(
        title=tree.title or "",
        body=b"<body></body>" if body is None else body.html.encode(),
        opt_out=optout.in_markup(tree) if may_opt_out else None,
    )


def plain_text(html: bytes, may_opt_out: bool) -> tuple[str, str | None]:
    """Returns the main content as Resiliparse itself chooses it, and the page's opt-out."""
    tree = HTMLTree.parse_from_bytes(_OPTION.sub(b"", html))
    text = extract_plain_text(tree, main_content=True)
    return text, optout.in_markup(tree) if may_opt_out else None
