"""Finding the stored shards that may hold some documents, whatever recipe they were made for.

Manifests and indexes rule most shards out. Those that none lists, as after a killed run, are found too.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress

from elmod_assets.crawl.extract import EXTRACTED
from elmod_assets.crawl.identity import key_of
from elmod_assets.store.files import subfolders
from elmod_assets.store.home import Home
from elmod_assets.store.index import Index
from elmod_assets.store.manifest import Manifest
from elmod_assets.store.shard import Damaged, Shard, stored_shards
from elmod_assets.store.stage import STAGES, Stage


def _names_but_for(manifest: Manifest, places: Collection[int]) -> set[str]:
    return {name for place, name in enumerate(manifest.file_names()) if place not in places}


def shards_with_terms(home: Home, index: Index, terms: Collection[str]) -> Iterator[tuple[str, Shard]]:
    """Yields each with its source."""
    for source in subfolders(home.folder(index.indexed.name)) if terms else ():
        folder, ruled_out = home.folder(index.indexed.name, source), set[str]()
        for manifest in Manifest.all_in(folder):
            with suppress(Damaged):
                if index.stored_for(home, manifest):
                    ruled_out |= _names_but_for(manifest, set(index.look_up(home, manifest, terms)["place"]))
        yield from ((source, shard) for shard in stored_shards(folder, ruled_out))


def _text_of(home: Home, manifest: Manifest | None) -> Manifest | None:
    while manifest and manifest.stage != EXTRACTED.name:
        name = STAGES[manifest.stage].needs[0].name
        folder = home.folder(name, manifest.source)
        manifest = Manifest.read(folder, manifest.inputs[name], manifest.input_digests.get(name))
    return manifest


def _may_have(text: Shard, keys: set[str]) -> bool:
    return not text.pieces or any(piece.key in keys for piece in text.pieces)


def shards_with_ids(
    home: Home, stage: Stage, source: str, ids: Collection[str]
) -> Iterator[tuple[Shard, set[str]]]:
    """Yields each with the digests of the shards of text that it is known to descend from."""
    folder, keys = home.folder(stage.name, source), set(map(key_of, ids))
    ruled_out, digests = set[str](), defaultdict[str, set[str]](set)
    for manifest in Manifest.all_in(folder):
        with suppress(Damaged):
            if text := _text_of(home, manifest):
                origins = text.shards()
                places = [place for place, origin in enumerate(origins) if _may_have(origin, keys)]
                ruled_out |= _names_but_for(manifest, set(places))
                for shard, place in zip(manifest.shards(places), places, strict=True):
                    digests[shard.stem.name].add(origins[place].digest)
    for shard in stored_shards(folder, ruled_out - digests.keys()):
        yield shard, digests[shard.stem.name]
