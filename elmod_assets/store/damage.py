"""Finding stored files that are damaged or missing. Their stage then counts as out of date."""

from collections.abc import Iterable
from pathlib import Path

from elmod_assets.store.files import each, remove
from elmod_assets.store.home import Home
from elmod_assets.store.manifest import Manifest
from elmod_assets.store.registry import changing_registry
from elmod_assets.store.shard import Damaged, Shard, finished

_QUICK_SHARDS = 20_000  # whose sizes a run looks at first; damage to any other shows when it is read


def unit_of(home: Home, path: Path) -> tuple[str, str]:
    """The stage and the source that a stored file belongs to."""
    stage, *source = path.parent.relative_to(home.store).parts
    return stage, "".join(part for part in source if part != "manifests")


def discard(home: Home, path: Path) -> None:
    """Has the file built again. Of a shard only the receipt is deleted, as its text may be the only copy."""
    with changing_registry(home) as registry:
        registry.damaged.add(unit_of(home, path))
    remove(path.with_suffix(".json") if path.suffix == ".parquet" else path)


def discard_damaged(home: Home, manifests: Iterable[Manifest], verify: bool) -> list[Path]:
    """Returns the damaged files. It checks the newest by their size, or with `verify` all by content."""
    shards, damaged = list[Shard](), list[Path]()
    for manifest in sorted(manifests, key=lambda manifest: -manifest.finished):
        for name in manifest.files:
            if not (manifest.is_whole(name) if verify else manifest.stored(name).exists()):
                damaged.append(manifest.stored(name))
                remove(manifest.stored(name))
        try:
            if verify or len(shards) + manifest.shard_count <= _QUICK_SHARDS:
                shards += manifest.shards()
        except Damaged as error:
            damaged.append(error.path)
    whole = each(lambda shard: finished("", shard.stem, verify), shards, home.store)
    damaged += [shard.path for shard, found in zip(shards, whole, strict=True) if not found]
    for path in damaged:
        discard(home, path)
    return damaged
