"""What goes to a language model, and what comes back."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

# A model whose chat template opens the block itself writes only its end.
_REASONING = re.compile(r"(?s)^.*</(?:think|thinking|reasoning)>|<(?:think|thinking|reasoning)>.*")
CHARACTERS_PER_TOKEN = 3  # fewer than German needs with current tokenizers, so estimates are on the safe side
_TEMPLATE_TOKENS = 16


def estimate_tokens(characters: int) -> int:
    return characters // CHARACTERS_PER_TOKEN + 1


@dataclass(frozen=True)
class Request:
    doc_id: str  # whose text this is, for a takedown; no part of the question
    instruction: str
    text: str
    max_tokens: int
    temperature: float
    seed: int = 0
    json_schema: dict[str, Any] | None = None

    @property
    def messages(self) -> list[Any]:
        return [{"role": "system", "content": self.instruction}, {"role": "user", "content": self.text}]

    @property
    def prompt_tokens(self) -> int:
        return estimate_tokens(len(self.instruction) + len(self.text)) + _TEMPLATE_TOKENS

    @property
    def most_tokens(self) -> int:
        return self.prompt_tokens + self.max_tokens


@dataclass(frozen=True)
class Reply:
    text: str = ""
    tokens_in: int = 0
    tokens_out: int = 0
    failure: str | None = None  # a reason that can stand in `decisions`

    @property
    def answer(self) -> str:
        return _REASONING.sub("", self.text).strip()

    @property
    def tokens(self) -> int:
        return self.tokens_in + self.tokens_out


CUT_OFF = "cut_off"
REJECTED = "request_rejected"  # most often too long for the model's context
NO_REPLY = "no_reply"  # after every retry
# These cost nothing, and may not happen again once the server is well or has a longer context.
UNANSWERED = (NO_REPLY, REJECTED)


@dataclass
class Budget:
    """Tokens for a stream of requests. Stored replies count too, so what was stored changes no result."""

    left: float = float("inf")


class Replier(Protocol):
    def replies(self, requests: Iterable[Request], budget: Budget | None = None) -> Iterator[Reply]:
        """Yields them in order, up to the first request that might overrun the budget."""


class Backend(Protocol):
    window: int  # how many requests it wants to know of in advance

    def start(self, request: Request, keep: Callable[[Reply], None]) -> Callable[[], Reply]:
        """Returns a function that waits for the reply. `keep` is called the moment there is one."""

    def close(self) -> None: ...
