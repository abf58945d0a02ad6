"""Byte-level BPE in the one form that Transformers, llama.cpp, ExecuTorch and MLX all read alike."""

import json
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import Any

import polars as pl
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers, trainers

from elmod_assets.recipe import learning

START, PAD, TURN_START, TURN_END = SPECIAL = ["<|endoftext|>", "<|pad|>", "<|im_start|>", "<|im_end|>"]
_BYTES = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)


def _pattern(digits: int) -> str:
    """Llama 3's pattern. It must be exactly this, since llama.cpp knows patterns only by name."""
    number = r"\p{N}{1,3}" if digits == 3 else r"\p{N}"
    return (
        rf"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{{L}}\p{{N}}]?\p{{L}}+|{number}"
        r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
    )


def _splitter(digits: int) -> pre_tokenizers.Split:
    return pre_tokenizers.Split(Regex(_pattern(digits)), "isolated")


def own_pattern(tokenizer: Tokenizer) -> str | None:
    """Returns its split pattern, if it treats text in the same way as a tokenizer that is trained here."""
    only_special = all(token.special for token in tokenizer.get_added_tokens_decoder().values())
    for digits in (1, 3) if only_special and not tokenizer.normalizer else ():
        if repr(tokenizer.pre_tokenizer) == repr(pre_tokenizers.Sequence([_splitter(digits), _BYTES])):
            return _pattern(digits)
    return None


def normalized(texts: pl.Series, settings: learning.Tokenizer) -> pl.Series:
    """NFKC composes umlauts first, so that only loose accents are stripped."""
    return texts.str.normalize("NFKC").str.replace_all(r"\p{Mn}", "") if settings.normalize else texts


def _learn(texts: Iterable[str], splitter: Any, **options: Any) -> tuple[list[str], list[list[str]]]:
    learner = Tokenizer(models.BPE())
    learner.pre_tokenizer = splitter
    learner.train_from_iterator(texts, trainers.BpeTrainer(show_progress=False, **options))
    model = json.loads(learner.to_str())["model"]
    return list(model["vocab"]), model["merges"]


def _as_bytes(text: str) -> str:
    return _BYTES.pre_tokenize_str(text)[0][0]


def train(texts: Iterable[str], settings: learning.Tokenizer) -> Tokenizer:
    splitter, alphabet = _splitter(settings.digit_group), sorted(pre_tokenizers.ByteLevel.alphabet())
    byte_splitter = pre_tokenizers.Sequence([splitter, _BYTES])
    if settings.alphabet:
        # Learnt on characters. The merges that build each character from its bytes then come first.
        tokens, learnt = _learn(
            texts, splitter, vocab_size=settings.vocab_size, limit_alphabet=settings.alphabet
        )
        characters = [_as_bytes(token) for token in tokens if len(token) == 1]
        merges = [(c[:at], c[at]) for c in characters for at in range(1, len(c))]
        merges += [(_as_bytes(left), _as_bytes(right)) for left, right in learnt]
    else:
        _, learnt = _learn(texts, byte_splitter, vocab_size=settings.vocab_size, initial_alphabet=alphabet)
        merges = [(left, right) for left, right in learnt]
    vocabulary = {token: number for number, token in enumerate([*SPECIAL, *alphabet])}
    kept = []
    for left, right in dict.fromkeys(merges):
        if len(vocabulary) < settings.vocab_size:
            vocabulary.setdefault(left + right, len(vocabulary))
            kept.append((left, right))
    tokenizer = Tokenizer(models.BPE(vocabulary, kept, ignore_merges=True))
    tokenizer.pre_tokenizer, tokenizer.decoder = byte_splitter, decoders.ByteLevel()
    tokenizer.add_special_tokens(SPECIAL)
    return tokenizer


@lru_cache(2)
def load(path: Path) -> Any:
    tokenizer = Tokenizer.from_file(str(path))
    tokenizer.encode_special_tokens = True  # a page that quotes <|endoftext|> does not end there
    return tokenizer


def encode(tokenizer: Tokenizer, texts: pl.Series) -> list[list[int]]:
    return [
        encoding.ids for encoding in tokenizer.encode_batch_fast(texts.to_list(), add_special_tokens=False)
    ]
