"""Counts the German lexicon that the checks on rewrites use.

python -m benchmarks.lexicon DATA
"""

import argparse
from collections import Counter
from itertools import combinations
from pathlib import Path

import polars as pl

from elmod_assets.synthetic.lexicon import EXPECTED_PAIRS, FOLDER, PHRASE, files_of

# The genders that can follow each: masculine, feminine, neuter, and the plural.
ARTICLES = {
    word: genders
    for words, genders in {
        "das ins": "n",
        "die diese keine": "fp",
        "eine einer zur": "f",
        "der dieser": "mfp",
        "den diesen keinen": "mp",
        "einen": "m",
        "dem des ein kein einem eines diesem dieses im am zum vom beim": "mn",
    }.items()
    for word in words.split()
}
# A noun often follows one of these, at most an adjective apart. A name seldom does.
DETERMINERS = [
    *ARTICLES,
    *"seine seiner seinen ihre ihrer ihren viele vielen alle allen".split(),
    *"andere anderen einige mehrere zwei drei".split(),
]
MAX_DETERMINED_SHARE, MIN_NAME_TEXTS = 0.1, 5
MIN_ARTICLES, MIN_EXPLAINED_SHARE = 4, 0.9  # of a noun, to tell its genders
ADJECTIVE = r"^\p{Ll}{2,}(?:ig|ich|isch|al|iv|bar|end|oss|eu|ut|ein)e[mnrs]?$"
PLURAL_ENDINGS = ("er", "el", "en")  # "der Lehrer" and "die Lehrer"


def texts_in(data: Path) -> pl.Series:
    names = ("text_de/klexikon", "text_de/wikipedia_de", "text_de/laws", "labels/education_de")
    return pl.concat([pl.read_ndjson(data / f"{name}.jsonl.gz")["text"] for name in names])


def genders_of(noun: str, articles: list[str]) -> str | None:
    """Returns all genders that are among the fewest which explain the articles seen with it."""
    seen = Counter(ARTICLES[article] for article in articles)
    for size in (1, 2) if len(articles) >= MIN_ARTICLES else ():
        found = {
            gender
            for chosen in combinations("mfnp", size)
            if sum(n for allowed, n in seen.items() if set(allowed) & set(chosen))
            >= MIN_EXPLAINED_SHARE * len(articles)
            for gender in chosen
        }
        if found:
            return "".join(sorted(found | {"p"} if noun.endswith(PLURAL_ENDINGS) else found))
    return None


def tokens_in(texts: pl.Series) -> pl.DataFrame:
    """Returns each word with the two before it in its phrase, and what they say about it."""
    c = pl.col
    phrases = pl.DataFrame({"written": texts.str.extract_all(PHRASE)}).with_row_index("text")
    tokens = (
        phrases.explode("written")
        .with_row_index("phrase")
        .with_columns(c("written").str.split(" "))
        .explode("written")
        .drop_nulls()
        .with_columns(word=c("written").str.to_lowercase().str.replace_all("ß", "ss"))
        .with_columns(
            before=pl.when(c("phrase").diff() == 0).then(c("word").shift()),
            second_before=pl.when(c("phrase").diff(2) == 0).then(c("word").shift(2)),
            is_capitalized=c("written").str.contains(r"^\p{Lu}\p{Ll}{2}"),
            is_declined=c("written").str.contains(r"^\p{Ll}{2,}e[mnrs]?$"),
        )
    )
    follows = c("before").is_in(DETERMINERS).fill_null(False)
    may_be_adjective = c("written").str.contains(ADJECTIVE) | (
        follows & c("written").str.contains(r"^\p{Ll}")
    )
    article = pl.when(c("is_declined").shift() & ~follows).then("second_before").otherwise("before")
    return tokens.with_columns(
        is_common=follows | may_be_adjective.shift() | ~c("is_capitalized"),
        is_attribute=follows & c("is_declined") & c("is_capitalized").shift(-1),
        article=pl.when(c("is_capitalized") & article.is_in(list(ARTICLES))).then(article),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    tokens, c = tokens_in(texts_in(parser.parse_args().data)), pl.col
    words = tokens.group_by("word").agg(
        count=pl.len().cast(pl.Int64),
        texts=c("text").n_unique(),
        common=c("is_common").mean(),
        inside=c("before").count(),
        is_adjective=c("is_attribute").mean() > 0.2,
        articles=c("article").drop_nulls(),
    )
    words = words.filter(c("texts") > 1)
    is_bare = (c("common") < MAX_DETERMINED_SHARE) & (c("inside") > c("count") / 4)
    words = words.with_columns(
        is_name=is_bare & (c("texts") >= MIN_NAME_TEXTS),
        genders=pl.Series([genders_of(*row) for row in words.select("word", "articles").rows()]),
        allows=c("word").replace_strict(ARTICLES, default=None),
    )
    counts = words.select("word", "count")
    pairs = tokens.select("before", "word").unique().join(counts, "word")
    pairs = pairs.join(counts, left_on="before", right_on="word")
    pairs = pairs.filter(c("count") * c("count_right") >= EXPECTED_PAIRS * counts["count"].sum())
    tables = (
        words.select("word", "count", "is_name", "is_adjective", "genders", "allows"),
        pairs.select(pair=c("before") + " " + c("word")),
    )
    FOLDER.mkdir(exist_ok=True)
    for table, path in zip(tables, files_of("de"), strict=True):
        table.sort(table.columns[0]).write_parquet(path, compression_level=19)
        print(f"{path.name}: {table.height:,} rows")


if __name__ == "__main__":
    main()
