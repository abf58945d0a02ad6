"""Any server that speaks OpenAI's chat API."""

import json
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import openai

from elmod_assets.errors import ElmodError
from elmod_assets.llm.messages import CUT_OFF, NO_REPLY, REJECTED, Reply, Request, estimate_tokens
from elmod_assets.recipe.learning import Llm

_SAID_CHARACTERS = 200
_SMALLEST_CONTEXT, _KEPT_TOKENS, _MOST_CHARACTERS_PER_TOKEN = 1024, 8, 5


class Server:
    def __init__(self, settings: Llm) -> None:
        self._settings, self.last_error = settings, ""
        # Replies are handed on in order, so a slow one must not leave the other slots idle.
        self.window = 16 * settings.concurrency
        # The client retries 408, 409, 429, 5xx and time-outs, with back-off and Retry-After.
        self._client = openai.OpenAI(
            base_url=settings.base_url,
            api_key=os.environ.get(settings.api_key_env) or "none",
            timeout=settings.timeout_seconds,
            max_retries=settings.retries,
        )
        self._threads = ThreadPoolExecutor(settings.concurrency)

    def start(self, request: Request, keep: Callable[[Reply], None]) -> Callable[[], Reply]:
        def ask() -> Reply:
            reply = self._ask(request)
            keep(reply)
            return reply

        return self._threads.submit(ask).result

    def _ask(self, request: Request) -> Reply:
        settings = self._settings
        body: dict[str, Any] = {
            "model": settings.model,
            "messages": request.messages,
            "max_tokens": request.max_tokens,
            "temperature": request.temperature,
            "seed": request.seed,
        }
        if "qwen3" in settings.model.lower():  # vLLM and llama.cpp read the first, Ollama the second
            body |= {"chat_template_kwargs": {"enable_thinking": False}, "reasoning_effort": "none"}
        if request.json_schema:
            schema = {"name": "reply", "schema": request.json_schema}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        try:
            # The typed call spends more time on checking its arguments than on the request.
            reply = _reply(self._client.post("/chat/completions", body=body, cast_to=bytes), request)
        except (openai.AuthenticationError, openai.PermissionDeniedError) as error:
            raise ElmodError(
                f"{settings.base_url} refuses the key ({self._said(error)}); "
                f"set it in ${settings.api_key_env}."
            ) from None
        except openai.NotFoundError as error:
            raise ElmodError(
                f"{settings.base_url} does not serve {settings.model} ({self._said(error)}); "
                "check llm.model, and that llm.base_url ends in /v1."
            ) from None
        except openai.APIError as error:
            self.last_error = self._said(error)
            is_refused = isinstance(error, openai.APIStatusError) and error.status_code in (400, 413, 422)
            return Reply(failure=REJECTED if is_refused else NO_REPLY)
        if _was_cut(request, reply):
            self.last_error = f"it read only {reply.tokens_in:,} tokens of a longer prompt"
            return Reply(failure=REJECTED)
        if reply.failure == NO_REPLY:
            self.last_error = "its answer is no chat completion"
        return reply

    def _said(self, error: openai.APIError) -> str:
        """The server's own words, on one line and without the key."""
        text = str(error.body.get("message") or "") if isinstance(error.body, dict) else ""
        text = text or error.message
        if key := os.environ.get(self._settings.api_key_env):
            text = text.replace(key, "…")
        return "".join(filter(str.isprintable, " ".join(text.split())))[:_SAID_CHARACTERS].rstrip(".")

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)
        self._client.close()


def _was_cut(request: Request, reply: Reply) -> bool:
    """Ollama answers a prompt that is too long from its end, and says so only by the count of its tokens.

    That count is then the context or half of it, which is a power of two, and a few tokens from the start.
    """
    read, characters = reply.tokens_in, len(request.instruction) + len(request.text)
    is_at_a_limit = read >= _SMALLEST_CONTEXT and read - (1 << (read.bit_length() - 1)) <= _KEPT_TOKENS
    return is_at_a_limit and characters > _MOST_CHARACTERS_PER_TOKEN * read


def _reply(content: bytes, request: Request) -> Reply:
    try:
        completion = json.loads(content)
        choice, usage = completion["choices"][0], completion.get("usage") or {}
        text = (choice["message"].get("content") or "").encode("utf-8", "ignore").decode()
        return Reply(
            text,
            int(usage.get("prompt_tokens") or request.prompt_tokens),
            int(usage.get("completion_tokens") or estimate_tokens(len(text))),
            CUT_OFF if choice.get("finish_reason") in ("length", "content_filter") else None,
        )
    except ValueError, LookupError, TypeError, AttributeError:
        return Reply(failure=NO_REPLY)
