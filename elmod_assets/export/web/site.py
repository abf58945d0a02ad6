"""The static folder: the page's files, and what they must know of the model."""

import hashlib
import json
import shutil
from pathlib import Path

from elmod_assets.export.web import memory, wllama
from elmod_assets.model.shape import Shape
from elmod_assets.store.files import file_digest, fingerprint
from elmod_assets.tokens.bpe import SPECIAL

_PAGE = Path(__file__).with_name("page")


def prepare(shape: Shape) -> None:
    """Raises what would stop the export, before any weight is converted."""
    memory.check_fits(shape)
    wllama.fetch()


def _download(folder: Path, name: str) -> dict[str, object]:
    """Returns what the page needs to fetch a file. The digest in the URL keeps caches from being stale."""
    with (folder / name).open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    return {"url": f"{name}?{digest[:16]}", "bytes": (folder / name).stat().st_size, "sha256": digest}


def write_site(folder: Path, parts: list[Path], shape: Shape, chat: bool) -> None:
    """Writes the page into the folder that has the GGUF's `parts`. The store takes no subfolders."""
    wllama.unpack(folder)
    page = sorted(path.name for path in _PAGE.iterdir())
    for name in page:
        shutil.copyfile(_PAGE / name, folder / name)
    model = {
        "chat": chat,
        "parameters": shape.parameters,
        "context": shape.context,
        "specialTokens": SPECIAL,
        "memoryBytes": memory.bytes_needed(shape),
        "bytesPerToken": memory.bytes_per_token(shape),
        "parts": [_download(folder, part.name) for part in parts],
        "standard": {"maxBytes": memory.MAX_BYTES, "files": [_download(folder, "wllama.wasm")]},
        "compat": {
            "maxBytes": memory.MAX_COMPAT_BYTES,
            "files": [_download(folder, "wllama-compat.wasm"), _download(folder, "wllama-compat.js")],
        },
    }
    (folder / "model.js").write_text(f"export default {json.dumps(model, indent=2)};\n", encoding="utf-8")
    # A browser renews its copy of the page when the service worker's bytes change.
    files = [*page, "model.js", "wllama.js"]
    edition = fingerprint([file_digest(folder / name) for name in files])
    worker = folder / "service-worker.js"
    head = f"const EDITION = {json.dumps(edition)};\nconst FILES = {json.dumps(files)};\n\n"
    worker.write_text(head + worker.read_text("utf-8"), encoding="utf-8")
