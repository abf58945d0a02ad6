"""Answering requests from the stored replies alone."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import batched
from pathlib import Path
from typing import NamedTuple

from elmod_assets.llm.cache import FORMAT_1, ReplyCache, key_of
from elmod_assets.llm.messages import NO_REPLY, UNANSWERED, Budget, Reply, Request

_REQUESTS_AT_ONCE = 1000


class Lookup(NamedTuple):
    request: Request
    key: str
    reply: Reply | None
    is_recorded: bool  # whether the store knows that this document has asked, which a takedown needs


@dataclass(frozen=True)
class StoredReplies:
    """Those of one model, as one build of a stage sees them."""

    folder: Path
    model: str
    build: str
    has_format_1: bool

    def _look_up(self, requests: Sequence[Request]) -> Iterator[Lookup]:
        cache, keys = ReplyCache(self.folder), [key_of(self.model, request) for request in requests]
        # A request that went unanswered was free, and every other build tries it again.
        records = [
            record
            for record in cache.replies_to(set(keys))
            if record.failure not in UNANSWERED or record.build == self.build
        ]
        # Two tasks may have asked the same at once. Each document then keeps its own reply.
        records.sort(key=lambda record: (record.failure is None, record.text))
        own = {(record.doc_id, record.key): record.reply for record in records}
        shared = {record.key: record.reply for record in records}
        asked = [(request.doc_id, key) for request, key in zip(requests, keys, strict=True)]
        linked = cache.known_askers({pair for pair in asked if pair not in own and pair[1] in shared})
        for request, key, pair in zip(requests, keys, asked, strict=True):
            yield Lookup(request, key, own.get(pair) or shared.get(key), pair in own or pair in linked)

    def look_up(self, requests: Iterable[Request]) -> Iterator[Lookup]:
        for batch in batched(requests, _REQUESTS_AT_ONCE, strict=False):
            yield from self._look_up(batch)

    def replies(self, requests: Iterable[Request], budget: Budget | None = None) -> Iterator[Reply]:
        """Yields them in order, up to the first request that might overrun the budget."""
        budget = budget or Budget()
        for found in self.look_up(requests) if budget.left > 0 else ():
            if found.request.most_tokens > budget.left:
                return
            reply = found.reply or Reply(failure=NO_REPLY)
            budget.left -= reply.tokens
            yield reply

    def asked_in_format_1(self, requests: Sequence[Request]) -> list[bool]:
        keys = [key_of(self.model, request) for request in requests]
        old = {own.key for own in ReplyCache(self.folder).replies_to(set(keys)) if own.build == FORMAT_1}
        return [key in old for key in keys]
