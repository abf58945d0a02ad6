"""Spreading a stage's requests over the workers, which share the concurrency and the run's budget.

The work goes in rounds. In each, a few tasks get a share of the documents, the slots and the tokens.
They write replies to their journals, which are packed and indexed when the round ends.
"""

import math
import secrets
import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import batched
from pathlib import Path
from urllib.parse import urlsplit

import polars as pl
from filelock import Timeout

from elmod_assets.errors import ElmodError
from elmod_assets.llm.cache import ReplyCache, cache_path
from elmod_assets.llm.client import (
    FAILURES_IN_A_ROW,
    Allowance,
    LanguageModel,
    OutOfTokens,
    Usage,
    servers_fail,
)
from elmod_assets.llm.journal import Journal
from elmod_assets.llm.stored import StoredReplies
from elmod_assets.recipe.learning import Llm
from elmod_assets.store.files import remove
from elmod_assets.store.job import Job

TASK_DOCUMENTS = 10_000  # at most; their replies are one pack
_MIN_SLOTS = 8  # of a task, which holds a core though it mostly waits
_PROGRESS_SECONDS = 15
_THIS_MACHINE = ("localhost", "127.0.0.1", "::1", "0.0.0.0")


@dataclass(frozen=True)
class Slice[T]:
    """Of the documents of a shard, those from the fraction `start / size` up to `end / size`."""

    shard: T
    start: int
    end: int
    size: int

    def of(self, chosen: pl.Expr) -> pl.Expr:
        """Narrows a condition on all of the shard's rows to the slice."""
        position, count = chosen.cum_sum().cast(pl.Int64) - 1, chosen.sum().cast(pl.Int64)
        return chosen & (position * self.size).is_between(count * self.start, count * self.end, "left")


def slices_of[T](shards: Sequence[tuple[T, int]], weights: Sequence[int]) -> Iterator[list[Slice[T]]]:
    """Cuts shards of these sizes into one run of slices for each weight, in proportion to it."""
    total, all_weights = sum(size for _, size in shards), sum(weights)
    place = offset = done = weight_so_far = 0
    for weight in weights:
        weight_so_far += weight
        end, slices = total * weight_so_far // all_weights, []
        while done < end:
            shard, size = shards[place]
            if taken := min(size - offset, end - done):
                slices.append(Slice(shard, offset, offset + taken, size))
            offset, done = offset + taken, done + taken
            if offset == size:
                place, offset = place + 1, 0
        yield slices


type Work[T, R] = Callable[[LanguageModel, list[Slice[T]]], R]


def _run_task[R](
    work: Callable[[LanguageModel], R],
    settings: Llm,
    stored: StoredReplies,
    journal: Journal,
    allowance: Allowance,
) -> tuple[R | ElmodError, Usage]:
    """Returns an error, since raising it would kill the other tasks with their requests in flight."""
    with closing(LanguageModel(settings, stored, journal, allowance)) as model:
        try:
            return work(model), model.usage
        except ElmodError as error:
            return error, model.usage


def _with_slices[T, R](work: Work[T, R], slices: list[Slice[T]], model: LanguageModel) -> R:
    return work(model, slices)


