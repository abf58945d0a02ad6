"""One task's stream of requests: stored replies first, a bounded number in flight, within a budget."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import astuple, dataclass, field
from functools import partial
from typing import NamedTuple

from elmod_assets.errors import ElmodError, NotBuilt
from elmod_assets.llm.journal import Journal, Record
from elmod_assets.llm.messages import UNANSWERED, Backend, Budget, Reply, Request
from elmod_assets.llm.stored import Lookup, StoredReplies
from elmod_assets.recipe.learning import Llm
from elmod_assets.store.manifest import Check

FAILURES_IN_A_ROW = 20  # after these it is the server that is at fault, and not a document
ANSWERED = "all_answered"


def all_answered(unanswered: float) -> Check:
    description = "The server answered every request."
    if unanswered:
        description = (
            f"{unanswered:,.0f} requests got no reply; run again once the server is well, to ask only those."
        )
    return Check(name=ANSWERED, passed=not unanswered, description=description)


class OutOfTokens(ElmodError):
    """A task has spent its share of the run's budget."""


@dataclass(frozen=True)
class Allowance:
    """One task's share of what the settings allow in all."""

    slots: int  # requests in flight
    tokens: float  # that it may pay for
    may_ask: bool = True  # if not, it needs all its replies to be stored


@dataclass
class Usage:
    paid_tokens: int = 0
    answered: int = 0  # requests, with those whose reply was stored
    failed: int = 0
    errors: dict[str, str] = field(default_factory=dict)  # a server's address -> its last failure

    def add(self, other: Usage) -> None:
        self.paid_tokens += other.paid_tokens
        self.answered += other.answered
        self.failed += other.failed
        self.errors |= other.errors


def servers_fail(settings: Llm, failures: int, errors: dict[str, str]) -> ElmodError:
    causes = "; ".join(dict.fromkeys(errors.values()))
    return ElmodError(
        f"{' and '.join(settings.servers)} failed or refused the last {failures} requests ({causes}); "
        "start the server, check llm.base_url and its context length, and run again."
    )


class _Pending(NamedTuple):
    found: Lookup
    wait: Callable[[], Reply]
    is_new: bool


class LanguageModel:
    def __init__(self, settings: Llm, stored: StoredReplies, journal: Journal, allowance: Allowance) -> None:
        self._settings, self._stored, self._journal, self._allowance = settings, stored, journal, allowance
        self._backend: Backend | None = None
        self._failures_in_a_row = 0
        # If the task's worker has died before, it goes on from its journal. The requests that were in flight
        # then come first, and may have been paid for.
        self._lost_requests = journal.begin() * allowance.slots
        records = journal.records()
        self._recorded = {(record.doc_id, record.key) for record in records}
        self._replies = {record.key: record.reply for record in records if not record.is_link}
        self._in_flight: dict[str, Callable[[], Reply]] = {}
        self._lost_tokens = 0
        self.usage = Usage(paid_tokens=self._tokens_of_replies())

    def _tokens_of_replies(self) -> int:
        return sum(reply.tokens for reply in self._replies.values())

    def _loaded(self) -> Backend:
        if not self._allowance.may_ask:
            raise NotBuilt(f"It needs new replies of {self._settings.model}; use `elmod run`.")
        if not self._backend and self._settings.servers:
            from elmod_assets.llm.server import Servers

            self._backend = Servers(self._settings, self._allowance.slots)
            self.usage.errors = self._backend.errors
        elif not self._backend:
            from elmod_assets.llm.local import LocalModel

            self._backend = LocalModel(self._settings)
        return self._backend

    def _keep(self, found: Lookup, reply: Reply) -> None:
        self._journal.add(Record(found.request.doc_id, found.key, self._stored.build, *astuple(reply)))
        self._replies[found.key] = reply

    def _known(self, found: Lookup) -> Callable[[], Reply] | None:
        """Returns a function that gives the reply, if the request need not be sent."""
        if reply := found.reply or self._replies.get(found.key):
            return lambda: reply
        return self._in_flight.get(found.key)

    def _start(self, found: Lookup) -> _Pending:
        asker, wait = (found.request.doc_id, found.key), self._known(found)
        is_new = wait is None
        if wait is None:
            wait = self._in_flight[found.key] = self._loaded().start(
                found.request, partial(self._keep, found)
            )
        elif not found.is_recorded and asker not in self._recorded:
            self._journal.add(Record(*asker, self._stored.build))
        if not found.is_recorded:
            self._recorded.add(asker)
        return _Pending(found, wait, is_new)

    def _finish(self, pending: _Pending) -> Reply:
        reply = pending.wait()
        if pending.is_new:
            del self._in_flight[pending.found.key]
            self.usage.paid_tokens += reply.tokens
        if reply.failure not in UNANSWERED:
            # A stored reply counts too: requests that are asked again come in a row, without being an outage.
            self.usage.answered += 1
            self._failures_in_a_row = 0
        elif self._settings.servers:
            self.usage.failed += 1
            if pending.is_new:
                self._failures_in_a_row += 1
            if self._failures_in_a_row >= FAILURES_IN_A_ROW:
                raise servers_fail(self._settings, self._failures_in_a_row, self.usage.errors)
        return reply

    def _tokens_to_pay(self) -> float:
        return self._allowance.tokens - self.usage.paid_tokens - self._lost_tokens

    def replies(self, requests: Iterable[Request], budget: Budget | None = None) -> Iterator[Reply]:
        """Yields them in order, up to the first request that might overrun the budget."""
        budget = budget or Budget()
        queue: deque[_Pending] = deque()
        reserved = 0  # the most that the requests in the queue can take

        def next_reply() -> Reply:
            nonlocal reserved
            pending = queue.popleft()
            reply = self._finish(pending)
            reserved -= pending.found.request.most_tokens
            budget.left -= reply.tokens
            return reply

        for found in self._stored.look_up(requests):
            most, is_new = found.request.most_tokens, not self._known(found)
            if is_new and self._lost_requests:
                self._lost_requests -= 1
                self._lost_tokens += most
            while queue and (
                len(queue) >= (self._backend.window if self._backend else 1)
                or reserved + most > min(budget.left, self._tokens_to_pay())
            ):
                yield next_reply()
            if most > budget.left:
                break
            if is_new and most > self._tokens_to_pay():
                raise OutOfTokens
            queue.append(self._start(found))
            reserved += most
        while queue:
            yield next_reply()

    def close(self) -> None:
        if self._backend:
            self._backend.close()
        # After an error, some replies have arrived that were never handed on.
        self.usage.paid_tokens = self._tokens_of_replies() + self._lost_tokens
