"""The assets that bring crawls and lists into the home."""

from elmod_assets.assets.events import Built, Metadata
from elmod_assets.assets.factory import asset_in
from elmod_assets.assets.metadata import funnel, table, verdicts
from elmod_assets.crawl.extract import ExtractedFacts
from elmod_assets.crawl.lists import BlocklistFacts, ProfanityFacts
from elmod_assets.crawl.robots.stage import RobotsFacts
from elmod_assets.crawl.snapshot import RawFacts

asset = asset_in("ingest")


@asset
def raw_snapshot(built: Built) -> Metadata:
    """The list of a crawl's files. None of them is copied."""
    facts = RawFacts.of(built.manifest)
    ignored = table({"file": name} for name in facts.ignored)
    return {
        "files": facts.files,
        "files_available": facts.available,
        "bytes": facts.bytes,
        "ignored": ignored,
    }


@asset
def extracted_shards(built: Built) -> Metadata:
    """The main text of each page in the target language. Text is stored here and nowhere else."""
    bad_files = ExtractedFacts.of(built.manifest).bad_files
    rows = [{"file": name, "cause": cause} for name, cause in bad_files.items()]
    return {**funnel(built), **verdicts(built), "bad_files": table(rows)}


@asset
def robots_txt(built: Built) -> Metadata:
    """The robots.txt records that Common Crawl publishes with a crawl. `exclusions` applies them."""
    facts = RobotsFacts.of(built.manifest)
    return {"hosts": facts.hosts, "files": facts.files, "files_available": facts.available}


@asset
def url_blocklist(built: Built) -> Metadata:
    """The UT1 categories and your own lists. Pinned; what a refresh adds is dropped at `exclusions`."""
    entries = BlocklistFacts.of(built.manifest).entries
    return {
        "entries": sum(entries.values()),
        "categories": table({"category": name, "entries": count} for name, count in entries.items()),
    }


@asset
def profanity_list(built: Built) -> Metadata:
    """The words and phrases that the profanity filter counts. Pinned."""
    return {"words": ProfanityFacts.of(built.manifest).words}
