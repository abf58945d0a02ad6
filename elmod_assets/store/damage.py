"""Finding stored shards that are damaged or missing. Their stage then counts as out of date."""

from collections.abc import Iterable

from elmod_assets.store.files import each, remove
from elmod_assets.store.home import Home
from elmod_assets.store.manifest import Manifest
from elmod_assets.store.registry import changing_registry
from elmod_assets.store.shard import Shard, finished

_QUICK_SHARDS = 20_000  # whose sizes a run looks at first; damage to any other shows when it is read


def unit_of(home: Home, shard: Shard) -> tuple[str, str]:
    """Its stage and source."""
    stage, *source = shard.stem.parent.relative_to(home.store).parts
    return stage, "".join(source)


def discard(home: Home, shard: Shard) -> None:
    with changing_registry(home) as registry:
        registry.damaged.add(unit_of(home, shard))
    remove(shard.receipt)


def discard_damaged(home: Home, manifests: Iterable[Manifest], verify: bool) -> list[Shard]:
    """By their sizes, beginning with the newest; with `verify`, all of them by their content."""
    shards: list[Shard] = []
    for manifest in sorted(manifests, key=lambda manifest: -manifest.finished):
        if verify or len(shards) + manifest.facts["shards"] <= _QUICK_SHARDS:
            shards += manifest.shards()
    whole = each(lambda shard: finished("", shard.stem, verify), shards, home.store)
    damaged = [shard for shard, found in zip(shards, whole, strict=True) if not found]
    for shard in damaged:
        discard(home, shard)
    return damaged
