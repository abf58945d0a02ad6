"""Reading WARC and WET files, and making sure that they were read to their end."""

import io
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

import pyarrow as pa
from fastwarc import stream_io
from fastwarc.warc import ArchiveIterator, WarcRecord, WarcRecordType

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
_DECODERS: dict[str, Callable[[io.BytesIO], Any]] = {
    "chunked": stream_io.ChunkedReader,
    "gzip": stream_io.GzipReader,
    "x-gzip": stream_io.GzipReader,
    "deflate": lambda body: stream_io.GzipReader(body, zlib=True),
    "br": stream_io.BrotliReader,
    "zstd": stream_io.ZstdReader,
}
_MAX_HEADER_BYTES = 1 << 20


class _WithEndRecord(io.RawIOBase):
    """The file, then a record of our own.

    FastWARC ends silently where a file is cut off. It reaches our record only if all before it was whole.
    """

    def __init__(self, stream: BinaryIO) -> None:
        self.head = stream.read(1 << 16)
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


def _not_warc(stream: _WithEndRecord) -> BadFile:
    if not stream.head:
        return BadFile("is empty")
    try:
        start = pa.input_stream(pa.py_buffer(stream.head), compression=stream.codec).read(11)
    except OSError:
        return BadFile("is cut off or corrupt at its start")
    if start == b"filedesc://":
        return BadFile("is an ARC file; convert it to WARC first, for example with `warcio recompress`")
    return BadFile("is cut off in its first record" if start.startswith(b"WARC/") else "is not a WARC file")


def _media_type(header: str | None) -> str:
    return (header or "").partition(";")[0].strip().lower()[:100]


def _decoded(body: bytes, codings: str, max_bytes: int) -> bytes:
    """Some crawlers store a body decoded, and keep the headers that say it is not."""
    for coding in reversed(codings.lower().replace(",", " ").split()):
        if (
            coding in _DECODERS
            and len(body) <= max_bytes
            and not body[:200].lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<")
        ):
            reader, parts, size = _DECODERS[coding](io.BytesIO(body)), [], 0
            while size <= max_bytes and (part := reader.read(1 << 20)):
                parts.append(part)
                size += len(part)
            body = b"".join(parts)
    return body


def _page(warc: WarcRecord, max_bytes: int) -> Record:
    headers = warc.headers
    record = Record(
        warc.stream_pos,
        url=(headers.get("WARC-Target-URI") or "").strip("<>") or None,  # wget adds the brackets
        date=headers.get("WARC-Date"),
        truncated="WARC-Truncated" in headers,
    )
    if warc.record_type == WarcRecordType.revisit:
        return record.drop("revisit")
    media_type, codings = _media_type(headers.get("Content-Type")), ""
    try:
        if warc.is_http:
            warc.parse_http(auto_decode="none", max_header_len=_MAX_HEADER_BYTES, quirks_mode=True)
            http = warc.http_headers
            if http.status_code != 200:
                return record.drop("http_status", http.status_code, 200)
            identified = headers.get("WARC-Identified-Payload-Type")  # old crawls lack it
            media_type = _media_type(identified or http.get("Content-Type") or "text/html")
            record.charset, record.opt_out = warc.http_charset, in_headers(http)
            codings = f"{http.get('Content-Encoding') or ''},{http.get('Transfer-Encoding') or ''}"
        is_text = warc.record_type == WarcRecordType.conversion and media_type == "text/plain"
        if not is_text and media_type not in _HTML:
            return record.drop("not_html", detail=media_type)
        body = _decoded(warc.reader.read(max_bytes + 1), codings, max_bytes)
    except OSError as error:  # of this body's own encoding; damage to the file stops the iterator as well
        return record.drop("unreadable_body", detail=str(error)[:100])
    if len(body) > max_bytes:
        return record.drop("too_large", max(warc.content_length, len(body)), max_bytes)
    if is_text:
        record.text = body.decode("utf-8", "replace")
    else:
        record.html = body
    return record


def read_warc(file: BinaryIO, max_bytes: int) -> Iterator[Record]:
    stream, offset = _WithEndRecord(file), None
    try:
        for warc in ArchiveIterator(stream, parse_http=False, max_header_len=_MAX_HEADER_BYTES):
            # A file cut off within a header lends that header to our record.
            if warc.record_id == _END_ID and len(warc.headers) == 3:
                if offset is None:
                    break
                return
            offset = warc.stream_pos
            if warc.record_type in _PAGES:
                yield _page(warc, max_bytes)
    except OSError as error:
        if error.errno:
            raise BadFile(f"cannot be read ({error.strerror})") from None
    raise _not_warc(stream) if offset is None else BadFile(f"is cut off or corrupt after byte {offset:,}")
