"""A static chat page that runs the q8_0 GGUF in a browser. The weights are checked in native llama.cpp."""

from collections.abc import Iterator
from pathlib import Path

from elmod_assets.export.runtimes import gguf
from elmod_assets.export.runtimes.source import Loaded, Source
from elmod_assets.export.web.site import write_site

# wllama reads no file over 2 GB. A download that breaks off also loses only its last part.
PART_BYTES = 256_000_000


def _parts(folder: Path) -> list[Path]:
    return sorted(folder.glob("*.gguf"))


def write(source: Source, folder: Path) -> None:
    gguf.write_model(source, folder / "model-q8_0.gguf", 8, PART_BYTES)
    write_site(folder, _parts(folder), source.shape, source.chat)


def loaded(source: Source, folder: Path) -> Iterator[Loaded]:
    yield gguf.load_model(source, 8, *_parts(folder))
