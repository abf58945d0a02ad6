"""Quality labels for translations: from a file, or from COMETKiwi on a stratified pilot."""

import subprocess
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from elmod_assets.crawl.locations import Opener
from elmod_assets.crawl.tables import column, read_rows, score_in
from elmod_assets.curate.corpus import FINAL, corpus_parts
from elmod_assets.curate.parts import draws
from elmod_assets.errors import ElmodError
from elmod_assets.store.files import read_json
from elmod_assets.store.funnel import PASSED
from elmod_assets.store.stage import Catalog
from elmod_assets.synthetic.translate import TRANSLATED_CORPUS

SCHEMA = pl.Schema({"original": pl.String, "translation": pl.String, "score": pl.Float64})
_PILOT_CHARACTERS = 800  # COMETKiwi reads 512 tokens of source and translation together


def _rows(location: str, opener: Opener) -> Iterator[tuple[str, str, float]]:
    for number, row in read_rows(location, opener):
        score = score_in(row, "mean" if "mean" in row and "score" not in row else "score", number, 100)
        yield str(column(row, "original", number)), str(column(row, "translation", number)), score


def read_labels(location: str, opener: Opener) -> pl.DataFrame:
    """Scores run from 0 to 1, or from 0 to 100 as in MLQE-PE, whose column is called `mean`."""
    labels, score = pl.DataFrame(list(_rows(location, opener)), SCHEMA, orient="row"), pl.col("score")
    return labels.with_columns(score / pl.when(score.max() > 1).then(100).otherwise(1))


def _first_lines(original: str, translation: str) -> tuple[str, str]:
    """As many lines of each, so that they say the same."""
    first, second = ([line for line in text.split("\n") if line.strip()] for text in (original, translation))
    count = next(
        (n for n in range(1, len(first)) if len("".join(first[: n + 1])) > _PILOT_CHARACTERS), len(first)
    )
    return " ".join(" ".join(first[:count]).split()), " ".join(" ".join(second[:count]).split())


def pilot(catalog: Catalog, source: str, documents: int) -> pl.DataFrame:
    """Each route gives in turn, so that the rare long documents are there too."""
    shards = catalog.need(TRANSLATED_CORPUS, source).shards()
    every = pl.concat(shard.read("parent_id", "route", "reason").filter(PASSED) for shard in shards)
    ranked = every.with_columns(draw=draws(every["parent_id"], catalog.recipe.seed))
    chosen = (
        ranked.sort(pl.col("draw").rank("ordinal").over("route"), "route")
        .head(documents)["parent_id"]
        .implode()
    )
    pairs = []
    for shard, part in zip(shards, corpus_parts(catalog, source, FINAL), strict=True):
        texts = dict(shard.read("parent_id", "text").filter(pl.col("parent_id").is_in(chosen)).rows())
        for batch in part.batches(where=pl.col("doc_id").is_in(chosen)):
            pairs += [
                _first_lines(text, texts[i]) for i, text in batch.select("doc_id", "text").rows() if texts[i]
            ]
    return pl.DataFrame(pairs, SCHEMA.names()[:2], orient="row")


def comet_scores(pairs: pl.DataFrame, command: list[str], folder: Path) -> pl.DataFrame:
    """Through its command, since COMET needs other versions of our libraries."""
    files = [folder / name for name in ("original.txt", "translation.txt", "scores.json")]
    try:
        for texts, file in zip(pairs, files, strict=False):
            file.write_text("\n".join(texts) + "\n", encoding="utf-8")
        arguments = [*command, "-s", str(files[0]), "-t", str(files[1]), "--to_json", str(files[2])]
        subprocess.run(arguments, check=True, capture_output=True, text=True)
        (scored,) = read_json(files[2]).values()
        return pairs.with_columns(score=pl.Series([float(row["COMET"]) for row in scored]).clip(0, 1))
    except (OSError, subprocess.CalledProcessError, ValueError, KeyError) as error:
        cause = (getattr(error, "stderr", None) or str(error)).strip().rpartition("\n")[2]
        raise ElmodError(
            f"{command[0]} gave no scores ({cause}); check translation_quality.comet_command."
        ) from None
    finally:
        for file in files:
            file.unlink(missing_ok=True)
