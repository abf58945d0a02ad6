"""A conversation with an exported model, in Transformers."""

from collections.abc import Callable
from pathlib import Path

import torch
from transformers import TextStreamer

from elmod_assets.errors import ElmodError
from elmod_assets.evaluate.models import baseline
from elmod_assets.tokens import bpe, chat
from elmod_assets.tokens.chat import ASSISTANT, SYSTEM, USER, Message


class Conversation:
    def __init__(self, folder: Path, system: str | None, temperature: float, max_tokens: int) -> None:
        self._subject = baseline(str(folder))
        self._encoder = bpe.load(folder / "tokenizer.json")
        self._context = self._subject.model.config.max_position_embeddings
        self._max_tokens = min(max_tokens, self._context // 2)
        self._sampling = {"do_sample": True, "temperature": temperature} if temperature else {}
        self._system = [Message(SYSTEM, system)] if system else []
        self.is_chat = bool(self._subject.tokenizer.chat_template)
        self.turns: list[Message] = []

    def _prompt(self, line: str, turns: list[Message]) -> list[int]:
        if not self.is_chat:
            return self._encoder.encode(line).ids
        messages = [*self._system, *turns, Message(USER, line), Message(ASSISTANT, "")]
        # The last two stretches are the empty answer and what follows it.
        return [token for ids, _ in chat.encode(self._encoder, messages)[:-2] for token in ids]

    def answer(self, line: str, show: Callable[[str], None]) -> str:
        """Returns the model's answer, and passes it to `show` word by word as it is written.

        The oldest turns are forgotten when the context is full.
        """
        tokenizer = self._subject.tokenizer
        room = self._context - self._max_tokens
        turns = self.turns
        while len(ids := self._prompt(line, turns)) > room:
            if not turns:
                raise ElmodError(f"That takes {len(ids):,} tokens, and {room:,} fit; say it more briefly.")
            turns = turns[2:]
        streamer = TextStreamer(tokenizer, skip_prompt=True, skip_special_tokens=True)
        streamer.on_finalized_text = lambda text, stream_end=False: show(text)
        prompt = torch.tensor([ids], device=self._subject.model.device)
        written = self._subject.model.generate(
            prompt, max_new_tokens=self._max_tokens, streamer=streamer, **self._sampling
        )
        answer = tokenizer.decode(written[0, len(ids) :], skip_special_tokens=True)
        self.turns = [*turns, Message(USER, line), Message(ASSISTANT, answer)]
        return answer
