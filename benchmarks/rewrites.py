"""How many bad rewrites pass the checks, and how many good ones are lost.

    python -m benchmarks.rewrites [DATA]

All are rewrites of the sample's pages. `data/real_rewrites.jsonl` has what `ibm-granite/granite-4.0-350m`
replied to the German prompts, at a temperature of 0.7 and in up to 400 tokens. Its faults are model-labelled.
With DATA, it also says how much of what people wrote would be taken for garbled.
"""

import argparse
import random
from collections.abc import Iterator
from pathlib import Path

import polars as pl
import yaml

from elmod_assets.cli.terminal import show_table
from elmod_assets.crawl.page.examples import read_pages
from elmod_assets.curate.parts import beginning
from elmod_assets.recipe.language import load_language
from elmod_assets.recipe.learning import Rephrase
from elmod_assets.sample.pack import pages
from elmod_assets.synthetic.checks import without_preamble
from elmod_assets.synthetic.content import findings_of
from elmod_assets.synthetic.verdicts import with_verdicts
from elmod_assets.text.normalize import language_of

FOLDER = Path(__file__).parent / "data"
GERMAN = load_language("de")
_ARTICLES = "der die das dem den des ein eine einem einer".split()


def garbled(text: str, draw: random.Random) -> str:
    """Every eighth word is moved, made an article, or given the end of another."""
    words = text.split(" ")
    for at in range(draw.randrange(8), len(words) - 2, 8):
        match draw.randrange(3):
            case 0:
                words[at], words[at + 2] = words[at + 2], words[at]
            case 1:
                words[at] = draw.choice(_ARTICLES)
            case _:
                words[at] = words[at][:5] + draw.choice(words)[-4:].lower()
    return " ".join(words)


def written_cases() -> Iterator[dict[str, str]]:
    cases, draw = yaml.safe_load((FOLDER / "rewrites.yaml").read_bytes()), random.Random(0)
    for case in cases:
        text, other = case["text"].strip(), draw.choice([c for c in cases if c["page"] != case["page"]])
        texts = {
            "good": text,
            "other subject": other["text"].strip(),
            "garbled": garbled(text, draw),
            **{fault: f"{text} {case[fault]}" for fault in ("talk", "number", "name")},
        }
        for kind, own in texts.items():
            yield {"set": "written", "kind": kind, "page": case["page"], "style": case["style"], "text": own}


def judged(cases: pl.DataFrame) -> pl.DataFrame:
    sources = {page["url"].rpartition("/")[2]: page.get("text") for page in reversed(pages())}
    texts = pl.Series([without_preamble(text, GERMAN.prompts) for text in cases["text"]])
    cases = cases.with_columns(text=texts, source=pl.col("page").replace_strict(sources))
    return with_verdicts(cases, Rephrase(), GERMAN)


def show_false_garble(data: Path) -> None:
    """With no source, so that no word is excused."""
    for name in ("news_de", "forums"):
        texts = [beginning(page.text or "", 300) for page in read_pages(data / "pages" / f"{name}.jsonl.zst")]
        found = [findings_of(text, "", "", GERMAN) for text in texts if language_of(text) == "de"]
        odd = sum(own.odd_share > Rephrase().max_odd_share for own in found)
        wrong = sum(own.wrong_article_share > Rephrase().max_wrong_article_share for own in found)
        print(f"{name}: of {len(found)}, {odd} would be `garbled` and {wrong} `wrong_articles`")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?")
    data, real = parser.parse_args().data, pl.read_ndjson(FOLDER / "real_rewrites.jsonl")
    cases = judged(pl.concat([pl.DataFrame(written_cases()), real], how="diagonal"))
    reason = pl.col("reason")
    table = cases.group_by("set", "kind", maintain_order=True).agg(
        rewrites=pl.len(),
        passed=reason.is_null().sum(),
        reasons=reason.drop_nulls().unique(maintain_order=True).str.join(", "),
    )
    show_table(table.to_dicts(), "Rewrites that pass the checks")
    if data:
        show_false_garble(data)


if __name__ == "__main__":
    main()
