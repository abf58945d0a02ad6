"""Finding the stored files that nothing needs any more."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from elmod_assets.crawl.extract import EXTRACTED
from elmod_assets.crawl.snapshot import RAW
from elmod_assets.crawl.takedowns import text_hash
from elmod_assets.crawl.url_index import terms_of_document
from elmod_assets.curate.dedup.signatures import SIGNATURES
from elmod_assets.curate.dedup.stage import DEDUP_INDEX
from elmod_assets.curate.own_signals.stage import OWN_SIGNALS
from elmod_assets.errors import ElmodError
from elmod_assets.evaluate.chat_stage import CHAT_EVALUATION
from elmod_assets.evaluate.stage import EVALUATION
from elmod_assets.graph import Unit
from elmod_assets.lineage.only_copies import only_copies
from elmod_assets.lineage.scrub import finish_takedowns, remove_leftovers
from elmod_assets.llm.cache import ReplyCache, cache_path
from elmod_assets.store.builds import read_builds
from elmod_assets.store.files import entries, remove, size_of, subfolders
from elmod_assets.store.home import Home
from elmod_assets.store.manifest import Manifest
from elmod_assets.store.runs import ADMISSION, live_runs
from elmod_assets.store.shard import Damaged, Shard
from elmod_assets.store.stage import NO_SOURCE, SAMPLE, STAGES, Catalog, Stage
from elmod_assets.tokens.kept import milestones
from elmod_assets.tokens.mix import MIX, MixFacts
from elmod_assets.training.outputs import CheckpointFacts
from elmod_assets.training.phases import ANNEALED, BASE
from elmod_assets.training.tuning import INSTRUCT
from elmod_assets.work import record_current


class OnlyCopy(NamedTuple):
    source: str
    file: str
    documents: int


def _sources(home: Home, stage: Stage) -> list[str]:
    return subfolders(home.folder(stage.name)) if stage.per_source else [NO_SOURCE]


def _roots(catalog: Catalog, old_models: bool) -> Iterator[Manifest | None]:
    home, builds = catalog.home, read_builds(catalog.home)
    for stage in STAGES.values():
        yield from (
            catalog.find(stage, source) for source in (catalog.sources if stage.per_source else [NO_SOURCE])
        )
    # Also of a source that is excluded, or that the registry has lost. Only `elmod remove` gives one up.
    # An index for deduplication is of no use once it is out of date, and may never be built again.
    for source, heads in builds.heads.items():
        if source != SAMPLE or source in catalog.sources:
            yield from (builds.manifest(home, name, source) for name in heads.keys() - {DEDUP_INDEX.name})
    for stage in (BASE, ANNEALED, EVALUATION, INSTRUCT, CHAT_EVALUATION):
        yield from [catalog.newest(stage)] if old_models else Manifest.all_in(home.folder(stage.name))
    if base := catalog.newest(BASE):
        run = CheckpointFacts.of(base).milestone_of or base.fingerprint
        yield from (m for m in milestones(catalog).values() if CheckpointFacts.of(m).milestone_of == run)
    for address in catalog.registry.training_runs.values():
        yield Manifest.read(home.folder(MIX.name), address)


def _inputs(catalog: Catalog, manifest: Manifest) -> Iterator[Manifest | None]:
    folder = catalog.home.folder
    yield Manifest.read(folder(manifest.stage, manifest.source), manifest.fingerprint)  # its newest edition
    yield from (catalog.input_of(manifest, STAGES[name]) for name in manifest.inputs)
    for stage, source, address in MixFacts.of(manifest).made_from if manifest.stage == MIX.name else ():
        yield Manifest.read(folder(stage, source), address)


def _before_dot(name: str) -> str:
    return name.partition(".")[0] or name


def _stem(path: Path) -> Path:
    return path.with_name(_before_dot(path.name))


def _names(manifests: Iterable[Manifest]) -> set[str]:
    """Those of all their files, up to the first dot."""
    names = set[str]()
    for manifest in manifests:
        own = (manifest.fingerprint, manifest.edition, manifest.shard_list, *manifest.files.values())
        names.update(map(_before_dot, own), manifest.file_names())
    return names


def _needed(catalog: Catalog, old_models: bool) -> dict[Unit, dict[str, Manifest]]:
    """The manifests to keep, by their edition."""
    kept, waiting = defaultdict[Unit, dict[str, Manifest]](dict), list(_roots(catalog, old_models))
    while waiting:
        if manifest := waiting.pop():
            editions = kept[STAGES[manifest.stage], manifest.source or NO_SOURCE]
            if manifest.edition not in editions:
                editions[manifest.edition] = manifest
                waiting += _inputs(catalog, manifest)
    return kept


def _unneeded(catalog: Catalog, kept: Iterable[Manifest], stage: Stage, source: str) -> list[Path]:
    """Manifests come first, so that an interruption leaves none that names a missing file."""
    folder, needed = catalog.home.folder(stage.name, source), _names(kept) | {"manifests"}
    if continued := catalog.recipe.training.continue_from:
        needed.add(Path(continued).name)
    manifests = sorted(entries(folder / "manifests"), key=lambda name: ".shards" in name)
    paths = [folder / "manifests" / name for name in manifests if _before_dot(name) not in needed]
    paths += [folder / name for name in entries(folder) if _before_dot(name) not in needed]
    if (source and source not in catalog.sources) or catalog.find(stage, source):
        return paths
    # The recipe has yet to finish this stage. It resumes from what no manifest lists, and from any text.
    listed = set[str]()
    for manifest in () if stage in (RAW, EXTRACTED, SIGNATURES, OWN_SIGNALS) else Manifest.all_in(folder):
        with suppress(Damaged):
            listed |= _names([manifest])
    return [path for path in paths if _before_dot(path.name) in listed]


def _note_origins(home: Home, paths: list[Path]) -> None:
    with closing(ReplyCache(cache_path(home))) as cache:
        for path in (path for path in paths if path.suffix == ".parquet"):
            with suppress(Damaged):
                for batch in Shard("", _stem(path), "", {}).batches("doc_id", "url", "text"):
                    origins = [(i, url, text_hash(text)) for i, url, text in batch.iter_rows() if text]
                    cache.note_origins(origins, terms_of_document)


def collect(
    catalog: Catalog,
    old_models: bool,
    dry_run: bool,
    may_lose: Callable[[list[OnlyCopy]], bool] = lambda _: False,
) -> dict[str, int]:
    """The bytes freed, by stage. Stored LLM replies always stay, since they were paid for."""
    home, freed = catalog.home, Counter[str]()
    if not dry_run:
        finish_takedowns(home)
        catalog.release()
        record_current(catalog)
    with home.lock(ADMISSION):
        if live := live_runs(home):
            raise ElmodError(f"Run {live[0]} is at work in this home; collect once it has ended.")
        catalog.reload()
        kept = _needed(catalog, old_models)
        units = [(stage, source) for stage in STAGES.values() for source in _sources(home, stage)]
        doomed = {unit: paths for unit in units if (paths := _unneeded(catalog, kept[unit].values(), *unit))}
        at_risk = [
            OnlyCopy(source, *counted)
            for (stage, source), paths in doomed.items()
            if stage is EXTRACTED
            for counted in sorted(only_copies(catalog, source, set(map(_stem, paths))).items())
        ]
        spared = {copy.source for copy in at_risk} if at_risk and not may_lose(at_risk) else set()
        # Later stages first, since a takedown finds their rows by way of the text.
        for (stage, source), paths in reversed(doomed.items()):
            if stage in (RAW, EXTRACTED) and source in spared:
                continue
            freed[stage.name] += sum(map(size_of, paths))
            if not dry_run:
                if stage is EXTRACTED and cache_path(home).exists():
                    _note_origins(home, paths)
                for path in paths:
                    remove(path)
        if not dry_run:
            remove_leftovers(home)
    return {stage: freed[stage] for stage in STAGES if freed[stage]}
