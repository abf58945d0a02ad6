"""ELMOD: from Common Crawl to a German-first language model, as one Dagster asset graph."""

import logging
import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from elmod_assets.errors import ElmodError
    from elmod_assets.library.homes import open_home
    from elmod_assets.library.texts import extract, mask, score

__all__ = ["ElmodError", "extract", "mask", "open_home", "score"]
_MODULES = {
    "ElmodError": "errors",
    "extract": "library.texts",
    "mask": "library.texts",
    "open_home": "library.homes",
    "score": "library.texts",
}

# Hugging Face's libraries would otherwise report on their use, and count the data sets that are loaded.
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_UPDATE_DOWNLOAD_COUNTS", "0")
# Arrow's own allocator holds on to some 30 MB more in each process, and is no quicker here.
os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
# ExecuTorch brings torchao, which Transformers then imports, and which complains of GPU kernels it lacks.
for _name in ("torchao", "torch.utils._pytree"):
    logging.getLogger(_name).addFilter(lambda record: record.levelno >= logging.ERROR)


def __getattr__(name: str) -> Any:
    """Imports on first use, since every command and every worker passes through this file."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
