"""HTTP responses as crawlers really store them: sloppy heads, and bodies that are not what the head says."""

import io
import re
import zlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any

from fastwarc import stream_io
from fastwarc.warc import HeaderMap, WarcRecord

MAX_HEADER_BYTES = 1 << 20
_MAX_HEADS = 16  # of one record
_STATUS = re.compile(rb"\s*\S+\s+(\d{3})(?!\d)")
_MEDIA_TYPE = re.compile(r"(?:^|,)\s*([\w.+-]+/[\w.+-]+)")
_CHARSET = re.compile(r"""charset\s*=\s*["']?([\w.:-]+)""")
_CHUNK_SIZE = re.compile(rb"[0-9A-Fa-f]{1,8}[ \t]*(?:;[^\n]{0,200})?\r?\n")
_BYTE_ORDER_MARKS = (b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff")
# A zlib stream begins with two bytes that name deflate and a window, and are a multiple of 31.
_ZLIB_HEADERS = tuple(n.to_bytes(2) for n in range(0, 0x8000, 31) if n >> 8 & 0x0F == 8)
_PAGE_START = re.compile(rb"\s*<(?:!doctype|!--|html|head|\?xml)", re.IGNORECASE)
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1f]")


def _next_head(warc: WarcRecord) -> HeaderMap:
    """Parses a later head of the record. FastWARC parses only the first, and needs proper line ends."""
    lines, size = [], 0
    while size < MAX_HEADER_BYTES and (line := warc.reader.readline(MAX_HEADER_BYTES)):
        size += len(line)
        if line.strip():
            lines.append(line.rstrip())
        elif lines:
            break
    head = HeaderMap("latin1")
    head.parse(io.BytesIO(b"\r\n".join([*lines, b"", b""])))
    return head


def final_head(warc: WarcRecord) -> tuple[int | None, HeaderMap]:
    """Returns the status and the headers, after any empty lines and responses such as 100 Continue."""
    warc.parse_http(auto_decode="none", max_header_len=MAX_HEADER_BYTES, quirks_mode=True)
    head, status = warc.http_headers, None
    for _ in range(_MAX_HEADS):
        if line := head.status_line_bytes:
            status = int(found[1]) if (found := _STATUS.match(line)) else None
            if status is None or status >= 200:
                break
        head = _next_head(warc)
    return status, head


def content_type(values: Iterable[str]) -> tuple[str, str | None]:
    """Returns the media type and the charset. Of several, the last counts, as in browsers."""
    joined = ",".join(values).lower()
    types, charsets = _MEDIA_TYPE.findall(joined), _CHARSET.findall(joined)
    return types[-1][:100] if types else "", charsets[-1] if charsets else None


def codings(head: HeaderMap) -> list[str]:
    """Returns the body's content and transfer codings, in the order in which they were applied."""
    values = (*head.get_multiple("Content-Encoding"), *head.get_multiple("Transfer-Encoding"))
    return ",".join(values).lower().replace(",", " ").split()


def _read(reader_of: Callable[[io.BytesIO], Any], body: bytes, max_bytes: int) -> bytes:
    reader, parts, size = reader_of(io.BytesIO(body)), [], 0
    while size <= max_bytes and (part := reader.read(1 << 20)):
        parts.append(part)
        size += len(part)
    return b"".join(parts)


def _dechunked(body: bytes, max_bytes: int) -> bytes:
    return _read(stream_io.ChunkedReader, body, max_bytes) if _CHUNK_SIZE.match(body) else body


def _inflated(body: bytes, max_bytes: int) -> bytes:
    """Decompresses gzip, zlib or raw deflate, which servers send under each other's names."""
    if body.startswith(b"\x1f\x8b"):
        return _read(stream_io.GzipReader, body, max_bytes)
    if body.startswith(_ZLIB_HEADERS):
        return _read(partial(stream_io.GzipReader, zlib=True), body, max_bytes)
    # Raw deflate has no header, so only a stream that reaches its end shows that it is one.
    inflater = zlib.decompressobj(-zlib.MAX_WBITS)
    with suppress(zlib.error):
        plain = inflater.decompress(body, max_bytes + 1)
        if len(plain) > max_bytes or (inflater.eof and len(inflater.unused_data) < len(plain)):
            return plain
    raise OSError("it is not compressed as its headers say, or is cut off")


_DECODERS: dict[str, Callable[[bytes, int], bytes]] = {
    "chunked": _dechunked,
    **dict.fromkeys(("gzip", "x-gzip", "deflate"), _inflated),
    "br": partial(_read, stream_io.BrotliReader),
    "zstd": partial(_read, stream_io.ZstdReader),
}


def _is_plain(body: bytes) -> bool:
    """Whether it is text or markup. Compressed bytes soon have a control character."""
    start = body[:512]
    if start.startswith(_BYTE_ORDER_MARKS) or _PAGE_START.match(start.replace(b"\0", b"")):
        return True
    return not _CONTROL.search(start) and not _CHUNK_SIZE.match(start)


def decoded(body: bytes, applied: list[str], max_bytes: int) -> bytes:
    """Returns the body with its codings undone. Some crawlers have undone them, and kept the headers.

    It stops soon after `max_bytes`, and raises OSError if the body is damaged.
    """
    for coding in reversed(applied):
        if coding in _DECODERS and len(body) <= max_bytes and not _is_plain(body):
            body = _DECODERS[coding](body, max_bytes)
    return body
