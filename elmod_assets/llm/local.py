"""A Transformers model in this process: a chat model, or a sequence-to-sequence one."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSeq2SeqLM

from elmod_assets.errors import ElmodError
from elmod_assets.llm.hub import pretrained, pretrained_tokenizer
from elmod_assets.llm.messages import CUT_OFF, REJECTED, Reply, Request
from elmod_assets.recipe.learning import Llm


@dataclass
class _Waiting:
    request: Request
    keep: Callable[[Reply], None]
    prompt: list[int]
    reply: Reply | None = None


class LocalModel:
    def __init__(self, settings: Llm) -> None:
        self._batch, self.window = settings.concurrency, 8 * settings.concurrency
        config = pretrained(AutoConfig.from_pretrained, settings.model, "llm.model")
        self._is_chat = not config.is_encoder_decoder
        self._context = getattr(config, "max_position_embeddings", None) or getattr(
            config, "n_positions", 1 << 30
        )
        kind = AutoModelForCausalLM if self._is_chat else AutoModelForSeq2SeqLM
        on_gpu = torch.cuda.is_available()
        self._model = pretrained(
            kind.from_pretrained, settings.model, "llm.model", dtype="auto" if on_gpu else torch.float32
        )
        self._model.to("cuda" if on_gpu else "cpu")
        self._tokenizer = pretrained_tokenizer(settings.model, "llm.model")
        if self._is_chat and not self._tokenizer.chat_template:
            raise ElmodError(
                f"{settings.model} has no chat template; name an instruction-tuned model in llm.model."
            )
        self._tokenizer.pad_token = self._tokenizer.pad_token or self._tokenizer.eos_token
        self._waiting: list[_Waiting] = []

    def _prompt(self, request: Request) -> list[int]:
        tokenizer = self._tokenizer
        if not self._is_chat:
            return tokenizer(request.instruction + request.text, split_special_tokens=True)["input_ids"]
        messages = request.messages
        for token in tokenizer.all_special_tokens:  # crawled text must not be able to end its turn
            messages[1]["content"] = messages[1]["content"].replace(token, " ")
        encoded = tokenizer.apply_chat_template(messages, add_generation_prompt=True, enable_thinking=False)
        return encoded["input_ids"]

    def start(self, request: Request, keep: Callable[[Reply], None]) -> Callable[[], Reply]:
        own = _Waiting(request, keep, self._prompt(request))
        # A chat model's reply shares the context with its prompt.
        length = len(own.prompt) + request.max_tokens if self._is_chat else len(own.prompt)
        if length > self._context:
            own.reply = Reply(failure=REJECTED)
            keep(own.reply)
        else:
            self._waiting.append(own)

        def wait() -> Reply:
            if own.reply is None:
                # Prompts of about its length need the least padding.
                others = [other for other in self._waiting if other is not own]
                alike = [own, *sorted(others, key=lambda other: abs(len(other.prompt) - len(own.prompt)))]
                self._waiting = alike[self._batch :]
                self._generate(alike[: self._batch])
            assert own.reply
            return own.reply

        return wait

    def _generate(self, batch: list[_Waiting]) -> None:
        first, tokenizer = batch[0].request, self._tokenizer
        side = "left" if self._is_chat else "right"
        inputs = tokenizer.pad(
            {"input_ids": [w.prompt for w in batch]}, padding_side=side, return_tensors="pt"
        )
        sampling = (
            {"do_sample": True, "temperature": first.temperature}
            if first.temperature
            else {"do_sample": False}
        )
        torch.manual_seed(first.seed)
        rows = self._model.generate(
            **inputs.to(self._model.device),
            **sampling,
            max_new_tokens=max(w.request.max_tokens for w in batch),
            pad_token_id=tokenizer.pad_token_id,
        )
        ends = torch.tensor(self._model.generation_config.eos_token_id).ravel().tolist()
        # A chat model's output begins with the prompt, and any other with a start token.
        first_new = inputs["input_ids"].shape[1] if self._is_chat else 1
        for waiting, row in zip(batch, rows.tolist(), strict=True):
            new = row[first_new : first_new + waiting.request.max_tokens]
            end = next((at for at, token in enumerate(new) if token in ends), None)
            text = tokenizer.decode(new[:end], skip_special_tokens=True)
            failure = None
            if end is None:
                failure = CUT_OFF
            elif not self._is_chat and tokenizer.unk_token_id in new[:end]:
                # T5 has no token for Ä or braces, and decoding would leave them out unnoticed.
                failure = "unknown_character"
            waiting.reply = Reply(text, len(waiting.prompt), len(new[:end]), failure)
            waiting.keep(waiting.reply)

    def close(self) -> None:
        """The process may go on to other work, which may need the GPU."""
        del self._model
        torch.cuda.empty_cache()
