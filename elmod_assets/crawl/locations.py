"""Opening a location: a path, a URL, or something bundled with ELMOD."""

import io
import lzma
from collections.abc import Iterator
from compression import zstd
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import BinaryIO, cast

import pyarrow as pa

from elmod_assets.errors import BadFile, ElmodError, NotFound
from elmod_assets.recipe.curation import Download
from elmod_assets.recipe.fields import BUNDLED, is_url
from elmod_assets.sample.pack import bundled_path
from elmod_assets.store.home import Home

HUB = "hf://"
CODECS = {
    **dict.fromkeys((".gz", ".gzip", ".deflate"), "gzip"),  # the last is Spark's name for zlib
    **dict.fromkeys((".zst", ".zstd"), "zstd"),
    **dict.fromkeys((".xz", ".lzma"), "xz"),
    ".lz4": "lz4",
    ".bz2": "bz2",
    ".br": "brotli",
}
_ZSTD_WINDOW_BITS = 31  # as `zstd --long=31` writes; by default a reader stops at 27


def local_path(location: str) -> Path | None:
    """Returns the location's path on this machine, or None for a URL."""
    if location.startswith(BUNDLED):
        return bundled_path(location.removeprefix(BUNDLED))
    return None if is_url(location) else Path(location)


def suffixes(location: str) -> tuple[str, str | None]:
    """Returns the suffix that tells the format, and the codec that the file is compressed with."""
    path = PurePosixPath(location.lower().partition("?")[0] if is_url(location) else location.lower())
    codec = CODECS.get(path.suffix)
    return (path.with_suffix("") if codec else path).suffix, codec


@dataclass(frozen=True)
class Opener:
    download: Download = field(default_factory=Download)
    pause_file: Path | None = None

    @classmethod
    def patient(cls, home: Home, download: Download) -> Opener:
        """Returns an opener that pauses all workers after a 403, by which Common Crawl means "slow down"."""
        return cls(download, home.base / "locks" / "download-pause")

    @contextmanager
    def open(self, location: str, seekable: bool = False) -> Iterator[BinaryIO]:
        stream: BinaryIO
        try:
            if path := local_path(location):
                stream = path.open("rb")
            elif location.startswith(("http://", "https://")) and not seekable:
                from elmod_assets.crawl.download import HttpStream

                stream = io.BufferedReader(HttpStream(location, self.download, self.pause_file), 1 << 18)
            elif location.startswith(HUB):
                from elmod_assets.crawl.hub_files import open_hub_file

                stream = open_hub_file(location)
            else:
                import fsspec

                stream = fsspec.open(location, "rb").open()
        except FileNotFoundError:
            raise NotFound("does not exist") from None
        except (OSError, ImportError, ValueError) as error:
            raise BadFile(f"cannot be opened ({error})") from None
        with stream:
            yield stream

    @contextmanager
    def open_text(self, location: str) -> Iterator[io.TextIOWrapper]:
        """Opens the file as UTF-8 text with any line ends, decompressed as its name says."""
        with self.open(location) as stream, text_errors():
            yield as_text(decompressed(stream, location))


def decompressed(stream: BinaryIO, location: str) -> BinaryIO:
    """Returns the stream, decompressed as the location's suffix says. Read it within `text_errors`."""
    match suffixes(location)[1]:
        case None:
            return stream
        case "zstd":
            options: dict[int, int] = {zstd.DecompressionParameter.window_log_max: _ZSTD_WINDOW_BITS}
            return cast(BinaryIO, zstd.ZstdFile(stream, options=options))
        case "xz":
            return cast(BinaryIO, lzma.LZMAFile(stream))
        case codec:
            return io.BufferedReader(pa.CompressedInputStream(stream, codec))


def as_text(stream: BinaryIO) -> io.TextIOWrapper:
    return io.TextIOWrapper(stream, encoding="utf-8-sig")


@contextmanager
def text_errors() -> Iterator[None]:
    """Turns the errors of decompressing and decoding into BadFile."""
    try:
        yield
    except UnicodeDecodeError:
        raise BadFile("is not UTF-8 text; save it as UTF-8") from None
    except (OSError, EOFError, lzma.LZMAError, zstd.ZstdError) as error:
        if getattr(error, "errno", None):  # the system's fault, such as a full disk, and not this file's
            raise
        raise BadFile(f"is cut off or corrupt ({error})") from None


@contextmanager
def required(location: str, setting: str) -> Iterator[None]:
    """Turns BadFile into an error that ends the run, for a file without which a stage has no result."""
    try:
        yield
    except BadFile as error:
        raise ElmodError(f"{location} {error}; fix that, or change {setting}.") from None
