"""What a URL in a text gives away. It is masked as a document's own URL is."""

import re
from collections.abc import Iterator

from elmod_assets.crawl.url_masking import private_spans
from elmod_assets.curate.masking.secrets import STANDS_IN
from elmod_assets.text.spans import Span

HINT = r"://\S+="
_URL = re.compile(r"://[^\s<>\"']{1,4096}(?<![.,;:!?)\]])")


def find(line: str) -> Iterator[Span]:
    """Finds what is private in the line's URLs. A manual's `?api_key=YOUR_KEY` stays."""
    for url in _URL.finditer(line):
        if "=" not in url[0]:
            continue
        for start, end, entity in private_spans(url[0]):
            if entity != "secret" or not STANDS_IN.search(url[0][start:end]):
                yield url.start() + start, url.start() + end, entity
