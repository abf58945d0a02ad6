"""Whether a page reserves its text and data mining rights (TDMRep, or `noai` for robots)."""

import re

from fastwarc.warc import HeaderMap
from resiliparse.parse.html import HTMLTree

_NOAI = re.compile(r"\bnoai\b", re.IGNORECASE)
_CANDIDATES = 'meta[name*="tdm-reservation" i], meta[content*="noai" i]'


def in_headers(http: HeaderMap) -> str | None:
    if any(value.strip() == "1" for value in http.get_multiple("TDM-Reservation")):
        return "tdm-reservation header"
    if any(map(_NOAI.search, http.get_multiple("X-Robots-Tag"))):
        return "noai header"
    return None


def in_markup(tree: HTMLTree) -> str | None:
    # The whole document, since a stray element ends the head early and moves these tags to the body.
    for meta in tree.document.query_selector_all(_CANDIDATES)[:]:
        name, content = meta.getattr("name", "").strip().lower(), meta.getattr("content", "")
        if name == "tdm-reservation" and content.strip() == "1":
            return "tdm-reservation tag"
        if name.endswith(("robots", "bot")) and _NOAI.search(content):
            return "noai tag"
    return None
