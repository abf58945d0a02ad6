"""The stage that puts tokenized documents in the order in which they are trained on. It copies no token."""

from pathlib import Path

import numpy as np
import polars as pl
import pyarrow.parquet as pq
import xxhash
from pydantic import BaseModel

from elmod_assets.curate.dedup.stage import DEDUPLICATED
from elmod_assets.curate.parts import draws
from elmod_assets.errors import NotBuilt
from elmod_assets.model.stream import ENTRY, Stream, token_suffix
from elmod_assets.recipe.learning import Mix
from elmod_assets.recipe.settings import GERMAN, REPHRASED
from elmod_assets.store.files import write_json
from elmod_assets.store.funnel import PASSED
from elmod_assets.store.home import Home
from elmod_assets.store.job import Job
from elmod_assets.store.manifest import Check, Manifest
from elmod_assets.store.stage import Catalog, Facts, Output, Stage
from elmod_assets.tokens.allot import ANNEAL, PHASES, STABLE, Allotment, asked_shares
from elmod_assets.tokens.feeds import feeds_of
from elmod_assets.tokens.kept import MIX_NAME
from elmod_assets.tokens.tokenize import TOKENIZED
from elmod_assets.tokens.tokenizer import TOKENIZER, TokenizerFacts
from elmod_assets.tokens.weights import cluster_sizes, with_weights

MEETS_WEIGHTS, ANNEALS = "meets_its_weights", "has_text_to_anneal_on"
VALIDATION = "validation"
_TOLERANCE = 0.005
_ENOUGH_ANNEALING = 0.5  # of its share
_ENTRIES_AT_ONCE = 250_000
_USES = pl.Schema(
    dict.fromkeys(("phase", "source", "doc_id", "root_id"), pl.String)
    | {"length": pl.Int64, "position": pl.Int64}
)
# Which documents are held out must not depend on the seed, or experiments could not be compared.
_VALIDATION_SEED = 0x56414C


class Share(BaseModel):
    phase: str
    source: str
    asked: float
    got: float
    tokens: int
    epochs: float


class MixFacts(Facts):
    tokens: int
    ranges: dict[str, tuple[int, int]]  # of each phase: its first position and its tokens
    table: list[Share]
    most_uses: int  # of one document
    documents: int
    crawls: list[str]
    made_from: list[tuple[str, str, str]]  # stage, source and fingerprint
    not_rephrased: list[str]
    stable_digest: str | None = None  # all that the base checkpoint depends on; None: the whole mix


def _inputs(catalog: Catalog) -> list[Manifest]:
    return [manifest for feed in feeds_of(catalog) for manifest in feed.manifests]


def _settings(catalog: Catalog, _: str) -> object:
    return catalog.recipe.mix, [(m.stage, m.source, m.digest) for m in _inputs(catalog)]


def _documents(catalog: Catalog) -> tuple[pl.DataFrame, list[str]]:
    """A row for each document that may be used, and the files of tokens that the rows point into."""
    frames, files = [], list[str]()
    suffix = token_suffix(TokenizerFacts.of(catalog.need(TOKENIZER)).vocab_size)
    for name, _, (tokens, exclusions, *labels) in feeds_of(catalog):
        beside, topics = (tokens.shards(), exclusions.shards()), labels and labels[0].shards()
        for number, (tokenized, verdicts) in enumerate(zip(*beside, strict=True)):
            allowed = verdicts.read("doc_id", "reason").filter(PASSED)["doc_id"]
            frame = tokenized.read().filter(pl.col("root_id").is_in(allowed.implode()))
            frame = frame.with_columns(source=pl.lit(name), file=len(files), topic=pl.lit(None, pl.String))
            frame = frame.update(topics[number].read(), on="doc_id") if topics else frame
            frames.append(frame.cast({"source": pl.Categorical, "topic": pl.Categorical}))
            files.append(tokenized.side(suffix).relative_to(catalog.home.base).as_posix())
    if not frames:
        raise NotBuilt(
            "tokenized_shards is missing or out of date; materialize it first, or use `elmod run`."
        )
    return pl.concat(frames, rechunk=True), files


def held_out(documents: pl.DataFrame, share: float) -> pl.Series:
    """By the id that a document descends from, so that its rewrites are held out with it."""
    frame = documents.select(
        "source", "root_id", "doc_id", draw=draws(documents["root_id"], _VALIDATION_SEED)
    )
    # A small source gives one document too, unless that is all it has.
    first = (pl.col("draw") == pl.col("draw").min().over("source")) & (pl.len().over("source") > 1)
    roots = frame.filter((pl.col("draw") < share) | (first & (pl.col("root_id") == pl.col("doc_id"))))[
        "root_id"
    ]
    return documents["root_id"].is_in(roots.implode())


def _table(documents: pl.DataFrame, entries: pl.DataFrame, mix: Mix) -> list[Share]:
    available = dict(documents.group_by("source").agg(pl.col("tokens").sum()).rows())
    rows = []
    for phase, asked in asked_shares(mix).items():
        got = dict(entries.filter(phase=phase).group_by("source").agg(pl.col("length").sum()).rows())
        for source in sorted(asked | got):
            tokens = got.get(source, 0)
            share, epochs = tokens / max(1, sum(got.values())), tokens / available.get(source, 1)
            rows.append(
                Share(
                    phase=phase,
                    source=source,
                    asked=asked.get(source, 0),
                    got=share,
                    tokens=tokens,
                    epochs=epochs,
                )
            )
    return rows


