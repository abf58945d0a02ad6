"""Planning, the mix, the stream, look-ups and sensors in a home of the paper's size.

python -m benchmarks.paper_size [CRAWLS]

The home is made up. Each crawl has manifests and listings for 100,000 input files in 12,500 shards, which
do not exist. Its 37.5 million documents are one real table of 250,000, linked 150 times, over empty tokens.
What is timed is the real code, each step in a process of its own.
"""

import gzip
import json
import sys
import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import polars as pl

from benchmarks.generated import write_crawl
from benchmarks.homes import build, new_home
from benchmarks.measuring import in_own_process
from elmod_assets.crawl.extract import EXTRACTED
from elmod_assets.crawl.inputs import InputFile
from elmod_assets.crawl.snapshot import RAW
from elmod_assets.graph import NODES, upstream
from elmod_assets.model.stream import Steps
from elmod_assets.recipe.load import Draft
from elmod_assets.store.build import Builder
from elmod_assets.store.builds import drop_builds
from elmod_assets.store.files import fingerprint, write_json
from elmod_assets.store.home import Home
from elmod_assets.store.job import Job
from elmod_assets.store.mapping import Mapped, write_shard
from elmod_assets.store.registry import CrawlEntry, changing_registry
from elmod_assets.store.stage import Catalog
from elmod_assets.tokens import runs, tokenize
from elmod_assets.tokens.mix import MIX, MixFacts, stream_of
from elmod_assets.tokens.sources import CRAWLED
from elmod_assets.tokens.uses import uses_between
from elmod_assets.work import record_current

FILES, FILES_IN_A_SHARD, TABLES, TABLE_DOCUMENTS = 100_000, 8, 150, 250_000
TOKENIZED = tokenize.TOKENIZED[CRAWLED]
GERMAN = {"german": 1}
MIX_SETTINGS = {"min_score": 0, "weights": GERMAN, "anneal_weights": GERMAN, "max_epochs": 6}


def _open(folder: Path, *settings: str) -> Catalog:
    home = Home.at(folder / "home")
    return Catalog(home, home.recipe(settings=list(settings)))


