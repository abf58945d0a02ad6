"""Finding the text that would be lost for good if some shards of it were deleted."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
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
    """Returns whether the input is remote, or else still on the disk with the same content."""
    if not file:
        return False
    if not local_path(file.location):
        return True
    return bool(file.digest) and not is_gone(file) and not differ_in_content([file])


def _text_shards(catalog: Catalog, source: str) -> list[tuple[Shard, dict[str, InputFile]]]:
    """Returns each stored shard of text, with the input files by name as they were when it was last used."""
    folder = catalog.home.folder(EXTRACTED.name, source)
    listed: dict[Path, tuple[Shard, dict[str, InputFile]]] = {}
    for manifest in Manifest.all_in(folder):
        with suppress(Damaged, CutOff, FileNotFoundError):
            raw = catalog.input_of(manifest, RAW)
            files = {file.name: file for file in files_of(raw)} if raw else {}
            listed |= {shard.stem: (shard, files) for shard in manifest.shards()}
    # A shard that no manifest lists is known from its receipt, if it has one.
    return [
        listed.get(shard.stem) or (finished("", shard.stem) or shard, {}) for shard in stored_shards(folder)
    ]


def _hashed_texts(shard: Shard) -> Iterator[pl.DataFrame]:
    """Yields for each document that has text the `key` of its piece, and a `hash` of the text."""
    with suppress(Damaged):
        for batch in shard.batches("doc_id", "text"):
            with_text = batch.filter(pl.col("text") != "")
            yield with_text.select(key=pl.col("doc_id").str.head(KEY_LENGTH), hash=pl.col("text").hash())


def _hashes_in(shards: Iterable[Shard]) -> pl.Series:
    hashes = [batch["hash"] for shard in shards for batch in _hashed_texts(shard)]
    return pl.concat(hashes) if hashes else pl.Series(dtype=pl.UInt64)


def only_copies(catalog: Catalog, source: str, doomed: set[Path]) -> Counter[str]:
    """Counts, for each input file, the documents that deleting the shards with these stems would lose.

    A document is lost if no other shard has its text, and its input file is gone or has changed.
    """
    shards = _text_shards(catalog, source)
    can_be_read_again = cache(_can_be_read_again)
    staying: dict[str, list[Shard]] = defaultdict(list)  # by the name of an input file
    for shard, _ in shards:
        if shard.stem not in doomed:
            for name in {piece.file for piece in shard.pieces}:
                staying[name].append(shard)
    lost: set[tuple[str, int]] = set()
    for shard, files in shards:
        if shard.stem not in doomed:
            continue
        at_risk = {
            piece.key: piece.file
            for piece in shard.pieces
            if not (piece.address and can_be_read_again(files.get(piece.file)))
        }
        if shard.pieces and not at_risk:
            continue
        others = {other.stem: other for name in at_risk.values() for other in staying[name]}
        elsewhere = _hashes_in(others.values()).implode()
        for batch in _hashed_texts(shard):
            for key, text_hash in batch.filter(~pl.col("hash").is_in(elsewhere)).iter_rows():
                if key in at_risk or not shard.pieces:
                    name = at_risk.get(key, shard.path.name)
                    lost.add((files[name].location if name in files else name, text_hash))
    return Counter(name for name, _ in lost)
