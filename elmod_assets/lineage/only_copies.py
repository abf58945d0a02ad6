"""Finding the text that would be lost for good if some shards of it were deleted."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

import polars as pl

from elmod_assets.crawl.extract import EXTRACTED, is_gone
from elmod_assets.crawl.identity import KEY_LENGTH
from elmod_assets.crawl.inputs import InputFile
from elmod_assets.crawl.locations import local_path
from elmod_assets.crawl.snapshot import RAW, files_of
from elmod_assets.crawl.survey import differ_in_content
from elmod_assets.store.files import CutOff
from elmod_assets.store.manifest import Manifest
from elmod_assets.store.shard import Damaged, Shard, finished, stored_shards
from elmod_assets.store.stage import Catalog


def _can_be_read_again(file: InputFile | None) -> bool:
    if file and local_path(file.location):
        return bool(file.digest) and not is_gone(file) and not differ_in_content([file])
    return bool(file)


def _listed(catalog: Catalog, source: str) -> dict[Path, tuple[Shard, dict[str, InputFile]]]:
    """Each shard of text, with the input files as they were when it was last listed."""
    found: dict[Path, tuple[Shard, dict[str, InputFile]]] = {}
    for manifest in Manifest.all_in(catalog.home.folder(EXTRACTED.name, source)):
        with suppress(Damaged, CutOff, FileNotFoundError):
            raw = catalog.input_of(manifest, RAW)
            files = {file.name: file for file in files_of(raw)} if raw else {}
            found |= {shard.stem: (shard, files) for shard in manifest.shards()}
    return found


def _texts(shard: Shard) -> Iterator[pl.DataFrame]:
    with suppress(Damaged):
        for batch in shard.batches("doc_id", "text"):
            yield batch.filter(pl.col("text") != "").select(
                pl.col("doc_id").str.head(KEY_LENGTH), pl.col("text").hash()
            )


def only_copies(catalog: Catalog, source: str, doomed: set[Path]) -> Counter[str]:
    """By input file: the documents that are in no other shard, while the file is gone or has changed.

    `doomed` has the stems of the shards.
    """
    listed, can_be_read_again = _listed(catalog, source), cache(_can_be_read_again)
    shards = [
        listed[shard.stem][0] if shard.stem in listed else finished("", shard.stem) or shard
        for shard in stored_shards(catalog.home.folder(EXTRACTED.name, source))
    ]
    staying: dict[str, list[Shard]] = {}
    for shard in (shard for shard in shards if shard.stem not in doomed):
        for name in {piece.file for piece in shard.pieces}:
            staying.setdefault(name, []).append(shard)
    lost = set[tuple[str, int]]()
    for shard in (shard for shard in shards if shard.stem in doomed):
        files = listed[shard.stem][1] if shard.stem in listed else {}
        names = {
            p.key: p.file for p in shard.pieces if not (p.address and can_be_read_again(files.get(p.file)))
        }
        if shard.pieces and not names:
            continue
        others = {other.stem: other for name in names.values() for other in staying.get(name, ())}
        kept = pl.concat(
            [pl.Series(dtype=pl.UInt64), *(b["text"] for s in others.values() for b in _texts(s))]
        )
        for batch in _texts(shard):
            for key, text in batch.filter(~pl.col("text").is_in(kept.implode())).iter_rows():
                if key in names or not shard.pieces:
                    name = names.get(key, shard.path.name)
                    lost.add((files[name].location if name in files else name, text))
    return Counter(name for name, _ in lost)
