"""Adding what format 2 knows to the receipts and manifests of format 1. No shard is rewritten."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from elmod_assets.crawl.extract import EXTRACTED, portions_of
from elmod_assets.crawl.identity import file_key
from elmod_assets.crawl.snapshot import RAW, files_of
from elmod_assets.crawl.text_shards import ROW_WEIGHT
from elmod_assets.migration.addresses import Format1Catalog
from elmod_assets.store.files import CutOff, each, entries, read_json, subfolders, write_json
from elmod_assets.store.home import Home
from elmod_assets.store.manifest import Manifest, listing_name
from elmod_assets.store.shard import Damaged, Piece, Shard, checksum_of
from elmod_assets.store.stage import NO_SOURCE, STAGES, Stage

_BYTES_PER_WORD = 8


def stored_units(home: Home) -> list[tuple[Stage, str]]:
    return [
        (stage, source)
        for stage in STAGES.values()
        for source in (subfolders(home.folder(stage.name)) if stage.per_source else [NO_SOURCE])
    ]


def _addresses(catalogs: list[Format1Catalog], source: str) -> dict[str, tuple[str, str]]:
    """By the stem of a shard of text: its input file, and the address that its piece has now."""
    found: dict[str, tuple[str, str]] = {}
    for raw in Manifest.all_in(catalogs[0].home.folder(RAW.name, source)):
        with suppress(FileNotFoundError, CutOff):
            files = [file._replace(stretches=()) for file in files_of(raw)]
            for catalog in catalogs:
                pairs = zip(
                    catalog.text_stems(source, files), portions_of(catalog, source, files), strict=True
                )
                found |= {stem: (portion.file.name, portion.address) for stem, portion in pairs}
    return found


def _piece(source: str, name: str, address: str, counts: dict[str, float]) -> Piece:
    rows, words, size = (int(counts.get(key, 0)) for key in ("records", "words:extract", "input_bytes"))
    return Piece(
        file_key(source, name), name, address, 1, rows, _BYTES_PER_WORD * words + ROW_WEIGHT * rows, size
    )


def _update_receipts(folder: Path, source: str, origins: dict[str, tuple[str, str]]) -> None:
    def update(name: str) -> None:
        with suppress(CutOff, FileNotFoundError):
            stored = read_json(folder / name)
            receipt = dict(stored)
            if tombstone := receipt.pop("tombstone", None):  # a checksum, or only `true`
                files = [(folder / name).with_suffix(suffix) for suffix in receipt["sizes"]]
                receipt["checksum"] = checksum_of(files) if tombstone is True else tombstone
            if origin := origins.get(name.removesuffix(".json")):
                receipt["pieces"] = [list(_piece(source, *origin, receipt["counts"]))]
            if receipt != stored:
                write_json(folder / name, receipt)

    names = entries(folder)
    each(
        update,
        [n for n in names if n.endswith(".json") and f"{n.removesuffix('.json')}.parquet" in names],
        folder,
    )


def _shards(manifest: Manifest) -> list[Shard]:
    with suppress(Damaged):
        return manifest.shards()
    return []


def update_records(catalogs: list[Format1Catalog]) -> None:
    home = catalogs[0].home
    for stage, source in stored_units(home):
        folder = home.folder(stage.name, source)
        manifests, origins = Manifest.all_in(folder), {}
        if stage is EXTRACTED:
            origins = {shard.stem.name: (shard.name, "") for m in manifests for shard in _shards(m)}
            origins |= _addresses(catalogs, source)
        if stage.schema:
            _update_receipts(folder, source, origins)
        # A manifest's second file is written last, so it says whether both are done.
        for manifest in filter(None, (Manifest.read(folder, m.fingerprint) for m in manifests)):
            if "format" in manifest.model_fields_set:
                continue
            for name, address in manifest.inputs.items():
                if found := Manifest.read(
                    home.folder(name, source if STAGES[name].per_source else None), address
                ):
                    manifest.input_digests[name] = found.digest
            manifest.format, shards = 1, _shards(manifest) if stage is EXTRACTED else []
            if shards := [
                replace(s, pieces=(_piece(source, *origins[s.stem.name], s.counts),)) for s in shards
            ]:
                manifest.shard_list, manifest.facts["older_files"] = listing_name(shards), len(shards)
            manifest.commit(folder, shards)
