"""Measures translation on Debian's reference manual, and the quality proxy on MLQE-PE.

    python benchmarks/translation.py manual /usr/share/debian-reference [CHAPTER...]
    python benchmarks/translation.py proxy TRAIN.tsv TEST.tsv

The manual is in the packages debian-reference-en and debian-reference-de.
"""

import json
import re
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from resiliparse.parse.html import HTMLTree
from sacrebleu import corpus_chrf
from scipy.stats import pearsonr, spearmanr

from benchmarks.homes import build, new_home
from elmod_assets.crawl.locations import Opener
from elmod_assets.lineage.views import connect
from elmod_assets.recipe.language import load_language
from elmod_assets.synthetic.proxy import Proxy, damaged, features, ratios_of
from elmod_assets.synthetic.translate import TRANSLATED_CORPUS
from elmod_assets.synthetic.translation_labels import read_labels

FENCED = re.compile(r"(?s)```.*?```")


def chapter(path: Path) -> str:
    """Its paragraphs, and its listings as fenced code."""
    nodes = HTMLTree.parse(path.read_text("utf-8")).body.query_selector_all("p:not(.title):not(td p), pre")[:]
    blocks = [f"```\n{n.text.strip()}\n```" if n.tag == "pre" else " ".join(n.text.split()) for n in nodes]
    return "\n\n".join(filter(None, blocks))


def manual(folder: str, *names: str) -> None:
    names = names or ("ch03", "ch04", "ch05")
    english, german = ({n: chapter(Path(folder, f"{n}.{code}.html")) for n in names} for code in ("en", "de"))
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch, "manual.jsonl")
        source.write_text(
            "".join(json.dumps({"id": name, "text": text}) + "\n" for name, text in english.items())
        )
        unfiltered = {"line": {"enabled": False}, "document": {"enabled": False}}
        translation = {
            "source": "english",
            "llm": {"model": "google-t5/t5-small"},
            "sentence_prefix": "translate English to German: ",
            "max_untranslated_share": 0.2,
        }
        catalog = new_home(
            scratch, {"english": {"paths": str(source), "filters": unfiltered}, "translation": translation}
        )
        started = time.monotonic()
        print(build(catalog, "translated_corpus").need(TRANSLATED_CORPUS, "english").counts)
        print(f"{time.monotonic() - started:.0f} s")
        query = (
            "SELECT source_id, t.text, c.text, untranslated_share FROM english.translated t JOIN "
            "english.corpus c ON c.doc_id = parent_id"
        )
        rows = connect(catalog).connection.execute(query).fetchall()
    for name, text, masked, untranslated in rows:
        kept = FENCED.findall(text) == FENCED.findall(masked) and text.count("\n\n") == masked.count("\n\n")
        print(f"{name}: paragraphs and code kept: {kept}; left in English: {untranslated:.1%}")
    ours, theirs, copied = (
        [FENCED.sub("", t).split("\n\n") for t in texts]
        for texts in zip(*((r[1], german[r[0]], r[2]) for r in rows), strict=True)
    )
    aligned = [
        own
        for chapters in zip(ours, theirs, copied, strict=True)
        if len({*map(len, chapters)}) == 1
        for own in zip(*chapters, strict=True)
        if own[1]
    ]
    for label, column in (("t5-small", 0), ("the English text itself", 2)):
        print(
            f"chrF of {label} on {len(aligned)} paragraphs: "
            f"{corpus_chrf([p[column] for p in aligned], [[p[1] for p in aligned]]).score:.1f}"
        )


def proxy(train_file: str, test_file: str) -> dict[str, float]:
    from sklearn.ensemble import GradientBoostingRegressor

    train, test = (read_labels(file, Opener()) for file in (train_file, test_file))
    languages = load_language("de"), load_language("en")
    model = Proxy.fit(train, *languages)

    def guess(rows: pl.DataFrame) -> np.ndarray:
        return model.predict(features(rows["translation"], ratios_of(rows), *languages))

    lengths = [rows["translation"].str.len_chars().to_numpy()[:, None] for rows in (train, test)]
    by_length = GradientBoostingRegressor(max_depth=2).fit(lengths[0], train["score"]).predict(lengths[1])
    figures = {
        f"{name} {how.__name__}": float(how(guesses, test["score"])[0])
        for name, guesses in (("proxy", guess(test)), ("length only", by_length))
        for how in (pearsonr, spearmanr)
    }
    faulty = pl.DataFrame([damaged(*row) for row in test.select("original", "translation").rows()])
    return figures | {
        f"{kind} ranks lower": float(
            np.mean(guess(test.with_columns(translation=faulty[kind])) < guess(test))
        )
        for kind in faulty.columns
    }


if __name__ == "__main__":
    print({"manual": manual, "proxy": proxy}[sys.argv[1]](*sys.argv[2:]) or "")