def _link(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if not target.exists():
        target.hardlink_to(source)


def _make_up_stage(catalog: Catalog, stage, crawls: list[str], paths: list[str]) -> None:
    """Copies the small crawl's manifest for each crawl, with one long listing for them all."""
    real = catalog.need(stage, "own")
    shards = []
    for place in range(FILES // FILES_IN_A_SHARD if real.shard_count else 0):
        template = shards[0] if shards else real.shards()[0]
        files = paths[place * FILES_IN_A_SHARD :][:FILES_IN_A_SHARD] if stage is EXTRACTED else []
        pieces = tuple(template.pieces[0]._replace(key=fingerprint(file)[:16], file=file) for file in files)
        shards.append(replace(template, stem=template.stem.with_name(fingerprint(place)), pieces=pieces))
    first = catalog.home.folder(stage.name, crawls[0])
    for crawl in crawls:
        folder, inputs = catalog.home.folder(stage.name, crawl), [catalog.need(n, crawl) for n in stage.needs]
        changes = {
            "source": crawl,
            "fingerprint": catalog.fingerprint(stage, crawl),
            "digest": fingerprint(stage.name, crawl),
            "inputs": {own.stage: own.fingerprint for own in inputs},
            "input_digests": {own.stage: own.digest for own in inputs},
            "counts": {name: count * FILES for name, count in real.counts.items()},
            "facts": real.facts | {"shards": len(shards)},
        }
        made_up = real.model_copy(update=changes)
        if stage is RAW:
            made_up.facts |= {"files": FILES, "available": FILES, "bytes": None, "statuses": {}}
        for name in real.files.values():
            if stage is RAW and folder == first:
                write_json(folder / name, [InputFile(path, path) for path in paths])
            _link(
                first / name if stage is RAW else catalog.home.folder(stage.name, "own") / name, folder / name
            )
        for listing in (first / "manifests").glob("*.shards.*"):
            _link(listing, folder / "manifests" / listing.name)
        made_up.commit(folder, shards)
    catalog.reload()


def _real_table(catalog: Catalog, crawls: list[str]):
    chance = np.random.default_rng(0)
    tokens = chance.lognormal(6.2, 0.9, TABLE_DOCUMENTS).astype(np.int64) + 50
    ids = [f"{fingerprint(n // 375)[:16]}-{n:015}" for n in range(TABLE_DOCUMENTS)]
    frame = pl.DataFrame({"doc_id": ids, "root_id": ids, "start": tokens.cumsum() - tokens, "tokens": tokens})
    frame = frame.with_columns(fwe_de=chance.uniform(2, 5, TABLE_DOCUMENTS), reason=pl.lit(None, pl.String))
    stem = catalog.home.folder(TOKENIZED.name, crawls[0]) / fingerprint("tokens")
    shard = write_shard(lambda out: out.write(frame), stem, frame.schema)
    with shard.side(".bin").open("wb") as file:
        file.truncate(2 * int(tokens.sum()))
    for crawl in crawls:
        _link(shard.side(".bin"), catalog.home.folder(TOKENIZED.name, crawl) / shard.side(".bin").name)
    rules = runs._Rules(catalog.recipe.mix, True, [], 1 / TABLES)
    work = partial(runs._write_table, [runs._Beside(shard, shard)], rules)
    table = write_shard(work, catalog.home.folder(MIX.name) / fingerprint("table"), runs._IDS)
    print(f"A worker makes a table of {TABLE_DOCUMENTS:,} documents in {table.counts['cpu_seconds']:.1f} s")
    return table


def make_up(folder: Path, count: int) -> None:
    crawls = [f"CC-MAIN-{2100 + number}-01" for number in range(count)]
    paths = [f"crawl-data/segments/{number // 1000}/warc/{number:05}.warc.gz" for number in range(FILES)]
    (folder / "collinfo.json").write_text(json.dumps([{"id": crawl} for crawl in reversed(crawls)]))
    (listing := folder / "warc.paths.gz").write_bytes(gzip.compress("\n".join(paths).encode()))
    for crawl in crawls:
        _link(listing, folder / "crawl-data" / crawl / listing.name)
    settings = {
        "crawl": {"index_url": str(folder / "collinfo.json"), "data_url": str(folder), "max_files": None},
        "rephrase": {"token_budget": 0},
        "tokenizer": {"weights": GERMAN},
        "mix": MIX_SETTINGS,
    }
    catalog = build(new_home(folder, settings, write_crawl(folder / "own", 375, 250)), "tokenized_shards")
    build(catalog, *upstream(MIX.name, "rephrased_corpus"))
    own = Catalog(catalog.home, catalog.recipe)
    stages = [s for node in NODES.values() if node.per_crawl for s in node.stages] + [TOKENIZED]
    real = [own.need(stage, "own") for stage in stages]
    with changing_registry(catalog.home) as registry:
        registry.crawls = dict.fromkeys(crawls, CrawlEntry())
        registry.ingested = [*crawls, *(name for name in registry.ingested if name != "own")]
    drop_builds(catalog.home, "own")
    budget = {"budget": 4 * 10**12 * count // 107}
    catalog.home.use(Draft("demo", settings | {"mix": MIX_SETTINGS | budget}))
    catalog = _open(folder)
    for manifest in real:
        catalog.hold(manifest)
    for stage in stages:
        _make_up_stage(catalog, stage, crawls, paths)
    table, numbers = _real_table(catalog, crawls), iter(range(10**9))

    def linked_tables(*_, **__) -> Mapped:
        tables = [
            replace(table, stem=table.stem.with_name(fingerprint(next(numbers)))) for _ in range(TABLES)
        ]
        for own in tables:
            for suffix in (".parquet", ".json", runs.ROWS, runs._RUNS, runs.KEYS):
                _link(table.side(suffix), own.side(suffix))
        return Mapped(tables)

    with patch.object(Job, "map", linked_tables), patch.object(runs, "_tasks", return_value=[]):
        Builder(catalog := _open(folder), 1).make(MIX)
    record_current(catalog)


def plan_the_mix(folder: Path) -> str:
    mix, _ = Builder(_open(folder, "mix.seed=1"), 1).make(MIX)
    facts, size = MixFacts.of(mix), mix.file("order").stat().st_size
    return f"{facts.tokens:,} tokens of {facts.documents:,} documents, in an order of {size >> 20} MB"


def _last_step(folder: Path):
    mix = (catalog := _open(folder)).need(MIX)
    steps = Steps(*MixFacts.of(mix).ranges["anneal"], sequences=2048, context=2048)
    return mix, catalog.home, steps.positions(steps.count - 1)


def read_the_last_step(folder: Path) -> str:
    mix, home, positions = _last_step(folder)
    return f"{stream_of(mix, home).rows(positions, 2049).size:,} tokens"


def trace_the_last_step(folder: Path) -> str:
    mix, home, positions = _last_step(folder)
    return f"{uses_between(mix, home, [(at, at + 2048) for at in positions]).height:,} documents"


def plan(folder: Path, *settings: str) -> str:
    from elmod_assets.cli.building import plan

    with patch("sys.stdout", (folder / "plan.txt").open("w")):
        plan(home=str(folder / "home"), settings=list(settings))
    return "of the home as it is" if not settings else "with every crawl to be read again"


def plan_to_rebuild(folder: Path) -> str:
    return plan(folder, "extract.trim_boilerplate=false")


def tick(name: str, folder: Path) -> str:
    import dagster as dg

    from elmod_assets import definitions
    from elmod_assets.resources.store import StoreResource

    home = Home.at(folder / "home")
    resources = {"store": StoreResource(home=str(home.path))}
    instance = dg.DagsterInstance.from_config(str(home.dagster))
    with dg.build_sensor_context(instance, resources=resources) as context:
        result = definitions.defs.resolve_sensor_def(name).evaluate_tick(context)
    return result.skip_message or f"asks for {len(result.run_requests)} run"


def _timed(step, folder: Path) -> tuple[str, float]:
    started = time.process_time()
    return step(folder), time.process_time() - started


def measure(folder: Path) -> None:
    own = (plan, plan_to_rebuild, plan_the_mix, read_the_last_step, trace_the_last_step)
    steps = {step.__name__.replace("_", " "): step for step in own}
    steps |= {name: partial(tick, name) for name in ("crawl_sensor", "mix_sensor", "training_sensor")}
    for name, step in steps.items():
        (said, seconds), peak = in_own_process(_timed, step, folder)
        print(f"{name:22}{seconds:6.1f} CPU s{peak:7,} MB  {said}", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        make_up(Path(name), int(sys.argv[1]) if sys.argv[1:] else 107)
        measure(Path(name))
