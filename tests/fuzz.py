"""Feeds damaged markup to the compiled scanners, with every array access checked.

    python tests/fuzz.py SECONDS [LABELLED_PAGES.jsonl.zst]

It fails on an exception, an access out of bounds, or a page that takes over ten seconds.
"""

import faulthandler
import os
import random
import sys
import tempfile
import time
from pathlib import Path

TAGS = (
    "a b body br button code dd div dl font form frameset h1 h2 iframe img li math mfrac mi mmultiscripts "
    "mover mprescripts mroot msubsup msup mtable mtr noscript ol option p plaintext pre script select span "
    "style sub sup svg table td template textarea th title tr ul xmp blockquote annotation caption"
).split()
ATTRIBUTES = (
    *("", "", "", " href", " href=#", " hidden", " reversed", " start=-3", " value=999999999999", " type=a"),
    *(" colspan=70", " rowspan=0", " rowspan=9", " class=cents", " class='sr-only'", " class=lineno"),
    *(" aria-hidden=true", " style=white-space:pre", " type=math/tex", " type=math/mml", " class=katex", "/"),
    *(" class=latex alt=x", " role=heading", ' id="', " =", " a='>'"),
)
SCRAPS = (
    *(bytes([byte]) for byte in b"<>/=\"'&;!?- \n\r\t\0\1\2\3\xc2\xe2\xef\xee\xff"),
    *(b"<!--", b"-->", b"</", b"&amp;", b"&#0;", b"&#1;", b"&nbsp;", b"<![CDATA[", b"\x1b$B", b"```", b"|"),
    *(b"12", b"Wort ", "Größe … „so“".encode(), b"\n\n", b"\xef\xbb\xbf", b"\xff\xfe"),
)
LONGEST_SECONDS = 10


def markup(draw: random.Random) -> bytes:
    tag = draw.choice(TAGS)
    kinds = (f"<{tag}{draw.choice(ATTRIBUTES)}>".encode(), f"</{tag}>".encode(), draw.choice(SCRAPS))
    return draw.choices(kinds, (3, 1, 4))[0]


def damaged(draw: random.Random, real: list[bytes]) -> bytes:
    if not real or draw.random() < 0.8:
        soup = b"".join(markup(draw) for _ in range(draw.choice((2, 8, 40, 300))))
        return soup[: draw.randint(len(soup) // 2, len(soup))] * draw.choice((1, 1, 1, 30))
    page = bytearray(draw.choice(real))
    for _ in range(draw.choice((1, 20, 400))):
        at = draw.randint(0, len(page))
        page[at : at + draw.choice((0, 1, 50))] = markup(draw)
    return bytes(page[: draw.randint(0, 2 * len(page))])


def fuzz(seconds: float, pages: list[Path]) -> int:
    from elmod_assets.crawl.html import Extractor
    from elmod_assets.crawl.page.examples import read_pages
    from elmod_assets.crawl.record import Record
    from elmod_assets.recipe.curation import Extract
    from elmod_assets.recipe.language import load_language

    real = [example.html for path in pages for example in read_pages(path)]
    extractor = Extractor(Extract(min_markers=0), load_language("de"))
    extractor.extract(Record(0, html=b"<p>This page waits for the compiler."))
    seed, end = 0, time.monotonic() + seconds
    while time.monotonic() < end:
        page = damaged(random.Random(seed), real)
        faulthandler.dump_traceback_later(LONGEST_SECONDS, exit=True)
        try:
            extractor.blocks(Record(0, html=page))
            extractor.extract(Record(0, html=page))
        except Exception as error:
            raise SystemExit(f"Seed {seed} gives {error!r} on {page[:2000]!r}") from error
        seed += 1
    faulthandler.cancel_dump_traceback_later()
    return seed


if __name__ == "__main__":
    faulthandler.enable()
    # Numba's cache does not tell checked code from unchecked.
    with tempfile.TemporaryDirectory() as cache:
        os.environ.update(NUMBA_BOUNDSCHECK="1", NUMBA_CACHE_DIR=cache)
        print(f"{fuzz(float(sys.argv[1]), list(map(Path, sys.argv[2:]))):,} pages, and no fault")
