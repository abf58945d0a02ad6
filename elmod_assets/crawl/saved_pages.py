"""Reading WACZ archives and saved .html files, and reading one page of any file again."""

import html
import re
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO, cast

from elmod_assets.crawl.inputs import format_of
from elmod_assets.crawl.locations import Opener, decompressed, suffixes, text_errors
from elmod_assets.crawl.record import Record
from elmod_assets.crawl.warc import read_record_at, read_warc, warc_stream
from elmod_assets.errors import BadFile
from elmod_assets.recipe.curation import Extract

_ZIP_HEADER = struct.Struct("<26xHH")  # of a member; it ends with the lengths of two fields that follow
_HEAD_BYTES = 1 << 20
_LINK = re.compile(r"<link\s[^<>]*>", re.IGNORECASE)
_CANONICAL = re.compile(r"""\srel\s*=\s*["']?canonical\b""", re.IGNORECASE)
_HREF = re.compile(r"""\shref\s*=\s*["']?\s*(https?://[^\s"'>]+)""", re.IGNORECASE)
# As browsers, HTTrack and SingleFile write it.
_SAVED_FROM = re.compile(
    r"<!--\s*(?:saved from url=\(\d+\)(?=http)|Mirrored from "
    r"|Page saved with SingleFile\s+url: )(\S+?)(?:\s|-->)"
)


@contextmanager
def _archive(file: BinaryIO) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(file) as archive:
            yield archive
    # RuntimeError is what zipfile raises for a password or a method of compression that it lacks.
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise BadFile(f"is cut off, corrupt or not a WACZ archive ({error})") from None


def _warcs(archive: zipfile.ZipFile) -> list[tuple[int, zipfile.ZipInfo]]:
    """Returns each WARC file of the archive, with the offset that it would have if all were joined."""
    found, start = [], 0
    for member in archive.infolist():
        if suffixes(member.filename)[0] == ".warc" and not member.filename.startswith("__MACOSX/"):
            found.append((start, member))
            start += member.file_size
    if not found:
        raise BadFile("holds no WARC file")
    return found


def read_wacz(location: str, opener: Opener, settings: Extract) -> Iterator[Record]:
    with opener.open(location) as file, _archive(file) as archive:
        for start, member in _warcs(archive):
            with archive.open(member) as warc:
                try:
                    for record in read_warc(cast(BinaryIO, warc), settings.max_page_bytes):
                        record.offset += start
                        yield record
                except BadFile as error:
                    raise BadFile(f"holds {member.filename}, which {error}") from None


def _wacz_page_at(file: BinaryIO, offset: int, max_bytes: int) -> Record:
    with _archive(file) as archive:
        start, member = [warc for warc in _warcs(archive) if warc[0] <= offset][-1]
        if member.compress_type == zipfile.ZIP_STORED:  # zipfile would seek by reading all that comes before
            file.seek(member.header_offset)
            file.seek(sum(_ZIP_HEADER.unpack(file.read(_ZIP_HEADER.size))), 1)
            record = read_record_at(file, offset - start, max_bytes)
        else:
            with archive.open(member) as warc:
                record = read_record_at(cast(BinaryIO, warc), offset - start, max_bytes)
    record.offset = offset
    return record


def _url_of(page: bytes) -> str | None:
    """Returns a saved page's URL, from its canonical link or the comment that the browser added."""
    # Without its zero bytes, UTF-16 shows the same markup as the other encodings.
    head = page[:_HEAD_BYTES].replace(b"\0", b"").decode("utf-8", "replace")
    for link in _LINK.findall(head):
        if _CANONICAL.search(link) and (target := _HREF.search(link)):
            return re.sub(r"&#?\w+;", lambda entity: html.unescape(entity[0]), target[1])
    if saved := _SAVED_FROM.search(head):
        return saved[1] if "://" in saved[1] else f"http://{saved[1]}"
    return None


def read_html(location: str, opener: Opener, settings: Extract) -> Iterator[Record]:
    limit = settings.max_page_bytes
    with opener.open(location) as file, text_errors():
        page = decompressed(file, location).read(limit + 1)
    record = Record(0, url=_url_of(page), html=page)
    yield record.drop("too_large", len(page), limit) if len(page) > limit else record


def read_page_at(location: str, offset: int, opener: Opener, settings: Extract) -> Record:
    """Returns the record to which the reader of a WARC, WACZ or .html file gave this offset."""
    if (kind := format_of(location)) == "html":
        return next(read_html(location, opener, settings))
    with opener.open(location) as file, text_errors():
        if kind == "wacz":
            return _wacz_page_at(file, offset, settings.max_page_bytes)
        return read_record_at(warc_stream(file, location), offset, settings.max_page_bytes)
