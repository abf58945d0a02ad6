"""Where shards are computed: in this process, in others on this machine, or on a Ray cluster."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import loky

from elmod_assets.errors import ElmodError
from elmod_assets.store import processes
from elmod_assets.store.processes import Crashed


def worker_died() -> ElmodError:
    return ElmodError(
        "A worker process died more than once, most often for lack of memory; finished shards are kept, "
        "so run again with fewer --workers."
    )


@dataclass(frozen=True)
class Pool:
    workers: int | None = None  # None: one per core
    ray: str | None = None  # a cluster's address
    wants_gpu: bool = False

    def attempts[T](self, calls: Sequence[Callable[[], T]], risky: bool) -> Iterator[tuple[int, T | Crashed]]:
        """Each call's position and result, as it finishes. Risky calls never run in this process."""
        workers = self.workers or loky.cpu_count()
        if self.ray and calls:
            from elmod_assets.store import cluster

            return cluster.run(calls, self.ray, self.workers, self.wants_gpu)
        if not risky and (workers == 1 or len(calls) <= 1):
            return ((position, call()) for position, call in enumerate(calls))
        return processes.run(calls, workers)

    def run[T](self, calls: Sequence[Callable[[], T]]) -> list[T]:
        results = {}
        for position, result in self.attempts(calls, risky=False):
            if isinstance(result, Crashed):
                raise worker_died()
            results[position] = result
        return [results[position] for position in range(len(calls))]
