"""Tokenizing a corpus. tiktoken is several times as fast as Tokenizers, and is used where both must agree."""

import json
from functools import lru_cache
from pathlib import Path

import numpy as np
import polars as pl
import tiktoken
from tokenizers import Tokenizer, models, pre_tokenizers

from elmod_assets.tokens import bpe

# tiktoken's pattern matcher runs out of stack on a very long stretch of white space.
_LONG_SPACE = r"\s{1000}"


def _byte_values() -> dict[int, int]:
    """For `str.translate`. The vocabulary spells each invisible byte as a character from U+0100 on."""
    characters = sorted(map(ord, pre_tokenizers.ByteLevel.alphabet()))
    invisible = [byte for byte in range(256) if byte not in characters]
    return dict(zip(characters[-len(invisible) :], invisible, strict=True))


def _merges_follow_from_ids(vocabulary: dict[str, int], merges: list[tuple[str, str]]) -> bool:
    """tiktoken has no merges: it joins the neighbours that make the token with the lowest id.

    That is the same if the merges are in the order of their ids, and build each token from its own bytes.
    """
    ids = [vocabulary[left + right] for left, right in merges]
    model = models.BPE(vocabulary, merges)
    return ids == sorted(set(ids)) and all(len(model.tokenize(token)) == 1 for token in vocabulary)


def _as_tiktoken(tokenizer: Tokenizer) -> tiktoken.Encoding | None:
    if not (pattern := bpe.own_pattern(tokenizer)):
        return None
    model, special = json.loads(tokenizer.to_str())["model"], tokenizer.get_added_tokens_decoder()
    vocabulary = {token: number for token, number in model["vocab"].items() if number not in special}
    if not _merges_follow_from_ids(vocabulary, [tuple(pair) for pair in model["merges"]]):
        return None
    byte_values = _byte_values()
    ranks = {token.translate(byte_values).encode("latin-1"): number for token, number in vocabulary.items()}
    return tiktoken.Encoding("elmod", pat_str=pattern, mergeable_ranks=ranks, special_tokens={})


class Encoder:
    def __init__(self, path: Path) -> None:
        self.tokenizer = bpe.load(path)
        self.fast = _as_tiktoken(self.tokenizer)

    def encode(self, texts: pl.Series) -> list[np.ndarray]:
        """Returns the same ids as `bpe.encode`."""
        if not self.fast or texts.str.contains(_LONG_SPACE).any():
            return [np.array(ids, np.uint32) for ids in bpe.encode(self.tokenizer, texts)]
        return [self.fast.encode_to_numpy(text, disallowed_special=()) for text in texts]


@lru_cache(1)
def encoder_of(path: Path) -> Encoder:
    """A worker keeps it from one shard to the next."""
    return Encoder(path)
