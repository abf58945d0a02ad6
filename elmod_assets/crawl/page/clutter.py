"""Model-written clutter that fitting puts between the paragraphs of labelled pages.

Most labelled pages are English, and few have a label in mid-text. From them alone, the model learns to keep
whatever stands between two kept paragraphs.
"""

import random
import re
from dataclasses import replace

from elmod_assets.crawl.page.examples import Example

_BETWEEN_PARAGRAPHS = re.compile(rb"</p>(?=\s*<p[ >])")
_SHARE_OF_PAGES, _MOST_ON_A_PAGE = 0.5, 3
# Each kind has its usual classes, and its texts.
_KINDS = (
    (
        "ad ads advert ad-slot ad-label banner anzeige werbung sponsored",
        "Anzeige|ANZEIGE|- Anzeige -|Werbung|Gesponsert|Weiter nach der Anzeige|Advertisement|Sponsored",
    ),
    (
        "credit copyright photo-credit source image-caption",
        "Foto: dpa|Foto: privat|Bild: Archiv|© Getty Images|Symbolbild: imago|Photo: Reuters",
    ),
    (
        "share social tools actions print",
        "Artikel teilen|Teilen|Drucken|Seite drucken|Per E-Mail versenden|Nach oben|Merken|Share this",
    ),
    (
        "related teaser more read-more",
        "Lesen Sie auch: <a href=x>Streit um die neue Brücke</a>|Das könnte Sie auch interessieren|"
        "Mehr zum Thema: <a href=x>Was sich im Januar ändert</a>|Auch interessant|Weiterlesen|"
        "Read more: <a href=x>What changes in January</a>",
    ),
    (
        "newsletter consent notice embed-placeholder paywall",
        "Jetzt unseren Newsletter abonnieren und nichts mehr verpassen!|Externen Inhalt laden|"
        "Wir verwenden Cookies. Mehr dazu in unserer Datenschutzerklärung.|"
        "Bitte aktivieren Sie JavaScript in Ihrem Browser.|Melden Sie sich an, um weiterzulesen.",
    ),
)
_FORMS = (
    '<div class="{name}">{text}</div>',
    '<p class="{name}">{text}</p>',
    "<div>{text}</div>",
    "<p>{text}</p>",
)


def with_clutter(example: Example) -> Example:
    """Returns the page with a few blocks of clutter. Its label stays, so they count as not main text."""
    draw = random.Random(example.url)
    places = [found.end() for found in _BETWEEN_PARAGRAPHS.finditer(example.html)]
    if example.text is None or draw.random() > _SHARE_OF_PAGES:
        return example
    html = example.html
    for at in sorted(draw.sample(places, min(len(places) // 2, _MOST_ON_A_PAGE)), reverse=True):
        names, texts = draw.choice(_KINDS)
        block = draw.choice(_FORMS).format(
            name=draw.choice(names.split()), text=draw.choice(texts.split("|"))
        )
        html = html[:at] + block.encode() + html[at:]
    return replace(example, html=html)
