"""Reading local input files once, to know them by their content and not by their date."""

from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

from elmod_assets.crawl.inputs import InputFile, format_of
from elmod_assets.crawl.stretches import stretches_of
from elmod_assets.store.files import file_digest
from elmod_assets.store.job import Job
from elmod_assets.store.mapping import runs_of

_BYTES_AT_ONCE = 1 << 30


def _read(file: InputFile, before: InputFile | None) -> InputFile:
    """Returns the file with its digest and stretches. If its content is as `before`, it keeps that stamp."""
    path = Path(file.location)
    try:
        digest = file_digest(path)
    except OSError:  # its reader says why
        return before if before and not path.exists() else file._replace(stamp="unreadable")
    # Where no digest is on record, the size and the date have to do.
    is_unchanged = before and (before.digest == digest if before.digest else before.stamp == file.stamp)
    if before and is_unchanged:
        return file._replace(stamp=before.stamp, digest=digest, stretches=before.stretches)
    stretches = tuple(stretches_of(path, format_of(file.location)))
    return file._replace(stamp=f"{file.size}-{digest}", digest=digest, stretches=stretches)


def _read_all(pairs: list[tuple[InputFile, InputFile | None]]) -> list[InputFile]:
    return [_read(*pair) for pair in pairs]


def surveyed(job: Job, files: list[InputFile], before: Sequence[InputFile]) -> list[InputFile]:
    """Returns the files with their digests. It reads only those that may have changed."""
    by_name = {file.name: file for file in before}
    by_location = {file.location: file for file in before}
    distrusted = job.refresh or (job.stage.name, job.source) in job.catalog.registry.damaged
    found, waiting = {}, []
    for file in (file for file in files if file.status):
        old = by_location.get(file.location) or by_name.get(file.name)
        if old and (old.location, old.status) == (file.location, file.status) and not distrusted:
            found[file.location] = old
        else:
            waiting.append((file, old))
    groups = runs_of(waiting, lambda pair: pair[0].size or 0, _BYTES_AT_ONCE)
    for group in job.run([partial(_read_all, group) for group in groups]):
        found |= {file.location: file for file in group}
    return [found.get(file.location, file) for file in files]


def differ_in_content(files: Iterable[InputFile]) -> bool:
    paths = ((Path(file.location), file.digest) for file in files if file.digest)
    return any(path.is_file() and file_digest(path) != digest for path, digest in paths)