class Asking:
    """The driver's side of one build of a stage. It sees only counts and addresses."""

    def __init__(self, job: Job, settings: Llm) -> None:
        self._job, self._settings, self._home = job, settings, job.catalog.home
        self._cache = ReplyCache(cache_path(self._home))
        self.usage = Usage()
        self.stored = StoredReplies(
            cache_path(self._home), settings.model, uuid.uuid4().hex, self._cache.has_format_1()
        )
        self.pool = self._asking_pool = job.pool.outside_the_driver()
        if not settings.servers:
            self._asking_pool = self.pool.one_process()
        elif any(urlsplit(url).hostname in _THIS_MACHINE for url in settings.servers):
            self._asking_pool = self.pool.on_this_machine()

    def _slots(self, documents: int) -> list[int]:
        """Returns each task's share of the concurrency. A local model is loaded by one task."""
        concurrency, tasks = self._settings.concurrency, 1
        if self._settings.servers:
            tasks = max(1, min(self._asking_pool.size(), min(concurrency, documents) // _MIN_SLOTS))
        return [(concurrency + task) // tasks for task in range(tasks)]

    def ask[T, R](self, work: Work[T, R], shards: Sequence[tuple[T, int]]) -> list[R]:
        """Has tasks call `work` on slices of the shards. A shard's size is how many documents need asking."""
        documents, results = sum(size for _, size in shards), list[R]()
        if documents:
            slots = self._slots(documents)
            rounds = math.ceil(documents * max(slots) / sum(slots) / TASK_DOCUMENTS)
            for runs in batched(slices_of(shards, slots * rounds), len(slots), strict=True):
                results += self._round(work, runs, slots)
        return results

    def ask_in_order[T, R](self, work: Work[T, R], shard: T) -> R:
        """Has one task call `work` on the whole shard."""
        return self._round(work, [[Slice(shard, 0, 1, 1)]], [self._settings.concurrency])[0]

    def _round[T, R](self, work: Work[T, R], runs: Sequence[list[Slice[T]]], slots: list[int]) -> list[R]:
        outcomes = self._run_tasks([partial(_with_slices, work, slices) for slices in runs], slots)
        errors = [outcome for outcome in outcomes if isinstance(outcome, ElmodError)]
        for error in errors:
            if not isinstance(error, OutOfTokens):
                raise error
        if errors and len(runs) > 1:  # one task spends what the shares have left over
            return self._round(work, [[own for slices in runs for own in slices]], [sum(slots)])
        if errors:
            raise ElmodError(
                f"This run has paid for {self._job.spending.paid_tokens:,} tokens and would overrun "
                "llm.run_token_budget; the replies are stored, so raise it or run again to go on."
            )
        if self.usage.failed >= FAILURES_IN_A_ROW:
            self.check_servers()
        return [outcome for outcome in outcomes if not isinstance(outcome, ElmodError)]

    def _run_tasks[R](
        self, works: list[Callable[[LanguageModel], R]], slots: list[int]
    ) -> list[R | ElmodError]:
        settings, spending, pool = self._settings, self._job.spending, self._asking_pool
        tokens = (settings.run_token_budget or math.inf) - spending.paid_tokens
        folder = self._cache.journals_folder / self.stored.build
        journals = [Journal(folder / uuid.uuid4().hex) for _ in works]
        shares = [Allowance(own, tokens * own / sum(slots), spending.allowed) for own in slots]
        calls = [
            partial(_run_task, work, settings, self.stored, journal, share)
            for work, journal, share in zip(works, journals, shares, strict=True)
        ]
        with self._showing_progress(journals):
            outcomes = self._job.run(calls, pool)
        for _, usage in outcomes:
            spending.paid_tokens += usage.paid_tokens
            self.usage.add(usage)
        self._pack([self.stored.build])
        return [outcome for outcome, _ in outcomes]

    @contextmanager
    def _showing_progress(self, journals: list[Journal]) -> Iterator[None]:
        ended = threading.Event()

        def show() -> None:
            while not ended.wait(_PROGRESS_SECONDS):
                with suppress(Exception):  # the tasks name a store that fails
                    new = sum(len(journal.entries()) for journal in journals)
                    self._job.progress(self.usage.answered + new, None, "replies")

        threading.Thread(target=show, daemon=True).start()
        try:
            yield
        finally:
            ended.set()

    def _pack(self, builds: list[str]) -> None:
        cache = self._cache
        journals = {secrets.randbits(64): own for build in builds for own in cache.journals_of(build)}
        with self._home.lock("replies"):
            self._job.run([partial(cache.index_journals, journals)], self.pool)
        self._job.run([partial(cache.pack_journal, *numbered) for numbered in journals.items()], self.pool)
        for build in builds:
            remove(cache.journals_folder / build)

    @contextmanager
    def owning(self, build: str) -> Iterator[None]:
        """Whoever holds a build's lock may write and pack its journals. Raises Timeout if another does."""
        lock = self._home.lock(f"replies-{build}")
        with lock.acquire(timeout=0):
            try:
                yield
            finally:
                Path(lock.lock_file).unlink(missing_ok=True)

    def recover(self) -> None:
        """Packs the journals that killed runs have left, and builds the index if it was deleted."""
        if self._cache.lacks_index():
            self._pack([])
        for build in self._cache.builds_with_journals():
            with suppress(Timeout), self.owning(build):
                self._pack([build])

    def check_servers(self) -> None:
        if self.usage.failed and not self.usage.answered:
            raise servers_fail(self._settings, self.usage.failed, self.usage.errors)


@contextmanager
def asking_for(job: Job, settings: Llm) -> Iterator[Asking]:
    """When the block has ended, the `stored` of what it yields has a reply to each request."""
    asking = Asking(job, settings)
    asking.recover()
    with asking.owning(asking.stored.build):
        yield asking
    asking.check_servers()
    for server, error in asking.usage.errors.items() if len(settings.servers) > 1 else ():
        job.say(f"{server} failed some requests ({error}), which went to the other servers")
