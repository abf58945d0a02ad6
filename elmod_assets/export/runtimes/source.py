"""What every export is made from, and what it shows of itself once it is loaded."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from elmod_assets.model.shape import Shape

TIMED_TOKENS = 32


@dataclass(frozen=True)
class Source:
    """The checkpoint and the tokenizer that an export is made from."""

    weights: Path
    shape: Shape
    tokenizer_file: Path
    chat: bool

    @cached_property
    def tokenizer(self) -> Any:
        from elmod_assets.evaluate.models import tokenizer_of

        return tokenizer_of(self.tokenizer_file, self.shape.context, self.chat)

    @property
    def end_ids(self) -> list[int]:
        """The tokens that end generating. The start token is one, since it ends a document in training."""
        return list(dict.fromkeys([self.tokenizer.eos_token_id, self.tokenizer.bos_token_id]))

    @property
    def timed_tokens(self) -> int:
        return min(TIMED_TOKENS, self.shape.context // 2)


@dataclass(frozen=True)
class Loaded:
    """An exported model in its runtime."""

    file: Path
    bits: int
    read: Callable[[str], tuple[list[int], np.ndarray]]  # the runtime's own ids of a text, and their logits
    tokens_per_second: Callable[[], float]
    later_parts: tuple[Path, ...] = ()  # of a model that is split

    @property
    def bytes(self) -> int:
        return sum(path.stat().st_size for path in (self.file, *self.later_parts))


def rate(generate: Callable[[], int]) -> float:
    """Times `generate`, which returns how many tokens it wrote. Returns the tokens per second."""
    started = time.perf_counter()
    return generate() / (time.perf_counter() - started)
