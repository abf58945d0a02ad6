"""Megatron-LM's indexed data set: PREFIX.bin with the tokens, and PREFIX.idx with where each document is."""

import struct
from array import array
from collections.abc import Iterable
from pathlib import Path

import numpy as np

_MAGIC = b"MMIDIDX\0\0"
_VERSION = 1
# The types of a token id, each with Megatron's code for it.
_UINT16 = (np.dtype("<u2"), 8)
_INT32 = (np.dtype("<i4"), 4)


def write(prefix: Path, documents: Iterable[list[int]], vocab_size: int) -> int:
    """Writes both files, and returns how many documents they have."""
    kind, code = _UINT16 if vocab_size <= 1 << 16 else _INT32
    lengths = array("i")
    with Path(f"{prefix}.bin").open("wb") as file:
        for tokens in documents:
            file.write(np.array(tokens, kind).data)
            lengths.append(len(tokens))
    count = len(lengths)
    sizes = np.array(lengths, "<i4")
    offsets = kind.itemsize * (sizes.cumsum(dtype="<i8") - sizes)
    with Path(f"{prefix}.idx").open("wb") as file:
        file.write(_MAGIC + struct.pack("<QBQQ", _VERSION, code, count, count + 1))
        for part in (sizes, offsets, np.arange(count + 1, dtype="<i8")):  # each document is one sequence
            file.write(part.data)
    return count
