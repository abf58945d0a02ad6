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
    """Returns two rows: the tokens, and the same with padding in place of all but the answers.

    Both end with the last answer that fits whole into the context, and are empty if none does.
    """
    stretches = chat.encode(tokenizer, messages)
    tokens = np.concatenate([ids for ids, _ in stretches])
    lengths = [len(ids) for ids, _ in stretches]
    is_answer = np.array([by_assistant for _, by_assistant in stretches])
    targets = np.where(np.repeat(is_answer, lengths), tokens, tokenizer.token_to_id(bpe.PAD))
    ends = np.cumsum(lengths)
    length = max(ends[is_answer & (ends <= context)], default=0)
    return np.stack([tokens, targets])[:, :length]


def sequences(lengths: np.ndarray, context: int) -> list[list[int]]:
    """Packs conversations by best fit, and returns for each sequence the numbers of those in it."""
    packed: list[list[int]] = []
    open_sequences: list[tuple[int, int]] = []  # the room that is left in each and its number, fullest first
    for number, length in enumerate(lengths.tolist()):
        best = bisect_left(open_sequences, (length, 0))
        if best < len(open_sequences):
            room, sequence = open_sequences.pop(best)
        else:
            room, sequence = context, len(packed)
            packed.append([])
        packed[sequence].append(number)
        insort(open_sequences, (room - length, sequence))
        del open_sequences[:-_OPEN_SEQUENCES]
    return packed


@dataclass
class Packed:
    """The streams to train on, and the conversations that are held out."""

    tokens: Stream
    targets: Stream
    sequences: int = 0
    held_out: list[np.ndarray] = field(default_factory=list)  # each as `tokens_and_targets` returns it
    counts: Counter[str] = field(default_factory=Counter)  # of `conversations`, `held_out` and `too_long`


def _conversations(data: Manifest, settings: Instruct, seed: int) -> Iterator[tuple[Any, bool, int]]:
    """Yields each kept conversation, whether it is held out, and how often an epoch has it otherwise."""
    questions = pl.element().filter(pl.element().struct["role"] == chat.USER).struct["content"]
    for shard in data.shards():
        for batch in shard.batches("doc_id", "source", "messages"):
            batch = batch.drop_nulls("messages")
            # The first question decides, so that a repeated one is not both trained on and held out.
            held_out = (
                draws(batch["messages"].list.eval(questions).list.first(), 0) < settings.validation_share
            )
            rows = zip(batch.iter_rows(), held_out, draws(batch["doc_id"], seed), strict=True)
            for (_, source, messages), is_held_out, draw in rows:
                # A draw lies between 0 and 1, so a weight of 1.5 takes half of them twice.
                yield messages, is_held_out, int(settings.sources[source].weight + draw)


def _append(files: list[BinaryIO], rows: np.ndarray) -> tuple[int, int]:
    """Appends each row to its file, and returns their start and their length in tokens."""
    start = files[0].tell() // rows.itemsize
    for file, row in zip(files, rows, strict=True):
        file.write(row.tobytes())
    return start, rows.shape[1]


def _order(
    spans: list[tuple[int, int]], settings: Instruct, context: int, seed: int
) -> tuple[np.ndarray, int]:
    """Returns the stream's entries for all epochs, and how many sequences they fill.

    `spans` has the start and length of each conversation in the files. Padding is read from their start.
    """
    random = np.random.default_rng(seed)
    table = np.array(spans, np.int64).reshape(-1, 2)
    pieces = []
    count = 0
    for _ in range(settings.epochs):
        shuffled = random.permutation(table)
        lengths = shuffled[:, 1]
        for members in sequences(lengths, context):
            pieces += shuffled[members].tolist()
            if padding := context - lengths[members].sum():
                pieces.append((0, padding))
            count += 1
    # Empty sequences fill the last step, and one more token is the last one's last target.
    empty = -count % settings.batch_sequences
    pieces += [(0, context)] * empty
    pieces.append((0, 1))
    entries = np.zeros(len(pieces), DOCUMENT_ENTRY)
    entries["start"], entries["length"] = np.array(pieces).T
    entries["position"] = entries["length"].cumsum() - entries["length"]
    return entries, count + empty


def pack(data: Manifest, tokenizer: Any, settings: Instruct, context: int, seed: int, folder: Path) -> Packed:
    """Tokenizes the conversations, and writes the streams of tokens and of targets into the folder."""
    order = str(folder / "order.npy")
    suffix = token_suffix(tokenizer.get_vocab_size())
    packed = Packed(
        tokens=Stream(order, str(folder / "tokens.json"), str(folder)),
        targets=Stream(order, str(folder / "targets.json"), str(folder)),
    )
    spans: list[tuple[int, int]] = []
    with (
        (folder / f"tokens{suffix}").open("wb") as tokens,
        (folder / f"targets{suffix}").open("wb") as targets,
    ):
        padding = np.full((2, context), tokenizer.token_to_id(bpe.PAD), TOKEN_TYPES[suffix])
        _append([tokens, targets], padding)
        for messages, is_held_out, times in _conversations(data, settings, seed):
            rows = tokens_and_targets(tokenizer, [chat.Message(**turn) for turn in messages], context)
            rows = rows.astype(TOKEN_TYPES[suffix])
            if not rows.size:
                packed.counts["too_long"] += 1
            elif is_held_out:
                packed.counts["held_out"] += 1
                if len(packed.held_out) < _MOST_HELD_OUT:
                    packed.held_out.append(rows)
            else:
                packed.counts["conversations"] += 1
                spans += [_append([tokens, targets], rows)] * times
    entries, packed.sequences = _order(spans, settings, context, seed)
    np.save(order, entries)
    for name in ("tokens", "targets"):
        write_json(folder / f"{name}.json", [name + suffix])
    return packed
