"""Files as crawlers and browsers really write them."""

import gzip
import io
import zipfile
import zlib
from http.server import BaseHTTPRequestHandler

import pyarrow as pa
import pytest
from fastwarc import stream_io
from support import page, prose, serving

from elmod_assets.crawl.locations import Opener
from elmod_assets.crawl.saved_pages import read_html, read_page_at, read_wacz
from elmod_assets.crawl.warc import read_warc
from elmod_assets.errors import BadFile
from elmod_assets.recipe.curation import Extract

PAGE = page(prose(1))
OK = "HTTP/1.1 200 OK\r\nContent-Type: text/html\r\n"
SETTINGS = Extract()


def record(head, body=PAGE, url="https://a.example/", line_end="\r\n"):
    block = head.encode() + body
    lines = ["WARC/1.0", "WARC-Type: response", f"WARC-Target-URI: {url}", "WARC-Record-ID: <urn:x>"]
    lines += ["Content-Type: application/http; msgtype=response", f"Content-Length: {len(block)}", "", ""]
    return line_end.join(lines).encode() + block + 2 * line_end.encode()


def records(count, first=0):
    return [record(f"{OK}\r\n", page(prose(n)), f"https://{n}.example/") for n in range(first, first + count)]


def read(content, max_bytes=1 << 24):
    return list(read_warc(io.BytesIO(content), max_bytes))


def chunked(body, line_end=b"\r\n"):
    parts = [body[:100], body[100:], b""]
    return b"".join(b"%x%s%s%s" % (len(part), line_end, part, line_end) for part in parts)


def raw_deflate(body):
    return zlib.compress(body, wbits=-zlib.MAX_WBITS)


def wacz(members, compression=zipfile.ZIP_STORED):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", compression) as archive:
        for name, member in {"datapackage.json": b"{}", **members}.items():
            archive.writestr(name, member)
    return content.getvalue()


@pytest.mark.parametrize(
    "head",
    [
        f"HTTP/1.1 100 Continue\r\n\r\n{OK}\r\n",
        f"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\nLink: </a.css>\r\n\r\n{OK}\r\n",
        "HTTP/1.1 100 Continue\n\nHTTP/1.1 200 OK\nContent-Type: text/html\n\n",
        f"\r\n{OK}\r\n",
        "HTTP/1.1  200  OK\r\n\r\n",
        "HTTP/2\t200\r\n\r\n",
        "HTTP/1.1 200 OK\r\nContent-Type: text/html, text/html\r\n\r\n",
        "HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\nContent-Type: TEXT/HTML\r\n\r\n",
        "HTTP/1.1 200 OK\r\nContent-Type: text/html charset=utf-8\r\n\r\n",
    ],
)
def test_a_sloppy_head_gives_the_page(head):
    assert [found.html for found in read(record(head))] == [PAGE]


@pytest.mark.parametrize(
    ("head", "reason", "value"),
    [
        ("HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1  404 Not Found\r\n\r\n", "http_status", 404),
        ("HTTP/1.1 100 Continue\r\n\r\n" * 100, "http_status", 100),
        ("HTTP/1.1 2000 OK\r\n\r\n", "http_status", None),
        ("HTTP/1.1 200 OK\r\nContent-Type: image/png, image/png\r\n\r\n", "not_html", None),
    ],
    ids=range(4),
)
def test_a_sloppy_head_still_says_what_is_no_page(head, reason, value):
    assert [(found.reason, found.value) for found in read(record(head))] == [(reason, value)]


def test_the_head_after_an_interim_response_gives_the_charset_and_the_opt_out():
    head = 'Content-Type: text/html; charset="ISO-8859-15", text/html\r\nTDM-Reservation: 1'
    (found,) = read(record(f"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\n{head}\r\n\r\n"))
    assert (found.charset, found.opt_out) == ("iso-8859-15", "tdm-reservation header")


@pytest.mark.parametrize("named", ["gzip", "deflate"])
@pytest.mark.parametrize("compress", [gzip.compress, zlib.compress, raw_deflate, bytes])
@pytest.mark.parametrize("transfer", [chunked, bytes])
@pytest.mark.parametrize(
    "body", [PAGE, b"Warning: no cache\n" + PAGE, PAGE.decode().encode("utf-16")], ids=range(3)
)
def test_a_body_is_decoded_as_far_as_it_is_encoded(named, compress, transfer, body):
    head = f"{OK}Content-Encoding: {named}\r\nTransfer-Encoding: chunked\r\n\r\n"
    assert [found.html for found in read(record(head, transfer(compress(body))))] == [body]


@pytest.mark.parametrize(
    ("named", "writer"), [("br", stream_io.BrotliWriter), ("zstd", stream_io.ZstdWriter)]
)
def test_brotli_and_zstd_are_decoded(named, writer, tmp_path):
    with writer(str(tmp_path / "body")) as file:
        file.write(PAGE)
    bodies = ((tmp_path / "body").read_bytes(), PAGE)
    content = b"".join(record(f"{OK}Content-Encoding: {named}\r\n\r\n", body) for body in bodies)
    assert [found.html for found in read(content)] == [PAGE, PAGE]


@pytest.mark.parametrize("compress", [gzip.compress, zlib.compress, raw_deflate])
def test_a_body_that_is_damaged_or_swells_is_dropped_and_the_file_is_read_on(compress):
    head = f"{OK}Content-Encoding: deflate\r\n\r\n"
    bodies = (compress(PAGE)[:12] + b"\xff\x00" * 40, compress(b" " * 10**7), compress(PAGE))
    found = read(b"".join(record(head, body) for body in bodies), max_bytes=100_000)
    assert [own.reason for own in found] == ["unreadable_body", "too_large", None]


