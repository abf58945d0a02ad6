"""The stage that puts tokenized documents in the order in which they are trained on. It copies no token."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl
import xxhash
from pydantic import BaseModel

from elmod_assets.model.stream import RUN_ENTRY, Stream, token_suffix
from elmod_assets.recipe.learning import Mix
from elmod_assets.recipe.settings import GERMAN, REPHRASED
from elmod_assets.store.files import write_json
from elmod_assets.store.home import Home
from elmod_assets.store.job import Job
from elmod_assets.store.manifest import Check, Manifest
from elmod_assets.store.stage import Catalog, Facts, Output, Stage
from elmod_assets.tokens.allot import ANNEAL, PHASES, STABLE, Allotment, asked_shares
from elmod_assets.tokens.feeds import feeds_of
from elmod_assets.tokens.kept import MIX_NAME
from elmod_assets.tokens.runs import ROWS, Summary
from elmod_assets.tokens.summaries import summaries_of
from elmod_assets.tokens.tokenize import TOKENIZED
from elmod_assets.tokens.tokenizer import TOKENIZER, TokenizerFacts
from elmod_assets.tokens.weights import with_weights

MEETS_WEIGHTS, ANNEALS = "meets_its_weights", "has_text_to_anneal_on"
VALIDATION = "validation"
_TOLERANCE = 0.005
_ENOUGH_ANNEALING = 0.5  # of its share
_ENTRIES_AT_ONCE = 250_000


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


def _runs(summaries: list[Summary]) -> pl.DataFrame:
    """Those of all sources, with their tables numbered through."""
    frames, tables_before = [], 0
    for summary in summaries:
        source = pl.lit(summary.feed.name, pl.Categorical)
        frames.append(summary.runs().with_columns(pl.col("table") + tables_before, source=source))
        tables_before += len(summary.tables)
    return pl.concat(frames, rechunk=True).with_row_index("row")


def _file_list(summaries: list[Summary], catalog: Catalog) -> Iterator[dict[str, str]]:
    def relative(path: Path) -> str:
        return path.relative_to(catalog.home.base).as_posix()

    suffix = token_suffix(TokenizerFacts.of(catalog.need(TOKENIZER)).vocab_size)
    for summary in summaries:
        tokens = summary.feed.manifests[0]
        shared = {
            "folder": relative(catalog.home.folder(tokens.stage, tokens.source)),
            "suffix": suffix,
            "source": summary.feed.name,
            "summary": summary.shard.stem.name,
        }
        yield from ({"path": relative(table.side(ROWS))} | shared for table in summary.tables)


def _table(runs: pl.DataFrame, entries: pl.DataFrame, mix: Mix) -> list[Share]:
    available = dict(runs.group_by("source").agg(pl.col("tokens").sum()).rows())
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
        f"{', '.join(missed)} miss their shares; `asked_and_got` has the figures."
        if missed
        else "Every required source has its share."
    )
    if gaps:
        description += f" There is too little of {', '.join(gaps)}, and {GERMAN} makes up for it."
    return Check(name=MEETS_WEIGHTS, passed=not missed, description=description)


def _in_order(trained: pl.DataFrame, runs: pl.DataFrame) -> pl.DataFrame:
    """Puts the held-out runs after the two phases, source by source, and gives each entry its position."""
    held_out = (
        runs.filter("held_out")
        .sort("source", "draw")
        .with_columns(phase=pl.format(f"{VALIDATION}:{{}}", "source").cast(pl.Categorical), length="tokens")
    )
    order = pl.concat([trained, held_out.select(trained.columns)])
    return order.with_columns(position=pl.col("length").cum_sum() - pl.col("length"))


def _entries(order: pl.DataFrame, runs: pl.DataFrame, seed: int) -> Iterator[np.ndarray]:
    """Yields them in batches. Each use of a run shuffles its documents anew."""
    random, places = np.random.default_rng([seed, 1]), runs.select("table", "first_row", "rows", "held_out")
    for batch in order.iter_slices(_ENTRIES_AT_ONCE):
        batch = batch.hstack(places[batch["row"]])
        seeds = pl.Series(random.integers(1, 1 << 32, batch.height))
        batch = batch.with_columns(seed=pl.when("held_out").then(0).otherwise(seeds))
        yield batch.select(RUN_ENTRY.names).to_numpy(structured=True).astype(RUN_ENTRY)


def _write_order(order: pl.DataFrame, runs: pl.DataFrame, seed: int, path: Path) -> None:
    with path.open("wb") as file:
        header = {"descr": RUN_ENTRY.descr, "fortran_order": False, "shape": (order.height,)}
        np.lib.format.write_array_header_1_0(file, header)
        for entries in _entries(order, runs, seed):
            file.write(entries.tobytes())


def _hash_of_stable(stable: pl.DataFrame, runs: pl.DataFrame, seed: int, summaries: list[Summary]) -> str:
    """A table counts by its content, since its number depends on the other sources."""
    contents = [xxhash.xxh3_64_intdigest(table.digest.encode()) for own in summaries for table in own.tables]
    digest, by_table = xxhash.xxh3_128(), np.array(contents, "<u8")
    for entries in _entries(stable, runs, seed):
        digest.update(by_table[entries["table"]].tobytes())
        entries["table"] = 0
        digest.update(entries.tobytes())
    return digest.hexdigest()


def _count_uses(trained: pl.DataFrame, runs: pl.DataFrame, stream: Stream) -> dict[str, int]:
    """The facts `documents` and `most_uses`. Only the few runs that are cut short have to be read."""
    used = trained["row"].to_numpy()
    is_whole = trained["length"].to_numpy() == runs["tokens"].to_numpy()[used]
    whole_uses = np.bincount(used[is_whole], minlength=runs.height)
    further_uses = Counter(
        (used[entry], row) for entry in np.flatnonzero(~is_whole) for row in stream.run(int(entry)).rows
    )
    only_further = sum(not whole_uses[run] for run, _ in further_uses)
    return {
        "documents": int(runs["rows"].to_numpy()[whole_uses > 0].sum()) + only_further,
        "most_uses": int(
            max([whole_uses.max(), *(whole_uses[run] + n for (run, _), n in further_uses.items())])
        ),
    }


def _anneals_in_full(ranges: dict[str, tuple[int, int]], mix: Mix) -> Check:
    (_, stable), (_, anneal) = ranges[STABLE], ranges[ANNEAL]
    share = anneal / (stable + anneal)
    passed = share >= _ENOUGH_ANNEALING * mix.anneal_share
    fix = "" if passed else " Its sources have no more; change mix.anneal_weights, or give mix.budget."
    return Check(name=ANNEALS, passed=passed, description=f"Annealing has {share:.1%} of the tokens.{fix}")


def _build(job: Job) -> Output:
    catalog, mix, feeds = job.catalog, job.recipe.mix, feeds_of(job.catalog)
    summaries, shards = summaries_of(job, feeds)
    runs = _runs(summaries)
    training = with_weights(runs, mix).filter(~pl.col("held_out"))
    training = training.select("row", "source", "tokens", "fwe_de", "weight")
    crawls = [feed.source for feed in feeds if feed.name == GERMAN]
    rephrased = [feed.source for feed in feeds if feed.name == REPHRASED]
    not_rephrased = [crawl for crawl in crawls if crawl not in rephrased]
    optional = {*mix.optional, REPHRASED} if not_rephrased else set(mix.optional)
    trained = Allotment(training, mix, optional).entries(mix.seed)
    order, table = _in_order(trained, runs), _table(training, trained, mix)

    files = {"order": job.scratch() / "order.npy", "files": job.scratch() / "files.json"}
    _write_order(order, runs, mix.seed, files["order"])
    write_json(files["files"], list(_file_list(summaries, catalog)))
    stream = Stream(str(files["order"]), str(files["files"]), str(catalog.home.base))
    ranges = order.group_by("phase", maintain_order=True).agg(
        pl.col("position").first(), pl.col("length").sum()
    )
    facts = MixFacts(
        tokens=int(trained["length"].sum()),
        ranges=dict.fromkeys(PHASES, (0, 0)) | {name: (start, size) for name, start, size in ranges.rows()},
        table=table,
        **_count_uses(trained, runs, stream),
        crawls=crawls,
        made_from=[(m.stage, m.source or "", m.fingerprint) for m in _inputs(catalog)],
        not_rephrased=not_rephrased,
        stable_digest=_hash_of_stable(order.filter(phase=STABLE), runs, mix.seed, summaries),
    )
    checks = [_meets_weights(table, optional), _anneals_in_full(facts.ranges, mix)]
    return Output(shards, files, facts, checks)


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
