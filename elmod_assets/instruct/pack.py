"""Conversations as a token stream, in which none crosses the end of a sequence."""

from bisect import bisect_left, insort
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import polars as pl

from elmod_assets.curate.parts import draws
from elmod_assets.model.stream import DOCUMENT_ENTRY, TOKEN_TYPES, Stream, token_suffix
from elmod_assets.recipe.release import Instruct
from elmod_assets.store.files import write_json
from elmod_assets.store.manifest import Manifest
from elmod_assets.tokens import bpe, chat

_OPEN_SEQUENCES = 64  # that a conversation may be put into; with more, the short ones would end up together
_MOST_HELD_OUT = 1000


def tokens_and_targets(tokenizer: Any, messages: list[chat.Message], context: int) -> np.ndarray:
    """Two rows, up to the last answer that fits whole. In the second, all but the answers is padding."""
    stretches = chat.encode(tokenizer, messages)
    tokens = np.concatenate([ids for ids, _ in stretches])
    ends = np.cumsum([len(ids) for ids, _ in stretches])
    said = np.array([answer for _, answer in stretches])
    targets = np.where(np.repeat(said, np.diff(ends, prepend=0)), tokens, tokenizer.token_to_id(bpe.PAD))
    return np.stack([tokens, targets])[:, : max(ends[said & (ends <= context)], default=0)]


def sequences(lengths: np.ndarray, context: int) -> list[list[int]]:
    """Each goes into the fullest open sequence that has room for it."""
    packed: list[list[int]] = []
    room: list[tuple[int, int]] = []
    for number, length in enumerate(lengths.tolist()):
        if (at := bisect_left(room, (length, 0))) < len(room):
            left, sequence = room.pop(at)
        else:
            left, sequence = context, len(packed)
            packed.append([])
        packed[sequence].append(number)
        insort(room, (left - length, sequence))
        del room[:-_OPEN_SEQUENCES]
    return packed


@dataclass
class Packed:
    tokens: Stream
    targets: Stream
    sequences: int = 0
    held_out: list[np.ndarray] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)


def _conversations(data: Manifest, settings: Instruct, seed: int) -> Iterator[tuple[Any, bool, int]]:
    """Each with whether it is held out, and the times that it is seen in an epoch if not."""
    for shard in data.shards():
        for batch in shard.batches("doc_id", "source", "messages"):
            batch = batch.drop_nulls("messages")
            # By the first question, so that a repeated one is not on both sides.
            asked = pl.element().filter(pl.element().struct["role"] == chat.USER).struct["content"]
            held = draws(batch["messages"].list.eval(asked).list.first(), 0) < settings.validation_share
            for (_, source, messages), is_held, draw in zip(
                batch.iter_rows(), held, draws(batch["doc_id"], seed), strict=True
            ):
                yield messages, is_held, int(settings.sources[source].weight + draw)


def _write(files: list[BinaryIO], rows: np.ndarray) -> tuple[int, int]:
    start = files[0].tell() // rows.itemsize
    for file, row in zip(files, rows, strict=True):
        file.write(row.tobytes())
    return start, rows.shape[1]


def pack(data: Manifest, tokenizer: Any, settings: Instruct, context: int, seed: int, folder: Path) -> Packed:
    order, names = str(folder / "order.npy"), ("tokens", "targets")
    packed = Packed(*(Stream(order, str(folder / f"{name}.json"), str(folder)) for name in names))  # type: ignore[arg-type]
    spans: list[tuple[int, int]] = []
    suffix = token_suffix(tokenizer.get_vocab_size())
    with (
        (folder / f"tokens{suffix}").open("wb") as tokens,
        (folder / f"targets{suffix}").open("wb") as targets,
    ):
        _write([tokens, targets], np.full((2, context), tokenizer.token_to_id(bpe.PAD), TOKEN_TYPES[suffix]))
        for messages, is_held, times in _conversations(data, settings, seed):
            rows = tokens_and_targets(tokenizer, [chat.Message(**turn) for turn in messages], context)
            rows = rows.astype(TOKEN_TYPES[suffix])
            packed.counts["too_long" if not rows.size else "held_out" if is_held else "conversations"] += 1
            if rows.size and not is_held:
                spans += [_write([tokens, targets], rows)] * times
            elif rows.size and len(packed.held_out) < _MOST_HELD_OUT:
                packed.held_out.append(rows)
    random, pieces, table = np.random.default_rng(seed), [], np.array(spans, np.int64).reshape(-1, 2)
    for _ in range(settings.epochs):
        shuffled = random.permutation(table)
        for members in sequences(shuffled[:, 1], context):
            pieces += [*shuffled[members].tolist(), (0, context - shuffled[members, 1].sum())]
            packed.sequences += 1
    # Empty sequences fill the last step, and one more token is the last one's last target.
    empty = -packed.sequences % settings.batch_sequences
    packed.sequences += empty
    pieces = [piece for piece in (*pieces, *[(0, context)] * empty, (0, 1)) if piece[1]]
    entries = np.zeros(len(pieces), DOCUMENT_ENTRY)
    entries["start"], entries["length"] = np.array(pieces).T
    entries["position"] = entries["length"].cumsum() - entries["length"]
    np.save(order, entries)
    for name in names:
        write_json(folder / f"{name}.json", [name + suffix])
    return packed
