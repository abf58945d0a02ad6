"""Megatron-LM's indexed data set: PREFIX.bin with the tokens, and PREFIX.idx with where each document is."""

import struct
from array import array
from collections.abc import Iterable
from pathlib import Path

import numpy as np

_MAGIC, _VERSION = b"MMIDIDX\0\0", 1
_UINT16, _INT32 = (np.dtype("<u2"), 8), (np.dtype("<i4"), 4)  # each with Megatron's code for it


def write(prefix: Path, documents: Iterable[list[int]], vocab_size: int) -> int:
    kind, code = _UINT16 if vocab_size <= 1 << 16 else _INT32
    lengths = array("i")
    with Path(f"{prefix}.bin").open("wb") as file:
        for tokens in documents:
            file.write(np.array(tokens, kind).data)
            lengths.append(len(tokens))
    sizes, count = np.array(lengths, "<i4"), len(lengths)
    offsets = kind.itemsize * (sizes.cumsum(dtype="<i8") - sizes)
    with Path(f"{prefix}.idx").open("wb") as file:
        file.write(_MAGIC + struct.pack("<QBQQ", _VERSION, code, count, count + 1))
        for part in (sizes, offsets, np.arange(count + 1, dtype="<i8")):  # each document is one sequence
            file.write(part.data)
    return count