def _meets_weights(table: list[Share], optional: set[str]) -> Check:
    off = [row for row in table if abs(row.got - row.asked) > _TOLERANCE]
    gaps = sorted({row.source for row in off} & optional)
    missed = sorted({row.source for row in off} - optional - ({GERMAN} if gaps else set()))
    description = (
        f"{', '.join(missed)} miss their shares." if missed else "Every required source has its share."
    )
    description += f" There is too little of {', '.join(gaps)}, and {GERMAN} makes up for it." * bool(gaps)
    return Check(name=MEETS_WEIGHTS, passed=not missed, description=description)


def _write(order: pl.DataFrame, documents: pl.DataFrame, stream: Path, uses: Path) -> None:
    entries, done = np.lib.format.open_memmap(stream, "w+", ENTRY, (order.height,)), 0
    with pq.ParquetWriter(
        uses, _USES.to_arrow(compat_level=pl.CompatLevel.oldest()), compression="zstd"
    ) as writer:
        for part in order.iter_slices(_ENTRIES_AT_ONCE):
            part = part.hstack(documents.select("doc_id", "root_id", "file", "start")[part["row"]])
            for name in ENTRY.names or ():
                entries[name][done : done + part.height] = part[name].to_numpy()
            writer.write_table(part.select(_USES.names()).cast(_USES).to_arrow())
            done += part.height
    entries.flush()


def _hash_of_stable(stable: pl.DataFrame, documents: pl.DataFrame, files: list[str]) -> str:
    """A file counts by its path, which names its content. Its number depends on the other sources."""
    keys = np.array([xxhash.xxh3_64_intdigest(path.encode()) for path in files], np.uint64)
    digest = xxhash.xxh3_128()
    for part in stable.iter_slices(_ENTRIES_AT_ONCE):
        file, start = documents.select("file", "start")[part["row"]]
        for column in (keys[file.to_numpy()], start.to_numpy(), part["length"].to_numpy()):
            digest.update(column.astype("<u8").tobytes())
    return digest.hexdigest()


def _anneals_in_full(ranges: dict[str, tuple[int, int]], mix: Mix) -> Check:
    (_, stable), (_, anneal) = ranges[STABLE], ranges[ANNEAL]
    share = anneal / (stable + anneal)
    passed = share >= _ENOUGH_ANNEALING * mix.anneal_share
    fix = "" if passed else " Its sources have no more; change mix.anneal_weights, or give mix.budget."
    return Check(name=ANNEALS, passed=passed, description=f"Annealing has {share:.1%} of the tokens.{fix}")


def _build(job: Job) -> Output:
    catalog, mix, folder = job.catalog, job.recipe.mix, job.scratch()
    documents, files = _documents(catalog)
    documents = documents.with_row_index("row").with_columns(
        held_out=held_out(documents, mix.validation_share)
    )
    clusters = cluster_sizes([m for m in _inputs(catalog) if m.stage == DEDUPLICATED.name])
    # The plan works on numbers. Ids, which take most of the memory, are added as it is written.
    training = (
        with_weights(documents, clusters, mix)
        .filter(~pl.col("held_out"))
        .select("row", "source", "tokens", "fwe_de", "weight")
    )
    crawls, rephrased = (
        [feed.source for feed in feeds_of(catalog) if feed.name == n] for n in (GERMAN, REPHRASED)
    )
    optional = {*mix.optional, *[REPHRASED] * (len(rephrased) < len(crawls))}
    allotment = Allotment(training, mix, optional)
    entries = allotment.entries(mix.seed)
    validation = documents.filter("held_out")
    validation = validation.sort("source", draws(validation["doc_id"], 0)).with_columns(
        phase=pl.format(f"{VALIDATION}:{{}}", "source").cast(pl.Categorical), length="tokens"
    )
    order = pl.concat([entries, validation.select(entries.columns)])
    order = order.with_columns(position=pl.col("length").cum_sum() - pl.col("length"))
    outputs = {"order": folder / "order.npy", "uses": folder / "uses.parquet", "files": folder / "files.json"}
    _write(order, documents, outputs["order"], outputs["uses"])
    write_json(outputs["files"], files)
    ranges = order.group_by("phase", maintain_order=True).agg(
        pl.col("position").first(), pl.col("length").sum()
    )
    table, uses = _table(training, entries, mix), np.bincount(entries["row"].to_numpy())
    facts = MixFacts(
        tokens=int(entries["length"].sum()),
        ranges=dict.fromkeys(PHASES, (0, 0)) | {name: (start, size) for name, start, size in ranges.rows()},
        table=table,
        most_uses=int(uses.max()),
        documents=int(np.count_nonzero(uses)),
        crawls=crawls,
        made_from=[(m.stage, m.source or "", m.fingerprint) for m in _inputs(catalog)],
        not_rephrased=[crawl for crawl in crawls if crawl not in rephrased],
        stable_digest=_hash_of_stable(entries.filter(phase=STABLE), documents, files),
    )
    return Output(
        files=outputs,
        facts=facts,
        checks=[_meets_weights(table, optional), _anneals_in_full(facts.ranges, mix)],
    )


def stable_digest(mix: Manifest) -> str:
    return MixFacts.of(mix).stable_digest or mix.digest


def stream_of(mix: Manifest, home: Home) -> Stream:
    return Stream(str(mix.file("order")), str(mix.file("files")), str(home.base))


MIX = Stage(
    MIX_NAME,
    1,
    _settings,
    _build,
    needs=(TOKENIZER,),
    after=tuple(TOKENIZED.values()),
    facts=MixFacts,
    checks=(MEETS_WEIGHTS, ANNEALS),
)
