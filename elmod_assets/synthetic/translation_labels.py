"""Quality labels for translations: from a file, or from COMETKiwi on a stratified pilot."""

import subprocess
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import polars as pl

from elmod_assets.crawl.locations import Opener
from elmod_assets.crawl.tables import column, read_rows, score_in
from elmod_assets.curate.corpus import FINAL, corpus_parts
from elmod_assets.curate.parts import Part, draws
from elmod_assets.curate.sampling import Population, portions
from elmod_assets.errors import ElmodError
from elmod_assets.store.files import publishing, read_json
from elmod_assets.store.funnel import PASSED
from elmod_assets.store.job import Job
from elmod_assets.store.shard import Shard
from elmod_assets.synthetic.translate import TRANSLATED_CORPUS

_PAIR = pl.Schema({"original": pl.String, "translation": pl.String})
SCHEMA = pl.Schema(_PAIR | {"score": pl.Float64()})
_PILOT_CHARACTERS = 800  # COMETKiwi reads 512 tokens of source and translation together


def _rows(location: str, opener: Opener) -> Iterator[tuple[str, str, float]]:
    for number, row in read_rows(location, opener):
        score = score_in(row, "mean" if "mean" in row and "score" not in row else "score", number, 100)
        yield str(column(row, "original", number)), str(column(row, "translation", number)), score


def read_labels(location: str, opener: Opener) -> pl.DataFrame:
    """Reads scores from 0 to 1, or from 0 to 100 as in MLQE-PE, whose column is called `mean`."""
    labels, score = pl.DataFrame(list(_rows(location, opener)), SCHEMA, orient="row"), pl.col("score")
    return labels.with_columns(score / pl.when(score.max() > 1).then(100).otherwise(1))


def _first_lines(original: str, translation: str) -> tuple[str, str]:
    """Returns the beginning of each on one line. Both have as many lines, so that they say the same."""
    first, second = ([line for line in text.split("\n") if line.strip()] for text in (original, translation))
    count = min(1, len(first))
    while count < len(first) and len("".join(first[: count + 1])) <= _PILOT_CHARACTERS:
        count += 1
    return " ".join(" ".join(first[:count]).split()), " ".join(" ".join(second[:count]).split())


def even_shares(total: int, sizes: list[int]) -> list[int]:
    """Splits `total` as evenly as it can without giving anyone more than their size."""
    shares = [0] * len(sizes)
    for done, place in enumerate(sorted(range(len(sizes)), key=sizes.__getitem__)):
        shares[place] = min(sizes[place], total // (len(sizes) - done))
        total -= shares[place]
    return shares


def _kept(translations: Shard) -> pl.DataFrame:
    return translations.read("parent_id", "route", "reason").filter(PASSED)


def _count_routes(translations: Shard) -> Counter[str]:
    return Counter(_kept(translations)["route"])


def _write_pairs(translations: Shard, originals: Part, quotas: dict[str, int], seed: int, path: Path) -> None:
    """Writes the beginnings of the documents with the lowest draws, as many of each route as its quota."""
    kept = _kept(translations)
    kept = kept.with_columns(draw=draws(kept["parent_id"], seed))
    rank = pl.col("draw").rank("ordinal").over("route")
    chosen = kept.filter(rank <= pl.col("route").replace_strict(quotas, default=0))["parent_id"].implode()
    texts = dict(translations.read("parent_id", "text").filter(pl.col("parent_id").is_in(chosen)).rows())
    pairs = [
        _first_lines(original, texts[doc_id])
        for batch in originals.batches(where=pl.col("doc_id").is_in(chosen))
        for doc_id, original in batch.select("doc_id", "text").rows()
        if texts[doc_id]
    ]
    with publishing(path, flush=False) as file:
        pl.DataFrame(pairs, _PAIR, orient="row").write_parquet(file)


def draw_pilot(job: Job, source: str, documents: int) -> list[Path]:
    """Has the workers write pairs of an original and its translation, and returns their files.

    The routes get even shares of the sampled shards, so that the rare long documents are there too.
    """
    seed, pool = job.recipe.seed, job.pool.outside_the_driver()
    translated = job.catalog.need(TRANSLATED_CORPUS, source)
    shards = [portion.part.text for portion in portions([Population([translated])], documents, seed)]
    counts = job.run([partial(_count_routes, shard) for shard in shards], pool)
    totals = sum(counts, Counter[str]())
    routes, quotas = sorted(totals), [dict[str, int]() for _ in shards]
    for route, wanted in zip(routes, even_shares(documents, [totals[name] for name in routes]), strict=True):
        for quota, share in zip(quotas, even_shares(wanted, [own[route] for own in counts]), strict=True):
            quota[route] = share
    stems = [shard.stem for shard in translated.shards()]
    originals = dict(zip(stems, corpus_parts(job.catalog, source, FINAL), strict=True))
    files = [job.shared_scratch / f"pilot-{number}.parquet" for number in range(len(shards))]
    calls = [
        partial(_write_pairs, shard, originals[shard.stem], quota, seed, path)
        for shard, quota, path in zip(shards, quotas, files, strict=True)
    ]
    job.run(calls, pool)
    return files


def read_pilot(files: list[Path]) -> pl.DataFrame:
    return pl.concat([_PAIR.to_frame(), *(pl.read_parquet(path.read_bytes()) for path in files)])


def comet_scores(pairs: pl.DataFrame, command: list[str], folder: Path) -> pl.DataFrame:
    """Adds a `score` to each pair. It runs COMET's command, since that needs other versions of libraries."""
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
