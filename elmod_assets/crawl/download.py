"""Streaming a file over HTTP the way Common Crawl asks for: back off, pause on 403, resume by range."""

import io
import random
import time
from collections.abc import Generator, Iterator
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import httpx

from elmod_assets.errors import BadFile, NotFound
from elmod_assets.recipe.curation import Download
from elmod_assets.store.files import write_text

_PAST_THE_END = 416
_TRY_AGAIN = {408, 429, 500, 502, 503, 504}
# A server that has never answered is more likely a wrong address than a busy one.
_ATTEMPTS_TO_REACH = 3


class _Retryable(Exception):
    """A refusal that may pass. `wait` is the seconds that the server asked for."""

    def __init__(self, cause: str, wait: float = 0) -> None:
        super().__init__(cause)
        self.wait = wait


@cache
def _client() -> httpx.Client:
    agent = f"ELMOD/{version('elmod')} (builds German training corpora)"
    # Ranges count the stored bytes, so the transfer must not be compressed.
    return httpx.Client(headers={"User-Agent": agent, "Accept-Encoding": "identity"}, follow_redirects=True)


class HttpStream(io.RawIOBase):
    """A file on a server, read as a stream that resumes after a failure.

    All workers share `pause_file`: its age says when one of them was last refused. Without one, a 403 is
    final, as it is on most servers.
    """

    def __init__(self, url: str, settings: Download, pause_file: Path | None = None) -> None:
        self._url, self._settings, self._pause_file = url, settings, pause_file
        self._received = 0  # the position up to which the server has sent the file
        self._size: int | None = None
        self._reached = False
        self._chunks = self._all_chunks()
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not self._rest:
            self._rest = memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(self._rest))
        buffer[:size], self._rest = self._rest[:size], self._rest[size:]
        return size

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._received - len(self._rest)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        """Moves the position, so that the next read asks for a range."""
        if whence == io.SEEK_CUR:
            offset += self.tell()
        elif whence == io.SEEK_END:
            offset += self._whole_size()
        if offset < 0:
            raise OSError("cannot seek before the start of a file")
        if offset != self.tell():
            self._chunks.close()
            self._received, self._rest, self._chunks = offset, memoryview(b""), self._all_chunks()
        return offset

    def _whole_size(self) -> int:
        """Returns the file's size: from the first response that names it, or else by reading to the end."""
        while self._size is None:
            self._rest = memoryview(next(self._chunks, b""))
            if not self._rest:
                self._size = self._received
        return self._size

    def close(self) -> None:
        self._chunks.close()
        super().close()

    def _all_chunks(self) -> Generator[bytes]:
        """Yields the rest of the file, over as many requests as it takes."""
        settings, failures = self._settings, 0
        while True:
            before = self._received
            self._honour_pause()
            try:
                yield from self._one_request()
                return
            except (_Retryable, httpx.TransportError) as failure:
                failures = 1 if self._received > before else failures + 1
                limit = settings.attempts if self._reached else min(settings.attempts, _ATTEMPTS_TO_REACH)
                if failures >= limit:
                    cause = str(failure).rstrip(".") or type(failure).__name__
                    raise BadFile(f"could not be downloaded in {failures} attempts ({cause})") from None
                backoff = settings.first_wait_seconds * 2.0 ** min(failures - 1, 30) * random.uniform(0.5, 1)
                time.sleep(min(settings.max_wait_seconds, max(backoff, getattr(failure, "wait", 0))))
            except (httpx.HTTPError, httpx.InvalidURL) as error:
                raise BadFile(f"could not be downloaded ({error})") from None

    def _honour_pause(self) -> None:
        """Sleeps until the pause after any worker's last 403 is over."""
        with suppress(FileNotFoundError):
            while self._pause_file:
                left = self._pause_file.stat().st_mtime + self._settings.pause_seconds - time.time()
                if left <= 0:
                    return
                time.sleep(left)

    def _one_request(self) -> Iterator[bytes]:
        headers = {"Range": f"bytes={self._received}-"} if self._received else {}
        timeout = self._settings.timeout_seconds
        with _client().stream("GET", self._url, headers=headers, timeout=timeout) as response:
            self._reached = True
            if response.status_code == _PAST_THE_END and self._received:
                return
            self._check(response)
            size = response.headers.get("Content-Length", "")
            if response.status_code == 200 and size.isdecimal():
                self._size = int(size)
            # A server that ignores the range starts over.
            repeated = 0 if response.status_code == 206 else self._received
            for chunk in response.iter_raw():
                fresh = chunk[repeated:]
                repeated = max(0, repeated - len(chunk))
                if fresh:
                    self._received += len(fresh)
                    yield fresh

    def _check(self, response: httpx.Response) -> None:
        status = response.status_code
        if status == 403 and self._pause_file:
            write_text(self._pause_file, "")
            raise _Retryable("HTTP 403")
        if status in _TRY_AGAIN:
            asked = response.headers.get("Retry-After", "")
            raise _Retryable(f"HTTP {status}", float(asked) if asked.isdecimal() else 0)
        if status == 404:
            raise NotFound("is not on the server (HTTP 404)")
        if status not in (200, 206):
            raise BadFile(f"was refused by the server (HTTP {status})")
