"""The stage that turns files into text, and decides on each page's language. Text is stored here alone."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

from elmod_assets.crawl import text_shards
from elmod_assets.crawl.identity import file_key
from elmod_assets.crawl.inputs import InputFile, stamp_of
from elmod_assets.crawl.locations import Opener, local_path
from elmod_assets.crawl.packing import Stored, pack, remove_merged
from elmod_assets.crawl.reading import EXTRACTOR, Portion, Reader, has_pages, read
from elmod_assets.crawl.snapshot import RAW, files_of
from elmod_assets.crawl.text_shards import STEPS, finished_in, name_of
from elmod_assets.recipe.profile import Profile
from elmod_assets.store.files import fingerprint
from elmod_assets.store.funnel import ADDS_UP, adds_up
from elmod_assets.store.job import Job
from elmod_assets.store.manifest import Check, Manifest
from elmod_assets.store.shard import Damaged, Shard, checksum_of, write_receipt
from elmod_assets.store.stage import Catalog, Facts, Output, Stage

ALL_READ = "all_files_read"
_FILES_NAMED = 5  # in a message on bad files


class ExtractedFacts(Facts):
    bad_files: dict[str, str]  # location -> cause
    tries: int = 1  # builds in a row in which a download failed
    older_files: int = 0  # that an earlier version of the extractor has read, and that are still there


def _language(profile: Profile) -> object:
    return profile.language.model_dump(include={"code", "markers"})


def _settings(catalog: Catalog, source: str) -> object:
    profile = catalog.profile(source)
    return (
        profile.extract,
        _language(profile),
        stamp_of(profile.extract.model),
    )


def portions_of(catalog: Catalog, source: str, files: list[InputFile]) -> Iterator[Portion]:
    """Yields each file or stretch to be read, with an address that changes when its text would."""
    profile = catalog.profile(source)
    for_pages = fingerprint(_settings(catalog, source))
    for_text = fingerprint(
        profile.extract.model_dump(exclude={"trim_boilerplate", "model"}), _language(profile)
    )
    for file in files:
        settings = for_pages if has_pages(file.location, profile.language.code is None) else for_text
        is_read_whole = profile.extract.max_documents or not file.stretches
        for number, stretch in enumerate([None] if is_read_whole else file.stretches):
            content = stretch if stretch and stretch.digest else (file.stamp, stretch)
            key = file_key(source, file.name, number)
            yield Portion(file, number, stretch, key, fingerprint(settings, key, content))


def is_gone(file: InputFile) -> bool:
    path = local_path(file.location)
    return bool(path and not path.exists())


def _listed(folder: Path) -> dict[Path, Shard]:
    """Returns the shards that any manifest in the folder lists, by their stems."""
    found: dict[Path, Shard] = {}
    for manifest in Manifest.all_in(folder):
        with suppress(Damaged):
            found |= {shard.stem: shard for shard in manifest.shards()}
    return found


def _recovered(listed: list[Shard], lost: set[str]) -> Iterator[Shard]:
    """Yields the shards that lack their receipt but are whole, and hold text that cannot be read again."""
    for shard in (shard for shard in listed if any(piece.address in lost for piece in shard.pieces)):
        with suppress(Damaged):
            if sum(batch.height for batch in shard.batches()) == sum(piece.rows for piece in shard.pieces):
                write_receipt(shard, {".parquet": shard.path.stat().st_size}, checksum_of([shard.path]))
                yield shard


def _by_address(shards: list[Shard]) -> dict[str, Stored]:
    """Returns the shards' pieces by address. Of two with one address, it takes the newer extractor's."""
    pieces = sorted(
        ((piece, shard) for shard in shards for piece in shard.pieces), key=lambda s: s[0].extractor
    )
    return {piece.address: (piece, shard) for piece, shard in pieces}


def _read(job: Job, portions: list[Portion]) -> tuple[list[Shard], dict[str, str]]:
    """Reads the portions, and a failed download once more. Returns the shards and the bad files' causes."""
    catalog, download = job.catalog, job.recipe.download
    opener = Opener(download) if catalog.origin(job.source).inputs else Opener.patient(catalog.home, download)
    reader = Reader(job.profile.extract, job.profile.language, opener, catalog.takedowns)
    shards, bad = read(job, reader, portions)
    # A download may have been damaged on the way.
    again = [p for p in portions if p.file.name in bad and not local_path(p.file.location)]
    more, still_bad = read(job, reader, again)
    retried = {portion.file.name for portion in again}
    return shards + more, {name: cause for name, cause in bad.items() if name not in retried} | still_bad


