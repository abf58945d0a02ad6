"""Counts the German lexicon that the checks on rewrites use.

    python -m benchmarks.lexicon DATA

It leaves out the encyclopedia articles on which `benchmarks.rewrites` measures those checks.
"""

import argparse
from pathlib import Path

import polars as pl

from elmod_assets.synthetic.lexicon import EXPECTED_PAIRS, FOLDER, PHRASE, files_of

# A noun often follows one of these, at most an adjective apart. A name seldom does.
DETERMINERS = """der die das dem den des ein eine einem einen einer eines im am zum zur vom beim ins kein keine
    diese dieser dieses diesem diesen seine seiner seinen ihre ihrer ihren viele vielen alle allen andere
    anderen einige mehrere zwei drei""".split()
MAX_DETERMINED_SHARE, MIN_NAME_TEXTS = 0.1, 5
ADJECTIVE = r"^\p{Ll}{2,}(?:ig|ich|isch|al|iv|bar|end|oss|eu|ut|ein)e[mnrs]?$"


def held_out_titles(data: Path) -> list[str]:
    return pl.read_ndjson(data / "text_de" / "wikipedia_de.jsonl.gz")["title"].to_list()[::8]


def texts_in(data: Path) -> pl.Series:
    encyclopedias = (pl.read_ndjson(data / "text_de" / f"{n}.jsonl.gz") for n in ("klexikon", "wikipedia_de"))
    held_out = pl.col("title").is_in(held_out_titles(data))
    others = (pl.read_ndjson(data / f"{n}.jsonl.gz") for n in ("text_de/laws", "labels/education_de"))
    return pl.concat([own["text"] for own in (*(own.filter(~held_out) for own in encyclopedias), *others)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    texts, c = texts_in(parser.parse_args().data), pl.col
    phrases = pl.DataFrame({"written": texts.str.extract_all(PHRASE)}).with_row_index("text")
    tokens = (
        phrases.explode("written")
        .with_row_index("phrase")
        .with_columns(c("written").str.split(" "))
        .explode("written")
        .drop_nulls()
        .with_columns(word=c("written").str.to_lowercase().str.replace_all("ß", "ss"))
        .with_columns(before=pl.when(c("phrase").diff() == 0).then(c("word").shift()))
    )
    follows = c("before").is_in(DETERMINERS).fill_null(False)
    is_adjective = c("written").str.contains(ADJECTIVE) | (follows & c("written").str.contains(r"^\p{Ll}"))
    is_common = follows | is_adjective.shift() | ~c("written").str.contains(r"^\p{Lu}\p{Ll}{2}")
    words = (
        tokens.with_columns(is_common=is_common)
        .group_by("word")
        .agg(count=pl.len(), texts=c("text").n_unique(), common=c("is_common").mean(), inside=c("before").count())
        .filter(c("texts") > 1)
        .with_columns(
            is_name=(c("common") < MAX_DETERMINED_SHARE)
            & (c("texts") >= MIN_NAME_TEXTS)
            & (c("inside") > c("count") / 4)
        )
    )
    counts = words.select("word", c("count").cast(pl.Int64))
    pairs = tokens.select("before", "word").unique().join(counts, "word")
    pairs = pairs.join(counts, left_on="before", right_on="word")
    pairs = pairs.filter(c("count") * c("count_right") >= EXPECTED_PAIRS * counts["count"].sum())
    FOLDER.mkdir(exist_ok=True)
    tables = words.select("word", "count", "is_name"), pairs.select(pair=c("before") + " " + c("word"))
    for table, path in zip(tables, files_of("de"), strict=True):
        table.sort(table.columns[0]).write_parquet(path, compression_level=19)
        print(f"{path.name}: {table.height:,} rows")


if __name__ == "__main__":
    main()
