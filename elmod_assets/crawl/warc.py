"""Reading WARC and WET files, and making sure that they were read to their end."""

import io
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO

import pyarrow as pa
from fastwarc.warc import ArchiveIterator, WarcRecord, WarcRecordType

from elmod_assets.crawl import responses
from elmod_assets.crawl.locations import decompressed, suffixes
from elmod_assets.crawl.optout import in_headers
from elmod_assets.crawl.record import Record
from elmod_assets.errors import BadFile

_MAGIC = {
    b"\x1f\x8b": "gzip",
    b"\x28\xb5\x2f\xfd": "zstd",
    b"\x5d\x2a\x4d\x18": "zstd",
    b"\x04\x22\x4d\x18": "lz4",
}
_END_ID = "<urn:elmod:end-of-file>"
_END = f"WARC/1.0\r\nWARC-Type: metadata\r\nWARC-Record-ID: {_END_ID}\r\nContent-Length: 0\r\n\r\n\r\n\r\n"
_PAGES = (WarcRecordType.response, WarcRecordType.resource, WarcRecordType.revisit, WarcRecordType.conversion)
_HTML = ("text/html", "application/xhtml+xml")
_HEAD_BYTES = 1 << 16
_BARE_LINE_FEED = re.compile(rb"^WARC/\d\.\d+\n", re.MULTILINE)


class _WithEndRecord(io.RawIOBase):
    """The file, then a record of our own.

    FastWARC ends silently where a file is cut off. It reaches our record only if all before it was whole.
    """

    def __init__(self, stream: BinaryIO) -> None:
        self.head = stream.read(_HEAD_BYTES)
        self.codec = next((name for magic, name in _MAGIC.items() if self.head.startswith(magic)), None)
        end = pa.compress(_END.encode(), self.codec, asbytes=True) if self.codec else _END.encode()
        self._parts = [io.BytesIO(self.head), stream, io.BytesIO(end)]
        self._position = 0

    def read(self, size: int = -1) -> bytes:
        while self._parts:
            if data := self._parts[0].read(size):
                self._position += len(data)
                return data
            self._parts.pop(0)
        return b""

    def tell(self) -> int:
        return self._position

    def plain_head(self) -> bytes:
        """Returns the file's beginning, as far as it can be decompressed."""
        plain = pa.input_stream(pa.py_buffer(self.head), compression=self.codec)
        parts: list[bytes] = []
        with suppress(OSError):
            while len(parts) < 64 and (part := plain.read(_HEAD_BYTES // 64)):
                parts.append(part)
        return b"".join(parts)


def warc_stream(file: BinaryIO, location: str) -> BinaryIO:
    """Returns the file as FastWARC can read it: decompressed, unless it knows the codec itself."""
    return file if suffixes(location)[1] in _MAGIC.values() else decompressed(file, location)


def _not_warc(stream: _WithEndRecord) -> BadFile:
    """Returns the error for a file in which no record was found."""
    if not stream.head:
        return BadFile("is empty")
    try:
        start = pa.input_stream(pa.py_buffer(stream.head), compression=stream.codec).read(11)
    except OSError:
        return BadFile("is cut off or corrupt at its start")
    if start == b"filedesc://":
        return BadFile("is an ARC file; convert it to WARC first, for example with `warcio recompress`")
    if start.startswith(b"WARC/"):
        return BadFile("is cut off in its first record")
    return BadFile("is not a WARC file, and its name says no other format, as .jsonl, .parquet or .txt would")


def _page(warc: WarcRecord, offset: int, max_bytes: int) -> Record:
    """Returns the record with its HTML or text, or dropped with a reason."""
    headers = warc.headers
    record = Record(
        offset,
        url=(headers.get("WARC-Target-URI") or "").strip("<>") or None,  # wget adds the brackets
        date=headers.get("WARC-Date"),
        truncated="WARC-Truncated" in headers,
    )
    if warc.record_type == WarcRecordType.revisit:
        return record.drop("revisit")
    media_type, _ = responses.content_type([headers.get("Content-Type") or ""])
    codings: list[str] = []
    try:
        if warc.is_http:
            status, http = responses.final_head(warc)
            if status != 200:
                return record.drop("http_status", status, 200)
            declared, record.charset = responses.content_type(http.get_multiple("Content-Type"))
            identified = headers.get("WARC-Identified-Payload-Type") or ""  # old crawls lack it
            media_type = responses.content_type([identified])[0] or declared or "text/html"
            record.opt_out, codings = in_headers(http), responses.codings(http)
        is_text = warc.record_type == WarcRecordType.conversion and media_type == "text/plain"
        if not is_text and media_type not in _HTML:
            return record.drop("not_html", detail=media_type)
        body = responses.decoded(warc.reader.read(max_bytes + 1), codings, max_bytes)
    except OSError as error:  # of this body's own encoding; damage to the file stops the iterator as well
        return record.drop("unreadable_body", detail=str(error)[:100])
    if len(body) > max_bytes:
        return record.drop("too_large", max(warc.content_length, len(body)), max_bytes)
    if is_text:
        record.text = body.decode("utf-8", "replace")
    else:
        record.html = body
    return record


def records_in(file: BinaryIO) -> Iterator[tuple[WarcRecord, int]]:
    """Yields each record with its offset. Raises BadFile unless the file is whole."""
    stream = _WithEndRecord(file)
    offset = None  # of the last record
    # Only where it is needed, since in this mode FastWARC also skips damage between records silently.
    quirks = bool(_BARE_LINE_FEED.search(stream.plain_head()))
    try:
        for warc in ArchiveIterator(
            stream, parse_http=False, quirks_mode=quirks, max_header_len=responses.MAX_HEADER_BYTES
        ):
            # A file cut off within a header lends that header to our record.
            if warc.record_id == _END_ID and len(warc.headers) == 3:
                if offset is None:
                    break
                return
            # In a file that is compressed as a whole, many records have one position.
            offset = warc.stream_pos if offset is None else max(warc.stream_pos, offset + 1)
            yield warc, offset
    except OSError as error:
        if error.errno:
            raise BadFile(f"cannot be read ({error.strerror})") from None
    raise _not_warc(stream) if offset is None else BadFile(f"is cut off or corrupt after byte {offset:,}")


def read_warc(file: BinaryIO, max_bytes: int) -> Iterator[Record]:
    for warc, offset in records_in(file):
        if warc.record_type in _PAGES:
            yield _page(warc, offset, max_bytes)


def read_record_at(file: BinaryIO, offset: int, max_bytes: int) -> Record:
    """Returns the page to which `read_warc` gave this offset, counted from the file's present position."""
    start = file.tell()
    file.seek(start + offset)
    with suppress(BadFile):
        if (record := next(read_warc(file, max_bytes), None)) and record.offset == 0:
            record.offset = offset
            return record
    # A file that is compressed as a whole can only be read from its start.
    file.seek(start)
    record = next((record for record in read_warc(file, max_bytes) if record.offset >= offset), None)
    if record is None or record.offset != offset:
        raise BadFile(f"has no page at byte {offset:,}; it has changed since it was read")
    return record
