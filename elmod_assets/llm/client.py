"""Streaming requests through a model: stored replies first, a bounded number in flight, within a budget."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from elmod_assets.errors import ElmodError, NotBuilt
from elmod_assets.llm.cache import ReplyCache, key_of
from elmod_assets.llm.messages import NO_REPLY, REJECTED, Backend, Reply, Request
from elmod_assets.recipe.learning import Llm
from elmod_assets.store.home import Home
from elmod_assets.store.job import Spending
from elmod_assets.store.manifest import Check

_FAILURES_IN_A_ROW = 20  # after these it is the server that is at fault, and not a document
ANSWERED = "all_answered"


def all_answered(unanswered: float) -> Check:
    description = "The server answered every request."
    if unanswered:
        description = (
            f"{unanswered:,.0f} requests got no reply; run again once the server is well, to ask only those."
        )
    return Check(name=ANSWERED, passed=not unanswered, description=description)


def cache_path(home: Home) -> Path:
    return home.path / "store" / "replies.sqlite"


@dataclass
class Budget:
    """Stored replies count too, so that the result does not depend on what was stored."""

    left: float = float("inf")


@contextmanager
def open_model(settings: Llm, home: Home, spending: Spending) -> Iterator[LanguageModel]:
    with (
        closing(ReplyCache(cache_path(home))) as cache,
        closing(LanguageModel(spending, settings, cache)) as model,
    ):
        yield model


class LanguageModel:
    def __init__(self, run: Spending, settings: Llm, cache: ReplyCache) -> None:
        self._run, self._settings, self._cache = run, settings, cache
        self._backend: Backend | None = None
        self._failures = self._successes = 0
        self._unanswered: dict[str, Reply] = {}  # not asked again in this run

    def _loaded(self) -> Backend:
        if not self._run.allowed:
            raise NotBuilt(f"It needs new replies of {self._settings.model}; use `elmod run`.")
        if not self._backend and self._settings.base_url:
            from elmod_assets.llm.server import Server

            self._backend = Server(self._settings)
        elif not self._backend:
            from elmod_assets.llm.local import LocalModel

            self._backend = LocalModel(self._settings)
        return self._backend

    def was_asked_in_format_1(self, request: Request) -> bool:
        return self._cache.is_from_format_1(key_of(self._settings.model, request))

    def _keep(self, key: str, request: Request, reply: Reply) -> None:
        # A refusal is free, and may not happen again once the server has a longer context.
        if reply.failure in (NO_REPLY, REJECTED):
            self._unanswered[key] = reply
        else:
            self._cache.put(key, request.doc_id, reply)

    def replies(
        self, requests: Iterable[Request], budget: Budget | None = None
    ) -> Iterator[tuple[Request, Reply]]:
        """In order, up to the first request that might overrun the budget."""
        budget, run_budget = budget or Budget(), self._settings.run_token_budget or float("inf")
        flying: deque[tuple[Request, Callable[[], Reply], bool]] = deque()
        reserved, answered_before = 0, False

        def land() -> tuple[Request, Reply]:
            nonlocal reserved
            request, wait, paid = flying.popleft()
            reply = wait()
            reserved -= request.most_tokens
            budget.left -= reply.tokens
            self._run.paid_tokens += reply.tokens * paid
            if paid:
                self._note(reply)
            elif not reply.failure:  # requests that are asked again come in a row, without being an outage
                self._failures = 0
            return request, reply

        for request in requests:
            key = key_of(self._settings.model, request)
            stored = self._unanswered.get(key) or self._cache.get(key, request.doc_id)
            while flying and (
                len(flying) >= (self._backend.window if self._backend else 1)
                or reserved + request.most_tokens > min(budget.left, run_budget - self._run.paid_tokens)
            ):
                yield land()
            if request.most_tokens > budget.left:
                break
            if not stored and request.most_tokens > run_budget - self._run.paid_tokens:
                raise ElmodError(
                    f"This run has paid for {self._run.paid_tokens:,} tokens and would overrun "
                    "llm.run_token_budget; the replies are stored, so raise it or run again to go on."
                )
            wait = (
                partial(Reply, **vars(stored))
                if stored
                else self._loaded().start(request, partial(self._keep, key, request))
            )
            answered_before |= bool(stored and not stored.failure)
            flying.append((request, wait, not stored))
            reserved += request.most_tokens
        while flying:
            yield land()
        if self._failures and not self._successes and not answered_before:
            raise self._server_fails()

    def _note(self, reply: Reply) -> None:
        failed = reply.failure in (NO_REPLY, REJECTED) and bool(self._settings.base_url)
        self._failures = self._failures + 1 if failed else 0
        self._successes += not failed
        if self._failures >= _FAILURES_IN_A_ROW:
            raise self._server_fails()

    def _server_fails(self) -> ElmodError:
        return ElmodError(
            f"{self._settings.base_url} failed or refused the last {self._failures} requests "
            f"({self._loaded().last_error}); "
            "start the server, check llm.base_url and its context length, and run again."
        )

    def close(self) -> None:
        if self._backend:
            self._backend.close()