def _build(job: Job) -> Output:
    files = files_of(job.input(RAW))
    portions = list(portions_of(job.catalog, job.source, files))
    listed, stored = _listed(job.folder), finished_in(job.folder)
    known = _by_address(stored)
    if lost := {p.address for p in portions if p.address not in known and is_gone(p.file)}:
        stored += _recovered(list(listed.values()), lost)
        known = _by_address(stored)
    oldest = EXTRACTOR if job.refresh else 0
    missing = [p for p in portions if p.address not in known or known[p.address][0].extractor < oldest]
    new, causes = _read(job, missing)
    known = _by_address(stored + new)
    # A file that cannot be read again keeps the text that it has.
    bad = {p.file.name: p.file.location for p in portions if p.address not in known}
    good = [portion for portion in portions if portion.file.name not in bad]
    bad_files = {location: causes[name] for name, location in bad.items()}
    all_read = _all_read(job, bad_files, len(files))
    if all_read.gate:
        return Output(checks=[all_read])
    # Of two shards with the same pieces, `pack` takes the later: one that a manifest lists already.
    reusable = new + stored + [shard for shard in stored if shard.stem in listed]
    packed = pack(job, [known[portion.address] for portion in good], reusable)
    remove_merged(stored + new, packed, set(listed))
    names = {portion.key: name_of(portion.file.name, portion.number) for portion in good}
    shards = [replace(shard, name=names[shard.pieces[0].key]) for shard in packed]
    job.reused_shards = len({shard.stem for shard in shards} & {shard.stem for shard in stored})
    before = job.catalog.find(EXTRACTED, job.source)
    pieces = [piece for shard in shards for piece in shard.pieces]
    older = {piece.file for piece in pieces if piece.extractor < EXTRACTOR}
    facts = ExtractedFacts(
        bad_files=bad_files,
        tries=1 + ExtractedFacts.of(before).tries if before and bad_files and not job.refresh else 1,
        older_files=sum(file.name in older and not is_gone(file) for file in files),
    )
    return Output(
        shards,
        facts=facts,
        checks=[all_read, adds_up(shards, STEPS, sum(piece.rows for piece in pieces))],
        digest=fingerprint([(shard.name, shard.digest) for shard in shards]),
    )


def _section(job: Job) -> str:
    """Returns the section of the recipe that has the source's settings."""
    if job.source in job.recipe.extra:
        return f"extra.{job.source}"
    return job.source if job.source in job.recipe.corpora else "crawl"


def _all_read(job: Job, bad_files: dict[str, str], files: int) -> Check:
    """Returns the check on bad files. It stops the stage if there are more than `max_bad_files`."""
    if not bad_files:
        return Check(name=ALL_READ, passed=True, description=f"All {files:,} files were read to their end.")
    causes = "; ".join(f"{location} {cause}" for location, cause in islice(bad_files.items(), _FILES_NAMED))
    if len(bad_files) > _FILES_NAMED:
        causes += f"; and {len(bad_files) - _FILES_NAMED:,} more files are bad"
    if len(bad_files) <= job.profile.max_bad_files and len(bad_files) < files:
        return Check(name=ALL_READ, passed=False, description=f"Left out of {job.source}: {causes}.")
    fix = "replace it" if len(bad_files) == 1 else "replace them"
    if len(bad_files) < files:
        fix += f", or go on without by setting {_section(job)}.max_bad_files={len(bad_files)}"
    return Check(name=ALL_READ, passed=False, description=f"{causes}; {fix}.", gate=True)


def _outdated(catalog: Catalog, manifest: Manifest) -> bool:
    """Returns whether to read the source again: it has too many bad files, or a download is due again.

    A failed download gets a few more runs. A bad local file gets another when it changes.
    """
    facts = ExtractedFacts.of(manifest)
    if len(facts.bad_files) > catalog.profile(manifest.source or "").max_bad_files:
        return True
    return not all(map(local_path, facts.bad_files)) and facts.tries < catalog.recipe.crawl.run_attempts


EXTRACTED = Stage(
    "extracted_shards",
    1,
    _settings,
    _build,
    per_source=True,
    needs=(RAW,),
    schema=text_shards.SCHEMA,
    hands_on=text_shards.hands_on,
    steps=STEPS,
    facts=ExtractedFacts,
    checks=(ALL_READ, ADDS_UP),
    outdated=_outdated,
)
