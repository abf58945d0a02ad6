"""Scores `extracted.cleaned` against snippets that the main text must and must not contain.

    python benchmarks/extraction.py LABELS --home HOME

LABELS is JSON: each URL with lists `with` and `without`. A labelled page counts if ELMOD, or Resiliparse's
main-content mode alone, finds it to be in the language. One that ELMOD loses misses all its snippets.
"""

import argparse
import hashlib
import json
import unicodedata
from collections import Counter, defaultdict
from pathlib import Path

from resiliparse.extract.html2text import extract_plain_text
from resiliparse.parse.encoding import bytes_to_str, detect_encoding

from elmod_assets.cli.options import open_catalog
from elmod_assets.crawl.locations import Opener
from elmod_assets.crawl.reading import read_records
from elmod_assets.crawl.snapshot import RAW, files_of
from elmod_assets.crawl.urls import host_and_path
from elmod_assets.lineage.views import connect
from elmod_assets.store.stage import Catalog
from elmod_assets.text.normalize import language_of


def _plain(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).replace("\xad", "").split())


def _resiliparse(catalog: Catalog, labels: dict) -> dict[str, str]:
    files = (file for crawl in catalog.crawls for file in files_of(catalog.need(RAW, crawl)))
    records = (
        r for file in files for r in read_records(file.location, Opener(), catalog.recipe.extract, False)
    )
    pages = {record.url: record.html for record in records if record.url in labels and record.html}
    return {
        url: extract_plain_text(bytes_to_str(p, detect_encoding(p)), main_content=True)
        for url, p in pages.items()
    }


def score(catalog: Catalog, labels: dict) -> dict[str, dict[str, float]]:
    query = (
        "SELECT d.url, any_value(cleaned), bool_or(kept) FROM documents d JOIN extracted USING "
        "(doc_id) GROUP BY 1"
    )
    ours = {url: (text, kept) for url, text, kept in connect(catalog).connection.execute(query).fetchall()}
    counts: dict[str, Counter] = defaultdict(Counter)
    for url, stock in _resiliparse(catalog, labels).items():
        if url not in ours and language_of(stock) != catalog.profile().language.code:
            continue
        half = (
            "other half" if hashlib.sha256(host_and_path(url)[0].encode()).digest()[0] % 2 else "tuning half"
        )
        for name, (text, kept) in {
            half: ours.get(url, ("", False)),
            f"{half}, Resiliparse": (stock, False),
        }.items():
            wanted, unwanted = (
                [_plain(s) in _plain(text) for s in labels[url][key]] for key in ("with", "without")
            )
            counts[name].update(
                pages=1, kept=kept, found=sum(wanted), wanted=len(wanted), wrong=sum(unwanted)
            )
    return {
        name: {
            "pages": c["pages"],
            "precision": round(c["found"] / (c["found"] + c["wrong"]), 3),
            "recall": round(c["found"] / c["wanted"], 3),
            "f1": round(2 * c["found"] / (c["found"] + c["wrong"] + c["wanted"]), 4),
            **({} if "Resiliparse" in name else {"kept": round(c["kept"] / c["pages"], 3)}),
        }
        for name, c in sorted(counts.items())
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labels", type=Path)
    parser.add_argument("--home")
    arguments = parser.parse_args()
    for name, figures in score(
        open_catalog(arguments.home), json.loads(arguments.labels.read_bytes())
    ).items():
        print(name, figures)
