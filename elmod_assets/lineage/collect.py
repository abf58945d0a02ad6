"""Finding the stored files that nothing needs any more."""

from collections.abc import Iterator
from pathlib import Path

from elmod_assets.errors import ElmodError
from elmod_assets.evaluate.chat_stage import CHAT_EVALUATION
from elmod_assets.evaluate.stage import EVALUATION
from elmod_assets.graph import NODES
from elmod_assets.store.files import entries, remove, size_of, subfolders
from elmod_assets.store.home import Home
from elmod_assets.store.manifest import Manifest
from elmod_assets.store.runs import ADMISSION, live_runs
from elmod_assets.store.stage import NO_SOURCE, STAGES, Catalog
from elmod_assets.training.phases import ANNEALED, BASE
from elmod_assets.training.tuning import INSTRUCT


def _inputs(home: Home, manifest: Manifest) -> Iterator[Manifest | None]:
    for stage, address in manifest.inputs.items():
        yield Manifest.read(
            home.folder(stage, manifest.source if STAGES[stage].per_source else None), address
        )
    for stage, source, address in manifest.facts.get("made_from", ()):
        yield Manifest.read(home.folder(stage, source), address)


def _needed(catalog: Catalog, old_models: bool) -> tuple[set[Path], set[Path]]:
    """The stems of files to keep, and the folders of stages that the recipe has yet to finish."""
    home, unfinished = catalog.home, set()
    waiting: list[Manifest | None] = []
    for node in NODES.values():
        for stage, source in (
            (s, source) for s in node.stages for source in (catalog.sources if s.per_source else [NO_SOURCE])
        ):
            waiting.append(found := catalog.find(stage, source))
            unfinished.update([] if found else [home.folder(stage.name, source)])
    for stage in (BASE, ANNEALED, EVALUATION, INSTRUCT, CHAT_EVALUATION):
        waiting += [catalog.newest(stage), *([] if old_models else Manifest.all_in(home.folder(stage.name)))]
    kept: set[Path] = set()
    while waiting:
        if manifest := waiting.pop():
            folder = home.folder(manifest.stage, manifest.source)
            if (own := folder / "manifests" / manifest.fingerprint) not in kept:
                kept |= {own, _stem(folder / "manifests" / manifest.shard_list)}
                kept |= {_stem(manifest.stored(name)) for name in manifest.files} | {
                    s.stem for s in manifest.shards()
                }
                waiting += _inputs(home, manifest)
    return kept, unfinished


def _stem(path: Path) -> Path:
    return path.with_name(path.name.partition(".")[0] or path.name)


def collect(catalog: Catalog, old_models: bool, dry_run: bool) -> dict[str, int]:
    """The bytes freed, by stage. Stored LLM replies always stay, since they were paid for."""
    home, freed = catalog.home, dict[str, int]()
    with home.lock(ADMISSION):
        if live := live_runs(home):
            raise ElmodError(f"Run {live[0]} is at work in this home; collect once it has ended.")
        kept, unfinished = _needed(catalog, old_models)
        continued = catalog.recipe.training.continue_from
        for stage in STAGES.values():
            sources = subfolders(home.folder(stage.name)) if stage.per_source else [NO_SOURCE]
            # A stage that was interrupted has shards without a manifest, and resumes from them.
            for folder in {home.folder(stage.name, source) for source in sources} - unfinished:
                # Manifests go first, so that an interruption leaves none that names a missing file.
                manifests = [folder / "manifests" / n for n in sorted(entries(folder / "manifests"), key=len)]
                for path in [*manifests, *(folder / name for name in entries(folder) if name != "manifests")]:
                    if _stem(path) not in kept and path.name != Path(continued or "").name:
                        freed[stage.name] = freed.get(stage.name, 0) + size_of(path)
                        if not dry_run:
                            remove(path)
    return {stage: size for stage, size in freed.items() if size}
