"""Packing the sample's pages into WARC files, so that the demo reads what a real run reads."""

import gzip
import html
import sysconfig
import uuid
from functools import cache
from pathlib import Path
from typing import Any

import yaml
from platformdirs import user_cache_path

from elmod_assets.store.files import file_digest, fingerprint, publishing

FOLDER = Path(__file__).parent
_FILES = 2
_MENU = '<nav><a href="/">Start</a> <a href="/wir">Wer wir sind und was wir tun</a></nav>'
_FOOTER = '<div class="site-footer">Die Seite ist ein Beispiel, und es gibt sie nicht.</div>'


def pages() -> list[dict[str, Any]]:
    listed = yaml.load((FOLDER / "pages.yaml").read_bytes(), yaml.CSafeLoader)
    by_url = {page["url"]: page for page in listed}
    return [by_url.get(page.get("copy_of"), {}) | page for page in listed]


def page_html(page: dict[str, Any]) -> str:
    times = page.get("times", 1)
    text = page["text"] + " " + page["append"] * times if "append" in page else page["text"] * times
    tag = "li" if page.get("list") else "p"
    body = "".join(f"<{tag}>{html.escape(line)}</{tag}>" for line in text.splitlines())
    body = "<div>" * page.get("nest", 0) + (f"<ul>{body}</ul>" if page.get("list") else body)
    menu, footer = ("", "") if page.get("bare") else (_MENU, _FOOTER if text else "")
    head = f'<meta charset="{page.get("encoding", "utf-8")}">{page.get("head", "")}'
    article = f"<main><h1>{html.escape(page['title'])}</h1>{body}</main>"
    return f"<!doctype html><html><head>{head}</head><body>{menu}{article}{footer}</body></html>"


def warc_record(url: str, body: bytes, status: int = 200, headers: str = "Content-Type: text/html") -> bytes:
    """A response as its own gzip member, as in Common Crawl's files."""
    block = f"HTTP/1.1 {status} -\r\n{headers}\r\n\r\n".encode() + body
    head = (
        f"WARC/1.0\r\nWARC-Type: response\r\nWARC-Date: 2090-01-01T00:00:00Z\r\nWARC-Target-URI: {url}\r\n"
        f"WARC-Record-ID: <{uuid.uuid5(uuid.NAMESPACE_URL, url).urn}>\r\n"
        f"Content-Type: application/http; msgtype=response\r\nContent-Length: {len(block)}\r\n\r\n"
    )
    return gzip.compress(head.encode() + block + b"\r\n\r\n", mtime=0)


def _record(page: dict[str, Any]) -> bytes:
    body = page_html(page).encode(page.get("encoding", "utf-8"))
    return warc_record(
        page["url"], body, page.get("status", 200), f"Content-Type: {page.get('type', 'text/html')}"
    )


@cache
def _crawl() -> Path:
    edition = fingerprint(file_digest(FOLDER / "pages.yaml"), file_digest(Path(__file__)))
    folder = user_cache_path("elmod") / f"sample-{edition}"
    files = [folder / f"sample-{number}.warc.gz" for number in range(_FILES)]
    if not all(file.exists() for file in files):
        records = [_record(page) for page in pages()]
        size = -(-len(records) // _FILES)
        for number, file in enumerate(files):
            with publishing(file) as stream:
                stream.write(b"".join(records[number * size :][:size]))
    return folder


def bundled_path(name: str) -> Path:
    if name == "crawl":
        return _crawl()
    return Path(sysconfig.get_path("stdlib")) if name == "stdlib" else FOLDER / name
