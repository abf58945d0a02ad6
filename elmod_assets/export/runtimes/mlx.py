"""A folder for mlx-lm, with 8-bit weights."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import mlx.core as mx
import mlx_lm
import numpy as np

from elmod_assets.export.runtimes import transformers
from elmod_assets.export.runtimes.source import Loaded, Source, rate


def write(source: Source, folder: Path) -> None:
    with tempfile.TemporaryDirectory(dir=folder.parent) as plain:
        transformers.write(source, Path(plain))
        folder.rmdir()
        mlx_lm.convert(plain, str(folder), quantize=True, q_bits=8, dtype="float16")


def loaded(source: Source, folder: Path) -> Iterator[Loaded]:
    mx.disable_compile()  # on Linux it would call a C++ compiler
    model, tokenizer, *_ = mlx_lm.load(str(folder))

    def read(text: str) -> tuple[list[int], np.ndarray]:
        ids = tokenizer.encode(text)
        return ids, np.array(model(mx.array([ids]))[0].astype(mx.float32))

    def generate() -> int:
        return len(list(mlx_lm.stream_generate(model, tokenizer, "A", max_tokens=source.timed_tokens)))

    yield Loaded(min(folder.glob("*.safetensors")), 8, read, lambda: rate(generate))