@pytest.mark.parametrize("compress", [gzip.compress, bytes])
def test_a_warc_with_bare_line_feeds_is_read_and_noticed_when_cut_off(compress):
    whole = b"".join(compress(record(f"{OK}\r\n", line_end=end)) for end in ("\r\n", "\n", "\n"))
    assert [found.html for found in read(whole)] == [PAGE] * 3
    for missing in range(20, len(whole) // 3 - 20, 37):
        with pytest.raises(BadFile):
            read(whole[:-missing])


def test_every_shared_warc_and_wacz_gives_its_pages(data):
    folder = data / "cases" / "files"
    found = [own for path in sorted(folder.glob("*.warc*")) for own in read(path.read_bytes())]
    found += read_wacz(str(folder / "own.wacz"), Opener(), SETTINGS)
    assert len(found) == 8
    assert all(own.html.startswith(b"<!DOCTYPE html>") and b"</html>" in own.html for own in found)


FILES = {
    "plain.warc": b"".join(records(5)),
    "members.warc.gz": b"".join(map(gzip.compress, records(5))),
    "members.warc.zst": b"".join(pa.compress(own, "zstd", asbytes=True) for own in records(5)),
    "whole.warc.gz": gzip.compress(b"".join(records(5))),
    **{
        name: wacz(
            {
                "archive/a.warc.gz": b"".join(map(gzip.compress, records(2))),
                "indexes/index.cdx.gz": b"",
                "archive/b.warc": b"".join(records(3, first=2)),
            },
            compression,
        )
        for name, compression in (
            ("stored.wacz", zipfile.ZIP_STORED),
            ("deflated.wacz", zipfile.ZIP_DEFLATED),
        )
    },
}


def server_of(content, ranges, asked):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            start = int(self.headers.get("Range", "bytes=0-")[6:-1]) if ranges else 0
            asked.append(start)
            self.send_response(416 if start >= len(content) else 206 if start else 200)
            self.send_header("Content-Length", str(len(content[start:])))
            self.end_headers()
            self.wfile.write(content[start:])

        def log_message(self, *arguments):
            """The tests stay quiet."""

    return serving(Handler)


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("ranges", [True, False])
def test_each_page_is_read_again_by_its_offset_from_a_disk_or_a_server(tmp_path, name, ranges):
    (tmp_path / name).write_bytes(FILES[name])
    with server_of(FILES[name], ranges, []) as url:
        for location in (str(tmp_path / name), f"{url}/{name}"):
            found = list(read_wacz(location, Opener(), SETTINGS)) if "wacz" in name else read(FILES[name])
            assert [own.url for own in found] == [f"https://{n}.example/" for n in range(5)]
            assert [read_page_at(location, own.offset, Opener(), SETTINGS) for own in found] == found
            for wrong in (found[-1].offset + 7, 10**9):
                with pytest.raises(BadFile):
                    read_page_at(location, wrong, Opener(), SETTINGS)


def test_a_page_on_a_server_is_fetched_by_one_range():
    content, asked = FILES["members.warc.gz"], []
    last = read(content)[-1]
    with server_of(content, True, asked) as url:
        assert read_page_at(f"{url}/a.warc.gz", last.offset, Opener(), SETTINGS) == last
    assert asked == [last.offset]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "not a WACZ"),
        (FILES["stored.wacz"][:-200], "cut off"),
        (FILES["stored.wacz"].replace(b"<main>", b"<mxin>"), "corrupt"),
        (wacz({}), "holds no WARC"),
        (wacz({"archive/a.warc": FILES["plain.warc"][:-99]}), "archive/a.warc, which is cut off"),
    ],
    ids=range(5),
)
def test_a_bad_wacz_is_named_as_such(tmp_path, content, cause):
    (tmp_path / "a.wacz").write_bytes(content)
    with pytest.raises(BadFile, match=cause):
        list(read_wacz(str(tmp_path / "a.wacz"), Opener(), SETTINGS))


@pytest.mark.parametrize(
    ("head", "url"),
    [
        (
            '<link rel="canonical" href="https://a.example/?a=1&amp;b&copy=2">',
            "https://a.example/?a=1&b&copy=2",
        ),
        (
            "<link rel=icon href=http://a.example/i><LINK HREF=http://a.example/ü REL=canonical>",
            "http://a.example/ü",
        ),
        (
            '<!-- saved from url=(0019)https://a.example/x --><link rel="canonical" href="/y">',
            "https://a.example/x",
        ),
        ("<!-- Mirrored from a.example/x by HTTrack -->", "http://a.example/x"),
        ("<!-- saved from url=(0014)about:internet -->", None),
    ],
)
def test_a_saved_page_knows_where_it_came_from(tmp_path, head, url):
    content = page(prose(1), head=head)
    (tmp_path / "a.htm").write_bytes(content)
    (tmp_path / "a.html.gz").write_bytes(gzip.compress(content))
    for path in map(str, tmp_path.iterdir()):
        (found,) = read_html(path, Opener(), SETTINGS)
        assert (found.url, found.html) == (url, content)
        assert read_page_at(path, found.offset, Opener(), SETTINGS) == found
        assert next(read_html(path, Opener(), Extract(max_page_bytes=100))).reason == "too_large"
