"""Where shards are computed: in this process, in others on this machine, or on a Ray cluster."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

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
    spares_the_driver: bool = False  # if so, even a single call goes to a worker
    is_one_process: bool = False  # on this machine, and with a thread for each core

    def size(self) -> int:
        """Returns how many calls can run at once."""
        if not self.ray:
            return self.workers or loky.cpu_count()
        from elmod_assets.store import cluster

        cores = cluster.cores(self.ray)
        return min(cores, self.workers or cores)

    def outside_the_driver(self) -> Pool:
        """Returns a pool for calls that handle text. With one local worker, the driver is that worker."""
        return replace(self, spares_the_driver=bool(self.ray) or self.size() > 1)

    def on_this_machine(self) -> Pool:
        """Returns a pool of local processes, for calls that need what only the home's machine has."""
        return replace(self, ray=None, workers=None) if self.ray else self

    def one_process(self) -> Pool:
        """Returns a pool for a call that uses all of the home's machine, such as one that runs a model."""
        return Pool(is_one_process=True) if self.outside_the_driver().spares_the_driver else self

    def _runs_in_the_driver(self, calls: int) -> bool:
        return not (self.ray or self.spares_the_driver) and (self.size() == 1 or calls <= 1)

    def attempts[T](self, calls: Sequence[Callable[[], T]]) -> Iterator[tuple[int, T | Crashed]]:
        """Yields each call's position and result, as it finishes."""
        if self.is_one_process:
            return processes.run_in_one(calls)
        if not calls or self._runs_in_the_driver(len(calls)):
            return ((position, call()) for position, call in enumerate(calls))
        if self.ray:
            from elmod_assets.store import cluster

            return cluster.run(calls, self.ray, self.workers, self.wants_gpu)
        return processes.run(calls, self.size())

    def run[T](self, calls: Sequence[Callable[[], T]]) -> list[T]:
        results = {}
        for position, result in self.attempts(calls):
            if isinstance(result, Crashed):
                raise worker_died()
            results[position] = result
        return [results[position] for position in range(len(calls))]
