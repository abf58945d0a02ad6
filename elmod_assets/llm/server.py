"""Servers that speak OpenAI's chat API. Each request goes to the least busy of those that are well."""

import json
import os
import random
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import openai

from elmod_assets.errors import ElmodError
from elmod_assets.llm.messages import CUT_OFF, NO_REPLY, REJECTED, Reply, Request, estimate_tokens
from elmod_assets.recipe.learning import Llm

_SAID_CHARACTERS = 200
_SMALLEST_CONTEXT, _KEPT_TOKENS, _MOST_CHARACTERS_PER_TOKEN = 1024, 8, 5
_CONNECT_SECONDS = 10
_REST_SECONDS = 5  # after a failure, for which the other servers are preferred
_FIRST_PAUSE, _LONGEST_PAUSE, _LONGEST_RETRY_AFTER = 0.5, 8, 60  # seconds before a retry
_REJECTING_STATUSES = (400, 413, 422)


@dataclass(eq=False)
class _Server:
    url: str
    client: openai.OpenAI
    in_flight: int = 0
    failed_at: float | None = None  # None again once it has answered

    @property
    def is_resting(self) -> bool:
        """After its rest it gets one request at a time, since a server that hangs holds on to each."""
        if self.failed_at is None:
            return False
        return self.in_flight > 0 or time.monotonic() < self.failed_at + _REST_SECONDS


class _Failure(Exception):
    """Of a server. Another one may answer the request, or this one later."""

    def __init__(self, retry_after: float | None = None, fatal: str | None = None) -> None:
        self.retry_after = retry_after  # the seconds that the server asks to wait
        self.fatal = fatal  # the message for the user, if trying again cannot help


class Servers:
    def __init__(self, settings: Llm, slots: int) -> None:
        self._settings = settings
        self.errors: dict[str, str] = {}  # a server's address -> what it said of its last failure
        # Replies are handed on in order, so a slow one must not leave the other slots idle.
        self.window = 16 * slots
        timeout = settings.timeout_seconds
        self._client = openai.OpenAI(
            base_url=settings.servers[0],
            api_key=os.environ.get(settings.api_key_env) or "none",
            timeout=openai.Timeout(timeout, connect=min(timeout, _CONNECT_SECONDS)),
            max_retries=0,
        )
        self._servers = [_Server(url, self._client.with_options(base_url=url)) for url in settings.servers]
        self._lock, self._closed = threading.Lock(), threading.Event()
        self._threads = ThreadPoolExecutor(slots)

    def start(self, request: Request, keep: Callable[[Reply], None]) -> Callable[[], Reply]:
        def ask() -> Reply:
            reply = self._ask_with_retries(request)
            keep(reply)
            return reply

        return self._threads.submit(ask).result

    def _ask_with_retries(self, request: Request) -> Reply:
        """Each try goes through all servers until one answers."""
        for retry in range(self._settings.retries + 1):
            untried, failures = list(self._servers), []
            while untried:
                try:
                    return self._ask_the_best_of(untried, request)
                except _Failure as failure:
                    failures.append(failure)
            if all(failure.fatal for failure in failures):
                raise ElmodError(failures[0].fatal)
            if retry == self._settings.retries or self._closed.wait(_pause(retry, failures)):
                break
        return Reply(failure=NO_REPLY)

    def _ask_the_best_of(self, untried: list[_Server], request: Request) -> Reply:
        """Takes the server that it asks off the list."""
        with self._lock:
            # Chance breaks ties, or all tasks would prefer the same server.
            server = min(untried, key=lambda own: (own.is_resting, own.in_flight, random.random()))
            server.in_flight += 1
        untried.remove(server)
        try:
            reply = self._ask(server, request)
            server.failed_at = None
            return reply
        except _Failure:
            server.failed_at = time.monotonic()
            raise
        finally:
            with self._lock:
                server.in_flight -= 1

    def _ask(self, server: _Server, request: Request) -> Reply:
        settings = self._settings
        try:
            # The typed call spends more time on checking its arguments than on the request.
            content = server.client.post("/chat/completions", body=_body(settings, request), cast_to=bytes)
        except openai.APIError as error:
            said = self.errors[server.url] = self._said(error)
            if not isinstance(error, openai.APIStatusError):
                raise _Failure from None
            if error.status_code in _REJECTING_STATUSES:
                return Reply(failure=REJECTED)
            fatal = None
            if error.status_code in (401, 403):
                fatal = (
                    f"{server.url} refuses the key ({said}); set it in ${settings.api_key_env}, "
                    "with Ray on every node."
                )
            elif error.status_code == 404:
                fatal = (
                    f"{server.url} does not serve {settings.model} ({said}); "
                    "check llm.model, and that llm.base_url ends in /v1."
                )
            raise _Failure(_retry_after(error), fatal) from None
        reply = _reply(content, request)
        if not reply:
            self.errors[server.url] = "its answer is no chat completion"
            raise _Failure(retry_after=0)
        if _was_cut(request, reply):
            self.errors[server.url] = f"it read only {reply.tokens_in:,} tokens of a longer prompt"
            return Reply(failure=REJECTED)
        return reply

    def _said(self, error: openai.APIError) -> str:
        """Returns the server's own words, on one line and without the key."""
        text = str(error.body.get("message") or "") if isinstance(error.body, dict) else ""
        text = text or error.message
        if key := os.environ.get(self._settings.api_key_env):
            text = text.replace(key, "…")
        return "".join(filter(str.isprintable, " ".join(text.split())))[:_SAID_CHARACTERS].rstrip(".")

    def close(self) -> None:
        """Waits for the requests in flight, so that their replies are stored."""
        self._closed.set()
        self._threads.shutdown(cancel_futures=True)
        self._client.close()


def _body(settings: Llm, request: Request) -> dict[str, Any]:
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
    return body


def _retry_after(error: openai.APIStatusError) -> float | None:
    for header, seconds_per_unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            return min(_LONGEST_RETRY_AFTER, float(error.response.headers[header]) * seconds_per_unit)
    return None


def _pause(retry: int, failures: list[_Failure]) -> float:
    """Returns the seconds until the first server is ready by its own word, or else a growing pause."""
    named = [failure.retry_after for failure in failures if failure.retry_after is not None]
    growing = min(_LONGEST_PAUSE, _FIRST_PAUSE * 2 ** min(retry, 10)) * random.uniform(0.75, 1)
    return min(named, default=growing)


def _was_cut(request: Request, reply: Reply) -> bool:
    """Ollama answers a prompt that is too long from its end, and says so only by the count of its tokens.

    That count is then the context or half of it, which is a power of two, and a few tokens from the start.
    """
    read, characters = reply.tokens_in, len(request.instruction) + len(request.text)
    if read < _SMALLEST_CONTEXT:
        return False
    power_of_two = 2 ** (read.bit_length() - 1)  # the largest that is not above it
    return read - power_of_two <= _KEPT_TOKENS and characters > _MOST_CHARACTERS_PER_TOKEN * read


def _reply(content: bytes, request: Request) -> Reply | None:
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
        return None
