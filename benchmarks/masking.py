"""What the maskers for secrets and identifiers find in real text, to be read one by one.

    python -m benchmarks.masking DATA [--scripts]

It reads all visible text of the pages in `mirror/` and `pages/`, footers too, the laws, and Python's standard
library. Those have few hits, so `--scripts` reads the pages' scripts as code, and draws 100 different values.
"""

import argparse
import random
import re
import sysconfig
from collections.abc import Iterator
from itertools import batched
from pathlib import Path

import polars as pl
from resiliparse.extract.html2text import extract_plain_text

from elmod_assets.crawl.locations import Opener
from elmod_assets.crawl.page.encoding import to_utf8
from elmod_assets.crawl.tables import read_rows
from elmod_assets.crawl.warc import read_warc
from elmod_assets.curate.masking.identifiers import IDENTIFIERS
from elmod_assets.curate.masking.masker import Masker
from elmod_assets.recipe.curation import Extract, Masking
from elmod_assets.recipe.language import load_language
from elmod_assets.text.normalize import language_of

ENTITIES = {"secret", *(identifier.entity for identifier in IDENTIFIERS)}
_AROUND = 50  # characters
_SAMPLE = 100


def _pages(data: Path) -> Iterator[bytes]:
    for path in sorted(data.glob("mirror/**/*.warc.gz")):
        with path.open("rb") as file:
            records = read_warc(file, Extract().max_page_bytes)
            yield from (to_utf8(record.html, record.charset) for record in records if record.html)
    for path in sorted(data.glob("pages/*.jsonl.zst")):
        yield from (row["html"].encode(errors="replace") for _, row in read_rows(str(path), Opener()))


def texts_in(data: Path) -> dict[str, list[str]]:
    """Returns them by the language file that masks them."""
    texts = {"de": pl.read_ndjson(data / "text_de" / "laws.jsonl.gz")["text"].to_list(), "en": []}
    for page in _pages(data):
        text = extract_plain_text(page.decode(errors="replace"))
        texts["de" if language_of(text) == "de" else "en"].append(text)
    files = sorted(Path(sysconfig.get_path("stdlib")).rglob("*.py"))
    code = [path.read_text("utf-8", "replace") for path in files if "site-packages" not in path.parts]
    return texts | {"code": code}


def scripts_in(data: Path) -> list[str]:
    pages = (page.decode(errors="replace") for page in _pages(data))
    return ["\n".join(re.findall(r"(?is)<script[^>]*>(.*?)</script>", page)) for page in pages]


def hits_in(texts: list[str], language: str) -> Iterator[tuple[str, str]]:
    """Yields each hit's entity, and the hit with its surroundings."""
    masker = Masker.of(load_language(language), Masking().entities)
    for batch in batched(texts, 200, strict=False):
        for text, spans in zip(batch, masker.spans(pl.Series(batch)).to_list(), strict=True):
            for start, end, entity in (span.values() for span in spans if span["rule"] in ENTITIES):
                before, after = text[max(0, start - _AROUND) : start], text[end : end + _AROUND]
                yield entity, " ".join(f"{before}⟦{text[start:end][:_AROUND]}⟧{after}".split())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--scripts", action="store_true")
    arguments = parser.parse_args()
    sets = {"code": scripts_in(arguments.data)} if arguments.scripts else texts_in(arguments.data)
    for language, texts in sets.items():
        hits = list(hits_in(texts, language))
        by_value = {shown.partition("⟧")[0].partition("⟦")[2]: f"{entity}: {shown}" for entity, shown in hits}
        print(f"{language}: {len(texts):,} texts, {len(hits):,} hits, {len(by_value)} different values")
        for line in random.Random(0).sample(list(by_value.values()), min(_SAMPLE, len(by_value))):
            print(f"  {line}")


if __name__ == "__main__":
    main()
