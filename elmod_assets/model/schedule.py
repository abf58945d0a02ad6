"""The learning rate, by the number of tokens seen."""

import math
from dataclasses import dataclass

_COSINE_FLOOR = 0.1


@dataclass(frozen=True)
class Schedule:
    kind: str  # power or cosine
    max_lr: float
    power_a: float
    power_b: float
    batch_sequences: int
    warmup_tokens: int
    total_tokens: int
    anneal_from: int | None  # from here it falls in a straight line
    anneal_to: int | None = None  # where that line reaches zero; None: at the total

    def _curve(self, tokens: int) -> float:
        if self.kind == "power":
            return min(self.max_lr, self.batch_sequences * self.power_a * max(1, tokens) ** self.power_b)
        done = (tokens - self.warmup_tokens) / max(1, self.total_tokens - self.warmup_tokens)
        return self.max_lr * (_COSINE_FLOOR + (1 - _COSINE_FLOOR) * (1 + math.cos(math.pi * done)) / 2)

    def _stable(self, tokens: int) -> float:
        if tokens < self.warmup_tokens:
            return self._curve(self.warmup_tokens) * tokens / self.warmup_tokens
        return self._curve(tokens)

    def __call__(self, tokens: int) -> float:
        if self.anneal_from is None or tokens <= self.anneal_from:
            return self._stable(tokens)
        end = self.anneal_to or self.total_tokens
        return self._stable(self.anneal_from) * (end - tokens) / (end - self.anneal_from)
