"""Megatron-LM's indexed data set: PREFIX.bin with the tokens, and PREFIX.idx with where each document is."""

import struct
from array import array
from collections.abc import Iterable
from pathlib import Path

import numpy as np

_MAGIC, _VERSION, _UINT16 = b"MMIDIDX\0\0", 1, 8


def write(prefix: Path, documents: Iterable[list[int]]) -> int:
    lengths = array("i")
    with Path(f"{prefix}.bin").open("wb") as file:
        for tokens in documents:
            file.write(np.array(tokens, "<u2").data)
            lengths.append(len(tokens))
    sizes, count = np.array(lengths, "<i4"), len(lengths)
    offsets = 2 * (sizes.cumsum(dtype="<i8") - sizes)
    with Path(f"{prefix}.idx").open("wb") as file:
        file.write(_MAGIC + struct.pack("<QBQQ", _VERSION, _UINT16, count, count + 1))
        for part in (sizes, offsets, np.arange(count + 1, dtype="<i8")):  # each document is one sequence
            file.write(part.data)
    return count
