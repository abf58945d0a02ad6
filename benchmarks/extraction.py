"""How true the extracted text is to labelled pages, on sites that the model was not fitted on.

    python -m benchmarks.extraction DATA [--trafilatura PYTHON]

DATA has `pages/*.jsonl.zst`, `labels/extraction.json` and `mirror/`. The sites are split into five folds, and
the pages of each are extracted with a model fitted on the other four. Features and constants were chosen by
the scores of the first two folds, so the other three are also shown by themselves.
"""

import argparse
import hashlib
import json
import re
import subprocess
import tempfile
import time
import unicodedata
from collections import Counter, defaultdict
from pathlib import Path
from statistics import mean

import polars as pl
from resiliparse.extract.html2text import extract_plain_text

from elmod_assets.cli.terminal import show_table
from elmod_assets.crawl.html import Extractor
from elmod_assets.crawl.page import fitting
from elmod_assets.crawl.page.examples import Example, read_pages, read_snippets
from elmod_assets.crawl.record import Record
from elmod_assets.recipe.curation import Extract
from elmod_assets.recipe.language import load_language
from elmod_assets.text.normalize import language_of, normalized

FOLDS, TUNING_FOLDS = 5, (0, 1)
SETS = {"wcxb": "WCXB", "forums": "Forums", "news_de": "German news", "articles": "Articles"}
SNIPPETS = "German snippets"


def examples_in(data: Path) -> list[Example]:
    pages = [page for name in SETS for page in read_pages(data / "pages" / f"{name}.jsonl.zst")]
    return [*pages, *read_snippets(data / "labels" / "extraction.json", data / "mirror")]


def fold_of(example: Example) -> int:
    return hashlib.sha256(fitting.site_of(example.url).encode()).digest()[0] % FOLDS


def word_f1(text: str, truth: str) -> float:
    found, wanted = (Counter(re.findall(r"\w+", own.lower())) for own in (text, truth))
    return 2 * (found & wanted).total() / (found.total() + wanted.total()) if found or wanted else 1.0


def _plain(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).replace("\xad", "").split())


def snippet_f1(pages: list[tuple[Example, str]]) -> float:
    """Counts the snippets of all pages together."""
    found = wanted = wrong = 0
    for example, text in pages:
        text = _plain(text)
        found += sum(_plain(snippet) in text for snippet in example.snippets.wanted)
        wrong += sum(_plain(snippet) in text for snippet in example.snippets.unwanted)
        wanted += len(example.snippets.wanted)
    return 2 * found / (found + wrong + wanted)


def rows_of(example: Example) -> list[str]:
    """Returns the rows of the table that the page counts in."""
    if example.text is None:
        is_german = language_of(extract_plain_text(example.html.decode(), main_content=True)) == "de"
        return [SNIPPETS] if is_german else []
    name = SETS[example.source.partition(".")[0]]
    if name == "WCXB":
        return [name, f"{name}: {example.page_type}"]
    return [name, "German forums"] if name == "Forums" and language_of(example.text) == "de" else [name]


def score(pages: list[tuple[Example, str]]) -> float:
    if pages[0][0].text is None:
        return snippet_f1(pages)
    return mean(word_f1(text, example.text) for example, text in pages)


def extracted(examples: list[Example], model: Path | None = None) -> list[str]:
    extractor = Extractor(Extract(min_markers=0, model=model and str(model)), load_language("de"))
    texts = [extractor.extract(Record(0, html=example.html)).text or "" for example in examples]
    return pl.DataFrame({"text": texts}).select(normalized(pl.col("text")))["text"].to_list()


def cross_validated(examples: list[Example], scratch: Path) -> tuple[list[str], float]:
    """Like each extractor here, returns the texts and the CPU seconds that they took."""
    labelled, folds = [fitting.label(example) for example in examples], list(map(fold_of, examples))
    texts, seconds = {}, 0.0
    for fold in range(FOLDS):
        others = [page for page, own in zip(labelled, folds, strict=True) if page and own != fold]
        fitting.fit(others).save(model := scratch / f"{fold}.npz")
        places, started = [at for at, own in enumerate(folds) if own == fold], time.process_time()
        texts.update(zip(places, extracted([examples[at] for at in places], model), strict=True))
        seconds += time.process_time() - started
    return [texts[at] for at in range(len(examples))], seconds


def by_resiliparse(examples: list[Example]) -> tuple[list[str], float]:
    started = time.process_time()
    texts = [extract_plain_text(example.html.decode(), main_content=True) for example in examples]
    return texts, time.process_time() - started


def by_trafilatura(examples: list[Example], python: str) -> tuple[list[str], float]:
    script = Path(__file__).parent / "peers" / "with_trafilatura.py"
    pages = json.dumps([example.html.decode() for example in examples]).encode()
    return json.loads(
        subprocess.run([python, script], input=pages, stdout=subprocess.PIPE, check=True).stdout
    )


def table(examples: list[Example], texts: dict[str, list[str]], folds: set[int]) -> list[dict]:
    places = defaultdict(list)
    for at, example in enumerate(examples):
        for row in rows_of(example) if fold_of(example) in folds else []:
            places[row].append(at)
    return [
        {"F1 on": row, "pages": len(places[row])}
        | {
            name: f"{score([(examples[at], own[at]) for at in places[row]]):.3f}"
            for name, own in texts.items()
        }
        for row in sorted(places)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--trafilatura", help="The Python of an environment that has it.")
    options = parser.parse_args()
    examples = examples_in(options.data)
    with tempfile.TemporaryDirectory() as scratch:
        results = {"ELMOD": cross_validated(examples, Path(scratch)), "Resiliparse": by_resiliparse(examples)}
    if options.trafilatura:
        results["trafilatura"] = by_trafilatura(examples, options.trafilatura)
    texts, every = {name: own for name, (own, _) in results.items()}, set(range(FOLDS))
    show_table(table(examples, texts, every - set(TUNING_FOLDS)), "Sites neither fitted nor tuned on")
    show_table(table(examples, texts, every), "All sites, none of them fitted on")
    for name, (_, seconds) in results.items():
        print(f"{name}: {1000 * seconds / len(examples):.1f} ms of CPU a page")


if __name__ == "__main__":
    main()
